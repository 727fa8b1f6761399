"""The long tails of a column of ranges. Reads only noisy counts."""

import math
from dataclasses import replace

import numpy as np

from tirai._base.arrays import Floats
from tirai.synth._column import Bin, Column

# A range is tapered if its neighbour is this many times as dense.
_DENSER = 4
# The share of a column's rows that counts as its tail.
TAIL_SHARE = 0.01


def heavy_tail(distances: Floats, shares: Floats) -> float | None:
    """The distance at which the farthest rows begin, if they hold most of the squared distances."""
    order = np.argsort(-distances)
    distances, squares = distances[order], np.cumsum(shares[order] * distances[order] ** 2)
    last = min(int(np.searchsorted(np.cumsum(shares[order]), TAIL_SHARE)), len(order) - 1)
    return float(distances[last]) if distances[last] and squares[last] > squares[-1] / 2 else None


def tapered(column: Column, weights: Floats) -> Column:
    """Cuts a wide range at the end of a tail into pieces that thin out.

    Too few rows lie there to cut it by measuring, and an even draw would put them much too far
    out. `weights` has the rows of each cell.
    """
    cells, first = column.cells, len(column.cells.values)
    ranges = list(zip(cells.lows.tolist(), cells.highs.tolist(), strict=True))
    rows = weights[first:].tolist()
    wide = np.flatnonzero(~cells.singles[first:]).tolist()
    densities = [0, *(rows[at] / (ranges[at][1] - ranges[at][0]) for at in wide), 0]
    pieces = [[(*ends, 1.0)] for ends in ranges]
    for at, left, own, right in zip(wide, densities, densities[1:], densities[2:], strict=False):
        if own > 1e-290 and min(left, right) < own < max(left, right) / _DENSER:
            denser = max(left, right) / own
            pieces[at] = _pieces(*ranges[at], denser, falls=left > right, whole=cells.whole)

    starts = (first + np.cumsum([0, *map(len, pieces)])).tolist()

    def parts(cell: int, weight: float) -> list[tuple[int, float]]:
        if cell < first:
            return [(cell, weight)]
        numbered = enumerate(pieces[cell - first], starts[cell - first])
        return [(number, weight * share) for number, (_, _, share) in numbered]

    lows, highs, _ = np.reshape([piece for each in pieces for piece in each], (-1, 3)).T
    bins = [
        Bin.of(p for each in zip(*bin, strict=True) for p in parts(*each)) for bin in column.bins
    ]
    return replace(column, cells=replace(cells, lows=lows, highs=highs), bins=bins)


def _pieces(
    low: float, high: float, denser: float, *, falls: bool, whole: bool
) -> list[tuple[float, float, float]]:
    """The ends and share of each piece. The density starts as the neighbour's, and falls as a cube.

    No cliff is taken to be so steep that the rows would crowd into a sliver of the range.
    """
    scale = (high - low) * 2 / min(denser, 32)
    distances = scale * 2.0 ** np.arange(-2, math.log2((high - low) / scale))
    inner = low + distances if falls else high - distances
    edges = np.unique(np.clip([low, *(np.floor(inner) if whole else inner), high], low, high))
    shares = np.abs(np.diff((1 + np.abs(edges - (low if falls else high)) / scale) ** -2))
    return list(zip(edges[:-1], edges[1:], (shares / shares.sum()).tolist(), strict=True))
