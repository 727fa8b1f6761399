"""Runs a plan: reads the table, charges the budget, and only then draws noise."""

import datetime as dt
from collections import Counter
from fractions import Fraction
from typing import Any

import polars as pl

from tirai._columns.frames import frame_from_series
from tirai._dp.contributions import estimate_contribution_bound
from tirai._dp.noise import cautious_count
from tirai._dp.randomness import RngSeeds, rng_seeds
from tirai._dp.unit import MOST_CONTRIBUTIONS
from tirai._engine.table import PartitionedTable
from tirai.accounting import answer
from tirai.queries._answer import AnswerMetadata, QueryAnswer, pack, unpack
from tirai.queries._bounded_rows import BoundedRows
from tirai.queries._measure import Measurements
from tirai.queries._plan import CHECK, Plan

# The typical error of a count that shares its table with a mean.
_NOISE_IN_SCALES = 2
# The shares of people that a bound aims to cut: at most, and where the groups cannot be counted.
_MOST_CUT, _CUT_OF_PRIVATE_GROUPS = Fraction(1, 4), Fraction(1, 20)


def execute(plan: Plan, seed: int | None = None) -> tuple[QueryAnswer, AnswerMetadata]:
    """Charges `plan.charge` and gives the answer, or gives the one stored under its name, free."""
    source = plan.source
    seeds, now = rng_seeds(seed, source.budget), dt.datetime.now(dt.UTC)
    wanted = [*plan.by, *(s._column for s in plan.statistics if s._reads_a_column())]
    table = source.read(wanted, plan.selecting)

    def compute() -> pl.DataFrame:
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
    for measurement, share in shares.items():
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
