import copy
import math
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import tirai
from scipy.optimize import minimize_scalar
from tirai.accounting._renyi import epsilon_for, rho_for


def release(budget, epsilon=0.1):
    try:
        tirai.noise.laplace(0, epsilon=epsilon, sensitivity=1, budget=budget)
    except tirai.BudgetExceeded:
        return False
    return True


def test_ten_charges_of_a_tenth_fit_in_one_and_nothing_more_does():
    budget = tirai.Budget(1.0)
    assert all(release(budget) for _ in range(10))
    assert (budget.spent, budget.remaining) == (1.0, 0.0)
    assert not release(budget, 1e-300)


def test_a_refusal_says_what_is_left_and_spends_nothing():
    budget = tirai.Budget(1.0, 1e-6)
    release(budget, 0.8)
    with pytest.raises(tirai.BudgetExceeded, match=r"needs epsilon 0\.5, and 0\.2 of 1 is left"):
        tirai.noise.laplace(0, epsilon=0.5, sensitivity=1, budget=budget)
    with pytest.raises(tirai.BudgetExceeded, match="needs delta"):
        tirai.noise.gaussian(0, epsilon=0.1, delta=1e-5, sensitivity=1, budget=budget)
    for bad in ({"x": "text"}, {"x": np.array(["a"])}, {"sensitivity": -1}, {"seed": -1}):
        with pytest.raises(tirai.TiraiError):
            tirai.noise.laplace(**{"x": 0, "epsilon": 0.1, "sensitivity": 1} | bad, budget=budget)
    assert budget.spent == 0.8


def test_what_remains_can_all_be_spent():
    for parts in range(3, 40):
        budget = tirai.Budget(1)
        release(budget, 0.1 / parts)
        assert release(budget, budget.remaining)
        assert budget.spent == pytest.approx(1, abs=1e-15)


def test_a_narrow_refusal_shows_the_digits_that_differ():
    budget = tirai.Budget(1)
    assert all(release(budget, 1 / 11) for _ in range(10))
    with pytest.raises(
        tirai.BudgetExceeded, match=r"0\.09090909090909091, and 0\.0909090909090909 "
    ):
        tirai.noise.laplace(0, epsilon=1 / 11, sensitivity=1, budget=budget)


def test_threads_cannot_overspend_together():
    budget = tirai.Budget(10)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(release, [budget] * 400)) == 100


def test_a_copy_is_the_same_budget():
    budget = tirai.Budget(0.3)
    for twin in (copy.copy(budget), copy.deepcopy([budget])[0], pickle.loads(pickle.dumps(budget))):
        assert release(twin)
    assert not release(budget)


def test_a_pickled_budget_cannot_be_spent_in_another_process_until_it_is_back():
    code = "import pickle, sys, tirai; b = pickle.load(sys.stdin.buffer);"
    code += "pickle.dump(b, sys.stdout.buffer);"
    code += "tirai.noise.laplace(0, epsilon=0.1, sensitivity=1, budget=b)"
    budget = tirai.Budget(1)
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(budget), capture_output=True
    )
    assert b"cannot be spent here" in done.stderr
    assert release(pickle.loads(done.stdout))
    assert budget.spent == 0.1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_cannot_spend_its_parents_budget():
    budget = tirai.Budget(1)
    if (child := os.fork()) == 0:
        try:
            release(budget)
        except tirai.TiraiError:
            os._exit(7)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_zcdp_fits_more_small_releases_and_stops_at_its_rho():
    budget = tirai.Budget(1, 1e-6, composition="zcdp")
    fitted = sum(release(budget, 0.01) for _ in range(1000))
    assert fitted == int(rho_for(Fraction(1), Fraction(9, 10**7)) / Fraction(1, 20_000)) > 400
    assert 0.99 < budget.spent <= 1


@pytest.mark.parametrize("epsilon", [1e-3, 0.1, 1, 10, 1000])
@pytest.mark.parametrize("delta", [1e-30, 1e-9, 1e-3])
def test_the_zcdp_conversion_is_safe_and_tight(epsilon, delta):
    rho = rho_for(Fraction(epsilon), Fraction(delta))

    def log_delta(log_order):
        alpha = 1 + math.exp(log_order)
        return (alpha - 1) * (alpha * rho - epsilon) - log_order + alpha * math.log1p(-1 / alpha)

    least = minimize_scalar(log_delta, bounds=(-8, 14), options={"xatol": 1e-9}).fun
    assert math.log(delta) - 1e-6 < least <= math.log(delta)
    assert epsilon_for(rho, Fraction(delta)) == pytest.approx(epsilon)


@pytest.mark.parametrize(
    "arguments",
    [
        {"epsilon": 0},
        {"epsilon": math.inf},
        {"delta": 1},
        {"composition": "zcdp"},
        {"composition": "x"},
    ],
)
def test_a_meaningless_budget_is_refused(arguments):
    with pytest.raises(ValueError, match=r"must be|needs a delta"):
        tirai.Budget(**{"epsilon": 1} | arguments)
