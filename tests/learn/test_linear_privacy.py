import math
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tirai
from tirai._dp.noise import Noisy
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.share import BudgetShare
from tirai.learn import LinearRegression, LogisticRegression, _linear
from tirai.learn._features import MISSING, STEPS
from tirai.learn._scaling import ROW_WEIGHT, moments
from tirai.learn._task import per_row

METHODS = [
    {"method": "sgd", "epochs": 5},
    {"method": "objective"},
    {"method": "output", "delta": 0},
]
FACTS = {"bounds": (0, 1), "categories": {"kind": ["a", "b"]}, "seed": 3}


def table(numbers, kinds):
    return pl.DataFrame({"x": numbers, "kind": kinds}, {"x": pl.Float64, "kind": pl.String})


@pytest.mark.parametrize("method", METHODS)
def test_no_value_and_no_empty_table_makes_a_fit_raise_or_warn(method):
    awkward = [None, math.nan, math.inf, -math.inf, 1.7e308, 5e-324]
    kinds = ["a", None, "c", "", "b", "b"]
    for rows in (0, 1, 6):
        x, y = table(awkward, kinds)[:rows], pl.Series(awkward)[:rows]
        for facts in (FACTS, FACTS | {"bounds": None}):
            for target in (y, pl.repeat(1.0, rows, eager=True)):
                for model in (LogisticRegression(classes=[0, 1]), LinearRegression()):
                    model.set_params(**method, **facts).fit(x, target)
                    assert np.isfinite(model._scores(x)).all()


@pytest.mark.parametrize("classes", [[0, 1], [0.0, 1.0], ["no", "yes"], [False, True]])
def test_an_odd_object_among_the_labels_drops_its_own_row(classes):
    def fitted(y):
        model = LogisticRegression(classes=classes, bounds=(0, 1), method="objective", seed=0)
        return model.fit(np.ones((len(y), 1)), y).coef_

    expected = fitted(classes)
    for odd in (pd.NA, pd.NaT, Decimal("nan"), "\ud800", 1j, object(), [1], np.timedelta64(1)):
        assert fitted([odd, *classes]) == expected


def test_a_signalling_nan_in_an_array_is_a_missing_number():
    signalling = np.full((3, 1), 0x7FA00000, np.uint32).view(np.float32)
    model = LinearRegression(method="objective", seed=0)
    expected = model.fit(np.full((3, 1), np.nan), [1, 2, 3]).coef_
    assert model.fit(signalling, [1, 2, 3]).coef_ == expected


def test_a_model_with_too_many_weights_is_refused_before_the_charge():
    budget, listed = tirai.Budget(1, 1e-6), {0: range(20_000)}
    model = LogisticRegression(categories=listed, classes=range(1000), budget=budget)
    with pytest.raises(tirai.TiraiError, match="Merge some"):
        model.fit(np.zeros((2, 1)), [0, 1])
    assert budget.spent == 0


@pytest.mark.parametrize(
    ("most", "classes", "names"),
    [
        (3, "yz", ""),
        (5, "yz", "u=b u=c"),
        (11, "xyz", ""),
        (21, "wxyz", "u=b u=c"),
        (28, "wxyz", "u=a u=b u=c v=c"),
        (36, "wxyz", "u=a u=b u=c v=a v=b v=c"),
    ],
)
def test_what_is_estimated_is_cut_to_the_weights_that_fit(monkeypatch, most, classes, names):
    """Each column and the intercept take a feature before any category. Two classes need one."""
    monkeypatch.setattr(_linear, "_MOST_WEIGHTS", most)
    cells = np.resize(list("abbccc"), 6000)
    y = np.repeat(list("wxyz"), [600, 1200, 1800, 2400])
    model = LogisticRegression(epsilon=20, epochs=1, seed=0)
    model.fit(pl.DataFrame({"u": cells, "v": cells}), y)
    assert (model.classes_.tolist(), model.coef_names_) == (list(classes), names.split())


@pytest.mark.parametrize("method", METHODS)
def test_what_lies_outside_the_declarations_is_clipped_or_dropped(method):
    def fitted(numbers, kinds, y):
        model = LogisticRegression(classes=[0, 1], **method, **FACTS)
        return model.fit(table(numbers, kinds), y).coef_

    wild = fitted([9e9, 0.5, -4.0, 0.2, 0.3], ["a", "b", "?", "b", "a"], [1, 7, 0, 1, None])
    assert (wild == fitted([1.0, 0.0, 0.2], ["a", None, "b"], [1, 0, 1])).all()


@pytest.mark.parametrize("method", ["sgd", "objective", "output"])
@pytest.mark.parametrize(("epsilon", "delta"), [(1e-6, 1e-100), (1e12, 1e-100), (1e-6, 0.9)])
def test_the_ends_of_the_terms_never_spend_without_a_model(method, epsilon, delta):
    model = LinearRegression(epsilon=epsilon, delta=delta, method=method, rows=3, seed=0)
    assert np.isfinite(model.fit(np.eye(3), [1, 2, 3]).coef_).all()


def test_labels_too_rare_to_select_stay_hidden():
    with pytest.warns(UserWarning, match="Declare classes="):
        model = LogisticRegression(epochs=1, seed=0).fit(np.eye(3), ["ann", "bob", "cy"])
    assert len(model.classes_) == 0
    with pytest.raises(tirai.TiraiError, match="Declare classes="):
        model.predict(np.eye(3))


def test_a_row_changes_a_columns_moments_by_no_more_than_the_noise_covers():
    class Spy:
        def measure(self, sums, columns):
            self.sums = sums.reshape(3, columns)
            return Noisy(sums.astype(float), 1e-3, False)

    places = np.array([[0, 1, 777, STEPS // 2, STEPS, MISSING]], np.int16)
    moments(places, spy := Spy())
    assert np.abs(spy.sums).sum(axis=0).tolist() == [ROW_WEIGHT] * 5 + [0]

    places = np.random.default_rng(0).integers(0, STEPS // 3, (500, 2)).astype(np.int16)
    expected = np.mean(places / STEPS, axis=0), np.var(places / STEPS, axis=0)
    found = moments(np.vstack([places, np.full((90, 2), MISSING)]), spy)
    assert np.array(found[:2]) == pytest.approx(np.array(expected))


def test_the_stages_share_exactly_the_terms_and_the_plan_never_sees_the_true_count(monkeypatch):
    shares, tasks, whole = [], [], BudgetShare.of

    def spy(charge, *rest):
        shares.append((charge.epsilon, charge.delta))
        return whole(charge, *rest)

    monkeypatch.setattr(BudgetShare, "of", spy)
    monkeypatch.setattr(_linear.Descent, "plan", lambda _, task, __: tasks.append(task) or 1 / 0)
    x = table(np.zeros(1000), ["a"] * 1000)
    for seed, rows in enumerate([None] * 6 + [777]):
        shares.clear()
        with pytest.raises(ZeroDivisionError):
            LogisticRegression(delta=1e-6, rows=rows, seed=seed).fit(x, np.arange(1000) > 9)
        shares.append((tasks[-1].privacy.epsilon, tasks[-1].privacy.delta))
        assert [sum(each) for each in zip(*shares, strict=True)] == [1, Fraction(1, 10**6)]
    *noisy, declared = (task.rows for task in tasks)
    assert 15 < np.abs(np.array(noisy) - 1000).mean() < 150
    assert declared == 777


def test_a_person_counts_with_at_most_max_rows_and_pays_by_group_privacy():
    random = np.random.default_rng(0)
    x = pl.DataFrame({"id": np.arange(30_000).clip(0, 3000), "x": random.random(30_000)})
    y = (x["x"] > 0.5) ^ (x["id"] == 3000)
    budget = tirai.Budget(3)
    model = LogisticRegression(epsilon=3, bounds=(0, 1), person="id", max_rows=2, budget=budget)
    assert model.set_params(seed=0).fit(x, y).score(x[:3000].drop("id"), y[:3000]) > 0.9
    assert model.unit_ == budget.unit == "person"

    row = per_row(PrivacyParameters(Fraction(3), Fraction(1, 10**6)), 4)
    step = tirai.accounting.Guarantee(float(row.epsilon), float(row.delta))
    group = tirai.accounting.group(step, size=4)
    assert group.epsilon <= 3
    assert group.delta <= 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_an_audit_finds_a_canary_row_only_when_epsilon_allows(method):
    without = np.zeros((0, 1)), np.zeros(0, bool)
    with_one = np.zeros((1, 1)), np.ones(1, bool)

    def bound(epsilon):
        seeds = iter(range(10**6))

        def score(rows):
            model = LogisticRegression(epsilon=epsilon, bounds=(0, 1), rows=1, **method)
            return model.set_params(seed=next(seeds)).fit(*rows).decision_function([[0]])[0]

        return tirai.audit.lower_bound(score, without, with_one, trials=40)

    assert bound(0.5) <= 0.5 < bound(1000)


def test_a_seed_repeats_is_never_saved_and_is_refused_with_a_ledger(tmp_path):
    x, y = np.eye(4), np.arange(4) > 1
    model = LogisticRegression(bounds=(0, 1), rows=4, epochs=2, batch_size=2, seed=987_654_321)
    first = model.fit(x, y).coef_
    assert (model.fit(x, y).coef_ == first).all()
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.seed is None
    assert (loaded.predict_proba(x) == model.predict_proba(x)).all()
    assert (loaded.fit(x, y).coef_ != first).all()
    with pytest.raises(tirai.TiraiError, match="ledger"):
        model.set_params(budget=tirai.Budget(1, 1e-6, ledger=tmp_path / "b.db")).fit(x, y)
