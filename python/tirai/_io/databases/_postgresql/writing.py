"""Writes to PostgreSQL, in one transaction on one connection."""

import io
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import polars as pl

from tirai._base.errors import FileError, InvalidValue
from tirai._engine.sizes import in_order
from tirai._io.databases._postgresql.catalogue import RELATIONS
from tirai._io.databases._postgresql.columns import for_csv
from tirai._io.databases._postgresql.connection import (
    SETTINGS,
    connect,
    fault,
    psycopg,
    reporting,
    script,
    setting,
)
from tirai._io.databases.address import Address
from tirai._io.databases.catalogue import Column, Statement, Table, literal, quoted, split_name
from tirai._io.databases.database import Database
from tirai._io.databases.draft import Draft, refuse_others_tables, refuse_source

# The comment on the row type of each table and view that tirai wrote. Unlike a comment on the table
# it is not the user's, and a dump leaves it out. On one table of a copy, a JSON list of the copy's
# other objects follows. Users' databases carry it, so it must stay as it is.
_MARK = "Written by tirai 1."
_OWN = f"""
    SELECT type, identity, coalesce(obj_description(reltype, 'pg_type'), '')
    FROM ({RELATIONS}) AS relations, pg_identify_object('pg_class'::regclass, oid, 0)"""
_OTHER_OBJECTS = f"""
    WITH {script("objects")}
    SELECT type, identity, obj_description(oid, class::name) FROM objects
    WHERE type ~ '^(type|sequence|function|procedure|aggregate|collation|text search)'"""
_FOR_LOADING = {
    "check_function_bodies": "off",
    "maintenance_work_mem": "256MB",
    "work_mem": "64MB",
    "client_min_messages": "error",
}
_TYPES: dict[object, str] = {
    **dict.fromkeys((pl.Int8, pl.UInt8, pl.Int16), "smallint"),
    **dict.fromkeys((pl.UInt16, pl.Int32), "integer"),
    **dict.fromkeys((pl.UInt32, pl.Int64), "bigint"),
    **dict.fromkeys((pl.Int128, pl.UInt128), "numeric"),
    pl.UInt64: "numeric(20, 0)",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.Boolean: "boolean",
    pl.Binary: "bytea",
    pl.Date: "date",
    pl.Time: "time",
    pl.Duration: "interval",
}
# The SQLSTATEs of a statement that may only need another to run first, and an exception to them.
_LACKING, _FORBIDDEN = ("42", "3F", "55000"), "42501"
# In bytes. PostgreSQL cuts a longer name short without an error.
_LONGEST_NAME = 63


class Writer(Draft):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._failure = f"Cannot write {address}"
        self._connection = connect(address, self._failure)
        self._waiting: list[Statement] = []

    @classmethod
    def check(cls, address: Address, sources: Sequence[Address]) -> None:
        target = cls(address)
        with closing(target._connection):
            if any(map(target._is, {str(each): each for each in sources}.values())):
                raise refuse_source(address)
            if target._ask("SHOW transaction_read_only") == [("on",)]:
                raise InvalidValue(f"{address} is read-only. Write to another database.")
            target._own_relations()

    @classmethod
    def require_fit(cls, address: Address, name: str, schema: pl.Schema) -> None:
        """The table is made without rows in a transaction that is never committed."""
        trial = cls(address)
        with closing(trial._connection):
            trial._ask("BEGIN")
            trial._ask(setting(SETTINGS))
            trial.add(name, schema, [])

    @classmethod
    @contextmanager
    def begin(cls, address: Address, alone: bool) -> Iterator[Draft]:
        draft = cls(address)
        # The server rolls back a transaction whose connection ends, however that comes about.
        with closing(draft._connection):
            draft._ask("BEGIN ISOLATION LEVEL READ COMMITTED")
            draft._ask(setting(SETTINGS | _FOR_LOADING))
            draft._ask("SELECT pg_advisory_xact_lock(%s)", zlib.crc32(b"tirai"))
            relations = draft._own_relations()
            if alone:
                draft._clear(relations)
            yield draft
            # After an error that the caller caught, COMMIT would roll back and report nothing.
            draft._ask("SELECT 1")
            try:
                draft._ask("COMMIT")
            except FileError as error:
                raise FileError(f"{error} It has either all that was written, or none.") from None

    def _create(self, original: Database) -> None:
        statements = original.structure.statements
        self._drop_objects({statement.what for statement in statements})
        early = [statement for statement in statements if not statement.late]
        failures = self._make(early)
        if any(statement.what.startswith("table ") for statement in failures):
            # A view may just be waiting for a primary key.
            raise self._first_fault({s: e for s, e in failures.items() if s.what[:5] != "view "})
        self._waiting = [*failures, *(statement for statement in statements if statement.late)]

    def _complete(self, original: Database) -> None:
        if failures := self._make(self._waiting):
            raise self._first_fault(failures)
        made = {statement.what for statement in original.structure.statements}
        objects = (f"{kind} {name}" for kind, name, _ in self._ask(_OTHER_OBJECTS))
        others = json.dumps([what for what in objects if what in made])
        named = (name for kind, name, _ in self._ask(_OWN) if f"{kind} {name}" in made)
        for at, name in enumerate(named):
            self._mark(name, "" if at else others)

    def _insert(self, table: Table, batches: Iterator[pl.DataFrame]) -> None:
        names = ", ".join(quoted(column.name) for column in table.loaded)
        # Rows of a table that is new in this transaction need no later visit by VACUUM.
        freeze = table.rows_from.startswith("ONLY ")
        sql = f"COPY {table.sql_name} ({names}) FROM STDIN (FORMAT csv, FREEZE {freeze})"
        with (
            reporting(f"Cannot write {table.name!r} to {self.address}", on_rows=True),
            self._connection.cursor().copy(sql) as copy,
        ):
            # One thread sends a batch while this one makes the next.
            for _ in in_order((partial(copy.write, _csv(batch)) for batch in batches), threads=1):
                pass

    def _add(self, name: str, schema: pl.Schema, batches: Iterator[pl.DataFrame]) -> None:
        place = split_name(name, "public")
        for long in (each for each in (*place, *schema) if len(each.encode()) > _LONGEST_NAME):
            raise InvalidValue(f"PostgreSQL's names have up to 63 bytes. Shorten {long!r}.")
        table = quoted(*place)
        if not self._ask("SELECT FROM pg_namespace WHERE nspname = %s", place[0]):
            self._ask(f"CREATE SCHEMA {quoted(place[0])}")
        self._ask(f"DROP TABLE IF EXISTS {table}")
        types = {each: self._type(dtype, *place, each) for each, dtype in schema.items()}
        self._ask(f"CREATE TABLE {table} ({', '.join(f'{quoted(n)} {types[n]}' for n in types)})")
        self._mark(table)
        columns = {each: Column(each, sql, sql, "other", ()) for each, sql in types.items()}
        self._insert(Table(name, table, f"ONLY {table}", columns), batches)

    def _retype(self, name: str, column: Column) -> None:
        table, x = quoted(*split_name(name, "public")), quoted(column.name)
        for wanted in [
            column.base_type,
            *{"uuid": ["uuid"], "json": ["json"]}.get(column.kind, []),
        ]:
            with suppress(InvalidValue), reporting(self._failure), self._connection.transaction():
                [(sql,)] = self._ask("SELECT format_type(%s::text::regtype, -1)", wanted)
                changed = f"{x}::{sql}::text IS DISTINCT FROM {x}::text"
                if not self._ask(f"SELECT FROM {table} WHERE {changed} LIMIT 1"):
                    self._ask(f"ALTER TABLE {table} ALTER {x} TYPE {sql} USING {x}::{sql}")
                    return

    def _type(self, dtype: Any, schema: str, table: str, column: str) -> str:
        if isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
            return f"{self._type(dtype.inner, schema, table, column)}[]"
        if isinstance(dtype, pl.Decimal):
            return f"numeric({dtype.precision}, {dtype.scale})"
        if isinstance(dtype, pl.Datetime):
            return "timestamptz" if dtype.time_zone else "timestamp"
        if isinstance(dtype, pl.Enum):
            name, labels = f"{table}_{column}_enum", dtype.categories.to_list()
            if all(len(each.encode()) <= _LONGEST_NAME for each in (name, *labels)):
                enum = quoted(schema, name)
                self._ask(f"DROP TYPE IF EXISTS {enum}")
                self._ask(f"CREATE TYPE {enum} AS ENUM ({', '.join(map(literal, labels))})")
                self._mark(enum)
                return enum
        return "jsonb" if dtype.is_nested() else _TYPES.get(dtype.base_type(), "text")

    def _make(self, statements: Iterable[Statement]) -> dict[Statement, Any]:
        """Runs them in order, and again those that lacked another. Gives the ones that still do."""
        failures: dict[Statement, Any] = dict.fromkeys(statements)
        while True:
            tried, failures = failures, {}
            for statement in tried:
                try:
                    self._connection.execute(f"SAVEPOINT s; {statement.sql}\n; RELEASE s")
                except psycopg.Error as error:
                    state = error.sqlstate or ""
                    if not state.startswith(_LACKING) or state == _FORBIDDEN:
                        raise self._first_fault({statement: error}) from None
                    failures[statement] = error
                    self._ask("ROLLBACK TO s; RELEASE s")
            if len(failures) in (0, len(tried)):
                return failures

    def _first_fault(self, failures: dict[Statement, Any]) -> Exception:
        statement, error = next(iter(failures.items()))
        on_rows = statement.late and not (error.sqlstate or "").startswith("42")
        return fault(f"Cannot make the {statement.what} in {self.address}", error, on_rows)

    def _is(self, source: Address) -> bool:
        """Whether both are one database. A standby counts as the server that it follows."""
        identity = "SELECT oid, {} FROM pg_database WHERE datname = current_database()"
        other = Writer(source)
        with closing(other._connection):
            server = "extract(epoch FROM pg_postmaster_start_time())"
            if other._ask("SELECT pg_is_in_recovery()") == [(True,)]:
                server = "(pg_control_system()).system_identifier"
            return other._ask(identity.format(server)) == self._ask(identity.format(server))

    def _own_relations(self) -> list[Any]:
        found = self._ask(_OWN)
        others = [name for _, name, mark in found if not mark.startswith(_MARK)]
        refuse_others_tables(self.address, [name.removeprefix("public.") for name in others])
        return found

    def _clear(self, relations: list[Any]) -> None:
        recorded = set()
        for kind, name, mark in relations:
            self._ask(f"DROP {kind} IF EXISTS {name} CASCADE")
            with suppress(ValueError, TypeError):
                recorded.update(json.loads(mark.removeprefix(_MARK)))
        self._drop_objects(recorded)

    def _drop_objects(self, named: set[str]) -> None:
        """Drops the types, functions and sequences that are `named`, or have tirai's mark."""
        for kind, name, comment in self._ask(_OTHER_OBJECTS):
            if f"{kind} {name}" in named or comment == _MARK:
                self._ask(f"DROP {kind} IF EXISTS {name} CASCADE")

    def _mark(self, name: str, more: str = "") -> None:
        self._ask(f"COMMENT ON TYPE {name} IS {literal(_MARK + more)}")

    def _ask(self, sql: str, *values: object) -> list[Any]:
        with reporting(self._failure):
            done = self._connection.execute(sql, values or None)
            return list(done) if done.description is not None else []


def _csv(batch: pl.DataFrame) -> memoryview:
    """All text is quoted, so that none is taken for null or for the end of the rows."""
    file = io.BytesIO()
    plain = pl.DataFrame({str(at): for_csv(cells) for at, cells in enumerate(batch)})
    plain.write_csv(file, include_header=False, quote_style="non_numeric")
    return file.getbuffer()
