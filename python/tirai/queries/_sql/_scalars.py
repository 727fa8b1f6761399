"""Translates an SQL expression of one row. Literals, comparisons and choices are done here."""

import datetime as dt
import re
from functools import partial, reduce
from typing import Any

import polars as pl
from sqlglot import exp

from tirai._base.errors import InvalidValue
from tirai._columns.text import is_text
from tirai._dp.rowwise import Node, call, literal, value_of
from tirai.queries._sql import _dates, _numbers, _texts
from tirai.queries._sql import _values as to
from tirai.queries._sql._parse import require_only
from tirai.queries._sql._translations import Translate, Translations
from tirai.queries._sql._values import Value, constant, one_of

TRANSLATIONS = Translations(_dates.TRANSLATIONS | _numbers.TRANSLATIONS | _texts.TRANSLATIONS)
_COMPARISONS: dict[Any, str] = {
    **{exp.EQ: "Eq", exp.NEQ: "NotEq", exp.LT: "Lt", exp.LTE: "LtEq", exp.GT: "Gt"},
    **{exp.GTE: "GtEq", exp.NullSafeEQ: "EqValidity", exp.NullSafeNEQ: "NotEqValidity"},
}


def translate(tree: exp.Expr, value: Translate) -> Value:
    kind = tree.name.lower() if isinstance(tree, exp.Anonymous) else type(tree)
    if kind not in TRANSLATIONS:
        raise InvalidValue(
            "tirai does not know that it looks at one row and can fail on none. Use the operators "
            "and functions in docs/reference/sql.md, or compute the column before tirai.private."
        )
    translation, known = TRANSLATIONS[kind]
    require_only(tree, ("this", *known))
    found = translation(tree, value)
    if found.dtype == pl.Boolean and found.keys is None:
        return found._replace(bounds=(0.0, 1.0), keys=[False, True, None])
    return found


def only_if(condition: Node, node: Node) -> Node:
    return call("Ternary", condition, node, literal(None))


@TRANSLATIONS.of(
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


@TRANSLATIONS.of(exp.Paren)
def _brackets(tree: exp.Expr, value: Translate) -> Value:
    return value(tree.this)


@TRANSLATIONS.of(exp.And, exp.Or, exp.Not, parts="expression")
def _logic(tree: exp.Expr, value: Translate) -> Value:
    operands = (to.boolean(value(each).node) for each in tree.iter_expressions())
    return Value(call(type(tree).__name__, *operands))


@TRANSLATIONS.of(*_COMPARISONS, parts="expression")
def _comparison(tree: exp.Expr, value: Translate) -> Value:
    return Value(compared(_COMPARISONS[type(tree)], value(tree.this), value(tree.expression)))


def compared(operation: str, left: Value, right: Value) -> Node:
    found = call(operation, *to.unified([left.node, right.node]))
    if operation in ("Lt", "LtEq", "Gt", "GtEq") and to.is_untyped([left, right]):
        numbers = [to.spelled_number(each.node) for each in (left, right)]
        if all(each.reads or value_of(each) is not None for each in numbers):
            return call("Coalesce", call(operation, *numbers), found)
    return found


@TRANSLATIONS.of(exp.Between, parts="low high")
def _between(tree: exp.Expr, value: Translate) -> Value:
    x, low, high = (value(tree.args[name]) for name in ("this", "low", "high"))
    return Value(call("And", compared("GtEq", x, low), compared("LtEq", x, high)))


@TRANSLATIONS.of(exp.Is, parts="expression negate")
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


@TRANSLATIONS.of(exp.In, parts="expressions")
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


@TRANSLATIONS.of(exp.Case, exp.If, parts="ifs default true false")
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


@TRANSLATIONS.of(exp.Coalesce, parts="expressions is_nvl is_null")
def _coalesce(tree: exp.Expr, value: Translate) -> Value:
    choices = list(map(value, [tree.this, *tree.expressions]))
    return one_of(call("Coalesce", *to.unified([each.node for each in choices])), choices)


@TRANSLATIONS.of(exp.Least, exp.Greatest, parts="expressions ignore_nulls")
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


@TRANSLATIONS.of(exp.Nullif, parts="expression")
def _null_if(tree: exp.Expr, value: Translate) -> Value:
    x = value(tree.this)
    equal = compared("Eq", x, value(tree.expression))
    kept = to.unified([x.node])[0]
    return one_of(call("Ternary", equal, literal(None), kept), [x, constant(None)])
