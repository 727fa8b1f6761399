"""Conversions between zero-concentrated DP and (epsilon, delta), rounded against ourselves.

By Canonne, Kamath and Steinke (2020), rho-zCDP gives (epsilon, delta)-DP with
`epsilon = alpha * rho + overhead(alpha, delta)` for every order `alpha > 1`. So the search for the
best order cannot make a result wrong, only less tight.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

import numpy as np

from tirai._base.arrays import Floats

# The share of delta that is kept for noisy thresholds, which fail with some probability and so
# are not zCDP. A filter is only valid if this is fixed before the first query.
THRESHOLD_SHARE = Fraction(1, 10)
# Far more than the relative error of the few float operations below.
_SLACK = 1e-12


@lru_cache(maxsize=256)
def rho_for(epsilon: Fraction, delta: Fraction) -> Fraction:
    """The greatest rho that gives (epsilon, delta)-DP. Zero if no float is small enough."""
    safe = float(epsilon) * (1 - _SLACK)
    return Fraction(max(0.0, -_least(lambda beta: (_overhead(beta, delta) - safe) / (1 + beta))))


def epsilon_for(rho: Fraction, delta: Fraction) -> float:
    """The least epsilon that rho-zCDP gives at `delta`."""
    if rho == 0:
        return 0.0
    safe = float(rho) * (1 + _SLACK)
    return max(0.0, _least(lambda beta: (1 + beta) * safe + _overhead(beta, delta)))


def _overhead(beta: Floats, delta: Fraction) -> Floats:
    """An upper bound, at the order `alpha = 1 + beta`."""
    log_inverse = math.log(delta.denominator) * (1 + _SLACK) - math.log(delta.numerator)
    return log_inverse / beta - (np.log1p(beta) / beta + np.log1p(1 / beta)) * (1 - _SLACK)


def _least(function: Callable[[Floats], Floats]) -> float:
    """The least value found over positive numbers, by zooming in on their logarithms."""
    centre, radius = 0.0, 600.0
    for _ in range(5):
        logs = np.linspace(centre - radius, centre + radius, 401)
        with np.errstate(over="ignore", under="ignore"):
            values = function(np.exp(logs))
        centre, radius = logs[values.argmin()], radius / 100
    return float(values.min())
