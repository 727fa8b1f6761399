"""What can be done with a table in parts, and the case of one part."""

import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.frames import select_columns
from tirai._engine.sizes import estimated_bytes

Result = TypeVar("Result")
Change = Callable[[pl.DataFrame], pl.DataFrame]
# Takes the number of a part too.
Numbered = Callable[[int, pl.DataFrame], pl.DataFrame]
# Gives, for each row, the number of the part to send it to.
Partitioner = Callable[[pl.DataFrame], NDArray[np.integer[Any]]]


class PartitionedTable(ABC):
    """One or more frames with the same columns, in order.

    The functions given here may run in other threads or processes, and more than once for a part.
    So each must give the same result every time, and none may draw noise or touch a budget.

    Parts that come from a source can be read once. What `persist`, `repartition`, `shuffle` and
    `scatter` give, and what is mapped from that, can be read again and again, and is the same each
    time.
    """

    # The whole table, where it is one part in this process's memory.
    whole: pl.DataFrame | None = None

    @abstractmethod
    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Brings each part in turn to this process."""

    @abstractmethod
    def map_numbered(self, change: Numbered) -> "PartitionedTable": ...

    @abstractmethod
    def fold_numbered(
        self,
        summarize: Callable[[int, pl.DataFrame], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Merges the summaries of all parts, in order. `merge` must be associative."""

    @abstractmethod
    def persist(self) -> "PartitionedTable":
        """Reads the parts now, and stores them."""

    @abstractmethod
    def repartition(self, by: Sequence[str], shrink: Change | None = None) -> "PartitionedTable":
        """Reads the parts now, and stores them so that rows equal in `by` share a part.

        `shrink` merges rows that are equal in `by`, and is called on any rows at any time.
        """

    @abstractmethod
    def shrink_whole(self, shrink: Change) -> pl.DataFrame | None:
        """The whole table after `shrink`, or `None` as soon as that looks too large to hold."""

    @abstractmethod
    def shuffle(self, address: Partitioner, count: int) -> "PartitionedTable":
        """Reads the parts now, and stores their rows in `count` parts, in their order."""

    @abstractmethod
    def scatter(self) -> "PartitionedTable":
        """Reads the parts now, and stores each row in a random one of about as many parts."""

    @abstractmethod
    def zip(
        self,
        other: "PartitionedTable",
        combine: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame],
    ) -> "PartitionedTable":
        """`other` must come from these parts, and be as many."""

    @abstractmethod
    def chain(self, other: "PartitionedTable") -> "PartitionedTable":
        """These parts, and then the others."""

    def collect_if_small(self) -> pl.DataFrame | None:
        """The whole table, if it is known to fit in memory. Otherwise no row is read."""
        return None

    def known_height(self) -> int | None:
        """The number of rows, if it takes no pass to find."""
        return None

    def persist_without_disk(self) -> "PartitionedTable | None":
        """As `persist`, or `None` and nothing is read if that would take this machine's disk."""
        return self.persist()

    def to_local(self) -> "PartitionedTable":
        """The same partitions, on which all further work is done in this process."""
        return self

    def disk_needed(self) -> int:
        """The bytes of this machine's disk that storing and then repartitioning it may take."""
        return 2 * self.sum(estimated_bytes)

    def in_turn(self) -> Iterator[pl.DataFrame]:
        """The partitions, without working ahead, for a reader that does so itself."""
        return iter(self)

    def with_schema(self) -> tuple["PartitionedTable", pl.Schema]:
        """Reads the first partition for its schema. The table given back can be read once."""
        return self.to_local().with_schema()

    def require_room(self, bytes_a_row: int) -> None:  # noqa: B027
        """Raises if the disk could not take these stored parts again, with that much more."""

    def map(self, change: Change) -> "PartitionedTable":
        return self.map_numbered(lambda _, part: change(part))

    def fold(
        self, summarize: Callable[[pl.DataFrame], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return self.fold_numbered(lambda _, part: summarize(part), merge)

    def columns(self, names: Sequence[str]) -> "PartitionedTable":
        return self.map(lambda part: select_columns(part, names))

    def sum(self, summarize: Callable[[pl.DataFrame], Result]) -> Result:
        total: Result = self.fold(summarize, operator.add)
        return total

    def each(self, summarize: Callable[[pl.DataFrame], Result]) -> list[Result]:
        return self.sum(lambda part: [summarize(part)])

    def height(self) -> int:
        return self.sum(len)

    def collect(self) -> pl.DataFrame:
        return stacked(self)


class InMemoryTable(PartitionedTable):
    """A table in memory. Everything is done at once."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.whole = self._frame = frame

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield self._frame

    def map_numbered(self, change: Numbered) -> PartitionedTable:
        return InMemoryTable(change(0, self._frame))

    def fold_numbered(
        self,
        summarize: Callable[[int, pl.DataFrame], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        return summarize(0, self._frame)

    def persist(self) -> PartitionedTable:
        return self

    def repartition(self, by: Sequence[str], shrink: Change | None = None) -> PartitionedTable:
        return self

    def collect_if_small(self) -> pl.DataFrame:
        return self._frame

    def with_schema(self) -> tuple[PartitionedTable, pl.Schema]:
        return self, self._frame.schema

    def known_height(self) -> int:
        return self._frame.height

    def shrink_whole(self, shrink: Change) -> pl.DataFrame:
        return shrink(self._frame)

    def shuffle(self, address: Partitioner, count: int) -> PartitionedTable:
        return self if count == 1 else self._streamed().shuffle(address, count)

    def scatter(self) -> PartitionedTable:
        return self

    def zip(
        self, other: PartitionedTable, combine: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame]
    ) -> PartitionedTable:
        return InMemoryTable(combine(self._frame, other.collect()))

    def chain(self, other: PartitionedTable) -> PartitionedTable:
        return self._streamed().chain(other)

    def _streamed(self) -> PartitionedTable:
        from tirai._engine._local import LocalTable

        return LocalTable.of(lambda: self)


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(list(frames), rechunk=False)


def partition_seed(key: bytes, number: int) -> bytes:
    """For sampling a part's rows in the same way on every try. Never for noise."""
    return hashlib.sha256(key + number.to_bytes(8)).digest()


def dice_of_part(key: bytes, number: int) -> np.random.Generator:
    """For shuffling a part's rows in the same way on every try. Never for noise."""
    return np.random.default_rng(int.from_bytes(partition_seed(key, number)))
