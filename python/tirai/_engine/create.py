"""Makes partitioned tables. The caller says where rows come from, and never how to hold them."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import polars as pl

from tirai._engine import sizes
from tirai._engine._local import LocalTable
from tirai._engine._memory import InMemoryTable
from tirai._engine.sizes import draining, joined, take
from tirai._engine.table import PartitionedTable


def from_frame(frame: pl.DataFrame) -> PartitionedTable:
    """A table of one partition, on which every operation is done at once."""
    return InMemoryTable(frame)


def from_batches(batches: Iterable[pl.DataFrame]) -> PartitionedTable:
    """A table that can be read once, from at least one batch. The batches may have any size.

    The first of them are read now, and a table that is small enough is held in memory.
    """
    parts = joined(iter(batches))
    start, ended = take(parts, sizes.HELD)
    if ended:
        return InMemoryTable(pl.concat(start))
    unread = [itertools.chain(draining(start), parts)]
    return LocalTable.of(unread.pop)


def from_partitions(partitions: Callable[[], Iterable[pl.DataFrame]]) -> PartitionedTable:
    """A table that calls `partitions` for each pass, and keeps the frames as they are cut."""
    return LocalTable.of(partitions)


def from_dask(delayed: Sequence[Any], convert: Callable[[Any], pl.DataFrame]) -> PartitionedTable:
    """A table with a partition for each of Dask's delayed values, which a worker converts."""
    from tirai._engine._dask import DaskTable  # Dask is an optional dependency.

    return DaskTable(delayed, lambda _, value: convert(value))
