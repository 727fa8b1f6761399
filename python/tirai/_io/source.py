"""A table that can be read in parts, a pass at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from tirai._base.errors import InputChanged, InvalidValue, Unreadable
from tirai._columns.frames import select_columns
from tirai._engine._local import LocalTable, in_turn
from tirai._engine.hashing import fingerprint
from tirai._engine.table import Change, PartitionedTable, Result
from tirai._io.frames import Opened
from tirai._io.redaction import planning


class Source(Opened, ABC):
    schema: pl.Schema
    # Whether another pass is no more than reading the same files again.
    rereads: bool

    @staticmethod
    def of(parts: PartitionedTable, schema: pl.Schema) -> "Source":
        """Takes parts that can be read again and again."""
        return _Stored(schema, False, parts.columns)

    def read(self, names: Iterable[str] | None = None) -> PartitionedTable:
        """One pass over those columns, of which there must be one, or over all."""
        return self._read(list(dict.fromkeys(self.schema if names is None else names)))

    def compare(self, names: Sequence[str], work: Callable[[PartitionedTable], Result]) -> Result:
        """`work` on those columns, in which numbers may stand for text. It may be run twice."""
        return work(self.read(names))

    @abstractmethod
    def _read(self, names: Sequence[str]) -> PartitionedTable: ...

    @abstractmethod
    def with_columns(self, expressions: Sequence[pl.Expr]) -> "Source": ...

    @abstractmethod
    def filter(self, condition: pl.Expr) -> "Source": ...

    def collect(self) -> pl.DataFrame:
        return self.read().collect()

    def persist(self) -> "Source":
        """The same table, spooled if it could be read only once."""
        return self

    def map_cells(self, change: Change) -> "Source":
        """`change` takes any of the columns, and keeps their names, types and rows."""
        return Partitioned(self.schema, self.rereads, lambda names: self.read(names).map(change))

    def twice(
        self, names: Sequence[str]
    ) -> tuple[PartitionedTable, Callable[[], PartitionedTable]]:
        """A pass over `names`, and a later one over all columns that fails if those changed."""
        if not self.rereads:
            kept = self.read().persist()
            return kept.columns(names), lambda: kept
        first: list[int] = []

        def watched(columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
            found = 0
            try:
                for part in in_turn(self.read(columns)):
                    found = (found + fingerprint(select_columns(part, names))) % 2**64
                    yield part
            except Unreadable as error:
                if first:
                    raise Unreadable(
                        f"{error}. It may have changed while it was being read."
                    ) from error
                raise
            first.append(found)
            if found != first[0]:
                raise InputChanged("The table")

        def again(columns: Sequence[str] | None = None) -> PartitionedTable:
            return LocalTable.of(lambda: watched(columns))

        return again(names), again


@dataclass(frozen=True, repr=False, eq=False)
class Partitioned(Source):
    schema: pl.Schema
    rereads: bool
    reader: Callable[[Sequence[str]], PartitionedTable]

    def _read(self, names: Sequence[str]) -> PartitionedTable:
        return self.reader(names)

    def with_columns(self, expressions: Sequence[pl.Expr]) -> Source:
        return self._then(lambda plan: plan.with_columns(expressions), expressions)

    def filter(self, condition: pl.Expr) -> Source:
        return self._then(lambda plan: plan.filter(condition), [condition])

    def _then(
        self, step: Callable[[pl.LazyFrame], pl.LazyFrame], expressions: Sequence[pl.Expr]
    ) -> Source:
        with planning():
            schema = step(pl.LazyFrame(schema=self.schema)).collect_schema()
        if not all(each.meta.is_row_separable(schema=self.schema) for each in expressions):
            raise InvalidValue(
                "On a table in partitions, an expression may only look at one row at a time. "
                "Compute that column beforehand."
            )
        # A selector may pick any column.
        selects = any("cs." in str(each) for each in expressions)
        inputs = {name for each in expressions for name in each.meta.root_names()}

        def read(names: Sequence[str]) -> PartitionedTable:
            def stepped(part: pl.DataFrame) -> pl.DataFrame:
                try:
                    return select_columns(step(part.lazy()).collect(engine="in-memory"), names)
                except pl.exceptions.PolarsError as error:
                    # What Polars says may quote a cell, and a worker logs its errors.
                    raise Unreadable(
                        f"Polars could not compute an expression ({type(error).__name__}). Try it "
                        "on some rows to see why."
                    ) from None

            return self.read(n for n in self.schema if selects or n in inputs or n in names).map(
                stepped
            )

        return Partitioned(schema, self.rereads, read)


class _Stored(Partitioned):
    def twice(
        self, names: Sequence[str]
    ) -> tuple[PartitionedTable, Callable[[], PartitionedTable]]:
        return self.read(names), self.read
