"""Fits a linear model. Every stage that reads the rows gets a share of the budget."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidValue
from tirai._dp.contributions import rows_within_bound
from tirai._dp.inputs import require_numeric
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import RngSeeds
from tirai._dp.share import BudgetShare
from tirai._dp.unit import PrivacyUnit
from tirai.learn._features import Declared, Features, Mask
from tirai.learn._perturbation import Perturbation
from tirai.learn._scaling import Scaling, standardize
from tirai.learn._sgd import Descent
from tirai.learn._table import Table, batches, codes
from tirai.learn._targets import Amounts, Labels
from tirai.learn._task import LOGISTIC, SOFTMAX, Loss, Task, count_rows

# The core's limit, in src/learn/examples.rs.
_MOST_WEIGHTS = 2**24
_FOR_UNDECLARED = Fraction(1, 4)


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


@dataclass(frozen=True)
class Training:
    """The checked arguments of a fit. `rows` is declared, or `None`."""

    declared: Declared
    method: Descent | Perturbation
    loss: Loss
    unit: PrivacyUnit[int]
    rows: int | None
    regularization: float | None

    def require_room(self, target: Labels | Amounts) -> None:
        """For what is declared. What is estimated is cut to the room that is left."""
        if self.declared.least_features * target.outputs > _MOST_WEIGHTS:
            raise InvalidValue(
                f"The model would have over {_MOST_WEIGHTS:,} weights: one for each "
                "feature and class. Merge some categories or classes."
            )

    def run(
        self, table: Table, target: Labels | Amounts, privacy: PrivacyParameters, seeds: RngSeeds
    ) -> Linear:
        """`privacy` is that of one row."""
        kept = self._bound_contributions(table, seeds)

        shares: list[BudgetShare] = []
        if unknown := self.declared.unknown + target.unknown:
            part, privacy = privacy.split(_FOR_UNDECLARED, Fraction(1, 2))
            shares = BudgetShare.of(part.divisible_charge, 1, seeds).split(*[1] * unknown)
        least = self.declared.least_features
        kept = target.keep(kept, shares, _MOST_WEIGHTS // least)
        room = _MOST_WEIGHTS // target.outputs - least
        features = self.declared.estimate(table, kept, shares, room)

        if (rows := self.rows) is None:
            noisy, privacy = count_rows(int(np.count_nonzero(kept)), privacy, seeds)
            rows = int(min(max(noisy.counts[0], noisy.sigma, 1), 2**32))

        softmax = self.loss == LOGISTIC and target.outputs > 1 and isinstance(self.method, Descent)
        loss = SOFTMAX if softmax else self.loss
        task = Task(loss, target.outputs, rows, privacy, self.regularization, seeds)
        for_moments = self.method.for_moments(task)
        targets = target.values(kept, task, for_moments)
        cells = features.encode(table, kept)
        examples, scaling = standardize(cells, targets, features.sizes, for_moments)
        weights = self.method.fit(examples, task)

        low, high = features.ends
        restored = target.restore(*_in_own_units(weights, features, scaling))
        return Linear(features, low + scaling.centres * (high - low), *restored, softmax)

    def _bound_contributions(self, table: Table, seeds: RngSeeds) -> Mask:
        if self.unit.person is None:
            return np.ones(table.height, bool)
        people = table.column(self.unit.person)
        return rows_within_bound(people, self.unit.max_rows, next(seeds)).to_numpy()


def _in_own_units(weights: Floats, features: Features, scaling: Scaling) -> tuple[Floats, Floats]:
    (low, high), starts = features.ends, np.cumsum([len(features.bounds), *features.sizes])
    numbers, *columns, _ = np.split(weights, starts, axis=1)
    slopes = numbers * scaling.gains / (high - low)
    # The weight of each column's last code, for all that is unlisted, moves to the intercept.
    listed = [(column[:, :-1] - column[:, -1:]) * scaling.hot for column in columns]
    intercept = sum(column[:, -1] for column in columns) * scaling.hot
    return np.hstack([slopes, *listed]), intercept - slopes @ (low + scaling.centres * (high - low))
