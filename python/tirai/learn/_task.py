"""What a method of training is told, and the privacy that it has for each row."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tirai._base.errors import InvalidValue
from tirai._base.validate import Number
from tirai._dp.noise import Noisy
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import RngSeeds
from tirai._dp.share import BudgetShare
from tirai.accounting import Budget

# A greater epsilon is charged in full, but gives no less noise than this.
_MOST_EPSILON, _MOST_FOR_GROUPS = Fraction(10_000), Fraction(100)
# The noise is calibrated after the charge, which under these could fail.
_LEAST_EPSILON, _LEAST_DELTA = Fraction(1, 10**6), Fraction(1, 10**100)
_FOR_COUNT = Fraction(1, 50)


class Loss(NamedTuple):
    """`curvature` bounds the second derivative. `weight` is the size to expect of a weight."""

    name: str
    curvature: float
    weight: float


LOGISTIC, SOFTMAX = Loss("logistic", 0.25, 3.0), Loss("softmax", 0.5, 3.0)
HINGE, SQUARED = Loss("hinge", 1.0, 1.0), Loss("squared", 1.0, 0.3)


@dataclass(frozen=True)
class Task:
    """`rows` is declared or noisy. `outputs` is 1 for two classes and for a number."""

    loss: Loss
    outputs: int
    rows: int
    privacy: PrivacyParameters
    regularization: float | None
    seeds: RngSeeds


def check_privacy(
    epsilon: Number, delta: Number | None, budget: Budget | None
) -> PrivacyParameters:
    privacy = PrivacyParameters.checked(epsilon, delta, budget)
    if 0 < privacy.delta < _LEAST_DELTA:
        raise InvalidValue(f"delta must be 0 or at least 1e-100, not {delta}.")
    per_row(privacy, 1)
    return privacy


def per_row(privacy: PrivacyParameters, rows: int) -> PrivacyParameters:
    """What a row may get for that many together to get `privacy`, by group privacy."""
    epsilon = min(privacy.epsilon, _MOST_EPSILON if rows == 1 else _MOST_FOR_GROUPS)
    if epsilon / rows < _LEAST_EPSILON:
        raise InvalidValue(
            f"Training takes an epsilon from 1e-6 for each row, not {float(epsilon / rows):g}."
        )
    growth = 1 if rows == 1 else Fraction(math.exp(epsilon) * 1.001)
    return PrivacyParameters(epsilon / rows, privacy.delta / rows / growth)


def count_rows(
    rows: int, privacy: PrivacyParameters, seeds: RngSeeds
) -> tuple[Noisy, PrivacyParameters]:
    """A noisy count of the rows, and what is left of `privacy`."""
    part, left = privacy.split(_FOR_COUNT, Fraction(0))
    return BudgetShare.of(part.divisible_charge, 1, seeds).measure(np.array([rows])), left
