"""The errors that a plan will give. They depend on the query alone, so they are free."""

import math

import numpy as np
import polars as pl

from tirai._base.errors import InvalidValue
from tirai._dp.partition_selection import selection_threshold
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai.queries._limits import Limits
from tirai.queries._moments import ONE, Moments, count_margin
from tirai.queries._plan import Measurement, Plan
from tirai.queries._quantiles import Leaves
from tirai.queries._statistics import Statistic

_SCHEMA = {"statistic": pl.String, "error": pl.Float64, "of": pl.String}
# The means at which an imagined group is tried, from one bound to the other.
_MEANS = np.linspace(0, 1, 21)


def accuracy(plan: Plan, rows: int | None) -> pl.DataFrame:
    measurements = plan.measurements()
    if plan.tails or "magnitudes" in (m.kind for m in measurements):
        raise InvalidValue(
            'The error depends on what "auto" will choose. Ask with the numbers that you expect.'
        )
    if rows is None and any(s._kind in ("mean", "variance", "quantile") for s in plan.statistics):
        raise InvalidValue(
            "The error of a mean, variance or quantile depends on the size of its group. Give "
            "rows=, a public guess of that size."
        )
    groups, each = int(plan.max_groups), int(plan.max_rows)
    shares = plan.shares(Limits(groups, each, groups * each), rng_seeds(None))
    imagined = {m: _imagine(plan, m, shares[m], rows or 0) for m in shares if m.kind == "moments"}

    def error(statistic: Statistic) -> float:
        measurement = plan.measurement_of(statistic)
        if measurement is None:
            return math.floor(count_margin(list(imagined.values()), plan.alpha) + 0.5)
        if measurement in imagined:
            value, low, high = getattr(imagined[measurement], statistic._kind)(plan.alpha)
            return float(np.maximum(high - value, value - low).max())
        share = shares[measurement]
        if measurement.bounds is None:
            noise = share.for_people() if measurement.kind == "people" else share.for_rows()
            return noise.margin(plan.alpha)
        if measurement.kind == "sum":
            return share.for_rows(ONE).margin(plan.alpha) / ONE * max(map(abs, measurement.bounds))
        leaves = Leaves.between(measurement.bounds, plan.source.schema[measurement.column])
        return min(1.0, leaves.rank_error(statistic._q, share, plan.alpha) / (rows or 1))

    table = [
        (name, float(error(statistic)), "q" if statistic._kind == "quantile" else "value")
        for statistic in plan.statistics
        for name in statistic._outputs()
    ]
    if plan.selection is not None:
        _, threshold = selection_threshold(shares[plan.selection], of_units=True)
        table.append(("threshold", float(threshold), "group size"))
    return pl.DataFrame(table, _SCHEMA, orient="row")


def _imagine(plan: Plan, measurement: Measurement, share: BudgetShare, rows: int) -> Moments:
    """Groups of that size whose values all lie at one place, or at the two bounds."""
    v, zero = _MEANS, 0 * _MEANS
    cells = np.column_stack([1 - v, v, zero])
    if any(statistic._kind == "variance" for statistic in plan.readers(measurement)):
        together = np.column_stack([(1 - v) ** 2, 2 * v * (1 - v), v**2, zero])
        cells = np.vstack([together, np.column_stack([1 - v, zero, v, zero])])
    return Moments(cells * rows, share.for_rows(ONE), measurement.bounds or (0.0, 1.0))
