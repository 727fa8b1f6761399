"""The operations that a private table allows, by their names in Polars' expression tree.

Each gives a row's result from that row alone, and cannot fail on any value of the types that its
rule admits. Types matter: Decimal sums overflow, and mixing types casts them strictly.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl


class Operand(NamedTuple):
    """`constant` is its one value, if no row enters it. `column` is its name, if it is a column."""

    dtype: pl.DataType
    constant: pl.Series | None = None
    column: str | None = None


Operands = Sequence[Operand]


class Rule(NamedTuple):
    """`holds` takes the operands, the options in Polars' tree, and the type of the result."""

    holds: Callable[[Operands, Any, pl.DataType], bool]
    hint: str
    options: tuple[str, ...] = ()


def _number(dtype: pl.DataType) -> bool:
    plain = dtype.is_integer() and dtype != pl.UInt128
    return plain or dtype.is_float() or dtype in (pl.Boolean, pl.Null)


def _text(dtype: pl.DataType) -> bool:
    # A Categorical with a named dictionary does not equal `pl.Categorical`.
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Null)


def _moment(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime, pl.Duration)


def _all(operands: Operands, test: Callable[[pl.DataType], bool]) -> bool:
    return all(test(operand.dtype) for operand in operands)


def _constants(operands: Operands) -> bool:
    return all(operand.constant is not None for operand in operands)


def _alike(operands: Operands) -> bool:
    """Whether one result can hold them all without a cast that may fail."""
    dtypes = [o.dtype.inner if isinstance(o.dtype, pl.List) else o.dtype for o in operands]
    known = [dtype for dtype in dtypes if dtype != pl.Null]
    same = all(dtype == known[0] and not isinstance(dtype, pl.Categorical) for dtype in known)
    return same or all(_number(dtype) for dtype in known)  # type: ignore[arg-type]


def _ordered(operands: Operands) -> bool:
    level = operands[0].dtype == pl.Enum and _constants(operands[1:])
    return level or _alike(operands) or _all(operands, _moment)


def _between(operands: Operands) -> bool:
    """Unlike a comparison, it casts a Date to a Datetime strictly, and far dates do not fit."""
    dates = any(operand.dtype == pl.Date and operand.constant is None for operand in operands)
    return _ordered(operands) and not (dates and any(o.dtype == pl.Datetime for o in operands))


def _by_literals(operands: Operands) -> bool:
    return _all(operands, _number) and _constants(operands[1:])


def _castable(operands: Operands, strictness: str, target: pl.DataType) -> bool:
    if strictness == "Overflowing":
        # Polars takes a sorted column to be sorted after it wraps, and compares it by bisection.
        return False
    source = operands[0].dtype
    numeric = source.is_numeric() or source in (pl.Boolean, pl.Null)
    if target == source or (target == pl.String and (numeric or _text(source))):
        return True
    if strictness != "Strict":
        parsed = source == pl.String and target != pl.Boolean
        return (_number(target) and (numeric or parsed)) or (target == pl.Enum and _text(source))
    if target.is_integer():
        return (source.is_integer() or source == pl.Boolean) and _fits(operands[0], target)
    return numeric and target in (pl.Float32, pl.Float64)


def _fits(operand: Operand, target: pl.DataType) -> bool:
    """Whether no integer that `operand` can be is out of the range of `target`."""
    values, dtype = operand.constant, operand.dtype
    if values is None and dtype.is_integer():
        values = pl.select(pl.concat_list(dtype.min(), dtype.max())).to_series()  # type: ignore[attr-defined]
    if values is None or not target.is_integer():
        return True
    values = values.explode() if values.dtype == pl.List else values
    return values.cast(target, strict=False).null_count() == values.null_count()


def _choosable(choices: Operands, target: pl.DataType) -> bool:
    return _alike(choices) and all(_fits(choice, target) for choice in choices)


def _dated(operands: Operands, zones: bool) -> bool:
    """A column, so that its dates can be checked first: Polars fails on those far from today."""
    dtype = operands[0].dtype
    zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC")
    return operands[0].column is not None and dtype.is_temporal() and (zones or not zoned)


def _truncatable(operands: Operands) -> bool:
    every = operands[1].constant
    usual = every is not None and re.fullmatch(r"1(y|q|mo|w|d)|\d\d?[hm]", str(every.item()))
    return bool(usual) and _dated(operands, zones=False)


def _parsable(operands: Operands, options: Any, target: pl.DataType) -> bool:
    """Without a format, Polars takes one from the first row."""
    naive = getattr(target, "time_zone", None) in (None, "UTC")
    lenient = options[1]["format"] is not None and not options[1]["strict"]
    return lenient and naive and _textual(operands)


def _textual(operands: Operands) -> bool:
    return operands[0].dtype == pl.String and _constants(operands[1:])


def _breaks(operands: Operands, options: Any, target: pl.DataType) -> bool:
    """A number of bins would be spread between the least and greatest value."""
    spec = options["method"].get("Intervals", {}).get("spec", {}) if "method" in options else None
    return (spec is None or "Breaks" in spec) and _all(operands, _number) and not target.is_nested()


def _on(test: Callable[[Operands], bool], hint: str, *options: str) -> Rule:
    return Rule(lambda operands, _, __: test(operands), hint, options)


_NUMBERS = "It takes integers and floats. Cast a Decimal to Float64."
_ALIKE = "Its operands must be numbers, or of one type. Cast a Decimal, Categorical or UInt64."
_LITERAL = "It takes a String column, and literals for its other arguments."
_COLUMN = "It takes a column by name: make that column in a step before."

_RULES = {
    "Plus Minus": _on(
        lambda o: _all(o, _number) or _all(o, _moment) or _all(o, lambda t: t == pl.String),
        _NUMBERS,
    ),
    "Multiply TrueDivide FloorDivide Modulus And Or Xor Negate Abs Sign Floor Ceil Round Exp Log "
    "Log1p Pow.Sqrt Pow.Cbrt Boolean.Not Boolean.IsNan Boolean.IsNotNan "
    "Boolean.IsFinite Boolean.IsInfinite Boolean.AllHorizontal Boolean.AnyHorizontal": _on(
        lambda o: _all(o, _number), _NUMBERS, "decimals", "mode"
    ),
    "SumHorizontal": Rule(
        lambda o, _, to: _all(o, _number) and _choosable(o, to), _ALIKE, ("ignore_nulls",)
    ),
    # The exponent of a row that is alone would take a shortcut, which rounds otherwise.
    "Pow.Generic": _on(_by_literals, "It takes a literal exponent. Write (y * x.log()).exp()."),
    "Clip": _on(_by_literals, "It takes numbers, and literal limits.", "has_min", "has_max"),
    "Eq NotEq EqValidity NotEqValidity": _on(lambda o: _ordered(o) or _all(o, _text), _ALIKE),
    "Lt LtEq Gt GtEq": _on(_ordered, _ALIKE),
    "Boolean.IsBetween": _on(_between, f"{_ALIKE} Give a Date limits that are dates.", "closed"),
    "Boolean.IsNull Boolean.IsNotNull": _on(lambda _: True, ""),
    "Boolean.IsIn": _on(
        lambda o: _constants(o[1:]) and (_alike(o) or _text(o[0].dtype)),
        "It takes a literal list of the column's type.",
        "nulls_equal",
    ),
    "Ternary": Rule(lambda o, _, to: o[0].dtype == pl.Boolean and _choosable(o[1:], to), _ALIKE),
    "FillNull Coalesce MinHorizontal MaxHorizontal": Rule(
        lambda o, _, to: _choosable(o, to), _ALIKE
    ),
    "Replace": Rule(lambda o, _, to: _constants(o[1:]) and _choosable(o, to), _ALIKE),
    "ReplaceStrict": Rule(
        lambda o, options, to: (
            len(o) == 4
            and options["return_dtype"] is None
            and _constants(o[1:])
            and _alike(o[:2])
            and _choosable(o[2:], to)
        ),
        "It takes a literal mapping of the column's type, a literal default= and no return_dtype=.",
    ),
    "Cast": Rule(_castable, "Cast between numbers and text, with strict=False and no wrapping."),
    "Bin Cut": Rule(
        _breaks,
        "It takes numbers, and a list of breaks.",
        ("Breaks", "breaks", "labels", "left_closed", "right_closed"),
    ),
    "StringExpr.Contains StringExpr.StartsWith StringExpr.EndsWith StringExpr.Extract "
    "StringExpr.Lowercase StringExpr.Uppercase StringExpr.StripChars StringExpr.StripPrefix "
    "StringExpr.StripSuffix StringExpr.LenChars StringExpr.LenBytes StringExpr.Slice "
    "StringExpr.Head StringExpr.Tail": _on(_textual, _LITERAL, "literal"),
    "StringExpr.ConcatHorizontal": _on(
        lambda o: _all(o, lambda t: t == pl.String),
        "It takes Strings.",
        "delimiter",
        "ignore_nulls",
    ),
    "StringExpr.Strptime": Rule(
        _parsable, "It takes a format, strict=False and no time zone but UTC.", ("format", "exact")
    ),
    "TemporalExpr.Year TemporalExpr.Quarter TemporalExpr.Month TemporalExpr.Week TemporalExpr.Day "
    "TemporalExpr.WeekDay TemporalExpr.OrdinalDay TemporalExpr.Hour TemporalExpr.Minute "
    "TemporalExpr.Date": _on(lambda o: _dated(o, zones=True), _COLUMN),
    "TemporalExpr.Truncate": _on(
        _truncatable,
        f"{_COLUMN} It goes by one calendar unit, hours or minutes, in no zone but UTC.",
    ),
    "TemporalExpr.TotalDays TemporalExpr.TotalHours TemporalExpr.TotalMinutes "
    "TemporalExpr.TotalSeconds": _on(
        lambda o: o[0].dtype == pl.Duration, "It takes a Duration.", "fractional"
    ),
}
RULES = {name: rule for names, rule in _RULES.items() for name in names.split()}
# These spell public dates and durations. They are allowed on literals only.
SPELLINGS = tuple(f"TemporalExpr.{n}" for n in ("DatetimeFunction", "Duration", "ReplaceTimeZone"))
