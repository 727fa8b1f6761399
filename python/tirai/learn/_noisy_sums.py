"""A fixed number of noisy sums of clipped vectors, each over a fresh Poisson sample.

A step of a network and a round of federated averaging are both one such sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tirai._base.arrays import Floats, Integers
from tirai._base.errors import BudgetExceeded, InvalidValue
from tirai._base.validate import Number
from tirai._dp.noise import SLACK, poisson_sample, smoothed_gaussian
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import RngSeeds
from tirai.accounting import Budget, check_between, sgd_noise_multiplier
from tirai.learn._task import check_privacy, per_row

# No vector, as integers, has a greater L2 norm. The sum of 2^32 of them fits in 63 bits.
GRID = 2**30
# With this many terms, a norm in doubles errs by under 2^-21, in whatever order they are added.
MOST_WEIGHTS = 2**32
_MARGIN = 2.0**-20
_BLOCK_CELLS = 2**19


@dataclass(frozen=True)
class TrainingPlan:
    """All of the `steps` together are (epsilon, delta)-DP for adding or removing one `unit`."""

    epsilon: float
    delta: float
    unit: str
    steps: int
    sample_rate: float
    noise_multiplier: float
    clip: float

    def __str__(self) -> str:
        return (
            f"epsilon {self.epsilon:g} and delta {self.delta:g} for each {self.unit}, over "
            f"{self.steps:,} steps at a sample rate of {self.sample_rate:.3g}, with noise of "
            f"{self.noise_multiplier:.3g} times the clip of {self.clip:g}"
        )


def check_gaussian_privacy(
    epsilon: Number, delta: Number | None, budget: Budget | None
) -> PrivacyParameters:
    privacy = check_privacy(epsilon, delta, budget)
    if privacy.delta == 0:
        raise InvalidValue(
            "This training adds Gaussian noise, so it needs a delta above 0, such as 1e-9, and a "
            "budget that has one. Nothing was spent."
        )
    return privacy


def check_clip(clip: Number) -> float:
    return check_between("clip", clip, 1e-9, 1e9)


def plan_for(
    stated: PrivacyParameters,
    left: PrivacyParameters,
    unit: str,
    steps: int,
    rate: float,
    clip: float,
) -> TrainingPlan:
    """`left` is what remains of the `stated` parameters for the steps."""
    usable = per_row(left, 1)
    multiplier = sgd_noise_multiplier(
        epsilon=float(usable.epsilon * (1 - SLACK)),
        delta=float(usable.delta * (1 - SLACK)),
        sample_rate=rate,
        steps=steps,
    )
    return TrainingPlan(
        float(stated.epsilon), float(stated.delta), unit, steps, rate, multiplier, clip
    )


def clipped_sum(parts: Sequence[Any], clip: float, xp: Any = np) -> Any:
    """The exact sum of some vectors, each clipped and rounded to steps of `clip / GRID`.

    Vector i is row i of all the `parts`, side by side. They are matrices of `xp`: NumPy or PyTorch.
    A vector whose norm is not a finite double adds nothing.
    """
    rows, device = len(parts[0]), parts[0].device
    edges = [0, *accumulate(part.shape[1] for part in parts)]
    height = max(min(_BLOCK_CELLS // edges[-1], rows), 1)
    room = xp.empty((height, edges[-1]), dtype=xp.float64, device=device)
    total = xp.zeros(edges[-1], dtype=xp.int64, device=device)
    # NumPy's warnings of overflow would be decided by private values.
    with np.errstate(all="ignore"):
        for start in range(0, rows, height):
            block = room[: rows - start]
            for part, (left, right) in zip(parts, pairwise(edges), strict=True):
                block[:, left:right] = part[start : start + height]
            norms = xp.sqrt(xp.linalg.vecdot(block, block))
            block *= (GRID * (1 - _MARGIN) / xp.clip(norms, clip, None))[:, None]
            if not (finite := xp.isfinite(norms)).all():
                block[~finite] = 0
            # The cast rounds towards zero, which lengthens no vector.
            total += xp.asarray(block, dtype=xp.int64).sum(0)
    return total


class NoisySums:
    """Carries out a plan that has been paid for, and no more."""

    def __init__(self, plan: TrainingPlan, seeds: RngSeeds) -> None:
        self.plan, self.steps_left, self._seeds = plan, plan.steps, seeds
        self._noise = smoothed_gaussian(GRID, Fraction(plan.noise_multiplier))

    def require(self, steps: int) -> None:
        if steps > self.steps_left:
            raise BudgetExceeded(
                f"The noise was sized for {self.plan.steps:,} steps, and {self.steps_left:,} are "
                "left. More training needs a new plan, which is charged anew."
            )

    def sample(self, units: int) -> list[int]:
        """The positions of the units that the next step takes."""
        self.require(1)
        if self.plan.sample_rate == 1:
            return list(range(units))
        return poisson_sample(units, self.plan.sample_rate, next(self._seeds))

    def release(self, total: Integers) -> Floats:
        """Takes a step: the `clipped_sum` of one sample, with noise, in the vectors' own units."""
        self.require(1)
        self.steps_left -= 1
        noisy = self._noise.add(total, next(self._seeds), sample_rate=self.plan.sample_rate)
        return noisy.astype(np.float64) * (self.plan.clip / GRID)
