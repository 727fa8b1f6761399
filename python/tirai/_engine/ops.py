"""Counts that are merged across parts, and what is looked up in them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InputChanged
from tirai._columns.codes import factorize, index_of, marking, physical
from tirai._columns.frames import frame_from_series, select_columns
from tirai._columns.sanitize import only_rows, own_bytes
from tirai._engine import sizes as _sizes
from tirai._engine.table import PartitionedTable, stacked

# The amount that counts rows. Callers give their columns names of their own making.
ROWS = "rows"
_PART, _SLOT = "part", "slot"
_SAMPLE = 2**13


def aggregate(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """One row for each distinct key, with the sum of every other column as an amount.

    A frame of nothing but keys gains the amount `ROWS`. Sums wrap around at 2^64.
    """
    table = select_columns(frame, keys)
    if frame.width == len(keys):
        first_rows, sizes = _core.tally(physical(table))
        sums = [pl.Series(ROWS, sizes, pl.UInt64)]
    else:
        found, amounts = factorize(table), (series for series in frame if series.name not in keys)
        first_rows, sums = (
            found.first_rows,
            [pl.Series(s.name, found.sum(s.to_numpy())) for s in amounts],
        )
    if len(first_rows) < frame.height:
        table = only_rows(table, marking(first_rows, frame.height))
    return table.hstack(sums)


def shrunk(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """As `aggregate`, unless a sample shows that few rows would merge."""
    if frame.height <= 16 * _SAMPLE or _repeats(select_columns(frame, keys)):
        return aggregate(frame, keys)
    ones = [pl.repeat(1, frame.height, dtype=pl.UInt64, eager=True).alias(ROWS)]
    return select_columns(frame, keys).hstack(
        ones if frame.width == len(keys) else frame.drop(keys)
    )


def _repeats(table: pl.DataFrame) -> bool:
    def shows(sample: pl.DataFrame) -> bool:
        # About this many repeat if there are half as many keys as rows.
        return _SAMPLE - len(factorize(sample).sizes) >= _SAMPLE**2 / (2 * table.height)

    if shows(table.head(_SAMPLE)):
        return True
    # Rows that were merged before differ from those near them. The sample is the same on each try.
    return shows(table[np.sort(np.random.default_rng(0).choice(table.height, _SAMPLE, False))])


def repartition_counts(
    parts: PartitionedTable, keys: Sequence[str], by: Sequence[str]
) -> PartitionedTable:
    """The table `shrunk`, with the rows that are equal in `by`, which is some keys, in one part."""
    shrink = partial(shrunk, keys=keys)
    return parts.map(shrink).repartition(by, shrink)


def count_by(parts: PartitionedTable, keys: Sequence[str]) -> PartitionedTable:
    """The whole table `aggregate`."""
    grouped = parts if parts.whole is not None else repartition_counts(parts, keys, keys)
    return grouped.map(partial(aggregate, keys=keys))


def distinct(parts: PartitionedTable, keys: Sequence[str]) -> pl.DataFrame:
    """A `count_by` that must fit in memory."""
    return count_by(parts, keys).collect()


def by_person(table: PartitionedTable, person: str) -> PartitionedTable:
    """With all rows of a person in one part. Rows of nobody count nowhere, and may be dropped."""
    if table.whole is not None:
        return table
    return table.map(lambda part: part.filter(part[person].is_not_null())).repartition([person])


def left_join(
    parts: PartitionedTable, table: PartitionedTable, keys: Sequence[str]
) -> PartitionedTable:
    """Each row with the other columns of the row of `table` that has its key, or with nulls.

    The keys of `table` are distinct. If it is not held, `parts` is stored first.
    """

    def looked_up(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
        found = index_of(select_columns(known, keys), select_columns(rows, keys))
        return rows.hstack(stacked([known.drop(keys), known.drop(keys).clear(1)])[found])

    if (whole := table.whole) is not None:
        return parts.map(lambda part: looked_up(part, whole))

    # Each part asks once for each of its keys, so that a common key crowds no part.
    def questions(number: int, part: pl.DataFrame) -> pl.DataFrame:
        asked = only_rows(
            select_columns(part, keys), factorize(select_columns(part, keys)).firsts()
        )
        return asked.with_columns(pl.lit(number, pl.UInt32).alias(_PART)).with_row_index(_SLOT)

    def answers(both: pl.DataFrame) -> pl.DataFrame:
        asks = both[_PART].is_not_null()
        known = both.filter(~asks).drop(_PART, _SLOT)
        return looked_up(select_columns(both, [*keys, _PART, _SLOT]).filter(asks), known).drop(keys)

    def answered(part: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
        own = factorize(select_columns(part, keys))
        if found.height != len(own.first_rows):
            raise InputChanged("The table")
        return part.hstack(found.sort(_SLOT).drop(_PART, _SLOT)[own.group_ids])

    parts = parts.persist()
    asked = parts.columns(keys).map_numbered(questions)
    empties = [*table.each(pl.DataFrame.clear)[:1], *asked.each(pl.DataFrame.clear)]

    def widened(frame: pl.DataFrame) -> pl.DataFrame:
        return pl.concat([*empties[:2], frame], how="diagonal", rechunk=False)

    both = asked.map(widened).chain(table.map(widened)).repartition(keys)
    found = both.map(answers).shuffle(lambda frame: frame[_PART].to_numpy(), len(empties) - 1)
    return parts.zip(found, answered)


def stand_out(
    table: PartitionedTable, amount: str, judge: Callable[[NDArray[np.int64]], NDArray[Any]]
) -> tuple[pl.DataFrame, NDArray[Any]]:
    """The rows of a tally for whose `amount` `judge` gives something other than zero, and that.

    `judge` draws noise, so it runs here, and once for each row. It is sent only how many rows of
    each part have each amount: those are interchangeable, and the parts then say which were meant.
    """
    if table.whole is not None:
        verdicts = judge(table.whole[amount].to_numpy().astype(np.int64))
        return only_rows(table.whole, verdicts != 0), verdicts[verdicts != 0]

    passed, found = [], []
    for amounts, rows in table.each(lambda part: np.unique_counts(part[amount].to_numpy())):
        ascending = np.repeat(amounts, rows).astype(np.int64)
        verdicts = judge(ascending)
        at = np.flatnonzero(verdicts)
        passed.append((at, ascending[at], len(ascending)))
        found.append(verdicts[at])

    def fetched(number: int, part: pl.DataFrame) -> pl.DataFrame:
        (at, amounts, height), own = passed[number], part[amount].to_numpy()
        order = np.argsort(own, kind="stable") if len(at) else at
        if len(own) != height or (own[order[at]] != amounts).any():
            raise InputChanged("The table")
        return frame_from_series(map(own_bytes, part[order[at]]))

    return table.map_numbered(fetched).collect(), np.concatenate(found)


def small_enough(parts: PartitionedTable) -> bool:
    """Whether stored parts of numbers may be brought together for one piece of work."""
    return parts.sum(_sizes.estimated_bytes) <= 2 * _sizes.HELD
