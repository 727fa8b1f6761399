"""The distinct rows of a table, called its entries, and the way back from them to its rows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import InputChanged
from tirai._columns.codes import factorize, index_of
from tirai._columns.frames import frame_from_series
from tirai._engine import sizes
from tirai._engine._memory import InMemoryTable
from tirai._engine.create import from_frame
from tirai._engine.ops import ROWS, aggregate, colocate, distinct
from tirai._engine.table import Change, PartitionedTable

Codes = NDArray[np.uint32]


def count_entries(
    table: PartitionedTable, keys: Sequence[str], by: Sequence[str]
) -> tuple[PartitionedTable, Codes | None]:
    """As `colocate`, but always with `ROWS`. A table in memory also gives the entry of each row."""
    if not isinstance(table, InMemoryTable):
        return colocate(table, keys, by), None
    frame = table.frame
    found = factorize(frame)
    entries = frame if len(found.first_rows) == frame.height else frame[found.first_rows]
    return from_frame(entries.hstack([pl.Series(ROWS, found.sizes, pl.UInt64)])), found.group_ids


def colocate_combined(
    table: PartitionedTable, combine: Change, keys: Sequence[str], by: Sequence[str]
) -> PartitionedTable:
    """`colocate`, after a combiner that makes the rows fit to be merged, if they have to move."""
    return table if isinstance(table, InMemoryTable) else colocate(table.map(combine), keys, by)


def dictionary_encode(
    entries: PartitionedTable, names: Sequence[str]
) -> tuple[PartitionedTable, dict[str, pl.DataFrame]]:
    """Replaces columns by codes. Also gives, for each, the value and the `ROWS` of each code."""
    if not isinstance(entries, InMemoryTable):
        known = {name: distinct(entries.columns([name, ROWS]), [name]) for name in names}
        values = [each.to_series() for each in known.values()]
        return entries.map(lambda p: p.with_columns(_codes(v, p[v.name]) for v in values)), known
    frame, known, rows = entries.frame, {}, entries.frame[ROWS].to_numpy()
    for name in names:
        found = factorize([frame[name]])
        known[name] = pl.DataFrame({name: frame[name][found.first_rows], ROWS: found.sum(rows)})
        frame = frame.with_columns(pl.Series(name, found.group_ids))
    return from_frame(frame), known


def persist_merged(entries: PartitionedTable, keys: Sequence[str]) -> PartitionedTable:
    """Stores entries in the least room. Those in memory stay as they are, and keep their places."""
    if isinstance(entries, InMemoryTable):
        return entries
    return entries.map(lambda part: aggregate(part, keys)).persist()


def collect_codes(entries: PartitionedTable) -> pl.DataFrame | None:
    """Stored entries of numbers, if they may be brought together for one piece of work."""
    if (
        not isinstance(entries, InMemoryTable)
        and entries.sum(sizes.estimated_bytes) > 2 * sizes.HELD
    ):
        return None
    return entries.collect()


def zip_entries(
    rows: PartitionedTable,
    entries: PartitionedTable,
    entry_of_row: Codes | None,
    dictionaries: Mapping[str, pl.Series],
    mark: Callable[[PartitionedTable], PartitionedTable],
    combine: Callable[[pl.DataFrame, pl.DataFrame, Codes], pl.DataFrame],
) -> PartitionedTable:
    """Calls `combine` with each partition of `rows`, its entries, and the entry of each row.

    `count_entries` made the next two arguments of the same rows. `dictionaries` has the values of
    the columns that were encoded since, named as in `rows`. `combine` gets those columns and what
    `mark` adds, which keeps the order and all other columns. No key may start with "_".
    """
    if entry_of_row is not None and isinstance(rows, InMemoryTable):
        marked = mark(entries.columns(list(dictionaries))).collect()
        return from_frame(combine(rows.frame, marked, entry_of_row))

    def encode(part: pl.DataFrame) -> pl.DataFrame:
        codes = [_codes(known, part[known.name]).alias(key) for key, known in dictionaries.items()]
        return frame_from_series([*(cells.alias(f"_{cells.name}") for cells in part), *codes])

    def split(both: pl.DataFrame) -> pl.DataFrame:
        part = frame_from_series(s.alias(s.name[1:]) for s in both if s.name.startswith("_"))
        return combine(part, both, np.arange(both.height, dtype=np.uint32))

    return mark(rows.map(encode)).map(split)


def _codes(known: pl.Series, cells: pl.Series) -> pl.Series:
    found = index_of([known], [cells])
    if np.any(found == len(known)):
        raise InputChanged("The table")
    return pl.Series(cells.name, found)
