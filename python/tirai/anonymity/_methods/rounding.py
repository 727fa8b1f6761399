"""Rounds the ends of Mondrian's ranges outwards, so that a label shows cuts and no one's value.

A value is rare if fewer than k people have it. An end is never a rare value, except between
neighbours on a short scale, such as the ages 36 and 37, where there is no other cut to name.
"""

import datetime as dt
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.codes import factorize
from tirai._columns.text import to_text
from tirai._engine.ops import Codes

Mask = NDArray[np.bool_]
Points = NDArray[Any]
Grids = NDArray[np.intp]

# A scale of up to this many values, such as ages, is cut between its values and never across one.
_SHORT = 128
# An end is rounded by at most this share of its range, unless that passes no other value.
_SLACK = 0.1
_LONGEST_PREFIX = 16

_SECOND, _DAY = 10**9, 86_400 * 10**9
_NANOSECONDS = {"D": _DAY, "ms": 10**6, "us": 10**3, "ns": 1}
_CLOCK = [1, 10**3, 10**6, *(n * _SECOND for n in (1, 10, 60, 600, 3600)), _DAY]
_MONTHS = [1, 12, 120]


class End(NamedTuple):
    """One end of each range: as it is written, and the rank of the last value that it covers."""

    text: pl.Series
    reach: NDArray[Any]


def rounded_ends(
    values: pl.Series, rare: Mask, low: Codes, high: Codes, only_column: bool
) -> tuple[End, End]:
    """Takes sorted values without null or NaN, and the ranks of each range's first and last.

    The ranges of the `only_column` of a table do not overlap, and they stay so where they can.
    """
    if not (values.dtype.is_numeric() or values.dtype.is_temporal()):
        text = to_text(values)
        return _text_end(text, rare, low, high, -1), _text_end(text, rare, high, low, 1)
    line = _Times(values) if values.dtype.is_temporal() else _Numbers(values)
    finite = line.finite()
    widths = finite[high] - finite[low]
    lone = np.flatnonzero(low == high)
    widths[lone] = line.lone_width(finite[low[lone]]) * rare[low[lone]]
    ends = [
        _round_end(line, rare[ranks], ranks, widths, way, only_column)
        for ranks, way in ((low, -1), (high, 1))
    ]
    return _written(line, values, ends[0], low, -1), _written(line, values, ends[1], high, 1)


class _Line:
    """Sorted `points`, and ever coarser grids to round them to, by the lengths of their steps."""

    points: Points
    steps: NDArray[np.float64]

    @cached_property
    def resolution(self) -> int:
        """The coarsest grid that the values lie on, by a sample, or else the finest.

        Rounding to that grid, or to a finer one, would hide nothing.
        """
        sample = self.points[:: len(self.points) // 64 + 1]
        grids = np.arange(len(self.steps) - 1)
        points = np.tile(sample, len(grids))
        ends = self.round(points, grids.repeat(len(sample)), -1, np.zeros(len(points), bool))
        return int(grids[(ends == points).reshape(-1, len(sample)).all(axis=1)].max(initial=0))

    def finite(self) -> NDArray[np.float64]:
        """The points, with each infinity at the nearest number."""
        points = self.points.astype(np.float64)
        numbers = points[np.isfinite(points)]
        return points.clip(numbers[0], numbers[-1]) / 2 if len(numbers) else np.zeros(len(points))

    def grid(self, half_widths: NDArray[np.float64]) -> Grids:
        """The coarsest whose step fits into each width. Halves of widths cannot overflow."""
        return np.maximum(np.searchsorted(self.steps / 2, half_widths, "right") - 1, 0)

    def lone_width(self, halves: NDArray[np.float64]) -> NDArray[np.float64]:
        """Half the width that is taken for a range of one value."""
        raise NotImplementedError

    def round(self, points: Points, grids: Grids, way: int, strictly: Mask) -> Points:
        """Down, or up where `way` is 1. A point on its grid moves only if `strictly`."""
        raise NotImplementedError

    def to_text(self, points: Points) -> pl.Series:
        raise NotImplementedError


class _Numbers(_Line):
    """The steps are 1, 5, 10, 50 and so on, and smaller ones where there are fractions."""

    def __init__(self, values: pl.Series) -> None:
        self._floats = values.dtype.is_float()
        # Widened directly, 0.7 would fall below the cut 0.7.
        short = values.dtype in (pl.Float16, pl.Float32)
        self.points = (to_text(values) if short else values).cast(pl.Float64).to_numpy()
        self._whole = whole = bool((np.floor(self.points) == self.points).all())
        finite = self.finite()
        gaps = np.diff(finite)
        least = 0 if whole else math.floor(math.log10(gaps[gaps > 0].min(initial=0.1))) - 1
        most = math.ceil(math.log10(max(-finite[0], finite[-1], 1)))
        powers = range(max(least, -300), min(most, 306) + 1)
        grids = [(digit, power) for power in powers for digit in (1, 5)]
        # A quotient of two exact numbers prints as the short decimal that was meant.
        self._over = np.array([digit * 10.0 ** max(power, 0) for digit, power in grids])
        self._under = np.array([10.0 ** max(-power, 0) for _, power in grids])
        self.steps = self._over / self._under

    def grid(self, half_widths: NDArray[np.float64]) -> Grids:
        return super().grid(half_widths) & ~1

    def lone_width(self, halves: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.abs(halves)

    def round(self, points: Points, grids: Grids, way: int, strictly: Mask) -> Points:
        over, under, mirrored = self._over[grids], self._under[grids], points * way
        with np.errstate(all="ignore"):
            count = np.rint(mirrored * under / over)
            nearest = count * over / under
            count += (nearest < mirrored) | (strictly & (nearest == mirrored) & (points != 0))
            ends = count * over / under
        # Adding zero takes the sign off a zero.
        return np.where(np.isfinite(ends) & (ends > mirrored), ends * way, points) + np.float64(0)

    def to_text(self, points: Points) -> pl.Series:
        if not self._floats and (np.abs(points) < 2**53).all() and self._whole:
            return pl.Series(points.astype(np.int64)).cast(pl.String)
        text = pl.Series(points).cast(pl.String)
        return text if self._floats else text.str.strip_suffix(".0")


class _Times(_Line):
    """The steps are those of the clock and then, for dates, months, years and decades."""

    def __init__(self, values: pl.Series) -> None:
        self._dtype = dtype = values.dtype
        self._unit = "D" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")
        self.points = values.to_physical().cast(pl.Int64).to_numpy()
        tick, dated = _NANOSECONDS[self._unit], dtype in (pl.Date, pl.Datetime)
        self._day = _DAY / tick
        self._fixed = [step // tick for step in _CLOCK if step >= tick]
        if dtype == pl.Duration:
            self._fixed += [days * self._fixed[-1] for days in (10, 100, 1000)]
        self._months = _MONTHS if dated else []
        self.steps = np.array([*self._fixed, *(n * 30.4 * self._day for n in self._months)], float)
        days = (dt.date.max - dt.date(1970, 1, 1)).days + 1 if dated else 1
        self._last = min(days * _DAY // tick, 2**63) - 1 if dtype != pl.Duration else 2**63 - 1

    def lone_width(self, halves: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.full_like(halves, 365 * self._day) if self._months else np.abs(halves)

    def round(self, points: Points, grids: Grids, way: int, strictly: Mask) -> Points:
        ends, moved = points.copy(), points + way * strictly
        for grid in np.flatnonzero(np.bincount(grids)):
            at = grids == grid
            # The ceiling of a point is one step above the floor of the point before it.
            ends[at] = self._floor(moved[at] - (way > 0), int(grid), int(way > 0))
        # An end that has overflowed falls back on its point.
        if way > 0:
            return np.maximum(np.minimum(ends, self._last), points)
        return np.minimum(np.maximum(ends, 0) if self._dtype == pl.Time else ends, points)

    def _floor(self, points: Points, grid: int, ahead: int) -> Points:
        if grid < len(self._fixed):
            return np.asarray((points // self._fixed[grid] + ahead) * self._fixed[grid])
        step, kind = self._months[grid - len(self._fixed)], f"datetime64[{self._unit}]"
        months = points.astype(kind).astype("datetime64[M]").astype(np.int64)
        starts = ((months // step + ahead) * step).astype("datetime64[M]")
        days = starts.astype("datetime64[D]").astype(np.int64)
        return days * (_DAY // _NANOSECONDS[self._unit])

    def to_text(self, points: Points) -> pl.Series:
        return _spelled(pl.Series(points).cast(self._dtype))


def _round_end(
    line: _Line,
    rare: Mask,
    ranks: Codes,
    widths: NDArray[np.float64],
    way: int,
    only_column: bool,
) -> Points:
    """A rare end is as round as it can be without passing the next value, or else by `_SLACK`."""
    points, short = line.points[ranks], len(line.points) <= _SHORT
    usual = np.maximum(line.grid(widths * _SLACK), line.resolution + rare)
    ends = np.where((widths > 0) | rare, line.round(points, usual, way, rare), points)
    apart = only_column or short
    at = np.flatnonzero(rare | (apart & (ends != points)))
    grids = np.maximum(usual[at], line.grid(widths[at]) * rare[at])
    finest = np.full_like(grids, line.resolution) if apart else usual[at] + 1
    while len(at):
        tried = line.round(points[at], grids, way, rare[at])
        beside = ranks[at].astype(np.intp) + way
        outermost = (beside < 0) | (beside == len(line.points))
        nearest = line.points.take(beside, mode="clip")
        clear = outermost | (tried < nearest if way > 0 else tried > nearest)
        ends[at[clear]] = tried[clear]
        if apart:
            crowded = at[~clear & (grids == finest) & (short | ~rare[at])]
            ends[crowded] = points[crowded]
        again = ~clear & (grids > finest)
        at, grids, finest = at[again], grids[again] - 1, finest[again]
    return ends


def _written(line: _Line, values: pl.Series, ends: Points, ranks: Codes, way: int) -> End:
    """An end that did not move is spelled from its value, which a float may not hold exactly."""
    moved = np.flatnonzero(ends != line.points[ranks])
    found = factorize([pl.Series(ends[moved])])
    cuts = ends[moved][found.first_rows]
    reach, spelling = ranks.astype(np.int64), ranks.copy()
    beyond = np.searchsorted(line.points, cuts, "right" if way > 0 else "left")
    reach[moved] = (beyond - (way > 0))[found.group_ids]
    spelling[moved] = len(values) + found.group_ids
    return End(pl.concat([_spelled(values), line.to_text(cuts)]).gather(spelling), reach)


def _spelled(values: pl.Series) -> pl.Series:
    """A time keeps its fraction of a second, without which it might not cover its rows."""
    return values.dt.to_string("%H:%M:%S%.f") if values.dtype == pl.Time else to_text(values)


def _text_end(text: pl.Series, rare: Mask, ranks: Codes, others: Codes, way: int) -> End:
    """A rare end keeps the characters that tell it from the next value, and never all of them."""
    at = np.flatnonzero(rare[ranks])
    own, other = text.gather(ranks[at]), text.gather(others[at])
    beside = text.gather((ranks[at].astype(np.intp) + way).clip(0, len(text) - 1))

    def shared(second: pl.Series) -> pl.Expr:
        """The length of the prefix that two different values have in common."""
        ours, theirs = pl.lit(own), pl.lit(second)
        alike = (ours.str.head(n) == theirs.str.head(n) for n in range(1, _LONGEST_PREFIX))
        return pl.sum_horizontal(alike) * (ours != theirs)

    wanted = pl.max_horizontal(shared(beside) + 1, shared(other) + 2)
    length = pl.min_horizontal(wanted, pl.lit(own).str.len_chars().clip(2) - 1)
    cuts = pl.select(pl.lit(own).str.head(length)).to_series()
    if way > 0:
        # An ellipsis sorts after the letters of most scripts. The others get their next letter.
        cuts = (cuts + "…").zip_with(cuts + "…" >= own, _next_prefix(cuts))
    reach = ranks.astype(np.int64)
    reach[at] = text.search_sorted(cuts, "right" if way > 0 else "left").to_numpy() - (way > 0)
    return End(text.gather(ranks).scatter(at, cuts), reach)


def _next_prefix(prefixes: pl.Series) -> pl.Series:
    last = prefixes.str.tail(1)
    following = {
        each: chr(ord(each) + 1) if each and each not in "\ud7ff\U0010ffff" else each + "\U0010ffff"
        for each in last.unique()
    }
    return prefixes.str.head(-1) + last.replace(following)
