import copy

import numpy as np
import polars as pl
import pytest
import tirai
from tirai._dp.recording import recording
from tirai.mechanisms import ReusableHoldout

TRAINING = pl.DataFrame({"same": [0.2, 0.4] * 5000, "overfit": [9.0, 9.0] * 5000})
HOLDOUT = pl.DataFrame({"same": [0.2, 0.42] * 5000, "overfit": [4.0, 6.0] * 5000})


def test_a_query_that_generalizes_gets_the_training_mean_for_nothing():
    holdout = ReusableHoldout(TRAINING, HOLDOUT, epsilon=1, max_overfits=2, seed=0)
    assert [holdout.mean(pl.col("same")) for _ in range(20)] == pytest.approx([0.3] * 20, abs=1e-6)
    assert holdout.remaining == 2


def test_a_query_that_overfits_gets_the_noisy_holdout_mean_until_none_is_left():
    holdout = ReusableHoldout(TRAINING, HOLDOUT, epsilon=1, max_overfits=2, seed=0)
    first = holdout.mean(pl.col("overfit"), bounds=(0, 10))
    second = holdout.mean(lambda rows: rows["overfit"].to_numpy(), bounds=tirai.Bounds(0, 10))
    assert first != second
    assert [first, second] == pytest.approx([5, 5], abs=0.05)
    with pytest.raises(tirai.BudgetExceeded):
        holdout.mean(pl.col("same"))


def test_selecting_features_on_it_finds_no_signal_in_noise():
    random = np.random.default_rng(0)
    agrees = random.choice([-1, 1], (2, 1000, 600))  # feature times label, for two sets
    training, held = (pl.DataFrame({"x": each}) for each in agrees)
    holdout = ReusableHoldout(training, held, epsilon=20, tolerance=0.08, max_overfits=20, seed=0)

    def accuracy(rows, signs):
        return (np.sign(rows["x"].to_numpy() @ signs) + 1) / 2

    def select(validate):
        seen = agrees[0].mean(axis=0)
        kept = [abs(m) > 0.01 and validate(j) * np.sign(m) > 0.01 for j, m in enumerate(seen)]
        return np.sign(seen) * kept

    plain = select(lambda j: agrees[1][:, j].mean())
    reused = select(lambda j: holdout.mean(lambda rows: rows["x"].arr.get(j), bounds=(-1, 1)))
    assert accuracy(held, plain).mean() > 0.6
    assert holdout.mean(lambda rows: accuracy(rows, reused)) == pytest.approx(0.5, abs=0.04)


def test_the_count_comparisons_and_answers_together_cost_epsilon():
    with recording() as draws:
        people = {"person": "same", "max_rows": 3}
        holdout = ReusableHoldout(TRAINING, HOLDOUT, epsilon=2, max_overfits=5, **people)
        while holdout.remaining == 5:
            holdout.mean(pl.col("overfit"), bounds=(0, 10))
    scales = [draw.scale for draw in (*draws[:2], *draws[-2:])]
    shifts = [3, 3 * 2**24, 2 * 5 * 3 * 2**24, 5 * 3 * 2**24]
    assert sum(shift / scale for shift, scale in zip(shifts, scales, strict=True)) == 2


@pytest.mark.parametrize("values", [[], [None], [float("nan"), 1e308]])
def test_no_holdout_raises(values):
    held = pl.DataFrame({"x": values}, {"x": pl.Float64})
    holdout = ReusableHoldout(pl.DataFrame({"x": [0.5]}), held, epsilon=1)
    assert 0 <= holdout.mean(pl.col("x")) <= 1


@pytest.mark.parametrize(
    "query",
    [pl.col("same") > pl.col("same").mean(), pl.col("same").shift(), lambda rows: rows[0, :], 3],
)
def test_a_query_that_is_not_one_value_from_each_row_is_refused(query):
    with pytest.raises(tirai.TiraiError):
        ReusableHoldout(TRAINING, HOLDOUT, epsilon=1).mean(query)


def test_a_failing_function_shows_no_cell_of_the_holdout():
    holdout = ReusableHoldout(pl.DataFrame({"x": ["1"]}), pl.DataFrame({"x": ["Ana"]}), epsilon=1)
    with pytest.raises(ValueError, match="failed on the holdout") as caught:
        holdout.mean(lambda rows: rows["x"].cast(pl.Int8))
    assert caught.value.__context__ is None
    assert "Ana" not in str(caught.value)
    with pytest.raises(tirai.TiraiError, match="cannot be copied"):
        copy.copy(holdout)
