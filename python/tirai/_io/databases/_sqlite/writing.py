"""Writes a file of SQLite.

A new file is written out of sight. One that exists is changed in one transaction, and never
replaced, since another program may have it open or have left a journal beside it.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import polars as pl

from tirai._base.errors import FileError, InvalidValue
from tirai._base.files import replacing
from tirai._columns.frames import frame_from_series
from tirai._io.databases._sqlite.columns import FLOAT_DIGITS, stored
from tirai._io.databases._sqlite.connection import connect, reporting
from tirai._io.databases._sqlite.reading import Reader
from tirai._io.databases.address import Address
from tirai._io.databases.catalogue import Column, Table, quoted
from tirai._io.databases.database import Database
from tirai._io.databases.draft import Draft, as_json, refuse_others_tables

# A type with TEXT in its name keeps SQLite from turning the cells into floats.
_TYPES: dict[object, str] = {
    pl.Boolean: "BOOLEAN",
    pl.Binary: "BLOB",
    pl.Date: "DATE",
    pl.Time: "TIME",
    **dict.fromkeys((pl.UInt64, pl.Int128, pl.UInt128), "DECIMAL TEXT(38, 0)"),
}


class Writer(Draft):
    def __init__(self, address: Address, connection: sqlite3.Connection) -> None:
        super().__init__(address)
        self._connection, self._failure = connection, f"Cannot write {address}"

    @classmethod
    def check(cls, address: Address, sources: Sequence[Address]) -> None:
        assert address.path
        if address.path.exists():
            # Only a connection that may write can roll back the journal of a killed run.
            with reporting(f"Cannot write {address}"), closing(connect(address.path, "rw")) as file:
                cls(address, file)._require_own()

    @classmethod
    @contextmanager
    def begin(cls, address: Address, alone: bool) -> Iterator[Draft]:
        assert address.path
        with ExitStack() as stack:
            is_new = not address.path.exists()
            path = stack.enter_context(replacing(address.path)) if is_new else address.path
            with reporting(f"Cannot write {address}"):
                draft = cls(address, stack.enter_context(closing(connect(path, "rw"))))
            # The rows of an earlier copy are overwritten, and do not stay in free pages.
            draft._run("PRAGMA secure_delete = ON", "PRAGMA foreign_keys = OFF")
            draft._run("PRAGMA cache_size = -65536", "BEGIN IMMEDIATE")
            draft._require_own()
            for name in [name for _, name, _ in draft._relations()] if alone else ():
                draft._drop(name)
            yield draft
            draft._run(f"PRAGMA application_id = {draft._mark()}", "COMMIT")
            if is_new and address.path.exists():
                raise FileError(f"{address} was made by another program meanwhile. Run again.")

    def _create(self, original: Database) -> None:
        self._make(original, late=False)

    def _complete(self, original: Database) -> None:
        assert isinstance(original, Reader)
        self._make(original, late=True)
        for name, table in original.declared.items():
            try:
                sql = "SELECT parent FROM pragma_foreign_key_check(?) LIMIT 1"
                parents = self._connection.execute(sql, [name]).fetchall()
            except sqlite3.OperationalError:
                continue  # The key refers to no unique columns, so SQLite cannot check it.
            if parents and not original.has_orphans(name):
                raise InvalidValue(
                    f"{self._failure}: a row of {table.name!r} breaks its foreign key to "
                    f"{parents[0][0]!r}."
                )

    def _insert(self, table: Table, batches: Iterator[pl.DataFrame]) -> None:
        names = ", ".join(quoted(column.name) for column in table.loaded)
        # A table may say that a conflict is to be ignored, which would lose the row.
        places = ", ".join("?" * len(table.loaded))
        sql = f"INSERT OR ABORT INTO {table.sql_name} ({names}) VALUES ({places})"
        for batch in batches:
            with reporting(f"Cannot write {table.name!r} to {self.address}", on_rows=True):
                cells = map(stored, batch, table.loaded)
                self._connection.executemany(sql, zip(*cells, strict=True))

    def _add(self, name: str, schema: pl.Schema, batches: Iterator[pl.DataFrame]) -> None:
        types = {column: self._type(dtype) for column, dtype in schema.items()}
        declared = ", ".join(f"{quoted(column)} {sql}" for column, sql in types.items())
        self._drop(name)
        self._run(f"CREATE TABLE {quoted(name)} ({declared})")
        columns = {each: Column(each, sql, sql, "other", ()) for each, sql in types.items()}
        flat = (
            frame_from_series(as_json(each) if each.dtype.is_nested() else each for each in batch)
            for batch in batches
        )
        self._insert(Table(name, quoted(name), quoted(name), columns), flat)

    def _retype(self, name: str, column: Column) -> None:
        """SQLite stores all such types as text."""

    @staticmethod
    def _type(dtype: pl.DataType) -> str:
        if dtype.base_type() in _TYPES:
            return _TYPES[dtype.base_type()]
        if isinstance(dtype, pl.Decimal):
            words = "DECIMAL" if dtype.precision <= FLOAT_DIGITS else "DECIMAL TEXT"
            return f"{words}({dtype.precision}, {dtype.scale})"
        if isinstance(dtype, pl.Datetime):
            return "TIMESTAMPTZ" if dtype.time_zone else "TIMESTAMP"
        if dtype.is_numeric():
            return "INTEGER" if dtype.is_integer() else "REAL"
        return "JSON TEXT" if dtype.is_nested() else "TEXT"

    def _make(self, original: Database, late: bool) -> None:
        for statement in original.structure.statements:
            if statement.late == late:
                with reporting(f"Cannot make the {statement.what} in {self.address}"):
                    self._connection.execute(statement.sql)

    def _drop(self, name: str) -> None:
        """A table that serves a virtual one may be gone with it already."""
        for kind, known, _ in self._relations():
            if known.lower() == name.lower():
                self._run(f"DROP {kind} {quoted(known)}")

    def _relations(self) -> list[tuple[str, str, str]]:
        """Virtual tables come first, as they cannot be dropped without the tables behind them."""
        with reporting(self._failure):
            return self._connection.execute(
                "SELECT type, name, sql FROM sqlite_schema WHERE type IN ('table', 'view') "
                "AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY rootpage > 0, name"
            ).fetchall()

    def _mark(self) -> int:
        """A checksum of the tables. In the file's header, it says that tirai wrote just these.

        Users' files carry it, so it must stay as it is.
        """
        statements = "\0".join(sorted(sql for _, _, sql in self._relations()))
        return zlib.crc32(f"tirai 1\0{statements}".encode()) >> 1 | 1

    def _require_own(self) -> None:
        with reporting(self._failure):
            [(mark,)] = self._connection.execute("PRAGMA application_id")
        if mark != self._mark():
            refuse_others_tables(self.address, [name for _, name, _ in self._relations()])

    def _run(self, *statements: str) -> None:
        with reporting(self._failure):
            for sql in statements:
                self._connection.execute(sql).fetchall()
