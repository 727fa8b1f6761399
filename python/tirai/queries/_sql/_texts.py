"""Translates SQL's functions of text."""

from typing import Any

from sqlglot import exp

from tirai._base.errors import InvalidValue
from tirai._dp.rowwise import call, literal
from tirai.queries._sql import _values as to
from tirai.queries._sql._translations import Translate, Translations
from tirai.queries._sql._values import Value, literal_of

TRANSLATIONS = Translations()
_OF_TEXT: dict[Any, str] = {exp.Lower: "Lowercase", exp.Upper: "Uppercase", exp.Length: "LenChars"}
_WITH_A_LITERAL: dict[Any, tuple[str, type, dict[str, bool]]] = {
    exp.StartsWith: ("StartsWith", str, {}),
    exp.EndsWith: ("EndsWith", str, {}),
    exp.Contains: ("Contains", str, {"literal": True, "strict": True}),
    exp.RegexpLike: ("Contains", str, {"literal": False, "strict": True}),
    exp.Left: ("Head", int, {}),
    exp.Right: ("Tail", int, {}),
}


@TRANSLATIONS.of(*_OF_TEXT)
def _of_text(tree: exp.Expr, value: Translate) -> Value:
    return Value(call(_OF_TEXT[type(tree)], to.text(value(tree.this).node)))


@TRANSLATIONS.of(*_WITH_A_LITERAL, parts="expression")
def _with_a_literal(tree: exp.Expr, value: Translate) -> Value:
    name, kind, options = _WITH_A_LITERAL[type(tree)]
    other = literal(literal_of(value(tree.expression), kind))
    return Value(call(name, to.text(value(tree.this).node), other, **options))


@TRANSLATIONS.of(exp.Like, exp.ILike, parts="expression negate")
def _like(tree: exp.Expr, value: Translate) -> Value:
    wild = {"%": ".*", "_": "."} | {each: f"\\{each}" for each in "\\.+*?()|[]{}^$"}
    pattern = "".join(wild.get(each, each) for each in literal_of(value(tree.expression), str))
    whole = literal(f"(?{'is' if isinstance(tree, exp.ILike) else 's'})^{pattern}$")
    found = call("Contains", to.text(value(tree.this).node), whole, literal=False, strict=True)
    return Value(call("Not", found) if tree.args.get("negate") else found)


@TRANSLATIONS.of(exp.DPipe, exp.Concat, parts="expression expressions safe coalesce")
def _concatenation(tree: exp.Expr, value: Translate) -> Value:
    texts = [to.text(value(each).node) for each in tree.iter_expressions()]
    skips = isinstance(tree, exp.Concat)
    return Value(call("ConcatHorizontal", *texts, delimiter="", ignore_nulls=skips))


@TRANSLATIONS.of(exp.Substring, parts="start length")
def _substring(tree: exp.Expr, value: Translate) -> Value:
    parts = (tree.args.get(name) for name in ("start", "length"))
    start, length = (each and literal_of(value(each), int) for each in parts)
    if not start or (length or 0) < 0:
        raise InvalidValue("It counts from 1, or from -1 at the end, and takes no negative length.")
    whole = to.text(value(tree.this).node)
    return Value(call("Slice", whole, literal(start - (start > 0)), literal(length)))


@TRANSLATIONS.of(exp.Trim, parts="expression position")
def _trim(tree: exp.Expr, value: Translate) -> Value:
    end = {"LEADING": "Start", "TRAILING": "End"}.get(str(tree.args.get("position")).upper(), "")
    cut = literal_of(value(tree.expression), str) if tree.expression else " "
    return Value(call(f"StripChars{end}", to.text(value(tree.this).node), literal(cut)))
