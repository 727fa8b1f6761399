"""The steps of a plan, as plain data. Neighbours differ by adding or removing one unit."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import lru_cache

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_int, check_number, check_probability

MOST_STEPS = 10**9
LEAST_NOISE, MOST_NOISE = 1e-6, 1e12
# Far more than the relative error of a few float operations.
UP = 1 + 1e-12


@dataclass(frozen=True)
class _Repeated:
    _: KW_ONLY
    sample_rate: float = 1.0
    times: int = 1

    def __post_init__(self) -> None:
        rate = check_between("sample_rate", self.sample_rate, 0, 1)
        object.__setattr__(self, "sample_rate", rate)
        object.__setattr__(self, "times", check_int("times", self.times, 0, MOST_STEPS))


@dataclass(frozen=True)
class _Noise(_Repeated):
    noise_multiplier: float

    def __post_init__(self) -> None:
        super().__post_init__()
        noise = check_between("noise_multiplier", self.noise_multiplier, LEAST_NOISE, MOST_NOISE)
        object.__setattr__(self, "noise_multiplier", noise)


@dataclass(frozen=True)
class Gaussian(_Noise):
    """Continuous Gaussian noise, of standard deviation `noise_multiplier` x the L2 sensitivity.

    Like any step, it runs `times` times, each on a fresh, secret sample that takes every unit
    independently with chance `sample_rate`.

    Args:
        noise_multiplier: The standard deviation of the noise, divided by the L2 sensitivity.
        sample_rate: The chance that a run takes each unit.
        times: How often the step runs.
    """


@dataclass(frozen=True)
class Laplace(_Noise):
    """Continuous Laplace noise on one value, of scale `noise_multiplier` x the sensitivity.

    Args:
        noise_multiplier: The scale of the noise, divided by the sensitivity.
        sample_rate: The chance that a run takes each unit.
        times: How often the step runs.
    """


@dataclass(frozen=True)
class Guarantee(_Repeated):
    """Any (epsilon, delta)-DP mechanism.

    Args:
        epsilon: The epsilon of one run.
        delta: The delta of one run.
        sample_rate: The chance that a run takes each unit.
        times: How often the step runs.
    """

    epsilon: float
    delta: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "epsilon", check_between("epsilon", self.epsilon, 0, 1e100))
        object.__setattr__(self, "delta", float(check_probability("delta", self.delta)))


Step = Gaussian | Laplace | Guarantee
Plan = Step | Iterable[Step]


def steps_of(plan: Plan) -> list[Step]:
    """The steps that read any data, with equal ones merged."""
    counts: dict[tuple[type[Step], tuple[tuple[str, float], ...]], int] = {}
    for step in plan if isinstance(plan, Iterable) else [plan]:
        if not isinstance(step, Step):
            raise InvalidType(
                "plan must be a Gaussian, Laplace or Guarantee of tirai.accounting, or a list of "
                f"them, not {type(step).__name__}."
            )
        if step.times and step.sample_rate:
            kind = type(step), tuple(item for item in vars(step).items() if item[0] != "times")
            counts[kind] = counts.get(kind, 0) + step.times
    check_int("The number of steps", sum(counts.values()), 0, MOST_STEPS)
    return [kind(**dict(fields), times=times) for (kind, fields), times in counts.items()]


@lru_cache(maxsize=4096)
def once(step: Laplace | Guarantee) -> tuple[float, float]:
    """The (epsilon, delta) of one run, amplified by its sampling."""
    if isinstance(step, Laplace):
        epsilon, delta = upward(1 / check_number("noise_multiplier", step.noise_multiplier)), 0.0
    else:
        epsilon, delta = step.epsilon, step.delta
    rate = step.sample_rate
    if rate == 1:
        return epsilon, delta
    if epsilon > 700:
        return (epsilon + math.log(rate + math.exp(-700))) * UP, rate * delta * UP
    return math.log1p(rate * math.expm1(epsilon)) * UP, rate * delta * UP


def upward(amount: Fraction) -> float:
    """The nearest float whose decimal is not under `amount`."""
    near = float(amount)
    return near if Fraction(str(near)) >= amount else math.nextafter(near, math.inf)


def check_between(name: str, value: object, least: float, most: float) -> float:
    number = float(check_number(name, value))
    if not least <= number <= most:
        raise InvalidValue(f"{name} must be from {least:g} to {most:g}, not {value}.")
    return number
