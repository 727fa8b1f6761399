"""Numbers, dates and times as points on a line of floats, and back."""

import datetime as dt
from typing import Any

import numpy as np
import polars as pl

from tirai._base.arrays import Floats
from tirai._base.serialize import from_physical
from tirai._columns.frames import canonical
from tirai._columns.time_units import TICKS_PER_SECOND

_EPOCH = dt.date(1970, 1, 1)
# Python's dates, less a day at each end for time zones.
_DAYS = ((dt.date.min - _EPOCH).days + 1, (dt.date.max - _EPOCH).days - 1)
# Up to here, every integer is a float.
EXACT = 2**53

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
        steps = np.rint(points / step)
        near = steps * step if step >= 1 else steps / round(1 / step)
    return np.where(np.isfinite(near), near, points) + 0.0


def piece(low: float, high: float, step: float, within: Limits) -> tuple[float, float, float]:
    """The multiples of `step` in `[low, high)` as the core draws them, or else the nearest one."""
    if not step or max(-low, high) > step * EXACT:
        return low, high - low, 0
    ends = np.array([low, high])
    first, end = np.rint(ends / step) + (rounded(ends, step) < ends)
    nearest = rounded(ends.mean(), step).clip(float(within[0]), float(within[1]))
    return (first, end - first, step) if first < end else (float(nearest), 0, 0)


def after(points: Floats, whole: bool) -> Floats:
    """The next point that a column of integers, or of floats, can hold."""
    beyond = np.nextafter(points, np.inf)
    return np.maximum(beyond, points + 1) if whole else beyond


def readable(series: pl.Series) -> pl.Series:
    """The physical values, in a type that the core reads as points."""
    values = series.to_physical()
    plain = values.dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32)
    return values if plain else values.cast(pl.Float64)


def to_points(series: pl.Series, within: Limits) -> pl.Series:
    """Floats that are clipped to the limits, with one zero. What is not finite becomes null."""
    points = pl.first().to_physical().cast(pl.Float64)
    finite = pl.when(points.is_finite()).then(points.clip(*map(float, within)))
    return canonical(series.to_frame("point").select(finite).to_series())


def from_points(points: pl.Series, dtype: pl.DataType, within: Limits) -> pl.Series:
    """Points as values of `dtype`. Large integers, which come as floats, are kept `within`."""
    if dtype.is_float():
        return points.cast(dtype)
    if points.dtype.is_float():
        points = points.cast(pl.Int128).clip(*(pl.lit(end, pl.Int128) for end in within))
    return from_physical(points, dtype)
