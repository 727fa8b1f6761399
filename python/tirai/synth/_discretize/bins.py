"""Groups a column's cells into the bins that are modelled. Reads only their noisy counts."""

import itertools
import math
import statistics
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai._dp.noise import Noisy
from tirai.synth import _points
from tirai.synth._column import Bin, Cells, Codes, Column

Indices = NDArray[np.intp]

_PLACEHOLDER = "(other)"
_MOST_BINS = 2048
# Noise alone shows nulls, NaNs, unreadable cells or outside values with about this chance.
SHOWN_BY_CHANCE = 1e-5
_SPARSE_SHARE = 0.25
_SPIKE_SHARE = 0.05


class Binned(NamedTuple):
    column: Column
    bin_of_cell: Codes
    noisy: Noisy
    # Whether much of the column lies outside its cells, or nothing is known of it.
    sparse: bool


def make_bins(name: str, dtype: pl.DataType, cells: Cells, noisy: Noisy, learned: bool) -> Binned:
    """`learned` says that the cells did not come from the user."""
    # The cells are the special ones (null, NaN, infinities), the ordinary ones, and "all others".
    ordered, others = cells.limits is not None, len(cells)
    first = len(cells.values) if ordered else 1
    ordinary = noisy._replace(counts=noisy.counts[first:others])
    shown = [c for c in (*range(first), others) if noisy.counts[c] > noisy.tail(SHOWN_BY_CHANCE)]

    weights, spikes = np.zeros(others + 1), np.zeros(others + 1, bool)
    weights[shown] = noisy.counts[shown]
    groups: list[Indices] = []
    # A column of nothing but nulls has only noise in its ordinary cells.
    if first < others and (not shown or stands_out(ordinary, 1e-4)):
        if ordered:
            weights[first:others] = found = thin_out(ordinary)
            single = cells.highs <= _points.after(cells.lows, not dtype.is_float())
            spikes[first:others] = heavy = single & (found > found.sum() * _SPIKE_SHARE)
            if others not in shown and (spread := found[~heavy].sum()) > 0 and heavy.any():
                # Rows outside the ranges, though too few to show, are not a spike's.
                found[~heavy] *= np.clip(1 + noisy.counts[others] / spread, 0.5, 2)
                weights[first:others] = found
            groups = _cluster(found, heavy, noisy.sigma, codes=bool(single.all()))
        else:
            total = max(ordinary.counts.sum(), ordinary.counts.max(), 1.0)
            weights[first:others] = project(ordinary.counts, total)
            groups = _pool(ordinary)
    groups = [first + group for group in groups] + [np.array([c]) for c in shown if c != others]
    bins = [_bin(group, weights) for group in groups]

    sparse = not groups or bool(weights[others] > _SPARSE_SHARE * weights[first:].sum())
    if others in shown or not groups:
        groups.append(np.array([others]))
        # A spike's count is known, so the other values are shared out among the rest.
        rest = weights * ~spikes if (weights * ~spikes)[first:others].any() else weights
        if rest[first:others].any() and (ordered or not (sparse and learned)):
            bins.append(_bin(np.arange(first, others), rest))
        else:
            cells, stand_ins = _stand_ins(cells, learned)
            bins.append(Bin(stand_ins, [1.0] * len(stand_ins)))

    # A cell that is never sampled may still have rows. They count with the largest bin of no spike.
    largest = np.argmax([(weights * ~spikes)[group].sum() for group in groups])
    bin_of_cell = np.full(others + 1, largest, np.uint16)
    for number, group in enumerate(groups):
        bin_of_cell[group] = number
    totals = np.array([(weights if ordered else noisy.counts)[group].sum() for group in groups])
    sigma = noisy.sigma * math.sqrt(statistics.median(map(len, groups)))
    column = Column(name, dtype, cells, bins)
    return Binned(column, bin_of_cell, Noisy(totals, sigma, noisy.laplace), sparse)


def _bin(cells: Indices, weights: Floats) -> Bin:
    heavy = cells[weights[cells] > 0]
    if len(heavy) == 0:
        return Bin(cells.tolist(), [1.0] * len(cells))
    return Bin(heavy.tolist(), weights[heavy].tolist())


def _stand_ins(cells: Cells, learned: bool) -> tuple[Cells, list[int]]:
    """Cells for rows of which it is only known that they are not null."""
    if cells.limits is not None:
        point = np.zeros(1).clip(float(cells.limits[0]), float(cells.limits[1]))
        lows = np.append(cells.lows, point)
        highs = np.append(cells.highs, _points.after(point, False))
        return replace(cells, lows=lows, highs=highs), [len(cells)]
    if not learned:
        return cells, list(range(1, len(cells))) or [0]
    values = pl.concat([cells.values, pl.Series([_PLACEHOLDER]).cast(cells.values.dtype)])
    return replace(cells, values=values), [len(cells)]


def _pool(noisy: Noisy) -> list[Indices]:
    """A bin for each category, but one for all that are too rare to learn anything more about."""
    ranking = np.argsort(-noisy.counts, kind="stable")
    most = np.clip(noisy.counts.sum() / noisy.sigma, 2, _MOST_BINS)
    own = int(min((noisy.counts > noisy.sigma / 4).sum(), most))
    groups = [np.array([cell]) for cell in np.sort(ranking[:own])]
    return groups + [np.sort(ranking[own:])] * (own < len(ranking))


def _cluster(
    weights: Floats, spikes: NDArray[np.bool_], sigma: float, codes: bool
) -> list[Indices]:
    """Bisecting k-means on the cells' positions. As cells follow the rows, that suits long tails.

    Each spike is a bin of its own. Small integers may be `codes` of categories, and get more bins.
    """
    wanted = int(np.clip(0.7 * math.sqrt(weights.sum() / sigma), 2, 32)) * (2 if codes else 1)
    alone = np.flatnonzero(spikes)
    cuts = sorted({0, len(weights), *alone.tolist(), *(alone + 1).tolist()})
    best = {span: _bisect(weights, *span) for span in itertools.pairwise(cuts)}
    while len(best) < wanted and (top := max(best, key=best.__getitem__)) and best[top][0] > 0:
        middle = best.pop(top)[1]
        best |= {span: _bisect(weights, *span) for span in ((top[0], middle), (middle, top[1]))}
    return [np.arange(start, end) for start, end in sorted(best) if weights[start:end].sum() > 0]


def _bisect(weights: Floats, start: int, end: int) -> tuple[float, int]:
    """The greatest fall in squared error that one cut gives, and where that cut is."""
    if end - start < 2:
        return 0.0, start
    mass = np.cumsum(weights[start:end])
    moment = np.cumsum(weights[start:end] * np.arange(end - start))
    left, right = mass[:-1], mass[-1] - mass[:-1]
    both = np.minimum(left, right) > 0.5
    gaps = moment[:-1] * mass[-1] - moment[-1] * left
    falls = np.divide(gaps**2, left * right * mass[-1], where=both, out=np.zeros(len(left)))
    return float(falls.max()), start + 1 + int(falls.argmax())


def project(counts: Floats, total: float) -> Floats:
    """The nearest counts that are not negative and have that total."""
    descending = np.sort(counts)[::-1]
    cut = float(((np.cumsum(descending) - total) / np.arange(1, len(counts) + 1)).max())
    return np.maximum(counts - cut, 0)


def stands_out(noisy: Noisy, chance: float) -> bool:
    """Whether the cells, together or any one of them, hold more than noise would."""
    cells = len(noisy.counts)
    together, single = noisy.tail(chance, cells), noisy.tail(chance / cells)
    return bool(noisy.counts.sum() > together or noisy.counts.max() > single)


def thin_out(noisy: Noisy) -> Floats:
    """For cells on a line: halves them again and again, and empties each half that may be noise."""
    weights, peaks = np.zeros(len(noisy.counts)), noisy.counts > noisy.tail(1e-3)
    sums, peaks_before = (np.append(0, np.cumsum(x)).tolist() for x in (noisy.counts, peaks))

    def is_clear(start: int, end: int) -> bool:
        has_peak = peaks_before[end] > peaks_before[start]
        return bool(has_peak or sums[end] - sums[start] > noisy.tail(0.025, end - start))

    pending = [(0, len(weights), max(sums[-1], 1.0))]
    while pending:
        start, end, rows = pending.pop()
        if end - start == 1:
            weights[start] = rows
            continue
        halves = [(start, (start + end) // 2), ((start + end) // 2, end)]
        kept = [half for half in halves if is_clear(*half)] or halves
        parts = {(a, b): max(sums[b] - sums[a], 1e-9) for a, b in kept}
        pending += [(*half, rows * part / sum(parts.values())) for half, part in parts.items()]
    return np.where(peaks, noisy.counts, weights)
