import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from tirai import _core, accounting
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import rng_seeds
from tirai.learn import _perturbation
from tirai.learn._perturbation import minimize
from tirai.learn._scaling import Examples
from tirai.learn._task import LOGISTIC, Task

UNIT = _core.FEATURE_UNIT


def examples(rows, numbers, reach=UNIT):
    random = np.random.default_rng(0)
    cells = random.integers(-reach, reach, (rows, numbers + 1)).astype(np.int16)
    cells[:, -1] = 0
    y = random.random(rows) < special.expit(3.0 * cells[:, 0] / reach)
    return Examples(cells, y.astype("f4"), numbers, [1], 500)


def features(rows):
    return np.column_stack([rows.cells[:, :-1], np.full(len(rows.cells), rows.hot)]) / UNIT


def fitted(rows, objective, epsilon, delta, ridge, seed=0):
    privacy = PrivacyParameters(Fraction(epsilon), Fraction(delta))
    task = Task(LOGISTIC, 1, 100, privacy, ridge, rng_seeds(seed))
    return _perturbation.Perturbation(objective).fit(rows, task)[0]


@pytest.mark.parametrize("objective", [False, True])
def test_with_little_noise_it_is_the_weighted_ridge_solution(objective):
    rows = examples(3000, 9)
    x = features(rows)
    plain = LogisticRegression(C=1 / 5, fit_intercept=False, tol=1e-10)
    plain.fit(x, rows.targets, 1 / np.maximum((x**2).sum(axis=1), 1))
    assert fitted(rows, objective, 10**6, 1e-6, 5) == pytest.approx(plain.coef_[0], abs=1e-3)


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_no_row_has_a_gradient_or_a_curvature_past_what_the_noise_covers(monkeypatch, delta):
    rows, seen = examples(500, 30, reach=2**15), {}

    def spy(problem, reach):
        seen.update(shares=problem.row_weights, reach=reach)

    monkeypatch.setattr(_perturbation._Problem, "by_objective", spy)
    rows.cells[::2] //= 100
    fitted(rows, True, 1, delta, None)
    lengths = np.linalg.norm(features(rows), axis=1)
    assert 0.2 < (seen["shares"] * np.maximum(lengths, lengths**2)).max() <= 1
    assert delta or (seen["shares"] * np.abs(features(rows)).sum(axis=1)).max() <= seen["reach"]


def test_the_solver_meets_its_bound_on_a_badly_conditioned_problem():
    rows = examples(20_000, 12)
    rows.cells[:, 1], rows.cells[:, 2] = rows.cells[:, 0], rows.cells[:, 2] // 300
    privacy = PrivacyParameters(Fraction(1), Fraction(0))
    task = Task(LOGISTIC, 1, 20_000, privacy, None, rng_seeds(None))
    problem, tilt = _perturbation._Problem(rows, np.ones(20_000), 1, task), np.arange(13.0)
    weights, gamma = problem._solve(0.01, tilt, 1)
    x = features(rows)
    gradient = (special.expit(x @ weights) - rows.targets) @ x + 0.01 * weights + tilt
    assert np.linalg.norm(gradient) < gamma / 3.9 < 1e-5


def test_the_noise_has_the_size_that_each_proof_needs():
    """With no rows the minimum is 0, or minus the objective's noise over the ridge."""
    rows, ridge = examples(0, 20_000), 2.0

    def sigma(epsilon, delta):
        return accounting.calibrate(accounting.Gaussian, epsilon=epsilon, delta=delta)

    def drawn(objective, delta):
        return fitted(rows, objective, 1, delta, ridge).std() * ridge

    assert drawn(False, 1e-3) == pytest.approx(sigma(0.9, 0.9e-3), rel=0.02)
    assert drawn(False, 0) == pytest.approx(math.sqrt(2 * 20_001) / 0.9, rel=0.03)
    left = 0.9 * 0.98 - math.log1p(0.25 / ridge)
    assert drawn(True, 1e-3) == pytest.approx(sigma(left, 0.9 * 0.98e-3 / 2), rel=0.02)


def test_the_solver_gets_round_a_sharp_bend():
    """A hinge with a weak ridge is flat, and then steep by as many rows as there are."""
    for bend in np.linspace(0.5, 0.999, 200):

        def gradient(point, bend=bend):
            return 1e-3 * (point - 100) + 1e10 * np.maximum(point - bend, 0)

        assert minimize(gradient, 1, 1e-4) == pytest.approx([bend])
