"""A query with ten times the branches, groups or categories."""

import numpy as np
import polars as pl
import pytest
import tirai
from timing import best

STATISTICS = {
    "mean": lambda: tirai.mean("x", bounds=(0, 1)),
    "median": lambda: tirai.median("x", bounds=(0, 1)),
}


def grouped(groups):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"g": random.integers(0, groups, groups), "x": random.random(groups)})
    return tirai.private(rows, tirai.Budget(99)).group_by(
        "g", keys=pl.select(g=pl.int_range(groups))
    )


def ten_times(figure, job, size):
    """`job` takes a size and gives what is timed."""
    small, large = (best(job(each)) for each in (size, 10 * size))
    figure("times as long", large / small, at_most=15, note=f"{small:.3g} s, then {large:.3g} s")


def test_ten_times_the_branches(figure):
    def job(branches):
        table, recoded = tirai.private(pl.DataFrame({"g": range(99)}), tirai.Budget(99)), -1
        for code in range(branches):
            recoded = pl.when(pl.col("g") == code).then(code % 7).otherwise(recoded)
        return lambda: table.with_columns(y=recoded).agg(tirai.count(), epsilon=1)

    ten_times(figure, job, 20)


@pytest.mark.parametrize("statistic", STATISTICS)
def test_ten_times_the_groups(figure, statistic):
    def job(size):
        groups = grouped(size)
        return lambda: groups.agg(STATISTICS[statistic](), epsilon=1)

    ten_times(figure, job, 30_000)


def test_ten_times_the_selected_categories(figure):
    def job(categories):
        rows = pl.select(g=pl.format("code {}", pl.int_range(20 * categories) % categories))
        groups = tirai.private(rows, tirai.Budget(99, 1e-6)).group_by("g")
        return lambda: groups.agg(tirai.count(), epsilon=5)

    ten_times(figure, job, 10_000)


def test_memory_of_a_median(figure, peak):
    setup = "import test_query_growth as q; groups = q.grouped(300_000)"
    taken = peak(setup, "groups.agg(q.STATISTICS['median'](), epsilon=1)")
    figure("bytes a group", taken / 300_000, at_most=1500)
