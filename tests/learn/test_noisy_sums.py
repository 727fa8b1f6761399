import math
import sys
from fractions import Fraction

import numpy as np
import pytest
import tirai
from scipy import stats
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import rng_seeds
from tirai.learn._noisy_sums import GRID, NoisySums, clipped_sum, plan_for

TERMS = PrivacyParameters(Fraction(2), Fraction(1, 10**6))


@pytest.fixture(params=["numpy", "torch"])
def summed(request):
    xp = pytest.importorskip(request.param)

    def run(vectors, clip):
        parts = [xp.asarray(part.copy()) for part in np.split(vectors, [2], axis=1)]
        return np.asarray(clipped_sum(parts, clip, xp))

    return run


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("clip", [1e-9, 0.3, 1e9])
def test_no_vector_is_longer_than_the_clip_in_exact_arithmetic(summed, dtype, clip):
    random = np.random.default_rng(0)
    for width in (3, 50, 3000):
        for length in (1e-12, 1 - 1e-7, 1, 1 + 1e-7, 3, 1e25):
            for shape in (random.normal(size=width), np.ones(width), np.eye(1, width)[0]):
                vector = (shape / np.linalg.norm(shape) * length * clip).astype(dtype)
                squared = sum(step * step for step in summed(vector[None], clip).tolist())
                assert squared <= GRID**2
                assert math.sqrt(squared) / GRID == pytest.approx(min(length, 1), abs=1e-5)


def test_a_sum_is_exactly_that_of_its_vectors_alone(summed):
    vectors = np.random.default_rng(1).normal(size=(100, 6000)).astype(np.float32)
    vectors[::2] /= 1000
    alone = sum(summed(vector[None], 1.0) for vector in vectors)
    assert np.array_equal(summed(vectors, 1.0), alone)
    plain = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
    assert np.allclose(alone / GRID, plain.sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
def test_a_vector_without_a_finite_norm_adds_nothing(summed, bad):
    vectors = np.random.default_rng(2).normal(size=(4, 5))
    vectors[0, 3] = bad
    assert np.array_equal(summed(vectors, 1.0), summed(vectors[1:], 1.0))


def test_unsampled_steps_meet_the_closed_form_for_one_gaussian():
    mu = math.sqrt(25) / plan_for(TERMS, TERMS, "row", 25, 1.0, 1.0).noise_multiplier
    delta = stats.norm.cdf(mu / 2 - 2 / mu) - math.exp(2) * stats.norm.cdf(-mu / 2 - 2 / mu)
    assert 0.9e-6 < delta <= 1e-6


def test_the_noise_is_gaussian_of_the_planned_size_and_new_at_each_step():
    plan = plan_for(TERMS, TERMS, "row", 2, 1.0, 0.25)
    sums = NoisySums(plan, rng_seeds(0))
    first, second = (sums.release(np.full(50_000, GRID)) for _ in range(2))
    assert stats.kstest(first, stats.norm(0.25, 0.25 * plan.noise_multiplier).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    with pytest.raises(tirai.BudgetExceeded, match="sized for 2 steps"):
        sums.release(np.zeros(1, np.int64))


def test_a_sample_takes_each_unit_independently():
    sums = NoisySums(plan_for(TERMS, TERMS, "row", 1, 0.2, 1.0), rng_seeds(0))
    outcomes = [sum(1 << unit for unit in sums.sample(3)) for _ in range(2000)]
    chances = np.array([0.2 ** o.bit_count() * 0.8 ** (3 - o.bit_count()) for o in range(8)])
    assert stats.chisquare(np.bincount(outcomes, minlength=8), 2000 * chances).pvalue > 1e-3


def test_without_opacus_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "opacus", None)
    with pytest.raises(tirai.TiraiError, match=r'needs opacus.*pip install "\.\[torch\]"'):
        tirai.learn.make_private(None, None, None, epsilon=1, epochs=1)


def test_without_flower_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "flwr.serverapp.strategy", None)
    with pytest.raises(tirai.TiraiError, match=r'needs flwr.*pip install "\.\[flower\]"'):
        tirai.learn.federated_averaging(epsilon=1, rounds=1, clients=1, clip=1)
