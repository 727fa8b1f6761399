"""An opened table, which is read in partitions, one pass at a time."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from tirai._base.arrays import Mask, np
from tirai._base.errors import InputChanged, InvalidValue, Unreadable
from tirai._base.redaction import redact_errors
from tirai._base.validate import require_column
from tirai._base.wording import in_words
from tirai._columns.frames import frame_from_series, select_columns, spare_name
from tirai._columns.sanitize import compact
from tirai._columns.text import unwrapped
from tirai._engine.create import from_batches, from_frame, from_partitions
from tirai._engine.hashing import fingerprint
from tirai._engine.table import Change, PartitionedTable
from tirai._io import plans
from tirai._io.folders import Files
from tirai._io.options import Options
from tirai._io.redaction import planning, running

Batcher = Callable[[Sequence[str]], Iterator[pl.DataFrame]]

_CANNOT_COMPUTE = "Polars could not compute an expression ({kind}). Try it on some rows to see why."


@dataclass(frozen=True, repr=False, eq=False)
class Origin:
    """What `open_table` was given. It stays with every `Source` that is derived from that one."""

    given: object = None
    # Those of a frame are the defaults, since options describe a file.
    options: Options = field(default_factory=Options)
    private: bool = False
    # Whether it is a file that declares no types, such as a CSV, so that every column is text.
    untyped: bool = False
    normalized: frozenset[str] = frozenset()
    # Says where some rows are, which are counted from 0.
    place: Callable[[Sequence[int]], str] = lambda rows: in_words("row", [at + 1 for at in rows])


class Verbatim(NamedTuple):
    """Columns that have the very cells of some local Parquet files, and what those call them."""

    files: Files
    names: Mapping[str, str]


@dataclass(frozen=True, repr=False, eq=False)
class Source(ABC):
    """What `open_table` gives. Deriving one from another reads no row of a large table."""

    schema: pl.Schema
    # Whether another pass is no more than reading the same files again.
    rereads: bool
    origin: Origin = field(default_factory=Origin, kw_only=True)
    # A source that is derived from this one, also by `replace`, has none until it is given one.
    verbatim: Verbatim | None = field(default=None, init=False)

    @staticmethod
    def of(parts: PartitionedTable, schema: pl.Schema) -> "Source":
        """Takes partitions that can be read again and again."""
        return _Stored(schema, False, parts.columns)

    def read(self, names: Iterable[str] | None = None) -> PartitionedTable:
        """One pass over those columns, of which there must be one, or over all."""
        return self._read(list(dict.fromkeys(self.schema if names is None else names)))

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """One pass over those columns, in at least one batch. A file gives them as it is parsed."""
        return iter(self.read(names))

    @abstractmethod
    def _read(self, names: Sequence[str]) -> PartitionedTable: ...

    @abstractmethod
    def with_columns(self, expressions: Sequence[pl.Expr]) -> "Source": ...

    @abstractmethod
    def filter(self, condition: pl.Expr) -> "Source": ...

    def with_copies(self, copied: Mapping[str, str]) -> "Source":
        """Adds columns under new names. Takes, for each, the name of the column that it repeats."""
        return self._with_copies(copied).with_cells_of(self, copied)

    def _with_copies(self, copied: Mapping[str, str]) -> "Source":
        return self.with_columns([pl.col(name).alias(copy) for copy, name in copied.items()])

    def with_verbatim(self, verbatim: Verbatim | None) -> "Source":
        object.__setattr__(source := replace(self), "verbatim", verbatim)
        return source

    def with_cells_of(self, old: "Source", changed: Mapping[str, str | None]) -> "Source":
        """Notes that it has the rows of `old`, and its columns but for those that are `changed`.

        Each of those repeats the column that is named, or else has other cells.
        """
        if old.verbatim is None:
            return self
        files, stored = old.verbatim
        olds = {name: changed.get(name, name) for name in self.schema}
        names = {name: stored[was] for name, was in olds.items() if was and was in stored}
        return self.with_verbatim(Verbatim(files, names))

    def collect(self) -> pl.DataFrame:
        return self.read().collect()

    @property
    def repeats(self) -> bool:
        """Whether another pass is sure to give the same rows, unless a file has changed."""
        return self.rereads

    def persist(self) -> "Source":
        """The same table, stored if it could be read only once."""
        return self

    def map_cells(self, change: Change) -> "Source":
        """`change` takes any of the columns, and keeps their names, types and rows."""
        return self._derived(self.schema, list, lambda part, _: change(part))

    def answering_to(self, asked: Collection[str]) -> "Source":
        """The same file, with a column called as it is asked for, if only its letter case differs.

        That holds where just one column fits, and is not asked for by its own name as well.
        """
        renamed = {}
        for name in asked if isinstance(self.origin.given, str | os.PathLike) else ():
            fits = (
                []
                if name in self.schema
                else [c for c in self.schema if c.casefold() == name.casefold()]
            )
            if len(fits) == 1 and fits[0] not in asked:
                renamed[fits[0]] = name
        old = {name: column for column, name in renamed.items()}
        return self._renamed(renamed).with_cells_of(self, old) if renamed else self

    def unwrapping(self, names: Collection[str]) -> "Source":
        """The same table, with plain values in those of `names` that have an extension type."""

        def plain(part: pl.DataFrame, _: object = None) -> pl.DataFrame:
            return frame_from_series(unwrapped(s) if s.name in names else s for s in part)

        if not any(isinstance(self.schema.get(name), pl.BaseExtension) for name in names):
            return self
        return self._derived(plain(pl.DataFrame(schema=self.schema)).schema, list, plain)

    def _renamed(self, new: Mapping[str, str]) -> "Source":
        old = {name: column for column, name in new.items()}
        return self._derived(
            pl.Schema({new.get(name, name): dtype for name, dtype in self.schema.items()}),
            lambda names: [old.get(name, name) for name in names],
            lambda part, names: frame_from_series(map(pl.Series.alias, part, names)),
        )

    def normalized(self, names: Iterable[str]) -> "Source":
        """The same table, with the numbers and dates of `names` in their plain spelling.

        A column is rewritten once however often it is named, and a name that the table lacks is
        ignored. If the options of reading have nothing to rewrite or check, this gives `self`.
        """
        options, private, done = self.origin.options, self.origin.private, self.origin.normalized
        if not ((new := set(names) - done) and options.may_normalize(private)):
            return self
        table = self.map_cells(lambda part: options.normalized(part, new, private=private))
        table = replace(table, origin=replace(self.origin, normalized=done | new))
        return table.with_cells_of(self, dict.fromkeys(new))

    def require_columns(self, names: Sequence[str]) -> None:
        """Refuses a name that the table lacks, without listing the cells of a doubtful header."""
        if self.origin.private and self.origin.untyped:
            from tirai._io.formats.first_line import require_some_column

            require_some_column(names, self.schema)
        for name in names:
            require_column(name, self.schema)

    def sample(self, most: int) -> tuple[pl.DataFrame, int]:
        """The `sampled_rows` of the table, and the number of all its rows. It takes two passes."""
        table = self.snapshot(first := list(self.schema)[:1])
        height = table.read(first).height()
        wanted, found, start = sampled_rows(height, most), [], 0
        for part in table.read():
            # Rows that have been added fail the snapshot, at the end of the pass.
            if (end := start + part.height) <= height:
                found.append(compact(part.filter(wanted[start:end])))
            start = end
        return pl.concat(found), height

    def snapshot(self, names: Sequence[str]) -> "Source":
        """The same table, for several passes that must all find the same cells in `names`.

        A table that can be read again is watched, and a pass over those columns raises
        `InputChanged` at its end if they differ from the first. Any other table is stored now.
        """
        if not self.rereads:
            return replace(Source.of(self.read().persist(), self.schema), origin=self.origin)
        first: list[int] = []

        def watched(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
            found = 0
            try:
                for part in self.read([*columns, *names]).in_turn():
                    found = (found + fingerprint(select_columns(part, names))) % 2**64
                    yield select_columns(part, columns)
            except Unreadable as error:
                if not first:
                    raise
                raise Unreadable(f"{error}. It may have changed while it was being read.") from None
            first.append(found)
            require_unchanged(found == first[0])

        def read(columns: Sequence[str]) -> PartitionedTable:
            return from_partitions(lambda: watched(columns))

        return Partitioned(self.schema, self.rereads, read, origin=self.origin)

    def _derived(
        self,
        schema: pl.Schema,
        needed: Callable[[Sequence[str]], list[str]],
        change: Callable[[pl.DataFrame, Sequence[str]], pl.DataFrame],
    ) -> "Source":
        """`change` makes the named columns of some rows from those that are `needed` for them."""
        return Partitioned(
            schema,
            self.rereads,
            lambda names: self.read(needed(names)).map(lambda part: change(part, names)),
            lambda names: (change(batch, names) for batch in self.batches(needed(names))),
            origin=self.origin,
        )


@dataclass(frozen=True, repr=False, eq=False)
class Partitioned(Source):
    """A table of which `reader` gives the named columns. Any new kind of source can be one."""

    reader: Callable[[Sequence[str]], PartitionedTable]
    batcher: Batcher | None = None

    def _read(self, names: Sequence[str]) -> PartitionedTable:
        return self.reader(names)

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        return self.batcher(names) if self.batcher else super().batches(names)

    def with_columns(self, expressions: Sequence[pl.Expr]) -> Source:
        return self._then(lambda plan: plan.with_columns(expressions), expressions)

    def _with_copies(self, copied: Mapping[str, str]) -> Source:
        # A query for each batch would take longer than counting its rows.
        return self._derived(
            pl.Schema(
                {**self.schema, **{copy: self.schema[name] for copy, name in copied.items()}}
            ),
            lambda names: list(dict.fromkeys(copied.get(name, name) for name in names)),
            lambda part, names: pl.DataFrame({n: part[copied.get(n, n)] for n in names}),
        )

    def filter(self, condition: pl.Expr) -> Source:
        return self._then(lambda plan: plan.filter(condition), [condition])

    def _then(
        self, step: Callable[[pl.LazyFrame], pl.LazyFrame], expressions: Sequence[pl.Expr]
    ) -> Source:
        with planning():
            schema = step(pl.LazyFrame(schema=self.schema)).collect_schema()
        if not all(each.meta.is_row_separable(schema=self.schema) for each in expressions):
            if self.origin.untyped:
                whole = in_memory(self.collect())
                return replace(
                    whole, schema=schema, start=lambda: step(whole.start()), origin=self.origin
                )
            raise InvalidValue(
                "On a table in partitions, an expression may only look at one row at a time. "
                "Compute that column beforehand."
            )
        # A selector may pick any column.
        selects = any("cs." in str(each) for each in expressions)
        inputs = {name for each in expressions for name in each.meta.root_names()}

        def needed(names: Sequence[str]) -> list[str]:
            return [name for name in self.schema if selects or name in inputs or name in names]

        def stepped(part: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
            # It is redacted here, since a worker logs its errors.
            with redact_errors(_CANNOT_COMPUTE, Unreadable):
                return select_columns(step(part.lazy()).collect(engine="in-memory"), names)

        return self._derived(schema, needed, stepped)


class _Stored(Partitioned):
    def snapshot(self, names: Sequence[str]) -> Source:
        return self


def require_unchanged(agree: bool) -> None:
    """Takes whether two passes over a table `agree`."""
    if not agree:
        raise InputChanged("The table")


def sampled_rows(height: int, most: int) -> Mask:
    """Marks up to `most` rows, which are the same each time for a table of that height."""
    wanted = np.zeros(height, bool)
    wanted[np.random.default_rng(0).choice(height, min(height, most), False)] = True
    return wanted


@dataclass(frozen=True, repr=False, eq=False)
class Planned(Source):
    """Polars runs the plan, so an expression may look at the whole table.

    `start` gives the plan for each pass, since an open stream would block DuckDB's connection.
    """

    start: Callable[[], pl.LazyFrame]
    files: Files | None = None

    def _read(self, names: Sequence[str]) -> PartitionedTable:
        return from_batches(self.batches(names))

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        plan = self._plan(names)
        with self.files.reading(names) if self.files else running(plan):
            yield from batches_of(plan)

    def _renamed(self, new: Mapping[str, str]) -> Source:
        schema = pl.Schema({new.get(name, name): dtype for name, dtype in self.schema.items()})
        return replace(self, schema=schema, start=lambda: self.start().rename(new))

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

    @property
    def repeats(self) -> bool:
        return self.rereads and plans.repeats_parquet(self.start())


class _InMemory(Planned):
    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        return iter(self.read(names))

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


def of_batches(schema: pl.Schema, batches: Batcher) -> Source:
    """Takes the function that reads the named columns anew, in at least one batch."""
    return Partitioned(schema, True, lambda names: from_batches(batches(names)), batches)


def in_memory(table: pl.DataFrame) -> Planned:
    """What is later done to `table` in place does not reach the source."""
    return _InMemory(table.schema, False, table.clone().lazy)


def of_plan(plan: pl.LazyFrame) -> Source:
    """A scan that is written in Python may be of a stream, and so is not read again."""
    with planning():
        schema = plan.collect_schema()
    return Planned(schema, "PYTHON SCAN" not in plans.steps(plan), plan.clone().clone)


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
