"""SQL's dates and times, as DuckDB has them when its own time zone is UTC."""

import datetime as dt
import re
from functools import partial

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._columns.text import is_text
from tirai._dp.rowwise import Node, call, literal
from tirai.queries._sql._values import Value, cast, clock, date, in_zone, timestamp

# Each part's operation, and its least and greatest value if it has any.
_PARTS: dict[str, tuple[str, tuple[int, int] | None]] = {
    "year": ("Year", None),
    "isoyear": ("IsoYear", None),
    "quarter": ("Quarter", (1, 4)),
    "month": ("Month", (1, 12)),
    "week": ("Week", (1, 53)),
    "day": ("Day", (1, 31)),
    "dow": ("WeekDay", (0, 6)),
    "isodow": ("WeekDay", (1, 7)),
    "doy": ("OrdinalDay", (1, 366)),
    "hour": ("Hour", (0, 23)),
    "minute": ("Minute", (0, 59)),
    "second": ("Second", (0, 59)),
}
_SYNONYMS = {"dayofweek": "dow", "weekday": "dow", "dayofyear": "doy", "dayofmonth": "day"}
_SYNONYMS |= {"dayofweekiso": "isodow", "weekofyear": "week"}
# Each unit as Polars spells it, and its seconds if they are always the same.
_UNITS = {
    "year": ("y", None),
    "quarter": ("q", None),
    "month": ("mo", None),
    "week": ("w", 604_800),
    "day": ("d", 86_400),
    "hour": ("h", 3600),
    "minute": ("m", 60),
    "second": ("s", 1),
}


def _named(unit: str, known: dict[str, object]) -> str:
    name = unit.lower().removesuffix("s")
    if (name := _SYNONYMS.get(name, name)) not in known:
        raise InvalidValue(f"It takes {listing(known)}.")
    return name


_unit = partial(_named, known=dict(_UNITS))


def part(name: str, times: Node) -> Value:
    if name.lower() == "epoch":
        return Value(call("TrueDivide", _microseconds(times), literal(1e6)))
    operation, ends = _PARTS[name := _named(name, dict(_PARTS))]
    times = clock(times)
    if times.dtype == pl.Date and name in ("hour", "minute", "second"):
        times = timestamp(times)
    found = cast(call(operation, times), pl.Int64)
    found = call("Modulus", found, literal(7)) if name == "dow" else found
    if ends is None:
        return Value(found)
    return Value(found, (float(ends[0]), float(ends[1])), [*range(ends[0], ends[1] + 1), None])


def _microseconds(times: Node) -> Node:
    if times.dtype == pl.Duration:
        seconds = call("TotalSeconds", times, fractional=True)
        return call("Multiply", seconds, literal(1e6))
    return call("TimeStamp", timestamp(times), unit="Microseconds")


def truncated(unit: str, times: Node) -> Node:
    return _like(times, call("Truncate", timestamp(times), literal(f"1{_UNITS[_unit(unit)][0]}")))


def moved(times: Node, amount: int, unit: str) -> Node:
    spelled, seconds = _UNITS[_unit(unit)]
    if abs(amount) > (9999 if seconds is None else 10**11 // seconds):
        raise InvalidValue("That interval is too long. Use a shorter one.")
    if seconds is None:
        return _like(times, call("OffsetBy", timestamp(times), literal(f"{amount}{spelled}")))
    step = literal(dt.timedelta(seconds=amount * seconds))
    return _like(times, call("Plus", timestamp(times), step))


def _like(times: Node, result: Node) -> Node:
    """The result of a time with a zone has one too."""
    return in_utc(result) if getattr(times.dtype, "time_zone", None) else result


def in_utc(times: Node) -> Node:
    naive = timestamp(times)
    return call("ReplaceTimeZone", naive, literal("raise"), zone="UTC", non_existent="Raise")


def difference(later: Node, earlier: Node) -> Node:
    if later.dtype == earlier.dtype == pl.Date:
        return call("TotalDays", call("Minus", later, earlier), fractional=False)
    return call("Minus", timestamp(later), timestamp(earlier))


def boundaries(unit: str, earlier: Node, later: Node) -> Node:
    """How many starts of that unit lie between two times, but for weeks, which are whole ones."""
    if (unit := _unit(unit)) == "week":
        days = difference(date(later), date(earlier))
        weeks = call("FloorDivide", call("Abs", days), literal(7))
        return call("Multiply", weeks, call("Sign", days))

    def index(times: Node) -> Node:
        if seconds := _UNITS[unit][1]:
            return call("FloorDivide", _microseconds(times), literal(seconds * 10**6))
        year = part("year", times).node
        if unit == "year":
            return year
        start = call("Multiply", year, literal(12 if unit == "month" else 4))
        return call("Plus", start, part(unit, times).node)

    return call("Minus", index(later), index(earlier))


def at_zone(times: Node, zone: str) -> Node:
    """An instant becomes the time on that zone's clocks, and such a time becomes an instant."""
    if is_text(times.dtype):
        raise InvalidValue(
            "Say what the text is: CAST(... AS TIMESTAMPTZ) for an instant, or CAST(... AS "
            "TIMESTAMP) for a time on that zone's clocks."
        )
    if getattr(times.dtype, "time_zone", None):
        return in_zone(times, zone)
    return call("ConvertTimeZone", call("Localize", timestamp(times), zone=zone), zone="UTC")


def checked_format(spelling: str) -> str:
    """The codes that mean the same to DuckDB and to Polars."""
    if "%" in re.sub(r"%(-?[dmHIMS]|[YyjaAbBpuwGV%])", "", spelling):
        raise InvalidValue(
            "Its format takes %Y %y %m %d %H %I %M %S %p %j %a %A %b %B %u %w %G %V."
        )
    return spelling
