import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from tirai._dp.calibrate import for_gaussian, for_laplace


def analytic_delta(sigma, epsilon):
    with mpmath.workdps(400):
        half, far = 1 / (2 * sigma), mpmath.mpf(str(epsilon)) * sigma
        return mpmath.ncdf(half - far) - mpmath.exp(mpmath.mpf(str(epsilon))) * mpmath.ncdf(
            -half - far
        )


def exact_delta(variance, shift, epsilon):
    """Sums max(P - e^epsilon Q, 0) over the whole lattice, for a shift by an integer vector."""
    reach = int(14 * math.sqrt(variance)) + max(shift) + 2
    weights = np.exp(-(np.arange(-reach, reach + 1.0) ** 2) / (2 * variance))
    # The privacy loss depends on the noise only through its inner product with the shift.
    product = np.ones(1)
    for step in shift:
        spread = np.zeros(2 * reach * step + 1)
        spread[::step] = weights / weights.sum()
        product = np.convolve(product, spread)
    inner = np.arange(len(product)) - reach * sum(shift)
    loss = (np.dot(shift, shift) + 2 * inner) / (2 * variance)
    return np.sum(product * -np.expm1(np.minimum(epsilon - loss, 0)))


@pytest.mark.parametrize("epsilon", [1e-12, 1e-4, 0.1, 1, 8, 200, 1e6, 1e12])
@pytest.mark.parametrize("delta", [1e-100, 1e-9, 1e-5, 0.3])
@pytest.mark.parametrize(("sensitivity", "size"), [(1, 1), (1e-9, 10**9), (3e7, 1000)])
def test_float_noise_is_at_most_a_thousandth_over_the_analytic_sigma(
    epsilon, delta, sensitivity, size
):
    noise = for_gaussian(epsilon, delta, sensitivity, size, True)
    with mpmath.workdps(60):
        steps = mpmath.sqrt(mpmath.mpf(noise.spread.numerator) / noise.spread.denominator)
        step = mpmath.mpf(2) ** noise.grid
        rounded = mpmath.mpf(sensitivity) / step + mpmath.sqrt(size)
        assert analytic_delta(steps / rounded, epsilon) <= delta
        assert analytic_delta(steps * step / sensitivity / mpmath.mpf("1.001"), epsilon) > delta


@pytest.mark.parametrize("epsilon", [0.1, 1, 3, 8, 30])
@pytest.mark.parametrize("delta", [1e-9, 1e-5, 1e-2])
@pytest.mark.parametrize("shift", [[1], [2], [7], [1, 1], [3, 4], [1, 1, 1, 1]])
def test_integer_noise_keeps_its_delta_by_exact_summation(epsilon, delta, shift):
    sensitivity = math.nextafter(math.hypot(*shift), math.inf)
    noise = for_gaussian(epsilon, delta, sensitivity, len(shift), False)
    assert exact_delta(float(noise.spread), shift, epsilon) <= delta


def test_the_summation_catches_the_continuous_formula_on_integers():
    sigmas = np.linspace(0.5, 0.9, 20)
    assert max(exact_delta(s**2, [1], 8) / analytic_delta(mpmath.mpf(s), 8) for s in sigmas) > 2


@pytest.mark.parametrize("size", [1, 10**7])
@pytest.mark.parametrize("sensitivity", [1e-300, 0.1, 1, 1e300])
def test_laplace_pays_for_rounding_every_value(size, sensitivity):
    noise = for_laplace(0.3, sensitivity, size, True)
    step = Fraction(2) ** noise.grid
    assert noise.spread * Fraction("0.3") >= Fraction(sensitivity) / step + size
    assert noise.spread * step <= Fraction(sensitivity) / Fraction("0.3") * Fraction("1.001")
    assert for_laplace(0.3, 3, size, False).spread == 10
