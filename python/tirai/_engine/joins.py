"""Brings together the rows of several tables that have the same key."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import polars as pl

from tirai._columns.codes import factorize, index_of
from tirai._columns.frames import select_columns, spare_name
from tirai._columns.sanitize import only_rows
from tirai._engine._local import LocalTable
from tirai._engine.table import InMemoryTable, PartitionedTable, stacked


def join(
    left: PartitionedTable,
    right: PartitionedTable,
    on: Sequence[str],
    how: Literal["inner", "left", "semi", "anti"],
) -> PartitionedTable:
    """Joins as Polars does, so a null matches nothing. The keys have the same types in both.

    The result has the partitions and the order of `left`.
    """
    if how in ("semi", "anti"):
        right = right.columns(on)
        if right.whole is None:
            right = right.map(_distinct).repartition(on, _distinct).map(_distinct)
    joined = partial(pl.DataFrame.join, on=on, how=how, maintain_order="left")
    return _with_matches(left, right, on, joined)


def left_join(
    left: PartitionedTable, right: PartitionedTable, on: Sequence[str]
) -> PartitionedTable:
    """Gives each row the other columns of the row of `right` that has its key, or else nulls.

    The keys of `right` are distinct. Unlike in `join`, a null is a value that matches itself.
    """

    def look_up(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
        found = index_of(select_columns(known, on), select_columns(rows, on))
        return rows.hstack(stacked([known.drop(on), known.drop(on).clear(1)])[found])

    return _with_matches(left, right, on, look_up)


def repartition_alike(tables: Sequence[PartitionedTable], by: str) -> list[PartitionedTable]:
    """Stores the tables so that rows equal in `by` have the same partition number in all of them.

    The results can be zipped. `by` has one type in all tables. Rows with the same key keep their
    order. A null matches nothing, so those rows are spread out, and crowd no partition.
    """
    if all(table.whole is not None for table in tables):
        return list(tables)
    backend = _backend(tables)
    return backend.repartition_alike([backend.adopt(table) for table in tables], by)


def _backend(tables: Sequence[PartitionedTable]) -> type[LocalTable]:
    """The cluster, if any of the tables is on one."""
    kinds = (type(each) for each in tables if not isinstance(each, InMemoryTable | LocalTable))
    return next(kinds, LocalTable)  # type: ignore[arg-type]


def _with_matches(
    left: PartitionedTable,
    right: PartitionedTable,
    on: Sequence[str],
    combine: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame],
) -> PartitionedTable:
    """Combines each partition of `left` with rows of `right` that include all that match it.

    A small `right` is sent whole to every partition. Otherwise `left` is stored, and each of its
    partitions asks once for each of its keys, so that a common key crowds no partition.
    """
    right = right.persist()
    if (small := right.collect_if_small()) is not None:
        return left.map(lambda part: combine(part, small))
    left, empty = left.persist(), right.each(pl.DataFrame.clear)[0]
    asker = spare_name(empty.columns)

    def ask(number: int, keys: pl.DataFrame) -> pl.DataFrame:
        return _distinct(keys).with_columns(pl.lit(number, pl.UInt32).alias(asker))

    def widen(frame: pl.DataFrame) -> pl.DataFrame:
        blank = empty.with_columns(pl.Series(asker, dtype=pl.UInt32))
        return pl.concat([blank, frame], how="diagonal", rechunk=False)

    def answer(both: pl.DataFrame) -> pl.DataFrame:
        asks = both[asker].is_not_null()
        questions = select_columns(both, [*on, asker]).filter(asks)
        return both.filter(~asks).drop(asker).join(questions, on, nulls_equal=True)

    backend, questions = _backend([left, right]), left.columns(on).map_numbered(ask)
    both = backend.adopt(questions.map(widen)).chain(right.map(widen)).repartition(on)
    count = len(left.columns(on[:1]).each(len))
    answers = both.map(answer).shuffle(lambda frame: frame[asker].to_numpy(), count)
    return left.zip(answers, lambda part, found: combine(part, found.drop(asker)))


def _distinct(keys: pl.DataFrame) -> pl.DataFrame:
    return only_rows(keys, factorize(keys).firsts())
