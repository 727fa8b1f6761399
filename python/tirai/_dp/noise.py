"""The samplers: Laplace and Gaussian noise, the exponential mechanism, and those of DP-SGD."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats, Integers
from tirai._base.progress import progress
from tirai._dp.randomness import RngSeeds
from tirai._dp.recording import Outcome, is_recording, record

# Far more than the relative error of the few float operations in a threshold.
_FLOAT_ERROR = 1e-9
# DP-SGD is accounted for as continuous noise. This share of epsilon and delta pays for the gap.
SLACK = Fraction(1, 2**20)
# A discrete Gaussian of variance v + 16 is a continuous one of variance v followed by a random
# rounding, to within a factor of 1 + 1e-135 on each draw. See docs/assurance/guarantees.md.
_SMOOTHING = 16


@dataclass(frozen=True)
class Noise:
    """Discrete "laplace" or "gaussian" noise, for values that a unit moves by `sensitivity`.

    For Laplace noise that is an L1 distance, and `spread` is the scale. For Gaussian noise it is
    the square of an L2 distance, and `spread` is the variance. For floats, both count steps of
    `2 ** grid`. A `seed` of `None` has the operating system key the draw.
    """

    mechanism: str
    sensitivity: Fraction
    spread: Fraction
    grid: int = 0

    @classmethod
    def laplace(cls, sensitivity: Fraction | int, epsilon: Fraction) -> "Noise":
        """The noise that is epsilon-DP at that L1 sensitivity."""
        return Noise("laplace", Fraction(sensitivity), sensitivity / epsilon)

    @property
    def gaussian(self) -> bool:
        return self.mechanism == "gaussian"

    @property
    def cost(self) -> Fraction:
        """The epsilon of Laplace noise, or the rho of Gaussian noise."""
        return self.sensitivity / self.spread / (2 if self.gaussian else 1)

    @property
    def sigma(self) -> float:
        """At least its standard deviation."""
        return math.sqrt(self.spread) if self.gaussian else math.sqrt(2) * float(self.spread)

    @cached_property
    def sampler(self) -> _core.Sampler:
        return _sampler(self.gaussian, self.spread)

    def add(
        self, exact: NDArray[Any], seed: bytes | None, measurement: object = None, **details: object
    ) -> Integers:
        """Adds noise to an array of integers. The other arguments are those of `record`."""
        flat = np.ascontiguousarray(exact, np.int64).reshape(-1)
        noisy = self.sampler.integers(flat, seed).reshape(exact.shape)
        return self._record(noisy, exact, measurement=measurement, **details)

    def add_to_floats(self, exact: Floats, seed: bytes | None, **details: object) -> Floats:
        """Rounds a flat array to the grid, and adds noise in steps of it."""
        noisy = self.sampler.floats(exact, self.grid, seed)
        return self._record(noisy, exact, grid=self.grid, **details)

    def add_to_big_int(self, exact: int, seed: bytes | None) -> int:
        """The value and the result may be of any size."""
        return self._record(exact + self.sampler.draw(seed), exact)

    # A single number is drawn so fast that these two skip even the call of `record`.

    def add_to_int(self, exact: int, seed: bytes | None) -> int:
        """The value and the result have 64 bits, and the result saturates."""
        noisy = self.sampler.integer(exact, seed)
        return self._record(noisy, exact) if is_recording() else noisy

    def add_to_float(self, exact: float, seed: bytes | None) -> float:
        noisy = self.sampler.float(exact, self.grid, seed)
        return self._record(noisy, exact, grid=self.grid) if is_recording() else noisy

    def _record(self, noisy: Outcome, exact: object, **details: object) -> Outcome:
        return record(noisy, self.mechanism, self.sensitivity, self.spread, exact, **details)

    def threshold(self, chance: Fraction) -> int:
        """A positive integer that the noise reaches with at most that chance."""
        log_inverse = math.log(chance.denominator) * (1 + _FLOAT_ERROR) - math.log(chance.numerator)
        if self.gaussian:
            # It is sub-Gaussian (Canonne, Kamath and Steinke 2020).
            return max(1, math.ceil(math.sqrt(2 * self.spread * log_inverse) * (1 + _FLOAT_ERROR)))
        # P(Z >= k) = exp(-k / scale) / (1 + exp(-1 / scale))
        scale = float(self.spread)
        return max(1, math.ceil(scale * (log_inverse - math.log1p(math.exp(-1 / scale)))))

    def margin(self, alpha: float) -> int:
        """An integer that the size of one draw passes with a chance of at most `alpha`."""
        if self.gaussian:
            # P(Z > k) is at most that of the continuous Gaussian.
            return math.ceil(self.half_width(alpha))
        return self.threshold(Fraction(alpha) / 2) - 1

    def half_width(self, alpha: float) -> float:
        """As `margin`, for a weighted sum of fine draws, for each unit of the weights' L2 norm.

        A sum of Laplace draws lies between one draw and a Gaussian, so this takes the wider.
        """
        gaussian = -NormalDist().inv_cdf(alpha / 2)
        laplace = 0.0 if self.gaussian else -math.log(alpha) / math.sqrt(2)
        return self.sigma * max(gaussian, laplace)


@lru_cache(maxsize=64)
def _sampler(gaussian: bool, spread: Fraction) -> _core.Sampler:
    """Building its tables takes a tenth of the time of a small query. It holds no random state."""
    return _core.Sampler.gaussian(spread) if gaussian else _core.Sampler.laplace(spread)


class Noisy(NamedTuple):
    """Counts with independent noise of standard deviation about `sigma`."""

    counts: Floats
    sigma: float
    laplace: bool

    def tail(self, chance: float, cells: int = 1) -> float:
        """What the noise of `cells` cells together passes with no more than about that chance."""
        gaussian = math.sqrt(-2 * cells * math.log(2 * chance))
        laplace = -math.log(2 * chance) / math.sqrt(2) if self.laplace else 0.0
        return self.sigma * max(gaussian, laplace)


def cautious_count(units: int, epsilon: Fraction, seed: bytes | None) -> int:
    """An epsilon-DP count of the units that is seldom too high."""
    noise = Noise.laplace(1, epsilon)
    return max(0, int(noise.add(np.array([units]), seed)[0] - 2 * noise.sigma))


@dataclass(frozen=True)
class Selection:
    """Chooses a position with probability in proportion to `exp(rate * score)`.

    A unit moves any two scores against each other by at most `sensitivity`. Each choice is then
    epsilon-DP for `epsilon = rate * sensitivity`. Its privacy loss lies in a range of that width,
    so it costs `rho = epsilon^2 / 8` (Cesar and Rogers 2021).
    """

    sensitivity: Fraction
    rate: Fraction
    seeds: RngSeeds

    def choose(self, scores: Integers) -> int:
        return self._record(_core.select(scores, self.rate, next(self.seeds)), scores, 1)

    def rank(self, scores: NDArray[Any], count: int) -> list[int]:
        """Makes `count` choices, each among the integer or float scores that are left."""
        chosen = _core.Sampler.rank(scores, count, self.rate, next(self.seeds))
        return self._record(chosen, scores, count)

    def choose_marginals(
        self, candidates: _core.Candidates, model: _core.Estimator, scores: Integers, count: int
    ) -> list[int]:
        """Makes up to `count` choices, each among the candidates that repeat no earlier link."""
        chosen = candidates.choose(model, scores, self.rate, count, next(self.seeds))
        return self._record(chosen, scores, count)

    def _record(self, chosen: Outcome, scores: NDArray[Any], times: int) -> Outcome:
        return record(chosen, "exponential", self.sensitivity, 1 / self.rate, scores, times=times)


def smoothed_gaussian(sensitivity: int, multiplier: Fraction, grid: int = 0) -> Noise:
    """Noise that is as private as continuous noise of `multiplier` times the L2 `sensitivity`."""
    variance = (multiplier * sensitivity) ** 2 + _SMOOTHING
    return Noise("gaussian", Fraction(sensitivity**2), variance, grid)


def poisson_sample(units: int, rate: float, seed: bytes | None) -> list[int]:
    """Takes each of `range(units)` independently. The chance is rounded down, to 2^-64."""
    return list(np.flatnonzero(_core.Sampler.coins(units, int(rate * 2**64), seed)).tolist())


def descend(examples: Any, plan: Any, seed: bytes | None) -> Floats:
    """Runs all steps of a linear model in the core. src/python/learn.rs names the fields."""
    with progress("Training", 1) as report:
        weights = _core.descend(examples, plan, seed, report)
    rate = 1.0 if plan.gap is None else -math.expm1(-1 / plan.gap)
    stated = Fraction(_core.CLIPPED**2), plan.variance
    return record(weights, "sgd", *stated, (examples, plan), times=plan.steps, sample_rate=rate)
