"""Tables in fewer bytes: integers in their narrowest type, and text of few values as codes.

A table of 10 million rows then fits in memory, and each later step moves a byte or two for a cell.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

import polars as pl

from tirai import _core
from tirai._columns.frames import frame_from_series
from tirai._columns.sanitize import compact
from tirai._engine import sizes
from tirai._engine._local import LocalTable
from tirai._engine._memory import InMemoryTable
from tirai._engine.ops import shrunk
from tirai._engine.table import Backend, Change, PartitionedTable

# The types that a narrow column can have. It moves only rightwards from batch to batch.
_WIDTHS = (pl.Int8, pl.UInt8, pl.Int16, pl.UInt16, pl.Int32, pl.UInt32, pl.Int64, pl.String)
# Batches are joined to about this size, which spreads the calls for each column over more rows.
_BATCH = 2**24
# The rows from which the size of a batch is guessed.
_TOP = 2**10


class TooManyValues(Exception):
    """Takes the name of a text column that can be numbered no further."""


def narrowed(table: PartitionedTable, names: Collection[str], room: int = 2) -> PartitionedTable:
    """Reads the table now, and stores it with the columns `names` narrow, where they can be.

    Text becomes a Categorical of its own, and `widen` restores the types. The table is held in
    memory if it was before, or takes up to `room` times what is usually held. On a cluster no type
    changes, since codes would differ between its workers.
    """
    if isinstance(table, Backend) and not isinstance(table, LocalTable):
        return table.persist()
    narrower = _Narrower(names)
    if isinstance(table, InMemoryTable):
        whole = narrower.narrow(table.frame)
        return InMemoryTable(narrower.final()(whole))
    batches = narrower.narrow_all(table)
    start, ended = sizes.take(batches, room * sizes.HELD, _held_bytes)
    if ended:
        final = narrower.final()
        return InMemoryTable(pl.concat(final(pl.concat(run)) for run in _runs(iter(start))))
    return _partitions(start, batches).persist().converted(narrower.final())


def numbered(batches: PartitionedTable, names: Collection[str]) -> PartitionedTable:
    """A table for one pass that counts its rows, in which numbers stand for the values of `names`.

    Equal rows may be merged, as by `colocate`. The pass raises `TooManyValues` if a column's codes
    would take too much memory. The batches may have any size.
    """
    narrower = _Narrower(names, keeps_values=False)
    start, ended = sizes.take(rest := narrower.narrow_all(batches), sizes.HELD, _held_bytes)
    if ended:
        _core.give_back()
        return InMemoryTable(pl.concat(start, how="vertical_relaxed"))
    # Partitions must have the same types, so those are as wide as any can need.
    wide = {n: pl.UInt32() if narrower.given[n] == pl.String else narrower.given[n] for n in names}
    return _partitions(start, rest).map(lambda part: widen(shrunk(part, part.columns), wide))


def widen(frame: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """The frame in the types that `schema` has for any of its columns.

    Text shares one buffer with all the values that its codes could stand for.
    """
    if all(schema.get(name, dtype) == dtype for name, dtype in frame.schema.items()):
        return frame
    return frame_from_series(_cast(cells, schema.get(cells.name, cells.dtype)) for cells in frame)


def categories(cells: pl.Series) -> pl.Series | None:
    """The text of each code of a Categorical, unless it shares them with the whole process."""
    if isinstance(dtype := cells.dtype, pl.Categorical) and not dtype.categories.is_global():
        return dtype.categories.to_series().alias(cells.name)
    return None


def as_categories(values: pl.Series, dtype: pl.DataType) -> Callable[[pl.Series], pl.Series]:
    """Turns positions among distinct `values` into a new Categorical, with codes of that type."""
    # These cells keep the categories alive.
    known = values.cast(pl.Categorical(pl.Categories.random(physical=dtype)))
    assert known.to_physical().is_sorted(), "new categories are numbered in their order"
    return lambda codes: codes.cast(dtype).cat.to(known.dtype)


def _cast(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Polars' own cast would copy the text of each cell."""
    values = categories(cells) if dtype == pl.String else None
    return cells.cast(dtype) if values is None else values.gather(cells.to_physical())


class _Narrower:
    def __init__(self, names: Collection[str], keeps_values: bool = True) -> None:
        self._names, self._keeps_values, self._rows = names, keeps_values, 0
        self.given: dict[str, pl.DataType] = {}
        self._types: dict[str, pl.DataType] = {}
        self._values: dict[str, list[pl.Series]] = {}
        self._core: _core.Narrower | None = None

    def narrow_all(self, table: PartitionedTable) -> Iterator[pl.DataFrame]:
        """A thread narrows each batch while this one reads the next."""
        batches = sizes.at_least(_filled(table), min(_BATCH, sizes.PART), _guessed_bytes)
        return sizes.in_order((partial(self.narrow, batch) for batch in batches), threads=1)

    def narrow(self, batch: pl.DataFrame) -> pl.DataFrame:
        """No column has a narrower type than in the batch before. Text has its bare codes."""
        if self._core is None:
            self.given = dict(batch.schema)
            chosen = (n for n in self._names if self.given[n] in (pl.Int32, pl.Int64, pl.String))
            self._values = {name: [pl.Series(dtype=pl.String)] for name in chosen}
            self._core = _core.Narrower(len(self._values))
        if batch.is_empty():
            return batch
        columns, self._rows = {cells.name: cells for cells in batch}, self._rows + batch.height
        given = [columns[name] for name in self._values]
        for cells, found in zip(given, self._core.narrow(given), strict=True):
            name, (narrow, new_rows) = cells.name, found or (cells, [])
            if found is None and cells.dtype == pl.String and not self._keeps_values:
                raise TooManyValues(name)
            if new_rows and self._keeps_values:
                self._values[name].append(compact(cells.gather(new_rows)))
            narrow = pl.Series(name, narrow)
            dtype = max(self._types.get(name, narrow.dtype), narrow.dtype, key=_WIDTHS.index)
            columns[name], self._types[name] = narrow.cast(dtype), dtype
        return pl.DataFrame(columns)

    def final(self) -> Change:
        """Gives any columns of any of the batches the types that suit all of them."""
        steps = {name: self._final(name) for name in self._types}

        def settled(cells: pl.Series) -> pl.Series:
            return steps[cells.name](cells).alias(cells.name) if cells.name in steps else cells

        return lambda rows: frame_from_series(sizes.in_order(partial(settled, s) for s in rows))

    def _final(self, name: str) -> Callable[[pl.Series], pl.Series]:
        dtype = self._types[name]
        if self.given[name] != pl.String:
            return lambda cells: cells.cast(dtype)
        values = pl.concat(self._values[name], rechunk=True)
        if dtype == pl.String or 2 * len(values) > self._rows:
            return lambda cells: cells if cells.dtype == pl.String else values.gather(cells)
        return as_categories(values, dtype)


def _guessed_bytes(frame: pl.DataFrame) -> int:
    """Adding up the lengths of all its strings would take half as long as coding them."""
    top = frame.head(_TOP)
    return sizes.estimated_bytes(top) * frame.height // max(top.height, 1)


def _held_bytes(frame: pl.DataFrame) -> int:
    """Codes take half as much to work on as the cells that they stand for."""
    return sizes.estimated_bytes(frame) - frame.height * sizes.WORK // 2


def _filled(table: PartitionedTable) -> Iterator[pl.DataFrame]:
    """The partitions that have rows or, if none has, one without."""
    empty, has_rows = [], False
    for part in table.in_turn():
        if part.height:
            has_rows = True
            yield part
        else:
            empty = [part]
    yield from () if has_rows else empty


def _partitions(start: list[pl.DataFrame], rest: Iterator[pl.DataFrame]) -> LocalTable:
    """A table that can be read once, and whose partitions may differ in their types."""
    runs = _runs(itertools.chain(sizes.draining(start), rest))
    return LocalTable.of(lambda: (part for run in runs for part in sizes.joined(run)))


def _runs(batches: Iterator[pl.DataFrame]) -> Iterator[Iterator[pl.DataFrame]]:
    """The batches, cut wherever their types change."""
    return (run for _, run in itertools.groupby(batches, lambda batch: batch.dtypes))
