"""One private column, which is read only as counts. Those add up across the parts of a table."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._parts import ROWS, Held, Parts, shrunk, stand_out, tally
from tirai.accounting._allowance import Allowance, Noisy
from tirai.accounting._zcdp import Floats
from tirai.synth._column import Cells, Codes

Counts = NDArray[np.integer[Any]]
# Gives the cell of each value and, if they come for nothing, how many values each cell has.
Coder = Callable[[pl.Series], tuple[Codes, Counts | None]]

_VALUE = "value"


class Histogram(NamedTuple):
    """The noisy count of each cell. One more code stands for all other values."""

    cells: Cells
    coder: Coder
    noisy: Noisy


class Values:
    """Each part has values and, if it has been merged, the rows that each stands for."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        # The last cells that `code` found, if those are one for each row of a table in memory.
        self.codes: Codes | None = None

    @classmethod
    def held(cls, series: pl.Series) -> "Values":
        return cls(Held(series.to_frame(_VALUE)))

    @classmethod
    def of(cls, table: Parts, name: str) -> "Values":
        """A column of few values is read once, however often it is then counted."""
        if table.whole is not None:
            return cls.held(table.whole.get_column(name))
        parts = table.columns([name]).map(lambda part: part.to_series().to_frame(_VALUE))
        few = parts.shrink_whole(partial(shrunk, keys=[_VALUE]))
        return cls(parts if few is None else Held(few))

    def map(self, change: Callable[[pl.Series], pl.Series]) -> "Values":
        return Values(self._parts.map(lambda p: p.with_columns(change(p[_VALUE]).alias(_VALUE))))

    def histogram(self, place: Callable[[pl.Series], Counts], cells: int) -> Counts:
        """The rows in each of `cells`. A value that is placed at `cells` counts in none."""
        return self._parts.sum(lambda part: _count(part, place(part[_VALUE]), cells + 1))[:cells]

    def code(self, coder: Coder, cells: int) -> Counts:
        if (whole := self._parts.whole) is None or whole.width > 1:
            return self.histogram(lambda values: coder(values)[0], cells)
        self.codes, counts = coder(whole.to_series())
        return _count(whole, self.codes, cells) if counts is None else counts

    def common(
        self, counted: Callable[[pl.Series], pl.Series], allowance: Allowance
    ) -> tuple[pl.Series, Floats]:
        """The values that many people hold, of those that are `counted`, and their noisy counts."""
        present = self._parts.map(lambda part: part.filter(counted(part[_VALUE])))
        found, noisy = stand_out(tally(present, [_VALUE]), ROWS, allowance.sieve())
        return found[_VALUE], noisy


def _count(part: pl.DataFrame, places: Counts, cells: int) -> Counts:
    if part.width == 1:
        return np.bincount(places, minlength=cells)
    # Whole numbers under 2^53 add up exactly as floats.
    return np.bincount(places, part[ROWS].to_numpy(), cells).astype(np.int64)
