"""What is public of each column, declared or estimated, and rows as integers within it."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import require_column
from tirai._columns.frames import canonical
from tirai._columns.text import is_text
from tirai._dp.bounds import estimate_bounds, magnitude_edges
from tirai._dp.domain import MOST_CATEGORIES, Bounds
from tirai._dp.inputs import check_bounds
from tirai._dp.partition_selection import select_categories
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai.learn._table import Table, batches, codes, public_values

Encoded = NDArray[np.int16]
Mask = NDArray[np.bool_]
Ends = tuple[float, float]

# A number is kept as 0 to STEPS between its bounds, or as MISSING.
STEPS, MISSING = 2**15 - 1, -1
_MAGNITUDES, _FALSE_ALARM = magnitude_edges(-40, 63), Fraction(1, 10**7)
_POWERS = _MAGNITUDES[_MAGNITUDES > 0]


@dataclass(frozen=True)
class Features:
    """The bounds of the columns of numbers, and the categories of the others."""

    bounds: dict[str, Ends]
    categories: dict[str, pl.Series]

    @property
    def ends(self) -> Floats:
        """The lows, then the highs."""
        return np.array(list(self.bounds.values())).reshape(-1, 2).T

    @property
    def sizes(self) -> list[int]:
        """Each column has one more code, for all that is unlisted. The last is the intercept."""
        return [len(listed) + 1 for listed in self.categories.values()] + [1]

    def encode(self, table: Table, kept: Mask) -> Encoded:
        """The kept rows: their numbers, then their codes. A cell depends on its own value alone."""
        (low, high), count = self.ends, len(self.bounds)
        cells = np.zeros((np.count_nonzero(kept), count + len(self.sizes)), np.int16)
        parts, start = batches(table.height, count), 0
        # NumPy's warnings would be decided by private values.
        with np.errstate(all="ignore"):
            for rows, block in zip(parts, table.numbers(list(self.bounds), parts), strict=True):
                places = block if kept[rows].all() else block[kept[rows]]
                places -= low
                places *= STEPS / (high - low)
                np.rint(places.clip(0, STEPS, out=places), out=places)
                cells[start : start + len(places), :count] = np.fmax(places, MISSING, out=places)
                start += len(places)
        for at, (name, listed) in enumerate(self.categories.items(), count):
            cells[:, at] = codes(table.column(name), listed)[kept]
        return cells


@dataclass(frozen=True)
class Declared:
    """As `Features`, with `None` for what is still to be estimated."""

    bounds: dict[str, Ends | None]
    categories: dict[str, pl.Series | None]

    @classmethod
    def of(
        cls, schema: dict[str, pl.DataType], bounds: object, categories: object, pure: bool
    ) -> "Declared":
        if not schema:
            raise InvalidValue("X has no column to learn from.")
        listed = _by_name("categories", {} if categories is None else categories, schema)
        ends = _by_name("bounds", _for_each(bounds, schema), schema)
        declared = cls({}, {})
        for name, dtype in schema.items():
            if name in listed or is_text(dtype):
                if name in ends and isinstance(bounds, Mapping):
                    raise InvalidValue(f"{name!r} holds categories. Leave it out of bounds=.")
                declared.categories[name] = known_values(name, listed.get(name), dtype, pure)
            elif dtype == pl.Boolean:
                declared.bounds[name] = (0.0, 1.0)
            elif dtype.is_numeric():
                declared.bounds[name] = check_bounds(ends[name]) if name in ends else None
            else:
                raise InvalidType(f"Column {name!r} has the type {dtype}. Make it a number.")
        return declared

    @property
    def unknown(self) -> int:
        return sum(fact is None for fact in (*self.bounds.values(), *self.categories.values()))

    @property
    def least_features(self) -> int:
        """As if no category were estimated."""
        listed = sum(len(each) for each in self.categories.values() if each is not None)
        return len(self.bounds) + listed + len(self.categories) + 1

    def estimate(self, table: Table, kept: Mask, shares: list[BudgetShare], room: int) -> Features:
        """Takes one of `shares` for each `unknown` column, and finds up to `room` categories."""

        def cells(name: str) -> pl.Series:
            return table.column(name).filter(kept)

        bounds = {
            name: ends or _estimate_ends(cells(name), shares.pop())
            for name, ends in self.bounds.items()
        }
        categories = {}
        for name, listed in self.categories.items():
            if listed is None:
                listed = estimate_values(cells(name), shares.pop(), min(room, MOST_CATEGORIES))
                room -= len(listed)
            categories[name] = listed
        return Features(bounds, categories)


def known_values(name: str, declared: object, dtype: pl.DataType, pure: bool) -> pl.Series | None:
    """A column's public categories, or `None` if they can be estimated."""
    listed = public_values(name, declared, dtype)
    if listed is None and pure:
        raise InvalidValue(
            f"With delta=0, the values of {name!r} cannot be learned from the data. List them in "
            "classes= or categories=, cast the column to an Enum, or allow a delta such as 1e-9."
        )
    if listed is not None and len(listed) > MOST_CATEGORIES:
        raise InvalidValue(f"{name!r} has over {MOST_CATEGORIES:,} categories. Merge some.")
    return listed


def estimate_values(cells: pl.Series, share: BudgetShare, most: int) -> pl.Series:
    """The values whose noisy count passes a threshold, or the `most` with the greatest."""
    if cells.dtype.is_float():
        cells = canonical(cells).fill_nan(None)
    return select_categories(from_frame(cells.to_frame("value")), share, most)


def _estimate_ends(cells: pl.Series, share: BudgetShare) -> Ends:
    """Zero or a power of two at either end, from a noisy histogram of magnitudes."""
    values = cells.cast(pl.Float64).to_numpy()
    values = values[(values != 0) & ~np.isnan(values)]
    # Each range holds the end that is farther from zero.
    places = np.searchsorted(_POWERS[:-1], np.abs(values))
    places = np.where(values > 0, len(_POWERS) + places, len(_POWERS) - 1 - places)
    counts = np.bincount(places, minlength=2 * len(_POWERS))
    return estimate_bounds(counts, _MAGNITUDES, share, _FALSE_ALARM) or (0.0, 1.0)


def _for_each(bounds: object, schema: dict[str, pl.DataType]) -> object:
    """One pair stands for all columns. Its ends are numbers, or have a number for each column."""
    if bounds is None or isinstance(bounds, Mapping):
        return bounds or {}
    pair: Any = (bounds.low, bounds.high) if isinstance(bounds, Bounds) else bounds
    try:
        lows, highs = (np.broadcast_to(end, len(schema)).tolist() for end in pair)
    except (TypeError, ValueError):
        raise InvalidType(
            "bounds must be a dict from columns to (low, high), or one such pair: two numbers, "
            f"or two lists with a number for each of the {len(schema)} columns."
        ) from None
    return dict(zip(schema, zip(lows, highs, strict=True), strict=True))


def _by_name(what: str, facts: object, schema: dict[str, pl.DataType]) -> dict[str, Any]:
    if not isinstance(facts, Mapping):
        raise InvalidType(f"{what} must be a dict with a column's name or position for each key.")
    at_position = dict(enumerate(schema))
    named: dict[Any, Any] = {at_position.get(key, key): fact for key, fact in facts.items()}
    for name in named:
        require_column(name, schema)
    return named
