"""The privacy of a plan that is fixed in advance, and the noise that a target needs."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_choice, check_int, check_number, check_positive
from tirai.accounting import _pld, _renyi
from tirai.accounting._renyi import epsilon_at, epsilon_for, least_delta, least_epsilon, rho_for
from tirai.accounting._steps import (
    LEAST_NOISE,
    MOST_NOISE,
    MOST_STEPS,
    UP,
    Gaussian,
    Guarantee,
    Plan,
    Step,
    check_between,
    once,
    steps_of,
    upward,
)

_LEAST_DELTA, _ROUNDS = 1e-200, 28


def epsilon(plan: Plan, *, delta: float, method: str = "pld") -> float:
    """An epsilon for which all of `plan` is (epsilon, delta)-DP.

    A step may depend on earlier answers, but the list of steps may not.

    Args:
        plan: A `Gaussian`, `Laplace` or `Guarantee`, or a list of them.
        delta: The delta at which to state the guarantee.
        method: "pld" (privacy-loss distributions, the tightest), "renyi", "zcdp", "advanced" or
            "basic".

    Returns:
        An upper bound on the plan's epsilon, which is infinite if none holds at that delta.

    Raises:
        InvalidValue: The method does not take one of the steps.

    Examples:
        >>> plan = tirai.accounting.Guarantee(0.1, times=100)
        >>> round(tirai.accounting.epsilon(plan, delta=1e-6), 1)
        4.8
    """
    steps, risk = steps_of(plan), 0.0 if check_number("delta", delta) == 0 else _delta(delta)
    bound = _METHODS[check_choice("method", method, _METHODS)]
    return bound(steps, risk) if steps else 0.0


def delta(plan: Plan, *, epsilon: float) -> float:
    """A delta for which all of `plan` is (epsilon, delta)-DP, by privacy-loss distributions.

    Args:
        plan: A `Gaussian`, `Laplace` or `Guarantee`, or a list of them.
        epsilon: The epsilon at which to state the guarantee.

    Returns:
        An upper bound on the plan's delta.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> round(tirai.accounting.delta(tirai.accounting.Gaussian(1), epsilon=1), 3)
        0.127
    """
    steps, cost = steps_of(plan), check_between("epsilon", epsilon, 0, 1e100)
    failure = _renyi.failure(steps)
    if _bounded(steps) and _sums(steps)[0] <= check_number("epsilon", cost):
        return min(failure, upward(_sums(steps)[1]), 1.0)
    rough = min(1.0, failure + least_delta(lambda b: _renyi.cumulant(steps, b), cost, _ROUNDS)[0])
    return _pld.delta(steps, cost, rough) if _fits_a_grid(steps) else rough


def renyi(plan: Plan, *, order: float) -> float:
    """The Renyi divergence of `plan` at an `order` above 1. Infinite if a step has a delta.

    Args:
        plan: A `Gaussian`, `Laplace` or `Guarantee`, or a list of them.
        order: The order of the divergence.

    Returns:
        An upper bound on the divergence.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> round(tirai.accounting.renyi(tirai.accounting.Gaussian(1), order=4), 2)
        2.0
    """
    steps, b = steps_of(plan), _beyond_one(order)
    return math.inf if _renyi.failure(steps) else _renyi.cumulant(steps, b) / b


def renyi_epsilon(divergences: Mapping[float, float], *, delta: float) -> float:
    """The least epsilon that Renyi DP gives at `delta`, from `{order: divergence}`.

    Args:
        divergences: A dict from orders to the Renyi divergence at each.
        delta: The delta at which to state the guarantee.

    Returns:
        The epsilon of the best order.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> round(tirai.accounting.renyi_epsilon({8: 1.0, 32: 4.0}, delta=1e-6), 2)
        2.54
    """
    if not isinstance(divergences, Mapping) or not divergences:
        raise InvalidType("divergences must map orders to divergences, such as {2: 0.1, 8: 0.5}.")
    bounds = (
        epsilon_at(b, b * check_between("A divergence", divergence, 0, 1e100), _delta(delta))
        for order, divergence in divergences.items()
        for b in [_beyond_one(order)]
    )
    return max(0.0, min(bounds))


def zcdp_epsilon(*, rho: float, delta: float) -> float:
    """The least epsilon that rho-zCDP gives at `delta`.

    Args:
        rho: The loss under zero-concentrated DP.
        delta: The delta at which to state the guarantee.

    Returns:
        The epsilon.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> round(tirai.accounting.zcdp_epsilon(rho=0.5, delta=1e-6), 2)
        5.22
    """
    return epsilon_for(Fraction(check_between("rho", rho, 0, 1e100)), Fraction(_delta(delta)))


def zcdp_rho(*, epsilon: float, delta: float) -> float:
    """The greatest rho for which rho-zCDP gives (epsilon, delta)-DP.

    Args:
        epsilon: The epsilon to meet.
        delta: The delta to meet.

    Returns:
        The loss under zero-concentrated DP.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> round(tirai.accounting.zcdp_rho(epsilon=1, delta=1e-6), 3)
        0.024
    """
    return float(rho_for(check_positive("epsilon", epsilon), Fraction(_delta(delta))))


def sgd_epsilon(*, noise_multiplier: float, sample_rate: float, steps: int, delta: float) -> float:
    """The epsilon of DP-SGD whose batches take each example independently, at `sample_rate`.

    Args:
        noise_multiplier: The standard deviation of the noise, divided by the clipping norm.
        sample_rate: The chance that a step takes each example.
        steps: The number of steps.
        delta: The delta at which to state the guarantee.

    Returns:
        An upper bound on the epsilon of the whole run.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> run = {"sample_rate": 0.01, "steps": 1000, "delta": 1e-5}
        >>> round(tirai.accounting.sgd_epsilon(noise_multiplier=1, **run), 1)
        1.8
    """
    return epsilon(_sgd(sample_rate, steps)(noise_multiplier), delta=_delta(delta))


def sgd_noise_multiplier(*, epsilon: float, sample_rate: float, steps: int, delta: float) -> float:
    """The least noise multiplier, to 0.1%, whose `sgd_epsilon` is at most `epsilon`.

    Args:
        epsilon: The epsilon that the whole run must meet.
        sample_rate: The chance that a step takes each example.
        steps: The number of steps.
        delta: The delta at which to state the guarantee.

    Returns:
        The standard deviation of the noise, divided by the clipping norm.

    Raises:
        InvalidValue: No amount of noise meets the target.

    Examples:
        >>> run = {"sample_rate": 0.01, "steps": 1000, "delta": 1e-5}
        >>> round(tirai.accounting.sgd_noise_multiplier(epsilon=2, **run), 1)
        1.0
    """
    return calibrate(_sgd(sample_rate, steps), epsilon=epsilon, delta=_delta(delta))


def calibrate(
    plan: Callable[[float], Plan], *, epsilon: float, delta: float, method: str = "pld"
) -> float:
    """The least noise multiplier z, to 0.1%, for which `plan(z)` is (epsilon, delta)-DP.

    Args:
        plan: A function from a noise multiplier to a plan.
        epsilon: The epsilon that the plan must meet.
        delta: The delta that it must meet.
        method: "pld" (privacy-loss distributions, the tightest), "renyi", "zcdp", "advanced" or
            "basic".

    Returns:
        The noise multiplier.

    Raises:
        InvalidValue: No amount of noise meets the target.

    Examples:
        >>> from tirai.accounting import Gaussian, calibrate
        >>> round(calibrate(lambda z: Gaussian(z, times=10), epsilon=1, delta=1e-5), 1)
        11.8
    """
    if not callable(plan):
        raise InvalidType("plan must be a function of the noise, such as lambda z: Gaussian(z).")
    target = float(check_positive("epsilon", epsilon))
    # Epsilon is nearly a power of the noise, so secants of their logarithms converge fast.
    failing, passing = LEAST_NOISE / UP, math.inf
    noise, slope, last = 2.0, -1.0, None
    while True:
        found = _epsilon(plan(noise), delta=delta, method=method)
        if found <= target:
            passing = noise
        else:
            failing = noise
        if passing <= failing * 1.001:
            return passing
        if failing == MOST_NOISE:
            raise InvalidValue(
                f"No amount of noise gives epsilon {target:g}. Allow more epsilon or delta."
            )
        excess = math.log(max(min(found / target, 1e12), 1e-12))
        if last:
            slope = (excess - last[1]) / math.log(noise / last[0])
        last = noise, excess
        # Overshoots a little, to land on the other side of the answer.
        move = -excess / min(slope, -0.1) + (-4e-4 if found <= target else 4e-4)
        noise = min(noise * math.exp(max(-1, min(move, 5))), MOST_NOISE)
        if not failing < noise < passing:
            noise = max(math.sqrt(failing * passing), LEAST_NOISE)


def _by_pld(steps: list[Step], delta: float) -> float:
    rough = min(_by_renyi(steps, delta), _by_basic(steps, delta) if _bounded(steps) else math.inf)
    if delta and 0 < rough < math.inf and _fits_a_grid(steps):
        return _pld.epsilon(steps, delta, rough)
    return rough


def _by_renyi(steps: list[Step], delta: float) -> float:
    if (left := delta - _renyi.failure(steps)) <= 0:
        return math.inf
    return max(least_epsilon(lambda b: _renyi.cumulant(steps, b), left, _ROUNDS)[0], 0.0)


def _by_zcdp(steps: list[Step], delta: float) -> float:
    if (left := delta - _renyi.failure(steps)) <= 0:
        return math.inf
    return epsilon_for(Fraction(_renyi.rho(steps)), Fraction(left))


def _bounded(steps: list[Step]) -> bool:
    return not any(isinstance(step, Gaussian) for step in steps)


def _fits_a_grid(steps: list[Step]) -> bool:
    """Past these limits floats cannot hold the masses, and Renyi DP is used."""
    sampled = [s for s in steps if isinstance(s, Gaussian) and s.sample_rate < 1]
    return (
        all(step.noise_multiplier >= 0.05 for step in sampled)
        and all(step.sample_rate > 1e-30 for step in steps)
        and 1e-20 < _renyi.cumulant(steps, 1e-3) * 1e3 < 1e7
    )


def _sgd(sample_rate: float, steps: int) -> Callable[[float], Gaussian]:
    times = check_int("steps", steps, 0, MOST_STEPS)
    return lambda noise: Gaussian(noise, sample_rate=sample_rate, times=times)


def _delta(value: float) -> float:
    if not _LEAST_DELTA <= (risk := float(check_number("delta", value))) < 1:
        raise InvalidValue(f"delta must be at least {_LEAST_DELTA} and less than 1, not {value}.")
    return risk


def _beyond_one(order: float) -> float:
    return check_between("order", order, 1 + 1e-6, 1e12) - 1


def basic(plan: Plan) -> Guarantee:
    """The sums of the steps' epsilons and deltas, each amplified by its sampling.

    Args:
        plan: A `Gaussian`, `Laplace` or `Guarantee`, or a list of them.

    Returns:
        The guarantee of the whole plan.

    Raises:
        InvalidValue: The plan has a `Gaussian`, which has no single epsilon.

    Examples:
        >>> tirai.accounting.basic(tirai.accounting.Guarantee(0.5, times=4)).epsilon
        2.0
    """
    return _guarantee(*map(upward, _sums(steps_of(plan))))


def group(plan: Plan, *, size: int) -> Guarantee:
    """What `basic(plan)` promises to `size` units together, such as a household.

    Args:
        plan: A `Gaussian`, `Laplace` or `Guarantee`, or a list of them.
        size: The number of units in the group.

    Returns:
        The group's guarantee.

    Raises:
        InvalidValue: The plan has a `Gaussian`, which has no single epsilon.

    Examples:
        >>> tirai.accounting.group(tirai.accounting.Guarantee(0.5), size=4).epsilon
        2.0
    """
    size = check_int("size", size, 1)
    one = basic(plan)
    if size == 1:
        return one
    delta = upward(check_number("delta", one.delta) * size)
    if one.delta and one.epsilon:
        # The geometric sum of exp(i * epsilon) over i < size, in a form that cannot overflow.
        rest = math.expm1(-size * one.epsilon) / math.expm1(-one.epsilon)
        delta = math.exp(min(0, math.log(one.delta * rest) + (size - 1) * one.epsilon)) * UP
    return _guarantee(upward(check_number("epsilon", one.epsilon) * size), delta)


def _sums(steps: list[Step]) -> tuple[Fraction, Fraction]:
    """Of epsilon and of delta, read as decimals."""
    epsilon = delta = Fraction(0)
    for each_epsilon, each_delta, times in _runs(steps):
        epsilon += check_number("epsilon", each_epsilon) * times
        delta += check_number("delta", each_delta) * times
    return epsilon, delta


def _by_basic(steps: list[Step], delta: float) -> float:
    epsilon, needed = _sums(steps)
    return upward(epsilon) if needed <= check_number("delta", delta) else math.inf


def _by_advanced(steps: list[Step], delta: float) -> float:
    """A run's loss lies within epsilon of 0 and has a mean of at most epsilon tanh(epsilon / 2),
    so Azuma's inequality bounds their sum."""
    runs, slack = _runs(steps), float(check_number("delta", delta) - _sums(steps)[1])
    if slack <= 0:
        return _by_basic(steps, delta)
    mean = sum(times * epsilon * math.tanh(epsilon / 2) for epsilon, _, times in runs)
    spread = math.hypot(*(math.sqrt(times) * epsilon for epsilon, _, times in runs))
    return min((mean + spread * math.sqrt(-2 * math.log(slack))) * UP, _by_basic(steps, delta))


def _runs(steps: list[Step]) -> list[tuple[float, float, int]]:
    runs = [(*once(step), step.times) for step in steps if not isinstance(step, Gaussian)]
    if len(runs) < len(steps):
        raise InvalidValue(
            "Gaussian noise has no single (epsilon, delta) to add up. Give a Guarantee in its "
            "place, or use accounting.epsilon with its default method."
        )
    return runs


def _guarantee(epsilon: float, delta: float) -> Guarantee:
    if delta >= 1:
        raise InvalidValue("The resulting delta reaches 1, which promises nothing. Use less delta.")
    return Guarantee(epsilon, delta)


_epsilon = epsilon
_METHODS: dict[str, Callable[[list[Step], float], float]] = {
    "pld": _by_pld,
    "renyi": _by_renyi,
    "zcdp": _by_zcdp,
    "advanced": _by_advanced,
    "basic": _by_basic,
}
