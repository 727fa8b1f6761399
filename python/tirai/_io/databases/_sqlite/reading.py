"""Reads a file of SQLite within one transaction."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import polars as pl

from tirai._io.databases._sqlite.columns import column_of, kind_held, stored
from tirai._io.databases._sqlite.connection import connect, reporting
from tirai._io.databases.address import Address
from tirai._io.databases.catalogue import (
    Check,
    Column,
    ForeignKey,
    Key,
    Statement,
    Structure,
    Table,
    literal,
    mentioned,
    quoted,
    tokens,
    unquoted,
)
from tirai._io.databases.database import Database

# Python holds the cells of a batch as objects. The first is small, as its rows may be large.
_FIRST_ROWS, _CELLS, _BYTES = 2**8, 2**18, 2**24
# A full-text index of another table's rows, or of none, has no rows of its own.
_INDEX_ONLY = re.compile(r"(?is)\busing\s+(?:fts\d.*\bcontent\s*=\s*(\S{2})|fts\w*(?:vocab|aux))")


class Reader(Database):
    def __init__(self, address: Address, private: bool, exact: bool) -> None:
        assert address.path
        self._failure = f"Cannot read {address}"
        with reporting(self._failure):
            self._connection = connect(address.path, "ro")
        super().__init__(address, self._connection.close, private, exact)
        self._turn = threading.Lock()
        # The snapshot is taken at the first read of a transaction.
        self._ask("BEGIN")
        self._objects = self._ask(
            "SELECT m.type, m.name, m.sql FROM sqlite_schema m "
            "WHERE m.sql NOT NULL AND m.name NOT LIKE 'sqlite\\_%' ESCAPE '\\' AND m.tbl_name "
            "NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow') ORDER BY m.rowid"
        )

    @cached_property
    def declared(self) -> dict[str, Table]:
        tables = {
            name: self._table(name, sql)
            for kind, name, sql in self._objects
            if kind == "table" and not _INDEX_ONLY.search(sql)
        }
        return {
            name: replace(table, foreign_keys=tuple(self._foreign_keys(table, tables)))
            for name, table in tables.items()
        }

    @cached_property
    def structure(self) -> Structure:
        statements, left_out = [], []
        for kind, name, sql in self._objects:
            statements.append(Statement(f"{kind} {name}", sql, late=kind != "table"))
            if kind == "table" and (index := _INDEX_ONLY.search(sql)) and index[1]:
                if index[1] in ("''", '""'):
                    left_out.append(f"the words of the full-text index {name}")
                else:
                    fill = f"INSERT INTO {quoted(name)}({quoted(name)}) VALUES ('rebuild')"
                    statements.append(Statement(f"full-text index {name}", fill, late=True))
        if self._ask("SELECT 1 FROM sqlite_schema WHERE name = 'sqlite_sequence'"):
            for name, position in self._ask("SELECT name, CAST(seq AS INT) FROM sqlite_sequence"):
                if name in self.declared:
                    start = f"INSERT INTO sqlite_sequence VALUES ({literal(name)}, {position or 0})"
                    statements.append(Statement(f"sequence of {name}", start))
        [(version,)] = self._ask("PRAGMA user_version")
        statements.append(Statement("version", f"PRAGMA user_version = {version:d}"))
        return Structure(statements, left_out)

    def _breaks(self, table: Table, check: Check, rows: pl.DataFrame) -> bool:
        columns = [table.columns[name] for name in check.columns]
        declared = (f"{quoted(c.name)} {c.sql_type and literal(c.sql_type)}" for c in columns)
        cells = zip(*map(stored, rows, columns), strict=True)
        with reporting(self._failure), closing(sqlite3.connect(":memory:")) as trial:
            trial.execute(f"CREATE TABLE {table.sql_name} ({', '.join(declared)})")
            places = ", ".join("?" * len(columns))
            trial.executemany(f"INSERT INTO {table.sql_name} VALUES ({places})", cells)
            sql = f"SELECT 1 FROM {table.sql_name} WHERE NOT ({check.sql}\n) LIMIT 1"
            return trial.execute(sql).fetchone() is not None

    def has_orphans(self, name: str) -> bool:
        """SQLite checks foreign keys only for a program that asks it to."""
        return bool(self._ask("SELECT 1 FROM pragma_foreign_key_check(?) LIMIT 1", name))

    def _views(self) -> dict[str, str]:
        return {name: quoted(name) for kind, name, _ in self._objects if kind in ("view", "table")}

    def _columns_of(self, query: str) -> list[Column]:
        # Only a view tells the declared types of a query's columns.
        self._ask("DROP VIEW IF EXISTS temp.tirai_query")
        self._ask(f"CREATE TEMP VIEW tirai_query AS {query}")
        found = self._ask("SELECT name, type FROM pragma_table_info('tirai_query', 'temp')")
        # It calls a column without a type BLOB.
        return [
            column_of(name, "" if declared == "BLOB" else declared, self.private, self.exact)
            for name, declared in found
        ]

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with reporting(self._failure, on_rows=True):
            return self._connection.execute(sql).fetchall()

    def _fetch(self, sql: str, columns: Sequence[Column]) -> Iterator[Sequence[pl.Series]]:
        schema = {str(at): _as_fetched(column.dtype) for at, column in enumerate(columns)}
        with reporting(self._failure, on_rows=True):
            cursor, size = self._connection.execute(sql), _FIRST_ROWS
            while rows := self._next_rows(cursor, size):
                batch = pl.DataFrame(rows, schema, orient="row")
                fitting = _BYTES * len(rows) // (int(batch.estimated_size()) + 1)
                size = max(min(_CELLS // len(columns), fitting), 1)
                yield batch.get_columns()

    def _next_rows(self, cursor: sqlite3.Cursor, size: int) -> list[Any]:
        """A private cell that is not UTF-8 must not raise."""
        with self._turn:
            self._connection.text_factory = _decode_anything if self.private else str
            try:
                return cursor.fetchmany(size)
            finally:
                self._connection.text_factory = str

    def _sampled(self, table: Table, most: int, height: int) -> str:
        names = ", ".join(map(quoted, table.columns))
        if table.rows_from.endswith("NOT INDEXED"):
            # A hash of the rowid, so that no rhythm in the rows can meet that of the sample.
            mixed = "(abs(_rowid_ % 2147483647) * 1327217885 % 2147483647)"
            return f"{table.rows_from} WHERE {mixed} < {2**31 * 1.05 * most // height:.0f}"
        numbered = f"SELECT {names}, row_number() OVER () AS tirai_row FROM {table.rows_from}"
        return f"({numbered}) WHERE tirai_row % {height // most} = 0"

    def _settle(self, table: Table) -> Table:
        table = super()._settle(table)
        columns = {name: replace(c, kind=kind_held(c)) for name, c in table.columns.items()}
        return replace(table, columns=columns)

    def _ask(self, sql: str, *values: object) -> list[Any]:
        """For the catalogue."""
        with reporting(self._failure):
            return self._connection.execute(sql, values).fetchall()

    def _table(self, name: str, sql: str) -> Table:
        found = self._ask(
            'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?) '
            "WHERE hidden <> 1",
            name,
        )
        key = tuple(row[0] for row in sorted(found, key=lambda row: row[4]) if row[4])
        [(kind, without_rowid)] = self._ask("SELECT type, wr FROM pragma_table_list(?)", name)
        columns = {}
        for column, declared, required, default, in_key, hidden in found:
            is_rowid = key == (column,) and declared.upper() == "INTEGER" and not without_rowid
            columns[column] = column_of(
                *(column, declared, self.private, self.exact),
                nullable=not (required or in_key),
                default=default,
                generated=bool(hidden),
                serial=is_rowid,
            )
        # An index that covers some columns would give them in another order than the rest.
        rows_from = f"{quoted(name)} NOT INDEXED" if kind == "table" else quoted(name)
        if without_rowid:
            rows_from = f"(SELECT * FROM {quoted(name)} ORDER BY {', '.join(map(quoted, key))})"
        unique, distinct = self._unique(name, list(columns))
        checks = tuple(_checks(sql, list(columns)))
        return Table(name, quoted(name), rows_from, columns, key, (), unique, distinct, checks)

    def _unique(self, table: str, columns: list[str]) -> tuple[tuple[Key, ...], tuple[Key, ...]]:
        unique, distinct = list[Key](), list[Key]()
        for index, partial in self._ask(
            "SELECT name, partial FROM pragma_index_list(?) WHERE \"unique\" AND origin <> 'pk'",
            table,
        ):
            key = tuple(row[0] for row in self._ask("SELECT name FROM pragma_index_info(?)", index))
            if None in key:
                sql = next(sql for _, name, sql in self._objects if name == index)
                distinct.append(mentioned(next(_brackets(sql))[1], columns))
            else:
                (distinct if partial else unique).append(key)
        return tuple(unique), tuple(distinct)

    def _foreign_keys(self, table: Table, tables: dict[str, Table]) -> Iterator[ForeignKey]:
        """SQLite keeps the names as they were typed, and allows a parent that does not exist."""
        found = self._ask(
            'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) '
            "ORDER BY id DESC, seq",
            table.name,
        )
        for (_, written), rows in groupby(found, lambda row: row[:2]):
            _, _, own, theirs = zip(*rows, strict=True)
            for parent in (t for t in tables.values() if t.name.lower() == written.lower()):
                known = {name.lower(): name for name in parent.columns}
                referred = tuple(known[n.lower()] for n in theirs if n and n.lower() in known)
                referred = referred if any(theirs) else parent.primary_key
                if len(referred) == len(own):
                    yield ForeignKey(own, parent.name, referred)


def _decode_anything(cell: bytes) -> str:
    return cell.decode(errors="replace")


def _as_fetched(dtype: pl.DataType) -> pl.DataType:
    if dtype.is_temporal() or dtype.is_decimal():
        return pl.String()
    return pl.Int64() if dtype == pl.Boolean else dtype


def _brackets(sql: str) -> Iterator[tuple[list[str], str]]:
    """What stands in each pair of brackets, from the first to open, with three tokens before it."""
    found = list(tokens(sql))
    for at, opening in enumerate(found):
        if opening[0] == "(":
            depth = 0
            for closing_one in found[at:]:
                depth += {"(": 1, ")": -1}.get(closing_one[0], 0)
                if not depth:
                    before = [token[0] for token in found[max(at - 3, 0) : at]]
                    yield before, sql[opening.end() : closing_one.start()]
                    break


def _checks(sql: str, columns: list[str]) -> Iterator[Check]:
    """SQLite lists no checks, so they are read from the statement that made the table."""
    for before, inside in _brackets(sql):
        if before[-1].upper() == "CHECK":
            is_named = before[0].upper() == "CONSTRAINT"
            name = unquoted(before[1]) if is_named else inside.strip()
            yield Check(name, inside, mentioned(inside, columns))
