"""The times of a history: its gaps first, and then a start at which all of them fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.arrays import Floats
from tirai._columns.codes import marking
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai.synth import _points
from tirai.synth._column import Codes, Column, Formula
from tirai.synth._discretize.table import Hints, code_table
from tirai.synth._linked.bounds import cells_of, offset_type
from tirai.synth._linked.features import Families, Feature, Features, Rows, features_at, single_bins
from tirai.synth._linked.regression import Regression, Target, draw
from tirai.synth._linked.selection import Sequences, Wanted, fit_regressions
from tirai.synth._linked.weights import weigh
from tirai.synth._schema import Range

# The least and greatest point that the parents allow, for each family.
Window = tuple[Floats, Floats]

# Lengths of time are in classes of half an octave, up to twice the span of the whole table.
_LENGTHS = 64
_TRIES = 4


def extent(column: Column) -> tuple[float, float]:
    """The least and greatest point that a column of ranges draws."""
    column = column.link.own if isinstance(column.link, Formula) else column
    (low, high), cells = column.extent, column.cells
    if low > high:
        least, most = cells.limits or (0, 0)
        return (float(min(max(least, 0), most)),) * 2
    return float(low), float(high - cells.whole)


@dataclass(frozen=True)
class Timeline:
    """`time` is the table's order. If `relative`, a start is counted from its window's floor."""

    time: Column
    relative: bool
    gap: Column
    start: Column
    gaps: list[Regression]
    starts: list[Regression]

    @cached_property
    def _extent(self) -> tuple[float, float]:
        return extent(self.time)

    def room(self, window: Window) -> Window:
        """The window, narrowed to the times that the table has, as far as it can be."""
        (floor, ceiling), (low, high) = window, self._extent
        earliest = np.minimum(np.maximum(floor, low), ceiling)
        return earliest, np.maximum(np.minimum(ceiling, high), floor)

    def origin(self, window: Window) -> Floats | float:
        return np.where(np.isfinite(window[0]), window[0], self._extent[0]) if self.relative else 0

    def _length(self, lengths: Floats) -> Feature:
        def make() -> Floats:
            shares = np.nan_to_num(lengths / max(self._extent[1] - self._extent[0], 1e-300))
            classes = np.floor(2 * np.log2(np.maximum(shares, 1e-300))) + _LENGTHS - 3
            return np.where(shares > 0, classes.clip(1, _LENGTHS - 1), 0)

        return Feature(_LENGTHS, _LENGTHS, make)

    def gap_features(self, families: Families, window: Window) -> Features:
        low, high = self.room(window)
        pace = {"pace": self._length((high - low) / families.sizes)}
        return {**families.spread_features(pace), **families.row_features}

    def start_features(self, families: Families, window: Window, spans: Floats) -> Features:
        low, high = self.room(window)
        lengths = {"span": spans, "slack": high - low - spans, "room": high - low}
        return {name: self._length(x) for name, x in lengths.items()} | families.family_features

    def features(self, points: Floats, gaps: Codes) -> dict[str, Feature]:
        """What the other columns of the events are drawn from."""
        none = len(self.gap.bins)
        return {
            "gap": Feature.of(self.gap, gaps),
            "next gap": Feature(none + 1, self.gap.ordered_bins, lambda: np.append(gaps, none)[1:]),
            "time": Feature.of(self.time, self.codes(points)),
        }

    def codes(self, points: Floats) -> Codes:
        """The bin of `time` in which each point lies, or the one before it."""
        bins, cells = self.time.bins, self.time.cells
        starts = [bin.cells[0] - len(cells.values) for bin in bins[1 : self.time.ordered_bins]]
        null = next((at for at, bin in enumerate(bins) if bin.cells == [0]), 0)
        edges, codes = cells.lows[starts].tolist(), list(range(len(starts) + 1))
        return _core.locate(pl.Series(points), edges, codes, [null] * 4)

    def draw_gaps(
        self, families: Families, window: Window, random: np.random.Generator
    ) -> tuple[Codes, Floats]:
        """The code and the length of the gap before each event. A gap to a null time is NaN."""
        codes = draw(self.gaps, self.gap_features(families, window), families.sizes, random)["gap"]
        gaps = _draw_points(self.gap, np.minimum(codes, len(self.gap.bins) - 1), random)
        gaps[families.starts] = 0
        return codes, gaps

    def draw(
        self, families: Families, window: Window, random: np.random.Generator
    ) -> tuple[Floats, Codes]:
        """The time of each event, which ascends within its window, and the code of its gap."""
        codes, gaps = self.draw_gaps(families, window, random)
        missing = np.isnan(gaps)
        gaps[missing] = 0
        offsets = _core.running_sums(gaps, families.sizes)
        spans, (low, high) = offsets[families.ends - 1], self.room(window)
        features = self.start_features(families, window, spans)
        origin = np.broadcast_to(self.origin(window), spans.shape)
        starts, left = np.zeros(len(spans)), np.arange(len(spans))
        for _ in range(_TRIES):
            own = features_at(features, left.view)
            drawn = draw(self.starts, own, np.ones(len(left), np.uint32), random)["start"]
            starts[left] = origin[left] + _draw_points(self.start, drawn, random)
            left = left[(starts[left] < low[left]) | (starts[left] + spans[left] > high[left])]
        if len(left):
            is_late = marking(left, len(spans))
            late, rows = families.only(is_late), families.spread(is_late)
            room = low[left], high[left], window[1][left]
            starts[left], offsets[rows] = self._squeeze(
                late, starts[left], gaps[rows], room, random
            )
        points = families.spread(starts) + offsets
        points[missing] = np.nan
        return points, codes

    def _squeeze(
        self,
        families: Families,
        starts: Floats,
        gaps: Floats,
        room: tuple[Floats, Floats, Floats],
        random: np.random.Generator,
    ) -> tuple[Floats, Floats]:
        """Moves and shortens histories until they fit. Gives their starts, and all offsets.

        `room` has the earliest start, the end of the table's times, and the end that must hold.
        """
        (low, high, ceiling), sizes, firsts = room, families.sizes, families.starts
        spans = np.add.reduceat(gaps, firsts)
        slack = np.maximum(high - low - spans, (high - low) / (sizes + 1) * (not self._is_regular))
        anew = np.maximum(self._round(low + slack * random.random(len(sizes))), low)
        starts = np.where((low <= starts) & (starts <= low + slack), starts, anew)
        if self._is_regular:
            # Weekly visits stay weekly: some gaps become the history's shortest.
            least = np.minimum.reduceat(np.where(families.marks(firsts), np.inf, gaps), firsts)
            for _ in range(_TRIES):
                spare = np.maximum(gaps - families.spread(least), 0)
                chances = (starts + spans - high) / np.add.reduceat(spare, firsts)
                gaps = gaps - spare * (random.random(len(gaps)) < families.spread(1.2 * chances))
                spans = np.add.reduceat(gaps, firsts)
            high = ceiling
        # Were the last event put at the very end, they would pile up there.
        reach = (high - starts) * (1 - random.random(len(sizes)) / (sizes + 1))
        ratios = families.spread(np.where(spans > np.maximum(high - starts, 0), reach / spans, 1))
        offsets = _core.running_sums(gaps, sizes)
        return starts, self._round(offsets * ratios, ratios < 1)

    @cached_property
    def _is_regular(self) -> bool:
        """Whether most gaps are of a few exact lengths."""
        shares = self.gaps[0].factors[0].weights[0]
        return bool(shares[single_bins(self.gap)].sum() > 0.7 * shares.sum())

    def _round(self, points: Floats, where: np.ndarray | bool = True) -> Floats:
        step = self.time.cells.units[-1][0]
        return np.where(where, _points.rounded(points - 0.499 * step, step), points)


def with_hours(
    points: Floats, hours: Floats, families: Families, floor: Floats, dtype: pl.DataType
) -> Floats:
    """Moves each event that follows a long gap to its hour, and those soon after it with it.

    Gaps alone would spread the events over the night. A gap of whole days keeps the hour itself.
    """
    day = _points.ticks_a_day(dtype)
    gaps = np.diff(points, prepend=0)
    moved = ~(gaps < day) & (np.floor(gaps / day) * day != gaps)
    shifts = hours - np.floor(points * (24 / day))
    shifts = np.nan_to_num(shifts - 24 * np.floor(shifts / 24 + 0.5)) * (day // 24)
    moved[families.starts] = True
    shifts[families.starts] *= points[families.starts] - floor >= day
    leaders = np.flatnonzero(moved)
    shifted: Floats = points + shifts[leaders].repeat(np.diff(leaders, append=len(points)))
    return shifted


def fit_timeline(
    time: Column,
    relative: bool,
    points: Floats,
    real: tuple[Families, Window, Floats],
    synthetic: tuple[Families, Window, Floats],
    people: float,
    share: BudgetShare,
    random: np.random.Generator,
) -> tuple[Timeline, Codes]:
    """Also gives the code of each real gap. Each side has its families, window and luck."""
    (families, window, luck), (ours, our_window, our_luck) = real, synthetic
    line = Timeline(time, relative, time, time, [], [])
    for_gaps, for_starts = share.split(3, 2)
    lengths = Range((0, _points.limits(offset_type(time.dtype))[1]), declared=False)

    within = Range((0, min(line._extent[1] - line._extent[0], lengths.limits[1])), declared=True)
    gaps = cells_of(np.diff(points, prepend=0), offset_type(time.dtype))
    later = ~families.marks(families.starts)
    gap, counts, gap_codes = _bin(
        gaps, weigh(families.people, luck, later, most=1).rows, within, for_gaps
    )
    gap_codes[families.starts] = len(gap.bins)
    target = Target("gap", len(gap.bins), gap.ordered_bins, after_first=True)
    regressions = fit_regressions(
        [Wanted(target, counts, "pace")],
        Sequences(families.sizes, families.people, luck, line.gap_features(families, window)),
        {"gap": gap_codes},
        Sequences(ours.sizes, ours.people, our_luck, line.gap_features(ours, our_window)),
        people,
        for_gaps,
        random,
    )
    line = replace(line, gap=gap, gaps=regressions)

    def heads(side: Families, own: Window, spans: Floats, luck: Floats) -> Sequences:
        features = line.start_features(side, own, spans)
        return Sequences(np.ones_like(side.sizes), side.people[side.starts], luck, features)

    firsts = points[families.starts]
    spans = np.fmax.reduceat(points, families.starts) - firsts if len(firsts) else firsts
    real_heads = heads(families, window, spans, luck)
    dtype, limits = time.dtype, time.cells.limits or (0, 0)
    known = Range((max(line._extent[0], limits[0]), min(line._extent[1], limits[1])), declared=True)
    starts = cells_of(firsts - line.origin(window), offset_type(dtype) if relative else dtype)
    taken = weigh(real_heads.people, luck, most=1).rows
    start, counts, codes = _bin(starts, taken, lengths if relative else known, for_starts)
    our_gaps = np.nan_to_num(line.draw_gaps(ours, our_window, random)[1])
    our_spans = _core.running_sums(our_gaps, ours.sizes)[ours.ends - 1]
    regressions = fit_regressions(
        [Wanted(Target("start", len(start.bins), start.ordered_bins), counts, "slack")],
        real_heads,
        {"start": codes},
        heads(ours, our_window, our_spans, our_luck),
        people,
        for_starts,
        random,
    )
    return replace(line, start=start, starts=regressions), gap_codes


def _bin(
    cells: pl.Series, sample: Rows, domain: Range, share: BudgetShare
) -> tuple[Column, Floats, Codes]:
    """Learns bins from the `sample`, a row a person. Gives their noisy counts, and all codes."""
    frame = cells.to_frame("time")
    own, hints = share.take(0.4), Hints(favoured=["time"])
    table = code_table(from_frame(frame[sample]), frame.schema, {"time": domain}, own, {}, hints)
    share.absorb(own)
    return table.columns[0], table.one_way[0].counts, np.array(table.code(frame).to_series())


def _draw_points(column: Column, codes: Codes, random: np.random.Generator) -> Floats:
    drawn = column.cells.draw(column.bins, codes, random).cast(pl.Float64)
    return drawn.to_numpy(writable=True)
