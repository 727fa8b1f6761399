"""Translates SQL's operators and functions of one row into tirai's expression tree."""

import datetime as dt
import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import polars as pl
from sqlglot import exp

from tirai._base.errors import InvalidValue
from tirai._columns.text import is_text
from tirai._dp.rowwise import Node, call, literal, value_of
from tirai.queries._sql import _dates as dates
from tirai.queries._sql import _values as to
from tirai.queries._sql._parse import bare, require_only
from tirai.queries._sql._values import Value, bounds_through, constant, literal_of, one_of

# Gives the value of a part of the expression.
Translate = Callable[[exp.Expr], Value]
Translation = Callable[[Any, Translate], Value]

_TRANSLATIONS: dict[Any, tuple[Translation, tuple[str, ...]]] = {}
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
_COMPARISONS: dict[Any, str] = {
    **{exp.EQ: "Eq", exp.NEQ: "NotEq", exp.LT: "Lt", exp.LTE: "LtEq", exp.GT: "Gt"},
    **{exp.GTE: "GtEq", exp.NullSafeEQ: "EqValidity", exp.NullSafeNEQ: "NotEqValidity"},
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
_OF_TEXT: dict[Any, str] = {exp.Lower: "Lowercase", exp.Upper: "Uppercase", exp.Length: "LenChars"}
_WITH_A_LITERAL: dict[Any, tuple[str, type, dict[str, bool]]] = {
    exp.StartsWith: ("StartsWith", str, {}),
    exp.EndsWith: ("EndsWith", str, {}),
    exp.Contains: ("Contains", str, {"literal": True, "strict": True}),
    exp.RegexpLike: ("Contains", str, {"literal": False, "strict": True}),
    exp.Left: ("Head", int, {}),
    exp.Right: ("Tail", int, {}),
}
_PARTS = (
    *(exp.Year, exp.Quarter, exp.Month, exp.Week, exp.WeekOfYear, exp.Day, exp.DayOfMonth),
    *(exp.DayOfWeek, exp.DayOfWeekIso, exp.DayOfYear, exp.Hour, exp.Minute, exp.Second),
)
# These rise or fall with each argument, so an interval passes through them.
MONOTONE = (exp.Round, exp.Floor, exp.Ceil, exp.Neg, exp.Mul, exp.Add, exp.Sub, exp.Coalesce)
MONOTONE += (exp.Greatest, exp.Least, exp.Paren)  # type: ignore[assignment]


def translate(tree: exp.Expr, value: Translate) -> Value:
    kind = tree.name.lower() if isinstance(tree, exp.Anonymous) else type(tree)
    if kind not in _TRANSLATIONS:
        raise InvalidValue(
            "tirai does not know that it looks at one row and can fail on none. Use the operators "
            "and functions in docs/reference/sql.md, or compute the column before tirai.private."
        )
    translation, known = _TRANSLATIONS[kind]
    require_only(tree, ("this", *known))
    found = translation(tree, value)
    if found.dtype == pl.Boolean and found.keys is None:
        return found._replace(bounds=(0.0, 1.0), keys=[False, True, None])
    return found


def _translates(*kinds: Any, parts: str = "") -> Callable[[Translation], Translation]:
    """`parts` are all that such a node may have beside `this`."""

    def register(translation: Translation) -> Translation:
        _TRANSLATIONS.update(dict.fromkeys(kinds, (translation, tuple(parts.split()))))
        return translation

    return register


def rounded(node: Node, decimals: int = 0, mode: str = "HalfAwayFromZero") -> Node:
    return call("Round", node, decimals=decimals, mode=mode)


def only_if(condition: Node, node: Node) -> Node:
    return call("Ternary", condition, node, literal(None))


@_translates(
    exp.Literal,
    exp.Boolean,
    exp.Null,
    exp.CurrentDate,
    exp.CurrentTimestamp,
    "now",
    parts="is_string",
)
def _literal(tree: exp.Expr, _: Translate) -> Value:
    if isinstance(tree, exp.Func):
        now = dt.datetime.now(dt.UTC)
        return constant(now.date() if isinstance(tree, exp.CurrentDate) else now)
    if not tree.is_number:
        return constant(tree.this)
    if re.fullmatch(r"\d{1,38}", digits := tree.name.replace("_", "")):
        return constant(int(digits))
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", digits):
        raise InvalidValue("It is not a number.")
    return constant(float(digits), decimal="e" not in digits.lower())


@_translates(exp.Paren)
def _brackets(tree: exp.Expr, value: Translate) -> Value:
    return value(tree.this)


@_translates(exp.And, exp.Or, exp.Not, parts="expression")
def _logic(tree: exp.Expr, value: Translate) -> Value:
    operands = (to.boolean(value(each).node) for each in tree.iter_expressions())
    return Value(call(type(tree).__name__, *operands))


@_translates(*_COMPARISONS, parts="expression")
def _comparison(tree: exp.Expr, value: Translate) -> Value:
    return Value(compared(_COMPARISONS[type(tree)], value(tree.this), value(tree.expression)))


def compared(operation: str, left: Value, right: Value) -> Node:
    found = call(operation, *to.unified([left.node, right.node]))
    if operation in ("Lt", "LtEq", "Gt", "GtEq") and to.is_untyped([left, right]):
        numbers = [to.spelled_number(each.node) for each in (left, right)]
        if all(each.reads or value_of(each) is not None for each in numbers):
            return call("Coalesce", call(operation, *numbers), found)
    return found


@_translates(exp.Between, parts="low high")
def _between(tree: exp.Expr, value: Translate) -> Value:
    x, low, high = (value(tree.args[name]) for name in ("this", "low", "high"))
    return Value(call("And", compared("GtEq", x, low), compared("LtEq", x, high)))


@_translates(exp.Is, parts="expression negate")
def _is(tree: exp.Expr, value: Translate) -> Value:
    x, other = value(tree.this).node, value(tree.expression).node
    if other.dtype == pl.Null:
        found = call("IsNull", x)
    else:
        found = call("EqValidity", to.boolean(x), to.boolean(other))
    return Value(call("Not", found) if tree.args.get("negate") else found, (0, 1), [False, True])


def listed(tree: exp.In) -> list[Any] | None:
    """The values of a list of plain text or of integers, which may be too long to go one by one."""
    items = tree.expressions
    if all(isinstance(each, exp.Literal) and each.is_string for each in items):
        return [each.name for each in items]
    plain = all(isinstance(e, exp.Literal) and e.is_int and len(e.name) < 19 for e in items)
    return [int(each.name) for each in items] if plain else None


@_translates(exp.In, parts="expressions")
def _in(tree: exp.In, value: Translate) -> Value:
    x, items = value(tree.this), listed(tree)
    if not tree.expressions:
        raise InvalidValue("List at least one value.")
    if items and (is_text(x.dtype) or (x.dtype.is_numeric() and isinstance(items[0], int))):
        cells, like = to.unified([x.node, literal(items[0])])
        values = pl.Series(items).cast(like.dtype)
    else:
        cells, *others = to.unified([x.node, *(value(each).node for each in tree.expressions)])
        if any(each.reads or value_of(each) is None for each in others):
            return Value(reduce(partial(call, "Or"), (call("Eq", cells, each) for each in others)))
        values = pl.concat(each.operand.constant for each in others)  # type: ignore[type-var, assignment]
    return Value(call("IsIn", cells, literal(values.implode()), nulls_equal=False))


@_translates(exp.Case, exp.If, parts="ifs default true false")
def _case(tree: exp.Expr, value: Translate) -> Value:
    branches = tree.args.get("ifs") or [tree]
    last = tree.args.get("default") or tree.args.get("false")
    results = [value(branch.args["true"]) for branch in branches]
    results.append(value(last) if last else constant(None))
    *nodes, found = to.unified([each.node for each in results])
    for branch, node in zip(branches[::-1], nodes[::-1], strict=True):
        if isinstance(tree, exp.Case) and tree.this:
            test = compared("Eq", value(tree.this), value(branch.this))
        else:
            test = to.boolean(value(branch.this).node)
        found = call("Ternary", test, node, found)
    return one_of(found, results)


@_translates(exp.Coalesce, parts="expressions is_nvl is_null")
def _coalesce(tree: exp.Expr, value: Translate) -> Value:
    choices = list(map(value, [tree.this, *tree.expressions]))
    return one_of(call("Coalesce", *to.unified([each.node for each in choices])), choices)


@_translates(exp.Least, exp.Greatest, parts="expressions ignore_nulls")
def _extreme(tree: exp.Expr, value: Translate) -> Value:
    choices, least = list(map(value, [tree.this, *tree.expressions])), isinstance(tree, exp.Least)
    nodes = to.unified([each.node for each in choices])
    if to.is_untyped(choices):
        raise InvalidValue(
            "A file without types gives it text. Say what that is, as in CAST(x AS DOUBLE) or "
            "CAST(x AS DATE)."
        )
    # A null is passed over, so the result can be any of them.
    return one_of(call("MinHorizontal" if least else "MaxHorizontal", *nodes), choices)


@_translates(exp.Nullif, parts="expression")
def _null_if(tree: exp.Expr, value: Translate) -> Value:
    x = value(tree.this)
    equal = compared("Eq", x, value(tree.expression))
    kept = to.unified([x.node])[0]
    return one_of(call("Ternary", equal, literal(None), kept), [x, constant(None)])


@_translates(*_ARITHMETIC, exp.DateAdd, parts="expression")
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


@_translates(exp.Div, exp.IntDiv, exp.Mod, parts="expression")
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


@_translates(exp.Neg, exp.Abs, exp.Sign, exp.Floor, exp.Ceil)
def _of_a_number(tree: exp.Expr, value: Translate) -> Value:
    x, kind = value(tree.this), type(tree).__name__
    node = call("Negate" if kind == "Neg" else kind, to.number(x.node))
    if kind == "Neg" and isinstance(tree.this, exp.Literal):
        return constant(value_of(node), decimal=x.decimal)
    function: Any = {"Neg": operator.neg, "Floor": math.floor, "Ceil": math.ceil}.get(kind, abs)
    bounds = (-1.0, 1.0) if kind == "Sign" else bounds_through(function, x)
    bounds = (0.0, bounds[1]) if bounds and kind == "Abs" else bounds
    return Value(node, bounds, decimal=to.is_decimal([x]))


@_translates(exp.Round, parts="decimals")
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


@_translates(*_OF_DOUBLES, exp.Ln, exp.Log, exp.Pow, parts="expression")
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


@_translates(exp.Cast, exp.TryCast, parts="to safe requires_string")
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


@_translates(*_OF_TEXT)
def _of_text(tree: exp.Expr, value: Translate) -> Value:
    return Value(call(_OF_TEXT[type(tree)], to.text(value(tree.this).node)))


@_translates(*_WITH_A_LITERAL, parts="expression")
def _with_a_literal(tree: exp.Expr, value: Translate) -> Value:
    name, kind, options = _WITH_A_LITERAL[type(tree)]
    other = literal(literal_of(value(tree.expression), kind))
    return Value(call(name, to.text(value(tree.this).node), other, **options))


@_translates(exp.Like, exp.ILike, parts="expression negate")
def _like(tree: exp.Expr, value: Translate) -> Value:
    wild = {"%": ".*", "_": "."} | {each: f"\\{each}" for each in "\\.+*?()|[]{}^$"}
    pattern = "".join(wild.get(each, each) for each in literal_of(value(tree.expression), str))
    whole = literal(f"(?{'is' if isinstance(tree, exp.ILike) else 's'})^{pattern}$")
    found = call("Contains", to.text(value(tree.this).node), whole, literal=False, strict=True)
    return Value(call("Not", found) if tree.args.get("negate") else found)


@_translates(exp.DPipe, exp.Concat, parts="expression expressions safe coalesce")
def _concatenation(tree: exp.Expr, value: Translate) -> Value:
    texts = [to.text(value(each).node) for each in tree.iter_expressions()]
    skips = isinstance(tree, exp.Concat)
    return Value(call("ConcatHorizontal", *texts, delimiter="", ignore_nulls=skips))


@_translates(exp.Substring, parts="start length")
def _substring(tree: exp.Expr, value: Translate) -> Value:
    parts = (tree.args.get(name) for name in ("start", "length"))
    start, length = (each and literal_of(value(each), int) for each in parts)
    if not start or (length or 0) < 0:
        raise InvalidValue("It counts from 1, or from -1 at the end, and takes no negative length.")
    whole = to.text(value(tree.this).node)
    return Value(call("Slice", whole, literal(start - (start > 0)), literal(length)))


@_translates(exp.Trim, parts="expression position")
def _trim(tree: exp.Expr, value: Translate) -> Value:
    end = {"LEADING": "Start", "TRAILING": "End"}.get(str(tree.args.get("position")).upper(), "")
    cut = literal_of(value(tree.expression), str) if tree.expression else " "
    return Value(call(f"StripChars{end}", to.text(value(tree.this).node), literal(cut)))


def _arguments(tree: exp.Expr, count: int) -> Sequence[exp.Expr]:
    if len(tree.expressions) != count:
        raise InvalidValue(f"It takes {count} arguments.")
    return tree.expressions


@_translates(*_PARTS, exp.TimeToUnix, parts="zero_based")
def _part(tree: exp.Expr, value: Translate) -> Value:
    name = "epoch" if isinstance(tree, exp.TimeToUnix) else type(tree).__name__
    return dates.part(name, value(tree.this).node)


@_translates(exp.Extract, "date_part", "datepart", parts="expression expressions")
def _named_part(tree: exp.Expr, value: Translate) -> Value:
    if isinstance(tree, exp.Extract):
        return dates.part(tree.this.name, value(tree.expression).node)
    name, times = map(value, _arguments(tree, 2))
    return dates.part(literal_of(name, str), times.node)


@_translates(exp.TimestampTrunc, exp.DateTrunc, parts="unit input_type_preserved")
def _truncation(tree: exp.Expr, value: Translate) -> Value:
    return Value(dates.truncated(tree.text("unit"), value(tree.this).node))


@_translates(exp.DateDiff, parts="expression unit date_part_boundary")
def _date_difference(tree: exp.Expr, value: Translate) -> Value:
    earlier, later = value(tree.expression).node, value(tree.this).node
    return Value(dates.boundaries(tree.text("unit"), earlier, later))


@_translates(exp.Date)
def _date(tree: exp.Expr, value: Translate) -> Value:
    return Value(to.date(value(tree.this).node))


@_translates(exp.AtTimeZone, "timezone", parts="zone expressions")
def _at_zone(tree: exp.Expr, value: Translate) -> Value:
    named = isinstance(tree, exp.Anonymous)
    zone, times = map(value, _arguments(tree, 2) if named else (tree.args["zone"], tree.this))
    return Value(dates.at_zone(times.node, literal_of(zone, str)))


@_translates(exp.TimeToStr, exp.Dayname, exp.Monthname, parts="format")
def _spelled(tree: exp.Expr, value: Translate) -> Value:
    names: dict[Any, str] = {exp.Dayname: "%A", exp.Monthname: "%B"}
    spelling = names.get(type(tree)) or literal_of(value(tree.args["format"]), str)
    times = to.timestamp(value(tree.this).node)
    return Value(call("ToString", times, format=dates.checked_format(spelling)))


@_translates(exp.StrToTime, "try_strptime", parts="format expressions")
def _parsed(tree: exp.Expr, value: Translate) -> Value:
    named = isinstance(tree, exp.Anonymous)
    cells, given = map(value, _arguments(tree, 2) if named else (tree.this, tree.args["format"]))
    options = {"format": dates.checked_format(literal_of(given, str)), "dtype": to.TIMESTAMP}
    inputs = to.text(cells.node), literal("raise")
    return Value(call("Strptime", *inputs, **options, strict=False, exact=True, cache=True))
