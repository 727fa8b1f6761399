"""One private column, which is read only as counts. Those add up across the parts of a table."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._dp.share import BudgetShare, Noisy
from tirai._engine.ops import ROWS, count_by, shrunk, stand_out
from tirai._engine.table import InMemoryTable, PartitionedTable
from tirai.accounting import Floats
from tirai.synth._column import Cells, Codes

Counts = NDArray[np.integer[Any]]
# Gives the cell of each value and, if they come for nothing, how many values each cell has.
Coder = Callable[[pl.Series], tuple[Codes, Counts | None]]

_VALUE = "value"
# Noise alone adds to the nulls, as unreadable cells, with about this chance.
_BY_CHANCE = 1e-5


class Histogram(NamedTuple):
    """The noisy count of each cell. One more code stands for all other values."""

    cells: Cells
    coder: Coder
    noisy: Noisy
    # For a column that was read from text, the noisy count of the cells that could not be.
    unreadable: float | None = None


class Values:
    """Each part has values and, if it has been merged, the rows that each stands for."""

    def __init__(self, parts: PartitionedTable, unreadable: int | None = None) -> None:
        """`unreadable` is how many of the nulls were text that is not of the column's type."""
        self._parts, self._unreadable = parts, unreadable
        # The last cells that `measure` found, if those are one for each row of a table in memory.
        self.codes: Codes | None = None

    @classmethod
    def held(cls, series: pl.Series) -> "Values":
        return cls(InMemoryTable(series.to_frame(_VALUE)))

    @classmethod
    def of(cls, table: PartitionedTable, name: str, unreadable: int | None = None) -> "Values":
        """A column of few values is read once, however often it is then counted."""
        if table.whole is not None:
            return cls(InMemoryTable(table.whole.get_column(name).to_frame(_VALUE)), unreadable)
        parts = table.columns([name]).map(lambda part: part.to_series().to_frame(_VALUE))
        few = parts.shrink_whole(partial(shrunk, keys=[_VALUE]))
        return cls(parts if few is None else InMemoryTable(few), unreadable)

    def map(self, change: Callable[[pl.Series], pl.Series]) -> "Values":
        return Values(self._parts.map(lambda p: p.with_columns(change(p[_VALUE]).alias(_VALUE))))

    def histogram(self, place: Callable[[pl.Series], Counts], cells: int) -> Counts:
        """The rows in each of `cells`. A value that is placed at `cells` counts in none."""
        return self._parts.sum(lambda part: _count(part, place(part[_VALUE]), cells + 1))[:cells]

    def measure(self, cells: Cells, coder: Coder, allowance: BudgetShare) -> Histogram:
        """Unreadable cells are counted apart from the nulls, in a cell of the same histogram.

        A row is still in one cell, so their count costs nothing more.
        """
        counts = self._code(coder, len(cells) + 1)
        if self._unreadable is None:
            return Histogram(cells, coder, allowance.measure(counts))
        counts = np.append(counts.astype(np.int64), self._unreadable)
        counts[0] -= self._unreadable
        noisy = allowance.measure(counts)
        rest, unreadable = noisy.counts[:-1], float(noisy.counts[-1])
        if unreadable > noisy.tail(_BY_CHANCE):
            rest[0] += unreadable
        return Histogram(cells, coder, noisy._replace(counts=rest), unreadable)

    def _code(self, coder: Coder, cells: int) -> Counts:
        if (whole := self._parts.whole) is None or whole.width > 1:
            return self.histogram(lambda values: coder(values)[0], cells)
        self.codes, counts = coder(whole.to_series())
        return _count(whole, self.codes, cells) if counts is None else counts

    def common(
        self, counted: Callable[[pl.Series], pl.Series], allowance: BudgetShare
    ) -> tuple[pl.Series, Floats]:
        """The values that many people hold, of those that are `counted`, and their noisy counts."""
        present = self._parts.map(lambda part: part.filter(counted(part[_VALUE])))
        found, noisy = stand_out(count_by(present, [_VALUE]), ROWS, allowance.sieve())
        return found[_VALUE], noisy


def _count(part: pl.DataFrame, places: Counts, cells: int) -> Counts:
    if part.width == 1:
        return np.bincount(places, minlength=cells)
    # Whole numbers under 2^53 add up exactly as floats.
    return np.bincount(places, part[ROWS].to_numpy(), cells).astype(np.int64)
