"""Reads a file of DuckDB. While it is open, DuckDB lets no program write to it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._io.databases._duckdb.connection import OWN, arrow, connect, reporting
from tirai._io.databases.address import Address
from tirai._io.databases.catalogue import (
    Check,
    Column,
    ForeignKey,
    Key,
    Kind,
    Reading,
    Statement,
    Structure,
    Table,
    mentioned,
    quoted,
    table_name,
)
from tirai._io.databases.database import Database

_ROWS = 2**17
_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
# The types that Arrow and Polars hold as they are.
_KINDS: dict[str, Kind] = {
    **dict.fromkeys((*_INTEGERS, *(f"u{name}" for name in _INTEGERS)), "integer"),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), "timestamp"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("list", "array"), "array"),
    "timestamp with time zone": "timestamp",
    "decimal": "decimal",
    "boolean": "boolean",
    "varchar": "text",
    "date": "date",
    **dict.fromkeys(("time", "time_ns"), "time"),
    "interval": "interval",
    "uuid": "uuid",
    "blob": "binary",
    "enum": "enum",
}


class Reader(Database):
    def __init__(self, address: Address, private: bool, exact: bool) -> None:
        assert address.path
        self._failure = f"Cannot read {address}"
        self._connection = connect(address.path, self._failure, read_only=True)
        super().__init__(address, self._connection.close, private, exact)

    @cached_property
    def declared(self) -> dict[str, Table]:
        facts: dict[int, dict[str, dict[str, Any]]] = defaultdict(dict)
        for oid, name, nullable, default, generated in self._ask(
            "SELECT table_oid, column_name, is_nullable, column_default, is_generated "
            f"FROM duckdb_columns() WHERE {OWN}"
        ):
            serial = (default or "").startswith("nextval(")
            given = {"nullable": nullable, "default": default, "generated": generated}
            facts[oid][name] = given | {"serial": serial}
        tables = {}
        for oid, schema, name in self._ask(
            f"SELECT table_oid, schema_name, table_name FROM duckdb_tables() WHERE {OWN} ORDER BY 1"
        ):
            found = self._columns_of(f"FROM {quoted(schema, name)}")
            columns = {each.name: replace(each, **facts[oid][each.name]) for each in found}
            sql_name, known = quoted(schema, name), table_name(schema, name, "main")
            tables[known] = self._with_keys(Table(known, sql_name, sql_name, columns), oid)
        # DuckDB keeps a name as it was typed.
        parents = {name.lower(): table for name, table in tables.items()}

        def as_declared(key: ForeignKey) -> ForeignKey:
            parent = parents[key.parent.lower()]
            return ForeignKey(key.columns, parent.name, _named(key.parent_columns, parent))

        return {
            name: replace(table, foreign_keys=tuple(map(as_declared, table.foreign_keys)))
            for name, table in tables.items()
        }

    @cached_property
    def structure(self) -> Structure:
        """DuckDB itself makes a copy's structure. The statements show what text that gets."""
        listed = (
            f"SELECT '{kind} ' || {kind}_name, concat({sql}, ' -- ' || comment) "
            f"FROM duckdb_{listing}() WHERE {OWN}"
            for kind, listing, sql in (
                ("table", "tables", "sql"),
                ("column", "columns", "''"),
                ("view", "views", "sql"),
                ("index", "indexes", "sql"),
                ("sequence", "sequences", "sql"),
                ("function", "functions", "macro_definition"),
            )
        )
        found = self._ask(" UNION ALL ".join(listed))
        return Structure([Statement(what, sql) for what, sql in found if sql], [])

    def _breaks(self, table: Table, check: Check, rows: pl.DataFrame) -> bool:
        columns = (table.columns[each] for each in check.columns)
        typed = ", ".join(f"{quoted(c.name)}::{c.sql_type} AS {quoted(c.name)}" for c in columns)
        sql = f"SELECT 1 FROM (SELECT {typed} FROM given) WHERE NOT ({check.sql}) LIMIT 1"
        with reporting(self._failure), closing(self._connection.cursor()) as cursor:
            cursor.register("given", rows.to_arrow())
            return bool(cursor.execute(sql).fetchall())

    def _views(self) -> dict[str, str]:
        found = self._ask(
            f"SELECT schema_name, view_name FROM duckdb_views() WHERE {OWN} AND NOT internal"
        )
        return {table_name(schema, name, "main"): quoted(schema, name) for schema, name in found}

    def _columns_of(self, query: str) -> list[Column]:
        with reporting(self._failure), closing(self._connection.cursor()) as cursor:
            if len(cursor.extract_statements(query)) != 1:
                raise InvalidValue(f"{self._failure}: a query must be one SELECT.")
            found = cursor.sql(query)
            return [
                Column(
                    *(name, str(sql_type), str(sql_type).lower()),
                    "json" if str(sql_type) == "JSON" else _KINDS.get(sql_type.id, "other"),
                    tuple(self._readings(cursor, quoted(name), sql_type)),
                )
                for name, sql_type in zip(found.columns, found.types, strict=True)
            ]

    def _readings(self, cursor: Any, x: str, sql_type: Any) -> Iterator[Reading]:
        if sql_type.id in ("hugeint", "uhugeint"):
            yield Reading(
                pl.Int128() if sql_type.id == "hugeint" else pl.UInt128(), f"{x}::VARCHAR"
            )
        elif sql_type.id == "enum":
            yield Reading(pl.Enum(dict(sql_type.children)["values"]), f"{x}::VARCHAR")
        elif sql_type.id == "interval" and not self.exact:
            misfit = f"abs(epoch({x})) > 9e12"
            if not self.private:
                misfit += f" OR month({x}) <> 0 OR year({x}) <> 0"
            yield Reading(pl.Duration("us"), f"epoch_us({x})", misfit)
        elif _is_plain(sql_type):
            typed = cursor.sql(f"SELECT NULL::{sql_type} AS x LIMIT 0").to_arrow_table()
            dtype = pl.Series(typed["x"]).dtype
            if isinstance(dtype, pl.Datetime) and dtype.time_zone:
                dtype = pl.Datetime("us", "UTC")
            yield self._within_range(x, dtype, str(sql_type))
        yield Reading(pl.String(), f"{x}::VARCHAR")

    def _within_range(self, x: str, dtype: pl.DataType, sql_type: str) -> Reading:
        """Dates can be infinite, and a time can be 24:00."""
        if dtype == pl.Time:
            return Reading(dtype, x, f"{x} = '24:00:00'")
        if not dtype.is_temporal():
            return Reading(dtype, x)
        years = ("1678", "2261") if sql_type == "TIMESTAMP_NS" else ("0001", "9999")
        zone = "+00" if getattr(dtype, "time_zone", None) else ""
        first = f"'{years[0]}-01-01 00:00:00{zone}'::{sql_type}"
        fraction = "" if sql_type in ("TIMESTAMP_S", "TIMESTAMP_MS") else ".999999"
        last = f"'{years[1]}-12-31 23:59:59{fraction}{zone}'::{sql_type}"
        if self.exact:
            return Reading(dtype, x, f"{x} NOT BETWEEN {first} AND {last}")
        ends_at = f"WHEN {x} > {last} THEN {last} WHEN {x} < {first} THEN {first}"
        return Reading(dtype, f"CASE {ends_at} ELSE {x} END")

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._ask(sql, on_rows=True)

    def _fetch(self, sql: str, columns: Sequence[Column]) -> Iterator[Sequence[pl.Series]]:
        with reporting(self._failure, on_rows=True), closing(self._connection.cursor()) as cursor:
            for batch in cursor.sql(sql).to_arrow_reader(_ROWS):
                yield [pl.Series(arrow.chunked_array([each])) for each in batch.columns]

    def _sampled(self, table: Table, most: int, height: int) -> str:
        return f"{table.rows_from} WHERE hash(rowid) % {height} < {most + most // 20}"

    def _ask(self, sql: str, *values: object, on_rows: bool = False) -> list[Any]:
        with (
            reporting(self._failure, on_rows=on_rows),
            closing(self._connection.cursor()) as cursor,
        ):
            return list(cursor.execute(sql, values).fetchall())

    def _with_keys(self, table: Table, oid: int) -> Table:
        primary: Key = ()
        foreign, unique, distinct, checks = [], [], list[Key](), []
        for schema, kind, name, sql, names, parent, referred in self._ask(
            "SELECT schema_name, constraint_type, constraint_name, expression, "
            "constraint_column_names, referenced_table, referenced_column_names "
            f"FROM duckdb_constraints() WHERE {OWN} AND table_oid = ?",
            oid,
        ):
            key = _named(names, table)
            if kind == "PRIMARY KEY":
                primary = key
            elif kind == "UNIQUE":
                unique.append(key)
            elif kind == "CHECK":
                checks.append(Check(name, sql, key))
            elif kind == "FOREIGN KEY":
                foreign.append(ForeignKey(key, table_name(schema, parent, "main"), tuple(referred)))
        for (listed,) in self._ask(
            f"SELECT expressions FROM duckdb_indexes() WHERE {OWN} AND table_oid = ? AND is_unique",
            oid,
        ):
            [(parts,)] = self._ask("SELECT ?::VARCHAR[]", listed)
            key = mentioned(", ".join(parts), table.columns)
            (distinct if any(part.startswith("(") for part in parts) else unique).append(key)
        keys = (primary, tuple(foreign), tuple(unique), tuple(distinct), tuple(checks))
        return Table(table.name, table.sql_name, table.rows_from, table.columns, *keys)


def _named(names: Sequence[str], table: Table) -> Key:
    known = {name.lower(): name for name in table.columns}
    return tuple(dict.fromkeys(known[name.lower()] for name in names))


def _is_plain(sql_type: Any) -> bool:
    """Whether Polars holds it, and all that is nested in it."""
    if sql_type.id in ("list", "array", "struct", "map"):
        inner = (each for _, each in sql_type.children if not isinstance(each, int))
        return all(map(_is_plain, inner))
    return sql_type.id in _KINDS and sql_type.id not in ("interval", "hugeint", "uhugeint")
