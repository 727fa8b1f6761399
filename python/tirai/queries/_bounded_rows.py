"""The rows that count in a query, by group, and their exact totals. No noise is drawn here.

All rows of a person are in one partition. So each person's contribution is bounded once, and every
total is the sum of those of the partitions.
"""

import operator
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Integers
from tirai._columns.codes import index_of, physical
from tirai._columns.frames import canonical, frame_from_series
from tirai._dp.contributions import group_by_person
from tirai._engine.ops import ROWS, cached, count_by, merge_counts, portable_column
from tirai._engine.table import PartitionedTable, Result, partition_seed
from tirai.queries._limits import Limits

_READ_IN_PLACE = (pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32, pl.Float64)

# An origin, a factor, and the least and most steps.
Scale = tuple[float, float, int, int]
# The cells of one level of a tree that are the nodes of the next.
Cells = NDArray[np.uint32]


class _Partition:
    """One partition's `cells`, and the kernel that knows which group each of its rows counts in."""

    def __init__(
        self,
        cells: pl.DataFrame,
        people: Callable[[pl.DataFrame], pl.Series],
        by: Sequence[str],
        keys: pl.DataFrame | None,
        counted: bool,
    ) -> None:
        self.cells, self._people, self._by, self._counted = cells, people, by, counted
        columns = physical(cells[name] for name in by)
        if not by:
            self.rows = _core.GroupedRows.together(cells.height)
        elif keys is None:
            self.rows = _core.GroupedRows.grouped(columns, 0)
        else:
            columns = [a.append(b) for a, b in zip(physical(keys), columns, strict=True)]
            self.rows = _core.GroupedRows.grouped(columns, keys.height)
            self.rows.keep_listed()

    @cached_property
    def by_person(self) -> _core.People:
        return group_by_person(self.rows, self._people(self.cells))

    def bound(self, limits: Limits, seed: bytes) -> None:
        groups, rows, total = limits.groups, limits.rows, min(limits.total, 2**32 - 1)
        if not self._counted:
            self.by_person = group_by_person(
                self.rows, self._people(self.cells), (groups, rows, total)
            )
        self.units, self.all_units = self.by_person.bound(self.rows, groups, rows, seed, total)

    @cached_property
    def units(self) -> Integers:
        """The rows of each group or, once contributions are bounded, its people."""
        return self.rows.counts()

    @cached_property
    def all_units(self) -> int:
        return int(self.units.sum())

    def list_groups(self) -> None:
        """A group that bounding emptied is dropped, since one person can bring any number."""
        self.rows.keep(occupied := np.flatnonzero(self.units).astype(np.uint32))
        examples = self.rows.examples()
        keys = {str(at): canonical(self.cells[name][examples]) for at, name in enumerate(self._by)}
        self.listed = pl.DataFrame(keys | {ROWS: pl.Series(self.units[occupied], dtype=pl.UInt64)})

    def keep(self, keys: pl.DataFrame) -> None:
        self.rows.keep(index_of(self.listed.drop(ROWS), keys))


class BoundedRows:
    """A table's rows in `groups` groups: those of `keys`, or else all that occur in `by`.

    A partition is made anew for each pass, and in the same way, unless the engine can cache it.
    Unless the people are `counted`, it gives only totals of rows.
    """

    def __init__(
        self,
        table: PartitionedTable,
        person: str | None,
        by: Sequence[str],
        keys: pl.DataFrame | None,
        counted: bool = True,
    ) -> None:
        self._table, self._by, people = table, by, portable_column(table, person or "")
        self._partition = cached(
            table, lambda _, cells: _Partition(cells, people, by, keys, counted)
        )
        self._keys, self.groups = keys, 1 if keys is None else keys.height

    def contributions(self, max_groups: int, max_rows: int) -> dict[str, Counter[int]]:
        """How many people are in each number of "groups", and have each most "rows" in one.

        "total" is of their rows in all groups, as far as the two bounds could leave them.
        """

        def tally(part: _Partition) -> list[Counter[int]]:
            groups, rows, total = part.by_person.contributions()
            left = np.minimum(groups, max_groups).astype(np.int64) * np.minimum(rows, max_rows)
            found = map(np.unique_counts, (groups, rows, np.minimum(total, left)))
            return [Counter(dict(zip(a.tolist(), b.tolist(), strict=True))) for a, b in found]

        found = self._fold(tally, lambda a, b: list(map(operator.add, a, b)))
        return dict(zip(("groups", "rows", "total"), found, strict=True))

    def bound(self, limits: Limits, seed: bytes | None) -> None:
        """Keeps a random sample of each person's groups, of their rows in each, and of those."""
        fixed = seed or secrets.token_bytes(32)
        self._then(lambda at, part: part.bound(limits, partition_seed(fixed, at)))

    def distinct(self, name: str) -> Integers:
        """The distinct values of a column in each group. The groups must be public."""
        partition, by, keys = self._partition, self._by, self._keys
        numbered = [str(at) for at in range(len(by) + 1)]

        def kept(number: int, cells: pl.DataFrame) -> pl.DataFrame:
            columns = (
                cells[each].alias(at) for each, at in zip([*by, name], numbered, strict=True)
            )
            return frame_from_series(columns).filter(partition(number, cells).rows.kept())

        values = count_by(self._table.map_numbered(kept), numbered)
        return BoundedRows(values, None, numbered[:-1], keys).units()

    def units(self) -> Integers:
        """The people, or else the rows, of each public group."""
        return self._fold(lambda part: part.units)

    def all_units(self) -> int:
        return self._fold(lambda part: part.all_units)

    def list_groups(self) -> PartitionedTable:
        """The key of each private group, in columns that are numbered, and its units as `ROWS`."""
        self._then(lambda _, part: part.list_groups())
        partition = self._partition
        listed = self._table.map_numbered(lambda number, cells: partition(number, cells).listed)
        return merge_counts(listed, [str(at) for at in range(len(self._by))])

    def keep(self, keys: pl.DataFrame) -> None:
        """Keeps those of the listed groups, in that order."""
        self._then(lambda _, part: part.keep(keys))
        self.groups = keys.height

    def total(self, count: Callable[[_core.GroupedRows, pl.DataFrame], Integers]) -> Integers:
        return self._fold(lambda part: count(part.rows, part.cells))

    def _then(self, step: Callable[[int, _Partition], None]) -> None:
        before = self._partition

        def after(number: int, cells: pl.DataFrame) -> _Partition:
            step(number, part := before(number, cells))
            return part

        self._partition = cached(self._table, after)

    def _fold(
        self,
        summarize: Callable[[_Partition], Result],
        merge: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        partition = self._partition
        return self._table.fold_numbered(lambda at, cells: summarize(partition(at, cells)), merge)


@dataclass(frozen=True)
class BoundedColumn:
    """One column of the bounded rows, as the totals of each group."""

    rows: BoundedRows
    name: str
    dtype: pl.DataType

    def moments(self, scale: Scale) -> Integers:
        return self._total(lambda rows, cells: rows.moments(cells, scale))

    def histogram(self, edges: list[float], *, pooled: bool) -> Integers:
        return self._total(lambda rows, cells: rows.histogram(cells, edges, pooled))

    def tree_level(self, scale: Scale, levels: int, opened: list[Cells]) -> Integers:
        return self._total(lambda rows, cells: rows.tree_level(cells, scale, levels, opened))

    @property
    def read_as(self) -> pl.DataType:
        """The nearest type that the core reads."""
        if self.dtype in _READ_IN_PLACE:
            return self.dtype
        narrow = self.dtype.is_integer() and self.dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
        return pl.Int64() if narrow else pl.Float64()

    def _total(self, count: Callable[[_core.GroupedRows, pl.Series], Integers]) -> Integers:
        name, dtype = self.name, self.read_as
        return self.rows.total(lambda rows, part: count(rows, part[name].cast(dtype, strict=False)))
