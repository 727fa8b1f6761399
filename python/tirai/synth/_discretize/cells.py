"""Finds the cells of one private column, which is read only as counts that add up over partitions.

Ranges of numbers, dates or times start as the declared bounds, or as the powers of two that many
values lie between. Each noisy histogram then says which ranges to cut finer for the next.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats, Integers
from tirai._columns.codes import physical
from tirai._columns.declared_types import as_listed
from tirai._dp.domain import MOST_CATEGORIES, stored_dtype
from tirai._dp.noise import Noisy
from tirai._dp.partition_selection import Selected, select_categories, select_partitions
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai._engine.ops import ROWS, count_by, shrunk
from tirai._engine.table import PartitionedTable
from tirai.synth import _points
from tirai.synth._column import Cells, Codes
from tirai.synth._schema import Range

Counts = NDArray[np.integer[Any]]
# Gives the cell of each value.
Coder = Callable[[pl.Series], Codes]

_VALUE = "value"
# Integers that span no more than this get a cell each. Otherwise about this many cells are cut.
_CELLS = 256
_MOST_SPIKES = 512


class Distinct(NamedTuple):
    """A column's distinct `values`, and the place of each row's own among them."""

    values: pl.Series
    of_row: Codes

    def into_bins(self, code: Callable[[pl.DataFrame], Codes], bin_of_cell: Codes) -> Codes:
        """The bin of each row, given a `code` for the cells of rows. It overwrites `of_row`."""
        _core.recode_in_place(self.of_row, bin_of_cell[code(self.values.to_frame())].tolist())
        return self.of_row


class Values(NamedTuple):
    """Each partition has values and, if it has been merged, the rows that each stands for."""

    table: PartitionedTable
    distinct: Distinct | None = None

    @classmethod
    def of(cls, table: PartitionedTable) -> "Values":
        """Of a table's only column. One of few values is read once, however often it is counted."""
        column = table.map(lambda part: part.to_series().to_frame(_VALUE))
        few = column.shrink_whole(lambda part: shrunk(part, [_VALUE]))
        return cls(column if few is None or few.height == table.known_height() else from_frame(few))

    @classmethod
    def in_memory(cls, column: pl.Series) -> "Values":
        """As `of`. The same pass finds what is `distinct`, so that no row is read to be coded."""
        if (found := _core.distinct(*physical([column]))) is None:
            return cls.of(from_frame(column.to_frame()))
        of_row, first_rows, sizes = found
        values = column.gather(first_rows)
        # The core's order depends on its threads, and a seed must give one result.
        counts = pl.DataFrame({_VALUE: values, ROWS: sizes.astype(np.uint64)})[first_rows.argsort()]
        return cls(from_frame(counts), Distinct(values, of_row))

    def map(self, change: Callable[[pl.Series], pl.Series]) -> "Values":
        return Values(self.table.map(lambda p: p.with_columns(change(p[_VALUE]).alias(_VALUE))))

    def histogram(self, coder: Coder, cells: int) -> Counts:
        """The rows in each of `cells`. A value with a higher code counts in none."""

        def count(part: pl.DataFrame) -> Counts:
            rows = part[ROWS].to_numpy() if ROWS in part else None
            return _core.histogram(coder(part[_VALUE]), rows, cells)

        return self.table.sum(count)

    def common(self, counted: Callable[[pl.Series], pl.Series], share: BudgetShare) -> Selected:
        """The values that many people hold, of those that are `counted`, and their noisy counts."""
        present = self.table.map(lambda part: part.filter(counted(part[_VALUE])))
        return select_partitions(count_by(present, [_VALUE]), share, of_units=False)


def find_categories(
    column: Values, dtype: pl.DataType, declared: pl.Series | None, share: BudgetShare
) -> tuple[Cells, Coder]:
    """Takes 75% of the `share` if no categories are `declared`."""
    listed = declared
    if listed is None:
        listed = select_categories(column.table, share.take(0.75), MOST_CATEGORIES)
    values = pl.Series([None], dtype=stored_dtype(dtype))
    values = values.append(listed.drop_nulls() if listed.has_nulls() else listed).rechunk()

    def coder(series: pl.Series) -> Codes:
        cells = series.cast(values.dtype)
        codes, counts = _core.look_up(*physical([values, cells]))
        if declared is None or values.dtype != pl.String or not counts[-1]:
            return codes
        return _core.look_up(*physical([values, as_listed(cells, values)]))[0]

    return Cells(values), coder


class _Ranges(NamedTuple):
    """Ascending, disjoint ranges `[lows, highs)`, and an estimate of the rows in each."""

    lows: Floats
    highs: Floats
    rows: Floats

    def coder(self, limits: _points.Limits = (-math.inf, math.inf), first: int = 0) -> Coder:
        """Numbers the ranges from `first`, for points that are clipped to the `limits`.

        Lower codes are those of null, NaN and the infinities. All else gets the last code plus 1.
        """
        edges, outside = np.union1d(self.lows, self.highs), len(self.lows)
        edges = edges[(edges > limits[0]) & (edges <= limits[1])]
        codes = (first + self._numbers(np.append(limits[0], edges))).tolist()
        special = [code if code < first else first + outside for code in range(4)]
        return lambda series: _core.locate(_points.readable(series), edges.tolist(), codes, special)

    def _numbers(self, points: Floats) -> Integers:
        """Each point's range. A point in none gets the number of ranges."""
        at = np.searchsorted(self.highs, points, "right")
        return np.where(np.append(self.lows, math.inf)[at] <= points, at, len(self.lows))

    def measure(self, points: Values, share: BudgetShare) -> Noisy:
        return share.measure(points.histogram(self.coder(), len(self.lows)))

    def cut(
        self, pieces: Floats, points: list[float], whole: bool, at: Sequence[float] = ()
    ) -> "_Ranges":
        """Cuts each range into that many equal pieces, and `at` those. Each point gets its own."""
        spans = np.column_stack([self.lows, self.highs, pieces])[pieces >= 2].tolist()
        even = np.concatenate([at, *(np.linspace(low, high, int(n) + 1) for low, high, n in spans)])
        single = np.array(points, np.float64)
        cuts = [np.floor(even) if whole else even, single, _points.after(single, whole)]
        edges = np.unique(np.concatenate([self.lows, self.highs, *cuts]))
        inside = (self._numbers(edges[:-1]) < len(self.lows)) | np.isin(edges[:-1], single)
        return _Ranges(edges[:-1][inside], edges[1:][inside], np.zeros(inside.sum()))


def find_ranges(
    column: Values,
    sample: pl.Series,
    dtype: pl.DataType,
    domain: Range,
    rows: float,
    apart: list[float],
    share: BudgetShare,
) -> Cells:
    """`rows` is a noisy count of the table's rows. The `share` keeps enough to count the cells.

    `sample` has some of the column's private rows. Each of the points `apart` gets a cell, unless
    they are so many that the noise of those cells would hide the column.
    """
    whole = not dtype.is_float()
    low, high = (float(end) + 0.0 for end in domain.limits)
    points = column.map(lambda series: _points.to_points(series, (low, high)))
    if domain.declared:
        ranges = _Ranges(np.array([low]), _points.after(np.array([high]), whole), np.array([rows]))
    else:
        ranges = _magnitudes(points, (low, high), whole, share.take(0.25))
    units: tuple[tuple[float, float], ...] = ((float(whole), 1),)
    if whole and (ranges.highs - ranges.lows).sum() <= _CELLS:
        ranges = ranges.cut(ranges.highs - ranges.lows, [], whole)
    else:
        apart = apart if len(set(apart)) <= _MOST_SPIKES else []
        # Zero and the declared ends are where values pile up, and can be tried without a delta.
        spikes = [low, high] * domain.declared + [x for x in (0.0, *apart) if low <= x <= high]
        if not share.pure:
            spikes += _spikes(points, share.take(0.2))
        if _points.steps(dtype):
            some = _points.to_points(sample, (low, high)).drop_nulls()
            units = _round_units(some.filter(~some.is_in(spikes)), dtype, share.take(0.05))
        # Declared bounds are often far wider than the values, which then lie near zero.
        octaves = _octaves(low, high) if domain.declared and not dtype.is_temporal() else []
        for _ in range(2 if dtype in (pl.Date, pl.Datetime, pl.Time) else 1):
            ranges = _zoom(points, ranges, spikes, octaves, whole, share.take(0.25))
        each = max(6 * share.sigma(), ranges.rows.sum() / _CELLS)
        ranges = ranges.cut(ranges.rows / each, spikes, whole)
    values = pl.Series([None] if whole else [None, math.nan, math.inf, -math.inf], dtype=dtype)
    return Cells(values, ranges.lows, ranges.highs, domain.limits, whole, units)


def range_coder(cells: Cells) -> Coder:
    low, high = (float(end) + 0.0 for end in cells.limits or ())
    return _Ranges(cells.lows, cells.highs, cells.lows).coder((low, high), len(cells.values))


def _octaves(low: float, high: float) -> list[float]:
    """The powers of two, of either sign, that are too small for even pieces to tell apart."""
    powers = np.ldexp(1.0, math.frexp(high - low)[1] - np.arange(5, 25))
    return [x for x in (*-powers, *powers) if low < x < high]


def _magnitudes(points: Values, limits: _points.Limits, whole: bool, share: BudgetShare) -> _Ranges:
    """The ranges between successive powers of two, of either sign, that hold many points."""
    powers = np.ldexp(1.0, np.arange(0 if whole else -1074, 1023))
    end = _points.after(np.array([limits[1]]), whole)[0]
    mirrored = _points.after(-powers, whole)
    edges = np.unique(
        np.clip(np.concatenate([[limits[0], 0, end], powers, mirrored]), limits[0], end)
    )
    noisy = _Ranges(edges[:-1], edges[1:], edges[1:]).measure(points, share)

    # There are thousands of absurd magnitudes for noise to pick, so those need stronger evidence.
    size = np.abs(edges[:-1])
    usual = (size == 0) | ((size > 1e-9) & (size < 2.0**64))
    kept = noisy.counts > np.where(usual, noisy.tail(1e-3), noisy.tail(1e-8))
    threes = np.convolve(noisy.counts, np.ones(3))[1:-1]
    kept |= usual & (threes > noisy.tail(1e-4, 3)) & (noisy.counts > noisy.sigma)
    for _ in range(8):
        beside = np.convolve(kept, np.ones(3))[1:-1] > 0
        kept |= beside & (noisy.counts > 1.5 * noisy.sigma)
    # Short gaps are left for the last histogram to judge.
    before = np.convolve(kept, [0, 0, 0, 0, 1, 1, 1])[3:-3] > 0
    kept |= before & (np.convolve(kept, [1, 1, 1, 0, 0, 0, 0])[3:-3] > 0)
    return _Ranges(edges[:-1][kept], edges[1:][kept], np.maximum(noisy.counts[kept], 0))


def _round_units(
    points: pl.Series, dtype: pl.DataType, share: BudgetShare
) -> tuple[tuple[float, float], ...]:
    """The steps that the `points` are multiples of, and the share that each accounts for.

    Each point counts for the coarsest step that divides it. Some multiples of a fine step are
    those of a coarser one by chance, so the shares are worked out from the finest upwards.
    """
    steps, finest = _points.steps(dtype)[::-1], float(not dtype.is_float())
    left, counts = points.to_numpy(), [len(points)]
    for step in steps:
        slack = np.abs(left) * 2.0**-23 if dtype == pl.Float32 else 0
        left = left[np.abs(_points.rounded(left, step) - left) <= slack]
        counts.append(len(left))
    noisy = share.measure(-np.diff([*counts, 0]))
    least, found = 0.002 * max(noisy.counts.sum(), 0), dict[float, float]()
    for count, step, coarser in zip(
        noisy.counts, [finest, *steps], [*steps, math.inf], strict=True
    ):
        by_chance = sum(rows * (fine / step - fine / coarser) for fine, rows in found.items())
        if count - by_chance > noisy.tail(1e-3) + 3 * math.sqrt(by_chance) + least:
            found[step] = (count - by_chance) / (1 - step / coarser)
    # Where little stands clear of the noise, what does not may hide any finer step.
    if sum(found.values()) < 0.75 * noisy.counts.sum() or not found:
        found[finest] = found.get(finest, 0) + max(noisy.counts.sum() - sum(found.values()), 1)
    total = sum(found.values())
    return tuple((float(step), float(found[step] / total)) for step in sorted(found, reverse=True))


def _spikes(points: Values, share: BudgetShare) -> list[float]:
    """The single values that many people hold."""
    values, noisy = points.common(pl.Series.is_finite, share)
    ranked = sorted(zip(noisy, values.to_series(), strict=True), reverse=True)
    return [float(value) for _, value in ranked[:_MOST_SPIKES]]


def _zoom(
    points: Values,
    ranges: _Ranges,
    spikes: list[float],
    edges: list[float],
    whole: bool,
    share: BudgetShare,
) -> _Ranges:
    """Finds where in each range the points crowd: cuts it up, and joins the sparse pieces again."""
    sigma = share.sigma()
    pieces = np.where(ranges.rows > 4 * sigma, np.clip(ranges.rows / (4 * sigma), 16, 64), 1)
    fine = ranges.cut(pieces * min(1, 8 * _CELLS / max(pieces.sum(), 1)), spikes, whole, edges)
    if len(fine.lows) == 0:
        return fine
    noisy = fine.measure(points, share)
    # The piece beside a crowded one stays apart too, or its tail would be spread far and wide.
    crowded = np.convolve(noisy.counts > 3 * sigma, np.ones(3))[1:-1] > 0
    crowded |= np.isin(fine.lows, spikes)
    apart = crowded[1:] | crowded[:-1] | (fine.lows[1:] != fine.highs[:-1])
    firsts = np.flatnonzero(np.append(True, apart | np.isin(fine.lows[1:], ranges.lows)))
    highs = np.maximum.reduceat(fine.highs, firsts)
    return _Ranges(fine.lows[firsts], highs, np.maximum(np.add.reduceat(noisy.counts, firsts), 0))
