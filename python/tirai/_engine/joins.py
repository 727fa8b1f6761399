"""Brings together the rows of several tables that have the same key."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import polars as pl

from tirai._columns.codes import factorize, index_of
from tirai._columns.frames import select_columns, spare_name
from tirai._columns.sanitize import only_rows
from tirai._engine._local import LocalTable
from tirai._engine._memory import InMemoryTable
from tirai._engine.table import Backend, Combine, PartitionedTable

How = Literal["inner", "left", "semi", "anti"]


def join(
    left: PartitionedTable, right: PartitionedTable, on: Sequence[str], how: How
) -> PartitionedTable:
    """Joins as Polars does, so a null matches nothing. The keys have the same types in both.

    The result has the partitions and the order of `left`.
    """
    if not isinstance(right, InMemoryTable):
        # What cannot change the result is not sent, and so crowds no partition.
        right = right.map(lambda part: part.drop_nulls(on))
        if how in ("semi", "anti"):
            right = right.columns(on).map(_distinct).repartition(on, _distinct).map(_distinct)
    return _with_matches(left, right, on, partial(join_frames, on=on, how=how))


def join_frames(
    left: pl.DataFrame, right: pl.DataFrame, on: Sequence[str], how: How
) -> pl.DataFrame:
    """As Polars' join, whose semi and anti joins take several times as long as these tests."""
    if how in ("inner", "left"):
        return left.join(right, on, how, maintain_order="left")
    keys, known = select_columns(left, on), select_columns(right, on).drop_nulls()
    # Polars' own look-up is the quicker one for integers, and where there are few keys to find.
    if keys.width == 1 and (keys.dtypes[0].is_integer() or 8 * known.height < keys.height):
        found = keys.to_series().is_in(known.to_series().implode()).fill_null(False)
    else:
        known = known.filter(factorize(known).firsts())
        found = pl.Series(index_of(known, keys) < known.height)
    return left.filter(found if how == "semi" else ~found)


def left_join(
    left: PartitionedTable, right: PartitionedTable, on: Sequence[str]
) -> PartitionedTable:
    """Gives each row the other columns of the row of `right` that has its key, or else nulls.

    The keys of `right` are distinct. Unlike in `join`, a null is a value that matches itself.
    """

    def look_up(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
        found = index_of(select_columns(known, on), select_columns(rows, on))
        return rows.hstack(pl.concat([known.drop(on), known.drop(on).clear(1)])[found])

    return _with_matches(left, right, on, look_up)


def repartition_alike(tables: Sequence[PartitionedTable], by: str) -> list[PartitionedTable]:
    """Stores the tables so that rows equal in `by` have the same partition number in all of them.

    The results can be zipped. `by` has one type in all tables. Rows with the same key keep their
    order. A null matches nothing, so those rows are spread out, and crowd no partition.
    """
    if all(isinstance(table, InMemoryTable) for table in tables):
        return list(tables)
    return _backend(tables).repartition_alike(tables, [by], spread_nulls=True)


def _backend(tables: Sequence[PartitionedTable]) -> type[Backend]:
    """The cluster, if any of the tables is on one."""
    kinds = (type(table) for table in tables if isinstance(table, Backend))
    return next((kind for kind in kinds if not issubclass(kind, LocalTable)), LocalTable)


def _with_matches(
    left: PartitionedTable, right: PartitionedTable, on: Sequence[str], combine: Combine
) -> PartitionedTable:
    """Combines each partition of `left` with rows of `right` that include all that match it.

    A small `right` is sent whole to every partition. Otherwise `left` is stored, and each of its
    partitions asks once for each of its keys, so that a common key crowds no partition.
    """
    right = right.persist()
    if (small := right.collect_if_small()) is not None:
        return left.map(lambda part: combine(part, small))
    left, (right, schema) = left.persist(), right.with_schema()
    asker, backend = spare_name(schema), _backend([left, right])

    def ask(number: int, keys: pl.DataFrame) -> pl.DataFrame:
        return _distinct(keys).with_columns(pl.lit(number, pl.UInt32).alias(asker))

    questions = left.columns(on).map_numbered(ask)
    questions, right = backend.repartition_alike([questions, right], on, spread_nulls=False)
    answers = right.zip(questions, partial(pl.DataFrame.join, on=on, nulls_equal=True))
    answers = backend.adopt(answers).shuffle(lambda a: a[asker].to_numpy(), len(left.heights()))
    return left.zip(answers, lambda part, found: combine(part, found.drop(asker)))


def _distinct(keys: pl.DataFrame) -> pl.DataFrame:
    return only_rows(keys, factorize(keys).firsts())
