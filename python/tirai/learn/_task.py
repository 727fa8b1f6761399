"""What a method of training is told. All of it is public, or noisy already."""

from dataclasses import dataclass
from typing import NamedTuple

from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import RngSeeds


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
