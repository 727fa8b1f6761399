"""The operations that a private table allows, and how each is built from Polars' public API.

Each gives a row's result from that row alone. Ledgers hold the names of operations and options in
the text of a query, so none may change.
"""

import operator
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tirai._columns.declared_types import read_as
from tirai._dp.rowwise import _rules as rules
from tirai._dp.rowwise._calendar import localized

Build = Callable[..., pl.Expr]


class Operation(NamedTuple):
    """`build` takes the inputs, and each option by name. `written` is how a user calls it.

    The text of a query shows the `options`, and not those that are `unstated`.
    """

    written: str
    build: Build
    rule: rules.Rule
    options: tuple[str, ...] = ()
    unstated: tuple[str, ...] = ()


def snake_case(name: str) -> Any:
    return re.sub(r"\B(?=[A-Z])", "_", name).lower()


def _methods(namespace: str, rule: rules.Rule, names: str, *options: str) -> dict[str, Operation]:
    """Operations that are methods of their first input. `Name:method` gives another method."""

    def operation(method: str) -> Operation:
        written = f"{namespace}.{method}".lstrip(".")
        find = operator.attrgetter(written)
        return Operation(written, lambda x, *rest, **named: find(x)(*rest, **named), rule, options)

    pairs = (name.partition(":") for name in names.split())
    return {name: operation(method or snake_case(name)) for name, _, method in pairs}


def _operators(rule: rules.Rule, **names: tuple[str, Build]) -> dict[str, Operation]:
    return {name: Operation(written, build, rule) for name, (written, build) in names.items()}


def _horizontal(rule: rules.Rule, names: str, *options: str) -> dict[str, Operation]:
    functions = {name: snake_case(name) for name in names.split()}
    return {name: Operation(f, getattr(pl, f), rule, options) for name, f in functions.items()}


def _clip(x: pl.Expr, *limits: pl.Expr, has_min: bool, has_max: bool) -> pl.Expr:
    return x.clip(limits[0] if has_min else None, limits[-1] if has_max else None)


def _cast(x: pl.Expr, *, dtype: pl.DataType, strict: bool, wrap: bool) -> pl.Expr:
    return x.cast(dtype, strict=strict, wrap_numerical=wrap)


def _replace_strict(
    x: pl.Expr, old: pl.Expr, new: pl.Expr, *default: pl.Expr, **to: Any
) -> pl.Expr:
    return x.replace_strict(old, new, **(to | {"default": default[0]} if default else to))


def _bin(x: pl.Expr, *, breaks: pl.Series, labels: list[str] | None, **options: bool) -> pl.Expr:
    return x.bin_intervals(breaks, labels=labels or False, **options)


def _cut(x: pl.Expr, **options: Any) -> pl.Expr:
    with warnings.catch_warnings(action="ignore"):  # Polars has warned of the user's own call.
        return x.cut(**options)


def _concatenate(*texts: pl.Expr, delimiter: str, ignore_nulls: bool) -> pl.Expr:
    return pl.concat_str(texts, separator=delimiter, ignore_nulls=ignore_nulls)


def _replace_zone(x: pl.Expr, ambiguous: pl.Expr, *, zone: str, non_existent: str) -> pl.Expr:
    return x.dt.replace_time_zone(zone, ambiguous=ambiguous, non_existent=snake_case(non_existent))


def _read(text: pl.Expr, *, dtype: pl.DataType) -> pl.Expr:
    return text.map_batches(partial(_read_cells, dtype), dtype, is_elementwise=True)


def _read_cells(dtype: pl.DataType, text: pl.Series) -> pl.Series:
    return read_as(text, dtype).cells


def _round_exactly(x: pl.Expr, *, decimals: int) -> pl.Expr:
    return x.map_batches(partial(_rounded_cells, 10.0**decimals), pl.Float64, is_elementwise=True)


def _rounded_cells(factor: float, cells: pl.Series) -> pl.Series:
    """Rounds the float itself, so 0.15, which lies just under a half, becomes 0.1.

    Dekker's product gives the error of the multiplication, which decides what looks like a tie.
    """
    with np.errstate(all="ignore"):
        size = np.abs(cells.to_numpy())
        scaled, split = size * factor, size * (2**27 + 1)
        upper = split - (split - size)
        error = (upper * factor - scaled) + (size - upper) * factor
        rest = scaled - np.floor(scaled)
        whole = np.floor(scaled) + ((rest > 0.5) | ((rest == 0.5) & (error >= 0)))
        found = np.copysign(np.where(scaled < 2**52, whole / factor, size), cells.to_numpy())
    return pl.Series(found).set(cells.is_null(), None)


TIME_UNITS: dict[str, Any] = {"Milliseconds": "ms", "Microseconds": "us", "Nanoseconds": "ns"}

# These find calendar fields, so dates that are far away must be null before them.
CALENDAR = {
    **_methods(
        "dt",
        rules.TEMPORAL,
        "Year IsoYear Quarter Month Week Day WeekDay:weekday OrdinalDay Hour Minute Second Date",
    ),
    **_methods("dt", rules.TEMPORAL, "ToString", "format"),
    **_methods("dt", rules.TRUNCATABLE, "Truncate"),
    **_methods("dt", rules.MOVABLE, "OffsetBy"),
    "TimeStamp": Operation(
        "dt.epoch", lambda x, unit: x.dt.timestamp(TIME_UNITS[unit]), rules.COUNTABLE, ("unit",)
    ),
    "ConvertTimeZone": Operation(
        "dt.convert_time_zone",
        lambda x, zone: x.dt.convert_time_zone(zone),
        rules.TEMPORAL,
        ("zone",),
    ),
    "ReplaceTimeZone": Operation(
        "dt.replace_time_zone", _replace_zone, rules.LOCALIZABLE, ("zone", "non_existent")
    ),
    "Cast": Operation("cast", _cast, rules.CASTABLE, (), ("dtype", "strict", "wrap")),
}

FROM_POLARS = {
    **CALENDAR,
    **_operators(rules.ADDABLE, Plus=("+", operator.add), Minus=("-", operator.sub)),
    **_operators(
        rules.NUMBERS,
        Multiply=("*", operator.mul),
        TrueDivide=("/", operator.truediv),
        FloorDivide=("//", operator.floordiv),
        Modulus=("%", operator.mod),
        And=("&", operator.and_),
        Or=("|", operator.or_),
        Xor=("^", operator.xor),
        Negate=("-", operator.neg),
        Not=("~", operator.invert),
    ),
    **_operators(rules.POWER, Generic=("**", operator.pow)),
    **_operators(rules.EQUATABLE, Eq=("==", operator.eq), NotEq=("!=", operator.ne)),
    **_methods("", rules.EQUATABLE, "EqValidity:eq_missing NotEqValidity:ne_missing"),
    **_operators(rules.ORDERED, Lt=("<", operator.lt), LtEq=("<=", operator.le)),
    **_operators(rules.ORDERED, Gt=(">", operator.gt), GtEq=(">=", operator.ge)),
    **_methods("", rules.NUMBERS, "Abs Sign Floor Ceil Exp Log Log1p Sqrt Cbrt"),
    **_methods("", rules.NUMBERS, "IsNan IsNotNan IsFinite IsInfinite"),
    **_methods("", rules.ANY, "IsNull IsNotNull"),
    **_methods("", rules.LISTED, "IsIn", "nulls_equal"),
    **_methods("", rules.CHOOSABLE, "FillNull"),
    **_methods("", rules.REPLACEABLE, "Replace"),
    **_horizontal(rules.NUMBERS, "AllHorizontal AnyHorizontal"),
    **_horizontal(rules.SUMMABLE, "SumHorizontal", "ignore_nulls"),
    **_horizontal(rules.CHOOSABLE, "Coalesce MinHorizontal MaxHorizontal"),
    "Round": Operation(
        "round",
        lambda x, decimals, mode: x.round(decimals, snake_case(mode)),
        rules.NUMBERS,
        ("decimals", "mode"),
    ),
    "Clip": Operation("clip", _clip, rules.CLIPPABLE, ("has_min", "has_max")),
    "IsBetween": Operation(
        "is_between",
        lambda x, low, high, closed: x.is_between(low, high, snake_case(closed)),
        rules.BETWEEN,
        ("closed",),
    ),
    "Ternary": Operation(
        "when", lambda test, yes, no: pl.when(test).then(yes).otherwise(no), rules.CONDITIONAL
    ),
    "ReplaceStrict": Operation(
        "replace_strict", _replace_strict, rules.MAPPABLE, (), ("return_dtype",)
    ),
    "Bin": Operation(
        "bin_intervals",
        _bin,
        rules.BINNABLE,
        ("breaks", "labels", "right_closed"),
        ("include_intervals",),
    ),
    "Cut": Operation(
        "cut", _cut, rules.BINNABLE, ("breaks", "labels", "left_closed"), ("include_breaks",)
    ),
    **_methods(
        "str",
        rules.TEXTUAL,
        "StartsWith EndsWith Lowercase:to_lowercase Uppercase:to_uppercase StripChars "
        "StripCharsStart StripCharsEnd StripPrefix StripSuffix LenChars LenBytes Slice Head Tail",
    ),
    **_methods("str", rules.TEXTUAL, "Extract", "group_index"),
    "Contains": Operation(
        "str.contains",
        lambda x, pattern, **options: x.str.contains(pattern, **options),
        rules.TEXTUAL,
        ("literal",),
        ("strict",),
    ),
    "ConcatHorizontal": Operation(
        "concat_str", _concatenate, rules.STRINGS, ("delimiter", "ignore_nulls")
    ),
    "Strptime": Operation(
        "str.to_date",
        lambda x, ambiguous, **options: x.str.strptime(ambiguous=ambiguous, **options),
        rules.PARSABLE,
        ("format", "exact"),
        ("dtype", "strict", "cache"),
    ),
    **_methods(
        "dt", rules.DURATION, "TotalDays TotalHours TotalMinutes TotalSeconds", "fractional"
    ),
}

# Only SQL has these.
CALENDAR["Localize"] = Operation(
    "AT TIME ZONE", partial(localized, ambiguous="latest"), rules.TEMPORAL, ("zone",)
)
OPERATIONS = {
    **FROM_POLARS,
    **CALENDAR,
    "RoundExactly": Operation("ROUND", _round_exactly, rules.NUMBERS, ("decimals",)),
    "Read": Operation("CAST", _read, rules.TEXTUAL, (), ("dtype",)),
}
