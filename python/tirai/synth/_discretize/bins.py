"""Groups a column's cells into the bins that are modelled. Reads only their noisy counts."""

import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai._dp.noise import Noisy
from tirai.synth import _points
from tirai.synth._column import Bin, Cells, Codes, Column, Link, Mask
from tirai.synth._discretize.tails import heavy_tail, tapered

Indices = NDArray[np.intp]

_OTHER = "(other)"
_MOST_CATEGORIES = 2048
# Noise alone shows nulls, NaNs, unreadable cells or outside values with about this chance.
SHOWN_BY_CHANCE = 1e-5
_SPARSE_SHARE = 0.25
_SPIKE_SHARE = 0.05


class Profile(NamedTuple):
    """What the noisy counts say of the points of a column, without its placeholders."""

    rows: float
    mean: float
    median: float
    spread: float
    # A point outside these is a placeholder.
    low: float
    high: float
    least: float
    # How far from the median its farthest rows begin, if those hold most of its variance.
    tail: float | None


@dataclass
class Binning:
    """A column on its way to bins. All is public but what `code` gives: the cell of each row.

    The cells are the exact values (null, NaN, infinities), the ordinary ones, and "all others".
    """

    name: str
    dtype: pl.DataType
    cells: Cells
    code: Callable[[pl.DataFrame], Codes]
    noisy: Noisy
    # Whether the cells did not come from the user.
    learned: bool
    link: Link | None = None
    # For other columns, the cells in which this one is always null, and the nulls that are left.
    closed: dict[str, Mask] = field(default_factory=dict)
    other_nulls: float = 0
    # `group` sets the rest. The weights estimate the rows of each cell.
    weights: Floats = field(default_factory=lambda: np.empty(0))
    groups: list[Indices] = field(default_factory=list)
    spikes: Mask = field(default_factory=lambda: np.empty(0, bool))
    placeholders: Mask = field(default_factory=lambda: np.empty(0, bool))

    @property
    def first(self) -> int:
        """The first ordinary cell."""
        return len(self.cells.values) if self.cells.limits else 1

    @property
    def sparse(self) -> bool:
        """Whether much of the column lies outside its cells, or nothing but nulls is known."""
        if not self.weights[1:].any():
            return self.dtype != pl.Null
        return bool(self.weights[-1] > _SPARSE_SHARE * self.weights[self.first :].sum())

    def group(self, total: Noisy, most_bins: int) -> None:
        """Estimates the cells' rows, given a noisy `total` of the table's, and groups them."""
        noisy, first, others = self.noisy, self.first, len(self.cells)
        ordinary = noisy._replace(counts=noisy.counts[first:others])
        special = [*range(first), others]
        shown = [cell for cell in special if noisy.counts[cell] > noisy.tail(SHOWN_BY_CHANCE)]
        self.weights, self.spikes = np.zeros(others + 1), np.zeros(others + 1, bool)
        self.weights[shown], self.placeholders = noisy.counts[shown], self.spikes.copy()
        # The rows that the table has beyond the nulls may say more than many noisy cells do.
        rows, groups = _rows_in(ordinary, total, noisy.counts[special]), []
        # A column of nothing but nulls has only noise in its ordinary cells.
        if first < others and (not shown or _stands_out(ordinary, rows, 1e-4)):
            if self.cells.limits:
                groups = self._group_ranges(ordinary, rows, most_bins)
            else:
                self.weights[first:others], groups = _pool(ordinary, rows)
        self.groups = [first + group for group in groups] + [np.array([cell]) for cell in shown]
        self.groups = self.groups or [np.array([others])]

    def _group_ranges(self, ordinary: Noisy, rows: Noisy, most_bins: int) -> list[Indices]:
        cells, part = self.cells, slice(self.first, -1)
        widths = np.maximum(cells.highs / 2 - cells.lows / 2, math.ulp(0))
        found, single = _smooth(ordinary, widths, rows.counts[0]), cells.singles[self.first :]
        clear = single & (ordinary.counts > ordinary.tail(SHOWN_BY_CHANCE))
        self.placeholders[part] = clear & _far_out(cells.lows, found)
        heavy = single & (found > found.sum() * _SPIKE_SHARE) | self.placeholders[part]
        if not self.weights[-1] and (spread := found[~heavy].sum()) > 0 and heavy.any():
            # Rows outside the ranges, though too few to show, are not a spike's.
            found[~heavy] *= np.clip(1 + self.noisy.counts[-1] / spread, 0.5, 2)
        self.weights[part], self.spikes[part] = found, heavy
        wanted = int(np.clip(0.7 * math.sqrt(found.sum() / ordinary.sigma), 2, most_bins))
        # Small integers may be codes of categories, and get more bins.
        wanted *= 2 if single.all() else 1
        return _cluster(found, cells.lows / 2 + cells.highs / 2, heavy, wanted, ordinary.sigma)

    def split(self, marked: Mask) -> None:
        """Divides each bin that draws both cells that are `marked` and cells that are not."""
        groups = []
        for group in self.groups:
            drawn = np.flatnonzero(self.weights[group])
            changes = drawn[1:][np.diff(marked[group[drawn]])]
            if self.cells.limits or not len(changes):
                groups += np.split(group, changes)
            else:
                groups += [group[marked[group]], group[~marked[group]]]
        self.groups = groups

    def merge(self) -> None:
        """Makes one bin of all ordinary cells."""
        ordinary = [group for group in self.groups if self.first <= group[0] < len(self.cells)]
        self.groups[: len(ordinary)] = [np.sort(np.concatenate(ordinary))]

    def close(self, name: str, cells: Mask, other_nulls: float) -> None:
        self.closed[name], self.other_nulls = self.closed.get(name, False) | cells, other_nulls

    def span(self) -> tuple[float, float]:
        """The least and greatest integer that many rows hold."""
        held = ((self.weights > 0) & (self.noisy.counts > 3 * self.noisy.sigma))[:-1]
        if self.cells.limits:
            ends = [self.cells.lows[held[self.first :]], self.cells.highs[held[self.first :]] - 1]
        else:
            values = self.cells.values.filter(held).drop_nulls()
            ends = [values.cast(pl.Float64).to_numpy()] if self.dtype.is_integer() else []
        points = np.concatenate([[], *ends])
        return float(points.min(initial=math.inf)), float(points.max(initial=-math.inf))

    def is_coarse(self) -> bool:
        """Whether bins hide something of the column's values, or there are many of those."""
        weights = self.weights[self.first : -1]
        spread = weights[~self.cells.singles[self.first :]].sum() > 0.02 * weights.sum()
        return bool(spread or np.count_nonzero(weights > 3 * self.noisy.sigma) > 64)

    def profile(self) -> Profile | None:
        """`None` unless the column holds points that vary, and enough is known of them."""
        cells, far = self.cells, self.placeholders[self.first : -1]
        if not cells.limits or self.sparse or not (weights := self._plain_weights()).any():
            return None
        middles = (cells.lows + cells.highs - cells.whole)[weights > 0] / 2
        shares = weights[weights > 0] / weights.sum()
        mean, scale = float(middles @ shares), float(np.ptp(middles))
        if not 1e-100 < scale < 1e100:
            return None
        spread = math.sqrt((middles - mean) ** 2 @ shares)
        median = float(middles[np.searchsorted(np.cumsum(shares), 0.5)])
        low = cells.highs[far & (cells.lows < median)].max(initial=-math.inf)
        high = cells.lows[far & (cells.lows > median)].min(initial=math.inf)
        least = cells.lows[weights > 0].min()
        # A column that is mostly one value would lose it by following another for its tail's sake.
        tail = heavy_tail(np.abs(middles - median), shares) if shares.max() < 0.2 else None
        return Profile(float(weights.sum()), mean, median, spread, low, high, least, tail)

    def _plain_weights(self) -> Floats:
        """Those of the ranges, but for the placeholders and the noise around them."""
        weights = self.weights[self.first : -1]
        faint = _far_out(self.cells.lows, weights) & (weights < 2 * self.noisy.sigma)
        return weights * ~(self.placeholders[self.first : -1] | faint)

    def without_placeholders(self) -> Column:
        """The column as one bin of its ranges."""
        weights = np.append(np.zeros(self.first), self._plain_weights())
        return Column(self.name, self.dtype, self.cells, [_bin(np.flatnonzero(weights), weights)])

    def bin_of_cell(self) -> Codes:
        """A cell of no bin may still have rows. They count with the largest plain bin."""
        plain = self.weights * ~self.spikes
        # Were they to count with the nulls, a rarely filled column would lose its rate.
        sizes = [(group[0] >= self.first, plain[group].sum()) for group in self.groups]
        largest = sizes.index(max(sizes))
        bins = np.full(len(self.weights), largest, np.uint16)
        for number, group in enumerate(self.groups):
            bins[group] = number
        return bins

    def bins_within(self, cells: Mask) -> list[int]:
        """The bins that draw only those cells. That of the nulls behind a gate comes last."""
        drawn = [_bin(group, self.weights).cells for group in self.groups]
        drawn += [[0]] * bool(self.other_nulls)
        return [number for number, each in enumerate(drawn) if cells[each].all()]

    def finish(self) -> tuple[Column, Noisy]:
        """The column, and the noisy rows of its bins."""
        cells, weights, first, others = self.cells, self.weights, self.first, len(self.cells)
        bins = [_bin(group, weights) for group in self.groups]
        if self.groups[-1][0] == others:
            # A spike's count is known, so the other values are shared out among the rest.
            rest = weights * ~self.spikes
            rest = rest if rest[first:others].any() else weights
            if rest[first:others].any() and (cells.limits or not (self.sparse and self.learned)):
                bins[-1] = _bin(np.arange(first, others), rest)
            else:
                cells, stand_ins = _stand_ins(cells, self.learned)
                bins[-1] = Bin(stand_ins, [1.0] * len(stand_ins))
        # A category's own count is unbiased, which the model's fit relies on.
        raw = [not cells.limits and len(group) == 1 for group in self.groups]
        counts = (self.noisy.counts if each else weights for each in raw)
        totals = np.array([each[g].sum() for each, g in zip(counts, self.groups, strict=True)])
        sigma = self.noisy.sigma * math.sqrt(statistics.median(map(len, self.groups)))
        column = Column(self.name, self.dtype, cells, bins, self.link)
        column = tapered(column, weights) if cells.limits else column
        return column, Noisy(totals, sigma, self.noisy.laplace)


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
    values = pl.concat([cells.values, pl.Series([_OTHER]).cast(cells.values.dtype)])
    return replace(cells, values=values), [len(cells)]


def _rows_in(cells: Noisy, total: Noisy, rest: Floats) -> Noisy:
    """Weighs the sum of `cells` against the `total` less the `rest`, which have the same noise."""
    direct = 1 / (cells.sigma**2 * max(len(cells.counts), 1))
    indirect = 1 / (total.sigma**2 + cells.sigma**2 * len(rest))
    rows = cells.counts.sum() * direct + (total.counts - rest.sum()) * indirect
    return Noisy(rows / (direct + indirect), (direct + indirect) ** -0.5, cells.laplace)


def _pool(noisy: Noisy, rows: Noisy) -> tuple[Floats, list[Indices]]:
    """Weights, and a bin for each category but those that are too rare to learn more about.

    Noise lifts as many unused categories above any level as it sinks below its negative. So those
    tell how many of the chosen may be unused, and the level is raised until few are.
    """
    counts, total = noisy.counts, max(rows.counts[0], noisy.counts.max(), 1.0)
    ranking = np.argsort(-counts, kind="stable")
    levels = counts[ranking][: np.count_nonzero(counts > noisy.sigma / 4)]
    sunk = np.searchsorted(np.sort(counts), -levels, "right")
    # In a short list most are used, and later measurements tell the rare ones from the others.
    is_short = len(counts) <= 200
    spare = 30 if is_short else 0.5
    few_unused = np.flatnonzero(sunk <= 0.05 * np.arange(len(levels)) + spare)
    most = np.clip(total / noisy.sigma, 2, _MOST_CATEGORIES)
    own, rest = np.split(ranking, [int(min(few_unused.max(initial=-1) + 1, most))])
    weights = project(counts, total) if is_short else np.zeros(len(counts))
    weights[own] = counts[own]
    if len(rest) and not is_short:
        left = _rows_in(noisy._replace(counts=counts[rest]), rows, counts[own])
        weights[rest] = project(counts[rest], max(left.counts[0] - left.sigma / 2, 1e-3))
    return weights, [np.array([cell]) for cell in np.sort(own)] + [np.sort(rest)] * bool(len(rest))


def _far_out(points: Floats, weights: Floats) -> Mask:
    """Which points lie ten times as far from the bulk as that is wide. No cell makes much of it."""
    sums = np.cumsum(np.minimum(weights, weights.sum() / 50))
    if not weights.any():
        return np.zeros(len(points), bool)
    low, high = points[np.searchsorted(sums, sums[-1] * np.array([0.15, 0.85]))] / 16
    far: Mask = (np.abs(points / 16 - (low + high) / 2) / 10 > high - low) & (high > low)
    return far


def _cluster(
    weights: Floats, points: Floats, spikes: Mask, wanted: int, sigma: float
) -> list[Indices]:
    """Bisecting k-means, in which each spike is a bin of its own.

    Most cuts go by the cells' positions, which follow the rows. The last go by their `points`,
    which parts a long tail, as far as it has rows enough to show what it goes with.
    """
    alone = np.flatnonzero(spikes)
    spans = list(itertools.pairwise(sorted({0, len(weights), *alone, *(alone + 1)})))
    places, values = np.arange(len(weights), dtype=float), points / (np.abs(points).max() or 1)
    for line, least, bins in ((places, 0.5, 0.8), (values, 10 * sigma, 1), (places, 0.5, 1)):
        best = {span: _bisect(weights, line, least, *span) for span in spans}
        while len(best) < bins * wanted and best[top := max(best, key=best.__getitem__)][0] > 0:
            middle = best.pop(top)[1]
            halves = (top[0], middle), (middle, top[1])
            best |= {span: _bisect(weights, line, least, *span) for span in halves}
        spans = sorted(best)
    return [np.arange(start, end) for start, end in spans if weights[start:end].sum() > 0]


def _bisect(weights: Floats, line: Floats, least: float, start: int, end: int) -> tuple[float, int]:
    """The greatest fall in squared error of a cut with the `least` rows a side, and its place."""
    if end - start < 2:
        return 0.0, start
    mass = np.cumsum(weights[start:end])
    moment = np.cumsum(weights[start:end] * (line[start:end] - line[start]))
    left, right = mass[:-1], mass[-1] - mass[:-1]
    both = np.minimum(left, right) > least
    gaps = moment[:-1] * mass[-1] - moment[-1] * left
    falls = np.divide(gaps**2, left * right * mass[-1], where=both, out=np.zeros(len(left)))
    return float(falls.max()), start + 1 + int(falls.argmax())


def project(counts: Floats, total: float) -> Floats:
    """The nearest counts that are not negative and have that total."""
    descending = np.sort(counts)[::-1]
    cut = float(((np.cumsum(descending) - total) / np.arange(1, len(counts) + 1)).max())
    return np.maximum(counts - cut, 0)


def _stands_out(noisy: Noisy, rows: Noisy, chance: float) -> bool:
    """Whether the cells' `rows` together, or any one of them, are more than noise would give."""
    single = noisy.tail(chance / len(noisy.counts))
    return bool(rows.counts[0] > rows.tail(chance) or noisy.counts.max() > single)


def _smooth(noisy: Noisy, widths: Floats, total: float) -> Floats:
    """For cells on a line: gives each run of like counts its mean, or 0 if it may all be noise.

    Faint cells so stand or fall together, and none is given the rows of an emptied neighbour.
    """
    counts, weights = noisy.counts, np.zeros(len(noisy.counts))
    # A cell that is far wider or narrower than the next says little about that one's rows.
    unlike = np.flatnonzero(np.abs(np.diff(np.log2(widths))) > 2) + 1
    stretches = list(itertools.pairwise([0, *unlike.tolist(), len(counts)]))
    pending = stretches.copy()
    while pending:
        start, end = pending.pop()
        run = counts[start:end]
        if run.min() > 10 * noisy.sigma:
            weights[start:end] = run
        elif cut := _change_point(noisy._replace(counts=run)):
            pending += [(start, start + cut), (start + cut, end)]
        elif run.sum() > noisy.tail(0.01, len(run)):
            weights[start:end] = run.mean()
    longer = [(start, end) for start, end in stretches if end - start > 1]
    for (start, end), step in itertools.product(longer, (1, -1)):
        _add_tails(weights[start:end][::step], counts[start:end][::step], noisy.sigma)
    if not weights.any():
        weights = np.maximum(counts, 0) + noisy.sigma
        return weights * (max(total, 1.0) / float(weights.sum()))
    return weights


def _add_tails(weights: Floats, counts: Floats, sigma: float) -> None:
    """Carries each faint run on into the emptied cells after it, as far as they seem to have rows.

    A bin is later measured with all its rows, so those of a lost tail would pile up on its edge.
    """
    faint = (weights > 0) & (weights < 10 * sigma)
    for start in np.flatnonzero(faint[:-1] & (weights[1:] == 0)) + 1:
        gap = counts[start:][np.cumsum(weights[start:]) == 0]
        # The log of the odds that the cells up to each have `sigma` rows apiece, against none.
        odds = np.cumsum(gap / sigma - 0.5)
        if odds[last := int(odds.argmax())] > 2:
            weights[start : start + last + 1] = gap[: last + 1].mean()


def _change_point(noisy: Noisy) -> int:
    """Where the mean of the counts changes most, or 0 if they differ only as noise would."""
    if (size := len(noisy.counts)) == 1:
        return 0
    gaps, before = noisy.counts - noisy.counts.mean(), np.arange(1, size)
    steps = np.abs(np.cumsum(gaps)[:-1]) / np.sqrt(before * (size - before) / size)
    differ = (
        steps.max() > noisy.tail(0.005)
        or np.abs(gaps).max() > noisy.tail(0.005 / size)
        or gaps.std() > noisy.sigma * (1 + 3 / math.sqrt(size))
    )
    return int(steps.argmax()) + 1 if differ else 0
