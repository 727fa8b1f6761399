"""What every private estimator has: its stated guarantee, and metrics that come with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import exceptions, metrics  # type: ignore[import-untyped]
from sklearn.base import BaseEstimator  # type: ignore[import-untyped]

from tirai._base.display import ShownAsText
from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.validate import Number
from tirai._dp.parameters import PrivacyParameters
from tirai.accounting import Budget
from tirai.learn._table import Table, target_of
from tirai.learn._task import check_privacy


class NotFitted(TiraiError, exceptions.NotFittedError):  # type: ignore[misc]
    """A model was used before `fit`."""


@dataclass(frozen=True)
class Report(ShownAsText):
    """The model is (epsilon, delta)-DP for one `unit`. The `metrics` are exact, and not private."""

    metrics: dict[str, float]
    epsilon: float
    delta: float
    unit: str

    def __str__(self) -> str:
        found = ", ".join(f"{name} {value:.4g}" for name, value in self.metrics.items())
        return (
            f"{found}, at epsilon {self.epsilon:g} and delta {self.delta:g} for each training "
            f"{self.unit}. The rows that were scored are not protected."
        )


@dataclass(kw_only=True, repr=False, eq=False)
class PrivateEstimator(BaseEstimator):  # type: ignore[misc]
    """scikit-learn reads parameters from the signature, and wants them kept as they came."""

    epsilon: Number = 1.0
    delta: Number | None = None
    person: str | None = None
    budget: Budget | None = None
    seed: int | None = None

    def evaluate(self, X: Any, y: Any) -> Report:
        """Metrics on rows that need no protection, beside the guarantee of the training rows."""
        predicted, classes = self.predict(X), getattr(self, "classes_", None)
        truth = target_of(y, len(predicted), classes)
        unknown = truth.has_nulls() or (truth.dtype.is_float() and truth.is_nan().any())
        if unknown or len(truth) == 0:
            raise InvalidValue("evaluate needs rows, each with a value of y. Drop the others.")
        actual = truth.to_numpy()
        if classes is None:
            error = metrics.root_mean_squared_error(actual, predicted)
            found = {"r2": metrics.r2_score(actual, predicted), "rmse": error}
        else:
            found = {"accuracy": np.mean(actual == predicted)}
            ranks = len(classes) == 2 and hasattr(self, "decision_function")
            if ranks and 0 < (positive := actual == classes[1]).mean() < 1:
                found["auc"] = metrics.roc_auc_score(positive, self.decision_function(X))
        values = {name: float(value) for name, value in found.items()}
        return Report(values, self.epsilon_, self.delta_, self.unit_)

    def __getstate__(self) -> dict[str, Any]:
        """A seed is never saved: it would let a reader remove the noise."""
        return {**super().__getstate__(), "seed": None}

    def _open(self, X: Any) -> tuple[Table, PrivacyParameters]:
        return Table(X, private=True), check_privacy(self.epsilon, self.delta, self.budget)

    def _record(self, privacy: PrivacyParameters, unit: str, names: list[str], named: bool) -> None:
        self.epsilon_, self.delta_, self.unit_ = float(privacy.epsilon), float(privacy.delta), unit
        self._names, self._named, self.n_features_in_ = names, named, len(names)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(names, object)

    def _table(self, X: Any) -> Table:
        if not hasattr(self, "epsilon_"):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return Table(X).like(self._names, self._named)
