"""Work on dates and times that Polars would refuse for some of them."""

import datetime as dt
import re
from zoneinfo import ZoneInfo

import polars as pl

from tirai._columns.time_units import TICKS_PER_SECOND


def within(times: pl.Expr, dtype: pl.DataType, days: tuple[dt.date, dt.date]) -> pl.Expr:
    """Whether a date or time is from the start of the first day up to that of the second."""
    if not isinstance(dtype, pl.Datetime):
        return times.is_between(*days, closed="left")
    zone = ZoneInfo(dtype.time_zone) if dtype.time_zone else dt.UTC
    seconds = [int(dt.datetime.combine(day, dt.time(), zone).timestamp()) for day in days]
    ticks = [max(-(2**63), min(s * TICKS_PER_SECOND[dtype.time_unit], 2**63 - 1)) for s in seconds]
    start, end = (pl.lit(tick, pl.Int64).cast(dtype) for tick in ticks)
    return times.is_between(start, end, closed="left")


def in_calendar(times: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Makes null of dates that are too far away for Polars to find their calendar fields."""
    years = (1680, 2260) if getattr(dtype, "time_unit", "") == "ns" else (1, 9999)
    days = dt.date(years[0], 1, 2), dt.date(years[1], 12, 31)
    return pl.when(within(times, dtype, days)).then(times)


def localized(clock: pl.Expr, zone: str, ambiguous: str) -> pl.Expr:
    """The instant at which a zone's clocks show a time. One that they skip is an hour later."""
    each = (clock, clock + dt.timedelta(hours=1))
    return pl.coalesce(
        x.dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent="null")  # type: ignore[arg-type]
        for x in each
    )


def truncated_in_zone(times: pl.Expr, dtype: pl.Datetime, every: str) -> pl.Expr:
    """As `dt.truncate`, which fails where a change of the clocks skips or repeats the result."""
    clock = times.dt.replace_time_zone(None)
    start = clock.dt.truncate(every)
    if re.fullmatch(r"1h|\d+[ms]", every):
        return times - (clock - start)
    return localized(start, str(dtype.time_zone), "earliest").cast(dtype)
