"""A query's one look at the private rows, which bounds each person's and noises the totals."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tirai._base.arrays import Integers
from tirai._base.progress import tracked
from tirai._base.serialize import dump_values, load_values
from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series, select_columns
from tirai._dp.bounds import Range, estimate_two_bounds, magnitude_edges
from tirai._dp.contributions import Tail, estimate_tail, extend_tail, passes_its_end
from tirai._dp.domain import stored_dtype
from tirai._dp.noise import Noise, cautious_count
from tirai._dp.partition_selection import select_partitions, selection_threshold
from tirai._dp.randomness import RngSeeds
from tirai._dp.share import BudgetShare
from tirai._dp.unit import MOST_CONTRIBUTIONS
from tirai._engine.table import PartitionedTable
from tirai.queries._bounded_rows import BoundedColumn, BoundedRows
from tirai.queries._limits import FOR_THE_CUT, SLACK_OF_A_SUM, Contributions, Limits, people_to_cut
from tirai.queries._moments import Estimate, Moments, count_from, lone_sum, with_cut
from tirai.queries._plan import CHECK, PEOPLE, Measurement, Plan
from tirai.queries._quantiles import quantiles
from tirai.queries._relations import PERSON
from tirai.queries._statistics import Statistic

# The share of people that the usual bound may cut: at most, and where the groups are selected.
_MOST_CUT, _CUT_OF_PRIVATE_GROUPS = Fraction(1, 4), Fraction(1, 20)
# Where groups are selected, it cuts no more people than this many scales of the noise.
_MOST_SCALES_CUT = 100_000
# The shares of every measurement that count the people beyond a tail and, if any show, find them.
_FOR_THE_END, _FOR_EXTENDING = Fraction(1, 20), Fraction(1, 3)
# The chance that any empty range of magnitudes is taken to hold values.
_FALSE_ALARM = Fraction(1, 10_000)
# The search for bounds takes more than one row of a person while its noise stays below this.
_LITTLE_NOISE = 0.1
# The tail of contributions is long if the higher bound is so many times the lower.
_LONG_TAIL = 1.5
_COUNTS = ("count", "people", "distinct", "histogram", "values")


def measure(
    plan: Plan, table: PartitionedTable, seeds: RngSeeds
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Gives the noisy table, and the other noisy outcomes.

    `table` may lie on a cluster. It gives exact totals, and all noise is drawn in this process.
    """
    samples = _Samples(table, plan, seeds, plan.keys)
    contributions = samples.estimate_contributions()
    shares = plan.shares(contributions.usual(samples.groups), seeds)
    tails = samples.extend_tails(contributions.tails, shares.values())
    taken = _Measurements(plan, samples, replace(contributions, tails=tails))
    size, threshold, checked = 0, None, {}
    if plan.delta:
        first = samples.within(taken.limits(plan.measurements()[0])[0])
        size = cautious_count(first.all_units(), plan.for_the_size, next(seeds))

    for measurement, share in tracked("Measuring", shares.items()):
        if measurement == plan.selection:
            threshold, units = taken.select(share)
            size = max(size, units)
        elif plan.check and measurement == CHECK:
            checked = plan.check(share)
        elif measurement.kind == "magnitudes":
            taken.estimate_bounds(measurement.column, share)
        else:
            taken.take(measurement, share)

    noise = "laplace" if share.pure else "gaussian"
    outcomes = {"noise": noise, "threshold": threshold, "size": size, "unreadable": checked}
    return frame_from_series(taken.columns()), outcomes | taken.outcomes()


@dataclass
class _Samples:
    """The rows that count within each of some bounds. `keys` are the groups, once known."""

    table: PartitionedTable
    plan: Plan
    seeds: RngSeeds
    keys: pl.DataFrame | None
    _made: dict[tuple[Limits, str | None], BoundedRows] = field(default_factory=dict)
    _unbounded: BoundedRows | None = None
    _needs: dict[str, Counter[int]] = field(default_factory=dict)

    @property
    def groups(self) -> int:
        return 1 if self.keys is None else self.keys.height

    def estimate_contributions(self) -> Contributions:
        plan, tails = self.plan, {}
        # A neighbour with other rows of a person is two steps away from one without them.
        steps = 2 if plan.replaces else 1
        epsilon = float(plan.for_a_measurement) / steps
        sums = any(s._kind == "sum" and s._bounds != (0, 1) for s in plan.statistics)
        slack = SLACK_OF_A_SUM if sums else 1
        if plan.tails:
            self._unbounded = self._grouped(self.table, counted=True)
            declared = (
                MOST_CONTRIBUTIONS if x == "auto" else x for x in (plan.max_groups, plan.max_rows)
            )
            self._needs = self._unbounded.contributions(*declared)
            aim, share = people_to_cut(self.groups, epsilon / slack), _MOST_CUT
            if plan.selecting:
                aim, share = _MOST_SCALES_CUT / epsilon, _CUT_OF_PRIVATE_GROUPS

            def estimate(need: str) -> Tail:
                most = MOST_CONTRIBUTIONS
                if not plan.selecting and (need == "groups" or plan.max_rows != "auto"):
                    most = min(most, self.groups * (1 if need == "groups" else int(plan.max_rows)))
                cost = plan.for_a_bound / steps
                return estimate_tail(self._needs[need], most, aim, share, cost, self.seeds)

            tails = {need: estimate(need) for need in plan.tails}
        return Contributions(plan.max_groups, plan.max_rows, tails, epsilon, plan.selecting, slack)

    def extend_tails(
        self, tails: Mapping[str, Tail], shares: Collection[BudgetShare]
    ) -> Mapping[str, Tail]:
        """Looks for people far beyond the rest. Their many groups or rows show in their total."""

        def part(fraction: Fraction) -> BudgetShare:
            first, *others = (share.take(fraction) for share in shares)
            for other in others:
                first.absorb(other)
            return first

        short = [need for need, tail in tails.items() if tail.end < tail.most]
        if not short:
            return tails
        need = "total" if "total" in short else short[0]
        if not passes_its_end(tails[need], self._needs[need], part(_FOR_THE_END)):
            return tails
        parts = zip(short, part(_FOR_EXTENDING).split(*[1] * len(short)), strict=True)
        return {**tails, **{n: extend_tail(tails[n], self._needs[n], each) for n, each in parts}}

    def within(self, limits: Limits, distinct: str | None = None) -> BoundedRows:
        """With `distinct`, a person has one row in a group for each value of that column."""
        if (limits, distinct) not in self._made:
            if distinct is None:
                rows, self._unbounded = self._unbounded or self._grouped(self.table), None
            else:
                names = list(dict.fromkeys([*self.plan.by.values(), distinct, PERSON]))
                rows = self._grouped(self.table.map(partial(_distinct_rows, names, distinct)))
            if self.plan.source.unit.person is not None:
                rows.bound(limits, next(self.seeds))
            self._made[limits, distinct] = rows
        return self._made[limits, distinct]

    def _grouped(self, table: PartitionedTable, *, counted: bool = False) -> BoundedRows:
        counted = counted or bool(self.plan.delta) or PEOPLE in self.plan.measurements()
        person = None if self.plan.source.unit.person is None else PERSON
        return BoundedRows(table, person, list(self.plan.by.values()), self.keys, counted)


def _distinct_rows(names: list[str], column: str, part: pl.DataFrame) -> pl.DataFrame:
    rows = select_columns(part, names).filter(part[column].is_not_null())
    return rows.filter(factorize(rows).firsts())


@dataclass
class _Readings:
    """The estimates of each output from one pass, and the tables that a count is read from."""

    estimates: dict[str, Estimate] = field(default_factory=dict)
    moments: list[Moments] = field(default_factory=list)


@dataclass
class _Measurements:
    """Gathers nothing but noisy values from the private rows.

    Where a bound was estimated, a measurement is taken twice: within the bounds, and within higher
    ones, which shows what they cut. `_bounds` has both pairs for each column that needed them.
    """

    plan: Plan
    samples: _Samples
    contributions: Contributions
    _bounds: dict[str, tuple[Range, Range] | None] = field(default_factory=dict)
    _used: dict[Measurement, tuple[Limits, Limits]] = field(default_factory=dict)
    _within: _Readings = field(default_factory=_Readings)
    _higher: _Readings = field(default_factory=_Readings)

    def limits(self, measurement: Measurement) -> tuple[Limits, Limits]:
        found, groups = self.contributions, self.samples.groups
        pair = found.for_people(groups) if measurement == PEOPLE else found.for_rows(groups)
        return (pair[0], pair[0]) if self.plan.ranking else pair

    def select(self, share: BudgetShare) -> tuple[int, int]:
        """Keeps the groups of many units, in the order of their keys.

        Gives the threshold, and how many units the noisy counts that passed it show at least.
        """
        selection = self.plan.selection or PEOPLE
        limits, higher = self.limits(selection)
        twice = limits != higher and bool(self.plan.readers(selection))
        for_the_cut = share.take(FOR_THE_CUT) if twice else None
        rows, share = self.samples.within(limits), _within(share, limits)
        noise, threshold = selection_threshold(share, of_units=True)
        found, counts = select_partitions(rows.list_groups(), share, of_units=True)
        order = found.select(pl.arg_sort_by(found.columns, nulls_last=True)).to_series().to_numpy()
        self.samples.keys, counts = found[order], counts[order]
        rows.keep(self.samples.keys)
        # A small group may pass the threshold by noise alone, so an interval near it starts at 1.
        _, low, high = Estimate.around(counts, noise.margin(self._alphas(twice)[0]))
        estimate = Estimate(counts, np.where(low > threshold, low, 1), high)
        self._record(self._within, selection, estimate)
        if for_the_cut:
            self._take(self._higher, selection, for_the_cut, higher, None, self._alphas(twice)[1])
        self._used[selection] = limits, higher
        return threshold, int(counts.sum()) // limits.groups

    def estimate_bounds(self, name: str, share: BudgetShare) -> None:
        most = 1
        if self.plan.source.unit.person is not None:
            most = int(np.clip(_LITTLE_NOISE / share.for_units().sigma, 1, MOST_CONTRIBUTIONS))
        limits, dtype = Limits(most, most, most), self.plan.source.schema[name]
        column = BoundedColumn(self.samples.within(limits), name, dtype)
        edges = magnitude_edges(-40 if column.read_as.is_float() else 0, 69)
        exact = column.histogram(edges.tolist(), pooled=True)
        passing = people_to_cut(self.samples.groups, self.contributions.epsilon)
        share, alarm = _within(share, limits), _FALSE_ALARM / len(exact)
        # Where few people have many more rows than the rest, the noise for those dwarfs what
        # little passes the values' last range.
        low, high = self.limits(Measurement("moments"))
        widen = high.total <= _LONG_TAIL * low.total + 1
        self._bounds[name] = estimate_two_bounds(exact, edges, share, alarm, passing, widen=widen)

    def take(self, measurement: Measurement, share: BudgetShare) -> None:
        (limits, higher), (bounds, wider) = self.limits(measurement), self._bounds_of(measurement)
        twice = (limits, bounds) != (higher, wider)
        alphas = self._alphas(twice)
        if twice:
            self._take(self._higher, measurement, share.take(FOR_THE_CUT), higher, wider, alphas[1])
        self._take(self._within, measurement, share, limits, bounds, alphas[0])
        self._used[measurement] = limits, higher

    def columns(self) -> Iterator[pl.Series]:
        """The keys, the statistics, then their intervals. Statistics without bounds are null."""
        found = self.samples.keys
        for label, keys in zip(self.plan.by, () if found is None else found, strict=True):
            # The codes of a Categorical would show the order in which its values were first seen.
            is_private = self.plan.selecting or isinstance(keys.dtype, pl.Categorical)
            yield (_published(keys) if is_private else keys).alias(label)
        if self.plan.readers(None):
            twice = len(set(self.limits(Measurement("moments")))) > 1
            passes = [self._within, self._higher][: 1 + twice]
            for readings, alpha in zip(passes, self._alphas(twice), strict=False):
                self._record(readings, None, count_from(readings.moments, alpha))
        estimates = {o: self._estimate(s, o) for s in self.plan.statistics for o in s._outputs()}
        for name, output, part in self.plan.columns():
            if estimate := estimates[output]:
                yield pl.Series(name, estimate[part])
            else:
                yield pl.Series(name, [None] * self.samples.groups, pl.Float64)

    def outcomes(self) -> dict[str, Any]:
        """The bounds that were used, and the higher ones if any bound was estimated."""

        def stated(end: int, measurements: Collection[Measurement]) -> dict[str, Any]:
            groups, rows, total = map(
                max, zip(*(self._used[m][end] for m in measurements), strict=True)
            )
            bounds = {name: pair and pair[end] for name, pair in self._bounds.items()}
            limits = {"max_groups": groups, "max_rows": rows, "bounds": bounds}
            return limits | {"max_total": total if total < groups * rows else None}

        # Counts of people have bounds of their own, and all other measurements share theirs.
        covered = stated(1, self._used.keys() - {PEOPLE} or [PEOPLE])
        if self.plan.readers(PEOPLE):
            covered["groups_of_people"] = self._used[PEOPLE][1].groups
        estimated = self.plan.tails or any(self._bounds.values())
        return stated(0, self._used) | {"covered": covered if estimated else None}

    def _estimate(self, statistic: Statistic, output: str) -> Estimate | None:
        within, higher = (each.estimates.get(output) for each in (self._within, self._higher))
        if within is None or higher is None:
            return within
        adds_up = grows = statistic._kind in _COUNTS
        if statistic._kind == "sum":
            _, wider = self._bounds_of(self.plan.measurement_of(statistic) or PEOPLE)
            adds_up, grows = True, wider is not None and wider[0] >= 0
        return with_cut(within, higher, adds_up=adds_up, grows=grows)

    def _alphas(self, twice: bool) -> tuple[float, float]:
        """The chance of a miss within the bounds, and within the higher ones.

        Of two measurements, the first gives only a lower end. That holds for all groups at once,
        since the groups that it ranks highest are those whose noise is.
        """
        alpha = self.plan.alpha
        return (alpha / 5 / max(self.samples.groups, 1), alpha * 0.9) if twice else (alpha, alpha)

    def _bounds_of(self, measurement: Measurement) -> tuple[Range | None, Range | None]:
        if measurement.bounds or measurement.kind not in ("sum", "moments", "tree"):
            return measurement.bounds, measurement.bounds
        bounds, wider = self._bounds[measurement.column] or (None, None)
        if measurement.kind == "tree":
            # Wider bounds add no noise to a quantile.
            return wider, wider
        return bounds, bounds if self.plan.ranking else wider

    def _take(
        self,
        readings: _Readings,
        measurement: Measurement,
        share: BudgetShare,
        limits: Limits,
        bounds: Range | None,
        alpha: float,
    ) -> None:
        kind, name, _, edges = measurement
        rows = self.samples.within(limits, name if kind == "distinct" else None)
        share, record = _within(share, limits), partial(self._record, readings, measurement)

        def counts(exact: Integers, noise: Noise) -> Estimate:
            return Estimate.around(share.spend(noise)(exact), noise.margin(alpha))

        if kind == "people":
            return record(counts(rows.units(), share.for_people()))
        if kind == "rows":
            return record(counts(rows.total(lambda rows, _: rows.counts()), share.for_rows()))
        if kind == "distinct":
            return record(counts(rows.distinct(name), share.for_rows()))
        column = BoundedColumn(rows, name, self.plan.source.schema[name])
        readers = self.plan.readers(measurement)
        if kind == "histogram":
            exact = column.histogram(list(edges), pooled=False).reshape(-1, len(edges) - 1).T
            record(*map(Estimate, *counts(exact, share.for_rows())))
        elif bounds is None:
            if kind == "moments" and self.plan.readers(None):
                # No bounds could be estimated, but a count is to be read from this table.
                readings.moments.append(Moments.measure(column, (0.0, 1.0), False, share))
        elif kind == "sum":
            record(lone_sum(column, bounds, share, alpha))
        elif kind == "tree":
            asked = [s for s in readers if s._kind == "quantile"]
            each, count = quantiles(
                column, bounds, [(s._q, s._between) for s in asked], share, alpha
            )
            readings.estimates |= dict.fromkeys((s._name for s in readers), count)
            readings.estimates.update(zip((s._name for s in asked), each, strict=True))
        else:
            squares = any(statistic._kind == "variance" for statistic in readers)
            readings.moments.append(table := Moments.measure(column, bounds, squares, share))
            readings.estimates |= {s._name: getattr(table, s._kind)(alpha) for s in readers}
        return None

    def _record(
        self, readings: _Readings, measurement: Measurement | None, *estimates: Estimate
    ) -> None:
        """Gives each statistic that reads `measurement` these, one for each of its columns."""
        for statistic in self.plan.readers(measurement):
            readings.estimates.update(zip(statistic._outputs(), estimates, strict=True))


def _within(share: BudgetShare, limits: Limits) -> BudgetShare:
    """Uses up `share`, for one that pays for rows within those bounds."""
    return replace(share.take(1), groups=limits.groups, rows=limits.rows, total=limits.total)


def _published(keys: pl.Series) -> pl.Series:
    """Only the values: no dictionary, and no buffer of the private table or its order."""
    return load_values(dump_values(keys), stored_dtype(keys.dtype))
