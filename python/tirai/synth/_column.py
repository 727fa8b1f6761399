"""A column of a model: its cells and bins, and how it may follow other columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats
from tirai.synth import _points

Codes = NDArray[np.uint16]
Mask = NDArray[np.bool_]
# Columns by their names, as a frame has them.
Named = Mapping[str, pl.Series] | pl.DataFrame


class Bin(NamedTuple):
    """The cells that a row in this bin may be given, and their weights."""

    cells: list[int]
    weights: list[float]

    @classmethod
    def of(cls, weighted: Iterable[tuple[int, float]]) -> "Bin":
        cells, weights = zip(*weighted, strict=True)
        return cls(list(cells), list(weights))


@dataclass(frozen=True)
class Cells:
    """Exact `values`, of which the first is null, and then the ranges `[lows, highs)`.

    Categories have no `limits` and no ranges. The points of ranges are integers if `whole`. Each of
    `units` is a step, and the share of the points that are drawn as its multiples. The steps
    descend, and a step of 0 stands for any point.
    """

    values: pl.Series
    lows: Floats = field(default_factory=lambda: np.empty(0))
    highs: Floats = field(default_factory=lambda: np.empty(0))
    limits: _points.Limits | None = None
    whole: bool = True
    units: tuple[tuple[float, float], ...] = ((1, 1),)

    def __len__(self) -> int:
        return len(self.values) + len(self.lows)

    @cached_property
    def singles(self) -> Mask:
        """Which cells hold a single value."""
        narrow = self.highs <= _points.after(self.lows, self.whole)
        return np.append(np.ones(len(self.values), bool), narrow)

    def among(self, values: pl.Series) -> Mask:
        """Which cells hold a single value that is one of `values`."""
        exact = self.values.is_in(values.cast(self.values.dtype).implode(), nulls_equal=True)
        listed = np.isin(self.lows, self.points_of(values))
        return np.append(exact.to_numpy(), listed) & self.singles

    def points_of(self, values: pl.Series) -> Floats:
        """Those of `values` that ranges can hold."""
        if self.limits is None:
            return np.empty(0)
        return _points.to_points(values).drop_nulls().to_numpy()

    def draw(self, bins: list[Bin], codes: Codes, random: np.random.Generator) -> pl.Series:
        """A point from the bin of each code or, for categories, the number of a cell."""
        small = np.abs([self.lows, self.highs]).max(initial=0) < _points.EXACT
        integers = self.whole and len(self.values) == 1 and small
        kind = "index" if self.limits is None else "integer" if integers else "float"
        return pl.Series(_core.draw_values(codes, self._pieces_of(bins), kind, random.bytes(32)))

    def draw_text(self, bins: list[Bin], codes: Codes, random: np.random.Generator) -> pl.Series:
        """For categories that are strings: one from the bin of each code."""
        labels, key = self.values.fill_null("").to_list(), random.bytes(32)
        return pl.Series(_core.draw_text(codes, self._pieces_of(bins), labels, key))

    def _pieces_of(self, bins: list[Bin]) -> list[list["_core.Piece"]]:
        return [
            [
                (weight * share, *piece)
                for cell, weight in zip(*bin, strict=True)
                for share, piece in self._pieces[cell]
            ]
            for bin in bins
        ]

    @cached_property
    def _pieces(self) -> list[list[tuple[float, tuple[float | None, float, float]]]]:
        """For each cell, the values that it draws from, with their shares.

        A unit's share of a range goes by how many of its multiples lie there, so the rows of a
        narrow range around a round number are mostly given that number.
        """
        if self.limits is None:
            nulls = enumerate(self.values.is_null())
            return [[(1, (None if is_null else cell, 0, 0))] for cell, is_null in nulls]
        steps, shares = np.transpose(self.units)
        lattices = [_points.multiples(self.lows, self.highs, step) for step in steps]
        # By range, then unit: the first multiple, their number and the step.
        found = np.transpose(lattices, (2, 0, 1))
        weights = found[..., 1] * np.where(found[..., 2] > 0, found[..., 2], 1) * shares
        middles = _points.rounded(self.lows / 2 + self.highs / 2, steps[-1])
        nearest = middles.clip(float(self.limits[0]), float(self.limits[1]))
        singles = self.singles[len(self.values) :]
        pieces = [[(1.0, (x, 0.0, 0.0))] for x in self.values.to_physical().cast(pl.Float64)]
        for at, (each, lattice) in enumerate(zip(weights.tolist(), found.tolist(), strict=True)):
            if singles[at] or not (total := sum(each)):
                pieces.append([(1, (float(self.lows[at] if singles[at] else nearest[at]), 0, 0))])
            else:
                pieces.append([(w / total, tuple(x)) for w, x in zip(each, lattice, strict=True)])
        return pieces


@dataclass(frozen=True)
class Formula:
    """The ranges of such a column hold its difference from a weighted sum of others, or its ratio.

    Where that sum is null, the first of the sums `otherwise` that is not stands in for it.
    `own` has the column's own values in one bin, for the rows in which all are null. If the column
    is rounder than its sum, `step` is the sum's own unit, in which the difference is kept.
    """

    terms: dict[str, float]
    ratio: bool
    own: "Column"
    otherwise: Sequence[dict[str, float]] = ()
    step: float | None = None

    @property
    def sums(self) -> list[dict[str, float]]:
        return [self.terms, *self.otherwise]

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(name for terms in self.sums for name in terms))

    def residuals(self, points: pl.Series, table: Named) -> pl.Series:
        """What is left of the column's `points`. Without a sum that is no difference, or 1."""
        base = self.base(table)
        # Polars rounds a division differently where one side is a single number, so none is made.
        left = points * (1 / base) if self.ratio else _round(points - base, self._step)
        return left.zip_with(left.is_finite().fill_null(False), points * 0 + float(self.ratio))

    def points(self, residuals: pl.Series, table: Named) -> pl.Series:
        """The inverse of `residuals`. It is null where it would lie far from all own values."""
        base, cells, (low, high) = self.base(table), self.own.cells, self.own.extent
        found = self.own.round(base * residuals if self.ratio else base + residuals)
        # A long tail reaches far beyond the ranges that could be learned of it.
        reach = 10 * (high - low)
        plausible = found.is_between(low - reach, high + reach).fill_null(False)
        least, most = map(float, cells.limits or ())
        least = max(least, 0) if low >= 0 else least
        return found.clip(least, most).set(~plausible, None)

    def rounding(self, residuals: pl.Series, table: Named) -> pl.Series:
        """What `points` adds to a difference by rounding, where that is much of the difference."""
        exact, unit = self.base(table) + residuals, self.own.cells.units[-1][0]
        return (self.own.round(exact) - exact).set(residuals.abs() > 3 * unit, None)

    def base(self, table: Named) -> pl.Series:
        def add_up(terms: dict[str, float]) -> pl.Series:
            first, *rest = (_points.to_points(table[n]) * times for n, times in terms.items())
            return sum(rest, first)

        total = add_up(self.terms)
        for terms in self.otherwise:
            total = total.zip_with(total.is_not_null(), add_up(terms))
        return total if self.ratio else _round(total, self._step)

    @property
    def _step(self) -> float:
        return self.own.cells.units[-1][0] if self.step is None else self.step


def _round(points: pl.Series, step: float) -> pl.Series:
    if step >= 1:
        return (points * (1 / step)).round() * step
    return points.round(math.ceil(-math.log10(step) - 1e-9)) if step else points


@dataclass(frozen=True)
class DatePart:
    """Such a column is one of `_points.DATE_PARTS` of the date in another."""

    source: str
    part: str

    @property
    def sources(self) -> list[str]:
        return [self.source]


@dataclass(frozen=True)
class Lookup:
    """Where other columns hold a row of `keys`, such a column holds that row of `values`."""

    keys: list[pl.Series]
    values: pl.Series

    @property
    def sources(self) -> list[str]:
        return [key.name for key in self.keys]


Link = Formula | DatePart | Lookup


class Gate(NamedTuple):
    """A column is in its `bin` of nulls just when another is in one of the bins that are `closed`.

    A row that the model puts there wrongly is given another bin by their `shares`.
    """

    bin: int
    closed: dict[str, list[int]]
    shares: list[float]

    def is_closed(self, codes: Named) -> pl.Series:
        first, *rest = (codes[name].is_in(bins) for name, bins in self.closed.items())
        for each in rest:
            first |= each
        return first


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    cells: Cells
    bins: list[Bin]
    link: Link | None = None
    gate: Gate | None = None

    @property
    def ordered_bins(self) -> int:
        """How many leading bins lie in order of value. Null and other special bins follow them."""
        end = len(self.cells.values)
        for number, bin in enumerate(self.bins):
            if bin.cells[0] < end:
                return number
            end = bin.cells[-1] + 1
        return len(self.bins)

    @property
    def extent(self) -> tuple[float, float]:
        """The start of the first range that a bin draws from, and the end of the last."""
        cells, first = self.cells, len(self.cells.values)
        drawn = [cell - first for bin in self.bins for cell in bin.cells if cell >= first]
        return cells.lows[drawn].min(initial=math.inf), cells.highs[drawn].max(initial=-math.inf)

    def round(self, points: pl.Series) -> pl.Series:
        """To the finest unit that the column has."""
        return _round(points, self.cells.units[-1][0])

    def from_points(self, points: pl.Series) -> pl.Series:
        return _points.from_points(points, self.dtype, self.cells.limits or (0, 0))

    def draw(self, codes: Codes, random: np.random.Generator) -> pl.Series:
        """A value from the bin of each code. `decode` also follows the `link` and the `gate`."""
        cells = self.cells
        if self.dtype == pl.String:
            return cells.draw_text(self.bins, codes, random).alias(self.name)
        drawn = cells.draw(self.bins, codes, random)
        if cells.limits is None:
            return cells.values.cast(self.dtype).gather(drawn).alias(self.name)
        return self.from_points(drawn).alias(self.name)

    def chances(self, values: pl.Series) -> Floats | None:
        """For each bin, about the chance of one of `values`. A linked column's bins do not say."""
        if self.link:
            return None
        cells, bins = self._isolate(values)
        listed = cells.among(values)
        return np.array([listed[bin.cells] @ bin.weights / sum(bin.weights) for bin in bins])

    def only(self, values: pl.Series, keep: bool = True) -> "Column":
        """The column whose bins draw only `values`, or none of them, wherever a bin can."""
        cells, bins = self._isolate(values)
        allowed = cells.among(values) == keep
        for at, bin in enumerate(bins):
            if (kept := allowed[bin.cells]).any():
                bins[at] = Bin(*(np.array(each)[kept].tolist() for each in bin))
        return replace(self, cells=cells, bins=bins)

    def _isolate(self, values: pl.Series) -> tuple[Cells, list[Bin]]:
        """The same cells and bins, with each of `values` cut out of its range as a cell."""
        old, first = self.cells, len(self.cells.values)
        points = old.points_of(values)
        edges = np.union1d([old.lows, old.highs], [points, _points.after(points, old.whole)])
        lows, highs = edges[:-1], edges[1:]
        starts, ends = np.searchsorted(edges, [old.lows, old.highs])

        def parts(cell: int, weight: float) -> list[tuple[int, float]]:
            if cell < first:
                return [(cell, weight)]
            within = range(starts[cell - first], ends[cell - first])
            width = edges[within.stop] - edges[within.start]
            return [(first + at, weight * ((highs[at] - lows[at]) / width)) for at in within]

        pairs = ([p for each in zip(*bin, strict=True) for p in parts(*each)] for bin in self.bins)
        return replace(old, lows=lows, highs=highs), list(map(Bin.of, pairs))
