"""Checks a Polars expression, node by node, before it may see a private row."""

import hashlib
import io
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.redaction import POLARS_ERRORS
from tirai._base.serialize import dump_dtype, dump_values
from tirai._base.validate import require_column
from tirai._columns.frames import require_flat
from tirai._dp.rowwise._allowed import RULES, SPELLINGS, Operand, Rule
from tirai._dp.rowwise._types import DEEPEST_MODEL, Model, evaluate, made_up
from tirai._io.formats.first_line import require_some_column

_ARITHMETIC = ("Plus", "Minus", "TrueDivide", "FloorDivide", "Modulus", "SumHorizontal")
_NAMESPACES = ("Boolean", "Pow", "StringExpr", "TemporalExpr")
_CONVERSIONS = ("Cast", "StringExpr.Strptime")
# How users write the operations, or the namespaces, whose names in Polars' tree say otherwise.
_PAIRS = (
    "Plus:+ Minus:- Multiply:* TrueDivide:/ FloorDivide:// Modulus:% And:& Or:| Xor:^ "
    "Eq:== NotEq:!= Lt:< LtEq:<= Gt:> GtEq:>= EqValidity:eq_missing NotEqValidity:ne_missing "
    "Generic:** Ternary:when Selector:pl.selectors RollingExpr:rolling QCut:qcut Bin:bin_intervals "
    "Strptime:to_date FillNullWithStrategy:fill_null(strategy=) ConcatHorizontal:concat_str "
    "Lowercase:to_lowercase Uppercase:to_uppercase StringExpr:str. TemporalExpr:dt."
)
_WRITTEN = dict(pair.split(":") for pair in _PAIRS.split())
# JSON has no spelling for NaN and the infinities, so Polars cannot read them back.
_NOT_FINITE = re.compile(r'"Float\d*": null')
# A bare Python number takes the type of what it meets. A literal with any of these keeps its own.
_TYPED = re.compile(r'"(Scalar|Series|Cast)":')


@dataclass(frozen=True)
class Checked:
    """`run` is the expression to run, but for its name, and `text` spells it.

    `dated` are the columns that it reads calendar fields from. `full` says that Polars holds it
    as a full array, whatever the rows. `model` stands for it when its parent's type is found.
    """

    run: pl.Expr
    operand: Operand
    text: str
    model: Model
    dated: frozenset[str] = frozenset()
    full: bool = False


def column_type(name: object, schema: pl.Schema) -> pl.DataType:
    """The type of the column that a user names."""
    if not isinstance(name, str):
        raise InvalidType(
            f"A column is given by its name, not as {type(name).__name__}. Make a column from an "
            "expression with with_columns."
        )
    if name not in schema and set(schema.dtypes()) == {pl.String}:
        # Nothing but text may be a file whose first row passed for its header.
        require_some_column([name], schema)
    require_column(name, schema.names())
    require_flat(pl.Series(name))  # Refuses a name that Polars would read as a pattern.
    return schema[name]


def flat_type(name: str, schema: pl.Schema) -> pl.DataType:
    dtype = column_type(name, schema)
    return require_flat(pl.Series(name, dtype=dtype)).dtype


def check(expression: pl.Expr, schema: pl.Schema) -> Checked:
    """Refuses all but what is known to look at one row at a time, and to fail on none."""
    try:
        checked = _check(expression, _tree(expression), schema)
    except RecursionError:
        raise InvalidValue("The expression is nested too deeply. Split it into steps.") from None
    if checked.operand.dtype.is_nested():
        raise InvalidType("An expression on a private table must give a flat type.")
    return checked


def _tree(expression: pl.Expr) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.loads(expression.meta.serialize(format="json"))
    except (*POLARS_ERRORS, ImportError):
        raise _refused("A Python function") from None


def _refused(what: str) -> InvalidValue:
    return InvalidValue(
        f"{what} is not allowed on a private table. An expression there must name its columns one "
        "by one, look at one row at a time and be known to fail on no value. The operations that "
        "are allowed are listed in docs/reference/queries.md."
    )


def _as_written(operation: str) -> str:
    """`str.replace` for the node StringExpr.Replace."""
    namespace, _, name = operation.rpartition(".")
    method = _WRITTEN.get(name) or re.sub(r"\B(?=[A-Z])", "_", name).lower()
    return f"`{_WRITTEN.get(namespace, '')}{method}`"


def _described(operand: Operand) -> str:
    dtype = str(operand.dtype.base_type())
    return f"{operand.column!r} ({dtype})" if operand.column else dtype


def _check(expression: pl.Expr, tree: Any, schema: pl.Schema) -> Checked:
    kind, node = _variant(tree)
    if kind == "Column":
        operand = Operand(flat_type(node, schema), column=node)
        model = Model(expression, {node: operand.dtype})
        return Checked(expression, operand, f"col({node!r})", model)
    if kind == "Literal":
        return _constant(expression, tree)

    name, options, slots = _parts(kind, node)
    if name not in (*RULES, *SPELLINGS, "Alias"):
        raise _refused("A Python function" if kind == "AnonymousFunction" else _as_written(name))
    inputs, with_inputs = _taken_apart(expression)
    children = [
        _check(each, holder[at], schema) for each, (holder, at) in zip(inputs, slots, strict=True)
    ]
    operands = [child.operand for child in children]
    if name == "Alias":
        return children[0]
    if all(operand.constant is not None for operand in operands):
        return _constant(expression, tree)
    if name not in RULES:
        raise _refused(f"{_as_written(name)} of a column")

    rule, shown = RULES[name], f"{_as_written(name)} of {', '.join(map(_described, operands))}"
    try:
        _try_out(tree, slots, operands)
    except InvalidValue as error:
        # A conversion fails on the made-up cell, of which the user knows nothing.
        cause = rule.hint if name in _CONVERSIONS else error
        raise InvalidValue(f"{shown} is refused. {cause}") from None
    models = [child.model for child in children]
    reads = {column: dtype for each in models for column, dtype in each.reads.items()}
    depth = 1 + max(each.depth for each in models)
    model = Model(with_inputs([each.expression for each in models]), reads, depth)
    dtype = model.dtype()
    if not rule.holds(operands, options, dtype):
        raise InvalidValue(
            f"{shown}, as written, could fail on a private value or show another row. {rule.hint}"
        )
    dated = frozenset().union(*(child.dated for child in children))
    if name.startswith("TemporalExpr") and operands[0].dtype in (pl.Date, pl.Datetime):
        dated |= {str(operands[0].column)}
    arguments = [*(child.text for child in children), *sorted(_settings(options, rule))]
    if name == "Boolean.IsIn" and (values := operands[1].constant) is not None:
        arguments[1] = digest([values.explode().sort()])
    if name in _CONVERSIONS:
        arguments += [json.dumps(dump_dtype(dtype))]
    rounds = name in _ARITHMETIC and dtype.is_float()
    runs = [_spread(c.run, dtype) if rounds and not c.full else c.run for c in children]
    text = f"{name.split('.')[-1]}({', '.join(arguments)})"
    if depth > DEEPEST_MODEL:
        branches = sorted(models[1:], key=lambda each: each.depth) if name == "Ternary" else []
        model = model.shortened(dtype, branches)
    return Checked(with_inputs(runs), Operand(dtype), text, model, dated, rounds)


def _variant(value: Any) -> tuple[str, Any]:
    """A Rust enum, as Serde spells it: its name, and its content if it has any."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def _parts(kind: str, node: Any) -> tuple[str, Any, list[tuple[Any, Any]]]:
    """An operation's name and options, and where in `node` its inputs are."""
    match kind:
        case "Alias":
            return kind, None, [(node, 0)]
        case "BinaryExpr":
            return node["op"], None, [(node, "left"), (node, "right")]
        case "Ternary":
            return kind, None, [(node, "predicate"), (node, "truthy"), (node, "falsy")]
        case "Cast" if _variant(node["dtype"])[0] == "Literal":
            return kind, node["options"], [(node, "expr")]
        case "Function":
            name, options = _variant(node["function"])
            if name in _NAMESPACES:
                function, options = _variant(options)
                name = f"{name}.{function}"
            return name, options, [(node["input"], at) for at in range(len(node["input"]))]
        case "Agg":
            raise _refused(_as_written(_variant(node)[0]))
    raise _refused(_as_written(kind))


def _constant(expression: pl.Expr, tree: Any) -> Checked:
    values = evaluate(pl.LazyFrame().select(expression)).to_series().alias("")
    if len(values) != 1:
        raise _refused("A Series, which lines up with rows by their position,")
    if isinstance(values.dtype, pl.List) or not (
        values.dtype.is_nested() or values.dtype.is_object()
    ):
        typed = values.dtype.is_numeric() and _TYPED.search(json.dumps(tree))
        text = digest([values]) + (" typed" if typed else "")
        return Checked(expression, Operand(values.dtype, values), text, Model(expression, {}))
    raise _refused(f"A literal of the type {values.dtype}")


def _try_out(tree: Any, slots: list[tuple[Any, Any]], operands: list[Operand]) -> None:
    """Runs one node on made-up inputs, so that a mistake in it shows now, whatever the rows are.

    Polars compiles a pattern, say, only once some row needs it.
    """
    columns: list[pl.Series] = []
    for (holder, at), (dtype, constant, _) in zip(slots, operands, strict=True):
        if constant is None or _NOT_FINITE.search(json.dumps(holder[at])):
            cells = made_up(dtype) if constant is None else constant.new_from_index(0, 2)
            columns.append(cells.alias(f"operand {len(columns) + 1}"))
            holder[at] = {"Column": columns[-1].name}
    try:
        node = pl.Expr.deserialize(io.StringIO(json.dumps(tree)), format="json")
    except POLARS_ERRORS:
        raise _refused("A break or other option that is not finite") from None
    evaluate(pl.LazyFrame(columns).select(node))


def _settings(options: Any, rule: Rule) -> Iterator[str]:
    """The options that `rule` lists, from any depth. Those that Polars adds later are left out."""
    if isinstance(options, int):
        yield str(options)
    elif isinstance(options, list):
        for part in options:
            yield from _settings(part, rule) if isinstance(part, dict) else ()
    elif isinstance(options, dict):
        for name, value in options.items():
            if name == "Breaks":
                yield digest([pl.read_ipc_stream(bytes(value)).to_series().alias("")])
            elif name in rule.options:
                yield f"{name}={json.dumps(value)}"
            elif isinstance(value, dict):
                yield from _settings(value, rule)


def _spread(operand: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The same floats in a full array, so that they round alike whichever rows stand beside them.

    Polars has shortcuts for an operand that it holds as one value: it divides by multiplying with
    the reciprocal, and skips adding zero. It so holds a `when` if all rows take one branch, and
    takes no shortcut for a row that is alone in a chunk or branch. So one row could decide whether
    49.0 / 49 is 1 in all the others. `pl.repeat` would still hold a literal as one value.
    """
    ones = pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).sign()
    return operand.cast(dtype) * ones.cast(dtype)


def _taken_apart(expression: pl.Expr) -> tuple[list[pl.Expr], Callable[[list[pl.Expr]], pl.Expr]]:
    """An operation's inputs in order, and a function that gives the same operation on others.

    Polars hands the inputs over in no set order, and has no call to replace them. But its binary
    form holds that of each input as it is. Unlike JSON, that form keeps every float.
    """
    left = [(each.meta.serialize(), each) for each in expression.meta.pop()]
    inputs, gaps, rest = [], [], expression.meta.serialize()
    while left:
        # An input may also occur within another, but never ahead of that one.
        places = [rest.index(spelled) for spelled, _ in left]
        spelled, each = left.pop(places.index(min(places)))
        ahead, _, rest = rest.partition(spelled)
        inputs.append(each)
        gaps.append(ahead)

    def with_inputs(others: list[pl.Expr]) -> pl.Expr:
        if all(old is new for old, new in zip(inputs, others, strict=True)):
            return expression
        parts = (gap + each.meta.serialize() for gap, each in zip(gaps, others, strict=True))
        return pl.Expr.deserialize(io.BytesIO(b"".join(parts) + rest))

    return inputs, with_inputs


def digest(columns: Sequence[pl.Series]) -> str:
    """Stands for public values in the text of a query, alike under every version of Polars."""
    plain = [s.explode() if isinstance(s.dtype, pl.List) else s for s in columns]
    cells = [(s.name, dump_dtype(s.dtype), dump_values(require_flat(s))) for s in plain]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()
