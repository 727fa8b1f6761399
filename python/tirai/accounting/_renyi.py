"""Renyi DP and zCDP of a plan, and their conversions to (epsilon, delta), rounded against us.

Both hold apart from the chance that a step's delta comes true. A `Cumulant` bounds log E[exp(b L)]
for the privacy loss L, which is b times the Renyi divergence of order 1 + b. Every b > 0 gives a
true bound, so the search for the best can only make a result less tight.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

import numpy as np

from tirai._base.arrays import Floats
from tirai.accounting._steps import UP, Gaussian, Laplace, Step, once

Cumulant = Callable[[float], float]

_GOLDEN = (math.sqrt(5) - 1) / 2
# The share of delta that is kept for noisy thresholds, which fail with some probability and so
# are not zCDP. A filter is only valid if this is fixed before the first query.
THRESHOLD_SHARE = Fraction(1, 10)
# Far more than the relative error of a conversion's few float operations.
_SLACK = 1e-12
_MOST_POINTS = 20_000


def failure(steps: list[Step]) -> float:
    """The chance that some step's loss is infinite."""
    logs = (s.times * math.log1p(-once(s)[1]) for s in steps if not isinstance(s, Gaussian))
    return -math.expm1(math.fsum(logs)) * UP + 0.0


def rho(steps: list[Step]) -> float:
    """zCDP gains nothing from sampling a Gaussian."""
    return UP * math.fsum(
        s.times * (1 / s.noise_multiplier if isinstance(s, Gaussian) else once(s)[0]) ** 2 / 2
        for s in steps
    )


def cumulant(steps: list[Step], b: float) -> float:
    """An upper bound on b times the Renyi divergence of order 1 + b."""
    return UP * math.fsum(step.times * _of_one_run(step, b) for step in steps)


def _of_one_run(step: Step, b: float) -> float:
    if isinstance(step, Gaussian):
        return _gaussian(1 / step.noise_multiplier, step.sample_rate, b)
    epsilon = once(step)[0]
    if isinstance(step, Laplace) and step.sample_rate == 1:
        short = b / (1 + 2 * b) * math.expm1(-(1 + 2 * b) * epsilon)
    else:
        # Randomized response is the worst epsilon-DP mechanism.
        short = math.exp(-epsilon) / (1 + math.exp(-epsilon)) * math.expm1(-2 * b * epsilon)
    return min(b * epsilon * (1 + 1e-15) + math.log1p(short) / UP, b * (1 + b) * epsilon**2 / 2)


def _gaussian(mu: float, rate: float, b: float) -> float:
    """log E[(1 + y)^order], for y = rate * (exp(mu x - mu^2 / 2) - 1) and a standard normal x.

    For the Gaussian this direction is the greater of the two (Mironov, Talwar and Zhang 2019).
    """
    order, whole = 1 + b, b * mu**2 / 2
    if rate == 1:
        return order * whole
    # The integrand is analytic within pi / mu of the real line, so the error of the trapezoid
    # rule at this spacing is about exp(-49).
    spacing = 0.4 / max(mu, 1)
    points = math.ceil((max(order, 2) * mu + 24) / spacing)
    if points > _MOST_POINTS:
        # Minkowski's inequality, which is tight out here.
        if whole < 700:
            return order * math.log1p(rate * math.expm1(whole))
        return order * (whole + math.log(rate + math.exp(-700)))

    x = np.arange(points) * spacing - 12
    loss = mu * x - mu**2 / 2
    y = rate * np.expm1(np.minimum(loss, 700))
    log_power = order * np.where(loss < 700, np.log1p(y), np.logaddexp(0, math.log(rate) + loss))
    # y has mean 0. Without its first two terms the integrand is positive, and nothing cancels.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        rest = np.expm1(log_power) - order * y + 1e-14 * order * np.abs(y)
        logs = np.where((log_power < 700) & (loss < 700), np.log(rest), log_power) - x**2 / 2
    if (top := logs.max()) == -math.inf:
        return math.ulp(0)
    log_rest = top + math.log(np.exp(logs - top).sum() * spacing / math.sqrt(2 * math.pi))
    return float(np.logaddexp(0, log_rest + 1e-9))


def epsilon_at(b: float, cumulant: float, delta: float) -> float:
    return (cumulant * UP - math.log(delta) * UP - _saving(b)) / b


def least_epsilon(cumulant: Cumulant, delta: float, rounds: int) -> tuple[float, float]:
    """The least epsilon, which may be negative, and the b that gives it."""
    return least(lambda b: epsilon_at(b, cumulant(b), delta), rounds)


def least_delta(cumulant: Cumulant, epsilon: float, rounds: int) -> tuple[float, float]:
    log, b = least(lambda b: cumulant(b) * UP - b * epsilon / UP - _saving(b), rounds)
    return max(math.exp(min(log, 0)), math.ulp(0)), b


def least(function: Callable[[float], float], rounds: int) -> tuple[float, float]:
    """The least value of a function with one valley, and where it is, by golden sections."""

    def probe(log: float) -> tuple[float, float]:
        return function(math.exp(log)), log

    low, high = -20.0, 30.0
    left, right = probe(high - _GOLDEN * (high - low)), probe(low + _GOLDEN * (high - low))
    for _ in range(rounds):
        if left <= right:
            high, right = right[1], left
            left = probe(high - _GOLDEN * (high - low))
        else:
            low, left = left[1], right
            right = probe(low + _GOLDEN * (high - low))
    value, log = min(left, right)
    return value, math.exp(log)


def _saving(b: float) -> float:
    """Minus the log of the greatest (1 - exp(-x)) exp(-b x): the gain on Markov's inequality."""
    return (math.log1p(b) + b * math.log1p(1 / b)) / UP


@lru_cache(maxsize=256)
def rho_for(epsilon: Fraction, delta: Fraction) -> Fraction:
    """The greatest rho that gives (epsilon, delta)-DP. Zero if no float is small enough."""
    safe = float(epsilon) * (1 - _SLACK)
    return Fraction(max(0.0, -_zoom(lambda beta: (_overhead(beta, delta) - safe) / (1 + beta))))


def epsilon_for(rho: Fraction, delta: Fraction) -> float:
    """The least epsilon that rho-zCDP gives at `delta`."""
    if rho == 0:
        return 0.0
    safe = float(rho) * (1 + _SLACK)
    return max(0.0, _zoom(lambda beta: (1 + beta) * safe + _overhead(beta, delta)))


def _overhead(beta: Floats, delta: Fraction) -> Floats:
    """Bounds epsilon less `(1 + beta) * rho`, at any order (Canonne, Kamath and Steinke 2020)."""
    log_inverse = math.log(delta.denominator) * (1 + _SLACK) - math.log(delta.numerator)
    return log_inverse / beta - (np.log1p(beta) / beta + np.log1p(1 / beta)) * (1 - _SLACK)


def _zoom(function: Callable[[Floats], Floats]) -> float:
    """The least value found over positive numbers, by zooming in on their logarithms."""
    centre, radius = 0.0, 600.0
    for _ in range(5):
        logs = np.linspace(centre - radius, centre + radius, 401)
        with np.errstate(over="ignore", under="ignore"):
            values = function(np.exp(logs))
        centre, radius = logs[values.argmin()], radius / 100
    return float(values.min())
