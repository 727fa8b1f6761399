"""DP-SGD's plan: its rate of sampling, its steps, and the noise that they need together."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from tirai import _core
from tirai._base.arrays import Floats
from tirai._dp.calibrate import greatest_ratio
from tirai._dp.noise import SLACK, descend, smoothed_gaussian
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.share import BudgetShare
from tirai.accounting import MOST_STEPS, UP, Gaussian, calibrate
from tirai.learn._scaling import ROW_WEIGHT, Examples
from tirai.learn._task import Task

_STEPS, _BATCH, _LEAST_EPOCHS, _MOMENTUM = 1000, 2048, 5, 0.9
# The moments get this share of one Gaussian's signal-to-noise ratio. Such shares add up in their
# squares, so the steps' noise grows by only 5%.
_FOR_MOMENTS = Fraction(3, 10)
# The share of the steps that is averaged, and the clip in lengths of a typical row.
_AVERAGED, _LEAST_CLIP, _MOST_CLIP = 0.75, 0.7, 4.0


class DescentPlan(NamedTuple):
    """`Descent` in src/learn/sgd.rs. A row is taken with chance 1 - exp(-1 / gap), or always."""

    loss: str
    outputs: int
    steps: int
    averaged: int
    clip: float
    batch: float
    rate: float
    momentum: float
    decay: float
    variance: Fraction
    gap: Fraction | None


@dataclass(frozen=True)
class Descent:
    """The user's settings. `None` is worked out from the row count and the noise."""

    epochs: float | None
    batch_size: int | None
    learning_rate: float | None
    clip: float | None

    def for_moments(self, task: Task) -> BudgetShare:
        """`fit` counts this as one more Gaussian step."""
        # Its variances are over 2^44, so the slack covers their smoothing.
        rho = _moments_ratio(task.privacy) ** 2 / 2 * (1 - SLACK)
        return BudgetShare(rho, Fraction(0), False, ROW_WEIGHT, task.seeds)

    def fit(self, examples: Examples, task: Task) -> Floats:
        weights = descend(examples, self.plan(task, examples.features), next(task.seeds))
        return weights.reshape(task.outputs, -1)

    def plan(self, task: Task, features: int) -> DescentPlan:
        wanted = self.batch_size or max(_BATCH, task.rows * _LEAST_EPOCHS / _STEPS)
        # Two digits, so that fits on much the same number of rows share a calibration.
        chance = min(float(f"{wanted / task.rows:.1e}"), 1.0)
        steps = _STEPS if self.epochs is None else round(self.epochs / chance)
        steps = min(max(steps, 1), MOST_STEPS - 1)
        gap = None if chance == 1 else Fraction(-UP / math.log1p(-chance))
        multiplier = noise_multiplier(task.privacy, chance, steps)

        batch = chance * task.rows
        noise = multiplier / batch / math.sqrt(steps)
        # Clipping biases the weights, so it is eased while noise stays under the sampling error.
        affordable = 0.1 / noise / math.sqrt(task.rows * features * task.outputs)
        clip = self.clip or min(max(affordable, _LEAST_CLIP), _MOST_CLIP)
        # The descent is as long as a weight's signal stays above the noise of the mean gradient.
        useful = 0.7 * task.loss.weight / (noise * clip) / steps * (1 - _MOMENTUM)
        # Beyond this it would overshoot, on all rows or on a small batch.
        stable = min(2, batch / 4 * (1 - _MOMENTUM)) / task.loss.curvature
        rate = self.learning_rate or min(useful, stable)
        return DescentPlan(
            task.loss.name,
            task.outputs,
            steps,
            math.ceil(steps * _AVERAGED),
            clip,
            batch,
            rate,
            _MOMENTUM,
            rate / (1 - _MOMENTUM) * (task.regularization or 0.0) / task.rows,
            smoothed_gaussian(_core.CLIPPED, Fraction(multiplier)).spread,
            gap,
        )


@lru_cache(maxsize=256)
def noise_multiplier(privacy: PrivacyParameters, chance: float, steps: int) -> float:
    """For all the steps and the moments together, by privacy-loss distributions."""
    moments = Gaussian(float(1 / _moments_ratio(privacy)) / UP)
    return calibrate(
        lambda multiplier: [moments, Gaussian(multiplier, sample_rate=chance, times=steps)],
        epsilon=float(privacy.epsilon * (1 - SLACK)),
        delta=float(privacy.delta * (1 - SLACK)),
    )


def _moments_ratio(privacy: PrivacyParameters) -> Fraction:
    return greatest_ratio(privacy.epsilon, privacy.delta) * _FOR_MOMENTS
