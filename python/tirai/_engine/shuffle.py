"""Moves rows: within a frame to their buckets, and across a table into a uniformly random order.

For that order, each row goes to a partition that is drawn independently of all else, and each
partition is then shuffled. No row is told from another by that, so every order is as likely as any
other. The draws come from the core's cryptographic generator, so some of the order says nothing
about the rest.
"""

import secrets
from collections.abc import Callable
from functools import partial

import polars as pl

from tirai import _core
from tirai._base.arrays import Codes, np
from tirai._columns.codes import physical
from tirai._columns.frames import frame_from_series
from tirai._engine.sizes import in_order
from tirai._engine.table import PartitionedTable, partition_seed

# The cores move the columns that are stored as these numbers. Polars gathers the others.
_NUMBERS = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Date, pl.Datetime, pl.Duration, pl.Enum, pl.Categorical),
)


def shuffled(parts: PartitionedTable, kept: str | None = None) -> PartitionedTable:
    """Reads the table now. The result is the same on every pass.

    It leaves out the Boolean column `kept`, and the rows in which that is not true, which spares a
    table in memory one copy. Text stays in buffers that show those rows and its old order, until
    it is written or sanitized.
    """
    key = secrets.token_bytes(32)

    def mixed(number: int, part: pl.DataFrame) -> pl.DataFrame:
        marks, seed = part.get_column(kept) if kept else None, partition_seed(key, number)
        rows = frame_from_series(cells for cells in part if cells.name != kept)
        return _moved(rows, lambda columns: _core.shuffle(columns, marks, seed))

    return parts.scatter().map_numbered(mixed)


def dealt(frame: pl.DataFrame, buckets: Codes, count: int) -> list[pl.DataFrame]:
    """The rows of each of `count` buckets, in their order."""
    heights = [0] * count

    def deal(columns: list[pl.Series]) -> list["_core._Cells"]:
        moved, heights[:] = _core.deal(columns, buckets, count)
        return moved

    rows = _moved(frame, deal)
    return list(map(rows.slice, np.cumsum([0, *heights[:-1]]).tolist(), heights))


def from_physical(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The column of that type which is stored as these numbers."""
    is_coded = isinstance(dtype, pl.Enum | pl.Categorical)
    return cells.cat.to(dtype) if is_coded else cells.cast(dtype)


def _moved(
    frame: pl.DataFrame, move: Callable[[list[pl.Series]], list["_core._Cells"]]
) -> pl.DataFrame:
    if frame.is_empty():
        return frame
    numbers = [cells for cells in frame if isinstance(cells.dtype, _NUMBERS)]
    rows = pl.int_range(frame.height * (len(numbers) < frame.width), dtype=pl.UInt32, eager=True)
    moved = [pl.Series(each) for each in move(physical([*numbers, rows] if len(rows) else numbers))]
    by_name = {cells.name: each for cells, each in zip(numbers, moved, strict=False)}

    def finished(cells: pl.Series) -> pl.Series:
        if cells.name in by_name:
            return from_physical(by_name[cells.name], cells.dtype).alias(cells.name)
        # Polars gathers from one chunk ten times as fast as from many.
        return cells.rechunk().gather(moved[-1])

    return frame_from_series(in_order(partial(finished, cells) for cells in frame))
