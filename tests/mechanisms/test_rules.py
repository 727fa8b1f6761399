"""What every mechanism owes its budget, its seed and its unit."""

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import mechanisms as m
from tirai._dp.recording import recording

FRAME = pl.DataFrame({"x": np.arange(3000) % 50, "id": np.arange(3000), "text": "a"})
X = FRAME["x"]


def sparse(**terms):
    vector = m.SparseVector(0, **{"sensitivity": 1, "max_above": 60} | terms)
    return [vector.above(0) for _ in range(60)]


def holdout(frame=FRAME, **terms):
    reusable = m.ReusableHoldout(frame.head(1), frame, **terms)
    return reusable.mean(lambda rows: rows["x"], bounds=(0, 50))


def mean(frame=FRAME, columns="x", **terms):
    return m.vector_mean(frame, columns, **{"radius": 50} | terms).value[0]


def median(frame=FRAME, column="x", **terms):
    return m.smooth_median(frame, column, **{"bounds": (0, 50)} | terms).value


def weights(frame=FRAME, queries=(pl.col("x") > 40,), **terms):  # noqa: B008
    return m.multiplicative_weights(frame, queries, **{"schema": {"x": range(50)}} | terms).value[0]


def best(scores=X, k=9, **terms):
    return m.top_k(scores, k, **{"sensitivity": 1} | terms)


def choose(**terms):
    return m.exponential(X, sensitivity=9, **terms)


def direct(epsilon, categories=range(50), values=X, **terms):
    return m.RandomizedResponse(categories, epsilon=epsilon).randomize(values, **terms).to_list()


def unary(epsilon, **terms):
    return m.UnaryEncoding(range(50), epsilon=epsilon).randomize(X.head(9), **terms).to_list()


ON_ROWS = [holdout, mean, median, weights]
each = pytest.mark.parametrize("release", [*ON_ROWS, sparse, best, choose, direct, unary])


@each
def test_a_release_is_charged_and_refused_when_the_budget_is_short(release):
    budget = tirai.Budget(1, 1e-6)
    release(epsilon=0.7, budget=budget)
    with pytest.raises(tirai.BudgetExceeded):
        release(epsilon=0.7, budget=budget)
    assert budget.spent == 0.7


@each
def test_a_seed_repeats_a_release_and_warns_at_the_callers_line(release):
    with pytest.warns(UserWarning, match="seed") as caught:
        first, again, other = (release(epsilon=1, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert {warning.filename for warning in caught} == {__file__}


@each
def test_without_a_seed_the_noise_is_fresh(release):
    first = release(epsilon=1)
    assert any(release(epsilon=1) != first for _ in range(9))


@each
def test_a_ledger_refuses_a_seed(release, tmp_path):
    budget = tirai.Budget(1, 1e-6, ledger=tmp_path / "ledger")
    with pytest.raises(ValueError, match="seed"):
        release(epsilon=1, budget=budget, seed=1)
    assert budget.spent == 0


@each
@pytest.mark.parametrize("epsilon", [1e-9, 1e12])
def test_the_ends_of_the_range_of_epsilon_give_a_release(release, epsilon):
    assert np.isfinite(release(epsilon=epsilon)).all()


def test_a_median_whose_smooth_bound_cannot_decay_has_noise_for_the_whole_range():
    with recording() as draws:
        assert 0 <= median(epsilon=1e-9, delta=1e-100) <= 50
    assert draws[0].sensitivity == 2**32 - 1


@pytest.mark.parametrize("release", ON_ROWS)
def test_one_person_with_many_rows_counts_as_max_rows(release):
    heavy = pl.DataFrame({"x": [49] * 100_000, "id": -1, "text": "a"}, FRAME.schema)
    budget = tirai.Budget(2e6, 1e-6)
    terms = {"epsilon": 1e6, "person": "id", "max_rows": 2, "budget": budget}
    without, with_them = (release(f, **terms) for f in (FRAME, pl.concat([FRAME, heavy])))
    assert abs(with_them - without) < (2.5 if release is weights else 1.1)
    assert budget.unit == "person"


@pytest.mark.parametrize(
    ("release", "terms"),
    [
        (best, {"scores": [1, 2]}),
        (best, {"scores": X.clear()}),
        (best, {"scores": FRAME["text"]}),
        (best, {"scores": np.zeros((9, 9))}),
        (best, {"k": 3001}),
        (best, {"sensitivity": 0}),
        (best, {"monotonic": "no"}),
        (best, {"epsilon": 1e-300}),
        (sparse, {"max_above": 0}),
        (mean, {"columns": "text"}),
        (mean, {"columns": "y"}),
        (mean, {"columns": []}),
        (mean, {"columns": pl.col("x")}),
        (mean, {"center": [1, 2]}),
        (mean, {"norm": "max"}),
        (mean, {"radius": float("inf")}),
        (mean, {"person": "id"}),
        (median, {"delta": 0}),
        (median, {"bounds": (5, 5)}),
        (median, {"bounds": (-1e308, 1e308)}),
        (median, {"bounds": 5}),
        (median, {"frame": FRAME.rename({"x": "^x$"}), "column": "^x$"}),
        (median, {"person": ["id"], "max_rows": 1}),
        (median, {"person": "who", "max_rows": 1}),
        (weights, {"queries": []}),
        (weights, {"queries": [pl.col("x")]}),
        (weights, {"queries": [pl.col("id") > 1]}),
        (weights, {"queries": ["x > 1"]}),
        (weights, {"schema": {"x": ["a"]}}),
        (weights, {"schema": {"x": [1, 1]}}),
        (weights, {"schema": {"x": []}}),
        (weights, {"schema": {"x": range(3000), "id": range(3000)}}),
        (weights, {"rounds": 0}),
        (holdout, {"tolerance": 1}),
        (holdout, {"frame": FRAME.clear()}),
        (direct, {"categories": [1]}),
        (direct, {"categories": range(2**20), "epsilon": 1e-9}),
        (direct, {"categories": "ab"}),
        (direct, {"categories": ["a", "b"]}),
        (direct, {"categories": [1, "b"]}),
        (direct, {"categories": [[1], [2]]}),
        (direct, {"categories": [1, None], "values": np.array([1])}),
    ],
)
def test_a_bad_argument_is_refused_and_costs_nothing(release, terms):
    budget = tirai.Budget(1, 1e-6)
    with pytest.raises(tirai.TiraiError):
        release(**{"epsilon": 1, "budget": budget} | terms)
    assert budget.spent == 0
