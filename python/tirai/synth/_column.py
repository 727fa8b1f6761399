"""A column of a model: how its bins turn back into values."""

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


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    cells: Cells
    bins: list[Bin]

    def decode(self, codes: Codes, random: np.random.Generator) -> pl.Series:
        cells, drawn = self.cells, self._draw_cells(codes, random)
        exact = drawn < len(cells.values)
        if cells.limits is None or exact.all():
            return cells.values.cast(self.dtype)[drawn.astype(np.uint32)].alias(self.name)

        ranges = np.maximum(drawn.astype(np.intp) - len(cells.values), 0)
        lows, highs = cells.lows[ranges], cells.highs[ranges]
        points = lows + random.random(len(codes)) * (highs - lows)
        points = np.minimum(points, np.nextafter(cells.highs, -np.inf)[ranges])
        whole = not self.dtype.is_float()
        if whole:
            points = np.floor(points)
        if cells.step:
            # A range of one point is a spike, which is kept as it is.
            spikes = cells.highs <= _points.after(cells.lows, whole)
            points = np.where(spikes[ranges], points, _points.rounded(points, cells.step))
        series = _points.from_points(points, self.dtype, cells.limits)
        if exact.any():
            series = cells.values.gather(drawn * exact).zip_with(pl.Series(exact), series)
        return series.alias(self.name)

    def _draw_cells(self, codes: Codes, random: np.random.Generator) -> Codes:
        members = np.array([cell for bin in self.bins for cell in bin.cells], np.uint16)
        if len(members) == len(self.bins):
            return members.take(codes)
        # Bin b covers [b, b + 1), and its cells share that stretch by weight.
        starts = [
            number + np.cumsum([0, *bin.weights[:-1]]) / sum(bin.weights)
            for number, bin in enumerate(self.bins)
        ]
        points = codes + random.random(len(codes)) * (1 - 1e-9)
        return members.take(_core.locate(points, np.concatenate(starts)[1:].tolist()))
