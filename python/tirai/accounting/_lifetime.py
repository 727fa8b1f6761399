"""The loss of someone who is in every period."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction

from tirai._base.errors import InvalidValue
from tirai._base.validate import Number, check_probability
from tirai.accounting._charge import NOTHING, BudgetLimits, Charge
from tirai.accounting._steps import upward
from tirai.accounting._zcdp import THRESHOLD_SHARE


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
