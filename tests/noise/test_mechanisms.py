import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl
import pytest
import tirai
from scipy import stats
from tirai._dp.calibrate import for_gaussian
from tirai.noise import gaussian, laplace

MECHANISMS = [laplace, partial(gaussian, delta=1e-6)]
both = pytest.mark.parametrize("mechanism", MECHANISMS, ids=["laplace", "gaussian"])


def assert_fits(draws, support, weights):
    expected = weights / weights.sum() * len(draws)
    seen = np.bincount(draws - support[0], minlength=len(support))
    rare = expected < 10
    cells = [np.append(counts[~rare], counts[rare].sum()) for counts in (seen, expected + 1e-300)]
    assert stats.chisquare(*cells).pvalue > 1e-4


@pytest.mark.parametrize("epsilon", [0.003, 0.5, 6])
def test_integer_noise_has_the_exact_probabilities(epsilon):
    zeros, support = np.zeros(2_000_000, int), np.arange(-20_000, 20_001)
    draws = laplace(zeros, epsilon=epsilon, sensitivity=1, seed=0)
    assert_fits(draws, support, np.exp(-epsilon * np.abs(support)))
    variance = float(for_gaussian(epsilon, 1e-6, 1, len(zeros), False).spread)
    draws = gaussian(zeros, epsilon=epsilon, delta=1e-6, sensitivity=1, seed=0)
    assert_fits(draws, support, np.exp(-(support**2) / (2 * variance)))


@pytest.mark.parametrize(
    ("epsilon", "sensitivity"), [(1, 1), (1e-12, 1), (1e9, 1), (1, 1e-300), (1, 1e300)]
)
def test_float_noise_has_its_scale_from_tiny_to_huge(epsilon, sensitivity):
    draws = laplace(np.zeros(50_000), epsilon=epsilon, sensitivity=sensitivity, seed=1)
    assert stats.kstest(draws / sensitivity * epsilon, "laplace").pvalue > 1e-4
    noise = for_gaussian(epsilon, 1e-6, sensitivity, 50_000, True)
    draws = gaussian(np.zeros(50_000), epsilon=epsilon, delta=1e-6, sensitivity=sensitivity, seed=1)
    assert (
        stats.kstest(np.ldexp(draws, -noise.grid) / math.sqrt(noise.spread), "norm").pvalue > 1e-4
    )


@both
def test_the_low_bits_of_a_float_do_not_show_the_input(mechanism):
    def finest_bit(value):
        noisy = mechanism(np.full(20_000, value), epsilon=1, sensitivity=1, seed=2)
        return max(x.as_integer_ratio()[1] for x in noisy.tolist())

    assert finest_bit(0.0) == finest_bit(1e-30) == finest_bit(math.pi / 4) < 2**40


@both
def test_each_kind_of_input_comes_back_as_that_kind(mechanism):
    noisy = partial(mechanism, epsilon=1e12, sensitivity=1)
    assert (type(noisy(3)), noisy(3), type(noisy(np.int8(3)))) == (int, 3, int)
    assert 0 < abs(noisy(0.25) - 0.25) < 1e-4
    cube = np.arange(24, dtype=">i2").reshape(2, 3, 4).T[::-1]
    assert (noisy(cube).dtype, noisy(cube).tolist()) == (np.int64, cube.tolist())
    assert noisy(cube.astype(np.float32)) == pytest.approx(cube, abs=1e-4)
    assert (noisy(np.empty((0, 3))).shape, noisy(np.array(2.0)).shape) == ((0, 3), ())
    assert noisy(np.ma.array([1, 2], mask=[0, 1])).tolist() == [1, None]
    series = pl.concat([pl.Series("n", [1, None], pl.UInt8)] * 2, rechunk=False)
    assert noisy(series).equals(series.cast(pl.Int64), check_dtypes=True, check_names=True)


@both
def test_extremes_saturate_and_never_raise(mechanism):
    exact = partial(mechanism, epsilon=1e9, sensitivity=1)
    top = 2**63 - 1
    assert (exact(10**30), exact(-(10**30))) == (top, -top - 1)
    assert exact(np.array([2**64 - 1], np.uint64)).tolist() == [top]
    assert exact(pl.Series([2**100], dtype=pl.UInt128)).to_list() == [top]
    assert mechanism(np.full(999, top), epsilon=1, sensitivity=1).min() > top - 999
    assert set(mechanism(np.zeros(99, int), epsilon=1, sensitivity=1e300)) == {top, -top - 1}
    odd = np.array([math.nan, math.inf, -math.inf, 1.7e308])
    np.testing.assert_array_equal(exact(odd), odd)


@both
def test_the_input_is_left_alone(mechanism):
    values = np.zeros(5000)
    assert mechanism(values, epsilon=1, sensitivity=1).any()
    assert not values.any()


def draws(_=None):
    return laplace(np.zeros(70_000, int), epsilon=1, sensitivity=2**44)


def assert_unrelated(*batches):
    together = np.concatenate(batches)
    assert len(np.unique(together)) >= len(together) - 2


def test_calls_threads_and_batches_never_share_noise():
    with ThreadPoolExecutor(4) as pool:
        assert_unrelated(draws(), draws(), *pool.map(draws, range(4)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_children_work_and_never_share_noise(tmp_path):
    before = draws()
    for number in range(2):
        if (child := os.fork()) == 0:
            np.save(tmp_path / f"{number}.npy", draws())
            os._exit(0)
        os.waitpid(child, 0)
    assert_unrelated(before, draws(), *(np.load(tmp_path / f"{n}.npy") for n in range(2)))


def test_a_seed_warns_and_gives_one_result_at_any_thread_count():
    with pytest.warns(UserWarning, match="can remove the noise"):
        here = laplace(np.zeros(200_000), epsilon=1, sensitivity=1, seed=5).sum()
    code = "import numpy, tirai;"
    code += (
        "print(tirai.noise.laplace(numpy.zeros(200_000), epsilon=1, sensitivity=1, seed=5).sum())"
    )
    for threads in ("1", "3"):
        environment = os.environ | {"RAYON_NUM_THREADS": threads}
        assert (
            float(
                subprocess.check_output(
                    [sys.executable, "-W", "ignore", "-c", code], env=environment
                )
            )
            == here
        )


@both
@pytest.mark.parametrize("name", ["epsilon", "sensitivity"])
@pytest.mark.parametrize(
    "bad", [0, -1, math.nan, math.inf, 10**400, Decimal("NaN"), "1", None, [1], True]
)
def test_a_bad_parameter_is_named(mechanism, name, bad):
    with pytest.raises((ValueError, TypeError), match=name) as caught:
        mechanism(1.0, **{"epsilon": 1, "sensitivity": 1, name: bad})
    assert isinstance(caught.value, tirai.TiraiError)


@pytest.mark.parametrize("delta", [0, 1, -0.1, math.nan])
def test_a_bad_delta_is_named(delta):
    with pytest.raises(ValueError, match="delta"):
        gaussian(1.0, epsilon=1, delta=delta, sensitivity=1)


@pytest.mark.parametrize(
    "x", [[1, 2], "1", Decimal(1), np.array([1j]), pl.Series(["a"]), pl.Series([Decimal(1)])]
)
def test_what_is_not_integers_or_floats_is_refused(x):
    with pytest.raises(TypeError, match=r"Convert it|Cast it"):
        laplace(x, epsilon=1, sensitivity=1)
