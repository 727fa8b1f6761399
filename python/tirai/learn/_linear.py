"""Linear models as scikit-learn estimators."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special  # type: ignore[import-untyped]
from sklearn.base import ClassifierMixin, RegressorMixin  # type: ignore[import-untyped]

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue, TiraiError
from tirai._base.progress import progress
from tirai._base.validate import check_choice, check_int
from tirai._base.warn import warn
from tirai._dp.contributions import rows_within_bound
from tirai._dp.inputs import require_numeric
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import RngSeeds, rng_seeds
from tirai._dp.share import BudgetShare
from tirai._dp.unit import PrivacyUnit, check_unit
from tirai.accounting import check_between, spend
from tirai.learn._estimator import PrivateEstimator
from tirai.learn._features import STEPS, Declared, Features, Mask, estimate_values, known_values
from tirai.learn._perturbation import Perturbation
from tirai.learn._scaling import Scaling, moments, standardize
from tirai.learn._sgd import Descent
from tirai.learn._table import Table, batches, codes, target_of
from tirai.learn._task import HINGE, LOGISTIC, SOFTMAX, SQUARED, Loss, Task, count_rows, per_row

_MOST_CLASSES = 1000
# The core's limit, in src/learn/examples.rs.
_MOST_WEIGHTS = 2**24
_FOR_UNDECLARED = Fraction(1, 4)
_FEW_CLASSES = (
    "Fewer than two labels were common enough to show through the noise. Declare classes=."
)


class Labels:
    """Classes are sorted, as scikit-learn's metrics expect. A row of no class is dropped."""

    centre, unit = 0.0, 1.0

    def __init__(self, y: pl.Series, declared: object, pure: bool) -> None:
        if y.dtype in (pl.Int128, pl.UInt128):
            raise InvalidType(f"NumPy cannot hold labels of the type {y.dtype}. Cast y first.")
        listed = known_values("y", declared, y.dtype, pure)
        if listed is not None and (listed.has_nulls() or not 2 <= len(listed) <= _MOST_CLASSES):
            raise InvalidValue(f"classes must list 2 to {_MOST_CLASSES:,} labels, and not None.")
        self._y, self.unknown = y, int(listed is None)
        self.classes = y.clear() if listed is None else listed.gather(np.argsort(listed.to_numpy()))

    @property
    def outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def keep(self, kept: Mask, shares: list[BudgetShare], outputs: int = _MOST_CLASSES) -> Mask:
        """Classes that are estimated need no more than so many `outputs`."""
        if self.unknown:
            most = min(max(outputs, 2), _MOST_CLASSES)
            self.classes = estimate_values(self._y.filter(kept), shares.pop(), most)
        self.codes = codes(self._y, self.classes)
        return np.asarray(kept & (self.codes < len(self.classes)))

    def values(self, kept: Mask, task: Task, share: BudgetShare) -> NDArray[np.float32]:
        return np.asarray(self.codes[kept], np.float32)


class Amounts:
    """Numbers are clipped to their bounds. A row with a null or NaN is dropped."""

    outputs = 1

    def __init__(self, y: pl.Series, bounds: object) -> None:
        require_numeric("y", y.dtype)
        self._table = Table(y.cast(pl.Float64).fill_nan(None).to_frame("y"))
        ends = None if bounds is None else {"y": bounds}
        self._declared = Declared.of(self._table.schema, ends, None, True)
        self.unknown = self._declared.unknown

    def keep(self, kept: Mask, shares: list[BudgetShare], outputs: int) -> Mask:
        self._features = self._declared.estimate(self._table, kept, shares, room=0)
        return np.asarray(kept & self._table.column("y").is_not_null().to_numpy())

    def values(self, kept: Mask, task: Task, share: BudgetShare) -> NDArray[np.float32]:
        """In units of the error beyond which the loss is linear. Less noise affords more."""
        places = self._features.encode(self._table, kept)[:, :1]
        (centre,), (variance,), _ = moments(places, share.take(0.3))
        unit = min(variance**0.5 * max(1.5, float(task.rows * task.privacy.epsilon) ** 0.25 / 5), 1)
        low, high = self._features.bounds["y"]
        self.centre, self.unit = low + centre * (high - low), unit * (high - low)
        return np.asarray((places[:, 0] / np.float32(STEPS) - centre) / unit, np.float32)


@dataclass(frozen=True)
class Linear:
    """A fitted model, in the table's own units. An unlisted category adds nothing to a score."""

    features: Features
    means: Floats
    weights: Floats
    intercept: Floats
    softmax: bool

    @property
    def names(self) -> list[str]:
        listed = self.features.categories.items()
        return [*self.features.bounds, *(f"{name}={v}" for name, values in listed for v in values)]

    def scores(self, table: Table) -> Floats:
        """Numbers are clipped to their bounds, and a missing one is its column's noisy mean."""
        names, start = list(self.features.bounds), len(self.means)
        for name in names:
            require_numeric(f"Column {name!r}", table.schema[name])
        scores, parts = np.tile(self.intercept, (table.height, 1)), batches(table.height, start)
        for rows, block in zip(parts, table.numbers(names, parts), strict=True):
            known = np.where(np.isnan(block), self.means, block.clip(*self.features.ends))
            scores[rows] += known @ self.weights[:, :start].T
        for name, listed in self.features.categories.items():
            own = np.pad(self.weights[:, start : start + len(listed)].T, ((0, 1), (0, 0)))
            scores += own[codes(table.column(name), listed)]
            start += len(listed)
        return scores


def _bound_contributions(table: Table, unit: PrivacyUnit[int], seeds: RngSeeds) -> Mask:
    if unit.person is None:
        return np.ones(table.height, bool)
    return rows_within_bound(table.column(unit.person), unit.max_rows, next(seeds)).to_numpy()


def _in_own_units(
    weights: Floats, features: Features, scaling: Scaling, target: Labels | Amounts, softmax: bool
) -> Linear:
    (low, high), starts = features.ends, np.cumsum([len(features.bounds), *features.sizes])
    numbers, *columns, _ = np.split(weights, starts, axis=1)
    slopes = numbers * scaling.gains / (high - low)
    # The weight of each column's last code, for all that is unlisted, moves to the intercept.
    listed = [(column[:, :-1] - column[:, -1:]) * scaling.hot for column in columns]
    intercept = sum(column[:, -1] for column in columns) * scaling.hot
    means = low + scaling.centres * (high - low)
    intercept = (intercept - slopes @ means) * target.unit + target.centre
    return Linear(features, means, np.hstack([slopes, *listed]) * target.unit, intercept, softmax)


@dataclass(kw_only=True, repr=False, eq=False)
class _Linear(PrivateEstimator):
    _loss: ClassVar[Loss]

    max_rows: int | None = None
    bounds: Any = None
    categories: Mapping[Any, Iterable[Any]] | None = None
    rows: int | None = None
    method: str = "auto"
    regularization: float | None = None
    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    clip: float | None = None

    def _train(self, table: Table, target: Labels | Amounts, privacy: PrivacyParameters) -> None:
        max_rows = 1 if self.person is not None and self.max_rows is None else self.max_rows
        unit = check_unit(pl.Schema(table.schema), self.person, max_rows, stop_at_key=False)
        left = per_row(privacy, unit.max_rows)
        schema = {name: dtype for name, dtype in table.schema.items() if name != unit.person}
        declared = Declared.of(schema, self.bounds, self.categories, privacy.delta == 0)
        method = self._method(privacy)
        rows = None if self.rows is None else check_int("rows", self.rows, 1)
        regularization = self._setting("regularization", 1e-3, 1e12)
        # What is declared must fit. What is estimated is cut to the room that is left.
        if (least := declared.least_features) * target.outputs > _MOST_WEIGHTS:
            raise InvalidValue(
                f"The model would have over {_MOST_WEIGHTS:,} weights: one for each "
                "feature and class. Merge some categories or classes."
            )
        seeds = rng_seeds(self.seed, self.budget)
        spend(self.budget, privacy.charge, unit.name)

        # Every stage that reads the rows gets a share of what is left for one row.
        kept = _bound_contributions(table, unit, seeds)
        shares: list[BudgetShare] = []
        if unknown := declared.unknown + target.unknown:
            part, left = left.split(_FOR_UNDECLARED, Fraction(1, 2))
            shares = BudgetShare.of(part.divisible_charge, 1, seeds).split(*[1] * unknown)
        kept = target.keep(kept, shares, _MOST_WEIGHTS // least)
        features = declared.estimate(table, kept, shares, _MOST_WEIGHTS // target.outputs - least)
        if rows is None:
            noisy, left = count_rows(int(np.count_nonzero(kept)), left, seeds)
            rows = int(min(max(noisy.counts[0], noisy.sigma, 1), 2**32))

        softmax = self._loss == LOGISTIC and target.outputs > 1 and isinstance(method, Descent)
        loss = SOFTMAX if softmax else self._loss
        task = Task(loss, target.outputs, rows, left, regularization, seeds)
        for_moments = method.for_moments(task)
        targets = target.values(kept, task, for_moments)
        cells = features.encode(table, kept)
        examples, scaling = standardize(cells, targets, features.sizes, for_moments)
        self._model = _in_own_units(method.fit(examples, task), features, scaling, target, softmax)
        self._record(privacy, unit.name, list(schema), table.named)
        self.coef_names_ = self._model.names

    def _method(self, privacy: PrivacyParameters) -> Descent | Perturbation:
        method = check_choice("method", self.method, ("auto", "sgd", "output", "objective"))
        descent = Descent(
            self._setting("epochs", 1e-3, 1e6),
            None if self.batch_size is None else check_int("batch_size", self.batch_size, 1),
            self._setting("learning_rate", 1e-12, 1e6),
            self._setting("clip", 1e-6, 1e3),
        )
        tuned = any(value is not None for value in vars(descent).values())
        if method == "sgd" or (method == "auto" and (privacy.delta or tuned)):
            if privacy.delta == 0:
                raise InvalidValue(
                    "DP-SGD needs a delta above 0, such as 1e-9, and a budget that has one. For "
                    "delta=0, use method='objective'."
                )
            return descent
        if tuned:
            raise InvalidValue("epochs, batch_size, learning_rate and clip are for method='sgd'.")
        return Perturbation(objective=method != "output")

    def _setting(self, name: str, least: float, most: float) -> float | None:
        value = getattr(self, name)
        return None if value is None else check_between(name, value, least, most)

    def _scores(self, X: Any) -> Floats:
        table = self._table(X)
        with progress("Predicting"):
            return self._model.scores(table)


@dataclass(kw_only=True, repr=False, eq=False)
class _Classifier(ClassifierMixin, _Linear):  # type: ignore[misc]
    classes: Iterable[Any] | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Charges `budget`, then trains. Every call is a new release.

        Args:
            X: The features, as a frame, an array or a sparse matrix.
            y: The label of each row.

        Returns:
            The model itself.

        Raises:
            BudgetExceeded: The budget cannot pay. Nothing was spent.
            InvalidValue: An argument cannot be used. Nothing was spent.
        """
        table, privacy = self._open(X)
        labels = Labels(target_of(y, table.height, self.classes), self.classes, privacy.delta == 0)
        with progress("Fitting"):
            self._train(table, labels, privacy)
        self.classes_ = labels.classes.to_numpy(writable=True)
        self.coef_, self.intercept_ = self._model.weights, self._model.intercept
        if len(self.classes_) < 2:
            warn(_FEW_CLASSES)
        return self

    def decision_function(self, X: Any) -> Floats:
        """A score for each class, or of two classes for the second."""
        scores = self._scores(X)
        if len(self.classes_) < 2:
            raise TiraiError(_FEW_CLASSES)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row of `X`."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))


class LogisticRegression(_Classifier):
    """Logistic regression that is (epsilon, delta)-DP for adding or removing a row, or a `person`.

    What is not declared is estimated with a part of epsilon. The other settings are worked out from
    epsilon and the row count. Trying several on private rows costs epsilon for each try.

    Args:
        epsilon: The privacy loss of each `fit`.
        delta: By default 1e-9, or 0 on a budget that has none.
        person: The column that says whose a row is, to protect people and not rows.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.
        max_rows: With `person`, how many rows of each person are kept, at random.
        bounds: `(low, high)` for all numbers, or a dict by column. Values are clipped to them.
        categories: A dict from columns to their values. Each value becomes a feature.
        rows: About how many rows there are, if that is public.
        method: "sgd", "objective" or "output". "auto" is "sgd", or with `delta=0` "objective".
        regularization: The weight of the L2 penalty. By default it suits the noise.
        epochs: For "sgd", the passes over the rows.
        batch_size: For "sgd", the mean number of rows in a step.
        learning_rate: For "sgd", the size of a step, on the scaled rows.
        clip: For "sgd", the norm that each row's gradient is clipped to.
        classes: The labels. A row with another is dropped.

    Examples:
        >>> X = np.linspace(-1, 1, 20_000)[:, None]
        >>> model = tirai.learn.LogisticRegression(epsilon=1, bounds=(-1, 1), classes=[False, True])
        >>> model.fit(X, X[:, 0] > 0).predict([[-0.8], [0.8]]).tolist()
        [False, True]
    """

    _loss = LOGISTIC

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, for each row of `X`."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        logs = scores if self._model.softmax else special.log_expit(scores)
        return np.asarray(special.softmax(logs, axis=1))


class HuberSVM(_Classifier):
    """A linear SVM whose hinge is rounded off for margins from 1/2 to 3/2.

    With `method="objective"` it is PrivateERM. The arguments are `LogisticRegression`'s.
    """

    _loss = HINGE


@dataclass(kw_only=True, repr=False, eq=False)
class LinearRegression(RegressorMixin, _Linear):  # type: ignore[misc]
    """Least squares, with y clipped to `target_bounds` and the pull of a far outlier limited.

    The other arguments are `LogisticRegression`'s.
    """

    _loss = SQUARED

    target_bounds: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Charges `budget`, then trains. Every call is a new release.

        Args:
            X: The features, as a frame, an array or a sparse matrix.
            y: The number to predict for each row.

        Returns:
            The model itself.

        Raises:
            BudgetExceeded: The budget cannot pay. Nothing was spent.
            InvalidValue: An argument cannot be used. Nothing was spent.
        """
        table, privacy = self._open(X)
        amounts = Amounts(target_of(y, table.height, [0.0]), self.target_bounds)
        with progress("Fitting"):
            self._train(table, amounts, privacy)
        self.coef_, self.intercept_ = self._model.weights[0], float(self._model.intercept[0])
        return self

    def predict(self, X: Any) -> Floats:
        """The predicted number for each row of `X`."""
        return self._scores(X)[:, 0]
