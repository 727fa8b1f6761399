"""tirai's own expression tree, into which both Polars expressions and SQL are parsed.

A node is checked as it is made, so every tree looks at one row at a time and can fail on none.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.redaction import POLARS_ERRORS, plain_cause
from tirai._base.serialize import dump_dtype, dump_values
from tirai._base.validate import require_column
from tirai._columns.frames import require_flat
from tirai._dp.rowwise._calendar import in_calendar, truncated_in_zone
from tirai._dp.rowwise._operations import CALENDAR, OPERATIONS
from tirai._dp.rowwise._rules import Operand, Options
from tirai._dp.rowwise._types import DEEPEST_MODEL, Model, evaluate, made_up
from tirai._io.formats.first_line import require_some_column

MOST_DEPTH, MOST_NODES = 300, 10_000

_ARITHMETIC = ("Plus", "Minus", "TrueDivide", "FloorDivide", "Modulus", "SumHorizontal")
_CONVERSIONS = ("Cast", "Strptime", "Read")
# These have tested a date already, and moved it by too little to matter but in nanoseconds.
_STAY_NEAR = CALENDAR.keys() - {"OffsetBy"}
# How often what is run repeats a date: to test that it is in the calendar, and for a zone's clocks.
_FOR_THE_CALENDAR, _FOR_A_ZONE = 2, 3


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An `operation` on `inputs`, or else a "Column" or a "Literal".

    `run` is the Polars expression that is built from it, of about `size` nodes, and `text` spells
    it for a ledger. `model` stands for it when its parent's type is found. A number that is not
    `typed` takes the type of what it meets. `full` says that Polars holds it as a full array.
    """

    operation: str
    operand: Operand
    run: pl.Expr
    text: str
    model: Model
    inputs: tuple["Node", ...] = ()
    options: Options = field(default_factory=dict)
    reads: frozenset[str] = frozenset()
    size: int = 1
    depth: int = 1
    typed: bool = True
    full: bool = False

    @property
    def dtype(self) -> pl.DataType:
        return self.operand.dtype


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


def refused(what: str) -> InvalidValue:
    return InvalidValue(
        f"{what} is not allowed on a private table. An expression there must name its columns one "
        "by one, look at one row at a time and be known to fail on no value. The operations that "
        "are allowed are listed in docs/reference/queries.md."
    )


def require_small(size: int, depth: int) -> None:
    if depth > MOST_DEPTH or size > MOST_NODES:
        raise InvalidValue(
            f"An expression may be nested {MOST_DEPTH} deep, and have {MOST_NODES:,} parts when it "
            "is written out. Split it into steps, or join a public table in the place of a long "
            "list of cases."
        )


def column(name: str, schema: pl.Schema) -> Node:
    dtype, run = flat_type(name, schema), pl.col(name)
    operand, model = Operand(dtype, column=name), Model(run, {name: dtype})
    return Node("Column", operand, run, f"col({name!r})", model, reads=frozenset([name]))


def literal(value: object) -> Node:
    """A Python value, or a Series of one. Only a Python number has no type of its own."""
    if not isinstance(value, pl.Series):
        return _constant("Literal", pl.lit(value), type(value) not in (int, float))
    if len(value) != 1:
        raise refused("A Series, which lines up with rows by their position,")
    return _constant("Literal", pl.lit(value.alias("literal")).first(), True)


def call(name: str, *inputs: Node, **options: Any) -> Node:
    """Refuses all but what is known to look at one row at a time, and to fail on none."""
    operation, operands = OPERATIONS[name], [each.operand for each in inputs]
    if options.keys() != {*operation.options, *operation.unstated}:
        raise refused(f"`{operation.written}` with the options {sorted(options)}")
    size, depth = 1 + sum(each.size for each in inputs), 1 + max(each.depth for each in inputs)
    require_small(size, depth)
    parts: dict[str, Any] = {"inputs": inputs, "options": options, "depth": depth}
    if all(operand.constant is not None for operand in operands):
        run = _built(name, [each.run for each in inputs], options)
        typed = name == "Cast" or any(each.typed for each in inputs)
        return _constant(name, run, typed, size=size, **parts)

    model, dtype = _judge(name, inputs, options)
    runs = [each.run for each in inputs]
    rounds = name in _ARITHMETIC and dtype.is_float()
    if rounds:
        runs = [each.run if each.full else _spread(each.run, dtype) for each in inputs]
    given, zoned = inputs[0].dtype, False
    if name in CALENDAR and given in (pl.Date, pl.Datetime):
        zoned = name == "Truncate" and getattr(given, "time_zone", None) not in (None, "UTC")
        size *= _FOR_A_ZONE if zoned or name == "Localize" else 1
        if inputs[0].operation not in _STAY_NEAR or getattr(given, "time_unit", None) == "ns":
            runs[0], size = in_calendar(runs[0], given), size * _FOR_THE_CALENDAR
        require_small(size, depth)
    if zoned and isinstance(given, pl.Datetime):
        run = truncated_in_zone(runs[0], given, value_of(inputs[1]))
    else:
        run = operation.build(*runs, **options)
    text, reads = _text(name, inputs, options, dtype), frozenset().union(*(e.reads for e in inputs))
    return Node(
        name, Operand(dtype), run, text, model, reads=reads, size=size, full=rounds, **parts
    )


def value_of(constant: Node) -> Any:
    assert constant.operand.constant is not None, "only a constant has a value"
    return constant.operand.constant.item()


def _constant(operation: str, run: pl.Expr, typed: bool, **parts: Any) -> Node:
    values = evaluate(pl.LazyFrame().select(run)).to_series().alias("")
    dtype = values.dtype
    if (dtype.is_nested() or dtype.is_object()) and not isinstance(dtype, pl.List):
        raise refused(f"A literal of the type {dtype}")
    text = digest([values]) + (" typed" if typed and dtype.is_numeric() else "")
    return Node(operation, Operand(dtype, values), run, text, Model(run, {}), typed=typed, **parts)


def _built(name: str, inputs: Sequence[pl.Expr], options: Options) -> pl.Expr:
    """Polars checks some options, such as the name of a time zone, as it builds an expression."""
    try:
        return OPERATIONS[name].build(*inputs, **options)
    except (*POLARS_ERRORS, TypeError, ValueError) as error:
        raise InvalidValue(f"Polars cannot run it: {plain_cause(error)}.") from None


def _judge(name: str, inputs: Sequence[Node], options: Options) -> tuple[Model, pl.DataType]:
    """Applies an operation's rule. Gives the model and the type of its result."""
    written, build, rule, *_ = OPERATIONS[name]
    operands = [each.operand for each in inputs]
    shown = f"`{written}` of {', '.join(map(_described, operands))}"
    # A mistake must show now, whatever the rows are. Polars compiles a pattern, say, only once
    # some row needs it, so the operation is run alone on made-up rows.
    names = [f"operand {at + 1}" for at in range(len(inputs))]
    cells = {n: made_up(e.dtype) for n, e in zip(names, inputs, strict=True) if e.reads}
    alone = [pl.col(n) if e.reads else e.run for n, e in zip(names, inputs, strict=True)]
    try:
        evaluate(pl.LazyFrame(cells).select(_built(name, alone, options)))
    except InvalidValue as error:
        # A conversion fails on the made-up cell, of which the user knows nothing.
        cause = rule.hint if name in _CONVERSIONS else error
        raise InvalidValue(f"{shown} is refused. {cause}") from None
    models = [each.model for each in inputs]
    reads = {column: dtype for each in models for column, dtype in each.reads.items()}
    depth = 1 + max(each.depth for each in models)
    model = Model(build(*(each.expression for each in models), **options), reads, depth)
    dtype = model.dtype()
    if not rule.holds(operands, options, dtype):
        raise InvalidValue(
            f"{shown}, as written, could fail on a private value or show another row. {rule.hint}"
        )
    if depth > DEEPEST_MODEL:
        branches = sorted(models[1:], key=lambda each: each.depth) if name == "Ternary" else []
        model = model.shortened(dtype, branches)
    return model, dtype


def _described(operand: Operand) -> str:
    dtype = str(operand.dtype.base_type())
    return f"{operand.column!r} ({dtype})" if operand.column else dtype


def _text(name: str, inputs: Sequence[Node], options: Options, dtype: pl.DataType) -> str:
    """Ledgers hold it, so it must never change."""

    def spelled(option: str) -> str:
        if isinstance(value := options[option], pl.Series):
            return digest([value.alias("")])
        return str(value) if option == "group_index" else f"{option}={json.dumps(value)}"

    arguments = [*(e.text for e in inputs), *sorted(map(spelled, OPERATIONS[name].options))]
    if name == "IsIn" and (values := inputs[1].operand.constant) is not None:
        arguments[1] = digest([values.explode().sort()])
    if name in _CONVERSIONS:
        arguments.append(json.dumps(dump_dtype(dtype)))
    return f"{name}({', '.join(arguments)})"


def _spread(operand: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The same floats in a full array, so that they round alike whichever rows stand beside them.

    Polars has shortcuts for an operand that it holds as one value: it divides by multiplying with
    the reciprocal, and skips adding zero. It so holds a `when` if all rows take one branch, and
    takes no shortcut for a row that is alone in a chunk or branch. So one row could decide whether
    49.0 / 49 is 1 in all the others. `pl.repeat` would still hold a literal as one value.
    """
    ones = pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).sign()
    return operand.cast(dtype) * ones.cast(dtype)


def digest(columns: Sequence[pl.Series]) -> str:
    """Stands for public values in the text of a query, alike under every version of Polars."""
    plain = [s.explode() if isinstance(s.dtype, pl.List) else s for s in columns]
    cells = [(s.name, dump_dtype(s.dtype), dump_values(require_flat(s))) for s in plain]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()
