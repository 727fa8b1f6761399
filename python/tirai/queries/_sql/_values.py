"""The value of an SQL expression, and the conversions between its types, which follow DuckDB's.

Where DuckDB would raise on a value, the result is null. Text is read as a number or a time where
one is needed, since every column of a CSV is text.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.text import is_text
from tirai._dp.bounds import Range
from tirai._dp.rowwise import Node, call, literal, value_of

TIMESTAMP = pl.Datetime("us")
_WIDE = (pl.UInt64, pl.Int128)


class Value(NamedTuple):
    """A node, and what is publicly known of its values.

    Attributes:
        bounds: Those that are declared, or follow from such.
        keys: All its values, if the query or a type shows them, or if they are `listed`.
        decimal: Whether DuckDB would hold it as a DECIMAL, which it rounds in another way.
        ends: The ends of its interval, if it is a noisy statistic.
        untyped: Whether it is text only because its file has no types. Such numbers are ordered as
            numbers.
    """

    node: Node
    bounds: Range | None = None
    keys: Sequence[Any] | None = None
    listed: bool = False
    decimal: bool = False
    ends: tuple[Node, Node] | None = None
    untyped: bool = False

    @property
    def dtype(self) -> pl.DataType:
        return self.node.dtype


def constant(value: object, *, decimal: bool = False) -> Value:
    is_number = isinstance(value, int | float) and math.isfinite(value)
    bounds = (float(value), float(value)) if is_number else None  # type: ignore[arg-type]
    return Value(literal(value), bounds, [value], decimal=decimal)


def literal_of(value: Value, kind: type | tuple[type, ...]) -> Any:
    """The Python value of an argument that must be a literal."""
    if value.node.reads or not isinstance(found := value_of(value.node), kind):
        what = "quoted text" if kind is str else "a plain number"
        raise InvalidValue(f"Its argument must be {what}, the same for all rows.")
    return found


def cast(node: Node, dtype: pl.DataType | type[pl.DataType]) -> Node:
    target = dtype() if isinstance(dtype, type) else dtype
    if node.dtype == target and (node.reads or node.typed):
        return node
    if node.dtype == pl.Null:
        return literal(pl.Series([None], dtype=target))
    return call("Cast", node, dtype=target, strict=False, wrap=False)


def read(node: Node, dtype: pl.DataType) -> Node:
    """Text as that type. A literal must be readable."""
    found = call("Read", cast(node, pl.String), dtype=dtype)
    if node.reads:
        return found
    if value_of(found) is None and value_of(node) is not None:
        raise InvalidValue(f"{value_of(node)!r} is not a {dtype.base_type()}.")
    assert found.operand.constant is not None
    return literal(found.operand.constant)


def spelled_number(node: Node) -> Node:
    """The number that a text is, or else null."""
    return call("Read", cast(node, pl.String), dtype=pl.Float64())


def is_untyped(values: Sequence[Value]) -> bool:
    """Whether all are text, and some may be numbers all the same."""
    texts = all(is_text(each.dtype) or each.dtype == pl.Null for each in values)
    return texts and any(each.untyped for each in values)


def number(node: Node) -> Node:
    """As a type in which arithmetic overflows no sooner than DuckDB's."""
    dtype = node.dtype
    if is_text(dtype):
        return read(node, pl.Float64())
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise InvalidType(f"It needs a number, not a {dtype.base_type()}.")
    if dtype.is_float() or dtype.is_decimal() or dtype == pl.UInt128:
        return cast(node, pl.Float64)
    return cast(node, pl.Int128 if dtype in _WIDE else pl.Int64)


def double(node: Node) -> Node:
    return cast(number(node), pl.Float64)


def text(node: Node) -> Node:
    if node.dtype == pl.Datetime:
        return call("ToString", clock(node), format="%Y-%m-%d %H:%M:%S%.f")
    return cast(node, pl.String)


def boolean(node: Node) -> Node:
    if is_text(node.dtype):
        return read(node, pl.Boolean())
    if node.dtype in (pl.Boolean, pl.Null):
        return cast(node, pl.Boolean)
    return call("NotEq", number(node), literal(0))


def clock(node: Node) -> Node:
    """A date, or a time without a zone. One that has a zone is taken in UTC."""
    if is_text(node.dtype):
        return read(node, TIMESTAMP)
    if node.dtype not in (pl.Date, pl.Datetime, pl.Time, pl.Null):
        raise InvalidType(f"It needs a date or a time, not a {node.dtype.base_type()}.")
    if getattr(node.dtype, "time_zone", None):
        return in_zone(node, "UTC")
    return cast(node, TIMESTAMP) if node.dtype == pl.Null else node


def in_zone(instant: Node, zone: str) -> Node:
    """What the clocks of a zone show."""
    if getattr(instant.dtype, "time_zone", None) != zone:
        instant = call("ConvertTimeZone", instant, zone=zone)
    return call("ReplaceTimeZone", instant, literal("raise"), zone=None, non_existent="Raise")


def timestamp(node: Node) -> Node:
    return cast(clock(node), TIMESTAMP)


def date(node: Node) -> Node:
    return read(node, pl.Date()) if is_text(node.dtype) else cast(clock(node), pl.Date)


def unified(nodes: Sequence[Node]) -> list[Node]:
    """In one type, to be compared or chosen from."""
    typed = [node for node in nodes if node.dtype != pl.Null and not is_text(node.dtype)]
    dtypes = {node.dtype for node in typed}
    convert: Callable[[Node], Node]
    if not typed:
        convert = text
    elif dtypes == {pl.Boolean()}:
        convert = boolean
    elif all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
        texts = (node for node in nodes if is_text(node.dtype))
        only_days = all(not each.reads and len(value_of(each) or "") <= 10 for each in texts)
        convert = date if dtypes == {pl.Date()} and only_days else timestamp
    elif any(dtype.is_numeric() for dtype in dtypes):
        numbers = list(map(number, nodes))
        if {node.dtype for node in nodes if node.reads} == {pl.Float32()}:
            return [cast(node, pl.Float32) for node in numbers]
        widest = next(
            t for t in (pl.Float64, pl.Int128, pl.Int64) if t in [n.dtype for n in numbers]
        )
        return [cast(node, widest) for node in numbers]
    elif len(dtypes) == 1:
        [dtype] = dtypes
        return [read(n, dtype) if is_text(n.dtype) else cast(n, dtype) for n in nodes]
    else:
        return list(nodes)
    return list(map(convert, nodes))


def one_of(node: Node, choices: Sequence[Value]) -> Value:
    """Of a node whose value is always one of the `choices`."""
    known = [each for each in choices if each.dtype != pl.Null]
    ends = [end for each in known for end in each.bounds or (math.nan,)]
    bounds = (min(ends), max(ends)) if ends and not any(map(math.isnan, ends)) else None
    keys = None
    if all(each.keys is not None for each in choices) and len({e.dtype for e in known}) == 1:
        keys = list(dict.fromkeys(key for each in choices for key in each.keys or ()))
    return Value(node, bounds, keys, decimal=is_decimal(choices), untyped=is_untyped(choices))


def is_decimal(values: Sequence[Value]) -> bool:
    exact = [each.decimal or each.dtype.is_decimal() for each in values]
    floats = (each.dtype.is_float() for each, own in zip(values, exact, strict=True) if not own)
    return any(exact) and not any(floats)


def bounds_through(function: Callable[..., float], *values: Value) -> Range | None:
    """Of a function of values that is greatest and least at their bounds."""
    if not all(each.bounds for each in values):
        return None
    corners = [function(*ends) for ends in product(*(each.bounds or () for each in values))]
    return (min(corners), max(corners)) if all(abs(each) < 1e100 for each in corners) else None
