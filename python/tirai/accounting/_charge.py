"""What a release costs, and what such costs add up to: within a period's limits, and over all."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

from tirai._base.errors import BudgetExceeded, InvalidValue
from tirai._base.validate import Number, check_probability
from tirai.accounting._renyi import THRESHOLD_SHARE, epsilon_for, rho_for
from tirai.accounting._steps import upward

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


@dataclass(frozen=True)
class Lifetime:
    """The (epsilon, delta) of all releases together, for one unit that is in all `periods`."""

    epsilon: float
    delta: float
    periods: int

    def __str__(self) -> str:
        periods = f"{self.periods:,} period{'s' * (self.periods != 1)}"
        return f"epsilon {self.epsilon:g}, delta {self.delta:g}, over {periods}"


def lifetime(limits: BudgetLimits, totals: Collection[Charge], delta: Number | None) -> Lifetime:
    total = sum(totals, NOTHING)
    if delta is None and limits.composition == "sum":
        return Lifetime(_float(total.epsilon), min(_float(total.delta), 1.0), len(totals))
    # The odometer's share of delta must not depend on how much the thresholds came to take.
    if delta is None:
        fixed = limits.delta * (1 - THRESHOLD_SHARE)
        risk, for_noise = fixed + total.delta_selection, fixed / 2
    else:
        risk = check_probability("delta", delta)
        for_noise = risk / 2
        if not risk or for_noise < total.delta_selection:
            raise InvalidValue(
                f"delta must be above 0, and at least {_float(2 * total.delta_selection)}: twice "
                "the sum of the chances that a threshold fails. Or leave it out."
            )
    epsilon = _odometer(_float(total.rho), for_noise) + _float(total.shared)
    if total.delta == 0:
        epsilon = min(epsilon, _float(total.epsilon))
    return Lifetime(epsilon if totals else 0.0, min(_float(risk), 1.0), len(totals))


def _odometer(rho: float, delta: Fraction) -> float:
    """A bound on the privacy loss that holds although `rho` was not fixed in advance.

    For each b > 0, exp(b * loss - b * (1 + b) * rho) is a supermartingale, so by Ville's
    inequality the loss ever passes (1 + b) * rho + log(1 / d) / b with chance at most d. The
    values b = 2^(j / 2) take d = delta / (1.5 * (|j| + 1) * (|j| + 2)), which sums to under delta.
    """
    log_inverse = math.log(delta.denominator) - math.log(delta.numerator)
    bounds = (
        (1 + b) * rho + (log_inverse + math.log(1.5 * (abs(j) + 1) * (abs(j) + 2))) / b
        for j in range(-80, 81)
        for b in [2 ** (j / 2)]
    )
    return min(bounds) * (1 + 1e-12)


def _float(amount: Fraction) -> float:
    return upward(amount) if amount < 1e308 else math.inf
