"""The exact privacy curve of continuous Gaussian noise (Balle and Wang 2018), bounded from above.

With `mu = sensitivity / sigma` and `a = epsilon / mu - mu / 2`, the curve is
`delta = phi(a) * (R(a) - R(a + mu))`, where R is Mills' ratio. In this form nothing overflows.
"""

import math
from fractions import Fraction

# The evaluation below errs by less than 1e-8 of delta.
_SLACK = 1e-6
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def greatest_ratio(epsilon: Fraction, delta: Fraction) -> Fraction:
    """The greatest `sensitivity / sigma` that gives (epsilon, delta)-DP, rounded down."""
    allowed = math.log(delta.numerator) - math.log(delta.denominator) - _SLACK
    low, high = -760.0, 360.0
    for _ in range(50):
        middle = (low + high) / 2
        if _log_delta(epsilon, middle) <= allowed:
            low = middle
        else:
            high = middle
    return _exp(low)


def _exp(log: float) -> Fraction:
    """Reaches below the smallest float."""
    return Fraction(math.exp(log / 2)) ** 2


def _log_delta(epsilon: Fraction, log_mu: float) -> float:
    mu = _exp(log_mu)
    exact = epsilon / mu - mu / 2
    if not -10 < exact < 40:
        return 0.0 if exact < 0 else -math.inf
    a = float(exact)
    if mu < 1e-5:
        # The difference would cancel. R is convex, so its slope at `a` bounds it.
        log_difference = log_mu + math.log(1 - a * _mills(a))
    else:
        log_difference = math.log(_mills(a) - _mills(float(exact + mu)))
    return log_difference - a * a / 2 - _LOG_ROOT_TWO_PI


def _mills(x: float) -> float:
    """The normal distribution's upper tail over its density."""
    if x < 4:
        return math.erfc(x / math.sqrt(2)) * math.exp(x * x / 2) * math.sqrt(math.pi / 2)
    fraction = x
    for depth in range(60, 0, -1):
        fraction = x + depth / fraction
    return 1 / fraction
