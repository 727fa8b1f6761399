"""Flat Polars types and Series as JSON, in a form that does not depend on Polars' version."""

import math
from typing import Any

import polars as pl

_PLAIN = {
    dtype.__name__: dtype
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128),
        *(pl.Float16, pl.Float32, pl.Float64),
        *(pl.Boolean, pl.String, pl.Binary, pl.Date, pl.Time, pl.Null),
    )
}
_WITH_ARGUMENTS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "Datetime": (pl.Datetime, ("time_unit", "time_zone")),
    "Duration": (pl.Duration, ("time_unit",)),
    "Decimal": (pl.Decimal, ("precision", "scale")),
}


def dump_dtype(dtype: pl.DataType) -> list[Any]:
    """Its name, then its arguments. A Categorical's dictionary is left out."""
    name = type(dtype).__name__
    if isinstance(dtype, pl.Enum):
        return [name, dtype.categories.to_list()]
    if isinstance(dtype, pl.Categorical):
        pool = dtype.categories
        return [name, pool.name(), pool.namespace(), str(pool.physical())]
    return [name, *(getattr(dtype, field) for field in _WITH_ARGUMENTS.get(name, (None, ()))[1])]


def load_dtype(dumped: list[Any]) -> pl.DataType:
    name, *arguments = dumped
    if name == "Enum":
        return pl.Enum(*arguments)
    if name == "Categorical":
        return pl.Categorical(pl.Categories(arguments[0], arguments[1], _PLAIN[arguments[2]]))
    dtype: pl.DataType = (_PLAIN.get(name) or _WITH_ARGUMENTS[name][0])(*arguments)
    return dtype


def dump_values(series: pl.Series) -> list[Any]:
    """Dates, times and decimals as their physical integers, binary in hex, NaN and inf as text."""
    if series.dtype == pl.Binary:
        return series.bin.encode("hex").to_list()
    if series.dtype.is_float():
        return [value if value is None or math.isfinite(value) else str(value) for value in series]
    as_integers = series.dtype.is_temporal() or series.dtype.is_decimal()
    return (series.to_physical() if as_integers else series).to_list()


def load_values(values: list[Any], dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Binary:
        return pl.Series(values, dtype=pl.String).str.decode("hex")
    if dtype.is_float():
        floats = [value if value is None else float(value) for value in values]
        return pl.Series(floats, dtype=pl.Float64).cast(dtype)
    if dtype.is_temporal() or dtype.is_decimal():
        return from_physical(pl.Series(values, dtype=pl.Int128), dtype)
    return pl.Series(values, dtype=dtype)


def from_physical(integers: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The inverse of `to_physical`, for integers, decimals, dates and times."""
    if isinstance(dtype, pl.Decimal):
        return (integers.cast(pl.String) + f"e-{dtype.scale}").cast(dtype)
    return (integers if dtype.is_integer() else integers.cast(pl.Int64)).cast(dtype)
