"""Picks columns of a frame, and puts new cells in their place."""

from collections.abc import Iterable

import polars as pl

from tirai._base.errors import InvalidType
from tirai._io.select import Columns, select


def required(columns: Columns) -> Columns:
    """At least one column: a step that changed none would hand identifiers on in silence."""
    if columns is None:
        raise InvalidType("columns takes column names and Polars expressions, not None.")
    return columns


def chosen(table: pl.DataFrame, columns: Columns) -> list[pl.Series]:
    return select(table, columns=required(columns))[0]


def replaced(table: pl.DataFrame, columns: Iterable[pl.Series]) -> pl.DataFrame:
    return table.with_columns({column.name: column for column in columns}.values())
