"""A share of a release's budget, which is used up by the noise that it pays for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tirai._base.arrays import Integers
from tirai._dp.noise import Noise, Noisy, Selection
from tirai._dp.randomness import RngSeeds
from tirai.accounting import Charge


@dataclass
class BudgetShare:
    """An `amount` of epsilon if `pure`, else of zCDP's rho, and a delta for partition selection.

    Both compose by adding, however adaptively they are spent. Each method that reads private data
    uses up the share, and the parts of a split never sum to more than the whole. One unit of
    privacy has up to `rows` rows in each of up to `groups` groups, and up to `total` in all, if
    that is given. With `replaces`, removing a unit can put other rows in the place of those.
    """

    amount: Fraction
    delta_selection: Fraction
    pure: bool
    rows: int
    seeds: RngSeeds
    groups: int = 1
    total: int | None = None
    replaces: bool = False

    @classmethod
    def of(cls, charge: Charge, rows: int, seeds: RngSeeds) -> "BudgetShare":
        """All that a `PrivacyParameters.divisible_charge` pays for."""
        amount = charge.rho if charge.delta else charge.epsilon
        return cls(amount, charge.delta_selection, charge.delta == 0, rows, seeds)

    def take(self, share: float | Fraction) -> "BudgetShare":
        """Moves that part of what is left into a new share. A `Fraction` is taken exactly."""
        amount, delta = (
            left if share >= 1 else min(left, Fraction(left * share))
            for left in (self.amount, self.delta_selection)
        )
        if amount <= 0:
            raise RuntimeError("A share of the budget was spent twice.")
        self.amount -= amount
        self.delta_selection -= delta
        return replace(self, amount=amount, delta_selection=delta)

    def absorb(self, other: "BudgetShare") -> None:
        """Moves what is left of a share that was taken from this one back into it."""
        self.amount += other.amount
        self.delta_selection += other.delta_selection
        other.amount = other.delta_selection = Fraction(0)

    def split(self, *weights: float | Fraction) -> list["BudgetShare"]:
        return [self.take(weight / sum(weights[at:])) for at, weight in enumerate(weights)]

    # These say what noise the share can pay for, and spend nothing.

    def for_rows(self, weight: int = 1, tables: int = 1) -> Noise:
        """For that many tables, in each of which a row adds up to `weight`, in L1, to a group."""
        total = self.groups * self.rows if self.total is None else self.total
        return self._noise(total * weight * tables, self.rows * weight)

    def for_people(self) -> Noise:
        """For one count a group, in which a unit counts once."""
        return self._noise(self.groups, 1)

    def for_units(self, tables: int = 1) -> Noise:
        """For that many histograms of all groups together, in each of which a unit counts once."""
        return self._noise(tables, 1)

    def sigma(self, marginals: int = 1) -> float:
        """The noise that `measure` would add. For estimates only, so never quite zero."""
        return max(self.for_rows(tables=marginals).sigma, 1e-3)

    def _noise(self, change: int, most: int) -> Noise:
        """For totals that a unit changes by `change` in L1, and by at `most` in any one group."""
        if self.replaces:
            change, most = 2 * change, 2 * most
        if self.pure:
            return Noise.laplace(change, self.amount)
        squared = Fraction(change * most)
        return Noise("gaussian", squared, squared / (2 * self.amount))

    # These use the share up.

    def spend(self, noise: Noise) -> Callable[[NDArray[Any]], Integers]:
        """Pays for one measurement. The function adds `noise` to its cells, each of them once."""
        if noise.gaussian == self.pure or noise.cost > self.take(1).amount:
            raise RuntimeError("The noise costs more than its share of the budget.")
        measurement = object()
        return lambda exact: noise.add(exact, next(self.seeds), measurement)

    def measure(self, counts: NDArray[Any], marginals: int = 1) -> Noisy:
        """Adds noise to the cells of that many histograms, in each of which a row counts once."""
        spent = self.take(1)
        sigma, add_noise = spent.sigma(marginals), spent.spend(spent.for_rows(tables=marginals))
        return Noisy(add_noise(counts).astype(np.float64), sigma, self.pure)

    def selection(self, choices: int, sensitivity: int) -> Selection:
        """Pays for that many choices, among scores that a row moves by up to `sensitivity`."""
        apart = Fraction(2 * sensitivity * self.rows * self.groups)
        return Selection(apart, self.spend_on_choices(choices) / apart, self.seeds)

    def spend_on_choices(self, choices: int) -> Fraction:
        """Pays for that many choices by the exponential mechanism. Gives the epsilon of each."""
        amount = self.take(1).amount / choices
        if self.pure:
            return amount
        # A choice costs rho = epsilon^2 / 8.
        above, below = (8 * amount).as_integer_ratio()
        return Fraction(math.isqrt(above * below), below)
