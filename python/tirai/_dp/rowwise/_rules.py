"""The operands on which an operation cannot fail, whatever their values.

Types matter: Decimal sums overflow, and mixing types casts them strictly.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl


class Operand(NamedTuple):
    """`constant` is its one value, if no row enters it. `column` is its name, if it is a column."""

    dtype: pl.DataType
    constant: pl.Series | None = None
    column: str | None = None


Operands = Sequence[Operand]
Options = Mapping[str, Any]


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


def _castable(operands: Operands, options: Options, target: pl.DataType) -> bool:
    if options["wrap"]:
        # Polars takes a sorted column to be sorted after it wraps, and compares it by bisection.
        return False
    source = operands[0].dtype
    if source in (pl.Date, pl.Datetime) and target in (pl.Date, pl.String, pl.Datetime):
        return _holds_the_calendar(target) or target == source
    numeric = source.is_numeric() or source in (pl.Boolean, pl.Null)
    if target == source or (target == pl.String and (numeric or _text(source))):
        return True
    if not options["strict"]:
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


def _holds_the_calendar(dtype: pl.DataType) -> bool:
    return getattr(dtype, "time_unit", None) != "ns"


def _temporal(operands: Operands) -> bool:
    return operands[0].dtype.is_temporal() and _constants(operands[1:])


def _spelled(operands: Operands, pattern: str) -> bool:
    """Whether the second operand is a literal that fits the pattern."""
    word = operands[1].constant
    return word is not None and re.fullmatch(pattern, str(word.item())) is not None


def _truncatable(operands: Operands) -> bool:
    return _temporal(operands) and _spelled(operands, r"1(y|q|mo|w|d)|\d\d?[hms]")


def _movable(operands: Operands) -> bool:
    dtype = operands[0].dtype
    plain = getattr(dtype, "time_zone", None) in (None, "UTC") and _holds_the_calendar(dtype)
    return _temporal(operands) and plain and _spelled(operands, r"-?\d{1,4}(y|q|mo|w|d)")


def _localizable(operands: Operands, options: Options, _: pl.DataType) -> bool:
    """A change of the clocks makes some local times ambiguous, and skips others."""
    lenient = _spelled(operands, "earliest|latest|null") and options["non_existent"] == "Null"
    return _temporal(operands) and (lenient or options["zone"] in (None, "UTC"))


def _parsable(operands: Operands, options: Options, target: pl.DataType) -> bool:
    """Without a format, Polars takes one from the first row."""
    naive = getattr(target, "time_zone", None) in (None, "UTC")
    lenient = options["format"] is not None and not options["strict"]
    return lenient and naive and _textual(operands)


def _textual(operands: Operands) -> bool:
    return operands[0].dtype == pl.String and _constants(operands[1:])


def _mappable(operands: Operands, options: Options, target: pl.DataType) -> bool:
    literal = len(operands) == 4 and options["return_dtype"] is None and _constants(operands[1:])
    return literal and _alike(operands[:2]) and _choosable(operands[2:], target)


class Rule(NamedTuple):
    """`holds` takes the operands, the options and the type of the result."""

    holds: Callable[[Operands, Options, pl.DataType], bool]
    hint: str


def _on(test: Callable[[Operands], bool], hint: str) -> Rule:
    return Rule(lambda operands, _, __: test(operands), hint)


_NUMBERS = "It takes integers and floats. Cast a Decimal to Float64."
_ALIKE = "Its operands must be numbers, or of one type. Cast a Decimal, Categorical or UInt64."

ANY = _on(lambda _: True, "")
NUMBERS = _on(lambda o: _all(o, _number), _NUMBERS)
ADDABLE = _on(
    lambda o: _all(o, _number) or _all(o, _moment) or _all(o, lambda t: t == pl.String), _NUMBERS
)
SUMMABLE = Rule(lambda o, _, to: _all(o, _number) and _choosable(o, to), _ALIKE)
# The exponent of a row that is alone would take a shortcut, which rounds otherwise.
POWER = _on(_by_literals, "It takes a literal exponent. Write (y * x.log()).exp().")
CLIPPABLE = _on(_by_literals, "It takes numbers, and literal limits.")
EQUATABLE = _on(lambda o: _ordered(o) or _all(o, _text), _ALIKE)
ORDERED = _on(_ordered, _ALIKE)
BETWEEN = _on(_between, f"{_ALIKE} Give a Date limits that are dates.")
LISTED = _on(
    lambda o: _constants(o[1:]) and (_alike(o) or _text(o[0].dtype)),
    "It takes a literal list of the column's type.",
)
CONDITIONAL = Rule(lambda o, _, to: o[0].dtype == pl.Boolean and _choosable(o[1:], to), _ALIKE)
CHOOSABLE = Rule(lambda o, _, to: _choosable(o, to), _ALIKE)
REPLACEABLE = Rule(lambda o, _, to: _constants(o[1:]) and _choosable(o, to), _ALIKE)
MAPPABLE = Rule(
    _mappable,
    "It takes a literal mapping of the column's type, a literal default= and no return_dtype=.",
)
CASTABLE = Rule(_castable, "Cast between numbers and text, with strict=False and no wrapping.")
BINNABLE = Rule(
    lambda o, _, to: _all(o, _number) and not to.is_nested(),
    "It takes numbers, and a list of breaks.",
)
TEXTUAL = _on(_textual, "It takes a String column, and literals for its other arguments.")
STRINGS = _on(lambda o: _all(o, lambda t: t == pl.String), "It takes Strings.")
PARSABLE = Rule(_parsable, "It takes a format, strict=False and no time zone but UTC.")
TEMPORAL = _on(_temporal, "It takes dates or times.")
TRUNCATABLE = _on(_truncatable, "It goes by one calendar unit, or by hours, minutes or seconds.")
MOVABLE = _on(
    _movable,
    "It goes by up to 9999 of one calendar unit, in no zone but UTC, and not in nanoseconds.",
)
LOCALIZABLE = Rule(
    _localizable, 'Give it ambiguous="earliest", "latest" or "null", and non_existent="null".'
)
COUNTABLE = Rule(
    lambda o, options, _: _temporal(o) and options["unit"] != "Nanoseconds",
    "It takes dates or times, and counts in microseconds at the finest.",
)
DURATION = _on(lambda o: o[0].dtype == pl.Duration, "It takes a Duration.")
