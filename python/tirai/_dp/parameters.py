"""The epsilon and delta of a release, and what they cost a budget."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from tirai._base.errors import InvalidValue
from tirai._base.validate import Number, check_positive, check_probability
from tirai.accounting import THRESHOLD_SHARE, Budget, Charge, check_budget, rho_for

DEFAULT_DELTA = Fraction(1, 10**9)


@dataclass(frozen=True)
class PrivacyParameters:
    epsilon: Fraction
    delta: Fraction

    @classmethod
    def checked(cls, epsilon: Number, delta: Number | None, budget: Budget | None) -> Self:
        """By default delta is 1e-9, or 0 on a budget that has no delta."""
        cost, payer = check_epsilon(epsilon), check_budget(budget)
        if delta is None:
            delta = 0 if payer is not None and payer.delta == 0 else DEFAULT_DELTA
        return cls(cost, check_probability("delta", delta))

    @property
    def charge(self) -> Charge:
        """Any (epsilon, delta)-DP release is (epsilon² / 2)-zCDP, except with a chance of delta."""
        return Charge(self.epsilon, self.delta, self.epsilon**2 / 2, self.delta)

    @property
    def divisible_charge(self) -> Charge:
        """The cost of a release that is divided as a `BudgetShare`: in zCDP, if it has a delta."""
        if self.delta == 0:
            return Charge.pure(self.epsilon)
        for_selection = self.delta * THRESHOLD_SHARE
        rho = rho_for(self.epsilon, self.delta - for_selection)
        return Charge(self.epsilon, self.delta, rho, for_selection)

    def part(self, share: Fraction) -> "PrivacyParameters":
        """That share of both epsilon and delta."""
        return PrivacyParameters(self.epsilon * share, self.delta * share)

    def split(self, of_epsilon: Fraction, of_delta: Fraction) -> tuple[Self, Self]:
        """Gives those shares of each, and then the rest."""
        part = type(self)(self.epsilon * of_epsilon, self.delta * of_delta)
        return part, type(self)(self.epsilon - part.epsilon, self.delta - part.delta)


def check_epsilon(epsilon: Number) -> Fraction:
    cost = check_positive("epsilon", epsilon)
    if not 1e-9 <= float(cost) <= 1e12:
        raise InvalidValue(f"A release takes an epsilon from 1e-9 to 1e12, not {epsilon}.")
    return cost
