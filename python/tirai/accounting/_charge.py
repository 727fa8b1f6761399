"""What a release costs, and the limits that a budget puts on the sum of such costs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

from tirai._base.errors import BudgetExceeded
from tirai.accounting._zcdp import THRESHOLD_SHARE, epsilon_for, rho_for

# Sums of unlike fractions grow without end. Any float, read as a decimal and squared, is coarser.
_FINEST = 10**700
_SPOKEN = {"rho": "a zCDP rho of", "delta_selection": "a delta for thresholds of"}


@dataclass(frozen=True)
class Charge:
    """What one release costs, in two forms that are each true of it.

    It is (epsilon, delta)-DP. It is also rho-zCDP, except with probability `delta_selection`.
    `shared` is the part of epsilon whose noise also covers other periods, as a running total's
    does. Over periods it adds up as epsilon, never as rho.
    """

    epsilon: Fraction
    delta: Fraction
    rho: Fraction
    delta_selection: Fraction = Fraction(0)
    shared: Fraction = Fraction(0)

    @classmethod
    def pure(cls, epsilon: Fraction) -> "Charge":
        return cls(epsilon, Fraction(0), epsilon**2 / 2)

    def __iter__(self) -> Iterator[Fraction]:
        return iter((self.epsilon, self.delta, self.rho, self.delta_selection, self.shared))

    def __add__(self, other: "Charge") -> "Charge":
        return Charge(*(_rounded_up(a + b) for a, b in zip(self, other, strict=True)))


NOTHING = Charge.pure(Fraction(0))


@dataclass(frozen=True)
class BudgetLimits:
    """What a budget was made with. They never change."""

    epsilon: Fraction
    delta: Fraction
    composition: str
    period: str | None

    def most_spent(self, totals: Iterable[Charge]) -> Fraction:
        """The epsilon of the greatest of some totals."""
        if self.composition == "sum":
            return max(total.epsilon for total in (NOTHING, *totals))
        rho = max(total.rho for total in (NOTHING, *totals))
        return min(Fraction(epsilon_for(rho, self.delta * (1 - THRESHOLD_SHARE))), self.epsilon)

    def require_room(self, charged: Charge, charge: Charge, where: str) -> None:
        for field, limit in self._limits().items():
            needed, left = getattr(charge, field), limit - getattr(charged, field)
            if needed > left:
                digits = 20 if _show(needed) == _show(left) else 12
                raise BudgetExceeded(
                    f"This release needs {_SPOKEN.get(field, field)} {_show(needed, digits)}, and "
                    f"{_show(left, digits)} of {_show(limit)} is left{where}. Nothing was spent."
                )

    def _limits(self) -> dict[str, Fraction]:
        """The most that each field of the summed charges may reach."""
        if self.composition == "sum":
            return {"epsilon": self.epsilon, "delta": self.delta}
        failure = self.delta * THRESHOLD_SHARE
        return {"rho": rho_for(self.epsilon, self.delta - failure), "delta_selection": failure}


def _rounded_up(amount: Fraction) -> Fraction:
    if amount.denominator <= _FINEST:
        return amount
    return Fraction(math.ceil(amount * _FINEST), _FINEST)


def _show(amount: Fraction, digits: int = 12) -> str:
    decimal = Context(prec=digits).divide(amount.numerator, amount.denominator)
    return f"{decimal:g}" if digits > 15 else f"{float(decimal):.{digits}g}"
