"""Feeds partitions to one of Polars' sinks, which write a single file without holding it."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event

import polars as pl
from polars.io.plugins import register_io_source

from tirai._engine._memory import InMemoryTable
from tirai._engine.table import PartitionedTable

_ROWS = 2**17


def pipe(parts: PartitionedTable, sink: Callable[[pl.LazyFrame], object]) -> None:
    """This thread makes the partitions, so that their errors and Ctrl-C arrive as they are."""
    if isinstance(parts, InMemoryTable):
        sink(parts.frame.lazy())
        return
    # A sink limits how many frames it holds, whatever their size.
    frames = (part.slice(at, _ROWS) for part in parts for at in range(0, part.height or 1, _ROWS))
    first = next(frames)
    # None follows the last frame.
    queue: Queue[pl.DataFrame | None] = Queue(4)
    over = Event()

    def receive(*_: object) -> Iterator[pl.DataFrame]:
        while not over.is_set():
            with suppress(Empty):
                if (frame := queue.get(timeout=0.05)) is None:
                    return
                yield frame
        raise InterruptedError  # A sink that ended well would complete its upload.

    def send(message: pl.DataFrame | None) -> bool:
        while not writing.done():
            with suppress(Full):
                queue.put(message, timeout=0.05)
                return True
        return False

    with ThreadPoolExecutor(1, "tirai-sink") as pool:
        # A pool does not wait for a thread whose start was interrupted, so that one writes nothing.
        pool.submit(int).result()
        try:
            writing = pool.submit(sink, register_io_source(receive, schema=first.schema))
            all(map(send, itertools.chain([first], frames, [None])))
            writing.result()
        finally:
            over.set()
