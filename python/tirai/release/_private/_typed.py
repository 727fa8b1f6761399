"""The types of the columns that a differentially private release reads."""

from functools import partial
from typing import Any

import polars as pl

from tirai._columns.declared_types import as_declared
from tirai.release._columns import Column
from tirai.release._dates import in_calendar
from tirai.release._minimize import Changes
from tirai.release._policy import Table


def declared_types(table: Table) -> Changes:
    """No type is guessed from a private cell: text stays text unless the policy declares more."""
    return {name: partial(_typed, table.columns[name]) for name in table.released()}


def declared_values(column: Column) -> list[Any]:
    """Its categories, its two bounds, or nothing."""
    return column.categories or list(column.given("low", "high").values())


def _typed(column: Column, cells: pl.Series) -> pl.Series:
    typed = as_declared(cells, declared_values(column), bounds=not column.categories)
    return in_calendar(typed.cells)
