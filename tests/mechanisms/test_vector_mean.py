import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from tirai._dp.parameters import PrivacyParameters
from tirai.mechanisms import vector_mean
from tirai.mechanisms._vector_mean import STEPS, calibrate, clipped_sums

EXTREMES = [0, 1, -1, 5e-324, 1e308, -1e308, math.inf, -math.inf, 0.6, 0.8, 1 / 3]


@pytest.mark.parametrize(("norm", "delta"), [("l1", None), ("l2", None), ("l2", 0)])
def test_with_little_noise_it_is_the_mean_of_the_clipped_rows(norm, delta):
    rows = np.random.default_rng(1).normal(5, 2, (2000, 3))
    center = np.array([4, 5, 6])
    lengths = np.linalg.norm(rows - center, int(norm[1]), axis=1, keepdims=True)
    expected = center + ((rows - center) / np.maximum(lengths / 3, 1)).mean(axis=0)
    frame = pl.DataFrame({"a": rows[:, 0], "rest": rows[:, 1:]})
    answer = vector_mean(
        frame.lazy(), ["a", "rest"], radius=3, center=center, norm=norm, epsilon=1e9, delta=delta
    )
    assert answer.value == pytest.approx(expected, abs=1e-5)
    assert answer.delta == (1e-9 if (norm, delta) == ("l2", None) else 0)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("width", [1, 2, 40])
def test_a_row_adds_its_own_vector_within_the_radius_exactly(order, width):
    random = np.random.default_rng(width)
    rows = np.vstack([random.choice(EXTREMES, (30, width)), random.normal(size=(30, width))])

    def total(some):
        return clipped_sums(pl.DataFrame({"v": some}), ["v"], np.zeros(width), 1.0, order)[0]

    alone = [total(row[None, :]) for row in rows]
    assert all(sum(abs(x) ** order for x in row.tolist()) <= STEPS**order for row in alone)
    assert (total(rows) == sum(alone)).all()


@pytest.mark.parametrize(("order", "delta"), [(1, 0), (2, 0), (2, Fraction(1, 10**6))])
def test_the_noise_covers_a_persons_vectors_and_their_count(order, delta):
    weight, noise = calibrate(PrivacyParameters(Fraction(1), Fraction(delta)), order, 9, 3)
    if delta:
        assert noise.charge.rho >= 3**2 * (STEPS**2 + weight**2) / (2 * noise.spread)
    else:
        assert noise.spread == 3 * (STEPS * (1 if order == 1 else 3) + weight)


def test_the_error_is_that_of_the_laplace_noise():
    frame = pl.DataFrame({"x": np.zeros(1000)})
    means = [vector_mean(frame, "x", radius=2, norm="l1", epsilon=1, seed=n) for n in range(400)]
    scale = 2 * (1 + 4 ** (-1 / 3)) / 1000
    assert np.mean([abs(mean.value[0]) for mean in means]) == pytest.approx(scale, rel=0.15)


def test_incomplete_rows_are_left_out():
    vectors = pl.Series([[1, 1], None, [9, None], [9, 9], [9, 9]], dtype=pl.Array(pl.Int8, 2))
    frame = pl.DataFrame({"v": vectors, "x": [2.0, 9, 9, math.nan, None]})
    answer = vector_mean(frame, ["v", "x"], radius=20, norm="l1", epsilon=1e9)
    assert answer.value == pytest.approx([1, 1, 2], abs=1e-4)


def test_an_empty_table_gives_a_point_of_the_ball():
    frame = pl.DataFrame(schema={"v": pl.Array(pl.Float32, 4)})
    assert np.linalg.norm(vector_mean(frame, "v", radius=2, epsilon=1).value) <= 2 + 1e-9
