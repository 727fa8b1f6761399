"""Centres and scales rows by noisy moments, so that one set of defaults suits any table."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats
from tirai._dp.share import BudgetShare
from tirai.learn._features import MISSING, STEPS, Encoded
from tirai.learn._table import batches

# A row changes a column's three sums by this in all, and so by no more in L2.
ROW_WEIGHT = STEPS**2
# Scaling to one variance would spend as much noise on a rare feature as on a common one, and no
# scaling would drown a narrow one. This power of the variance lies between.
_POWER = 0.35
# Beside a category's feature of 1, the numbers' squares are raised to this much each, and in all.
_SQUARE, _MOST_SQUARE, _MOST_BOOST = 0.25, 4, 64
_MOST_GAIN, _FINE, _LEVELS = 64, 2**10, 256


class Examples(NamedTuple):
    """Rows as the core reads them: `numbers` in fixed point, then codes whose feature is `hot`."""

    cells: Encoded
    targets: NDArray[np.float32]
    numbers: int
    sizes: list[int]
    hot: int

    @property
    def features(self) -> int:
        return self.numbers + sum(self.sizes)

    def lengths(self, order: int) -> Floats:
        """Each row's L1 or L2 norm. The sums are of integers, so no other row affects one."""
        powers = np.empty(len(self.cells))
        for rows in batches(len(self.cells), self.numbers):
            block = self.cells[rows, : self.numbers].astype(np.float64)
            powers[rows] = np.abs(block).sum(axis=1) if order == 1 else np.vecdot(block, block)
        powers += len(self.sizes) * self.hot**order
        return (powers if order == 1 else np.sqrt(powers)) / _core.FEATURE_UNIT


@dataclass(frozen=True)
class Scaling:
    """A number at the share u of its bounds became (u - centre) * gain, and a category `hot`."""

    centres: Floats
    gains: Floats
    hot: float


def standardize(
    cells: Encoded, targets: NDArray[np.float32], sizes: list[int], share: BudgetShare
) -> tuple[Examples, Scaling]:
    """Rewrites `cells` so that the numbers are centred and a typical row has a length of 1."""
    count = cells.shape[1] - len(sizes)
    numbers, parts = cells[:, :count], batches(len(cells), count)
    means, variances, errors = moments(numbers, share.take(0.8)) if count else np.empty((3, 0))
    # Subtracting a mean that may be all noise would only lengthen sparse rows.
    centres = np.where(means > 1.5 * errors, means, 0.0)
    # A column of two equally common values keeps the size of a category's feature.
    gains = np.minimum((0.25 / variances) ** _POWER, _MOST_GAIN)

    def centred(rows: slice, unit: float) -> Floats:
        block: Floats = numbers[rows] - centres * STEPS
        block *= gains * unit / STEPS
        block *= numbers[rows] != MISSING
        return np.rint(block, out=block)

    square = 0.0
    if count:
        # A variance under its noise is not seen. Lengths, on a log scale, still show loose bounds.
        wanted = min(count * _SQUARE, _MOST_SQUARE)
        blocks = (centred(rows, _FINE) for rows in parts)
        squares = np.concatenate([[], *(np.vecdot(block, block) for block in blocks)]) / _FINE**2
        square = typical(squares, wanted / _MOST_BOOST, max(float(gains @ gains), wanted), share)
        gains *= math.sqrt(max(wanted / square, 1))
        square = max(square, wanted)
    length = math.sqrt(square + len(sizes))
    for rows in parts:
        numbers[rows] = centred(rows, _core.FEATURE_UNIT / length).clip(-STEPS, STEPS)
    hot = max(round(_core.FEATURE_UNIT / length), 1)
    scaling = Scaling(centres, gains / length, hot / _core.FEATURE_UNIT)
    return Examples(cells, targets, count, sizes, hot), scaling


def moments(places: NDArray[Any], share: BudgetShare) -> tuple[Floats, Floats, Floats]:
    """Each column's noisy mean, a variance that errs high, and the mean's noise, from 0 to 1.

    A place u adds u², 2u(1 - u) and (1 - u)² to three sums. Those come to 1, so the count of the
    values that are present comes free.
    """
    count, total, squares = np.zeros((3, places.shape[1]), np.int64)
    for rows in batches(*places.shape):
        block = np.maximum(places[rows], 0).astype(np.int64)
        count += np.count_nonzero(places[rows] != MISSING, axis=0)
        total += block.sum(axis=0)
        squares += np.einsum("ij,ij->j", block, block)
    mixed = 2 * (STEPS * total - squares)
    sums = np.concatenate([squares, mixed, count * ROW_WEIGHT - squares - mixed])
    noisy = share.measure(sums, places.shape[1])

    high, middle, low = noisy.counts.reshape(3, -1)
    present = np.maximum(high + middle + low, 4 * noisy.sigma)
    means, errors = 0.5 + (high - low) / 2 / present, noisy.sigma / present
    # Where the columns' means differ by little more than noise, they are drawn together.
    if len(means) > 3:
        pull = (len(means) - 3) * errors**2 / (np.sum((means - means.mean()) ** 2) + 1e-300)
        means += np.minimum(pull, 1) * (means.mean() - means)
    means = means.clip(0, 1)
    return means, np.maximum(means * (1 - means) - middle / 2 / present, 0) + errors, errors


def typical(values: Floats, low: float, high: float, share: BudgetShare) -> float:
    """The noisy geometric mean of `values`, each clipped to public bounds."""
    levels = np.searchsorted(np.geomspace(low, high, _LEVELS + 1)[1:-1], values).astype(np.int16)
    levels *= (STEPS + 1) // _LEVELS
    place = float(moments(levels[:, None], share)[0][0]) + 0.5 / _LEVELS
    return float(low * (high / low) ** place)
