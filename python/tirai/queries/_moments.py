"""Counts, sums, means and variances, all from one noisy table.

A value at the place v, from 0 to 1, between its bounds spreads a weight of one over a few cells:
(1 - v, v), or ((1 - v)², 2v(1 - v), v²) for a variance. A missing value puts it in one more. That
is a histogram's sensitivity, and yet the count and both moments are linear in the cells.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats, Integers
from tirai._dp.bounds import Range
from tirai._dp.noise import Noise
from tirai._dp.share import BudgetShare
from tirai.queries._bounded_rows import BoundedColumn

ONE = _core.FIXED_ONE


class Estimate(NamedTuple):
    """A value and the ends of its interval, for each group."""

    value: NDArray[Any]
    low: NDArray[Any]
    high: NDArray[Any]

    @classmethod
    def around(cls, value: NDArray[Any], margin: float) -> "Estimate":
        return cls(value, value - margin, value + margin)

    @classmethod
    def whole(cls, value: Floats, margin: float) -> "Estimate":
        """Of a count that was measured in fractions of a row."""
        value, low, high = np.rint(value), np.ceil(value - margin), np.floor(value + margin)
        ends = value, np.minimum(low, value), np.maximum(high, value)
        return cls(*(end.astype(np.int64) for end in ends))


def with_cut(within: Estimate, higher: Estimate, *, adds_up: bool, grows: bool) -> Estimate:
    """Joins an estimate `within` some bounds to a noisier one within `higher` bounds.

    The interval is that of the second. If more rows can only make the value grow, the first bounds
    it from below too. The value is the first, moved as far as the second clearly differs: if the
    statistic `adds_up`, in proportion over all groups, and then group by group.
    """
    value = within.value.astype(np.float64)
    fine, coarse = ((each.high - each.low) / 2 for each in (within, higher))
    ratio = np.maximum(np.divide(coarse, fine, out=np.ones(len(value)), where=fine > 0), 1)
    # Noise passes this so seldom that following it adds a tenth to the squared error.
    clear = np.hypot(fine, coarse) * (1 + 0.6 * np.log(ratio))
    if adds_up and (size := math.hypot(*value)):
        along = (higher.value - value) @ value / size
        value = value * (1 + _beyond(np.array([along]), clear[:1]) / size)
    value = value + _beyond(higher.value - value, clear)
    value = np.rint(value).astype(np.int64) if within.value.dtype.kind == "i" else value
    low = np.maximum(within.low, higher.low) if grows else higher.low
    # Where the two disagree, one of them has missed, and the first is trusted.
    high = np.maximum(higher.high, within.high) if grows else higher.high
    return Estimate(value, np.minimum(low, value), np.maximum(high, value))


def _beyond(gap: Floats, clear: Floats) -> Floats:
    """The non-negative garrote: none of a gap that noise could explain, and all of a large one."""
    return gap - np.divide(clear**2, gap, out=gap.copy(), where=np.abs(gap) > clear)


def lone_sum(column: BoundedColumn, bounds: Range, share: BudgetShare, alpha: float) -> Estimate:
    """A sum that shares its measurement with nothing."""
    step = max(-bounds[0], bounds[1]) / ONE
    scale = 0.0, 1 / step, round(bounds[0] / step), round(bounds[1] / step)
    noise = share.for_rows(ONE)
    noisy = share.spend(noise)(column.moments(scale)[2::4])
    return Estimate.around(noisy * step, noise.margin(alpha) * step)


def _weights(column: BoundedColumn, bounds: Range, squares: bool) -> Integers:
    """The exact cells of each group. A row adds `ONE` to them in all, and takes from none."""
    scale = bounds[0], ONE / (bounds[1] - bounds[0]), 0, ONE
    every, present, first, second = column.moments(scale).reshape(-1, 4).T
    rest = present * ONE - first
    cells = [rest - first + second, 2 * (first - second), second] if squares else [rest, first]
    return np.column_stack([*cells, (every - present) * ONE])


@dataclass(frozen=True)
class Moments:
    """The noisy weights of each group, in rows."""

    cells: Floats
    noise: Noise
    bounds: Range

    @classmethod
    def measure(
        cls, column: BoundedColumn, bounds: Range, squares: bool, share: BudgetShare
    ) -> "Moments":
        noise = share.for_rows(ONE)
        return cls(share.spend(noise)(_weights(column, bounds, squares)) / ONE, noise, bounds)

    def sum(self, alpha: float) -> Estimate:
        values = np.linspace(*self.bounds, self.cells.shape[1] - 1)
        margin = self.noise.half_width(alpha) / ONE * math.hypot(*values)
        return Estimate.around(self.cells[:, :-1] @ values, margin)

    def values(self, alpha: float) -> Estimate:
        """The number of rows that have a value."""
        margin = self.noise.half_width(alpha) / ONE * math.sqrt(self.cells.shape[1] - 1)
        return Estimate.whole(self.cells[:, :-1].sum(axis=1), margin)

    def mean(self, alpha: float) -> Estimate:
        low, high = self.bounds
        return Estimate(*(np.clip(low + x * (high - low), low, high) for x in self._place(alpha)))

    def variance(self, alpha: float) -> Estimate:
        """The interval covers the squared distance from each plausible mean."""

        def around(mean: Floats) -> tuple[Floats, Floats, Floats]:
            squares = np.column_stack([mean**2, mean**2 - mean, (1 - mean) ** 2])
            return self._average(squares, 0.9 * alpha, 0.25)

        mean, least, most = self._place(0.1 * alpha)
        value, low, high = around(mean)
        for other in np.linspace(least, most, 9):
            _, lower, higher = around(other)
            low, high = np.minimum(low, lower), np.maximum(high, higher)
        width = self.bounds[1] - self.bounds[0]
        return Estimate(value * width**2, low * width**2, high * width**2)

    def _place(self, alpha: float) -> tuple[Floats, Floats, Floats]:
        return self._average(np.linspace(0, 1, self.cells.shape[1] - 1)[None, :], alpha, 1.0)

    def _average(self, values: Floats, alpha: float, most: float) -> tuple[Floats, Floats, Floats]:
        """The average of `values` weighted by the cells, which lies from 0 to `most`.

        At the true average r, the sum of (values - r) * cells is pure noise. The interval holds
        each r for which that is believable (Fieller's method), the roots of a quadratic.
        """
        cells, spread = self.cells[:, :-1], (self.noise.half_width(alpha) / ONE) ** 2
        count = cells.sum(axis=1)
        leading = count**2 - spread * cells.shape[1]
        known = (count > 0) & (leading > 0)
        ratio = np.full(len(count), most / 2)
        np.divide((cells * values).sum(axis=1), count, out=ratio, where=count > 0)
        gaps, leading = values - ratio[:, None], np.where(known, leading, 1)
        shift = -spread * gaps.sum(axis=1) / leading
        radius = np.sqrt(shift**2 + spread * (gaps**2).sum(axis=1) / leading)
        low = np.where(known, ratio + shift - radius, 0)
        high = np.where(known, ratio + shift + radius, most)
        return np.clip(ratio, 0, most), np.clip(low, 0, most), np.clip(high, 0, most)


def count_from(tables: list[Moments], alpha: float) -> Estimate:
    """The rows of each group, averaged over the tables."""
    totals = [table.cells.sum(axis=1) for table in tables]
    value = np.average(totals, axis=0, weights=_precisions(tables))
    return Estimate.whole(value, count_margin(tables, alpha))


def count_margin(tables: list[Moments], alpha: float) -> float:
    return tables[0].noise.half_width(alpha) / ONE / math.sqrt(sum(_precisions(tables)))


def _precisions(tables: list[Moments]) -> list[float]:
    """Relative to that of one cell of the first table."""
    first = tables[0].noise.sigma
    return [(first / table.noise.sigma) ** 2 / table.cells.shape[1] for table in tables]
