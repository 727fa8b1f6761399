"""Puts the rows of a table in a uniformly random order.

Each row goes to a partition that is drawn independently of all else, and each partition is then
shuffled. No row is told from another by that, so every order is as likely as any other. The draws
come from the core's cryptographic generator, so some of the order says nothing about the rest.
"""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.frames import frame_from_series
from tirai._engine.table import PartitionedTable, partition_seed

Gather = Callable[[pl.Series, NDArray[np.uint32]], pl.Series]


def gathered(cells: pl.Series, order: NDArray[np.uint32]) -> pl.Series:
    """Polars gathers from one chunk ten times as fast as from many."""
    return cells.rechunk().gather(pl.Series(order))


def shuffled(parts: PartitionedTable, gather: Gather = gathered) -> PartitionedTable:
    """Reads the table now. The result is the same on every pass.

    Text stays in buffers that show its old order, until it is written or sanitized. `gather` can
    lay it anew at once.
    """
    key = secrets.token_bytes(32)

    def mixed(number: int, part: pl.DataFrame) -> pl.DataFrame:
        order = _core.permutation(part.height, partition_seed(key, number))
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return frame_from_series(pool.map(lambda cells: gather(cells, order), part))

    return parts.scatter().map_numbered(mixed)
