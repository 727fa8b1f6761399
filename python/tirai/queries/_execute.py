"""A query's one look at the private rows, as its stages. The charge has been made by now."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tirai._columns.frames import frame_from_series
from tirai._dp.randomness import RngSeeds
from tirai._engine.table import PartitionedTable
from tirai.queries._answer import Notes
from tirai.queries._auto import choose_limits
from tirai.queries._bounded_rows import Sample, sample_of
from tirai.queries._keys import published
from tirai.queries._measure import Measurements
from tirai.queries._moments import Estimate
from tirai.queries._noise import Integers, Noise, cautious_count
from tirai.queries._plan import UNREADABLE, Plan
from tirai.queries._unreadable import Check, unreadable_shares


def release(
    data: PartitionedTable,
    schema: pl.Schema,
    person: str | None,
    by: Sequence[str],
    groups: pl.DataFrame | None,
    plan: Plan,
    checks: Sequence[Check],
    keys: RngSeeds,
) -> tuple[pl.DataFrame, Notes]:
    """Gives the noisy table, and the other noisy outcomes.

    `data` may lie on a cluster. It gives exact totals, and all noise is drawn here.
    """
    sample, limits = sample_of(data, person, by, groups), (1, 1)
    if person is not None:
        limits = choose_limits(sample, plan, keys)
        sample.bound(limits, next(keys))
    shares = plan.shares(*limits)
    size = cautious_count(sample.all_units(), plan.for_the_size, next(keys)) if plan.delta else 0

    one_each = sample
    if person is not None and any(measurement.kind == "magnitudes" for measurement in shares):
        one_each = sample_of(data, person, by, groups)
        one_each.bound((1, 1), next(keys))

    survey, threshold = Measurements(sample, one_each, schema, plan, keys), None
    unreadable: dict[str, float | None] = {}
    for measurement, share in shares.items():
        if measurement == plan.selection:
            noise, threshold = share.for_people(), plan.threshold(share)
            groups, counts = _select(sample, noise, threshold, keys)
            survey.record(measurement, _selected(counts, noise.margin(plan.miss), threshold))
            size = max(size, int(counts.sum()) // share.groups)
        elif measurement == UNREADABLE:
            unreadable = unreadable_shares(checks, share, keys)
        else:
            survey.take(measurement, share)

    table = frame_from_series([*map(_as_text, () if groups is None else groups), *survey.columns()])
    return table, {
        "noise": "gaussian" if share.gaussian else "laplace",
        "max_groups": share.groups,
        "max_rows": share.rows,
        "bounds": survey.bought,
        "threshold": threshold,
        "size": size,
        "unreadable": unreadable,
    }


def _select(
    sample: Sample, noise: Noise, threshold: int, keys: RngSeeds
) -> tuple[pl.DataFrame, Integers]:
    """Keeps the groups of many units, in the order of their keys. Gives those and noisy counts."""

    def judge(units: Integers) -> Integers:
        noisy = noise.add(units, next(keys))
        return np.where(noisy >= threshold, noisy, 0)

    found, counts = sample.select(judge)
    # Rebuilt last: sorting moves no text in its buffer, where it lies in the order of the rows.
    return frame_from_series(map(published, found)), counts


def _selected(counts: Integers, margin: int, threshold: int) -> Estimate:
    """A count near the threshold may be a small group's lucky draw, so its interval starts at 1."""
    lucky = counts - margin <= threshold
    return Estimate(counts, np.where(lucky, 1, counts - margin), counts + margin)


def _as_text(keys: pl.Series) -> pl.Series:
    """The codes of a Categorical would show the order in which its values were first seen."""
    return published(keys) if isinstance(keys.dtype, pl.Categorical) else keys
