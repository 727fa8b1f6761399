"""Finds the groups, or values, that enough units hold for their keys to be published."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._base.arrays import Integers
from tirai._columns.sanitize import compact
from tirai._dp.domain import stored_dtype
from tirai._dp.noise import Noise
from tirai._dp.recording import is_recording, record
from tirai._dp.share import BudgetShare
from tirai._engine.ops import ROWS, count_by, select_by_count
from tirai._engine.table import PartitionedTable


class Selected(NamedTuple):
    """The keys that passed, and their noisy counts. Their order is private, so sort them."""

    keys: pl.DataFrame
    counts: Integers


def selection_threshold(share: BudgetShare, *, of_units: bool) -> tuple[Noise, int]:
    """The noise of `select_partitions`, and the least noisy count that it keeps.

    The keys that both of two neighbours hold are a noisy histogram. The unit that they differ by
    is alone in a bounded number of others, each with a bounded count. So one of those is kept with
    a chance of at most `share.delta_selection`.
    """
    noise, count = (share.for_people(), 1) if of_units else (share.for_rows(), share.rows)
    # Where rows are replaced, each of the two neighbours has such keys.
    keys = share.groups * count * (2 if share.replaces else 1)
    return noise, count + noise.threshold(share.delta_selection / keys)


def select_partitions(counts: PartitionedTable, share: BudgetShare, *, of_units: bool) -> Selected:
    """Keeps the keys whose noisy count passes a threshold. Without a delta, none does.

    `counts` has each key once, with a positive count in the column `ROWS`. That counts rows, or
    with `of_units` the units that are in each group.
    """
    if share.delta_selection == 0:
        keys, none = select_by_count(counts, ROWS, np.zeros_like)
        return Selected(keys.drop(ROWS), none)
    noise, threshold = selection_threshold(share, of_units=of_units)
    delta, most = share.take(1).delta_selection, 1 if of_units else share.rows

    def passing(exact: Integers) -> Integers:
        noisy = noise.sampler.integers(exact, next(share.seeds))
        return np.where(noisy >= threshold, noisy, 0)

    keys, noisy = select_by_count(counts, ROWS, passing)
    # Neighbours hold different keys, so an audit needs the counts with their keys.
    exact = counts.collect() if is_recording() else None
    selected, stated = Selected(keys.drop(ROWS), noisy), (noise.sensitivity, noise.spread)
    alone = {"most_keys": share.groups * most, "most_count": most}
    return record(
        selected, noise.mechanism, *stated, exact, threshold=threshold, delta=delta, **alone
    )


def select_categories(values: PartitionedTable, share: BudgetShare, most: int) -> pl.Series:
    """The values that many rows hold, or the `most` with the greatest noisy counts.

    `values` has the column "value", and `ROWS` if it has been counted. Null is no category. The
    result is sorted, as the order in the table is private.
    """
    present = values.map(lambda part: part.filter(part["value"].is_not_null()))
    keys, counts = select_partitions(count_by(present, ["value"]), share, of_units=False)
    found = keys.to_series()
    table = pl.DataFrame({"value": found.cast(stored_dtype(found.dtype)), "count": counts})
    return compact(table.sort("count", "value", descending=True).head(most)["value"].sort())
