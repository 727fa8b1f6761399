"""From epsilon, delta and a sensitivity to a sampler on the integers. See docs/guarantees.md."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from tirai._base.errors import InvalidValue
from tirai._base.validate import Number, check_positive, check_probability
from tirai._dp.gaussian_curve import greatest_ratio
from tirai._dp.noise import Noise
from tirai.accounting import Charge, rho_for

# The exponents of the smallest float, and of the largest step that the core takes.
_FINEST, _COARSEST = -1074, 960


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
    if not 1e-100 <= float(check_positive("sensitivity", value)) <= 1e100:
        raise InvalidValue(f"sensitivity must be from 1e-100 to 1e100, not {value}.")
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
