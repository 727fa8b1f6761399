"""SQL's dates and times, as DuckDB has them when its own time zone is UTC."""

import datetime as dt
import re
from collections.abc import Collection, Sequence
from typing import Any

import polars as pl
from sqlglot import exp

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._columns.text import is_text
from tirai._dp.rowwise import Node, call, literal
from tirai.queries._sql._translations import Translate, Translations
from tirai.queries._sql._values import (
    TIMESTAMP,
    Value,
    cast,
    clock,
    date,
    in_zone,
    literal_of,
    text,
    timestamp,
)

TRANSLATIONS = Translations()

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
_PART_FUNCTIONS = (
    *(exp.Year, exp.Quarter, exp.Month, exp.Week, exp.WeekOfYear, exp.Day, exp.DayOfMonth),
    *(exp.DayOfWeek, exp.DayOfWeekIso, exp.DayOfYear, exp.Hour, exp.Minute, exp.Second),
)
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


def _named(unit: str, known: Collection[str] = _UNITS) -> str:
    name = unit.lower().removesuffix("s")
    if (name := _SYNONYMS.get(name, name)) not in known:
        raise InvalidValue(f"It takes {listing(known)}.")
    return name


def _part(name: str, times: Node) -> Value:
    if name.lower() == "epoch":
        return Value(call("TrueDivide", _microseconds(times), literal(1e6)))
    operation, ends = _PARTS[name := _named(name, _PARTS)]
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


def _truncated(unit: str, times: Node) -> Node:
    return _like(times, call("Truncate", timestamp(times), literal(f"1{_UNITS[_named(unit)][0]}")))


def moved(times: Node, amount: int, unit: str) -> Node:
    spelled, seconds = _UNITS[_named(unit)]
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


def _boundaries(unit: str, earlier: Node, later: Node) -> Node:
    """How many starts of that unit lie between two times, but for weeks, which are whole ones."""
    if (unit := _named(unit)) == "week":
        days = difference(date(later), date(earlier))
        weeks = call("FloorDivide", call("Abs", days), literal(7))
        return call("Multiply", weeks, call("Sign", days))

    def index(times: Node) -> Node:
        if seconds := _UNITS[unit][1]:
            return call("FloorDivide", _microseconds(times), literal(seconds * 10**6))
        year = _part("year", times).node
        if unit == "year":
            return year
        start = call("Multiply", year, literal(12 if unit == "month" else 4))
        return call("Plus", start, _part(unit, times).node)

    return call("Minus", index(later), index(earlier))


def _at_zone(times: Node, zone: str) -> Node:
    """An instant becomes the time on that zone's clocks, and such a time becomes an instant."""
    if is_text(times.dtype):
        raise InvalidValue(
            "Say what the text is: CAST(... AS TIMESTAMPTZ) for an instant, or CAST(... AS "
            "TIMESTAMP) for a time on that zone's clocks."
        )
    if getattr(times.dtype, "time_zone", None):
        return in_zone(times, zone)
    return call("ConvertTimeZone", call("Localize", timestamp(times), zone=zone), zone="UTC")


def _checked_format(spelling: str) -> str:
    """The codes that mean the same to DuckDB and to Polars."""
    if "%" in re.sub(r"%(-?[dmHIMS]|[YyjaAbBpuwGV%])", "", spelling):
        raise InvalidValue(
            "Its format takes %Y %y %m %d %H %I %M %S %p %j %a %A %b %B %u %w %G %V."
        )
    return spelling


def _arguments(tree: exp.Expr, count: int) -> Sequence[exp.Expr]:
    if len(tree.expressions) != count:
        raise InvalidValue(f"It takes {count} arguments.")
    return tree.expressions


@TRANSLATIONS.of(*_PART_FUNCTIONS, exp.TimeToUnix, parts="zero_based")
def _own_part(tree: exp.Expr, value: Translate) -> Value:
    name = "epoch" if isinstance(tree, exp.TimeToUnix) else type(tree).__name__
    return _part(name, value(tree.this).node)


@TRANSLATIONS.of(exp.Extract, "date_part", "datepart", parts="expression expressions")
def _named_part(tree: exp.Expr, value: Translate) -> Value:
    if isinstance(tree, exp.Extract):
        return _part(tree.this.name, value(tree.expression).node)
    name, times = map(value, _arguments(tree, 2))
    return _part(literal_of(name, str), times.node)


@TRANSLATIONS.of(exp.TimestampTrunc, exp.DateTrunc, parts="unit input_type_preserved")
def _truncation(tree: exp.Expr, value: Translate) -> Value:
    return Value(_truncated(tree.text("unit"), value(tree.this).node))


@TRANSLATIONS.of(exp.DateDiff, parts="expression unit date_part_boundary")
def _date_difference(tree: exp.Expr, value: Translate) -> Value:
    earlier, later = value(tree.expression).node, value(tree.this).node
    return Value(_boundaries(tree.text("unit"), earlier, later))


@TRANSLATIONS.of(exp.Date)
def _date(tree: exp.Expr, value: Translate) -> Value:
    return Value(date(value(tree.this).node))


@TRANSLATIONS.of(exp.AtTimeZone, "timezone", parts="zone expressions")
def _at_time_zone(tree: exp.Expr, value: Translate) -> Value:
    named = isinstance(tree, exp.Anonymous)
    zone, times = map(value, _arguments(tree, 2) if named else (tree.args["zone"], tree.this))
    return Value(_at_zone(times.node, literal_of(zone, str)))


@TRANSLATIONS.of(exp.TimeToStr, exp.Dayname, exp.Monthname, parts="format")
def _spelled(tree: exp.Expr, value: Translate) -> Value:
    names: dict[Any, str] = {exp.Dayname: "%A", exp.Monthname: "%B"}
    spelling = names.get(type(tree)) or literal_of(value(tree.args["format"]), str)
    times = timestamp(value(tree.this).node)
    return Value(call("ToString", times, format=_checked_format(spelling)))


@TRANSLATIONS.of(exp.StrToTime, "try_strptime", parts="format expressions")
def _parsed(tree: exp.Expr, value: Translate) -> Value:
    named = isinstance(tree, exp.Anonymous)
    cells, given = map(value, _arguments(tree, 2) if named else (tree.this, tree.args["format"]))
    options = {"format": _checked_format(literal_of(given, str)), "dtype": TIMESTAMP}
    inputs = text(cells.node), literal("raise")
    return Value(call("Strptime", *inputs, **options, strict=False, exact=True, cache=True))
