"""Any frame that a user passes, as a table that can be read in parts."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import polars as pl

from tirai._errors import FileError, InputChanged, InvalidValue, TiraiError, Unreadable
from tirai._folders import Files
from tirai._frames import Frame, Opened, as_polars, converting, is_dask, is_stream, only
from tirai._parts._addresses import fingerprint
from tirai._parts._base import Change, Held, Parts
from tirai._parts._local import Streamed, in_turn


class Source(Opened, ABC):
    schema: pl.Schema
    # Whether another pass is no more than reading the same files again.
    rereads: bool

    @staticmethod
    def of(parts: Parts, schema: pl.Schema) -> "Source":
        """Takes parts that can be read again and again."""
        return _Stored(schema, False, parts.columns)

    def read(self, names: Iterable[str] | None = None) -> Parts:
        """One pass over those columns, of which there must be one, or over all."""
        return self._read(list(dict.fromkeys(self.schema if names is None else names)))

    @abstractmethod
    def _read(self, names: Sequence[str]) -> Parts: ...

    @abstractmethod
    def with_columns(self, expressions: Sequence[pl.Expr]) -> "Source": ...

    @abstractmethod
    def filter(self, condition: pl.Expr) -> "Source": ...

    def collect(self) -> pl.DataFrame:
        return self.read().collect()

    def lasting(self) -> "Source":
        """The same table, spooled if it could be read only once."""
        return self

    def map_cells(self, change: Change) -> "Source":
        """`change` takes any of the columns, and keeps their names, types and rows."""
        return _Partitioned(self.schema, self.rereads, lambda names: self.read(names).map(change))

    def twice(self, names: Sequence[str]) -> tuple[Parts, Callable[[], Parts]]:
        """A pass over `names`, and a later one over all columns that fails if those changed."""
        if not self.rereads:
            kept = self.read().keep()
            return kept.columns(names), lambda: kept
        first: list[int] = []

        def watched(columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
            found = 0
            try:
                for part in in_turn(self.read(columns)):
                    found = (found + fingerprint(only(part, names))) % 2**64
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

        def again(columns: Sequence[str] | None = None) -> Parts:
            return Streamed.of(lambda: watched(columns))

        return again(names), again


@dataclass(frozen=True, repr=False, eq=False)
class _Planned(Source):
    """Polars runs the plan, so an expression may look at the whole table."""

    schema: pl.Schema
    plan: pl.LazyFrame
    in_memory: bool = False
    files: Files | None = None
    once: bool = False

    @property
    def rereads(self) -> bool:  # type: ignore[override]
        # A source that is written in Python may be a stream.
        return not (self.in_memory or "PYTHON SCAN" in self.plan.explain(optimized=False))

    def _read(self, names: Sequence[str]) -> Parts:
        places = {name: at for at, name in enumerate(self.schema)}
        plan = self.plan.select(pl.nth([places[name] for name in names]))
        if self.in_memory:
            with planning():
                return Held(plan.collect(engine="in-memory"))
        return Streamed.once(self._batches(plan))

    def _batches(self, plan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        with self.files.reading() if self.files else planning():
            batches = plan.collect_batches()
            # Without rows, Polars gives no batch.
            yield next(batches, pl.DataFrame(schema=plan.collect_schema()))
            yield from batches

    def with_columns(self, expressions: Sequence[pl.Expr]) -> Source:
        with planning():
            plan = self.plan.with_columns(expressions)
            return replace(self, plan=plan, schema=plan.collect_schema())

    def filter(self, condition: pl.Expr) -> Source:
        return replace(self, plan=self.plan.filter(condition))

    def lasting(self) -> Source:
        if not self.once:
            return self
        kept = self.read().keep()
        return Source.of(kept, self.schema) if kept.whole is None else as_source(kept.whole)


@dataclass(frozen=True, repr=False, eq=False)
class _Relation(_Planned):
    """DuckDB's. An open stream blocks its connection, so `plan` has no rows, and `start` has."""

    start: Callable[[], pl.LazyFrame] = pl.LazyFrame
    rereads = False

    def _read(self, names: Sequence[str]) -> Parts:
        return _Planned(self.schema, self.start())._read(names)

    def with_columns(self, expressions: Sequence[pl.Expr]) -> Source:
        schema = super().with_columns(expressions).schema
        return _relation(schema, lambda: self.start().with_columns(expressions))

    def filter(self, condition: pl.Expr) -> Source:
        return _relation(self.schema, lambda: self.start().filter(condition))


def _relation(schema: pl.Schema, start: Callable[[], pl.LazyFrame]) -> Source:
    return _Relation(schema, pl.LazyFrame(schema=schema), once=True, start=start)


@dataclass(frozen=True, repr=False, eq=False)
class _Partitioned(Source):
    schema: pl.Schema
    rereads: bool
    reader: Callable[[Sequence[str]], Parts]

    def _read(self, names: Sequence[str]) -> Parts:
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

        def read(names: Sequence[str]) -> Parts:
            def stepped(part: pl.DataFrame) -> pl.DataFrame:
                try:
                    return only(step(part.lazy()).collect(engine="in-memory"), names)
                except pl.exceptions.PolarsError as error:
                    # What Polars says may quote a cell, and a worker logs its errors.
                    raise Unreadable(
                        f"Polars could not compute an expression ({type(error).__name__}). Try it "
                        "on some rows to see why."
                    ) from None

            return self.read(n for n in self.schema if selects or n in inputs or n in names).map(
                stepped
            )

        return _Partitioned(schema, self.rereads, read)


class _Stored(_Partitioned):
    def twice(self, names: Sequence[str]) -> tuple[Parts, Callable[[], Parts]]:
        return self.read(names), self.read


def as_source(frame: Frame) -> Source:
    if isinstance(frame, Source):
        return frame
    if isinstance(frame, str | os.PathLike):
        files = Files.at(frame)
        return _Planned(files.frame.collect_schema(), files.frame, files=files)
    if is_dask(frame):
        from tirai._parts import _dask_frames

        schema = _dask_frames.schema_of(frame)
        return _Partitioned(schema, False, partial(_dask_frames.read, frame, schema))
    if is_stream(frame):
        with converting():
            if type(frame).__name__ == "DuckDBPyRelation":
                empty = pl.DataFrame(cast(Any, frame).limit(0))
                return _relation(empty.schema, partial(pl.scan_arrow_c_stream, frame))
            plan = pl.scan_arrow_c_stream(frame)
            return _Planned(plan.collect_schema(), plan, once=True)
    table = as_polars(frame)
    with planning():
        return _Planned(
            table.collect_schema(), table.lazy().clone(), isinstance(table, pl.DataFrame)
        )


@contextmanager
def planning() -> Iterator[None]:
    """A fault in the caller's own plan is told from one in the code that reads its batches."""
    try:
        yield
    except TiraiError:
        raise
    except (pl.exceptions.PolarsError, OSError) as error:
        # Without the tags by which tirai tells columns apart.
        cause = re.sub(r"#+\d+\.\d+\.", "", str(error).partition("\n")[0])
        raise Unreadable(f"Polars could not give the columns: {cause}") from error


@contextmanager
def before_the_charge() -> Iterator[None]:
    """For reading private rows. What Polars says may quote a cell, so only its kind is kept."""
    try:
        with planning():
            yield
    except Unreadable as error:
        kind = type(error.__cause__ or error).__name__
        raise InvalidValue(
            f"Polars could not read the frame ({kind}). Collect it yourself to see why. "
            "Nothing was spent."
        ) from None
    except FileError as error:
        error.add_note("Nothing was spent.")
        raise
