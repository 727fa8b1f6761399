"""PATE: teachers that learn from disjoint people label public rows for a student, by vote."""

import copy
import math
import secrets
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, clone  # type: ignore[import-untyped]
from sklearn.dummy import DummyClassifier  # type: ignore[import-untyped]
from sklearn.utils.metaestimators import available_if  # type: ignore[import-untyped]

from tirai._base.arrays import Floats, Integers
from tirai._base.errors import InvalidValue
from tirai._base.progress import progress, tracked
from tirai._base.validate import Number, check_int, check_probability
from tirai._base.warn import warn
from tirai._columns.text import to_text
from tirai._dp.randomness import rng_seeds
from tirai._dp.rowwise import column_type
from tirai._dp.share import BudgetShare
from tirai.accounting import spend
from tirai.identity import Tokens
from tirai.learn._estimator import PrivateEstimator
from tirai.learn._linear import Labels
from tirai.learn._table import Table, codes, public_values, target_of

_FOR_CONFIDENCE = 0.25
# By default, so many rows are asked about that a count's noise is this share of the teachers.
_NOISE = 1 / 3
_LEAST_QUERIES, _TRIAL_ROWS = 10, 200


@dataclass(repr=False, eq=False)
class PATE(ClassifierMixin, PrivateEstimator):  # type: ignore[misc]
    """A `student` that is (epsilon, delta)-DP for adding or removing a row, or a `person`.

    The charge is a bound that holds however the teachers vote. They are not kept.

    Args:
        teacher: An unfitted scikit-learn classifier.
        student: Another one. By default it is a copy of `teacher`.
        epsilon: The privacy loss of each `fit`.
        delta: Roughly, the chance that the guarantee fails. By default 1e-9, or 0 on a budget that
            has none.
        person: The column that says whose a row is. All of a person's rows go to one teacher.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.
        classes: The labels, unless y is Boolean or an Enum. A row with another is dropped.
        teachers: How many. More make the votes clearer, and leave each fewer rows.
        queries: How many public rows are voted on, from the first. By default it suits the noise.
        threshold: The share of the teachers that must agree, after noise, for a row to get a label.
    """

    teacher: Any
    student: Any = None
    _: KW_ONLY
    classes: Iterable[Any] | None = None
    teachers: int = 250
    queries: int | None = None
    threshold: Number = 0.6

    def fit(self, X: Any, y: Any, *, public: Any) -> Self:
        """Charges `budget`, then trains. `public` has X's features, and gets no protection.

        Args:
            X: The private rows' features.
            y: Their labels.
            public: Rows without labels, for the teachers to vote on.

        Returns:
            The model itself.

        Raises:
            BudgetExceeded: The budget cannot pay. Nothing was spent.
            InvalidValue: An argument cannot be used. Nothing was spent.
        """
        table, privacy = self._open(X)
        y = target_of(y, table.height, self.classes)
        if public_values("y", self.classes, y.dtype) is None:
            raise InvalidValue("PATE needs the labels to be public. List them in classes=.")
        labels = Labels(y, self.classes, True)
        count = check_int("teachers", self.teachers, 2, 10**6)
        needed = float(check_probability("threshold", self.threshold)) * count
        if self.person is not None:
            column_type(self.person, pl.Schema(table.schema))
        unit = "row" if self.person is None else "person"
        names = [name for name in table.schema if name != self.person]
        unlabelled = Table(public).like(names, table.named)
        student = self._student()
        if unlabelled.height < 2 or unlabelled.named != table.named:
            raise InvalidValue("public must have at least two rows, and be a frame if X is one.")
        seeds = rng_seeds(self.seed, self.budget)
        share = BudgetShare.of(privacy.divisible_charge, 1, seeds)
        queries = self._queries(share, count, unlabelled.height)
        trial = unlabelled.rows(np.arange(max(queries, _TRIAL_ROWS)) % unlabelled.height, names)
        _smoke_test(trial, labels.classes, teacher=self.teacher, student=student)
        asked = unlabelled.rows(slice(queries), names)
        spend(self.budget, privacy.divisible_charge, unit)

        numbers = pl.int_range(table.height, eager=True)
        ids = numbers if self.person is None else table.column(self.person)
        pupils = assign(ids, count, next(seeds))
        pupils[~labels.keep(np.ones(table.height, bool), [])] = count
        votes = np.zeros((asked.shape[0], len(labels.classes) + 1), np.int64)
        ends = np.bincount(pupils, minlength=count).cumsum()
        classrooms = np.split(np.argsort(pupils, kind="stable"), ends)[:count]
        for rows in tracked("Training the teachers", classrooms):
            own = table.rows(rows, names), labels.codes[rows]
            with _own_randomness(next(seeds)):
                ballot = _ballot(self.teacher, *own, labels.classes, asked)
            votes[np.arange(len(votes)), ballot] += 1
        answered, answers = confident_vote(votes[:, :-1], needed, share)

        self.classes_ = labels.classes.to_numpy(writable=True)
        self.labels_ = pl.DataFrame({"row": answered, "label": labels.classes.gather(answers)})
        self._record(privacy, unit, names, table.named)
        self._teach(student, asked[answered], answers)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The student's class for each row of `X`."""
        rows = self._table(X).rows(slice(None), self._names)
        return np.asarray(self.student_.predict(rows))

    @available_if(lambda self: hasattr(self._student(), "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`, even one that no vote gave."""
        rows = self._table(X).rows(slice(None), self._names)
        chances = np.zeros((rows.shape[0], len(self.classes_)))
        seen = np.searchsorted(self.classes_, self.student_.classes_)
        chances[:, seen] = self.student_.predict_proba(rows)
        return chances

    def __getstate__(self) -> dict[str, Any]:
        """A teacher or student that was passed in fitted would be saved with what it knows."""
        unfitted = {role: clone(getattr(self, role), safe=False) for role in ("teacher", "student")}
        return {**super().__getstate__(), **unfitted}

    def _student(self) -> Any:
        return self.teacher if self.student is None else self.student

    def _teach(self, student: Any, rows: Any, answers: Integers) -> None:
        """The student guesses the commonest answer, unless it can be trained."""
        commonest = self.classes_[[np.bincount(answers, minlength=1).argmax()]]
        self.student_ = DummyClassifier().fit(np.zeros((1, 1)), commonest)
        if len(np.unique(answers)) < 2:
            warn(
                "The votes gave fewer than two classes, so the student guesses one. Use more "
                "teachers or more epsilon."
            )
            return
        try:
            with progress("Training the student"):
                self.student_ = clone(student).fit(rows, self.classes_[answers])
        except Exception as error:
            error.add_note(
                f"The student failed on the {len(answers):,} public rows that got a label. The "
                "labels are paid for and kept in labels_: train any model on them at no more cost."
            )
            raise

    def _queries(self, share: BudgetShare, teachers: int, most: int) -> int:
        if self.queries is not None:
            return min(check_int("queries", self.queries, 1), most)
        times = _NOISE * teachers / share.sigma(2)
        return min(max(math.ceil(times if share.pure else times**2), _LEAST_QUERIES), most)


def assign(ids: pl.Series, teachers: int, seed: bytes | None) -> Integers:
    """Each ID's teacher, by a keyed hash of the ID alone. A null or empty one gets `teachers`."""
    # Polars cannot spell every date.
    ids = ids.to_physical() if ids.dtype.is_temporal() else ids
    tokens = Tokens(seed or secrets.token_bytes(32), "token", "teachers")(to_text(ids))
    numbers = tokens.str.head(15).str.to_integer(base=16) % teachers
    return numbers.fill_null(teachers).to_numpy(writable=True)


def confident_vote(votes: Integers, needed: float, share: BudgetShare) -> tuple[Any, Any]:
    """The rows whose greatest count passes `needed` after noise, and each one's noisy winner.

    One teacher changes a row's greatest count by at most 1, and two of its counts by 1 each.
    """
    greatest = share.take(_FOR_CONFIDENCE).measure(votes.max(axis=1), len(votes))
    answered = np.flatnonzero(greatest.counts >= needed)
    if len(answered) == 0:
        return answered, answered
    noisy = share.measure(votes[answered].reshape(-1), 2 * len(answered))
    return answered, noisy.counts.reshape(len(answered), -1).argmax(axis=1)


@contextmanager
def _own_randomness(seed: bytes | None) -> Iterator[None]:
    """scikit-learn draws from NumPy's global generator, as often as a teacher's rows decide.

    That would change the other teachers, and show in the student.
    """
    shared = np.random.get_state()
    np.random.seed(None if seed is None else np.frombuffer(seed, np.uint32))
    try:
        yield
    finally:
        np.random.set_state(shared)


def _ballot(teacher: Any, rows: Any, answers: Integers, classes: pl.Series, asked: Any) -> Any:
    """A class for each row asked about, or their number to abstain.

    Private rows decide whether a teacher fails or warns, so neither may show.
    """
    if len(np.unique(answers)) < 2:
        return answers[0] if len(answers) else len(classes)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            taught = clone(teacher).fit(rows, classes.to_numpy()[answers])
            # A teacher that scales in place would write what it learned into the student's rows.
            guesses = taught.predict(copy.deepcopy(asked))
            return codes(target_of(guesses, asked.shape[0], classes), classes)
    except Exception:
        return len(classes)


def _smoke_test(rows: Any, classes: pl.Series, **models: Any) -> None:
    """Tries each model on public rows with made-up labels, while a mistake is still free."""
    for role, model in models.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                clone(model).fit(rows, np.resize(classes.to_numpy(), rows.shape[0])).predict(rows)
        except Exception as error:
            raise InvalidValue(
                f"The {role} cannot be trained on the public rows, so nothing was spent: {error}"
            ) from error
