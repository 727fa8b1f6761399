from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.accounting import Charge, extend
from tirai.mechanisms._running import _Tree, running_total

EXACT = {"epsilon": 1e9, "sensitivity": 1}


@pytest.mark.parametrize("horizon", [1, 2, 7, 64, 100, 1000, 1024, 5000, 10**6])
def test_without_noise_it_is_the_cumulative_sum(horizon):
    values = np.random.default_rng(0).integers(-99, 99, min(horizon, 5000))
    found = running_total(values, horizon=horizon, **EXACT)["total"]
    assert found.to_list() == values.cumsum().tolist()
    assert running_total(values / 7, **EXACT)["total"].to_numpy() == pytest.approx(
        values.cumsum() / 7, abs=1e-3
    )


@pytest.mark.parametrize("horizon", [1, 30, 400])
def test_a_value_is_in_no_more_nodes_than_the_noise_is_sized_for(horizon):
    tree = _Tree.over(horizon)
    assert max(tree.sums(pl.Series(row)).sum() for row in np.eye(horizon, dtype=int)) == tree.levels


@pytest.mark.parametrize("zeros", [np.zeros(1000, int), np.zeros(1000)], ids=["int", "float"])
def test_its_error_is_as_stated_and_under_that_of_summing_noisy_values(zeros):
    runs = [running_total(zeros, epsilon=0.5, sensitivity=3, seed=seed) for seed in range(150)]
    stated = runs[0]["standard_error"].to_numpy()
    scaled = np.array([run["total"] for run in runs]) / stated
    assert scaled.std() == pytest.approx(1, abs=0.08)
    assert stated[0] == pytest.approx(2**0.5 * 3 * _Tree.over(1000).levels / 0.5, rel=1e-3)
    assert np.mean(stated**2) < np.mean(2 * 6**2 * np.arange(1, 1001)) / 3.5


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([1e308, float("nan"), None, float("inf"), -float("inf"), 1.0]),
        pl.Series([2**127 - 1, 2**127 - 1, None, -(2**127)], dtype=pl.Int128),
        pl.Series([2**128 - 1, None], dtype=pl.UInt128),
        pl.Series([True, None]),
    ],
)
def test_no_value_raises_or_spoils_a_total(values):
    total = running_total(values, epsilon=1, sensitivity=1e-3)["total"]
    assert np.isfinite(total.to_numpy()).all()


def test_a_stream_is_charged_once_and_keeps_its_earlier_totals():
    budget, shown = tirai.Budget(1), []
    terms = {"epsilon": 1, "sensitivity": 50, "horizon": 40, "budget": budget, "name": "all"}
    for steps in (1, 2, 2, 17, 5, 40):
        totals = running_total(np.ones(steps, int), **terms)["total"].to_list()
        assert totals[: len(shown)] == shown[:steps]
        shown = max(shown, totals, key=len)
    for change in (
        {"horizon": 41},
        {"sensitivity": 1},
        {"horizon": None},
        {"horizon": 3},
        {"budget": None},
    ):
        with pytest.raises(ValueError, match=r"taken|horizon|needs a budget"):
            running_total(np.ones(4, int), **terms | change)
    with pytest.raises(ValueError, match="taken"):
        running_total(np.ones(4), **terms)
    assert len(budget.history()) == 1


@pytest.mark.parametrize("period", [None, "day"])
def test_a_total_without_a_name_is_charged_once_and_not_stored(period):
    budget = tirai.Budget(1, period=period)
    payer = budget.on("2026-01-01") if period else budget
    running_total(np.ones(5), epsilon=1, sensitivity=1, budget=payer)
    charges = budget.history().select("epsilon", "state").rows()
    assert charges == [(1, "charged")] * (5 if period else 1)


def test_a_stream_cannot_be_moved_to_later_periods_by_giving_tonights_date():
    budget = tirai.Budget(1, period="day")
    terms = {"epsilon": 0.1, "sensitivity": 1, "horizon": 40, "name": "all"}
    running_total(np.ones(1), budget=budget.on("2026-01-01"), **terms)
    with pytest.raises(ValueError, match="taken for the day of 2026-01-01"):
        running_total(np.ones(2), budget=budget.on("2026-01-02"), **terms)
    running_total(np.ones(3), budget=budget.on("2026-01-01"), **terms)
    assert budget.history()["state"].to_list() == ["answered"] * 3


def test_with_a_seed_a_stream_has_the_noise_of_one_call():
    terms = {"epsilon": 0.01, "sensitivity": 1, "horizon": 20, "seed": 0}
    stream = terms | {"budget": tirai.Budget(1), "name": "all"}
    nightly = [running_total(np.zeros(steps, int), **stream) for steps in range(1, 21)]
    assert nightly[-1].equals(running_total(np.zeros(20, int), **terms))


def test_decimals_are_refused_as_floats_cannot_hold_them():
    with pytest.raises(TypeError, match="Cast them"):
        running_total(pl.Series([2**53 + 1], dtype=pl.Decimal(38, 2)), **EXACT)


def test_late_rows_reach_later_totals_and_change_no_earlier_one():
    terms = EXACT | {"horizon": 1000, "budget": tirai.Budget(1e9), "name": "all"}
    values, width = np.ones(1000, int), _Tree.over(1000).width
    running_total(values[:2], **terms)
    values[0] += 100
    late = running_total(values, **terms)["total"] - np.arange(1, 1001)
    assert late.to_list() == [0] * (width - 1) + [100] * (1001 - width)


def test_every_period_pays_or_none_does_and_over_periods_epsilon_adds_up():
    budget = tirai.Budget(1, period="month")
    tirai.noise.laplace(0, epsilon=1, sensitivity=1, budget=budget.on("2044-03-31"))
    terms = {"epsilon": 0.1, "sensitivity": 1, "budget": budget.on("2024-01-31")}
    with pytest.raises(tirai.BudgetExceeded, match="2044-03-01"):
        running_total(np.ones(243), **terms)
    assert budget.lifetime().epsilon == 1
    running_total(np.ones(242), **terms)
    assert budget.on("2044-02-29").spent == 0.1
    assert budget.lifetime(1e-6).epsilon == pytest.approx(25.2)


def test_of_two_who_extend_a_stream_at_once_the_first_to_store_a_row_wins():
    budget = tirai.Budget(1)

    def grow(rows, compute):
        return extend(budget, Charge.pure(Fraction(1)), rows, compute, name="n", query="")[
            "by"
        ].to_list()

    def slow(start):
        assert grow(2, lambda _: pl.DataFrame({"by": ["fast"] * 2})) == ["fast"] * 2
        return pl.DataFrame({"by": ["slow"] * (3 - start)})

    assert grow(3, slow) == ["fast", "fast", "slow"]
