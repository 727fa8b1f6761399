"""The sparse vector technique: many comparisons with a threshold, paying for those above it."""

import math
import os
import threading
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import NoReturn

from tirai import _core
from tirai._base.errors import BudgetExceeded, InvalidType, TiraiError
from tirai._base.validate import Number, check_int, check_number
from tirai._dp.calibrate import check_sensitivity
from tirai._dp.inputs import check_flag
from tirai._dp.noise import Noise
from tirai._dp.parameters import check_epsilon
from tirai._dp.randomness import RngSeeds, rng_seeds
from tirai._dp.recording import record
from tirai.accounting import Budget, Charge, spend

# The steps in one sensitivity.
_STEPS = 2**20


class NoisyZero:
    """Says whether integers are above zero, until `count` have been. All answers are epsilon-DP.

    Each integer differs by at most `sensitivity` between neighbours. Raising the threshold's noise
    by that keeps every "below" below on a neighbour, and raising an "above"'s noise by twice that
    then keeps it above, or by once that if all integers move one way. Those are shifts by whole
    numbers, so discrete Laplace noise pays for them exactly.
    """

    def __init__(
        self, epsilon: Fraction, sensitivity: int, count: int, monotonic: bool, seeds: RngSeeds
    ) -> None:
        shifts = count * (1 if monotonic else 2)
        # The split that gives a comparison the least variance.
        for_threshold = epsilon / Fraction(1 + shifts ** (2 / 3))
        self._threshold = Noise.laplace(sensitivity, for_threshold).add_to_big_int(0, next(seeds))
        scale = shifts * sensitivity / (epsilon - for_threshold)
        self._noise, self._stated = _core.Sampler.laplace(scale), (Fraction(sensitivity), scale)
        self._details = {"measurement": object(), "times": count, "monotonic": monotonic}
        self._seeds, self._process, self._lock = seeds, os.getpid(), threading.Lock()
        self.remaining = count

    def require_open(self) -> None:
        if self._process != os.getpid():
            raise TiraiError("Ask in the process that paid: a fork would answer twice as often.")
        if not self.remaining:
            raise BudgetExceeded(
                "Every answer above the threshold that was paid for has been given. To go on, "
                "start a new one, which is a new charge."
            )

    def is_passed_by(self, value: float) -> bool:
        """`value` is an integer, or infinite."""
        self.require_open()
        with self._lock:
            self.require_open()
            above = value >= self._threshold - self._noise.draw(next(self._seeds))
            above = record(above, "above_threshold", *self._stated, value, **self._details)
            self.remaining -= above
        return above


class Uncopyable:
    def __reduce__(self) -> NoReturn:
        raise TiraiError(
            f"A {type(self).__name__} cannot be copied or pickled: it holds secret noise, and a "
            "copy would answer again for free. Share the object itself."
        )


class SparseVector(Uncopyable):
    """Says whether private values are above `threshold`, until `max_above` of them have been.

    All answers together are epsilon-DP, however many are "below", and each value may be chosen
    after the earlier answers. `sensitivity` bounds the change of each value between neighbours.
    If all values move the same way, as counts do, `monotonic=True` about halves the noise.
    The whole `epsilon` is charged now.
    """

    def __init__(
        self,
        threshold: Number,
        *,
        epsilon: Number,
        sensitivity: Number,
        max_above: int = 1,
        monotonic: bool = False,
        budget: Budget | None = None,
        seed: int | None = None,
    ) -> None:
        self._threshold = check_number("threshold", threshold)
        self._step = check_sensitivity(sensitivity) / _STEPS
        cost, count = check_epsilon(epsilon), check_int("max_above", max_above, 1)
        one_way, seeds = check_flag("monotonic", monotonic), rng_seeds(seed, budget)
        spend(budget, Charge.pure(cost))
        self._zero = NoisyZero(cost, _STEPS, count, one_way, seeds)

    @property
    def remaining(self) -> int:
        """How many more values can be found above. At 0, `above` raises `BudgetExceeded`."""
        return self._zero.remaining

    def above(self, value: Number | None) -> bool:
        """Whether `value`, with noise, is above the noisy threshold. `None` and NaN never are."""
        exact = _exact(value)
        if isinstance(exact, float):
            return self._zero.is_passed_by(exact)
        # The division is exact, and rounding down moves no two values more than _STEPS apart.
        return self._zero.is_passed_by((exact - self._threshold) // self._step)

    def __repr__(self) -> str:
        return f"SparseVector(threshold={float(self._threshold):g}; {self.remaining} above left)"


def _exact(value: object) -> Fraction | float:
    """A float is returned only for an infinity."""
    if isinstance(value, Integral):
        return Fraction(int(value))
    if value is None:
        return -math.inf
    if not isinstance(value, Real | Decimal):
        raise InvalidType(f"value must be a number, not {type(value).__name__}.")
    try:
        return Fraction(value if isinstance(value, Fraction | Decimal) else float(value))
    except OverflowError:
        return float(value)
    except ValueError:
        return -math.inf
