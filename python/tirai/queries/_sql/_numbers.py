"""Translates SQL's arithmetic, its functions of numbers, and CAST."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import polars as pl
from sqlglot import exp

from tirai._base.errors import InvalidValue
from tirai._columns.text import is_text
from tirai._dp.rowwise import Node, call, literal, value_of
from tirai.queries._sql import _dates as dates
from tirai.queries._sql import _values as to
from tirai.queries._sql._parse import bare
from tirai.queries._sql._translations import Translate, Translations
from tirai.queries._sql._values import Value, bounds_through, constant, literal_of

TRANSLATIONS = Translations()
_TYPES = exp.DataType.Type
_INTEGERS = {
    **{_TYPES.TINYINT: pl.Int8, _TYPES.SMALLINT: pl.Int16, _TYPES.INT: pl.Int32},
    **{_TYPES.BIGINT: pl.Int64, _TYPES.INT128: pl.Int128, _TYPES.UTINYINT: pl.UInt8},
    **{_TYPES.USMALLINT: pl.UInt16, _TYPES.UINT: pl.UInt32, _TYPES.UBIGINT: pl.UInt64},
}
_CASTS: dict[Any, Callable[[Node], Node]] = {
    **dict.fromkeys([_TYPES.TEXT, _TYPES.VARCHAR, _TYPES.CHAR], to.text),
    **dict.fromkeys([_TYPES.TIMESTAMP, _TYPES.TIMESTAMPNTZ, _TYPES.DATETIME], to.timestamp),
    **{_TYPES.BOOLEAN: to.boolean, _TYPES.DATE: to.date, _TYPES.TIMESTAMPTZ: dates.in_utc},
}
_ARITHMETIC: dict[Any, tuple[str, Callable[..., float]]] = {
    exp.Add: ("Plus", operator.add),
    exp.Sub: ("Minus", operator.sub),
    exp.Mul: ("Multiply", operator.mul),
}
_OF_DOUBLES: dict[Any, str] = {
    exp.Sqrt: "Sqrt",
    exp.Cbrt: "Cbrt",
    exp.Exp: "Exp",
    exp.IsNan: "IsNan",
}
# These rise or fall with each argument, so an interval passes through them.
MONOTONE = (exp.Round, exp.Floor, exp.Ceil, exp.Neg, exp.Mul, exp.Add, exp.Sub, exp.Coalesce)
MONOTONE += (exp.Greatest, exp.Least, exp.Paren)  # type: ignore[assignment]


def rounded(node: Node, decimals: int = 0, mode: str = "HalfAwayFromZero") -> Node:
    return call("Round", node, decimals=decimals, mode=mode)


@TRANSLATIONS.of(*_ARITHMETIC, exp.DateAdd, parts="expression")
def _arithmetic(tree: exp.Expr, value: Translate) -> Value:
    left, right = bare(tree.this), bare(tree.expression)
    name, function = _ARITHMETIC.get(type(tree), _ARITHMETIC[exp.Add])
    if isinstance(left, exp.Interval) and name == "Plus":
        left, right = right, left
    sign = -1 if name == "Minus" else 1
    if isinstance(right, exp.Interval) and name != "Multiply":
        if not (re.fullmatch(r"-?\d{1,12}", right.this.name) and right.unit):
            raise InvalidValue("Write an interval as a whole number and a unit: INTERVAL 3 DAY.")
        return Value(dates.moved(value(left).node, sign * int(right.this.name), right.unit.name))
    a, b = value(left), value(right)
    if a.dtype == pl.Date and b.dtype.is_integer() and name != "Multiply":
        return Value(to.date(dates.moved(a.node, sign * literal_of(b, int), "day")))
    if name == "Minus" and (a.dtype.is_temporal() or b.dtype.is_temporal()):
        return Value(dates.difference(*to.unified([a.node, b.node])))
    node = call(name, *_numbers(a, b))
    return Value(node, bounds_through(function, a, b), decimal=to.is_decimal([a, b]))


def _numbers(*values: Value) -> list[Node]:
    return to.unified([to.number(each.node) for each in values])


@TRANSLATIONS.of(exp.Div, exp.IntDiv, exp.Mod, parts="expression")
def _division(tree: exp.Expr, value: Translate) -> Value:
    """The quotient of integers is rounded towards zero, and a remainder has the dividend's sign."""
    a, b = value(tree.this), value(tree.expression)
    x, y = _numbers(a, b)
    if isinstance(tree, exp.Mod):
        node = call("Multiply", call("Modulus", call("Abs", x), call("Abs", y)), call("Sign", x))
        most = b.bounds and max(map(abs, b.bounds))
        least = 0.0 if a.bounds and a.bounds[0] >= 0 else -(most or 0)
        return Value(node, (least, most) if most else None, decimal=to.is_decimal([a, b]))
    apart = b.bounds is not None and b.bounds[0] * b.bounds[1] > 0
    bounds = bounds_through(operator.truediv, a, b) if apart else None
    if isinstance(tree, exp.Div) or not all(
        e.dtype.is_integer() or is_text(e.dtype) for e in (a, b)
    ):
        return Value(call("TrueDivide", to.double(x), to.double(y)), bounds)
    size = call("FloorDivide", call("Abs", x), call("Abs", y))
    node = call("Multiply", size, call("Multiply", call("Sign", x), call("Sign", y)))
    node = node if node.dtype.is_integer() else to.cast(node, pl.Int64)
    return Value(node, bounds and (math.floor(bounds[0]), math.ceil(bounds[1])))


@TRANSLATIONS.of(exp.Neg, exp.Abs, exp.Sign, exp.Floor, exp.Ceil)
def _of_a_number(tree: exp.Expr, value: Translate) -> Value:
    x, kind = value(tree.this), type(tree).__name__
    node = call("Negate" if kind == "Neg" else kind, to.number(x.node))
    if kind == "Neg" and isinstance(tree.this, exp.Literal):
        return constant(value_of(node), decimal=x.decimal)
    function: Any = {"Neg": operator.neg, "Floor": math.floor, "Ceil": math.ceil}.get(kind, abs)
    bounds = (-1.0, 1.0) if kind == "Sign" else bounds_through(function, x)
    bounds = (0.0, bounds[1]) if bounds and kind == "Abs" else bounds
    return Value(node, bounds, decimal=to.is_decimal([x]))


@TRANSLATIONS.of(exp.Round, parts="decimals")
def _round(tree: exp.Expr, value: Translate) -> Value:
    places = literal_of(value(given), int) if (given := tree.args.get("decimals")) else 0
    x = value(tree.this)
    return _rounded_to(x, places, as_decimal=to.is_decimal([x]))


def _rounded_to(x: Value, places: int, *, as_decimal: bool) -> Value:
    if abs(places) > 18:
        raise InvalidValue("It rounds to at most 18 places.")
    node, step = to.number(x.node), 10.0**-places
    if places < 0:
        whole = rounded(call("TrueDivide", to.double(node), literal(step)))
        node = to.cast(call("Multiply", whole, literal(step)), node.dtype)
    elif node.dtype.is_float():
        is_plain = as_decimal or not places
        node = rounded(node, places) if is_plain else call("RoundExactly", node, decimals=places)
    low, high = x.bounds or (0, 0)
    bounds = x.bounds and (math.floor(low / step) * step, math.ceil(high / step) * step)
    return Value(node, bounds, decimal=to.is_decimal([x]))


@TRANSLATIONS.of(*_OF_DOUBLES, exp.Ln, exp.Log, exp.Pow, parts="expression")
def _of_doubles(tree: exp.Expr, value: Translate) -> Value:
    nodes = [to.double(value(each).node) for each in (tree.this, tree.expression) if each]
    if isinstance(tree, exp.Pow):
        return Value(call("Generic", *nodes))
    if isinstance(tree, exp.Ln | exp.Log):
        base = (
            nodes[0] if len(nodes) == 2 else literal(math.e if isinstance(tree, exp.Ln) else 10.0)
        )
        return Value(call("Log", nodes[-1], base))
    return Value(call(_OF_DOUBLES[type(tree)], *nodes))


@TRANSLATIONS.of(exp.Cast, exp.TryCast, parts="to safe requires_string")
def _cast(tree: exp.Cast, value: Translate) -> Value:
    x, kind = value(tree.this), tree.to.this
    if kind in _CASTS:
        return Value(_CASTS[kind](x.node))
    if kind in (_TYPES.DOUBLE, _TYPES.FLOAT):
        dtype = pl.Float64 if kind == _TYPES.DOUBLE else pl.Float32
        return Value(to.cast(to.number(x.node), dtype), x.bounds)
    if kind == _TYPES.DECIMAL:
        sizes = [int(each.name) for each in tree.to.expressions if each.name.isdecimal()] or [18, 3]
        found = _rounded_to(x, sizes[1] if len(sizes) > 1 else 0, as_decimal=True)
        return Value(to.double(found.node), found.bounds, decimal=True)
    if kind not in _INTEGERS:
        raise InvalidValue("Cast to a number, VARCHAR, BOOLEAN, DATE, TIMESTAMP or TIMESTAMPTZ.")
    node = to.number(x.node)
    if node.dtype.is_float():
        away = to.is_decimal([x]) or is_text(x.dtype)
        node = rounded(node, mode="HalfAwayFromZero" if away else "HalfToEven")
    node = to.cast(node, _INTEGERS[kind])
    if is_text(x.dtype):
        # A float holds only 15 digits.
        node = call("Coalesce", to.cast(to.text(x.node), _INTEGERS[kind]), node)
    return Value(node, x.bounds and (math.floor(x.bounds[0]), math.ceil(x.bounds[1])))
