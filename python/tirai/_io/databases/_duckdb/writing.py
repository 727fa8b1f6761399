"""Writes a file of DuckDB out of sight, and then puts it in place."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.files import replacing
from tirai._io.databases._duckdb.connection import OWN, connect, reporting
from tirai._io.databases.address import Address
from tirai._io.databases.catalogue import Column, Table, literal, quoted, split_name
from tirai._io.databases.database import Database
from tirai._io.databases.draft import Draft, refuse_others_tables

# A macro of this name lists the tables and views that tirai wrote, by a digest of the statement
# that made each. Users' files carry it, so it must stay as it is.
_MARK = "written_by_tirai_1"
_RELATIONS = f"""
    SELECT table_name, md5(sql) FROM duckdb_tables() WHERE {OWN}
    UNION ALL SELECT view_name, md5(sql) FROM duckdb_views() WHERE {OWN} AND NOT internal"""
_HUGE: dict[object, str] = {pl.Int128: "HUGEINT", pl.UInt128: "UHUGEINT"}


class Writer(Draft):
    def __init__(self, address: Address, path: Path) -> None:
        super().__init__(address)
        self._failure, self._path = f"Cannot write {address}", path
        self._connection = connect(path, self._failure, read_only=False)

    @classmethod
    def check(cls, address: Address, sources: Sequence[Address]) -> None:
        assert address.path
        if address.path.exists():
            failure = f"Cannot write {address}"
            with closing(connect(address.path, failure, read_only=True)) as file:
                _require_own(address, file)

    @classmethod
    @contextmanager
    def begin(cls, address: Address, alone: bool) -> Iterator[Draft]:
        assert address.path
        with ExitStack() as stack:
            if existed := address.path.exists():
                # It stays locked until it is replaced, and must leave no log for the new file.
                old = cls(address, address.path)
                _require_own(address, stack.enter_context(closing(old._connection)))
                old._ask("CHECKPOINT")
            path = stack.enter_context(replacing(address.path))
            path.unlink()  # DuckDB does not take an empty file for a new one.
            if existed and not alone:
                shutil.copyfile(address.path, path)
            draft = cls(address, path)
            stack.enter_context(closing(draft._connection))
            yield draft
            digests = ", ".join(literal(digest) for _, digest in draft._ask(_RELATIONS))
            draft._ask(f"CREATE OR REPLACE MACRO {_MARK}() AS [{digests}]; CHECKPOINT")

    def _create(self, original: Database) -> None:
        """DuckDB cannot add a foreign key later, so the rows wait in a file without keys."""
        [(own,)] = self._ask("SELECT current_database()")
        self._ask(f"ATTACH {literal(str(original.address.path))} AS tirai_source (READ_ONLY)")
        self._ask(f"COPY FROM DATABASE tirai_source TO {quoted(own)} (SCHEMA)")
        self._ask("DETACH tirai_source")
        self._ask(f"ATTACH {literal(str(self._path.with_name('waiting.duckdb')))} AS tirai_rows")
        for table in original.declared.values():
            columns = ", ".join(quoted(column.name) for column in table.loaded)
            empty = f"SELECT {columns} FROM {table.sql_name} LIMIT 0"
            self._ask(f"CREATE TABLE {_waiting(table)} AS {empty}")

    def _complete(self, original: Database) -> None:
        for table in original.tables.values():
            self._move(table)
            for column in table.columns.values():
                found = re.fullmatch(r"nextval\(('(?:[^']|'')*')\)", column.default or "")
                if found and column.kind == "integer":
                    self._advance(
                        found[1], f"(SELECT max({quoted(column.name)}) FROM {table.sql_name})"
                    )

    def _move(self, table: Table) -> None:
        """A row may refer only to one that an earlier statement added, so parents go first."""
        names = ", ".join(quoted(column.name) for column in table.loaded)
        insert = f"INSERT INTO {table.sql_name} ({names}) FROM {_waiting(table)} AS child"
        ready = []
        for key in (key for key in table.foreign_keys if key.parent == table.name):
            pairs = list(
                zip(map(quoted, key.columns), map(quoted, key.parent_columns), strict=True)
            )
            unset = " OR ".join(f"child.{own} IS NULL" for own, _ in pairs)
            same = " AND ".join(f"child.{own} = parent.{theirs}" for own, theirs in pairs)
            ready.append(f"({unset} OR EXISTS (FROM {table.sql_name} AS parent WHERE {same}))")
        with reporting(f"Cannot write {table.name!r} to {self.address}", on_rows=True):
            while ready:
                chosen = f"SELECT rowid AS id FROM {_waiting(table)} AS child"
                chosen += f" WHERE {' AND '.join(ready)}"
                self._connection.execute(f"CREATE OR REPLACE TABLE tirai_rows.ready AS {chosen}")
                these = "WHERE rowid IN (FROM tirai_rows.ready)"
                if self._connection.execute(f"{insert} {these}").fetchall() == [(0,)]:
                    break
                self._connection.execute(f"DELETE FROM {_waiting(table)} {these}")
            self._connection.execute(insert)

    def _advance(self, sequence: str, largest: str) -> None:
        [(top, following)] = self._ask(f"SELECT {largest}, nextval({sequence})")
        self._ask(f"SELECT setval({sequence}, {max((top or 0) + 1, following):d}, false)")

    def _insert(self, table: Table, batches: Iterator[pl.DataFrame]) -> None:
        self._append(table.name, _waiting(table), batches)

    def _add(self, name: str, schema: pl.Schema, batches: Iterator[pl.DataFrame]) -> None:
        place = split_name(name, "main")
        with reporting(self._failure):
            types = self._connection.from_arrow(_to_arrow(pl.DataFrame(schema=schema))).types
        declared = ", ".join(
            f"{quoted(column)} {_declared(dtype, str(usual))}"
            for (column, dtype), usual in zip(schema.items(), types, strict=True)
        )
        self._ask(f"CREATE SCHEMA IF NOT EXISTS {quoted(place[0])}")
        self._ask(f"CREATE OR REPLACE TABLE {quoted(*place)} ({declared})")
        self._append(name, quoted(*place), batches)

    def _retype(self, name: str, column: Column) -> None:
        table, x = quoted(*split_name(name, "main")), quoted(column.name)
        listed = {"uuid[]": "UUID[]"}.get(column.base_type)
        if sql := {"uuid": "UUID", "json": "JSON"}.get(column.kind, listed):
            changed = f"TRY_CAST({x} AS {sql})::VARCHAR IS DISTINCT FROM {x}::VARCHAR"
            with suppress(InvalidValue):
                if not self._ask(f"SELECT 1 FROM {table} WHERE {changed} LIMIT 1"):
                    self._ask(f"ALTER TABLE {table} ALTER {x} TYPE {sql}")

    def _append(self, name: str, table: str, batches: Iterator[pl.DataFrame]) -> None:
        for batch in batches:
            with reporting(f"Cannot write {name!r} to {self.address}", on_rows=True):
                self._connection.register("tirai_batch", _to_arrow(batch))
                self._connection.execute(f"INSERT INTO {table} FROM tirai_batch")

    def _ask(self, sql: str) -> list[Any]:
        with reporting(self._failure):
            return list(self._connection.execute(sql).fetchall())


def _require_own(address: Address, connection: Any) -> None:
    with reporting(f"Cannot write {address}"):
        marks = f"SELECT macro_definition FROM duckdb_functions() WHERE {OWN} AND function_name = ?"
        listed = str(connection.execute(marks, [_MARK]).fetchall())
        found = connection.execute(_RELATIONS).fetchall()
    refuse_others_tables(address, [name for name, digest in found if digest not in listed])


def _waiting(table: Table) -> str:
    return f"tirai_rows.{quoted(f'rows of {table.name}')}"


def _declared(dtype: pl.DataType, usual: str) -> str:
    if isinstance(dtype, pl.Enum) and len(dtype.categories):
        return f"ENUM({', '.join(map(literal, dtype.categories))})"
    return _HUGE.get(dtype.base_type(), usual)


def _to_arrow(batch: pl.DataFrame) -> Any:
    """Arrow has no integers of 128 bits."""
    cells = (each.cast(pl.String) if each.dtype.base_type() in _HUGE else each for each in batch)
    return pl.DataFrame({str(at): each for at, each in enumerate(cells)}).to_arrow()
