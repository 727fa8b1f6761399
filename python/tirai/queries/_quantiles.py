"""Quantiles, by descending a tree of noisy histograms.

Each level cuts the ranges of the level above into sixteen. A row counts once in a level, however
many quantiles are sought, and only the nodes that a search reaches are ever noised.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._base.arrays import Floats, Integers
from tirai._dp.bounds import Range
from tirai._dp.noise import Noise
from tirai._dp.share import BudgetShare
from tirai.queries._bounded_rows import BoundedColumn, Cells
from tirai.queries._moments import ONE, Estimate

_FAN, _MOST_LEVELS = 16, 4
# The searches that take a step together. Each needs about a kilobyte meanwhile.
_BATCH = 2**12
# The nodes that get their noise together, so that a level is never held twice.
_NODES = 2**15
# A share of a count that is this near to a whole number is taken to be that number.
_TIE = 1e-9


class Leaves(NamedTuple):
    """`size` ranges, `density` to a unit, the lowest around `first`. Or else just integers."""

    first: float
    density: float
    size: int
    whole: bool

    @classmethod
    def between(cls, bounds: Range, dtype: pl.DataType) -> "Leaves":
        (low, high), most = bounds, _FAN**_MOST_LEVELS
        if not (low.is_integer() and high.is_integer() and high - low < most):
            return cls(low, (most - 1) / (high - low), most, False)
        # Floats are often whole, so each integer is the middle of a leaf.
        whole, width = dtype.is_integer() or dtype == pl.Boolean, int(high - low)
        density = 1 if whole else (most - 1) // width
        return cls(low, float(density), width * density + 1, whole)

    @property
    def levels(self) -> int:
        return next(depth for depth in range(1, _MOST_LEVELS + 1) if _FAN**depth >= self.size)

    def noise(self, share: BudgetShare) -> Noise:
        return share.for_rows(ONE, self.levels)

    def half_width(self, share: BudgetShare, alpha: float) -> float:
        """In rows, for each unit of the weights' norm. Every level has a share of `alpha`."""
        return self.noise(share).half_width(alpha / self.levels) / ONE

    def rank_error(self, q: float, share: BudgetShare, alpha: float) -> float:
        """About how many rows lie between a quantile and an end of its interval."""
        return self.half_width(share, alpha) * math.sqrt(
            self.levels * _FAN * max(q, 1 - q) ** 2 / 2
        )


def quantiles(
    column: BoundedColumn,
    bounds: Range,
    asked: Sequence[tuple[float, bool]],
    share: BudgetShare,
    alpha: float,
) -> tuple[list[Estimate], Estimate]:
    """Each share's quantile, which is interpolated if so `asked`, and the count of the values."""
    # The side is 0 for the quantile itself, and -1 or 1 for the values to interpolate between.
    wanted = [(q, side) for q, between in asked for side in ((-1, 1) if between else (0,))]
    searched, count = _search(column, bounds, wanted, share, alpha)
    found = dict(zip(wanted, searched, strict=True))

    def interpolated(q: float) -> Estimate:
        place = q * np.maximum(count.value - 1, 0)
        along = place - np.floor(place + _TIE)
        pairs = zip(found[q, -1], found[q, 1], strict=True)
        return Estimate(*(below + along.clip(0) * (above - below) for below, above in pairs))

    return [interpolated(q) if between else found[q, 0] for q, between in asked], count


def _rank(q: Floats, side: Floats, count: Integers) -> Floats:
    """Which of `count` sorted values a search is for, from 1."""
    between = np.floor(q * (count - 1) + _TIE) + 1 + (side > 0)
    rank: Floats = np.where(side == 0, np.ceil(q * count - _TIE), between)
    return rank.clip(1, np.maximum(count, 1))


def _search(
    column: BoundedColumn,
    bounds: Range,
    wanted: Sequence[tuple[float, int]],
    share: BudgetShare,
    alpha: float,
) -> tuple[list[Estimate], Estimate]:
    """Three searches for each group and quantile: its low end, its value and its high end.

    The quantile lies past an edge exactly when (1 - q) * (rows before) < q * (rows after). The low
    search stops at the first edge of a level where that is in doubt. So it can go wrong at only
    one edge a level, the first past the quantile, and so can the high search, from the other side.
    """
    leaves, groups = Leaves.between(bounds, column.dtype), column.rows.groups
    scale = leaves.first, leaves.density, 0, leaves.size - 1
    half_width, add_noise = leaves.half_width(share, alpha), share.spend(leaves.noise(share))

    shape, (q, side) = (len(wanted), 3, groups), np.transpose(wanted).reshape(2, -1, 1, 1, 1)
    node, found = np.broadcast_to(np.arange(groups), shape), np.zeros(shape)
    opened: list[Cells] = []
    # What the cells on either side of each search's node add to the balance and to its variance.
    balance, variance = np.zeros((2, *shape, 1))
    child, step = np.empty(shape, np.int64), max(_BATCH // (3 * len(wanted)), 1)
    for level in range(1, leaves.levels + 1):
        counts = column.tree_level(scale, leaves.levels, opened).reshape(-1, _FAN)
        counts *= ONE
        for start in range(0, len(counts), _NODES):
            counts[start : start + _NODES] = add_noise(counts[start : start + _NODES])
        if level == 1:
            count = Estimate.whole(counts.sum(axis=1) / ONE, half_width * math.sqrt(_FAN))
            # A search aims half a row short of its rank, so that little noise decides no tie.
            values = count.value[:, None].clip(0)
            balance += q * values - _rank(q, side, values) + 0.5
        for start in range(0, groups, step):
            some = np.s_[:, :, start : start + step]
            noisy = counts[node[some]] / ONE
            child[some] = _descend(noisy, q, balance[some], variance[some], half_width)
        del counts
        found = _FAN * found + child
        if level < leaves.levels:
            # Searches that meet in a node share its noise.
            cells, inverse = np.unique(_FAN * node + child, return_inverse=True)
            node = inverse.reshape(shape)
            opened.append(cells.astype(np.uint32))

    # Noise can put estimates out of order, which the quantiles never are.
    for each in np.unique(side):
        alike = np.flatnonzero(side == each)
        found[alike[np.argsort(q.ravel()[alike])], 1] = np.sort(found[alike, 1], axis=0)
    half = 0.0 if leaves.whole else 0.5
    ends = found[:, 1], found.min(axis=1) - half, found.max(axis=1) + half
    value, least, most = (np.clip(leaves.first + end / leaves.density, *bounds) for end in ends)
    return list(map(Estimate, value, least, most)), count


def _descend(
    noisy: Floats, q: Floats, balance: Floats, variance: Floats, half_width: float
) -> Integers:
    """The cell of its node that each search enters. Adds the others to `balance` and `variance`."""
    before = np.zeros((*noisy.shape[:-1], _FAN + 1))
    noisy.cumsum(axis=-1, out=before[..., 1:])
    after, cuts = before[..., -1:] - before, np.arange(_FAN + 1)

    leans = (balance + (1 - q) * before - q * after)[..., 1:-1]
    doubt = half_width * np.sqrt(variance + (1 - q) ** 2 * cuts + q**2 * cuts[::-1])[..., 1:-1]
    low = np.logical_and.accumulate(leans[:, 0] < -doubt[:, 0], axis=-1).sum(axis=-1)
    high = np.logical_or.accumulate((leans[:, 2] < doubt[:, 2])[..., ::-1], axis=-1).sum(axis=-1)
    child: Integers = np.stack([low, (leans[:, 1] < 0).sum(axis=-1), high], axis=1)[..., None]

    balance += (1 - q) * np.take_along_axis(before, child, -1)
    balance -= q * np.take_along_axis(after, child + 1, -1)
    variance += (1 - q) ** 2 * child + q**2 * (_FAN - 1 - child)
    return child[..., 0]
