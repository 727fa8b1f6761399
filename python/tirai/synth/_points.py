"""Numbers, dates and times as points on a line of floats, and back."""

import datetime as dt
import math
from typing import Any

import numpy as np
import polars as pl

from tirai._base.arrays import Floats
from tirai._base.serialize import from_physical
from tirai._columns.frames import canonical
from tirai._columns.time_units import TICKS_PER_SECOND

_EPOCH = dt.date(1970, 1, 1)
_DAYS = ((dt.date.min - _EPOCH).days, (dt.date.max - _EPOCH).days)
# Up to here, every integer is a float.
EXACT = 2**53

Limits = tuple[float, float]

# The ways to number the days of the week: the ISO number of the first, and what it is numbered.
WEEKDAYS = {"monday_1": (1, 1), "monday_0": (1, 0), "sunday_1": (7, 1), "sunday_0": (7, 0)}
# The least and greatest value of each part of a date that is an integer.
DATE_PARTS = {
    "year": (1000, 9999),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "ordinal_day": (1, 366),
    **{name: (first, first + 6) for name, (_, first) in WEEKDAYS.items()},
    "hour": (0, 23),
    "minute": (0, 59),
}


def limits(dtype: pl.DataType) -> Limits:
    """The least and greatest physical value that a synthetic cell of this type may have."""
    if isinstance(dtype, pl.Decimal):
        return 1 - 10**dtype.precision, 10**dtype.precision - 1
    if dtype == pl.Date:
        return _DAYS
    if dtype == pl.Time:
        return 0, 86_400 * 10**9 - 1
    if isinstance(dtype, pl.Datetime | pl.Duration):
        # In any time zone, these are still dates that Python can hold.
        day, zoned = ticks_a_day(dtype), getattr(dtype, "time_zone", None) not in (None, "UTC")
        low, high = (_DAYS[0] + zoned) * day, (_DAYS[1] + 1 - zoned) * day - 1
        return max(low, 1 - 2**63), min(high, 2**63 - 1)
    if dtype.is_float():
        # A quarter of the largest double, so that the width of any range is finite.
        most = 65504.0 if dtype == pl.Float16 else 3.4e38 if dtype == pl.Float32 else 2.0**1022
        return -most, most
    typed: Any = dtype
    least, most = pl.select(typed.min().alias("least"), typed.max().alias("most")).row(0)
    return max(least, -(2**126)), min(most, 2**126)


def ticks_a_day(dtype: pl.DataType) -> int:
    """For a type of dates, times or durations."""
    return 1 if dtype == pl.Date else 86_400 * TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")]


def steps(dtype: pl.DataType) -> list[float]:
    """The round units that values of this type are often recorded in. Each divides the last."""
    if dtype.is_temporal():
        day = ticks_a_day(dtype)
        parts = (1, 24, 96, 288, 1440, 86_400, 86_400_000)
        return [day // part for part in parts if day > part]
    decimal = [digit * 10.0**power for power in range(5, -4, -1) for digit in (10, 5)] + [0.001]
    return [round(step, 3) for step in decimal if dtype.is_float() or step > 1]


def conversion(source: pl.DataType, target: pl.DataType) -> float | None:
    """The ticks of `target` in one of `source`, if both types measure the same thing."""
    if source.is_numeric() and target.is_numeric():
        scales = [dtype.scale if isinstance(dtype, pl.Decimal) else 0 for dtype in (source, target)]
        return 10.0 ** (scales[1] - scales[0])
    dates = all(dtype in (pl.Date, pl.Datetime) for dtype in (source, target))
    alike = dates or (source.is_temporal() and source.base_type() == target.base_type())
    return ticks_a_day(target) / ticks_a_day(source) if alike else None


def lengths(source: pl.DataType, target: pl.DataType) -> list[float]:
    """The ticks of a date that one of `source` may last: a number counts days down to seconds."""
    if source == pl.Duration:
        return [ticks_a_day(target) / ticks_a_day(source)]
    day, unit = ticks_a_day(target), conversion(source, pl.Float64()) or 1
    return [unit * day / part for part in (1, 24, 1440, 86_400) if day >= part]


def difference_type(dtype: pl.DataType) -> pl.DataType:
    """The type of the difference of two values that are whole."""
    timed = dtype.is_temporal() and dtype != pl.Date
    return pl.Duration(getattr(dtype, "time_unit", "ns")) if timed else pl.Int64()


def parts_between(source: pl.DataType, target: pl.DataType, low: float, high: float) -> list[str]:
    """The parts of a `source` that a column of the `target` type in that range could be."""
    if source not in (pl.Date, pl.Datetime):
        return []
    if target == pl.Date:
        return ["date"] * (source == pl.Datetime)
    parts = list(DATE_PARTS)[: -2 if source == pl.Date else None] if target.is_integer() else []
    return [part for part in parts if DATE_PARTS[part][0] <= low <= high <= DATE_PARTS[part][1]]


def date_part(dates: pl.Series, part: str) -> pl.Series:
    """One of `DATE_PARTS`, or the "date". The dates are clipped first, so that none can raise."""
    dates = dates.to_physical().clip(*limits(dates.dtype)).cast(dates.dtype)
    if part in WEEKDAYS:
        start, first = WEEKDAYS[part]
        return (dates.dt.weekday() - start) % 7 + first
    if part not in (*DATE_PARTS, "date"):
        raise ValueError("a date has no such part")
    found: pl.Series = getattr(dates.dt, part)()
    return found


def rounded(points: Floats, step: float) -> Floats:
    """To multiples of `step`, if any. Dividing by 100 gives the float that prints as cents."""
    if not step:
        return points
    with np.errstate(all="ignore"):
        steps = np.rint(points / step)
        near = steps * step if step >= 1 else steps / round(1 / step)
    return np.where(np.isfinite(near), near, points) + 0.0


def multiples(lows: Floats, highs: Floats, step: float) -> Floats:
    """For each range, as the core draws from it: its first multiple, their number and the step.

    Without a step, or where floats are too far apart for it, that is its start, its width and 0.
    """
    ends = np.array([lows, highs])
    stepped = np.abs(ends).max(axis=0) < step * EXACT
    first, end = np.rint(ends * stepped / (step or 1)) + (rounded(ends, step) < ends)
    return np.where(stepped, [first, end - first, 0 * end + step], [lows, highs - lows, 0 * end])


def after(points: Floats, whole: bool) -> Floats:
    """The next point that a column of integers, or of floats, can hold."""
    beyond = np.nextafter(points, np.inf)
    return np.maximum(beyond, points + 1) if whole else beyond


def readable(series: pl.Series) -> pl.Series:
    """The physical values, in a type that the core reads as points."""
    values = series.to_physical()
    plain = values.dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Float32)
    return values if plain else values.cast(pl.Float64)


def to_points(series: pl.Series, within: Limits = (-math.inf, math.inf)) -> pl.Series:
    """Floats that are clipped to the limits, with one zero. What is not finite becomes null."""
    if within == (-math.inf, math.inf) and not series.dtype.is_float():
        return series.to_physical().cast(pl.Float64).alias("point")
    points = pl.first().to_physical().cast(pl.Float64)
    finite = pl.when(points.is_finite()).then(points.clip(*map(float, within)))
    return canonical(series.to_frame("point").select(finite).to_series())


def from_points(points: pl.Series, dtype: pl.DataType, within: Limits) -> pl.Series:
    """Points as values of `dtype`. Large integers, which come as floats, are kept `within`."""
    if dtype.is_float():
        return points.cast(dtype)
    if points.dtype.is_float():
        wide = bool((points.abs() >= 2.0**62).any())
        integers, most = (pl.Int128, 2**126) if wide else (pl.Int64, 2**62)
        ends = (pl.lit(min(max(int(end), -most), most), integers) for end in within)
        points = points.cast(integers).clip(*ends)
    return from_physical(points, dtype)
