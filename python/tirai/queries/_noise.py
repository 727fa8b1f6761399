"""Integer noise for a share of a query's budget, and how far it reaches."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from tirai import _core

Integers = NDArray[np.int64]

# Far more than the relative error of the few float operations in a threshold.
_SLACK = 1e-9


@dataclass(frozen=True)
class Noise:
    """Discrete Gaussian noise of variance `spread`, or discrete Laplace noise of that scale."""

    gaussian: bool
    spread: Fraction

    @property
    def sigma(self) -> float:
        """At least its standard deviation."""
        return math.sqrt(self.spread) if self.gaussian else math.sqrt(2) * float(self.spread)

    def add(self, totals: Integers, key: bytes | None) -> Integers:
        flat = np.ascontiguousarray(totals, np.int64).reshape(-1)
        return _sampler(self).integers(flat, key).reshape(totals.shape)

    def rare(self, chance: Fraction) -> int:
        """A positive integer that the noise reaches with at most that chance."""
        log_inverse = math.log(chance.denominator) * (1 + _SLACK) - math.log(chance.numerator)
        if self.gaussian:
            # It is sub-Gaussian (Canonne, Kamath and Steinke 2020).
            return max(1, math.ceil(math.sqrt(2 * self.spread * log_inverse) * (1 + _SLACK)))
        # P(Z >= k) = exp(-k / scale) / (1 + exp(-1 / scale))
        scale = float(self.spread)
        return max(1, math.ceil(scale * (log_inverse - math.log1p(math.exp(-1 / scale)))))

    def margin(self, miss: float) -> int:
        """An integer that the size of one draw passes with a chance of at most `miss`."""
        if self.gaussian:
            # P(Z > k) is at most that of the continuous Gaussian.
            return math.ceil(self.reach(miss))
        return self.rare(Fraction(miss) / 2) - 1

    def reach(self, miss: float) -> float:
        """The like for a weighted sum of fine draws, for each unit of the weights' L2 norm.

        A sum of Laplace draws lies between one draw and a Gaussian, so this takes the wider.
        """
        gaussian = -NormalDist().inv_cdf(miss / 2)
        laplace = 0.0 if self.gaussian else -math.log(miss) / math.sqrt(2)
        return self.sigma * max(gaussian, laplace)


def cautious_count(units: int, epsilon: Fraction, key: bytes | None) -> int:
    """An epsilon-DP count of the units that is seldom too high."""
    noise = Noise(False, 1 / epsilon)
    return max(0, int(noise.add(np.array([units]), key)[0] - 2 * noise.sigma))


@lru_cache(maxsize=64)
def _sampler(noise: Noise) -> _core.Sampler:
    make = _core.Sampler.gaussian if noise.gaussian else _core.Sampler.laplace
    return make(noise.spread)


@dataclass(frozen=True)
class Share:
    """An `amount` of zCDP's rho if `gaussian`, else of epsilon. Either composes by adding.

    One unit of privacy has up to `rows` rows in each of up to `groups` groups.
    """

    amount: Fraction
    gaussian: bool
    groups: int
    rows: int

    def for_people(self) -> Noise:
        """For one count a group, in which a unit counts once."""
        return self._noise(self.groups, 1)

    def for_rows(self, weight: int = 1, tables: int = 1) -> Noise:
        """For that many tables, in each of which a row adds up to `weight`, in L1, to a group."""
        return self._noise(self.groups * tables, self.rows * weight)

    def for_units(self, tables: int = 1) -> Noise:
        """For that many histograms of all groups together, in each of which a unit counts once."""
        return self._noise(tables, 1)

    def _noise(self, parts: int, change: int) -> Noise:
        """For totals of which a unit changes that many disjoint `parts`, each by `change` in L1."""
        if self.gaussian:
            return Noise(True, parts * change**2 / (2 * self.amount))
        return Noise(False, parts * change / self.amount)
