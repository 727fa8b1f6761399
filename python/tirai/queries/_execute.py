"""Runs a plan: reads the table, charges the budget, and only then draws noise."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from tirai._base.arrays import Integers
from tirai._base.progress import progress, tracked
from tirai._base.serialize import dump_values, load_values
from tirai._columns.frames import frame_from_series
from tirai._dp.bounds import estimate_bounds, magnitude_edges
from tirai._dp.contributions import estimate_contribution_bound
from tirai._dp.domain import stored_dtype
from tirai._dp.noise import Noise, cautious_count
from tirai._dp.partition_selection import select_partitions, selection_threshold
from tirai._dp.randomness import RngSeeds, rng_seeds
from tirai._dp.share import BudgetShare
from tirai._dp.unit import MOST_CONTRIBUTIONS
from tirai._engine.table import PartitionedTable
from tirai.accounting import answer
from tirai.queries._answer import AnswerMetadata, QueryAnswer, pack, unpack
from tirai.queries._bounded_rows import BoundedColumn, BoundedRows
from tirai.queries._moments import Estimate, Moments, count_from, lone_sum
from tirai.queries._plan import CHECK, Measurement, Plan
from tirai.queries._quantiles import quantiles
from tirai.queries._statistics import Range

# The typical error of a count that shares its table with a mean.
_NOISE_IN_SCALES = 2
# The shares of people that a bound aims to cut: at most, and where the groups cannot be counted.
_MOST_CUT, _CUT_OF_PRIVATE_GROUPS = Fraction(1, 4), Fraction(1, 20)
# The chance that any empty range of magnitudes is taken to hold values.
_FALSE_ALARM = Fraction(1, 10_000)


def execute(plan: Plan, seed: int | None = None) -> tuple[QueryAnswer, AnswerMetadata]:
    """Charges `plan.charge` and gives the answer, or gives the one stored under its name, free."""
    source = plan.source
    seeds, now = rng_seeds(seed, source.budget), dt.datetime.now(dt.UTC)
    wanted = [*plan.by, *(s._column for s in plan.statistics if s._reads_a_column())]
    with progress("Reading the table"):
        table = source.read(wanted, plan.selecting)

    def compute() -> pl.DataFrame:
        with progress("Answering the query"):
            cells, outcomes = measure(plan, source.transform(table, wanted), seeds)
        return pack(cells, **outcomes, computed=now.isoformat(), context=plan.context)

    charge, unit, time, name, query = plan.planned_charge
    packed = answer(source.budget, charge, unit, compute, name=name, query=query, time=time)
    return unpack(packed, plan, now)


def measure(
    plan: Plan, table: PartitionedTable, seeds: RngSeeds
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """A query's one look at the private rows. Gives the noisy table, and the other noisy outcomes.

    `table` may lie on a cluster. It gives exact totals, and all noise is drawn in this process.
    """
    person = plan.source.unit.person
    rows, max_groups, max_rows = BoundedRows(table, person, plan.by, plan.keys), 1, 1
    if person is not None:
        max_groups, max_rows = _contribution_bounds(rows, plan, seeds)
        rows.bound(max_groups, max_rows, next(seeds))
    shares = plan.shares(max_groups, max_rows, seeds)
    size = cautious_count(rows.all_units(), plan.for_the_size, next(seeds)) if plan.delta else 0

    one_each = rows
    if person is not None and any(measurement.kind == "magnitudes" for measurement in shares):
        one_each = BoundedRows(table, person, plan.by, plan.keys)
        one_each.bound(1, 1, next(seeds))

    taken, threshold, checked = Measurements(rows, one_each, plan, plan.keys), None, {}
    for measurement, share in tracked("Measuring", shares.items()):
        if measurement == plan.selection:
            threshold, units = taken.select(share)
            size = max(size, units // max_groups)
        elif plan.check and measurement == CHECK:
            checked = plan.check(share)
        else:
            taken.take(measurement, share)

    return frame_from_series(taken.columns()), {
        "noise": "laplace" if share.pure else "gaussian",
        "max_groups": max_groups,
        "max_rows": max_rows,
        "bounds": taken.bounds,
        "threshold": threshold,
        "size": size,
        "unreadable": checked,
    }


def _contribution_bounds(rows: BoundedRows, plan: Plan, seeds: RngSeeds) -> tuple[int, int]:
    """`max_groups` and `max_rows`, each estimated if it is "auto".

    Raising a bound by one adds noise to every group, and pays only while it gives back more rows
    than that noise comes to. So a bound should cut about that many people.
    """
    max_groups, max_rows = plan.max_groups, plan.max_rows
    if max_groups != "auto" and max_rows != "auto":
        return max_groups, max_rows
    their_groups, their_rows = rows.contributions()

    def estimate(needs: Counter[int], most: int, other_bound: int) -> int:
        if plan.selecting:
            cut = _CUT_OF_PRIVATE_GROUPS * needs.total()
        else:
            noise = _NOISE_IN_SCALES * rows.groups * other_bound / plan.for_a_measurement
            cut = min(noise, _MOST_CUT * needs.total())
        return estimate_contribution_bound(needs, most, cut, plan.for_a_bound, seeds)

    if max_groups == "auto":
        most = MOST_CONTRIBUTIONS if plan.selecting else min(rows.groups, MOST_CONTRIBUTIONS)
        max_groups = estimate(their_groups, most, 1)
    if max_rows == "auto":
        max_rows = estimate(their_rows, MOST_CONTRIBUTIONS, max_groups)
    return max_groups, max_rows


@dataclass
class Measurements:
    """Holds private rows, and gathers nothing but noisy values from them.

    `one_each` is a sample of one row a unit. `keys` are those of the groups, once they are known,
    and `bounds` are those that were estimated.
    """

    rows: BoundedRows
    one_each: BoundedRows
    plan: Plan
    keys: pl.DataFrame | None
    bounds: dict[str, Range | None] = field(default_factory=dict)
    _estimates: dict[str, Estimate] = field(default_factory=dict)
    _moments: list[Moments] = field(default_factory=list)

    def select(self, share: BudgetShare) -> tuple[int, int]:
        """Keeps the groups of many units, in the order of their keys.

        Gives the threshold, and the sum of the noisy counts that passed it.
        """
        noise, threshold = selection_threshold(share, of_units=True)
        found, counts = select_partitions(self.rows.list_groups(), share, of_units=True)
        order = found.select(pl.arg_sort_by(found.columns, nulls_last=True)).to_series().to_numpy()
        found, counts = found[order], counts[order]
        self.rows.keep(found)
        # Rebuilt last: sorting moves no text in its buffer, where it lies in the order of the rows.
        self.keys = frame_from_series(map(_published, map(pl.Series.alias, found, self.plan.by)))
        # A small group may pass the threshold by noise alone, so an interval near it starts at 1.
        _, low, high = Estimate.around(counts, noise.margin(self.plan.alpha))
        self._record(self.plan.selection, Estimate(counts, np.where(low > threshold, low, 1), high))
        return threshold, int(counts.sum())

    def take(self, measurement: Measurement, share: BudgetShare) -> None:
        kind, name, declared, edges = measurement
        if kind == "people":
            self._record(measurement, self._counts(self.rows.units(), share, share.for_people()))
        elif kind == "rows":
            exact = self.rows.total(lambda rows, _: rows.counts())
            self._record(measurement, self._counts(exact, share, share.for_rows()))
        elif kind == "histogram":
            exact = self._column(name).histogram(list(edges), pooled=False)
            bins = self._counts(exact.reshape(-1, len(edges) - 1).T, share, share.for_rows())
            self._record(measurement, *map(Estimate, *bins))
        elif kind == "magnitudes":
            self.bounds[name] = self._estimate_bounds(name, share)
        elif bounds := declared or self.bounds[name]:
            self._take_within(measurement, bounds, share)
        elif kind == "moments" and self.plan.readers(None):
            # No bounds could be estimated, but a count is to be read from this table.
            self._moments.append(Moments.measure(self._column(name), (0.0, 1.0), False, share))

    def columns(self) -> Iterator[pl.Series]:
        """The keys, the statistics, then their intervals. Statistics without bounds are null."""
        for keys in () if self.keys is None else self.keys:
            # The codes of a Categorical would show the order in which its values were first seen.
            yield _published(keys) if isinstance(keys.dtype, pl.Categorical) else keys
        if self.plan.readers(None):
            self._record(None, count_from(self._moments, self.plan.alpha))
        for name, output, part in self.plan.columns():
            if output in self._estimates:
                yield pl.Series(name, self._estimates[output][part])
            else:
                yield pl.Series(name, [None] * self.rows.groups, pl.Float64)

    def _take_within(self, measurement: Measurement, bounds: Range, share: BudgetShare) -> None:
        column, readers = self._column(measurement.column), self.plan.readers(measurement)
        alpha = self.plan.alpha
        if measurement.kind == "sum":
            self._record(measurement, lone_sum(column, bounds, share, alpha))
        elif measurement.kind == "tree":
            each = quantiles(column, bounds, [s._q for s in readers], share, alpha)
            self._estimates.update(zip((s._name for s in readers), each, strict=True))
        else:
            squares = any(statistic._kind == "variance" for statistic in readers)
            self._moments.append(table := Moments.measure(column, bounds, squares, share))
            read = {"sum": table.sum, "mean": table.mean, "variance": table.variance}
            self._estimates |= {s._name: read[s._kind](alpha) for s in readers}

    def _estimate_bounds(self, name: str, share: BudgetShare) -> Range | None:
        column = BoundedColumn(self.one_each, name, self.plan.source.schema[name])
        edges = magnitude_edges(-40 if column.read_as.is_float() else 0, 69)
        exact = column.histogram(edges.tolist(), pooled=True)
        return estimate_bounds(exact, edges, share, _FALSE_ALARM / len(exact))

    def _counts(self, exact: Integers, share: BudgetShare, noise: Noise) -> Estimate:
        return Estimate.around(share.spend(noise)(exact), noise.margin(self.plan.alpha))

    def _column(self, name: str) -> BoundedColumn:
        return BoundedColumn(self.rows, name, self.plan.source.schema[name])

    def _record(self, measurement: Measurement | None, *estimates: Estimate) -> None:
        """Gives each statistic that reads `measurement` these, one for each of its columns."""
        for statistic in self.plan.readers(measurement):
            self._estimates.update(zip(statistic._outputs(), estimates, strict=True))


def _published(keys: pl.Series) -> pl.Series:
    """Only the values: no dictionary, and no buffer of the private table."""
    return load_values(dump_values(keys), stored_dtype(keys.dtype)).alias(keys.name)
