"""What a row is drawn from: the rows above it, its place in its family, and its earlier siblings.

Real and synthetic rows get their features from the same code. Each is made from the rows of one
person and from public facts, and only when it is first used.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai._columns.codes import marking
from tirai.synth._column import Codes, Column, Mask

# Numbers of rows, in any type of integer.
Rows = NDArray[Any]

# The least number in each class of sizes and places.
_CLASSES = np.array([1, 2, 3, 4, 5, 6, 7, 9, 12, 16, 22, 32, 48, 64, 128, 256, 512, 1024, 4096])
_CLASS_OF = (np.searchsorted(_CLASSES, np.arange(_CLASSES[-1] + 1), "right") - 1).clip(0)
_COARSER = (48, 24, 12, 7, 4, 3, 2)


@dataclass(frozen=True, eq=False)
class Feature:
    """A code below `size` for each row. The first `ordered` codes lie in order of value."""

    size: int
    ordered: int
    make: Callable[[], NDArray[Any]]

    @classmethod
    def of(cls, column: Column, codes: Codes) -> "Feature":
        """The last code stands for none, as in a memory of the column."""
        return cls(len(column.bins) + 1, column.ordered_bins, lambda: codes)

    @cached_property
    def codes(self) -> Codes:
        return np.ascontiguousarray(self.make(), np.uint16)

    def at(self, rows: Callable[[], Rows]) -> "Feature":
        return Feature(self.size, self.ordered, lambda: self.codes.take(rows()))


Features = Mapping[str, Feature]


def features_at(features: Features, rows: Callable[[], Rows]) -> dict[str, Feature]:
    return {name: feature.at(rows) for name, feature in features.items()}


def feature_name(depth: int, column: str) -> str:
    """Of a column so many tables below the person. No other feature's name starts with a digit."""
    return f"{depth}/{column}"


def single_bins(column: Column) -> list[int]:
    """Those that stand for one value."""
    singles = column.cells.singles
    return [
        at for at, bin in enumerate(column.bins) if len(bin.cells) == 1 and singles[bin.cells[0]]
    ]


def classes(numbers: Callable[[], Rows]) -> Feature:
    """Of counts from 1."""
    table = _CLASS_OF.astype(np.uint16)
    return Feature(len(_CLASSES), len(_CLASSES), lambda: table.take(numbers(), mode="clip"))


def groupings(counts: Floats, ordered: int) -> list[Codes]:
    """Ways to group codes that have those public `counts`, from the finest, if they differ at all.

    Codes that lie in order form runs, beside which a common null stays apart. Of categories, the
    rarest are pooled.
    """
    shares = counts / max(counts.sum(), 1e-300)
    found: dict[int, Codes] = {}
    for most in (int(np.count_nonzero(shares)), *_COARSER):
        if ordered and shares[:ordered].any():
            # The power keeps a long tail from falling into one run.
            widths = shares[:ordered] ** 0.7 if found else 1.0 * (shares[:ordered] > 0)
            runs = most if found else int(widths.sum())
            middles = (np.cumsum(widths) - widths / 2) / widths.sum()
            groups = (middles * runs).astype(int).clip(max=runs - 1)
            apart = shares[ordered:] > (0.1 / most if found else 0)
            others = runs + np.argmax(shares[ordered:]) if apart.any() else groups[0]
            groups = np.append(groups, np.where(apart, runs + np.arange(len(apart)), others))
        else:
            ranks = np.argsort(np.argsort(-shares, kind="stable"))
            groups = ranks.clip(max=min(most, int(np.count_nonzero(shares))) - 1)
        groups = np.unique(groups, return_inverse=True)[1]
        if 1 < (size := int(groups.max()) + 1) < min(found, default=len(counts) + 1):
            found[size] = groups.astype(np.uint16)
    return list(found.values())


@dataclass(eq=False)
class Level:
    """Rows of one table, which follow the order of their people and their parents."""

    frame: pl.DataFrame
    people: Rows
    features: dict[str, Feature]
    families: "Families | None" = None

    @property
    def depth(self) -> int:
        return self.families.parent.depth + 1 if self.families else 0

    def cells(self, depth: int, name: str) -> pl.Series:
        """A column of these rows or, at a lesser depth, of the rows above them."""
        if self.families is None or depth == self.depth:
            return self.frame[name]
        return self.families.parent.cells(depth, name).gather(self.families.parents)


@dataclass(eq=False)
class Families:
    """Runs of rows, none empty. Each has `sizes` rows, of the row `owners` of the `parent`."""

    parent: Level
    owners: Rows
    sizes: NDArray[np.uint32]
    # So many at the end are drawn as their owner's, and belong to nobody.
    keyless: int = 0

    @classmethod
    def of(cls, parent: Level, sizes: Rows) -> "Families":
        """Takes the number of children of each of the first rows of `parent`."""
        owners = np.flatnonzero(sizes)
        return cls(parent, owners, sizes[owners].astype(np.uint32))

    def only(self, kept: Mask) -> "Families":
        keyless = int(kept[len(kept) - self.keyless :].sum())
        return Families(self.parent, self.owners[kept], self.sizes[kept], keyless)

    @cached_property
    def ends(self) -> Rows:
        return np.cumsum(self.sizes, dtype=np.int64)

    @cached_property
    def starts(self) -> Rows:
        return self.ends - self.sizes

    @cached_property
    def height(self) -> int:
        return int(self.sizes.sum(dtype=np.int64))

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Gives each row its family's value."""
        return values.repeat(self.sizes)

    @cached_property
    def parents(self) -> Rows:
        return self.spread(self.owners)

    @cached_property
    def people(self) -> Rows:
        return self.spread(self.parent.people[self.owners])

    @cached_property
    def positions(self) -> Rows:
        positions: Rows = np.arange(self.height) - self.spread(self.starts)
        return positions

    def marks(self, rows: Rows) -> Mask:
        return marking(rows, self.height)

    def cells(self, depth: int, name: str) -> pl.Series:
        """A column of the rows above, with a cell for each family."""
        return self.parent.cells(depth, name).gather(self.owners)

    def spread_features(self, features: Features) -> dict[str, Feature]:
        def spread(each: Feature) -> Feature:
            return Feature(each.size, each.ordered, lambda: self.spread(each.codes))

        return {name: spread(each) for name, each in features.items()}

    @cached_property
    def inherited(self) -> dict[str, Feature]:
        """The features of the rows above, for each family."""
        return features_at(self.parent.features, lambda: self.owners)

    @cached_property
    def family_features(self) -> dict[str, Feature]:
        return {"size": classes(lambda: self.sizes)} | self.inherited

    @cached_property
    def row_features(self) -> dict[str, Feature]:
        return {
            "is first": Feature(2, 0, lambda: self.marks(self.starts)),
            "is last": Feature(2, 0, lambda: self.marks(self.ends - 1)),
            "position": classes(lambda: self.positions + 1),
        } | self.spread_features(self.family_features)
