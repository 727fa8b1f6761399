import datetime as dt
import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.accounting import Charge, period_ends, spend

FIRST = dt.date(2024, 1, 1)
HALF = Charge.pure(Fraction(1, 2))


def nights(count):
    return [FIRST + dt.timedelta(night) for night in range(count)]


@pytest.mark.parametrize(
    ("period", "every"), [("day", "1d"), ("week", "1w"), ("month", "1mo"), ("year", "1y")]
)
def test_a_period_is_the_calendars(period, every):
    budget, days = tirai.Budget(1, period=period), pl.Series(nights(400))
    starts = days.dt.truncate(every)
    expected = list(zip(starts, starts.dt.offset_by(every), strict=True))
    assert [period_ends(budget.on(day)) for day in days] == expected
    assert (
        period_ends(budget.on("2024-01-01"))
        == period_ends(budget.on(dt.datetime(2024, 1, 1, 9)))
        == expected[0]
    )


def test_each_period_has_the_total():
    budget = tirai.Budget(1, period="week")
    for day in ("2024-01-01", "2024-01-07", "2024-01-08"):
        spend(budget.on(day), HALF)
    with pytest.raises(tirai.BudgetExceeded, match="week of 2024-01-01"):
        spend(budget.on("2024-01-03"), HALF)
    assert [budget.on(f"2024-01-{day}").remaining for day in ("02", "09", "16")] == [0, 0.5, 1]
    assert (budget.spent, len(budget.on("2024-01-09").history())) == (1, 1)
    assert budget.lifetime() == tirai.accounting.Lifetime(1.5, 0, 2)


def test_a_release_that_does_not_keep_to_one_period_is_refused():
    budget = tirai.Budget(1, 1e-6, period="day")
    with pytest.raises(ValueError, match=r"budget\.on"):
        tirai.noise.laplace(0, epsilon=1, sensitivity=1, budget=budget)
    with pytest.raises(ValueError, match="does not keep to"):
        tirai.synthesize(pl.DataFrame({"a": [1]}), epsilon=1, budget=budget.on(FIRST))
    spend(budget.on(FIRST), HALF, "person", time="start")
    with pytest.raises(ValueError, match="two periods"):
        spend(budget.on("2024-01-02"), HALF, "person", time="stop")
    assert budget.lifetime().epsilon == 0.5


@pytest.mark.parametrize(
    ("period", "day"),
    [(None, FIRST), ("hour", FIRST), ("day", "soon"), ("day", 3), ("day", dt.date.max)],
)
def test_a_meaningless_period_is_refused(period, day):
    with pytest.raises(tirai.TiraiError):
        spend(tirai.Budget(1, period=period).on(day), HALF)


@pytest.mark.parametrize("composition", ["sum", "zcdp"])
def test_the_lifetime_loss_is_between_the_best_for_a_fixed_plan_and_half_as_much_again(composition):
    budget = tirai.Budget(1, 1e-6, composition=composition, period="day")
    assert budget.lifetime().epsilon == 0
    for day in nights(1000):
        spend(budget.on(day), Charge.pure(Fraction(1, 10)))
    best = tirai.accounting.epsilon(tirai.accounting.Guarantee(0.1, times=1000), delta=1e-6)
    assert best < budget.lifetime(1e-6).epsilon < 1.5 * best
    default = budget.lifetime()
    assert default == (
        budget.lifetime(9e-7) if composition == "zcdp" else type(default)(100, 0, 1000)
    )


def test_the_lifetime_loss_holds_at_whatever_night_one_looks():
    """The loss of randomized response is a walk. Few walks may ever pass the bound."""
    budget, bounds = tirai.Budget(1, period="day"), []
    for day in nights(100):
        spend(budget.on(day), HALF)
        bounds.append(budget.lifetime(0.05).epsilon)
    truthful = np.random.default_rng(0).random((20_000, 100)) < 1 / (1 + math.exp(-0.5))
    walks = np.where(truthful, 0.5, -0.5).cumsum(axis=1)
    assert 0 < (walks > bounds).any(axis=1).mean() < 0.05


def test_the_lifetime_delta_counts_every_periods_thresholds():
    budget = tirai.Budget(1, 1e-6, period="day")
    for day in nights(10):
        spend(
            budget.on(day),
            Charge(Fraction(1), Fraction(1, 10**6), Fraction(1, 50), Fraction(1, 10**7)),
        )
    assert (budget.lifetime().epsilon, budget.lifetime().delta) == (10, 1e-5)
    for delta in (0, 1e-6, 1.9e-6):
        with pytest.raises(ValueError, match="at least 2e-06"):
            budget.lifetime(delta)
    assert budget.lifetime(2e-6).delta == 2e-6


def test_the_lifetime_epsilon_leaves_room_for_thresholds_that_are_chosen_later():
    """Else one could look, and then spend the same delta again on a threshold."""
    budget = tirai.Budget(1, 1e-2, period="day")
    for day in nights(30):
        spend(budget.on(day), Charge(Fraction(1, 2), Fraction(1, 10**9), Fraction(1, 50)))
    before = budget.lifetime(1e-3)
    spend(budget.on(FIRST), Charge(Fraction(0), Fraction(1, 2000), Fraction(0), Fraction(1, 2000)))
    assert budget.lifetime(1e-3) == before


@pytest.mark.slow
def test_a_thousand_nights_with_late_rows_and_retries(tmp_path):
    """Each day has 300 rows that are there by night, and 100 that come three days late."""
    days = nights(1000)
    rows = pl.DataFrame({"day": days}).join(pl.DataFrame({"who": range(400)}), how="cross")
    rows = rows.with_columns(arrived=pl.col("day") + pl.duration(days=3 * (pl.col("who") // 300)))
    ledger = tmp_path / "nights.db"
    tirai.Budget(1, period="day", ledger=ledger)

    def count(tonight, day, name, epsilon):
        recent = rows[max(0, tonight - 4) * 400 : (tonight + 2) * 400]
        table = tirai.private(
            recent.filter(pl.col("arrived") <= days[tonight]),
            tirai.Budget.open(ledger).on(days[day]),
            person="who",
            max_groups=1,
            max_rows=1,
            time="day",
        )
        return table.agg(tirai.count(), epsilon=epsilon, name=name)["count"].item()

    def totals(tonight):
        daily = np.where(np.arange(tonight + 1) <= tonight - 3, 400, 300)
        budget = tirai.Budget.open(ledger).on(FIRST)
        return tirai.mechanisms.running_total(
            daily, epsilon=0.25, sensitivity=1, horizon=1000, budget=budget, name="so far"
        )["total"].to_list()

    first, revised, running = [], [], []
    for night in range(1000):
        first.append(count(night, night, "visits", 0.5))
        if night % 9 == 0:  # The job that publishes totals misses most nights, and catches up.
            shown, running = running, totals(night)
            assert running[: len(shown)] == shown
        if night % 25 == 3:
            assert count(night, night - 3, "visits", 0.5) == first[night - 3]
            revised.append(count(night, night - 3, "revised", 0.25))
            with pytest.raises(tirai.BudgetExceeded):
                count(night, night - 3, "once more", 0.3)

    assert (np.mean(first), np.mean(revised)) == pytest.approx((300, 400), abs=6)
    assert running[-1] == pytest.approx(400 * 997 + 300 * 3, abs=2000)
    budget = tirai.Budget.open(ledger)
    assert (budget.spent, budget.lifetime()) == (1, tirai.accounting.Lifetime(760, 0, 1000))
