"""An opened table, which is read in partitions, one pass at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import InputChanged, InvalidValue, Unreadable
from tirai._base.redaction import redact_errors
from tirai._base.validate import require_column
from tirai._columns.frames import select_columns
from tirai._columns.sanitize import compact
from tirai._engine.create import from_partitions
from tirai._engine.hashing import fingerprint
from tirai._engine.table import Change, PartitionedTable, Result
from tirai._io.formats.first_line import require_some_column
from tirai._io.options import Options
from tirai._io.redaction import planning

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


@dataclass(frozen=True, repr=False, eq=False)
class Source(ABC):
    """What `open_table` gives. Deriving one from another reads no row of a large table."""

    schema: pl.Schema
    # Whether another pass is no more than reading the same files again.
    rereads: bool
    origin: Origin = field(default_factory=Origin, kw_only=True)

    @staticmethod
    def of(parts: PartitionedTable, schema: pl.Schema) -> "Source":
        """Takes partitions that can be read again and again."""
        return _Stored(schema, False, parts.columns)

    def read(self, names: Iterable[str] | None = None) -> PartitionedTable:
        """One pass over those columns, of which there must be one, or over all."""
        return self._read(list(dict.fromkeys(self.schema if names is None else names)))

    @abstractmethod
    def _read(self, names: Sequence[str]) -> PartitionedTable: ...

    @abstractmethod
    def with_columns(self, expressions: Sequence[pl.Expr]) -> "Source": ...

    @abstractmethod
    def filter(self, condition: pl.Expr) -> "Source": ...

    def collect(self) -> pl.DataFrame:
        return self.read().collect()

    def compare(self, names: Sequence[str], work: Callable[[PartitionedTable], Result]) -> Result:
        """`work` on those columns, in which numbers may stand for text. It may be run twice."""
        return work(self.read(names))

    def persist(self) -> "Source":
        """The same table, stored if it could be read only once."""
        return self

    def map_cells(self, change: Change) -> "Source":
        """`change` takes any of the columns, and keeps their names, types and rows."""
        return self._reading(self.schema, lambda names: self.read(names).map(change))

    def normalized(self, names: Iterable[str]) -> "Source":
        """The same table, with the numbers and dates of `names` in their plain spelling.

        A column is rewritten once however often it is named, and a name that the table lacks is
        ignored. If the options of reading have nothing to rewrite or check, this gives `self`.
        """
        options, private, done = self.origin.options, self.origin.private, self.origin.normalized
        if not ((new := set(names) - done) and options.may_normalize(private)):
            return self
        table = self.map_cells(lambda part: options.normalized(part, new, private=private))
        return replace(table, origin=replace(self.origin, normalized=done | new))

    def require_columns(self, names: Sequence[str]) -> None:
        """Refuses a name that the table lacks, without listing the cells of a doubtful header."""
        if self.origin.private and self.origin.untyped:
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
                if first:
                    raise Unreadable(
                        f"{error}. It may have changed while it was being read."
                    ) from error
                raise
            first.append(found)
            require_unchanged(found == first[0])

        return self._reading(self.schema, lambda columns: from_partitions(lambda: watched(columns)))

    def _reading(
        self, schema: pl.Schema, reader: Callable[[Sequence[str]], PartitionedTable]
    ) -> "Source":
        return Partitioned(schema, self.rereads, reader, origin=self.origin)


@dataclass(frozen=True, repr=False, eq=False)
class Partitioned(Source):
    """A table of which `reader` gives the named columns. Any new kind of source can be one."""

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
                # It is redacted here, since a worker logs its errors.
                with redact_errors(_CANNOT_COMPUTE, Unreadable):
                    return select_columns(step(part.lazy()).collect(engine="in-memory"), names)

            needed = (name for name in self.schema if selects or name in inputs or name in names)
            return self.read(needed).map(stepped)

        return self._reading(schema, read)


class _Stored(Partitioned):
    def snapshot(self, names: Sequence[str]) -> Source:
        return self


def require_unchanged(agree: bool) -> None:
    """Takes whether two passes over a table `agree`."""
    if not agree:
        raise InputChanged("The table")


def sampled_rows(height: int, most: int) -> NDArray[np.bool_]:
    """Marks up to `most` rows, which are the same each time for a table of that height."""
    wanted = np.zeros(height, bool)
    wanted[np.random.default_rng(0).choice(height, min(height, most), False)] = True
    return wanted
