import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import tirai
from scipy import sparse, special
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from tirai.learn import HuberSVM, LinearRegression, LogisticRegression

METHODS = [("sgd", 1e-6), ("objective", 1e-6), ("objective", 0), ("output", 1e-6), ("output", 0)]
FACTS = {"bounds": {"age": (18, 90), "pay": (-5, 5)}, "categories": {"city": ["a", "b", "c"]}}
QUICK = {"method": "objective", "seed": 1}


@pytest.fixture(scope="module")
def people():
    """A frame, and a score that is linear in it."""
    random, rows = np.random.default_rng(0), 4000
    frame = pl.DataFrame(
        {
            "age": random.integers(18, 90, rows),
            "city": random.choice(["a", "b", "c"], rows),
            "pay": random.normal(size=rows),
            "owns": random.random(rows) < 0.3,
        }
    )
    age, city, pay, owns = (column.to_numpy() for column in frame)
    return frame, (age - 50) / 20 - pay + 2 * (city == "b") - owns


def labels(score):
    return np.random.default_rng(1).random(len(score)) < special.expit(score)


@pytest.mark.parametrize(("method", "delta"), METHODS)
@pytest.mark.parametrize("model", [LogisticRegression, HuberSVM])
def test_each_method_nears_the_best_possible_accuracy(people, model, method, delta):
    (x, score), y = people, labels(people[1])
    fitted = model(epsilon=2, delta=delta, method=method, seed=0, **FACTS).fit(x, y)
    assert fitted.score(x, y) > np.mean((score > 0) == y) - 0.03


def test_with_little_noise_the_coefficients_are_scikit_learns(people):
    x, y = people[0].drop("city"), labels(people[1])
    plain = linear_model.LogisticRegression(C=1e6, max_iter=500).fit(x.to_numpy(), y)
    model = LogisticRegression(epsilon=500, bounds=FACTS["bounds"], seed=0).fit(x, y)
    assert model.coef_ == pytest.approx(plain.coef_, rel=0.05)
    assert model.predict_proba(x) == pytest.approx(plain.predict_proba(x.to_numpy()), abs=0.02)


@pytest.mark.parametrize(("method", "delta"), METHODS)
def test_regression_finds_the_coefficients_in_the_tables_units(people, method, delta):
    x, score = people
    terms = {"epsilon": 100, "delta": delta, "method": method, "seed": 0}
    model = LinearRegression(target_bounds=(0, 200), **terms, **FACTS).fit(x, 100 + 10 * score)
    found = dict(zip(model.coef_names_, model.coef_, strict=True))
    found = [found["age"], found["pay"], found["owns"], found["city=b"] - found["city=a"]]
    assert found == pytest.approx([0.5, -10, -10, 20], rel=0.15 if method == "output" else 0.02)
    assert model.evaluate(x, 100 + 10 * score).metrics["r2"] > 0.97


@pytest.mark.parametrize("method", ["sgd", "objective"])
@pytest.mark.parametrize("model", [LogisticRegression, HuberSVM])
def test_many_classes_come_back_sorted_and_as_they_were_given(model, method):
    y = np.resize(["low", "mid", "high"], 1800)
    x = np.random.default_rng(0).normal(size=(1800, 3)) / 3 + np.resize(np.eye(3), (1800, 3))
    fitted = model(epsilon=4, bounds=(-2, 3), classes=y[:3], method=method, seed=0).fit(x, y)
    assert fitted.classes_.tolist() == ["high", "low", "mid"]
    assert fitted.score(x, y) > 0.93
    if model is LogisticRegression:
        chances = fitted.predict_proba(x)
        assert chances.sum(axis=1) == pytest.approx(1)
        assert (fitted.classes_[chances.argmax(axis=1)] == fitted.predict(x)).all()


def test_bounds_categories_and_classes_can_all_be_bought(people):
    (x, score), y = people, np.where(labels(people[1]), "yes", "no")
    y[0], x = "alone", x.with_columns(x["city"].clone().scatter(0, "secret"), x["pay"] * 1000)
    model = LogisticRegression(epsilon=6, seed=0).fit(x, y)
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.coef_names_ == ["age", "pay", "owns", "city=a", "city=b", "city=c"]
    assert model._model.features.bounds["age"] == (0, 128)
    assert model.score(x, y) > np.mean((score > 0) == (y == "yes")) - 0.02
    assert not any(word in pickle.dumps(model) for word in (b"secret", b"alone"))


def test_every_kind_of_table_gives_the_same_model(people):
    x, y = people[0].select("age", "pay"), labels(people[1]).astype(int)
    forms = [x.lazy(), x.to_pandas(), x.to_arrow(), x.to_numpy(), sparse.csr_array(x.to_numpy())]
    ys = [pl.Series(y), pl.Series(y).to_pandas(), list(y), y[:, None], y.astype(float)]
    model = LogisticRegression(bounds=([18, -5], [90, 5]), classes=[0, 1], **QUICK)
    expected = model.fit(x, y).decision_function(x.select("pay", "age", other=pl.lit("?")))
    assert expected == pytest.approx(
        x.to_numpy().clip([18, -5], [90, 5]) @ model.coef_[0] + model.intercept_
    )
    for form, target in zip(forms, ys, strict=True):
        assert model.fit(form, target).decision_function(form) == pytest.approx(expected)


def test_it_works_in_a_pipeline_and_cross_validation_charges_every_fit(people):
    x, y, budget = people[0].select("city"), labels(people[1]), tirai.Budget(2)
    encoder = OneHotEncoder(categories=[["a", "b", "c"]])
    pipeline = make_pipeline(encoder, LogisticRegression(epsilon=0.5, bounds=(0, 1), budget=budget))
    assert len(cross_val_score(pipeline, x, y, cv=KFold(3), scoring="roc_auc")) == 3
    assert (budget.spent, budget.unit) == (1.5, "row")
    pipeline.fit(x, y)
    with pytest.raises(tirai.BudgetExceeded):
        pipeline.fit(x, y)


def test_a_report_states_the_guarantee_beside_the_metrics(people):
    x, y = people[0], labels(people[1])
    model = LogisticRegression(epsilon=0.7, **QUICK, **FACTS).fit(x, y)
    report = model.evaluate(x, y)
    assert report.metrics["accuracy"] == model.score(x, y) < report.metrics["auc"]
    assert "at epsilon 0.7 and delta 1e-09 for each training row" in str(report)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"epsilon": 0}, "greater than 0"),
        ({"method": "adam"}, "must be one of"),
        ({"method": "sgd", "delta": 0}, "needs a delta"),
        ({"method": "output", "epochs": 3}, "for method='sgd'"),
        ({"bounds": {"aeg": (0, 1)}}, "Did you mean 'age'"),
        ({"bounds": (3, 1)}, "low to high"),
        ({"bounds": 5}, "one such pair"),
        ({"bounds": {"city": (0, 1)}}, "holds categories"),
        ({"categories": {"city": [1, 2]}}, "cannot hold"),
        ({"categories": None, "delta": 0}, "cannot be learned"),
        ({"classes": [True]}, "2 to 1,000 labels"),
        ({"batch_size": 0}, "batch_size"),
        ({"clip": float("nan")}, "finite"),
        ({"rows": -1}, "rows"),
        ({"max_rows": 2}, "person="),
        ({"person": "who"}, "No column"),
        ({"seed": "x"}, "seed"),
    ],
)
def test_a_bad_argument_is_named_and_costs_nothing(people, settings, cause):
    budget = tirai.Budget(5, 1e-6)
    with pytest.raises(tirai.TiraiError, match=cause):
        LogisticRegression(budget=budget, **FACTS | settings).fit(people[0], people[1] > 0)
    assert budget.spent == 0


def test_a_model_refuses_to_predict_before_it_is_fitted_or_from_other_columns(people):
    x, model = people[0], HuberSVM(**QUICK, **FACTS)
    with pytest.raises(NotFittedError):
        model.predict(x)
    model.fit(x, people[1] > 0)
    for other in (x.drop("pay"), np.zeros((2, 3)), x.with_columns(pay=pl.lit("high")), [1, 2]):
        with pytest.raises(tirai.TiraiError):
            model.predict(other)


def test_without_scikit_learn_the_error_names_the_install_command():
    code = "import sys, tirai; sys.modules['sklearn'] = None; tirai.learn.LogisticRegression"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[learn]"' in failed.stderr.splitlines()[-1]


def test_on_adult_an_epsilon_of_one_costs_under_a_point_and_a_half(real):
    adult = pl.read_parquet(real("adult.parquet"))
    x, y = adult.drop("income"), adult["income"]
    bounds = {"age": (17, 90), "capital-gain": (0, 100_000), "capital-loss": (0, 5000)}
    model = LogisticRegression(epsilon=1, bounds=bounds, seed=0).fit(x[:32_561], y[:32_561])
    # Without privacy, logistic regression gets 85.3% of UCI's test rows right.
    assert model.score(x[32_561:], y[32_561:]) > 0.838


def test_labels_that_numpy_cannot_hold_are_refused_before_the_charge():
    budget, labels = tirai.Budget(1, 1e-6), pl.Series([0, 1], dtype=pl.Int128)
    with pytest.raises(tirai.TiraiError, match="Cast y first"):
        tirai.learn.LogisticRegression(budget=budget).fit(np.zeros((2, 1)), labels)
    assert budget.spent == 0
