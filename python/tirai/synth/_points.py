"""Numbers, dates and times as points on a line of floats, and back."""

import datetime as dt
from typing import Any

import numpy as np
import polars as pl

from tirai._base.arrays import Floats
from tirai._base.serialize import from_physical
from tirai._columns.time_units import TICKS_PER_SECOND

_EPOCH = dt.date(1970, 1, 1)
# Python's dates, less a day at each end for time zones.
_DAYS = ((dt.date.min - _EPOCH).days + 1, (dt.date.max - _EPOCH).days - 1)
_EXACT = 2**53

Limits = tuple[float, float]


def limits(dtype: pl.DataType) -> Limits:
    """The least and greatest physical value that a synthetic cell of this type may have."""
    if isinstance(dtype, pl.Decimal):
        return 1 - 10**dtype.precision, 10**dtype.precision - 1
    if dtype == pl.Date:
        return _DAYS
    if dtype == pl.Time:
        return 0, 86_400 * 10**9 - 1
    if isinstance(dtype, pl.Datetime | pl.Duration):
        day = 86_400 * TICKS_PER_SECOND[dtype.time_unit]
        return max(_DAYS[0] * day, 1 - 2**63), min(_DAYS[1] * day, 2**63 - 1)
    if dtype.is_float():
        # A quarter of the largest double, so that the width of any range is finite.
        most = 65504.0 if dtype == pl.Float16 else 3.4e38 if dtype == pl.Float32 else 2.0**1022
        return -most, most
    typed: Any = dtype
    least, most = pl.select(typed.min().alias("least"), typed.max().alias("most")).row(0)
    return max(least, -(2**126)), min(most, 2**126)


def steps(dtype: pl.DataType) -> list[float]:
    """The round units that values of this type are often recorded in, coarsest first."""
    if dtype.is_float():
        return [1, 0.1, 0.01, 0.001]
    if dtype.is_temporal() and dtype != pl.Date:
        second = TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")]
        return [seconds * second for seconds in (86_400, 3600, 60, 1)]
    return []


def rounded(points: Floats, step: float) -> Floats:
    """To multiples of `step`. Dividing by 100 gives the float that prints as two decimals."""
    with np.errstate(all="ignore"):
        near = (
            np.rint(points / step) * step if step >= 1 else np.rint(points / step) / round(1 / step)
        )
    return np.where(np.isfinite(near), near, points) + 0.0


def after(points: Floats, whole: bool) -> Floats:
    """The next point that a column of integers, or of floats, can hold."""
    beyond = np.nextafter(points, np.inf)
    return np.maximum(beyond, points + 1) if whole else beyond


def to_points(series: pl.Series) -> Floats:
    """Null becomes NaN."""
    points: Floats = series.to_physical().cast(pl.Float64).to_numpy()
    # One zero, and one NaN: arithmetic on a signalling NaN would warn.
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(points), np.nan, points + 0.0)


def from_points(points: Floats, dtype: pl.DataType, within: Limits) -> pl.Series:
    """The nearest values of `dtype` that lie `within` the limits."""
    series = pl.Series(np.clip(points, float(within[0]), float(within[1])))
    if dtype.is_float():
        return series.cast(dtype)
    if max(-points.min(initial=0), points.max(initial=0), within[0], -within[1]) < _EXACT:
        return from_physical(series.cast(pl.Int64), dtype)
    return from_physical(
        series.cast(pl.Int128).clip(*(pl.lit(end, pl.Int128) for end in within)), dtype
    )
