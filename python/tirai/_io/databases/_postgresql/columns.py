"""PostgreSQL's types: how each is read, and the text in which it is written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._io.databases.catalogue import Column, Kind, Reading, quoted
from tirai._io.databases.draft import as_json


class Type(NamedTuple):
    """A row of pg_type."""

    name: str
    # As SQL spells it.
    sql: str
    category: str
    # For a domain, the type below it with its modifier, and whether it refuses null.
    below: int
    modifier: int
    required: bool
    element: int
    labels: list[str] | None


# ADBC gives these as they are.
_PLAIN: dict[str, tuple[Kind, pl.DataType]] = {
    "bool": ("boolean", pl.Boolean()),
    "int2": ("integer", pl.Int16()),
    "int4": ("integer", pl.Int32()),
    "int8": ("integer", pl.Int64()),
    "float4": ("float", pl.Float32()),
    "float8": ("float", pl.Float64()),
    "bytea": ("binary", pl.Binary()),
}
_DATES: dict[str, tuple[pl.DataType, str, str]] = {
    "date": (pl.Date(), "0001-01-01", "9999-12-31"),
    "timestamp": (pl.Datetime("us"), "0001-01-01", "9999-12-31 23:59:59.999999"),
    "timestamptz": (pl.Datetime("us", "UTC"), "0001-01-01 00:00Z", "9999-12-31 23:59:59.999999Z"),
}
_KINDS: dict[str, Kind] = {
    **{name: kind for name, (kind, _) in _PLAIN.items()},
    **dict.fromkeys(("json", "jsonb"), "json"),
    **dict.fromkeys(("timestamp", "timestamptz"), "timestamp"),
    "numeric": "decimal",
    "date": "date",
    "time": "time",
    "interval": "interval",
    "uuid": "uuid",
}
_CATEGORIES: dict[str, Kind] = {"S": "text", "E": "enum", "A": "array"}
# A type's modifier is stored with this added.
_HEADER = 4
DIGITS = 38


@dataclass(frozen=True)
class Types:
    by_oid: dict[int, Type]
    private: bool
    exact: bool

    def column(self, name: str, oid: int, modifier: int, **facts: Any) -> Column:
        facts.setdefault("sql_type", self.by_oid[oid].sql)
        if any(self.by_oid[each].required for each in self.domains(oid)):
            facts["nullable"] = False
        base, modifier = self._base(oid, modifier)
        limited = base.name in ("varchar", "bpchar") and modifier > _HEADER
        return Column(
            name,
            base_type=base.sql,
            kind=_KINDS.get(base.name) or _CATEGORIES.get(base.category, "other"),
            readings=(*self._readings(quoted(name), base, modifier), _as_text(quoted(name))),
            length=modifier - _HEADER if limited else None,
            **facts,
        )

    def domains(self, oid: int) -> Iterator[int]:
        while below := self.by_oid[oid].below:
            yield oid
            oid = below

    def _base(self, oid: int, modifier: int) -> tuple[Type, int]:
        for domain in self.domains(oid):
            oid, modifier = self.by_oid[domain].below, self.by_oid[domain].modifier
        return self.by_oid[oid], modifier

    def _readings(self, x: str, base: Type, modifier: int) -> Iterator[Reading]:
        """Those that come before text. A cast strips a domain, which ADBC might not know."""
        if base.name in _PLAIN:
            yield Reading(_PLAIN[base.name][1], f"{x}::{base.name}")
        elif base.labels is not None:
            yield Reading(pl.Enum(base.labels), f"{x}::text")
        elif base.name in _DATES:
            dtype, *ends = _DATES[base.name]
            first, last = (f"'{end}'::{base.name}" for end in ends)
            if self.exact:
                yield Reading(dtype, f"{x}::{base.name}", f"{x} NOT BETWEEN {first} AND {last}")
            else:
                ends_at = f"WHEN {x} > {last} THEN {last} WHEN {x} < {first} THEN {first}"
                yield Reading(dtype, f"CASE {ends_at} ELSE {x}::{base.name} END")
        elif base.name == "time":
            yield Reading(pl.Time(), f"{x}::time", f"{x} = '24:00'")
        elif base.name == "interval" and not self.exact:
            seconds = f"extract(epoch FROM {x})"
            misfit = f"abs({seconds}) > 9e12"
            if not self.private:
                misfit += f" OR extract(month FROM {x}) <> 0 OR extract(year FROM {x}) <> 0"
            yield Reading(pl.Duration("us"), f"({seconds} * 1000000)::int8", misfit)
        elif base.name == "numeric":
            yield self._numeric(x, modifier)
        elif base.category == "A" and base.name.startswith("_"):
            yield self._array(x, *self._base(base.element, modifier))

    def _numeric(self, x: str, modifier: int) -> Reading:
        digits, scale = divmod(modifier - _HEADER, 2**16)
        if modifier < 0 or not scale <= digits <= DIGITS:
            return Reading(pl.Float64(), f"{x}::text") if self.private else scaled(x, 0, self.exact)
        if self.exact:
            return Reading(pl.Decimal(digits, scale), f"{x}::text", f"{x} = 'NaN'")
        return Reading(pl.Decimal(digits, scale), f"nullif({x}::numeric, 'NaN')::text")

    def _array(self, x: str, element: Type, modifier: int) -> Reading:
        """A list has one dimension, which is counted from 1."""
        inner = next(self._readings("element", element, modifier), _as_text("element"))
        misfit = f"array_ndims({x}) > 1 OR array_lower({x}, 1) <> 1"
        if inner.dtype.is_nested():
            return _as_text(x)
        if not inner.misfit and inner.sql.startswith("element::"):
            return Reading(
                pl.List(inner.dtype), f"{x}{inner.sql.removeprefix('element')}[]", misfit
            )
        elements = f"FROM (SELECT unnest({x}) AS element) AS elements"
        if inner.misfit:
            misfit += f" OR EXISTS (SELECT {elements} WHERE {inner.misfit})"
        listed = f"CASE WHEN {x} IS NOT NULL THEN ARRAY(SELECT {inner.sql} {elements}) END"
        return Reading(pl.List(inner.dtype), listed, misfit)


def scaled(x: str, scale: int, exact: bool) -> Reading:
    """Reads a numeric without a declared scale. NaN is greater than every number."""
    misfit = f"abs({x}) >= 1e{DIGITS - scale} OR scale({x}) {'<>' if exact else '>'} {scale}"
    return Reading(pl.Decimal(DIGITS, scale), f"{x}::text", misfit)


def with_scale(column: Column, largest: Callable[[str], int | None], exact: bool) -> Column:
    """Gives a numeric without a declared scale the `largest` among its cells."""
    x = quoted(column.name)
    if column.readings[0] != scaled(x, 0, exact):
        return column
    scale = min(largest(f"scale({x})") or 0, DIGITS)
    return replace(column, readings=(scaled(x, scale, exact), _as_text(x)))


def _as_text(x: str) -> Reading:
    return Reading(pl.String(), f"{x}::text")


def for_csv(cells: pl.Series) -> pl.Series:
    """A column that Polars writes to a CSV as PostgreSQL reads it."""
    dtype = cells.dtype
    if dtype == pl.Binary:
        return "\\x" + cells.bin.encode("hex")
    if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        lists = cells.cast(pl.List(dtype.inner))
        if (inner := as_text(pl.Series(dtype=dtype.inner))).dtype != dtype.inner:
            lists = lists.list.eval(
                pl.element().map_batches(as_text, inner.dtype, is_elementwise=True)
            )
        escaped = '"' + pl.element().str.replace_all(r'["\\]', r"\$0") + '"'
        return "{" + lists.list.eval(escaped.fill_null("NULL")).list.join(",") + "}"
    if dtype.is_nested():
        return as_json(cells)
    if isinstance(dtype, pl.Datetime | pl.Duration | pl.Time):
        is_fine = dtype == pl.Time or getattr(dtype, "time_unit", None) == "ns"
        if is_fine and (cells.to_physical() % 1000 != 0).any():
            raise InvalidValue(
                f"Column {cells.name!r} has nanoseconds, which PostgreSQL would round away. Cast "
                "it to microseconds, or to text."
            )
    if dtype == pl.Duration:
        return cells.dt.total_microseconds().cast(pl.String) + " microseconds"
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return cells.dt.convert_time_zone("UTC")
    return cells


def as_text(cells: pl.Series) -> pl.Series:
    """Each cell as PostgreSQL reads it."""
    plain = for_csv(cells)
    return plain.dt.to_string("iso") if plain.dtype.is_temporal() else plain.cast(pl.String)
