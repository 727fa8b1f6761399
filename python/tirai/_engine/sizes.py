"""How much is held in memory at a time. These decide speed and memory, never a result."""

import polars as pl

# A table, or a table of counts, up to this size is held whole.
HELD = 256 * 2**20
# A larger one is cut into partitions of about this size.
PART = 128 * 2**20
# A table of unknown size is dealt to this many buckets, and one that is too large to hold is dealt
# again. More buckets mean smaller blocks, each of which takes a call to write and one to read.
FAN = 128


def at_once() -> int:
    """How many partitions one process works on at once. The cores use all threads on each.

    Asking Polars starts its threads, after which a forked process hangs, so an import must not ask.
    """
    return min(pl.thread_pool_size(), 3)


def estimated_bytes(frame: pl.DataFrame) -> int:
    """Its bytes, with the views of strings, and with what it takes to work on each row."""
    texts = sum(isinstance(dtype, pl.String | pl.Binary) for dtype in frame.dtypes)
    return int(frame.estimated_size()) + frame.height * (32 + 16 * texts)
