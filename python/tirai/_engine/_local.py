"""Parts that one machine works through in turn, and stores in temporary files."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial, reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._engine import sizes
from tirai._engine._batches import draining, joined, take, take_shrinking
from tirai._engine._buckets import Bucket, combined
from tirai._engine._pieces import rows_in, scatter
from tirai._engine._spill import Cells, Place, SpillFile, require_room
from tirai._engine.hashing import by_hash
from tirai._engine.sizes import estimated_bytes
from tirai._engine.table import (
    Change,
    InMemoryTable,
    Numbered,
    PartitionedTable,
    Partitioner,
    Result,
    stacked,
)

Load = Callable[[], pl.DataFrame]

# A part that is still too large then holds one key, which no cut divides.
_MOST_CUTS = 4


class LocalTable(PartitionedTable):
    def __init__(
        self,
        loads: Callable[[], Iterable[Load]],
        height: int | None = None,
        stored: int = 0,
        size: float = math.inf,
    ) -> None:
        """Parts that are stored know their rows, and their bytes on disk."""
        self._loads, self._height, self._bytes = loads, height, stored
        self._size = size

    @staticmethod
    def adopt(table: PartitionedTable) -> "LocalTable":
        return table if isinstance(table, LocalTable) else LocalTable.of(lambda: table)

    @staticmethod
    def repartition_alike(tables: Sequence["LocalTable"], by: str) -> list[PartitionedTable]:
        def cut(tables: Sequence[LocalTable], ways: int, cuts: int) -> Iterator[list[Bucket]]:
            address = by_hash([by], ways, cuts, spread_nulls=True)
            last: list[Bucket] = []
            for each in zip(*(table._buckets(address, ways) for table in tables), strict=True):
                size = sum(bucket.size for bucket in each)
                if size > sizes.HELD // 2 and cuts < _MOST_CUTS:
                    again = [LocalTable.of(partial(bucket.parts, None)) for bucket in each]
                    yield from cut(again, min(math.ceil(size / sizes.PART), sizes.FAN), cuts + 1)
                elif last and size + sum(bucket.size for bucket in last) <= sizes.PART:
                    last = list(map(Bucket.extend, last, each))
                else:
                    if last:
                        yield last
                    last = list(each)
            if last:
                yield last

        return [_stored(list(each)) for each in zip(*cut(tables, sizes.FAN, 1), strict=True)]

    def collect_if_small(self) -> pl.DataFrame | None:
        return self.collect() if self._size <= sizes.HELD else None

    def in_turn(self) -> Iterator[pl.DataFrame]:
        return in_turn(self)

    def with_schema(self) -> tuple[PartitionedTable, pl.Schema]:
        return with_schema(self)

    def known_height(self) -> int | None:
        return self._height

    def persist_without_disk(self) -> PartitionedTable | None:
        return None if self._height is None else self

    @staticmethod
    def of(frames: Callable[[], Iterable[pl.DataFrame]]) -> "LocalTable":
        return LocalTable(lambda: (frame.clone for frame in frames()))

    @staticmethod
    def once(batches: Iterator[pl.DataFrame]) -> PartitionedTable:
        """Takes at least one batch, of any size. A table that is small enough is held."""
        parts = joined(batches)
        start, ended = take(parts, sizes.HELD)
        if ended:
            return InMemoryTable(stacked(start))
        unread = [itertools.chain(draining(start), parts)]
        return LocalTable.of(unread.pop)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self._results(lambda part: part)

    def map_numbered(self, change: Numbered) -> PartitionedTable:
        def changed(number: int, load: Load) -> Load:
            return lambda: change(number, load())

        return LocalTable(lambda: itertools.starmap(changed, enumerate(self._loads())))

    def fold_numbered(
        self,
        summarize: Callable[[int, pl.DataFrame], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        # Closing waits for the threads, so that none goes on writing after an error.
        with closing(self._numbered_results(summarize)) as results:
            return reduce(merge, results)

    def persist(self) -> PartitionedTable:
        spool = SpillFile()
        found = self._results(lambda p: (len(p), estimated_bytes(p), spool.put_columns(p)))
        heights, size, stored = zip(*found, strict=True)
        return _Kept(spool, stored, sum(heights), sum(size))

    def height(self) -> int:
        return super().height() if self._height is None else self._height

    def repartition(self, by: Sequence[str], shrink: Change | None = None) -> PartitionedTable:
        loads, spilling = iter(self._loads()), False

        def until_spilling() -> Iterator[Load]:
            while not spilling and (load := next(loads, None)):
                yield load

        parts = iter(LocalTable(until_spilling))
        start, ended = take_shrinking(parts, shrink)
        if ended:
            return InMemoryTable(stacked(start))
        spilling = True
        start += parts  # Those that the threads had begun.
        rest = LocalTable(lambda: itertools.chain((each.clone for each in draining(start)), loads))
        return _stored(list(rest._cut(by, shrink, sizes.FAN, 1)))

    def shrink_whole(self, shrink: Change) -> pl.DataFrame | None:
        start, ended = take_shrinking(self._results(shrink), shrink)
        return shrink(stacked(start)) if ended else None

    def shuffle(self, address: Partitioner, count: int) -> PartitionedTable:
        return _stored(self._buckets(address, count))

    def scatter(self) -> PartitionedTable:
        return _stored(list(self._scattered(max(sizes.FAN // 4, 2))))

    def zip(
        self, other: PartitionedTable, combine: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame]
    ) -> PartitionedTable:
        def both(ours: Load, theirs: Load) -> Load:
            return lambda: combine(ours(), theirs())

        return LocalTable(
            lambda: itertools.starmap(both, zip(self._loads(), _loads(other), strict=True))
        )

    def chain(self, other: PartitionedTable) -> PartitionedTable:
        return LocalTable(lambda: itertools.chain(self._loads(), _loads(other)))

    def require_room(self, bytes_a_row: int) -> None:
        require_room(self._bytes + bytes_a_row * self.height())

    def _results(self, work: Callable[[pl.DataFrame], Result]) -> Iterator[Result]:
        return self._numbered_results(lambda _, part: work(part))

    def _numbered_results(
        self, work: Callable[[int, pl.DataFrame], Result]
    ) -> Generator[Result, None, None]:
        def job(number: int, load: Load) -> Result:
            return work(number, load())

        running: deque[Future[Result]] = deque()
        with ThreadPoolExecutor(sizes.at_once(), "tirai") as pool:
            for number, load in enumerate(self._loads()):
                running.append(pool.submit(job, number, load))
                if len(running) > sizes.at_once():
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        _core.give_back()

    def _buckets(self, address: Partitioner, count: int) -> list["Bucket"]:
        spool = SpillFile()

        def store(part: pl.DataFrame) -> list[Bucket]:
            dealt, spans = scatter(part, address, count)
            start, schema, each = (
                spool.write(dealt),
                part.schema,
                estimated_bytes(part) / max(len(part), 1),
            )
            pieces = ((Place(start + s.start, len(s)), rows_in(dealt[s.start :])) for s in spans)
            return [Bucket(spool, schema, [at] * (n > 0), n, n * each) for at, n in pieces]

        return self.fold(store, lambda ours, theirs: list(map(Bucket.extend, ours, theirs)))

    def _scattered(self, ways: int, most: int = 0) -> Iterator["Bucket"]:
        """In buckets of about `most` rows, by default those of the longest part.

        Only numbers of rows decide which buckets are joined or cut again, so no cell moves a row.
        """
        heights = [1]

        def anywhere(part: pl.DataFrame) -> NDArray[np.uint32]:
            heights.append(part.height)
            return np.random.default_rng().integers(ways, size=part.height, dtype=np.uint32)

        buckets = self._buckets(anywhere, ways)
        most = most or max(heights)
        for bucket in buckets:
            bucket.size = sizes.PART * bucket.height / most
        for bucket in combined(buckets):
            if bucket.height <= 2 * most:
                yield bucket
            else:
                again = LocalTable.of(partial(bucket.parts, None))
                yield from again._scattered(min(math.ceil(bucket.height / most), ways), most)

    def _cut(
        self, by: Sequence[str], shrink: Change | None, ways: int, cuts: int
    ) -> Iterator["Bucket"]:
        for bucket in combined(self._buckets(by_hash(by, ways, cuts), ways)):
            if bucket.size <= sizes.HELD // 2 or cuts == _MOST_CUTS:
                yield bucket
            else:
                again = LocalTable.of(partial(bucket.parts, shrink))
                ways = min(math.ceil(bucket.size / sizes.PART), sizes.FAN)
                yield from again._cut(by, shrink, ways, cuts + 1)


class _Kept(LocalTable):
    """Stored by column, so that a pass reads only those that it needs."""

    def __init__(
        self, spool: SpillFile, stored: Sequence[dict[str, Cells]], height: int, size: float
    ) -> None:
        loads = [partial(spool.get_columns, part) for part in stored]
        super().__init__(lambda: loads, height, spool.size, size)
        self._spool, self._stored = spool, stored

    def persist(self) -> PartitionedTable:
        return self

    def columns(self, names: Sequence[str]) -> PartitionedTable:
        stored = [{name: part[name] for name in names} for part in self._stored]
        return _Kept(self._spool, stored, self.height(), self._size)


def _stored(buckets: list[Bucket]) -> PartitionedTable:
    height, size = sum(b.height for b in buckets), sum(p.size for b in buckets for p in b.places)
    return LocalTable(
        lambda: [bucket.load for bucket in buckets], height, size, sum(b.size for b in buckets)
    )


def in_turn(parts: PartitionedTable) -> Iterator[pl.DataFrame]:
    """Without working ahead, for a reader that does so itself."""
    return (load() for load in _loads(parts))


def with_schema(parts: PartitionedTable) -> tuple[PartitionedTable, pl.Schema]:
    """Reads the first part for its schema. The parts that are given back can be read once."""
    if parts.whole is not None:
        return parts, parts.whole.schema
    loads = iter(_loads(parts))
    first = [next(loads)()]
    return LocalTable(lambda: itertools.chain([first.pop], loads)), first[0].schema


def _loads(parts: PartitionedTable) -> Iterable[Load]:
    return parts._loads() if isinstance(parts, LocalTable) else (frame.clone for frame in parts)
