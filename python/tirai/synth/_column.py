"""A column of a model: how its bins turn back into values."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats
from tirai.synth import _points

Codes = NDArray[np.uint16]


class Bin(NamedTuple):
    """The cells that a row in this bin may be given, and their weights."""

    cells: list[int]
    weights: list[float]


@dataclass(frozen=True)
class Cells:
    """Exact `values`, of which the first is null, and then the ranges `[lows, highs)`.

    A point of a range is rounded to `step`, unless that is 0, and kept within `limits`.
    Categories have no limits and no ranges.
    """

    values: pl.Series
    lows: Floats
    highs: Floats
    step: float = 0
    limits: _points.Limits | None = None

    def __len__(self) -> int:
        return len(self.values) + len(self.lows)

    def pieces(self, whole: bool) -> list[tuple[float | None, float, float]]:
        """The first value, width and step of each cell. Those of categories are their numbers."""
        if self.limits is None:
            return [(cell, 0, 0) for cell in range(len(self))]
        points = [None, math.nan, math.inf, -math.inf][: len(self.values)]
        # A range of one point is a spike, which is kept as it is.
        spikes, step = self.highs <= _points.after(self.lows, whole), self.step or float(whole)
        return [(point, 0, 0) for point in points] + [
            (low, 0, 0) if spike else _points.piece(low, high, step, self.limits)
            for low, high, spike in zip(self.lows, self.highs, spikes, strict=True)
        ]


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    cells: Cells
    bins: list[Bin]

    def decode(self, codes: Codes, random: np.random.Generator) -> pl.Series:
        cells, whole = self.cells, not self.dtype.is_float()
        pieces = cells.pieces(whole)
        bins = [[(w, *pieces[cell]) for cell, w in zip(*bin, strict=True)] for bin in self.bins]
        small = np.abs([cells.lows, cells.highs]).max(initial=0) < _points.EXACT
        integers = cells.limits is None or (whole and bool(small))
        drawn = pl.Series(self.name, _core.draw_values(codes, bins, integers, random.bytes(32)))
        if cells.limits is None:
            return cells.values.cast(self.dtype).gather(drawn).alias(self.name)
        return _points.from_points(drawn, self.dtype, cells.limits)
