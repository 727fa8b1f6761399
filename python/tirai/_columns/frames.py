"""Frames that are taken apart and put together by column, whatever the names."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue


def frame_from_series(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Given a list, Polars would rename a column whose name is empty."""
    return pl.DataFrame({series.name: series for series in columns})


def select_columns(table: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Those columns. No name is taken for a pattern."""
    names = list(names)
    return table if names == table.columns else frame_from_series(map(table.get_column, names))


def spare_name(names: Iterable[str], word: str = "") -> str:
    """A name that ends in `word` and is longer than any of `names`, so that no column has it."""
    return word.rjust(1 + max(map(len, names), default=0), "#")


def require_flat(series: pl.Series) -> pl.Series:
    if series.name == "*" or (series.name.startswith("^") and series.name.endswith("$")):
        raise InvalidValue(f"Polars reads the column name {series.name!r} as a pattern. Rename it.")
    if series.dtype.is_nested() or series.dtype == pl.Object:
        raise InvalidType(
            f"Column {series.name!r} has the nested type {series.dtype}. Unnest or explode it, "
            "or turn it into a string."
        )
    return series


def canonical(series: pl.Series) -> pl.Series:
    """Floats that are equal in a class get the same bits: one zero and one NaN."""
    return series.set(series == 0, 0.0).fill_nan(math.nan) if series.dtype.is_float() else series


def is_ordered(dtype: pl.DataType) -> bool:
    """Whether values of this type lie on a line: numbers, dates, times and durations."""
    return dtype.is_numeric() or dtype.is_temporal()


def map_dtype(dtype: Any, change: Callable[[pl.DataType], pl.DataType]) -> pl.DataType:
    """Applies `change` to each type within `dtype`, depth first, and last to `dtype` itself."""
    if isinstance(dtype, pl.Map):
        dtype = pl.Map(map_dtype(dtype.key, change), map_dtype(dtype.value, change))
    elif isinstance(dtype, pl.List):
        dtype = pl.List(map_dtype(dtype.inner, change))
    elif isinstance(dtype, pl.Array):
        dtype = pl.Array(map_dtype(dtype.inner, change), dtype.size)
    elif isinstance(dtype, pl.Struct):
        dtype = pl.Struct({each.name: map_dtype(each.dtype, change) for each in dtype.fields})
    return change(dtype)
