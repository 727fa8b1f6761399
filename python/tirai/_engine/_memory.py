"""A table of one partition in this process's memory."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from tirai._engine.table import Change, Combine, Numbered, PartitionedTable, Result


class InMemoryTable(PartitionedTable):
    """Everything is done at once, and no row ever has to move."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield self.frame

    def map_numbered(self, change: Numbered) -> PartitionedTable:
        return InMemoryTable(change(0, self.frame))

    def fold_numbered(
        self,
        summarize: Callable[[int, pl.DataFrame], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        return summarize(0, self.frame)

    def zip(self, other: PartitionedTable, combine: Combine) -> PartitionedTable:
        return InMemoryTable(combine(self.frame, other.collect()))

    def persist(self) -> PartitionedTable:
        return self

    def repartition(self, by: Sequence[str], shrink: Change | None = None) -> PartitionedTable:
        return self

    def scatter(self) -> PartitionedTable:
        return self

    def shrink_whole(self, shrink: Change) -> pl.DataFrame:
        return shrink(self.frame)

    def with_schema(self) -> tuple[PartitionedTable, pl.Schema]:
        return self, self.frame.schema

    def known_height(self) -> int:
        return self.frame.height

    def disk_needed(self) -> int:
        return 0

    def collect_if_small(self) -> pl.DataFrame:
        return self.frame
