"""Asking a budget whether it would pay for several releases together."""

from fractions import Fraction

import polars as pl
import pytest
import tirai
from tirai.accounting import Charge, PlannedCharge, answer, require_affordable

HALF = Charge.pure(Fraction(1, 2))
OF_ROWS = PlannedCharge(HALF, "row")


@pytest.fixture(params=[False, True], ids=["memory", "ledger"])
def budget(request, tmp_path):
    return tirai.Budget(1, ledger=tmp_path / "ledger" if request.param else None)


def test_asking_spends_nothing_and_fixes_no_unit(budget):
    assert require_affordable(budget, dict.fromkeys("ab", OF_ROWS)) == {"a": HALF, "b": HALF}
    assert (budget.spent, budget.unit, budget.history().height) == (0, None, 0)


def test_the_first_release_that_does_not_fit_is_named(budget):
    with pytest.raises(tirai.BudgetExceeded, match="cannot pay for 'c' after 'a', 'b'"):
        require_affordable(budget, dict.fromkeys("abcd", OF_ROWS))
    assert budget.spent == 0


def test_releases_of_two_units_are_refused(budget):
    with pytest.raises(ValueError, match="protects each row"):
        require_affordable(budget, {"a": OF_ROWS, "b": PlannedCharge(HALF, "person")})


def test_a_stored_answer_is_free_and_its_name_is_taken(budget):
    answer(budget, HALF, "row", lambda: pl.DataFrame({"n": [1]}), name="n", query="count")
    repeat = OF_ROWS._replace(name="n", query="count")
    assert require_affordable(budget, {"old": repeat, "new": OF_ROWS})["old"] == HALF
    with pytest.raises(ValueError, match="is taken"):
        require_affordable(budget, {"old": repeat._replace(query="sum")})
