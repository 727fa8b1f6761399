"""Picks columns of a frame, and puts new cells in their place."""

from collections.abc import Iterable

import polars as pl

from tirai._base.errors import InvalidType
from tirai._columns.sanitize import compact
from tirai._io.select import Columns, select


def required(columns: Columns) -> Columns:
    """At least one column: a step that changed none would hand identifiers on in silence."""
    if columns is None:
        raise InvalidType("columns takes column names and Polars expressions, not None.")
    return columns


def chosen(table: pl.DataFrame, columns: Columns) -> list[pl.Series]:
    return select(table, columns=required(columns))[0]


def replaced(
    table: pl.DataFrame, columns: Iterable[pl.Series], *, for_sink: bool = False
) -> pl.DataFrame:
    """Text that was cut from a replaced column shares its buffer, so all other text is compacted.

    A sink does that itself.
    """
    new = {column.name: column for column in columns}
    texts = [cells for cells in table if isinstance(cells.dtype, pl.String | pl.Binary)]
    if not for_sink and any(cells.name in new for cells in texts):
        new |= {cells.name: compact(cells) for cells in texts if cells.name not in new}
    return table.with_columns(new.values())
