import itertools

import numpy as np
import polars as pl
import pytest
import tirai
from tirai._dp.recording import recording
from tirai.mechanisms import multiplicative_weights


def test_it_beats_laplace_noise_on_a_large_workload():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"x": random.binomial(39, 0.3, 20_000)})
    queries = [pl.col("x").is_between(*ends) for ends in itertools.combinations(range(40), 2)]
    truth = np.array([frame.select(query.sum()).item() for query in queries])
    found = multiplicative_weights(
        frame, queries, schema={"x": range(40)}, epsilon=1, delta=0, seed=0
    )
    # Laplace noise errs by its scale on average, and the busiest value is in half of the ranges.
    assert np.abs(found.value - truth).mean() < len(queries) / 2 / 4
    assert found.weights.min() >= 0
    assert found.count(queries[7]) == pytest.approx(found.value[7])


def test_with_little_noise_the_counts_are_right_and_unlisted_rows_are_left_out():
    frame = pl.DataFrame(
        {"a": ["x", "y", None, "secret", "x"] * 100, "b": [1, 2, 2, 1, 2] * 100},
        {"a": pl.Categorical, "b": pl.UInt8},
    )
    queries = [pl.col("a") == "x", pl.col("a").is_null(), pl.col("b") == 2, pl.lit(True)]
    schema = {"a": ["x", "y", None], "b": [2, 1]}
    found = multiplicative_weights(frame, queries, schema=schema, epsilon=1e6, rounds=20)
    assert found.value == pytest.approx([200, 100, 300, 400], abs=1)
    assert found.cells.rows() == list(itertools.product(*schema.values()))
    assert found.cells.schema["a"] == pl.String


def test_queries_never_see_the_private_rows():
    seen = []

    def spy(values):
        seen.extend(values)
        return values > 1

    query = pl.col("x").map_batches(spy, pl.Boolean)
    multiplicative_weights(pl.DataFrame({"x": [2, 77]}), [query], schema={"x": [1, 2]}, epsilon=1)
    assert set(seen) == {1, 2}


def test_the_steps_together_cost_epsilon_for_a_person():
    frame, people = pl.DataFrame({"x": [1], "id": [1]}), {"person": "id", "max_rows": 3}
    terms = {"schema": {"x": [0, 1]}, "epsilon": 2, "rounds": 4, "budget": tirai.Budget(2)}
    with recording() as draws:
        multiplicative_weights(frame, [pl.col("x") > 0], **terms, **people)
    costs = [(3 if draw.mechanism == "laplace" else 2 * 3) / draw.scale for draw in draws]
    assert (len(costs), sum(costs)) == (9, 2)


@pytest.mark.parametrize("epsilon", [1e-9, 1e-6, 1, 1e12])
@pytest.mark.parametrize("rows", [0, 50])
def test_contradictory_measurements_leave_finite_weights(epsilon, rows):
    frame = pl.DataFrame({"x": np.zeros(rows, int)})
    queries = [pl.col("x") == 0, pl.col("x") != 0, pl.lit(True), pl.lit(False)]
    found = multiplicative_weights(frame, queries, schema={"x": [0, 1]}, epsilon=epsilon, rounds=60)
    assert np.isfinite(found.weights).all()
