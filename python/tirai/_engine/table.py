"""What can be done with a partitioned table, wherever its partitions lie."""

import hashlib
import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import polars as pl

from tirai._base.arrays import Indices
from tirai._columns.frames import frame_from_series, select_columns
from tirai._engine.sizes import estimated_bytes

Result = TypeVar("Result")
Change = Callable[[pl.DataFrame], pl.DataFrame]
Combine = Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame]
# Takes the number of a partition too.
Numbered = Callable[[int, pl.DataFrame], pl.DataFrame]
# Gives, for each row, the number of the partition to send it to.
Partitioner = Callable[[pl.DataFrame], Indices]


class PartitionedTable(ABC):
    """One or more frames with the same columns, in order.

    The functions given here may run in other threads or processes, and more than once for a
    partition. So each must give the same result every time, and none may draw noise or touch a
    budget.

    A table that comes from a source can be read once. One that is stored, as by `persist` or
    `repartition`, and what is mapped from that, can be read again, and is the same each time.
    """

    @abstractmethod
    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Brings each partition in turn to this process."""

    @abstractmethod
    def map_numbered(self, change: Numbered) -> "PartitionedTable": ...

    @abstractmethod
    def fold_numbered(
        self,
        summarize: Callable[[int, pl.DataFrame], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Merges the summaries of all partitions, in order. `merge` must be associative."""

    @abstractmethod
    def zip(self, other: "PartitionedTable", combine: Combine) -> "PartitionedTable":
        """Combines the partitions that have the same number. `other` must have as many."""

    @abstractmethod
    def persist(self) -> "PartitionedTable":
        """Reads the partitions now, and stores them."""

    @abstractmethod
    def repartition(self, by: Sequence[str], shrink: Change | None = None) -> "PartitionedTable":
        """Reads the table now, and stores it so that rows equal in `by` share a partition.

        `shrink` merges rows that are equal in `by`, and is called on any rows at any time.
        """

    @abstractmethod
    def scatter(self) -> "PartitionedTable":
        """Reads the table now, and stores each row in a random partition."""

    @abstractmethod
    def shrink_whole(self, shrink: Change) -> pl.DataFrame | None:
        """The whole table after `shrink`, or `None` as soon as that looks too large to hold."""

    @abstractmethod
    def with_schema(self) -> tuple["PartitionedTable", pl.Schema]:
        """Finds the schema. If that reads a partition, the table given back can be read once."""

    def map(self, change: Change) -> "PartitionedTable":
        return self.map_numbered(lambda _, part: change(part))

    def fold(
        self, summarize: Callable[[pl.DataFrame], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return self.fold_numbered(lambda _, part: summarize(part), merge)

    def columns(self, names: Sequence[str]) -> "PartitionedTable":
        return self.map(lambda part: select_columns(part, names))

    def prefixed(self, prefix: str) -> "PartitionedTable":
        """The same table with a prefix to each name. One that is stored stays so."""
        return self.map(lambda part: frame_from_series(s.alias(prefix + s.name) for s in part))

    def with_row_index(self, name: str) -> "PartitionedTable":
        """Stores the table, and numbers its rows from 0 in a new first column of 32 bits."""
        stored = self.persist()
        starts = list(itertools.accumulate(stored.heights(), initial=0))
        return stored.map_numbered(lambda number, part: part.with_row_index(name, starts[number]))

    def sum(self, summarize: Callable[[pl.DataFrame], Result]) -> Result:
        total: Result = self.fold(summarize, operator.add)
        return total

    def each(self, summarize: Callable[[pl.DataFrame], Result]) -> list[Result]:
        return self.sum(lambda part: [summarize(part)])

    def heights(self) -> list[int]:
        return self.each(len)

    def height(self) -> int:
        return sum(self.heights())

    def known_height(self) -> int | None:
        """The number of rows, if it takes no pass to find."""
        return None

    def collect(self) -> pl.DataFrame:
        return pl.concat(self)

    def collect_if_small(self) -> pl.DataFrame | None:
        """The whole table, if it is known to fit in memory. Otherwise no row is read."""
        return None

    def in_turn(self) -> Iterator[pl.DataFrame]:
        """The partitions, without working ahead, for a reader that does so itself."""
        return iter(self)

    def to_local(self) -> "PartitionedTable":
        """The same partitions, on which all further work is done in this process."""
        return self

    def persist_without_disk(self) -> "PartitionedTable | None":
        """As `persist`, or `None` and nothing is read if that would take this machine's disk."""
        return self.persist()

    def disk_needed(self) -> int:
        """The bytes of this machine's disk that storing and then repartitioning it may take."""
        return 2 * self.sum(estimated_bytes)

    def require_room(self, bytes_a_row: int) -> None:  # noqa: B027
        """Raises if the disk could not take this stored table again, with that much more."""


class Backend(PartitionedTable):
    """A table of many partitions, between which rows can move. Only the engine names it."""

    @staticmethod
    @abstractmethod
    def adopt(table: PartitionedTable) -> "Backend":
        """Any table, with its partitions where this backend works on them."""

    @staticmethod
    @abstractmethod
    def repartition_alike(
        tables: Sequence[PartitionedTable], by: Sequence[str], spread_nulls: bool
    ) -> list[PartitionedTable]:
        """Stores any tables so that equal keys have the same partition number in all of them."""

    @abstractmethod
    def shuffle(self, partitioner: Partitioner, count: int) -> PartitionedTable:
        """Reads the table now, and stores its rows in `count` partitions, in their order."""


def partition_seed(key: bytes, number: int) -> bytes:
    """For sampling or shuffling a partition's rows alike on every try. Never for noise."""
    return hashlib.sha256(key + number.to_bytes(8)).digest()
