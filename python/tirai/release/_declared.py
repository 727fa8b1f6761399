"""The types of the columns that a differentially private release reads."""

from functools import partial

import polars as pl

from tirai._text import is_text, parse, spell
from tirai.release._columns import Column
from tirai.release._dates import in_calendar
from tirai.release._minimize import Changes
from tirai.release._policy import Table


def declared_types(table: Table) -> Changes:
    """No type is guessed from a private cell: text stays text unless the policy declares more."""

    def declared(column: Column, cells: pl.Series) -> pl.Series:
        return in_calendar(_typed(cells, column))

    return {name: partial(declared, table.columns[name]) for name in table.released()}


def _typed(cells: pl.Series, column: Column) -> pl.Series:
    values = column.categories or list(column.given("low", "high").values())
    if not values:
        return cells
    dtype = pl.Series(values, strict=False).dtype
    if is_text(dtype):
        return spell(cells)
    if not is_text(cells.dtype):
        return cells
    if dtype.is_integer() and not column.categories:
        return parse(cells, pl.Float64()).round().cast(dtype, strict=False)
    return parse(cells, dtype)
