"""Laplace and Gaussian noise on the integers, and how far it reaches."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats, Integers
from tirai._dp.recording import Outcome, is_recording, record

# Far more than the relative error of the few float operations in a threshold.
_SLACK = 1e-9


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
        make = _core.Sampler.gaussian if self.gaussian else _core.Sampler.laplace
        return _sampler(make, self.spread)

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
        log_inverse = math.log(chance.denominator) * (1 + _SLACK) - math.log(chance.numerator)
        if self.gaussian:
            # It is sub-Gaussian (Canonne, Kamath and Steinke 2020).
            return max(1, math.ceil(math.sqrt(2 * self.spread * log_inverse) * (1 + _SLACK)))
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
def _sampler(make: Callable[[Fraction], _core.Sampler], spread: Fraction) -> _core.Sampler:
    """Building its tables takes a tenth of the time of a small query. It holds no random state."""
    return make(spread)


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
