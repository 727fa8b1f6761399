"""Theorems that need only each step's (epsilon, delta)."""

import math
from fractions import Fraction

from tirai._base.errors import InvalidValue
from tirai._base.validate import check_int, check_number
from tirai.accounting._steps import UP, Gaussian, Guarantee, Plan, Step, once, steps_of, upward


def basic(plan: Plan) -> Guarantee:
    """The sums of the steps' epsilons and deltas, each amplified by its sampling."""
    return _guarantee(*map(upward, sums(steps_of(plan))))


def group(plan: Plan, *, size: int) -> Guarantee:
    """What `basic(plan)` promises to `size` units together, such as a household."""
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


def sums(steps: list[Step]) -> tuple[Fraction, Fraction]:
    """Of epsilon and of delta, read as decimals."""
    epsilon = delta = Fraction(0)
    for each_epsilon, each_delta, times in _runs(steps):
        epsilon += check_number("epsilon", each_epsilon) * times
        delta += check_number("delta", each_delta) * times
    return epsilon, delta


def basic_epsilon(steps: list[Step], delta: float) -> float:
    epsilon, needed = sums(steps)
    return upward(epsilon) if needed <= check_number("delta", delta) else math.inf


def advanced_epsilon(steps: list[Step], delta: float) -> float:
    """A run's loss lies within epsilon of 0 and has a mean of at most epsilon tanh(epsilon / 2),
    so Azuma's inequality bounds their sum."""
    runs, slack = _runs(steps), float(check_number("delta", delta) - sums(steps)[1])
    if slack <= 0:
        return basic_epsilon(steps, delta)
    mean = sum(times * epsilon * math.tanh(epsilon / 2) for epsilon, _, times in runs)
    spread = math.hypot(*(math.sqrt(times) * epsilon for epsilon, _, times in runs))
    return min((mean + spread * math.sqrt(-2 * math.log(slack))) * UP, basic_epsilon(steps, delta))


def _runs(steps: list[Step]) -> list[tuple[float, float, int]]:
    runs = []
    for step in steps:
        if isinstance(step, Gaussian):
            raise InvalidValue(
                "Gaussian noise has no single (epsilon, delta) to add up. Give a Guarantee in its "
                "place, or use accounting.epsilon with its default method."
            )
        runs.append((*once(step), step.times))
    return runs


def _guarantee(epsilon: float, delta: float) -> Guarantee:
    if delta >= 1:
        raise InvalidValue("The resulting delta reaches 1, which promises nothing. Use less delta.")
    return Guarantee(epsilon, delta)
