"""The sparse vector technique, on a user's values or on a holdout set (Thresholdout).

It makes many comparisons with a threshold, and pays only for those above it.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import NoReturn

import polars as pl

from tirai import _core
from tirai._base.errors import BudgetExceeded, InvalidType, InvalidValue, TiraiError
from tirai._base.validate import Number, check_int, check_number, check_probability
from tirai._dp.calibrate import check_sensitivity
from tirai._dp.domain import Bounds
from tirai._dp.inputs import Vector, as_series, check_bounds, check_flag, in_steps, require_numeric
from tirai._dp.noise import Noise
from tirai._dp.parameters import check_epsilon
from tirai._dp.randomness import RngSeeds, rng_seeds
from tirai._dp.recording import record
from tirai._dp.rowwise import computing, from_polars
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai.accounting import Budget, Charge, spend
from tirai.mechanisms._private_frame import PrivateFrame

Evaluate = Callable[[pl.DataFrame], Vector]
Query = pl.Expr | Evaluate

# The steps in one sensitivity, and for a holdout those from one bound to the other.
_STEPS, _HOLDOUT_STEPS = 2**20, 2**24
_FOR_COUNT, _FOR_COMPARISONS, _FOR_ANSWERS = Fraction(1, 20), Fraction(12, 20), Fraction(7, 20)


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

    Args:
        threshold: The public value to compare with.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        sensitivity: The most that one unit can change each value.
        max_above: How many values may be found above the threshold.
        monotonic: Whether one unit moves all values the same way.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> sparse = tirai.mechanisms.SparseVector(500, epsilon=1, sensitivity=1)
        >>> sparse.above(10), sparse.above(900), sparse.remaining
        (False, True, 0)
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
        # The division is exact, and rounding down moves no two values more than _STEPS apart.
        steps = exact if isinstance(exact, float) else (exact - self._threshold) // self._step
        return self._zero.is_passed_by(steps)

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


class ReusableHoldout(Uncopyable):
    """Validates any number of means, each chosen after the last, without wearing out `holdout`.

    An answer is the mean on `training` if that is within about `tolerance` of the holdout's, as a
    share of the bounds. Otherwise the query has overfit, and the answer is the holdout's mean with
    noise. That can happen `max_overfits` times.

    All answers together are epsilon-DP for `holdout`, which is charged now. `training` is not
    protected: its means are given exactly.

    Args:
        training: The table that the models learn from.
        holdout: The table to validate on, with the same columns.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        tolerance: How far the two means may differ, as a share of the bounds.
        max_overfits: How many queries may overfit.
        person: The column that says whose a row is, to protect people and not rows.
        max_rows: With `person`, how many rows of each person are kept, at random.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> rows = pl.DataFrame({"x": [0, 1] * 50_000})
        >>> tirai.mechanisms.ReusableHoldout(rows, rows, epsilon=1).mean(pl.col("x"))
        0.5
    """

    def __init__(
        self,
        training: Frame,
        holdout: Frame,
        *,
        epsilon: Number,
        tolerance: Number = 0.04,
        max_overfits: int = 10,
        person: str | None = None,
        max_rows: int | None = None,
        budget: Budget | None = None,
        seed: int | None = None,
    ) -> None:
        cost, tolerated = check_epsilon(epsilon), check_probability("tolerance", tolerance)
        overfits = check_int("max_overfits", max_overfits, 1)
        self._training, held = collect(training), PrivateFrame(holdout, person, max_rows)
        if self._training.schema != held.schema:
            raise InvalidValue(
                "training and holdout must have the same columns, of the same types."
            )
        if self._training.is_empty():
            raise InvalidValue("training has no rows, so it has no means to validate.")
        self._seeds = seeds = rng_seeds(seed, budget)

        self._holdout = held.pay_for_rows(held.schema, Charge.pure(cost), budget, seeds)

        for_count = Noise.laplace(held.unit.max_rows, cost * _FOR_COUNT)
        count = max(for_count.add_to_big_int(self._holdout.height, next(seeds)), 1)
        # The steps that the holdout's values span together, by a noisy count of them.
        self._span = _HOLDOUT_STEPS * count
        self._limit = math.floor(tolerated * self._span)
        sensitivity = held.unit.max_rows * _HOLDOUT_STEPS
        self._zero = NoisyZero(cost * _FOR_COMPARISONS, sensitivity, overfits, False, seeds)
        self._noise = Noise.laplace(sensitivity, cost * _FOR_ANSWERS / overfits)

    @property
    def remaining(self) -> int:
        """How many more queries may overfit. At 0, `mean` raises `BudgetExceeded`."""
        return self._zero.remaining

    def mean(self, query: Query, *, bounds: tuple[Number, Number] | Bounds = (0, 1)) -> float:
        """The mean of a value for each row, clipped to `bounds`. A null or NaN is the low bound.

        `query` is an expression that `tirai.private` would take, or a function from a frame to a
        Series or array. Of a function, you promise that it treats each row alone and fails on none.
        """
        low, high = ends = check_bounds(bounds)
        self._zero.require_open()
        evaluate = _as_function(query, self._training.schema)
        trained = _sum_of_places(evaluate, self._training, ends) / self._training.height
        # Each holdout row adds its distance from the public training mean: at most _HOLDOUT_STEPS.
        gap = _held_sum(evaluate, self._holdout, ends) - round(trained) * self._holdout.height
        place = trained / _HOLDOUT_STEPS
        if self._zero.is_passed_by(abs(gap) - self._limit):
            place += self._noise.add_to_big_int(gap, next(self._seeds)) / self._span
        return low + (high - low) * max(0, min(place, 1))

    def __repr__(self) -> str:
        return f"ReusableHoldout({self.remaining} overfits left)"


def _as_function(query: Query, schema: pl.Schema) -> Evaluate:
    if isinstance(query, pl.Expr):
        step = computing({"value": from_polars(query, schema)})
        return lambda rows: step.apply(rows.lazy()).select("value").collect().to_series()
    if not callable(query):
        raise InvalidType(f"query must be an expression or a function, not {type(query).__name__}.")
    return query


def _sum_of_places(evaluate: Evaluate, rows: pl.DataFrame, bounds: tuple[float, float]) -> int:
    values = as_series("A query's result", evaluate(rows.clone()))
    require_numeric(values.name, values.dtype)
    if len(values) != rows.height:
        raise InvalidValue("A query must give one value for each row, not their mean.")
    return int(in_steps(values, bounds, _HOLDOUT_STEPS).sum())


def _held_sum(evaluate: Evaluate, rows: pl.DataFrame, bounds: tuple[float, float]) -> int:
    # Many models refuse an empty frame, and their errors quote cells.
    with contextlib.suppress(Exception):
        return 0 if rows.is_empty() else _sum_of_places(evaluate, rows, bounds)
    raise InvalidValue(
        "The query ran on training and failed on the holdout, which the guarantee does not cover. "
        "Make the function work on any row."
    )
