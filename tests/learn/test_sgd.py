import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import special, stats
from tirai import _core, accounting
from tirai._dp.parameters import PrivacyParameters
from tirai.learn._scaling import ROW_WEIGHT, Examples
from tirai.learn._sgd import Descent, DescentPlan
from tirai.learn._task import LOGISTIC, Task

UNIT, KEY = _core.FEATURE_UNIT, bytes(32)
# One step that returns minus the sum of the clipped gradients, with no noise to speak of.
ONE_STEP = DescentPlan("logistic", 1, 1, 1, 1.0, 1.0, 1.0, 0.0, 0.0, Fraction(1, 1000), None)


def examples(rows, numbers=11, reach=UNIT, classes=2, seed=0):
    random = np.random.default_rng(seed)
    columns = [random.integers(-reach, reach, (rows, numbers)), random.integers(0, 3, (rows, 1))]
    cells = np.hstack([*columns, np.zeros((rows, 1))]).astype(np.int16)
    return Examples(cells, random.integers(0, classes, rows).astype("f4"), numbers, [3, 1], 700)


def only(rows, at):
    return rows._replace(cells=rows.cells[at], targets=rows.targets[at])


def slopes(loss, scores, y):
    own = y[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
    sign = 2 * own - 1
    return {
        "logistic": special.expit(scores) - own,
        "softmax": special.softmax(scores, axis=1) - own,
        "hinge": -sign * np.clip(1.5 - sign * scores, 0, 1),
        "squared": np.clip(scores - y[:, None], -1, 1),
    }[loss]


@pytest.mark.parametrize(
    ("loss", "outputs"), [("logistic", 1), ("softmax", 3), ("hinge", 3), ("squared", 1)]
)
def test_it_equals_clipped_gradient_descent_in_numpy(loss, outputs):
    rows = examples(6000, classes=max(outputs, 2))
    hot = np.hstack([np.eye(3)[rows.cells[:, 11]], np.ones((6000, 1))]) * rows.hot
    x = np.hstack([rows.cells[:, :11], hot]) / UNIT
    weights, velocity, path = np.zeros((outputs, 15)), 0, []
    for _ in range(6):
        each = slopes(loss, x @ weights.T, rows.targets)[:, :, None] * x[:, None]
        each /= np.maximum(np.linalg.norm(each, axis=(1, 2), keepdims=True) / 0.9, 1)
        velocity = 0.5 * velocity + each.sum(axis=0) / 5000
        path.append(weights := (weights - 2 * velocity) / 1.01)
    plan = DescentPlan(loss, outputs, 6, 2, 0.9, 5000, 2, 0.5, 0.01, ONE_STEP.variance, None)
    assert _core.descend(rows, plan, KEY) == pytest.approx(np.mean(path[-2:], 0).ravel(), abs=1e-5)


@pytest.mark.parametrize(("loss", "outputs"), [("logistic", 1), ("softmax", 4), ("squared", 1)])
def test_a_row_moves_the_integer_sum_by_its_own_part_and_never_past_the_clip(loss, outputs):
    rows = examples(40, reach=2**15, classes=4)
    rows.targets[:2] = np.nan, np.inf

    def total(at):
        found = _core.descend(only(rows, at), ONE_STEP._replace(loss=loss, outputs=outputs), KEY)
        return [int(value) for value in found * _core.CLIPPED]

    parts = [total([at]) for at in range(40)]
    assert 0.99 < max(Fraction(sum(v * v for v in part), _core.CLIPPED**2) for part in parts) <= 1
    assert total(np.arange(40)[::-1]) == np.sum(parts, axis=0).tolist()


def test_noise_that_saturates_does_not_let_the_sum_show():
    released = _core.descend(examples(40), ONE_STEP._replace(variance=Fraction(2**160)), KEY)
    assert (np.abs(released) * _core.CLIPPED == 2**62).all()


@pytest.mark.parametrize(
    ("shape", "outputs"),
    [({"sizes": [2**64 - 1, 2]}, 1), ({"numbers": 2**63}, 1), ({}, 2**62), ({}, 2**21)],
)
def test_a_huge_model_is_refused(shape, outputs):
    with pytest.raises(ValueError, match=r"over 2\^24"):
        _core.descend(examples(2)._replace(**shape), ONE_STEP._replace(outputs=outputs), KEY)


def test_each_row_is_taken_independently_with_the_stated_chance():
    count, runs, chance = 6, 3000, 0.3
    cells = np.arange(count, dtype=np.int16)[:, None]
    rows = Examples(cells, np.ones(count, "f4"), 0, [count], UNIT)
    plan = ONE_STEP._replace(gap=Fraction(-1 / math.log1p(-chance)))
    taken = np.array([_core.descend(rows, plan, run.to_bytes(32)) > 0.25 for run in range(runs)])
    sizes = np.bitwise_count(np.arange(2**count))
    expected = runs * chance**sizes * (1 - chance) ** (count - sizes.astype(int))
    seen = np.bincount(taken @ 2 ** np.arange(count), minlength=2**count)
    assert stats.chisquare(seen, expected).pvalue > 1e-3


def test_every_step_has_a_new_sample_and_new_noise_even_with_no_rows():
    cells = np.arange(5000, dtype=np.int16)[:, None]
    rows = Examples(cells, np.ones(5000, "f4"), 0, [5000], UNIT)
    plan = ONE_STEP._replace(steps=100, clip=1e-6, gap=Fraction(-1 / math.log1p(-0.2)))
    times = _core.descend(rows, plan, KEY) / 1e-6
    assert (times.mean(), times.var()) == pytest.approx((20, 16), rel=0.06)

    plan = ONE_STEP._replace(steps=25, variance=Fraction(3 * _core.CLIPPED) ** 2)
    assert stats.kstest(_core.descend(only(rows, []), plan, KEY) / 15, "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("rows", "epochs", "batch"), [(40_000, None, None), (900, 3, 64), (9, 7, 50)]
)
def test_the_noise_that_is_drawn_spends_the_epsilon_and_no_more(rows, epochs, batch):
    task = Task(
        LOGISTIC, 1, rows, PrivacyParameters(Fraction(2), Fraction(1, 10**6)), None, iter(())
    )
    method = Descent(epochs, batch, None, None)
    plan, moments = method.plan(task, 10), method.for_moments(task)
    chance = 1 if plan.gap is None else -math.expm1(-1 / plan.gap)
    steps = [
        accounting.Gaussian(moments.sigma() / ROW_WEIGHT),
        accounting.Gaussian(
            plan.variance**0.5 / _core.CLIPPED, sample_rate=chance, times=plan.steps
        ),
    ]
    assert 1.98 < accounting.epsilon(steps, delta=1e-6) <= 2
    assert epochs is None or plan.steps * chance == pytest.approx(epochs, rel=0.02)
