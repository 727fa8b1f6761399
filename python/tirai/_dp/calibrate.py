"""From epsilon, delta and a sensitivity to a sampler on the integers.

docs/assurance/guarantees.md has the arguments.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from tirai._base.errors import InvalidValue
from tirai._base.validate import Number, check_positive, check_probability, check_range
from tirai._dp.noise import Noise
from tirai.accounting import Charge, rho_for

# The exponents of the smallest float, and of the largest step that the core takes.
_FINEST, _COARSEST = -1074, 960
# The evaluation of the Gaussian's privacy curve errs by less than 1e-8 of delta.
_SLACK = 1e-6
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True, kw_only=True)
class Calibration(Noise):
    """Noise that is a whole release, and what that costs."""

    charge: Charge


@lru_cache(maxsize=256, typed=True)
def for_laplace(epsilon: Number, sensitivity: Number, size: int, floats: bool) -> Calibration:
    """For `size` values that differ by at most `sensitivity` in L1 between neighbours."""
    cost, distance = check_positive("epsilon", epsilon), _sensitivity(sensitivity)
    grid, steps = _on_grid(distance, distance / cost, size) if floats else (0, distance)
    return Calibration("laplace", steps, steps / cost, grid, charge=Charge.pure(cost))


@lru_cache(maxsize=256, typed=True)
def for_gaussian(
    epsilon: Number, delta: Number, sensitivity: Number, size: int, floats: bool
) -> Calibration:
    """For `size` values that differ by at most `sensitivity` in L2 between neighbours."""
    cost, risk = check_positive("epsilon", epsilon), check_probability("delta", delta)
    distance = _sensitivity(sensitivity)
    if risk == 0:
        raise InvalidValue("Gaussian noise needs a delta above 0. For delta=0, use laplace.")

    # Discrete Gaussian noise of variance v + smoothing is, to within a factor of exp(slack / 2) on
    # every outcome, continuous noise of variance v followed by a random rounding.
    slack = min(cost, Fraction(1)) / 2**20
    log_inverse = math.log(slack.denominator) - math.log(slack.numerator)
    smoothing = Fraction((math.log(16 * size) + log_inverse) / (2 * math.pi**2))
    ratio = greatest_ratio(cost - slack, risk * (1 - slack))

    root = math.isqrt(size - 1) + 1
    grid, steps = _on_grid(distance, distance / ratio, root) if floats else (0, distance)
    variance = (steps / ratio) ** 2 + smoothing
    # The discrete Gaussian is also exactly zCDP, which asks for less noise where there is little.
    if rho := rho_for(cost, risk):
        variance = min(variance, steps**2 / (2 * rho))
    charge = Charge(cost, risk, steps**2 / (2 * variance))
    return Calibration("gaussian", steps**2, variance, grid, charge=charge)


def check_sensitivity(value: Number) -> Fraction:
    """For a mechanism that also computes with it as a float."""
    check_range("sensitivity", value, 1e-100, 1e100)
    return _sensitivity(value)


def _sensitivity(value: Number) -> Fraction:
    """A float can be read as its decimal or its binary value. Takes the greater."""
    decimal = check_positive("sensitivity", value)
    return decimal if isinstance(value, int | Fraction) else max(decimal, Fraction(float(value)))


def _on_grid(sensitivity: Fraction, scale: Fraction, rounding: int) -> tuple[int, Fraction]:
    """The exponent of a grid, and the sensitivity in its steps once values are rounded to it.

    Rounding moves two neighbours apart by up to a step in each value: `rounding` steps in all.
    The grid is fine enough for that to add at most 0.013% to the noise.
    """
    step = min(sensitivity / rounding / 2**13, scale / 2**36)
    exponent = step.numerator.bit_length() - step.denominator.bit_length() - 1
    exponent = max(_FINEST, min(exponent, _COARSEST))
    # Every float is already on the finest grid.
    return exponent, sensitivity / Fraction(2) ** exponent + (exponent > _FINEST) * rounding


def greatest_ratio(epsilon: Fraction, delta: Fraction) -> Fraction:
    """The greatest `sensitivity / sigma` at which continuous Gaussian noise is (epsilon, delta)-DP.

    This rounds down the exact privacy curve (Balle and Wang 2018). With `mu = sensitivity / sigma`
    and `a = epsilon / mu - mu / 2`, that is `delta = phi(a) * (R(a) - R(a + mu))`, where R is
    Mills' ratio. In this form nothing overflows.
    """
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
