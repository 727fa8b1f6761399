"""A database that is open for reading, of whatever engine."""

import copy
import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any, Self

import polars as pl

from tirai._base.errors import FileError, InvalidValue
from tirai._base.redaction import redact_errors
from tirai._base.validate import listing
from tirai._base.wording import option
from tirai._columns.frames import frame_from_series, select_columns
from tirai._columns.text import parse
from tirai._io.databases.address import Address
from tirai._io.databases.catalogue import (
    Check,
    Column,
    Structure,
    Table,
    parents_first,
    quoted,
    tokens,
)
from tirai._io.options import Options
from tirai._io.source import Origin, Source, of_batches

# SQLite nests an expression at most 1,000 deep.
_TESTS_AT_ONCE = 200


class Database(ABC):
    """It cannot be written to, and every read sees the snapshot from when it was opened.

    Types come from the catalogue. Where a type can hold cells that Polars' type cannot, the engine
    is asked whether any row has one, and the column is then read in its next way, at last as text.

    - `private`: for DP. Nothing is asked of the rows, and a cell that does not fit is null.
    - `exact`: for a copy. Every cell must come back to the letter when it is loaded.
    """

    def __init__(
        self, address: Address, close: Callable[[], object], private: bool, exact: bool
    ) -> None:
        self.address, self.private, self.exact = address, private, exact
        self.close = weakref.finalize(self, close)
        self._settled: dict[str, Table] = {}
        self._first: Database | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    @abstractmethod
    def declared(self) -> dict[str, Table]:
        """The tables, from the catalogue alone, so that their dtypes may yet change."""

    @property
    @abstractmethod
    def structure(self) -> Structure: ...

    @abstractmethod
    def _breaks(self, table: Table, check: Check, rows: pl.DataFrame) -> bool:
        """`rows` has just the columns of the check. It may raise `InvalidValue` instead."""

    @abstractmethod
    def _views(self) -> dict[str, str]:
        """The quoted name of all else that has rows, by the name that tirai calls it."""

    @abstractmethod
    def _columns_of(self, query: str) -> list[Column]:
        """It reads no row, so its errors may repeat what the engine says."""

    @abstractmethod
    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        """The small result of a query on the rows."""

    @abstractmethod
    def _fetch(self, sql: str, columns: Sequence[Column]) -> Iterator[Sequence[pl.Series]]:
        """The columns of each batch of a query, as the engine gives them."""

    @abstractmethod
    def _sampled(self, table: Table, most: int, height: int) -> str:
        """What stands after FROM to read about `most` rows from all over the table."""

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Parents come before their children, as far as cycles allow."""
        return {name: self.table(name) for name in parents_first(self.declared)}

    def table(self, name: str) -> Table:
        """A table or a view. Its name may differ in letter case, if just one fits."""
        if name not in self._settled:
            self._settled[name] = self._settle(self._declared_as(name))
        return self._settled[name]

    def for_privacy(self) -> Self:
        """The same snapshot, as if it had been opened with `private`."""
        twin = copy.copy(self)
        for known in ("declared", "tables"):
            vars(twin).pop(known, None)
        # The connection closes with the first, which must therefore live as long.
        twin.private, twin._settled, twin._first = True, {}, self
        return twin

    def source(self, name: str, columns: Sequence[str] = ()) -> Source:
        """With those columns, or with all."""
        table = self.table(name)
        kept = {each: table.columns[each] for each in columns or table.columns}
        return self._source(replace(table, columns=kept))

    def select(self, options: Options, used: Collection[str] = ()) -> Source:
        """The table or the query that the URL or else `options` names, or the only table.

        If the columns that will be `used` are given, no row is read to find the types of others.
        """
        table, wanted = self.selected(options), {name.casefold() for name in used}
        unused = {
            name: replace(column, readings=column.readings[-1:])
            for name, column in table.columns.items()
            if wanted and name.casefold() not in wanted and column.readings[0].misfit
        }
        return self._source(self._settle(replace(table, columns=table.columns | unused)))

    def selected(self, options: Options) -> Table:
        """What the catalogue says of the table that `select` reads."""
        named = self.address if self.address.table or self.address.query else options
        if named.query is not None:
            ends = [token.start() for token in [*tokens(named.query)][-1:] if token[0] == ";"]
            return self._query("query", f"({named.query[: next(iter(ends), None)]}\n)")
        if named.table is not None:
            return self._declared_as(named.table)
        if len(self.declared) != 1:
            tables = f"the tables {listing(self.declared, 20)}" if self.declared else "no table"
            raise InvalidValue(
                f"{self.address} has {tables}. Name one, as {option(table='NAME')}, or give a "
                f"query, as {option(query='SELECT ...')}."
            )
        return self._declared_as(*self.declared)

    def count(self, name: str) -> int:
        return int(self._rows(f"SELECT count(*) FROM {self.table(name).rows_from}")[0][0])

    def violations(self, name: str, rows: pl.DataFrame) -> set[str]:
        """The names of the table's checks that one of some made-up rows would break.

        The engine judges, and nothing is written. A check on a column that `rows` lacks is skipped.
        """
        table = self.table(name)

        def breaks(check: Check) -> bool:
            try:
                return self._breaks(table, check, select_columns(rows, check.columns))
            except InvalidValue:
                return True

        testable = (c for c in table.checks if c.columns and set(c.columns) <= set(rows.columns))
        return {check.name for check in testable if breaks(check)}

    def sample(self, name: str, most: int) -> tuple[pl.DataFrame, int]:
        """Up to `most` rows, which are the same each time, and the number of all rows."""
        table, height = self.table(name), self.count(name)
        if height <= most:
            return self._collect(table, table.rows_from), height
        found = self._collect(table, self._sampled(table, most, height))
        return (found.sample(most, seed=0) if found.height > most else found), height

    def _collect(self, table: Table, rows_from: str) -> pl.DataFrame:
        return pl.concat(self._batches(replace(table, rows_from=rows_from), list(table.columns)))

    def _declared_as(self, name: str) -> Table:
        known = name if name in self.declared else self._known_as(name)
        return self.declared.get(known) or self._query(known, self._views()[known])

    def _known_as(self, name: str) -> str:
        if name in (names := [*self.declared, *self._views()]):
            return name
        bare = name.removeprefix("public.").removeprefix("main.").casefold()
        if len(fits := [each for each in names if bare in _spellings(each)]) == 1:
            return fits[0]
        close = get_close_matches(name, names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {listing(names, 20) or 'none'}."
        raise InvalidValue(f"{self.address} has no table {name!r}. {hint}")

    def _query(self, name: str, sql: str) -> Table:
        """Takes a query in brackets, or the name of a view."""
        rows_from = f"{sql} AS query"
        found = self._columns_of(f"SELECT * FROM {rows_from}")
        columns = {column.name: column for column in found}
        # SQLite adds a number to a name that repeats.
        repeats = (re.sub(r":\d+$", "", each) in columns.keys() - {each} for each in columns)
        if len(columns) < len(found) or any(repeats):
            raise InvalidValue("Two columns of the query have one name. Rename one with AS.")
        return Table(name, quoted(name), rows_from, columns, stored=False)

    def _settle(self, table: Table) -> Table:
        """The table, with only the reading of each column that is to be used."""
        left = {name: list(column.readings) for name, column in table.columns.items()}
        doubtful = [] if self.private else [name for name in left if left[name][0].misfit]
        while asked := doubtful[:_TESTS_AT_ONCE]:
            tests = [f"({left[name][0].misfit})" for name in asked]
            found = self._rows(
                f"SELECT {', '.join(tests)} FROM {table.rows_from} "
                f"WHERE {' OR '.join(tests)} LIMIT 1"
            )
            for name, misfits in zip(asked, found[0] if found else (), strict=False):
                if misfits:
                    del left[name][0]
            doubtful = [n for n in doubtful if left[n][0].misfit and (found or n not in asked)]
        columns = {}
        for name, (reading, *_) in left.items():
            if self.private and reading.misfit:
                guarded = f"CASE WHEN {reading.misfit} THEN NULL ELSE {reading.sql} END"
                reading = replace(reading, sql=guarded)
            columns[name] = replace(table.columns[name], readings=(reading,))
        return replace(table, columns=columns)

    def _source(self, table: Table) -> Source:
        source = of_batches(table.schema, partial(self._batches, table))
        origin = Origin(
            replace(self.address, table=table.name if table.stored else None).url,
            private=self.private,
        )
        return replace(source, rereads=table.stored, origin=origin)

    def _batches(self, table: Table, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        if not self.close.alive:
            raise FileError(f"{self.address} has been closed. Open it again.")
        columns = [table.columns[name] for name in names]
        selected = ", ".join(column.readings[0].sql for column in columns)
        empty = True
        with redact_errors(f"A cell of {table.name!r} is not of its column's type."):
            for found in self._fetch(f"SELECT {selected} FROM {table.rows_from}", columns):
                empty = False
                yield frame_from_series(map(self._typed, found, columns))
        if empty:
            yield pl.DataFrame(schema={column.name: column.dtype for column in columns})

    def _typed(self, cells: pl.Series, column: Column) -> pl.Series:
        cells = cells.alias(column.name)
        if cells.dtype == column.dtype:
            return cells
        if cells.dtype == pl.String and column.dtype.is_temporal():
            return parse(cells, column.dtype)
        return cells.cast(column.dtype, strict=not self.private)


def _spellings(name: str) -> set[str]:
    """As tirai calls a table, and without the quotes that keep a dot in it."""
    return {name.casefold(), name.replace('"', "").casefold()}
