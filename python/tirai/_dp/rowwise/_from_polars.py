"""Parses a Polars expression into tirai's tree. Nothing else knows how Polars serializes one."""

import io
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType
from tirai._base.redaction import POLARS_ERRORS
from tirai._dp.rowwise._operations import FROM_POLARS, snake_case
from tirai._dp.rowwise._tree import (
    MOST_DEPTH,
    Node,
    call,
    column,
    literal,
    refused,
    require_small,
)
from tirai._dp.rowwise._types import evaluate

# Takes the name of an aggregate and the values that it reads, and gives the column of its results.
Aggregate = Callable[[str, Node], Node]
# Gives the user's own expression for a part of the JSON.
Original = Callable[[], pl.Expr]
# Where an input is within the JSON of its operation.
Slot = tuple[Any, Any]

_NAMESPACES = {"Boolean": "", "Pow": "", "StringExpr": "str.", "TemporalExpr": "dt."}
# These spell public dates and durations. They are allowed on literals only.
_SPELLINGS = ("DatetimeFunction", "Duration")
# How users write what has another name in the JSON.
_WRITTEN = {
    "Selector": "pl.selectors",
    "RollingExpr": "rolling",
    "QCut": "qcut",
    "FillNullWithStrategy": "fill_null(strategy=)",
}


def from_polars(expression: pl.Expr, schema: pl.Schema, aggregate: Aggregate | None = None) -> Node:
    """Refuses an unknown operation or option, and any aggregate unless it is given `aggregate`."""
    _require_small(expression)
    try:
        with warnings.catch_warnings(action="ignore"):
            text = expression.meta.serialize(format="json")
    except (*POLARS_ERRORS, ImportError):
        raise refused("A Python function") from None
    try:
        node = _Parser(schema, aggregate).parse(json.loads(text), lambda: expression)
    except RecursionError:
        require_small(0, MOST_DEPTH + 1)
    if node.dtype.is_nested():
        raise InvalidType("An expression on a private table must give a flat type.")
    return node


def _require_small(expression: pl.Expr) -> None:
    """An expression that uses a part twice can be too large to serialize."""
    waiting, size = [(expression, 1)], 0
    while waiting:
        part, depth = waiting.pop()
        require_small(size := size + 1, depth)
        waiting += [(each, depth + 1) for each in part.meta.pop()]


@dataclass(frozen=True)
class _Parser:
    schema: pl.Schema
    aggregate: Aggregate | None

    def parse(self, tree: Any, original: Original) -> Node:
        kind, content = _variant(tree)
        if kind == "Column":
            return column(content, self.schema)
        if kind == "Literal":
            return _literal(content, original)
        if self.aggregate and (found := _as_aggregate(tree)):
            name, slot = found
            if slot is None:
                return self.aggregate(name, literal(True))
            rows, own = slot[0][slot[1]], partial(_input, tree, [slot], original, 0)
            return self.aggregate(name, _Parser(self.schema, None)._values(rows, own))
        name, options, slots = _operation(tree)
        inputs = []
        # A comprehension would take a second frame of the stack for each level.
        for at, (holder, key) in enumerate(slots):
            inputs.append(
                self.parse(holder[key], cache(partial(_input, tree, slots, original, at)))
            )
        if name == "Alias":
            return inputs[0]
        if name not in _SPELLINGS:
            return call(name, *inputs, **options)
        if any(each.reads for each in inputs):
            raise refused(f"`dt.{snake_case(name)}` of a column")
        return literal(_evaluated(original()))

    def _values(self, tree: Any, original: Original) -> Node:
        """What an aggregate reads. A row that its filter drops has a null."""
        match tree:
            case {"Filter": {"input": _, "by": _, **rest} as parts} if not rest:
                slots = [(parts, "input"), (parts, "by")]
                values, kept = (
                    self.parse(parts[key], partial(_input, tree, slots, original, at))
                    for at, (_, key) in enumerate(slots)
                )
                return call("Ternary", kept, values, literal(None))
        return self.parse(tree, original)


def _variant(value: Any) -> tuple[str, Any]:
    """A Rust enum, as Serde spells it: its name, and its content if it has any."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def _operation(tree: Any) -> tuple[str, dict[Any, Any], list[Slot]]:
    """An operation's name and options, and where its inputs are."""
    kind, node = _variant(tree)
    match kind, node:
        case "Alias", [_, _]:
            return kind, {}, [(node, 0)]
        case "BinaryExpr", {"left": _, "op": name, "right": _, **options}:
            return _known("", name), options, [(node, "left"), (node, "right")]
        case "Ternary", {"predicate": _, "truthy": _, "falsy": _, **options}:
            return kind, options, [(node, "predicate"), (node, "truthy"), (node, "falsy")]
        case "Cast", {
            "expr": _,
            "dtype": {"Literal": dtype},
            "options": "Strict" | "NonStrict" | "Overflowing" as how,
            **options,
        }:
            options |= {"strict": how == "Strict", "wrap": how == "Overflowing"}
            return kind, options | {"dtype": _dtype(dtype)}, [(node, "expr")]
        case "Function", {"input": inputs, "function": function, **options}:
            (name, content), namespace = _variant(function), ""
            if name in _NAMESPACES:
                namespace, (name, content) = _NAMESPACES[name], _variant(content)
            slots = [(inputs, at) for at in range(len(inputs))]
            if name in _SPELLINGS:
                return name, {}, slots
            return _known(namespace, name), options | _options(name, content), slots
        case "AnonymousFunction", _:
            raise refused("A Python function")
    raise _unknown("", _variant(node)[0] if kind == "Agg" else kind)


def _known(namespace: str, name: str) -> str:
    """The JSON has `Replace` both for `replace` and for `str.replace`."""
    written = FROM_POLARS[name].written if name in FROM_POLARS else None
    if written is None or not (written.startswith(namespace) or name == "ConcatHorizontal"):
        raise _unknown(namespace, name)
    return name


def _unknown(namespace: str, name: str) -> Exception:
    return refused(f"`{namespace}{_WRITTEN.get(name) or snake_case(name)}`")


def _options(name: str, content: Any) -> dict[Any, Any]:
    """Gives each option a name. `call` refuses those that it does not know."""
    match name, content:
        case _, None:
            return {}
        case "Extract", int():
            return {"group_index": content}
        case "ToString", str():
            return {"format": content}
        case "TimeStamp", str():
            return {"unit": content}
        case "ConvertTimeZone", {"inner": zone, **rest}:
            return {"zone": zone, **rest}
        case "ReplaceTimeZone", [None | {"inner": _} as zone, non_existent]:
            return {"zone": zone and zone["inner"], "non_existent": non_existent}
        case "Strptime", [{"Literal": dtype}, dict(parsing)]:
            return {"dtype": _dtype(dtype), **parsing}
        case "ReplaceStrict", {"return_dtype": {"Literal": dtype}, **rest}:
            return {"return_dtype": _dtype(dtype), **rest}
        case "Bin", {"method": {"Intervals": {"spec": {"Breaks": breaks}, **inner}}, **rest}:
            return {"breaks": pl.read_ipc_stream(bytes(breaks)).to_series(), **inner, **rest}
        case "Bin", _:
            raise refused("`bin_intervals` without a list of breaks")
        case "Cut", {"breaks": breaks} if None in breaks:
            raise refused("A break that is not finite")
        case _, dict() if not any(isinstance(value, dict) for value in content.values()):
            return dict(content)
    raise refused(f"`{FROM_POLARS[name].written}` with such options")


def _as_aggregate(tree: Any) -> tuple[str, Slot | None] | None:
    """The name of the aggregate that `tree` is, if any, and where the values that it reads are."""
    match tree:
        case "Len":
            return "count", None
        case {"Agg": {"Sum": _} | {"Mean": _} | {"Median": _} | {"NUnique": _} as node}:
            return snake_case(name := next(iter(node))), (node, name)
        case {"Agg": {"Std": [_, 1] as parts} | {"Var": [_, 1] as parts} as node}:
            return snake_case(next(iter(node))), (parts, 0)
        case {"Agg": {"Min": parts} | {"Max": parts} as node}:
            if parts.keys() == {"input", "propagate_nans"} and not parts["propagate_nans"]:
                return snake_case(next(iter(node))), (parts, "input")
        case {"Agg": {"Count": {"input": rows, "include_nulls": nulls, **rest} as parts}}:
            if not (rest or nulls):
                return "count", (parts, "input")
            if not rest and _variant(rows)[0] == "Column":
                return "count", None
        case {"Function": {"input": [_] as inputs, "function": {"Boolean": dict(function)}}}:
            if function in ({"Any": {"ignore_nulls": True}}, {"All": {"ignore_nulls": True}}):
                return snake_case(next(iter(function))), (inputs, 0)
    return None


def _literal(content: Any, original: Original) -> Node:
    """JSON has no spelling for NaN and the infinities, so those come from the `original`."""
    match content:
        case {"Dyn": {"Int": value} | {"Float": value}}:
            return literal(_evaluated(original()).item() if value is None else value)
        case {"Scalar": {"String": value} | {"Boolean": value} | {"Null": "Null" as value}}:
            return literal(None if "Null" in content["Scalar"] else value)
        case {"Scalar": dict(scalar)} if None in scalar.values():
            return literal(_evaluated(original()))
    return literal(_evaluated(_deserialized({"Literal": content})))


def _input(tree: Any, slots: list[Slot], original: Original, at: int) -> pl.Expr:
    """Polars hands inputs over in no set order, so it is asked for those of a numbered copy."""
    inputs = [holder[key] for holder, key in slots]
    for number, (holder, key) in enumerate(slots):
        holder[key] = {"Column": str(number)}
    order = [each.meta.output_name() for each in _deserialized(tree).meta.pop()]
    for each, (holder, key) in zip(inputs, slots, strict=True):
        holder[key] = each
    return original().meta.pop()[order.index(str(at))]


def _dtype(spelled: Any) -> pl.DataType:
    null = {"Literal": {"Scalar": {"Null": "Null"}}}
    cast = {"Cast": {"expr": null, "dtype": {"Literal": spelled}, "options": "NonStrict"}}
    return _evaluated(_deserialized(cast)).dtype


def _deserialized(tree: Any) -> pl.Expr:
    try:
        return pl.Expr.deserialize(io.StringIO(json.dumps(tree)), format="json")
    except POLARS_ERRORS:
        raise refused("Such a literal or option") from None


def _evaluated(constant: pl.Expr) -> pl.Series:
    return evaluate(pl.LazyFrame().select(constant)).to_series()
