"""The sampling and the noise of DP-SGD, which are accounted for as continuous Gaussian noise."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from tirai import _core
from tirai._base.arrays import Floats
from tirai._dp.noise import Noise
from tirai._dp.recording import record

# Held back from epsilon and delta. It pays for the gap between integer and continuous noise.
SLACK = Fraction(1, 2**20)
# A discrete Gaussian of variance v + 16 is a continuous one of variance v followed by a random
# rounding, to within a factor of 1 + 1e-135 on each draw. See docs/guarantees.md.
_SMOOTHING = 16


def smoothed_gaussian(sensitivity: int, multiplier: Fraction, grid: int = 0) -> Noise:
    """Noise that is as private as continuous noise of `multiplier` times the L2 `sensitivity`."""
    variance = (multiplier * sensitivity) ** 2 + _SMOOTHING
    return Noise("gaussian", Fraction(sensitivity**2), variance, grid)


def poisson_sample(units: int, rate: float, seed: bytes | None) -> list[int]:
    """Takes each of `range(units)` independently. The chance is rounded down, to 2^-64."""
    return list(np.flatnonzero(_core.Sampler.coins(units, int(rate * 2**64), seed)).tolist())


def descend(examples: Any, plan: Any, seed: bytes | None) -> Floats:
    """Runs all steps of a linear model in the core. src/python/learn.rs names the fields."""
    weights = _core.descend(examples, plan, seed)
    rate = 1.0 if plan.gap is None else -math.expm1(-1 / plan.gap)
    stated = Fraction(_core.CLIPPED**2), plan.variance
    return record(weights, "sgd", *stated, (examples, plan), times=plan.steps, sample_rate=rate)
