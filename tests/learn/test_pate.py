import pickle
import warnings
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import tirai
from scipy.stats import norm
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import check_random_state
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai.learn import PATE
from tirai.learn._pate import assign, confident_vote


def blobs(rows, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, rows)
    x = random.normal(size=(rows, 3)) / 3 + np.eye(3)[y]
    return pl.DataFrame(x, list("abc"), orient="row"), np.array(["x", "y", "z"])[y]


class Fussy(BaseEstimator):
    """Notes what it is taught, and minds negative numbers."""

    taught = []  # noqa: RUF012

    def fit(self, x, y):
        self.taught.append(sorted(x["a"]))
        if x["a"].min() < 0:
            warnings.warn("a private cell", stacklevel=1)
            raise ValueError("a private cell")
        self.guess_ = y[0]
        return self

    def predict(self, x):
        return np.full(len(x), self.guess_)


@pytest.mark.parametrize(("delta", "student"), [(1e-6, None), (0, LinearSVC())])
def test_a_student_learns_from_votes_for_one_charge(delta, student):
    budget, test = tirai.Budget(20, delta), blobs(500, 2)
    terms = {"epsilon": 10, "delta": delta, "budget": budget, "seed": 0}
    model = PATE(GaussianNB(), student, classes=["z", "y", "x"], teachers=60, **terms)
    model.fit(*blobs(1800), public=blobs(300, 1)[0])
    assert model.evaluate(*test).metrics["accuracy"] > 0.9
    assert (budget.spent, model.epsilon_, model.unit_) == (10, 10, "row")
    assert hasattr(model, "predict_proba") == (student is None)
    assert len(pickle.dumps(model)) < 10_000
    if student is None:
        assert (
            model.classes_[model.predict_proba(test[0]).argmax(1)] == model.predict(test[0])
        ).all()


@pytest.mark.filterwarnings("ignore:The votes gave")
def test_one_person_changes_one_teacher():
    x = pl.DataFrame({"id": np.arange(600) % 100, "a": np.arange(600)})

    def shards(rows):
        Fussy.taught.clear()
        model = PATE(Fussy(), GaussianNB(), teachers=8, person="id", seed=0)
        model.fit(rows, rows["a"] >= 300, public=x[:5].drop("id"))
        return Fussy.taught[1:]

    before, after = shards(x), shards(x.filter(pl.col("id") != 37).reverse())
    assert sorted(row for shard in before for row in shard) == list(range(600))
    assert sum(a != b for a, b in zip(before, after, strict=True)) == 1


def test_the_assignment_is_even_depends_on_the_key_and_drops_rows_of_no_one():
    ids = pl.Series([*range(5000), None])
    first, second = assign(ids, 5, None), assign(ids, 5, None)
    assert first[-1] == 5
    assert np.bincount(first[:-1]) == pytest.approx([1000] * 5, abs=200)
    assert np.mean(first == second) < 0.3


def test_private_rows_cannot_make_a_teacher_fail_or_warn_aloud():
    public = pl.DataFrame({"a": range(20)})
    for a in ([], [1], range(-50, 50)):
        x = pl.DataFrame({"a": a}, {"a": pl.Int64})
        with warnings.catch_warnings(record=True, action="always") as shown:
            model = PATE(Fussy(), teachers=4, seed=0).fit(x, x["a"] % 2 == 0, public=public)
        assert not any("private cell" in str(each.message) for each in shown)
        assert len(model.predict(public)) == 20


def test_a_teacher_that_works_in_place_cannot_write_into_the_students_rows():
    x, y = blobs(600)
    public = blobs(50, 1)[0].to_numpy(order="c", writable=True)
    teacher, before = make_pipeline(StandardScaler(copy=False), GaussianNB()), public.copy()
    model = PATE(teacher, GaussianNB(), epsilon=50, classes=list("xyz"), teachers=10, seed=0)
    model.fit(x.to_numpy(), y, public=public)
    assert (public == before).all()


class Draws(GaussianNB):
    """Takes a number from NumPy's global generator for each row, as a bootstrap does."""

    def fit(self, x, y):
        check_random_state(None).random(len(x))
        return super().fit(x, y)


def test_the_student_does_not_show_how_much_randomness_the_teachers_used():
    def students_seed(rows):
        check_random_state(None).seed(0)
        model = PATE(Draws(), RandomForestClassifier(1), epsilon=99, classes=list("xyz"), seed=0)
        model.set_params(teachers=5).fit(*blobs(rows), public=blobs(50, 1)[0])
        return model.student_.estimators_[0].random_state

    assert students_seed(200) == students_seed(201)


def test_a_teacher_that_came_fitted_is_saved_unfitted():
    x, y = blobs(200)
    model = PATE(GaussianNB().fit(x, y), epsilon=99, classes=list("xyz"), teachers=5, seed=0)
    saved = pickle.dumps(model.fit(x, y, public=blobs(50, 1)[0]))
    assert model.teacher.theta_.tobytes() not in saved
    assert (pickle.loads(saved).predict(x) == model.predict(x)).all()


def test_an_array_can_have_a_column_of_people():
    (x, y), public = blobs(300), blobs(50, 1)[0].to_numpy()
    model = PATE(GaussianNB(), epsilon=99, classes=list("xyz"), teachers=5, person="x0", seed=0)
    model.fit(x.with_row_index().to_numpy(), y, public=public)
    assert model.score(x.to_numpy(), y) > 0.9


def test_no_id_is_refused():
    days = pl.Series([2**31 - 1, 0], dtype=pl.Int32).cast(pl.Date)
    assert (assign(days, 5, None) < 5).all()


def test_a_public_row_that_no_teacher_could_vote_on_costs_nothing():
    budget, (x, y) = tirai.Budget(1), blobs(300)
    public = x.with_columns(x["a"].clone().scatter(299, np.nan))
    with pytest.raises(tirai.TiraiError, match="The teacher cannot"):
        PATE(GaussianNB(), classes=list("xyz"), queries=300, budget=budget).fit(x, y, public=public)
    assert budget.spent == 0


def test_a_student_that_fails_on_few_labels_leaves_the_labels_that_were_paid_for():
    budget, (public, truth) = tirai.Budget(50), blobs(300, 1)
    terms = {"epsilon": 50, "delta": 0, "budget": budget, "seed": 0}
    model = PATE(GaussianNB(), classes=list("xyz"), teachers=60, queries=12, **terms)
    model.student = CalibratedClassifierCV(GaussianNB(), cv=20)
    with pytest.raises(ValueError, match="kept in labels_"):
        model.fit(*blobs(1800), public=public)
    rows, labels = model.labels_
    assert (budget.spent, model.epsilon_) == (50, 50)
    assert len(rows) > 8
    assert (labels.to_numpy() == truth[rows]).mean() > 0.8
    assert set(model.predict(public)) <= set(labels.mode())


def test_the_votes_noise_is_what_the_data_independent_bound_needs():
    rows, rho = 40_000, 100
    votes = np.tile([60, 40], (rows, 1))
    allowance = BudgetShare(Fraction(rho), Fraction(0), False, 1, rng_seeds(0))
    answered, answers = confident_vote(votes, 80.5, allowance)
    assert allowance.amount == 0
    # rho = rows / (2 first²) + answered * 2 / (2 second²)
    first, second = (rows / (2 * rho / 4)) ** 0.5, (len(answered) / (rho * 3 / 4)) ** 0.5
    assert len(answered) / rows == pytest.approx(norm.sf(20.5 / first), rel=0.03)
    assert answers.mean() == pytest.approx(norm.sf(20.5 / second / 2**0.5), rel=0.08)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"classes": None}, "classes="),
        ({"teachers": 1}, "teachers"),
        ({"threshold": 2}, "threshold"),
        ({"queries": 0}, "queries"),
        ({"person": "who"}, "No column"),
        ({"teacher": GaussianNB(var_smoothing=-1)}, "The teacher cannot"),
        ({"student": "forest"}, "The student cannot"),
    ],
)
def test_a_bad_argument_is_named_and_costs_nothing(settings, cause):
    budget, (x, y) = tirai.Budget(1), blobs(50)
    model = PATE(**{"teacher": GaussianNB(), "classes": list("xyz"), "budget": budget} | settings)
    with pytest.raises(tirai.TiraiError, match=cause):
        model.fit(x, y, public=x)
    assert budget.spent == 0
