"""Intervals cover at their stated rate. Many groups with equal rows stand for many runs."""

import numpy as np
import polars as pl
import pytest
import skewed
import tirai

RUNS, BOUNDS = 2000, (0, 100)
SHAPES = {
    "spread": np.linspace(0.5, 99.5, 301),
    "at a bound": np.zeros(301),
    "two heaps": np.repeat([10.0, 80.0], [151, 150]),
    "few": np.array([20.0, 30.0, 70.0]),
}


def copies(values):
    return pl.DataFrame(
        {"run": np.repeat(np.arange(RUNS), len(values)), "x": np.tile(values, RUNS)}
    )


def covered(answer, name, truth):
    slack = 1e-7 * np.abs(truth)
    return np.mean(
        (answer[f"{name}_low"].to_numpy() <= truth + slack)
        & (truth - slack <= answer[f"{name}_high"].to_numpy())
    )


def least(confidence, runs=RUNS):
    return confidence - 3.5 * np.sqrt(confidence * (1 - confidence) / runs)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("delta", "confidence"), [(0, 0.95), (0, 0.7), (1e-9, 0.95)])
def test_each_statistic_is_covered(shape, delta, confidence):
    values = SHAPES[shape]
    truths = {
        tirai.count(): len(values),
        tirai.sum("x", bounds=BOUNDS): values.sum(),
        tirai.mean("x", bounds=BOUNDS): values.mean(),
        tirai.variance("x", bounds=BOUNDS): values.var(),
        tirai.median("x", bounds=BOUNDS): np.median(values),
        tirai.quantile("x", 0.9, bounds=BOUNDS): np.quantile(values, 0.9, method="inverted_cdf"),
        tirai.histogram("x", [0, 50]): (values <= 50).sum(),
    }
    table = tirai.private(copies(values), tirai.Budget(1e6, 0.1, composition="zcdp"))
    groups, every = table.group_by("run", keys=range(RUNS)), list(truths)
    for seed, asked in enumerate([every, every[:3], every[:1], every[1:2]]):
        found = groups.agg(
            asked, epsilon=0.4 * len(asked), delta=delta, confidence=confidence, seed=seed
        )
        for statistic, name in zip(asked, found.columns[1:], strict=False):
            rate = covered(found, name, truths[statistic])
            assert rate >= least(confidence), name
            if shape == "spread" and name in ("x_sum", "x_mean") and confidence == 0.95:
                assert rate < 0.98, f"{name} is wider than it need be"


@pytest.mark.filterwarnings("ignore:delta=")
@pytest.mark.parametrize("rows", [2, 5, 8])
def test_a_group_that_was_selected_by_luck_is_covered_too(rich, rows):
    frame = pl.DataFrame({"run": np.repeat(np.arange(20_000), rows)})
    found = (
        tirai.private(frame, rich)
        .group_by("run")
        .agg(tirai.count(), epsilon=0.5, delta=0.02, seed=0)
    )
    assert 100 < found.height < 15_000
    assert covered(found, "count", rows) >= least(0.95, found.height)


@pytest.mark.parametrize("keys", [range(RUNS), None])
def test_the_error_can_be_asked_for_free_and_is_what_an_answer_has(keys):
    budget = tirai.Budget(40, 1e-9)
    groups = tirai.private(copies(SHAPES["spread"]), budget).group_by("run", keys=keys)
    asked = [
        tirai.count(),
        *(make("x", bounds=BOUNDS) for make in (tirai.mean, tirai.variance, tirai.median)),
        tirai.sum("x", bounds=(0, 200)),
        tirai.histogram("x", [0, 50]),
    ]
    errors = dict(groups.accuracy(asked, epsilon=8, rows=301).select("statistic", "error").rows())
    assert budget.spent == 0
    found = groups.agg(asked, epsilon=8, seed=0)
    assert errors.pop("threshold", None) == found.guarantee.threshold
    errors["x_median"] *= 100  # The values are spread evenly over 100.
    for name, error in errors.items():
        reach = (found[f"{name}_high"] - found[f"{name}_low"]).mean() / 2
        assert 0.4 * error <= reach <= 1.01 * error, name


def test_visits_and_costs_of_the_clinic_are_covered_over_many_runs(rich, encounters):
    # Limits that cut nothing, so that the truth is known.
    table = tirai.private(encounters, rich, person="PATIENT", max_groups=10, max_rows=671)
    cost = pl.col("TOTAL_CLAIM_COST").clip(0, 5000)
    truth = encounters.group_by("ENCOUNTERCLASS").agg(pl.len(), cost.mean())
    groups = table.group_by("ENCOUNTERCLASS", keys=truth[:, :1])
    asked = tirai.count(), tirai.mean("TOTAL_CLAIM_COST", bounds=(0, 5000))
    found = pl.concat([groups.agg(asked, epsilon=500, seed=run) for run in range(200)])
    for name, column in (("count", "len"), ("TOTAL_CLAIM_COST_mean", "TOTAL_CLAIM_COST")):
        assert least(0.95) <= covered(found, name, np.tile(truth[column], 200)) < 0.99


def test_estimated_contribution_bounds_beat_both_extremes_on_the_clinic(rich, encounters):
    truth = encounters.group_by("ENCOUNTERCLASS").len().sort("ENCOUNTERCLASS")

    def error(max_groups, max_rows):
        limits = {"max_groups": max_groups, "max_rows": max_rows}
        table = tirai.private(encounters, rich, person="PATIENT", **limits)
        groups = table.group_by("ENCOUNTERCLASS", keys=truth[:, :1])
        runs = [groups.agg(tirai.count(), epsilon=5, seed=run)["count"] for run in range(30)]
        return np.abs(np.array(runs) - truth["len"].to_numpy()).mean()

    assert error("auto", "auto") < min(error(1, 1), error(10, 671)) / 2


@pytest.mark.slow
def test_automatic_limits_give_intervals_that_hold_the_uncut_truth():
    for name, found in skewed.figures("Pareto 2", 5000, 2, 20).items():
        assert found["held"] >= 0.85, name
        assert found["error"] < (0.5 if "sums" in name else 0.3), name


@pytest.mark.slow
def test_huge_people_are_covered_if_they_can_be_seen_and_else_as_far_as_is_stated():
    assert skewed.beside_huge_people(200, 30).min() >= least(0.95, 30)
    assert skewed.beside_huge_people(5, 60)[1] >= least(0.95, 60)


def test_a_count_of_people_states_the_groups_that_it_covers(rich):
    rows = pl.DataFrame({"who": np.arange(40_000) // 20, "g": np.arange(40_000) // 20 % 50})
    table = tirai.private(rows, rich, person="who", max_groups="auto", max_rows="auto")
    groups = table.group_by("g", keys=range(50))
    found = groups.agg(tirai.count(), tirai.count_people(), epsilon=1000, seed=0)
    assert found.guarantee.covered["max_groups"] >= 20
    assert "rows in all; max_groups=1 for counts of people" in str(found)


def test_a_bound_on_rows_in_all_is_not_stated_of_a_count_of_people(rich):
    rows = pl.DataFrame({"who": np.arange(4000), "g": np.arange(4000) % 50})
    table = tirai.private(rows, rich, person="who", max_groups=50, max_rows="auto")
    groups = table.group_by("g", keys=range(50))
    found = groups.agg(tirai.count(), tirai.count_people(), epsilon=1000, seed=0)
    assert "1 rows in all; max_groups=50 for counts of people" in str(found)


def test_what_an_estimated_bound_clamps_in_one_group_is_put_back(rich):
    random = np.random.default_rng(0)
    x = np.concatenate([random.uniform(0, 100, 100_000), np.full(450, 3000.0)])
    frame = pl.DataFrame({"g": [*np.arange(100_000) % 200, *[0] * 450], "x": x})
    groups = tirai.private(frame, rich).group_by("g", keys=range(200))
    found = groups.agg(tirai.sum("x", bounds="auto"), epsilon=1, seed=0)
    assert (found.guarantee.bounds, found.guarantee.covered["bounds"]["x"][1] >= 4096) == (
        {"x": (0, 128)},
        True,
    )
    truth = frame.group_by("g").agg(pl.sum("x")).sort("g")["x"].to_numpy()
    assert covered(found, "x_sum", truth) >= least(0.95, 200)
    assert found["x_sum"][0] == pytest.approx(truth[0], rel=0.1)
