"""Reads PostgreSQL. One connection holds the snapshot, and each pass joins it on another."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from tirai._base.errors import FileError, InputChanged, InvalidValue
from tirai._base.optional import optional
from tirai._engine.sizes import in_order
from tirai._io.databases._postgresql.catalogue import RELATIONS, TYPES, read_tables
from tirai._io.databases._postgresql.columns import Type, Types, as_text, with_scale
from tirai._io.databases._postgresql.connection import (
    SETTINGS,
    connect,
    described,
    psycopg,
    reporting,
    script,
    setting,
)
from tirai._io.databases.address import Address
from tirai._io.databases.catalogue import (
    Check,
    Column,
    Statement,
    Structure,
    Table,
    literal,
    quoted,
    table_name,
)
from tirai._io.databases.database import Database
from tirai._io.options import Options

_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Every pass over a table then gives its rows in the same order.
_IN_ORDER = {
    "synchronize_seqscans": "off",
    "max_parallel_workers_per_gather": "0",
    "enable_indexonlyscan": "off",
}
# Nothing else can start until the first batch has come, so they are a quarter of ADBC's.
_BATCH = {"adbc.postgresql.batch_size_hint_bytes": str(2**22)}
# The statements of structure.sql from this step on wait for the rows.
_LATE = 20


class Reader(Database):
    def __init__(self, address: Address, private: bool, exact: bool) -> None:
        self._failure, self._turn = f"Cannot read {address}", threading.RLock()
        self._connection = connect(address, self._failure)
        super().__init__(address, self._connection.close, private, exact)
        # A copy must fail where the role may see only some of the rows.
        self._settings = SETTINGS | ({"row_security": "off"} if exact else {})
        with reporting(self._failure):
            self._connection.execute(_BEGIN)
            self._connection.execute(setting(self._settings))
            [(self._snapshot,)] = self._connection.execute("SELECT pg_export_snapshot()")
        self._by_oid = {oid: Type(*facts) for oid, *facts in self._ask(TYPES)}

    @cached_property
    def declared(self) -> dict[str, Table]:
        return read_tables(self._ask, self._types)

    @cached_property
    def tables(self) -> dict[str, Table]:
        self._lock(list(self.declared.values()))
        return super().tables

    @cached_property
    def structure(self) -> Structure:
        found = self._ask(f"WITH {script('objects')}, {script('structure')}")
        made = [Statement(what, sql, step >= _LATE) for step, what, sql in found if sql]
        return Structure(made, ["owners and privileges", *(row[1] for row in found if not row[2])])

    def selected(self, options: Options) -> Table:
        """By itself, a table has the rows of those that inherit from it, as in SQL."""
        table = super().selected(options)
        return replace(table, rows_from=table.rows_from.removeprefix("ONLY "))

    def _breaks(self, table: Table, check: Check, rows: pl.DataFrame) -> bool:
        names = [quoted(each) for each in check.columns]
        types = (table.columns[each].base_type for each in check.columns)
        typed = ", ".join(f"{x}::{sql} AS {x}" for x, sql in zip(names, types, strict=True))
        before = f"SELECT FROM (SELECT {typed} FROM unnest("
        after = f") AS given({', '.join(names)})) AS typed WHERE NOT ({check.sql}) LIMIT 1"
        places = ", ".join(["%s::text[]"] * len(names))
        sql = before.replace("%", "%%") + places + after.replace("%", "%%")
        cells = [as_text(each).to_list() for each in rows]
        with self._apart(on_rows=True) as connection:
            return connection.execute(sql, cells).fetchone() is not None

    @property
    def _types(self) -> Types:
        return Types(self._by_oid, self.private, self.exact)

    def _views(self) -> dict[str, str]:
        names = (row[1:3] for row in self._ask(RELATIONS))
        return {table_name(schema, name, "public"): quoted(schema, name) for schema, name in names}

    def _columns_of(self, query: str) -> list[Column]:
        with self._apart() as connection:
            # A statement that is only prepared is never run, and cannot be two.
            server, sql = connection.pgconn, query.encode()
            for result in (server.prepare(b"", sql), server.describe_prepared(b"")):
                if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
                    raise psycopg.errors.error_from_result(result)
        return [
            self._types.column(result.fname(at).decode(), result.ftype(at), result.fmod(at))
            for at in range(result.nfields)
        ]

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._apart(on_rows=True) as connection:
            return list(connection.execute(sql))

    def _fetch(self, sql: str, columns: Sequence[Column]) -> Iterator[Sequence[pl.Series]]:
        driver = optional("adbc_driver_postgresql.dbapi", "databases")
        arrow = optional("pyarrow", "databases")
        # A URL may list several hosts, and the snapshot is on one of them.
        reached = self._connection.info
        place = {"host": reached.host, "hostaddr": reached.hostaddr or None, "port": reached.port}
        name = psycopg.conninfo.make_conninfo(str(self.address), user=reached.user, **place)
        joining = f"SET TRANSACTION SNAPSHOT {literal(self._snapshot)}"
        try:
            with driver.connect(name, autocommit=True) as connection, connection.cursor() as cursor:
                for statement in (_BEGIN, joining, setting(self._settings | _IN_ORDER)):
                    cursor.executescript(statement)
                cursor.adbc_statement.set_options(**_BATCH)
                cursor.execute(sql)
                batches = iter(cursor.fetch_record_batch())

                def fetch() -> list[pl.Series] | None:
                    batch = next(batches, None)
                    return None if batch is None else [pl.Series(each) for each in batch.columns]

                # The server waits whenever nobody reads, so the next batch is fetched meanwhile.
                with closing(in_order(itertools.repeat(fetch), threads=1)) as fetched:
                    yield from iter(fetched.__next__, None)
        except (driver.Error, arrow.ArrowException, OSError) as error:
            state = getattr(error, "sqlstate", None)
            if state and not state.startswith(("08", "57", "HY")):
                raise InvalidValue(f"{self._failure}: {described(state)}.") from None
            # An error among the rows has no code, and its text may quote a cell.
            if not state and " ERROR: " in str(error):
                raise InvalidValue(
                    f"{self._failure}: the server failed on a row. Its log says why."
                ) from None
            raise FileError(f"{self._failure}: the connection was lost or refused.") from None

    def _sampled(self, table: Table, most: int, height: int) -> str:
        share = min(105 * most / height, 100)
        return f"{table.rows_from} TABLESAMPLE BERNOULLI ({share:.12f}) REPEATABLE (0)"

    def _settle(self, table: Table) -> Table:
        def largest(sql: str) -> int | None:
            found: int | None = self._rows(f"SELECT max({sql}) FROM {table.rows_from}")[0][0]
            return found

        self._lock([table] if table.stored else [])
        columns = {name: with_scale(c, largest, self.exact) for name, c in table.columns.items()}
        return super()._settle(replace(table, columns=columns))

    def _lock(self, tables: list[Table]) -> None:
        """A table that is truncated or rewritten looks empty to an older snapshot."""
        if not tables:
            return
        names = [table.sql_name for table in tables]
        with self._turn, reporting(self._failure):
            with self._connection.transaction():
                self._connection.execute(f"LOCK {', '.join(names)} IN ACCESS SHARE MODE")
            rewritten = self._connection.execute(
                "SELECT FROM pg_class WHERE relkind = 'r' "
                "AND coalesce(pg_partition_root(oid), oid) = ANY (%s::text[]::regclass[]) "
                "AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)",
                [names],
            )
            if rewritten.fetchone() is not None:
                raise InputChanged(f"A table of {self.address}")

    def _ask(self, sql: str) -> list[Any]:
        """For the catalogue. Without a search path, it spells every name with its schema."""
        with self._apart() as connection:
            connection.execute("SET LOCAL search_path = ''")
            return list(connection.execute(sql))

    @contextmanager
    def _apart(self, *, on_rows: bool = False) -> Iterator[Any]:
        """The connection, within a savepoint, so that an error does not end the snapshot."""
        with (
            self._turn,
            reporting(self._failure, on_rows=on_rows),
            self._connection.transaction(force_rollback=True),
        ):
            yield self._connection
