"""The partitions of a Dask DataFrame. Dask schedules, moves, stores and retries."""

import functools
import math
import operator
import pickle
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from uuid import uuid4

import polars as pl

from tirai import _core
from tirai._base.errors import InputChanged
from tirai._base.optional import optional
from tirai._columns.frames import frame_from_series, select_columns, spare_name
from tirai._engine import sizes
from tirai._engine._blocks import encode
from tirai._engine._local import LocalTable
from tirai._engine._memory import InMemoryTable
from tirai._engine.hashing import by_hash, fingerprint
from tirai._engine.sizes import estimated_bytes
from tirai._engine.table import (
    Backend,
    Change,
    Combine,
    Numbered,
    PartitionedTable,
    Partitioner,
    Result,
    partition_seed,
)

dask = optional("dask", "dask")
# A worker spills to its disk by these sizes.
optional("dask.sizeof", "dask").sizeof.register(pl.DataFrame, estimated_bytes)

_MERGED_AT_ONCE = 8


class DaskTable(Backend):
    """Each partition is `change` of a delayed value, so that a chain of maps is one task."""

    def __init__(self, values: Sequence[Any], change: Callable[[int, Any], pl.DataFrame]) -> None:
        self._values, self._change = values, change

    def __iter__(self) -> Iterator[pl.DataFrame]:
        # Kept first, or what the partitions share would be computed anew for each.
        return (value.compute() for value in self.persist()._delayed())

    @staticmethod
    def adopt(table: PartitionedTable) -> "DaskTable":
        if isinstance(table, DaskTable):
            return table
        return DaskTable([dask.delayed(_Sealed(part)) for part in table], lambda _, p: p.value)

    @staticmethod
    def repartition_alike(
        tables: Sequence[PartitionedTable], by: Sequence[str], spread_nulls: bool
    ) -> list[PartitionedTable]:
        kept = [DaskTable.adopt(table).persist() for table in tables]
        count = max(math.ceil(sum(each.sum(estimated_bytes) for each in kept) / sizes.PART), 1)
        return [each.shuffle(by_hash(by, spread_nulls, count, 0), count) for each in kept]

    def with_schema(self) -> tuple[PartitionedTable, pl.Schema]:
        return self, DaskTable(self._values[:1], self._change).sum(lambda part: part.schema)

    def to_local(self) -> PartitionedTable:
        return LocalTable.adopt(self)

    def disk_needed(self) -> int:
        return 0

    def collect(self) -> pl.DataFrame:
        return pl.concat(list[pl.DataFrame](dask.compute(*self._delayed())))

    def map_numbered(self, change: Numbered) -> "DaskTable":
        return DaskTable(self._values, self._then(change))

    def fold_numbered(
        self,
        summarize: Callable[[int, pl.DataFrame], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        def merge_all(*results: _Sealed) -> _Sealed:
            return _Sealed(functools.reduce(merge, (each.value for each in results)))

        level = self._tasks(lambda number, part: _Sealed(summarize(number, part)))
        task = _task(merge_all, "merge")
        while len(level) > 1:
            starts = range(0, len(level), _MERGED_AT_ONCE)
            level = [task(*level[start : start + _MERGED_AT_ONCE]) for start in starts]
        merged: Result = level[0].compute().value
        return merged

    def persist(self) -> "DaskTable":
        stamped = dask.persist(*self._tasks(lambda _, part: (part, _stamp(part))))
        # Waits, so that a fault in the input shows now.
        stamps = dask.compute(*map(_task(operator.itemgetter(1), "stamp"), stamped))

        def unchanged(number: int, found: tuple[pl.DataFrame, int]) -> pl.DataFrame:
            if found[1] != stamps[number]:
                raise InputChanged("A partition that Dask had to compute again")
            return found[0]

        return _Kept(stamped, unchanged)

    def repartition(self, by: Sequence[str], shrink: Change | None = None) -> PartitionedTable:
        kept = self.persist()
        if shrink and (whole := kept.shrink_whole(shrink)) is not None:
            return InMemoryTable(whole)
        return self.repartition_alike([kept], by, False)[0]

    def shrink_whole(self, shrink: Change) -> pl.DataFrame | None:
        most = sizes.HELD // 2

        def if_small(frame: pl.DataFrame) -> pl.DataFrame | None:
            return small if estimated_bytes(small := shrink(frame)) <= most else None

        return self.fold(
            if_small, lambda a, b: None if a is None or b is None else if_small(pl.concat([a, b]))
        )

    def shuffle(self, partitioner: Partitioner, count: int) -> PartitionedTable:
        """Dask's shuffle moves pandas rows, so each of those is a block of a partition."""
        pandas, arrow = optional("pandas", "dask"), optional("pyarrow", "dask")

        def envelopes(number: int, blocks: dict[int, bytes]) -> Any:
            rows = pandas.array(list(blocks.values()), pandas.ArrowDtype(arrow.large_binary()))
            to = pandas.array(list(blocks), "int64")
            return pandas.DataFrame({"to": to, "from": number, "rows": rows})

        def sealed(number: int, part: pl.DataFrame) -> Any:
            encoding, blocks = encode(part, partitioner, count, travels=True)
            filled = ((to, data) for to, (height, data) in enumerate(blocks) if height)
            return envelopes(number, {to: pickle.dumps((encoding, data)) for to, data in filled})

        def opened(_: int, received: Any) -> pl.DataFrame:
            blocks = map(pickle.loads, received.sort_values("from")["rows"])
            frames = [encoding.decode([block], schema.names()) for encoding, block in blocks]
            return pl.concat(frames) if frames else pl.DataFrame(schema=schema)

        kept = self.persist()
        _, schema = kept.with_schema()
        frames = optional("dask.dataframe", "dask")
        post = frames.from_delayed(kept._tasks(sealed), meta=envelopes(0, {}))
        # The shuffle by "disk", the default without a Client, leaves its files until Python exits.
        method = optional("dask.utils", "dask").get_default_shuffle_method()
        delivered = post.set_index(
            "to",
            divisions=list(range(count + 1)),
            shuffle_method="tasks" if method == "disk" else method,
        )
        return DaskTable(delivered.to_delayed(), opened).persist()

    def scatter(self) -> PartitionedTable:
        key, count = secrets.token_bytes(32), len(self._values)

        def addressed(number: int, part: pl.DataFrame) -> pl.DataFrame:
            to = _core.random_buckets(part.height, count, partition_seed(key, number))
            return part.hstack([pl.Series(spare_name(part.columns), to)])

        routed = self.map_numbered(addressed).shuffle(lambda part: part[:, -1].to_numpy(), count)
        return routed.map(lambda part: select_columns(part, part.columns[:-1]))

    def zip(self, other: PartitionedTable, combine: Combine) -> PartitionedTable:
        pairs = zip(self._delayed(), self.adopt(other)._delayed(), strict=True)
        task = _task(lambda *pair: pair, "pair")
        return DaskTable([task(*pair) for pair in pairs], lambda _, pair: combine(*pair))

    def _then(self, work: Callable[[int, pl.DataFrame], Result]) -> Callable[[int, Any], Result]:
        change = self._change
        return lambda number, part: work(number, change(number, part))

    def _tasks(self, work: Callable[[int, pl.DataFrame], object]) -> list[Any]:
        task = _task(self._then(work), "part")
        return [task(number, value) for number, value in enumerate(self._values)]

    def _delayed(self) -> list[Any]:
        return self._tasks(lambda _, part: part)


class _Kept(DaskTable):
    """Dask computes a lost partition anew. With other rows, or in another order, it is refused."""

    def persist(self) -> DaskTable:
        return self

    def collect_if_small(self) -> pl.DataFrame | None:
        return self.collect() if self.sum(estimated_bytes) <= sizes.HELD // 2 else None


def _stamp(part: pl.DataFrame) -> int:
    flat = (cells for cells in part if not (cells.dtype.is_nested() or cells.dtype == pl.Object))
    columns = enumerate([pl.int_range(part.height, eager=True), *flat])
    return fingerprint(frame_from_series(cells.alias(str(at)) for at, cells in columns))


class _Sealed:
    """Crosses between processes as one pickle. Dask would lay its arrays at any odd address."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[object, ...]:
        return _unsealed, (optional("cloudpickle", "dask").dumps(self.value, protocol=4),)


def _unsealed(pickled: bytes) -> _Sealed:
    return _Sealed(pickle.loads(pickled))


def _call(work: _Sealed, *arguments: object) -> object:
    return work.value(*arguments)


def _task(work: Callable[..., object], name: str) -> Callable[..., Any]:
    """`work` enters the graph once, with all that it holds, and under a random name."""
    shipped = dask.delayed(_Sealed(work), pure=False)
    call = dask.delayed(_call, pure=False)
    return lambda *arguments: call(shipped, *arguments, dask_key_name=f"tirai-{name}-{uuid4().hex}")
