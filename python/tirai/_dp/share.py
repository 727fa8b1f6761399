"""A share of a fit's budget. All of synthesis's privacy arithmetic is in this file."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._dp.randomness import RngSeeds
from tirai.accounting import THRESHOLD_SHARE, Charge, Floats, rho_for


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


@dataclass
class BudgetShare:
    """An `amount` of epsilon if `pure`, else of zCDP's rho, and a chance of `failure`.

    Both compose by adding, however adaptively they are spent. Each method that reads private data
    uses up the allowance, and the parts of a split never sum to more than the whole. One unit of
    privacy adds or removes at most `rows` rows.
    """

    amount: Fraction
    failure: Fraction
    pure: bool
    rows: int
    keys: RngSeeds

    @classmethod
    def whole(
        cls, epsilon: Fraction, delta: Fraction, rows: int, keys: RngSeeds
    ) -> tuple["BudgetShare", Charge]:
        """All of an (epsilon, delta), and what it costs a budget."""
        if delta == 0:
            return cls(epsilon, delta, True, rows, keys), Charge.pure(epsilon)
        failure = delta * THRESHOLD_SHARE
        rho = rho_for(epsilon, delta - failure)
        return cls(rho, failure, False, rows, keys), Charge(epsilon, delta, rho, failure)

    def take(self, share: float) -> "BudgetShare":
        """Moves that share of what is left into a new allowance."""
        amount, failure = (
            left if share >= 1 else min(left, Fraction(float(left) * share))
            for left in (self.amount, self.failure)
        )
        if amount <= 0:
            raise RuntimeError("An allowance was spent twice.")
        self.amount -= amount
        self.failure -= failure
        return replace(self, amount=amount, failure=failure)

    def split(self, *weights: float) -> list["BudgetShare"]:
        return [self.take(weight / sum(weights[at:])) for at, weight in enumerate(weights)]

    def sigma(self, marginals: int = 1) -> float:
        """The noise that `measure` would add. For estimates only, so never quite zero."""
        spread = float(self._spread(marginals))
        return max(spread * math.sqrt(2) if self.pure else math.sqrt(spread), 1e-3)

    def _spread(self, marginals: int) -> Fraction:
        """The Laplace scale, for an L1 of rows * marginals, or the Gaussian variance."""
        if self.pure:
            return self.rows * marginals / self.amount
        return self.rows**2 * marginals / (2 * self.amount)

    def measure(self, counts: NDArray[Any], marginals: int = 1) -> Noisy:
        """Adds noise to the cells of that many histograms, in each of which a row counts once."""
        return self._measuring(marginals)(counts)

    def _measuring(self, marginals: int) -> Callable[[NDArray[Any]], Noisy]:
        """Spends all. The function is for the cells of one measurement, each of them once."""
        spent = self.take(1)
        sigma, spread = spent.sigma(marginals), spent._spread(marginals)
        sampler = _core.Sampler.laplace(spread) if self.pure else _core.Sampler.gaussian(spread)

        def measure(counts: NDArray[Any]) -> Noisy:
            noisy = sampler.integers(counts.astype(np.int64), next(self.keys))
            return Noisy(noisy.astype(np.float64), sigma, self.pure)

        return measure

    def sieve(self) -> Callable[[NDArray[Any]], Floats]:
        """Takes the count of each value that occurs, once. Gives it noisy, or zero if that is low.

        The values that both of two neighbours hold are a Gaussian histogram. The unit that they
        differ by holds at most `rows` others, each at most `rows` times, and the discrete Gaussian
        passes t with chance at most exp(-t^2 / 2 sigma^2). So one of those shows with chance at
        most `failure`.
        """
        if self.pure or self.failure == 0:
            return lambda counts: np.zeros(len(counts))
        chance = self.failure / self.rows
        log_inverse = math.log(chance.denominator) - math.log(chance.numerator)
        measure = self._measuring(1)

        def sift(counts: NDArray[Any]) -> Floats:
            noisy = measure(counts)
            threshold = self.rows + noisy.sigma * math.sqrt(2 * log_inverse) * (1 + 1e-9)
            return np.where(noisy.counts > threshold, noisy.counts, 0.0)

        return sift

    def rate(self, choices: int, sensitivity: int) -> Fraction:
        """The rate for that many runs of the exponential mechanism, given a row's sensitivity."""
        epsilon = self.take(1).amount / choices
        if not self.pure:
            # Its range is bounded, so it costs rho = epsilon^2 / 8 (Cesar and Rogers 2021).
            square = 8 * epsilon
            epsilon = Fraction(
                math.isqrt(square.numerator * square.denominator), square.denominator
            )
        return epsilon / (2 * sensitivity * self.rows)
