"""The rows that count in a query, by group, and their exact totals. No noise is drawn here.

A table in parts has all rows of a person in one part. So each person is bounded once, and every
total is the sum of those of the parts.
"""

import secrets
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.codes import physical
from tirai._columns.frames import canonical, frame_from_series, select_columns
from tirai._engine.ops import ROWS, count_by, stand_out
from tirai._engine.table import PartitionedTable, partition_seed
from tirai.queries._noise import Integers

_READ_IN_PLACE = (pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64)

Limits = tuple[int, int]
# An origin, a factor, and the least and most steps.
Scale = tuple[float, float, int, int]
Total = Callable[[_core.Rows, pl.DataFrame], Integers]
# Takes the units of each group. Gives a noisy count for each group to keep, and 0 for the others.
Judge = Callable[[Integers], Integers]


class Sample(ABC):
    @property
    @abstractmethod
    def groups(self) -> int: ...

    @abstractmethod
    def total(self, count: Total) -> Integers: ...

    @abstractmethod
    def contributions(self) -> tuple[Counter[int], Counter[int]]:
        """How many people are in each number of groups, and have each most rows in one."""

    @abstractmethod
    def bound(self, limits: Limits, key: bytes | None) -> None: ...

    @abstractmethod
    def units(self) -> Integers:
        """The people, or else the rows, of each group."""

    @abstractmethod
    def all_units(self) -> int: ...

    @abstractmethod
    def select(self, judge: Judge) -> tuple[pl.DataFrame, Integers]:
        """Keeps the groups that `judge` does, in the order of their keys. Gives both."""


def sample_of(
    data: PartitionedTable, person: str | None, by: Sequence[str], keys: pl.DataFrame | None
) -> Sample:
    if data.whole is not None:
        return _HeldSample(data.whole, person, by, keys)
    return _PartedSample(data, _Recipe(person, by, keys))


@dataclass(frozen=True)
class Cells:
    """One column of a sample, as the totals of each group."""

    sample: Sample
    name: str
    dtype: pl.DataType

    def moments(self, scale: Scale) -> Integers:
        return self._total(lambda rows, cells: rows.moments(cells, scale))

    def histogram(self, edges: list[float], pooled: bool) -> Integers:
        return self._total(lambda rows, cells: rows.histogram(cells, edges, pooled))

    def tree_level(self, scale: Scale, levels: int, opened: list[list[int]]) -> Integers:
        return self._total(lambda rows, cells: rows.tree_level(cells, scale, levels, opened))

    @property
    def read_as(self) -> pl.DataType:
        """The nearest type that the core reads."""
        if self.dtype in _READ_IN_PLACE:
            return self.dtype
        narrow = self.dtype.is_integer() and self.dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
        return pl.Int64() if narrow else pl.Float64()

    def _total(self, count: Callable[[_core.Rows, pl.Series], Integers]) -> Integers:
        name, dtype = self.name, self.read_as
        return self.sample.total(
            lambda rows, data: count(rows, data[name].cast(dtype, strict=False))
        )


class _HeldSample(Sample):
    def __init__(
        self,
        data: pl.DataFrame,
        person: str | None,
        by: Sequence[str],
        keys: pl.DataFrame | None,
        later: bool = False,
    ) -> None:
        """With `later`, the groups other than `keys` stay until `rows.keep_listed`."""
        self._data, self._person, self._by = data, person, by
        self._bounded: tuple[Integers, int] | None = None
        self._known: _core.People | None = None
        columns = physical(data[name] for name in by)
        if keys is not None:
            columns = [a.append(b) for a, b in zip(physical(keys), columns, strict=True)]
        listed = 0 if keys is None else keys.height
        self.rows = _core.Rows.grouped(columns, listed) if by else _core.Rows.together(data.height)
        if keys is not None and not later:
            self.rows.keep_listed()

    @property
    def groups(self) -> int:
        return self.rows.groups

    def total(self, count: Total) -> Integers:
        return count(self.rows, self._data)

    def contributions(self) -> tuple[Counter[int], Counter[int]]:
        groups, rows = (
            Counter(dict(zip(*(each.tolist() for each in np.unique_counts(needs)), strict=True)))
            for needs in self._people().contributions()
        )
        return groups, rows

    def bound(self, limits: Limits, key: bytes | None) -> None:
        self._bounded = self._people().bound(self.rows, *limits, key)

    def units(self) -> Integers:
        return self.rows.counts() if self._bounded is None else self._bounded[0]

    def all_units(self) -> int:
        return int(self.units().sum()) if self._bounded is None else self._bounded[1]

    def select(self, judge: Judge) -> tuple[pl.DataFrame, Integers]:
        present, units = self.occupied()
        noisy = judge(units)
        found = self.keep(present[noisy != 0])
        order = _in_order(found)
        self.rows.keep(order)
        return found[order], noisy[noisy != 0][order]

    def occupied(self) -> tuple[NDArray[np.intp], Integers]:
        """A group that bounding emptied must not stand: one person can bring any number."""
        units = self.units()
        return np.flatnonzero(units), units[units != 0]

    def keep(self, groups: NDArray[np.intp]) -> pl.DataFrame:
        """Gives their keys."""
        self.rows.keep(groups.astype(np.uint32))
        return frame_from_series(
            map(canonical, select_columns(self._data, self._by)[self.rows.examples()])
        )

    def _people(self) -> _core.People:
        if self._known is None:
            person = self._data[self._person or ""]
            nobody = person.is_null().arg_max() if person.has_nulls() else None
            self._known = _core.People(self.rows, physical([person])[0], nobody)
        return self._known


@dataclass(frozen=True, repr=False)
class _Recipe:
    """Makes the same sample of a part on every pass, and on every try of a worker."""

    person: str | None
    by: Sequence[str]
    keys: pl.DataFrame | None
    # Whether `keys` were selected. People were then bounded over all their groups, and still are.
    selected: bool = False
    bounds: tuple[Limits, bytes] | None = None

    def __call__(self, number: int, part: pl.DataFrame) -> _HeldSample:
        sample = _HeldSample(part, self.person, self.by, self.keys, self.selected)
        if self.bounds:
            sample.bound(self.bounds[0], partition_seed(self.bounds[1], number))
        if self.selected:
            sample.rows.keep_listed()
        return sample


class _PartedSample(Sample):
    def __init__(self, data: PartitionedTable, recipe: _Recipe) -> None:
        self._data, self._recipe = data, recipe

    @property
    def groups(self) -> int:
        return 1 if self._recipe.keys is None else self._recipe.keys.height

    def total(self, count: Total) -> Integers:
        total: Integers = self._sum(lambda sample: sample.total(count))
        return total

    def contributions(self) -> tuple[Counter[int], Counter[int]]:
        groups, rows = self._sum(lambda sample: np.array(sample.contributions(), object))
        return groups, rows

    def bound(self, limits: Limits, key: bytes | None) -> None:
        self._recipe = replace(self._recipe, bounds=(limits, key or secrets.token_bytes(32)))

    def units(self) -> Integers:
        units: Integers = self._sum(_HeldSample.units)
        return units

    def all_units(self) -> int:
        return int(self._sum(_HeldSample.all_units))

    def select(self, judge: Judge) -> tuple[pl.DataFrame, Integers]:
        recipe = self._recipe
        own = [str(at) for at in range(len(recipe.by))]

        def occupied(number: int, part: pl.DataFrame) -> pl.DataFrame:
            sample = recipe(number, part)
            present, units = sample.occupied()
            keys = pl.DataFrame(dict(zip(own, sample.keep(present), strict=True)))
            return keys.hstack([pl.Series(ROWS, units, pl.UInt64)])

        passed, noisy = stand_out(count_by(self._data.map_numbered(occupied), own), ROWS, judge)
        found = pl.DataFrame(dict(zip(recipe.by, select_columns(passed, own), strict=True)))
        order = _in_order(found)
        self._recipe = replace(recipe, keys=found[order], selected=True)
        return found[order], noisy[order]

    def _sum(self, count: Callable[[_HeldSample], Any]) -> Any:
        recipe = self._recipe
        return self._data.fold_numbered(lambda number, part: count(recipe(number, part)), np.add)


def _in_order(keys: pl.DataFrame) -> NDArray[np.uint32]:
    order = keys.select(pl.arg_sort_by(keys.columns, nulls_last=True)).to_series()
    return order.to_numpy().astype(np.uint32)
