"""How much is held in memory at a time, and batches that are joined and sliced to those sizes.

The sizes decide speed and memory, never a result.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Result = TypeVar("Result")

# A table, or a table of counts, up to this size is held whole.
HELD = 256 * 2**20
# A larger one is cut into partitions of about this size.
PART = 128 * 2**20
# A table of unknown size is dealt to this many buckets, and one that is too large to hold is dealt
# again. More buckets mean smaller blocks, each of which takes a call to write and one to read.
FAN = 128
# The bytes that it takes to work on a row, beside its cells.
WORK = 32


def at_once() -> int:
    """How many partitions one process works on at once. The cores use all threads on each.

    Asking Polars starts its threads, after which a forked process hangs, so an import must not ask.
    """
    return min(pl.thread_pool_size(), 3)


def in_order(jobs: Iterable[Callable[[], Result]], threads: int | None = None) -> Generator[Result]:
    """The result of each job. Threads work on the next few, and closing waits for those."""
    running: deque[Future[Result]] = deque()
    threads = threads or at_once()
    with ThreadPoolExecutor(threads, "tirai") as pool:
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def estimated_bytes(frame: pl.DataFrame) -> int:
    """Its bytes, with the views of strings, and with what it takes to work on each row."""
    texts = sum(isinstance(dtype, pl.String | pl.Binary) for dtype in frame.dtypes)
    return int(frame.estimated_size()) + frame.height * (WORK + 16 * texts)


def take(
    frames: Iterator[pl.DataFrame], most: int, size: Callable[[pl.DataFrame], int] = estimated_bytes
) -> tuple[list[pl.DataFrame], bool]:
    """The first frames, up to the one that passes a size of `most`, and whether those are all."""
    start = []
    for frame in frames:
        start.append(frame)
        if (most := most - size(frame)) < 0:
            return start, False
    return start, True


def take_shrinking(
    frames: Iterator[pl.DataFrame], shrink: Callable[[pl.DataFrame], pl.DataFrame] | None
) -> tuple[list[pl.DataFrame], bool]:
    """As `take`, but goes on for as long as `shrink` leaves room."""
    start, ended = take(frames, HELD)
    while shrink and not ended:
        start = [shrink(pl.concat(start))]
        if (size := estimated_bytes(start[0])) > HELD // 2:
            break
        more, ended = take(frames, HELD - size)
        start += more
    return start, ended


def draining(frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """As partitions, and without holding on to them."""
    while frames:
        yield from _sliced(frames.pop(0))


def _sliced(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if (count := estimated_bytes(frame) // PART) < 2:
        return iter([frame])
    return frame.iter_slices(math.ceil(frame.height / count))


def joined(batches: Iterator[pl.DataFrame], size: int | None = None) -> Iterator[pl.DataFrame]:
    """Batches of any size, as partitions, or as smaller frames of about that `size`."""
    frames = at_least(batches, size or PART, estimated_bytes)
    return (part for frame in frames for part in _sliced(frame))


def at_least(
    batches: Iterator[pl.DataFrame], least: int, size: Callable[[pl.DataFrame], int]
) -> Iterator[pl.DataFrame]:
    """Joins batches until each frame but the last has that `size`."""
    ended = False
    while not ended:
        start, ended = take(batches, least, size)
        if start:
            yield pl.concat(start)
