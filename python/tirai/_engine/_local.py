"""Partitions that one machine works through in turn, and stores in temporary files."""

import itertools
import math
import secrets
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial, reduce
from typing import NamedTuple

import polars as pl

from tirai import _core
from tirai._base.arrays import np
from tirai._base.progress import progress
from tirai._columns.frames import frame_from_series, select_columns
from tirai._engine import sizes
from tirai._engine._blocks import encode
from tirai._engine._memory import InMemoryTable
from tirai._engine.disk import Spilled, SpillFile, require_room
from tirai._engine.hashing import by_hash
from tirai._engine.sizes import draining, estimated_bytes, joined, take_shrinking
from tirai._engine.table import (
    Backend,
    Change,
    Combine,
    Numbered,
    PartitionedTable,
    Partitioner,
    Result,
)

Load = Callable[[], pl.DataFrame]

# A bucket that is still too large then holds one key, which no split divides.
_MOST_SPLITS = 4


class LocalTable(Backend):
    """Each partition is a function that loads it, which one of a few threads calls."""

    def __init__(self, loads: Callable[[], Iterable[Load]], count: int | None = None) -> None:
        """Where the `count` of the partitions is known, a pass shows how far it is."""
        self._loads, self._count = loads, count

    @staticmethod
    def of(frames: Callable[[], Iterable[pl.DataFrame]]) -> "LocalTable":
        return LocalTable(lambda: (frame.clone for frame in frames()))

    @staticmethod
    def adopt(table: PartitionedTable) -> "LocalTable":
        return table if isinstance(table, LocalTable) else LocalTable.of(lambda: table)

    @staticmethod
    def repartition_alike(
        tables: Sequence[PartitionedTable], by: Sequence[str], spread_nulls: bool
    ) -> list[PartitionedTable]:
        return _split(tables, partial(by_hash, by, spread_nulls))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self._results(lambda _, part: part)

    def in_turn(self) -> Iterator[pl.DataFrame]:
        return (load() for load in self._loads())

    def with_schema(self) -> tuple[PartitionedTable, pl.Schema]:
        loads = iter(self._loads())
        first = [next(loads)()]
        return LocalTable(lambda: itertools.chain([first.pop], loads)), first[0].schema

    def map_numbered(self, change: Numbered) -> PartitionedTable:
        return LocalTable(lambda: self._then(change), self._count)

    def fold_numbered(
        self,
        summarize: Callable[[int, pl.DataFrame], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        # Closing waits for the threads, so that none goes on writing after an error.
        with closing(self._results(summarize)) as results:
            return reduce(merge, results)

    def zip(self, other: PartitionedTable, combine: Combine) -> PartitionedTable:
        def loads() -> Iterator[Load]:
            for pair in zip(self._loads(), LocalTable.adopt(other)._loads(), strict=True):
                yield partial(lambda ours, theirs: combine(ours(), theirs()), *pair)

        return LocalTable(loads, self._count)

    def persist(self) -> "_Stored":
        file = SpillFile()

        def store(part: pl.DataFrame) -> _Partition:
            # Each column is stored on its own, so that a pass reads only those that it needs.
            columns = {cells.name: Spilled(file, *encode(cells.to_frame())) for cells in part}

            def read(names: Sequence[str]) -> pl.DataFrame:
                return frame_from_series(columns[name].read([name]).to_series() for name in names)

            return _Partition(read, part.schema, part.height, estimated_bytes(part), file)

        return _Stored(self.each(store))

    def persist_without_disk(self) -> PartitionedTable | None:
        return None

    def shrink_whole(self, shrink: Change) -> pl.DataFrame | None:
        start, ended = take_shrinking(iter(self.map(shrink)), shrink)
        return shrink(pl.concat(start)) if ended else None

    def repartition(self, by: Sequence[str], shrink: Change | None = None) -> PartitionedTable:
        loads, spilling = iter(self._loads()), False

        def until_spilling() -> Iterator[Load]:
            while not spilling and (load := next(loads, None)):
                yield load

        parts = iter(LocalTable(until_spilling))
        start, ended = take_shrinking(parts, shrink)
        if ended:
            return InMemoryTable(pl.concat(start))
        spilling = True
        start += parts  # Those that the threads had begun.
        rest = LocalTable(lambda: itertools.chain((each.clone for each in draining(start)), loads))

        def by_key(count: int, seed: int) -> Partitioner:
            # The codes of one table's Categorical hold still in this process, and hash sooner.
            partitioner = by_hash(by, False, count, seed)
            return lambda part: partitioner(frame_from_series(part[n].to_physical() for n in by))

        return _split([rest], by_key, shrink)[0]

    def shuffle(self, partitioner: Partitioner, count: int) -> PartitionedTable:
        buckets = _Buckets(self, partitioner, count)
        return _Stored([buckets.partition(slice(at, at + 1)) for at in range(count)])

    def scatter(self) -> PartitionedTable:
        # A partition is never tried again here, so each may draw from a fresh key.
        def at_random(count: int, _seed: int) -> Partitioner:
            return lambda frame: _core.random_buckets(frame.height, count, secrets.token_bytes(32))

        return _split([self], at_random)[0]

    def _then(self, work: Callable[[int, pl.DataFrame], Result]) -> Iterator[Callable[[], Result]]:
        for number, load in enumerate(self._loads()):
            yield partial(lambda number, load: work(number, load()), number, load)

    def _results(self, work: Callable[[int, pl.DataFrame], Result]) -> Generator[Result]:
        with (
            progress("Going through the rows", self._count) as report,
            closing(sizes.in_order(self._then(work))) as results,
        ):
            for done, result in enumerate(results, 1):
                yield result
                report(done)
        _core.give_back()


class _Partition(NamedTuple):
    """A partition on the disk. Its `size` is what it takes in memory."""

    read: Callable[[Sequence[str]], pl.DataFrame]
    schema: pl.Schema
    height: int
    size: float
    file: SpillFile


class _Stored(LocalTable):
    """The columns `names` of partitions on the disk, or all of them."""

    def __init__(self, parts: Sequence[_Partition], names: Sequence[str] | None = None) -> None:
        self._parts, self._names = parts, parts[0].schema.names() if names is None else names
        loads = [partial(part.read, self._names) for part in parts]
        super().__init__(lambda: loads, len(loads))

    def persist(self) -> "_Stored":
        return self

    def converted(self, change: Change) -> "_Stored":
        """The same store, read through `change`, which takes any columns and keeps their names."""

        def of_part(part: _Partition) -> _Partition:
            schema = change(pl.DataFrame(schema=part.schema)).schema
            return part._replace(read=lambda names: change(part.read(names)), schema=schema)

        return _Stored(list(map(of_part, self._parts)), self._names)

    def persist_without_disk(self) -> PartitionedTable:
        return self

    def columns(self, names: Sequence[str]) -> PartitionedTable:
        return _Stored(self._parts, list(dict.fromkeys(names)))

    def prefixed(self, prefix: str) -> PartitionedTable:
        def of_part(part: _Partition) -> _Partition:
            def read(names: Sequence[str]) -> pl.DataFrame:
                found = part.read([name.removeprefix(prefix) for name in names])
                return frame_from_series(map(pl.Series.alias, found, names))

            schema = pl.Schema({prefix + name: dtype for name, dtype in part.schema.items()})
            return part._replace(read=read, schema=schema)

        return _Stored(list(map(of_part, self._parts)), [prefix + name for name in self._names])

    def with_schema(self) -> tuple[PartitionedTable, pl.Schema]:
        return self, pl.Schema({name: self._parts[0].schema[name] for name in self._names})

    def heights(self) -> list[int]:
        return [part.height for part in self._parts]

    def known_height(self) -> int:
        return self.height()

    def collect_if_small(self) -> pl.DataFrame | None:
        return self.collect() if sum(part.size for part in self._parts) <= sizes.HELD else None

    def with_row_index(self, name: str) -> PartitionedTable:
        def numbered(part: _Partition, start: int) -> _Partition:
            def read(names: Sequence[str]) -> pl.DataFrame:
                index = pl.int_range(start, start + part.height, dtype=pl.UInt32, eager=True)
                others = [each for each in names if each != name]
                columns = [index.alias(name), *(part.read(others) if others else ())]
                return select_columns(frame_from_series(columns), names)

            return part._replace(read=read, schema=pl.Schema({name: pl.UInt32(), **part.schema}))

        starts = itertools.accumulate(self.heights(), initial=0)
        return _Stored(list(map(numbered, self._parts, starts)), [name, *self._names])

    def require_room(self, bytes_a_row: int) -> None:
        stored = sum(file.size for file in {part.file for part in self._parts})
        require_room(stored + bytes_a_row * self.height())


class _Buckets:
    """The rows of a table on the disk. A bucket has one block from each of its partitions."""

    def __init__(self, table: PartitionedTable, partitioner: Partitioner, count: int) -> None:
        self._file = SpillFile()

        def spill(part: pl.DataFrame) -> tuple[Spilled, int]:
            return Spilled(self._file, *encode(part, partitioner, count)), estimated_bytes(part)

        found = LocalTable.adopt(table).each(spill)
        self._sources = [source for source, _ in found]
        self._schema = self._sources[0].encoding.schema
        self._heights = np.array([source.heights for source in self._sources]).sum(axis=0)
        # Every row counts as one of average size. Only numbers of rows then decide which buckets
        # are joined or split, so in a random shuffle no cell moves a row.
        self.sizes = self._heights * sum(size for _, size in found) / max(self._heights.sum(), 1)

    def partition(self, buckets: slice) -> _Partition:
        def read(names: Sequence[str]) -> pl.DataFrame:
            return pl.concat(source.read(names, buckets) for source in self._sources)

        height, size = int(self._heights[buckets].sum()), self.sizes[buckets].sum()
        return _Partition(read, self._schema, height, size, self._file)

    def table(self, buckets: slice, shrink: Change | None) -> PartitionedTable:
        """The rows of buckets that are too large to be one partition."""
        names = self._schema.names()
        table = LocalTable.of(lambda: joined(each.read(names, buckets) for each in self._sources))
        return table.map(shrink) if shrink else table


def _split(
    tables: Sequence[PartitionedTable],
    partitioner: Callable[[int, int], Partitioner],
    shrink: Change | None = None,
) -> list[PartitionedTable]:
    """Deals the rows of all tables to buckets, and makes partitions of those.

    Small buckets are joined, and one that is too large to hold, all tables together, is dealt
    again. `partitioner` takes the number of buckets, and a seed that differs from round to round.
    """

    def deal(
        tables: Sequence[PartitionedTable], count: int, depth: int
    ) -> Iterator[list[_Partition]]:
        dealt = [_Buckets(table, partitioner(count, depth), count) for table in tables]
        for span, size in _spans(np.sum([each.sizes for each in dealt], 0).tolist()):
            if size <= sizes.HELD or depth == _MOST_SPLITS:
                yield [each.partition(span) for each in dealt]
            else:
                again = [each.table(span, shrink) for each in dealt]
                yield from deal(again, min(math.ceil(size / sizes.PART), sizes.FAN), depth + 1)

    return [_Stored(parts) for parts in zip(*deal(tables, sizes.FAN, 1), strict=True)]


def _spans(bucket_sizes: Sequence[float]) -> Iterator[tuple[slice, float]]:
    """Runs of consecutive buckets that make up a partition or have one large bucket, and sizes."""
    start, total = 0, 0.0
    for at, size in enumerate(bucket_sizes):
        if total and size and total + size > sizes.PART:
            yield slice(start, at), total
            start, total = at, 0.0
        total += size
    yield slice(start, len(bucket_sizes)), total
