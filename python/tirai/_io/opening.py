"""Any frame that a user passes, as a `Source`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import polars as pl

from tirai._base.errors import FileError, Unreadable
from tirai._engine._local import LocalTable
from tirai._engine.table import InMemoryTable, PartitionedTable, Result
from tirai._io.batches import batches_of
from tirai._io.folders import Files
from tirai._io.frames import Frame, as_polars, converting, is_dask, is_relation, is_stream
from tirai._io.redaction import planning
from tirai._io.source import Partitioned, Source
from tirai._io.streams import Stream, scan_anew, watching


def as_source(frame: Frame) -> Source:
    if isinstance(frame, Source):
        return frame
    if isinstance(frame, str | os.PathLike):
        files = Files.at(frame)
        return _Planned(files.frame.collect_schema(), files.frame, files=files)
    if is_dask(frame):
        from tirai._io import dask_frames

        schema = dask_frames.schema_of(frame)
        return Partitioned(schema, False, partial(dask_frames.read, frame, schema))
    if is_stream(frame):
        with converting():
            if is_relation(frame):
                empty = pl.DataFrame(cast(Any, frame).limit(0))
                return _restarting(empty.schema, partial(scan_anew, frame))
            stream = Stream(frame)
            return _restarting(stream.schema, stream.start)
    table = as_polars(frame)
    with planning():
        return _Planned(
            table.collect_schema(), table.lazy().clone(), isinstance(table, pl.DataFrame)
        )


@dataclass(frozen=True, repr=False, eq=False)
class _Planned(Source):
    """Polars runs the plan, so an expression may look at the whole table."""

    schema: pl.Schema
    plan: pl.LazyFrame
    in_memory: bool = False
    files: Files | None = None

    @property
    def rereads(self) -> bool:  # type: ignore[override]
        # A source that is written in Python may be a stream.
        return not (self.in_memory or "PYTHON SCAN" in self.plan.explain(optimized=False))

    def compare(self, names: Sequence[str], work: Callable[[PartitionedTable], Result]) -> Result:
        """Parquet's dictionaries become codes in less time than they become strings."""
        texts = [name for name in names if self.schema[name] == pl.String]

        def coded(name: str) -> pl.Expr:
            codes = pl.Categorical(pl.Categories.random(physical=pl.UInt16))
            return pl.nth(self.schema.names().index(name)).cast(codes)

        def numbered(part: pl.DataFrame) -> pl.DataFrame:
            return part.with_columns(part[name].to_physical() for name in texts)

        steps = self.plan.explain(optimized=False) if texts and self.rereads else ""
        # A Python function may have state, and so give other rows on a second run.
        if "Parquet SCAN" in steps and "python" not in steps.lower():
            # Codes of 16 bits bound the memory: the pass fails at a column's 65,536th value.
            # A lasting fault of another kind comes back in the pass over the strings.
            with suppress(FileError, Unreadable):
                return work(self.with_columns(list(map(coded, texts))).read(names).map(numbered))
        return super().compare(names, work)

    def _read(self, names: Sequence[str]) -> PartitionedTable:
        places = {name: at for at, name in enumerate(self.schema)}
        plan = self.plan.select(pl.nth([places[name] for name in names]))
        if self.in_memory:
            with planning():
                return InMemoryTable(plan.collect(engine="in-memory"))
        return LocalTable.once(self._batches(plan))

    def _batches(self, plan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        if self.files:
            with self.files.reading():
                yield from batches_of(plan)
        else:
            with planning(), watching(plan):
                yield from batches_of(plan)

    def with_columns(self, expressions: Sequence[pl.Expr]) -> Source:
        with planning():
            plan = self.plan.with_columns(expressions)
            return replace(self, plan=plan, schema=plan.collect_schema())

    def filter(self, condition: pl.Expr) -> Source:
        return replace(self, plan=self.plan.filter(condition))

    def persist(self) -> Source:
        if self.in_memory or self.rereads:
            return self
        kept = self.read().persist()
        return Source.of(kept, self.schema) if kept.whole is None else as_source(kept.whole)


@dataclass(frozen=True, repr=False, eq=False)
class _Restarting(_Planned):
    """A stream that is opened for each pass, so `plan` has no rows, and `start` has.

    An open one would block DuckDB's connection.
    """

    start: Callable[[], pl.LazyFrame] = pl.LazyFrame
    rereads = False

    def _read(self, names: Sequence[str]) -> PartitionedTable:
        with planning():
            plan = self.start()
        return _Planned(self.schema, plan)._read(names)

    def with_columns(self, expressions: Sequence[pl.Expr]) -> Source:
        schema = super().with_columns(expressions).schema
        return _restarting(schema, lambda: self.start().with_columns(expressions))

    def filter(self, condition: pl.Expr) -> Source:
        return _restarting(self.schema, lambda: self.start().filter(condition))


def _restarting(schema: pl.Schema, start: Callable[[], pl.LazyFrame]) -> Source:
    return _Restarting(schema, pl.LazyFrame(schema=schema), start=start)
