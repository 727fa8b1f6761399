"""Batches of any size, joined and sliced to the sizes that memory allows."""

import math
from collections.abc import Iterator

import polars as pl

from tirai._engine import sizes
from tirai._engine.sizes import estimated_bytes
from tirai._engine.table import Change


def take(frames: Iterator[pl.DataFrame], most: int) -> tuple[list[pl.DataFrame], bool]:
    """The first frames, up to the one that passes a size of `most`, and whether those are all."""
    start = []
    for frame in frames:
        start.append(frame)
        if (most := most - estimated_bytes(frame)) < 0:
            return start, False
    return start, True


def take_shrinking(
    frames: Iterator[pl.DataFrame], shrink: Change | None
) -> tuple[list[pl.DataFrame], bool]:
    """As `take`, but goes on for as long as `shrink` leaves room."""
    start, ended = take(frames, sizes.HELD)
    while shrink and not ended:
        start = [shrink(pl.concat(start))]
        if (size := estimated_bytes(start[0])) > sizes.HELD // 2:
            break
        more, ended = take(frames, sizes.HELD - size)
        start += more
    return start, ended


def draining(frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """As partitions, and without holding on to them."""
    while frames:
        yield from _sliced(frames.pop(0))


def _sliced(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if (count := estimated_bytes(frame) // sizes.PART) < 2:
        return iter([frame])
    return frame.iter_slices(math.ceil(frame.height / count))


def joined(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Batches of any size, as partitions."""
    ended = False
    while not ended:
        start, ended = take(batches, sizes.PART)
        if start:
            yield from _sliced(pl.concat(start))
