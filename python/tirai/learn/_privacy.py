"""What one fit promises and costs."""

import math
from dataclasses import dataclass
from fractions import Fraction

from tirai._base.errors import InvalidValue
from tirai._base.validate import Number
from tirai.accounting import Budget, Charge
from tirai.mechanisms import checked_delta, checked_epsilon

# A greater epsilon is charged in full, but buys no less noise than this.
_MOST_EPSILON, _MOST_FOR_GROUPS = Fraction(10_000), Fraction(100)
_LEAST_DELTA = Fraction(1, 10**100)


@dataclass(frozen=True)
class PrivacyParameters:
    epsilon: Fraction
    delta: Fraction

    @classmethod
    def of(
        cls, epsilon: Number, delta: Number | None, budget: Budget | None
    ) -> "PrivacyParameters":
        terms = cls(checked_epsilon(epsilon), checked_delta(delta, budget))
        if 0 < terms.delta < _LEAST_DELTA:
            raise InvalidValue(f"delta must be 0 or at least 1e-100, not {delta}.")
        return terms

    @property
    def charge(self) -> Charge:
        """Any (epsilon, delta)-DP release is (epsilon² / 2)-zCDP, except with a chance of delta."""
        return Charge(self.epsilon, self.delta, self.epsilon**2 / 2, self.delta)

    def for_one_of(self, rows: int) -> "PrivacyParameters":
        """What a row may get for that many together to get these terms, by group privacy."""
        if rows == 1:
            return PrivacyParameters(min(self.epsilon, _MOST_EPSILON), self.delta)
        epsilon = min(self.epsilon, _MOST_FOR_GROUPS)
        return PrivacyParameters(
            epsilon / rows, self.delta / rows / Fraction(math.exp(epsilon) * 1.001)
        )

    def split(
        self, share: Fraction, of_delta: Fraction
    ) -> tuple["PrivacyParameters", "PrivacyParameters"]:
        part = PrivacyParameters(self.epsilon * share, self.delta * of_delta)
        return part, PrivacyParameters(self.epsilon - part.epsilon, self.delta - part.delta)
