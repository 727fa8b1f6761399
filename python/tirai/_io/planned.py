"""The sources that are Polars plans: frames, Parquet files and Arrow streams."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from tirai._base.errors import FileError, Unreadable
from tirai._columns.frames import spare_name
from tirai._engine.create import from_batches, from_frame
from tirai._engine.table import Change, PartitionedTable, Result
from tirai._io import plans
from tirai._io.folders import Files
from tirai._io.redaction import planning, running
from tirai._io.source import Source


@dataclass(frozen=True, repr=False, eq=False)
class Planned(Source):
    """Polars runs the plan, so an expression may look at the whole table.

    `start` gives the plan for each pass, since an open stream would block DuckDB's connection.
    """

    start: Callable[[], pl.LazyFrame]
    files: Files | None = None

    def _read(self, names: Sequence[str]) -> PartitionedTable:
        def batches() -> Iterator[pl.DataFrame]:
            with self.files.reading() if self.files else running(plan):
                yield from batches_of(plan)

        plan = self._plan(names)
        return from_batches(batches())

    def _plan(self, names: Sequence[str]) -> pl.LazyFrame:
        places = {name: at for at, name in enumerate(self.schema)}
        with planning():
            return self.start().select(pl.nth([places[name] for name in names]))

    def collect(self) -> pl.DataFrame:
        if self.files:
            return super().collect()  # Only its batches show some damage to a file.
        with planning():
            plan = self.start()
        with running(plan):
            return plan.collect()

    def with_columns(self, expressions: Sequence[pl.Expr]) -> Source:
        with planning():
            schema = pl.LazyFrame(schema=self.schema).with_columns(expressions).collect_schema()
        return replace(self, schema=schema, start=lambda: self.start().with_columns(expressions))

    def filter(self, condition: pl.Expr) -> Source:
        return replace(self, start=lambda: self.start().filter(condition))

    def persist(self) -> Source:
        if self.rereads:
            return self
        kept = self.read().persist()
        small = kept.collect_if_small()
        stored = Source.of(kept, self.schema) if small is None else in_memory(small)
        return replace(stored, origin=self.origin)

    def compare(self, names: Sequence[str], work: Callable[[PartitionedTable], Result]) -> Result:
        """Parquet's dictionaries become codes in less time than they become strings."""
        texts = [name for name in names if self.schema[name] == pl.String]

        def coded(name: str) -> pl.Expr:
            codes = pl.Categorical(pl.Categories.random(physical=pl.UInt16))
            return pl.nth(self.schema.names().index(name)).cast(codes)

        def numbered(part: pl.DataFrame) -> pl.DataFrame:
            return part.with_columns(part[name].to_physical() for name in texts)

        if texts and self.rereads and plans.repeats_parquet(self.start()):
            # Codes of 16 bits bound the memory: the pass fails at a column's 65,536th value.
            # A lasting fault of another kind comes back in the pass over the strings.
            with suppress(FileError, Unreadable):
                return work(self.with_columns(list(map(coded, texts))).read(names).map(numbered))
        return super().compare(names, work)


class _InMemory(Planned):
    def _read(self, names: Sequence[str]) -> PartitionedTable:
        with running():
            return from_frame(self._plan(names).collect(engine="in-memory"))

    def collect(self) -> pl.DataFrame:
        with running():
            return self.start().collect(engine="in-memory")

    def persist(self) -> Source:
        return self

    def map_cells(self, change: Change) -> Source:
        return replace(self, start=change(self.collect()).lazy)


def in_memory(table: pl.DataFrame) -> Source:
    """What is later done to `table` in place does not reach the source."""
    return _InMemory(table.schema, False, table.clone().lazy)


def of_plan(plan: pl.LazyFrame) -> Source:
    """A scan that is written in Python may be of a stream, and so is not read again."""
    with planning():
        schema = plan.collect_schema()
    return Planned(schema, not plans.scans_python(plan), plan.clone().clone)


def batches_of(plan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """At least one batch, in order. They end only if the plan has run to its end.

    Where Polars panics, as on some damaged files, `collect_batches` ends as if there were no more
    rows, so a marked row is put last, and must arrive. `sink_batches` would raise, but a thread
    that waits in it after Ctrl-C makes every later query of the process fail.
    """
    mark = spare_name(plan.collect_schema())
    marked = [plan.with_columns(pl.lit(False).alias(mark)), pl.LazyFrame({mark: [True]})]
    ended, empty = False, True
    for batch in pl.concat(marked, how="diagonal").collect_batches():
        # Where it filters by a damaged page, Polars keeps every row and leaves that column short.
        if any(len(column) != batch.height for column in batch):
            raise pl.exceptions.PanicException("A column stopped before its end.")
        if batch.drop_in_place(mark).last():
            ended, batch = True, batch.head(batch.height - 1)
        if batch.height or (ended and empty):
            empty = False
            yield batch
    if not ended:
        raise pl.exceptions.PanicException("The plan stopped before its end.")
