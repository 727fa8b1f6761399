"""What a method of training is told. All of it is public, or noisy already."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tirai._dp.randomness import RngSeeds

# Held back from epsilon and delta. It pays for the gap between integer and continuous noise.
SLACK = Fraction(1, 2**20)
# A discrete Gaussian of variance v + SMOOTHING is a continuous one of variance v followed by a
# random rounding, to within a factor of 1 + 1e-135 on each draw. See docs/guarantees.md.
SMOOTHING = 16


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
    epsilon: Fraction
    delta: Fraction
    regularization: float | None
    keys: RngSeeds
