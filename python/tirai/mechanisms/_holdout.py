"""A holdout set that stays fresh under adaptive analysis (Thresholdout)."""

import contextlib
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_int, check_probability
from tirai._dp.domain import Bounds
from tirai._dp.inputs import Vector, as_series, check_bounds, in_steps, require_numeric
from tirai._dp.noise import Noise
from tirai._dp.parameters import check_epsilon
from tirai._dp.randomness import rng_seeds
from tirai._dp.rowwise import computing
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai.accounting import Budget, Charge
from tirai.mechanisms._private_frame import PrivateFrame
from tirai.mechanisms._sparse_vector import NoisyZero, Uncopyable

Query = pl.Expr | Callable[[pl.DataFrame], Vector]

# The steps from one bound to the other.
_STEPS = 2**24
_FOR_COUNT, _FOR_COMPARISONS, _FOR_ANSWERS = Fraction(1, 20), Fraction(12, 20), Fraction(7, 20)


class ReusableHoldout(Uncopyable):
    """Validates any number of means, each chosen after the last, without wearing out `holdout`.

    An answer is the mean on `training` if that is within about `tolerance` of the holdout's, as a
    share of the bounds. Otherwise the query has overfit, and the answer is the holdout's mean with
    noise. That can happen `max_overfits` times.

    All answers together are epsilon-DP for `holdout`, which is charged now. `training` is not
    protected: its means are given exactly.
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
        # The steps that the holdout's values span together, by a noisy count of them.
        self._span = _STEPS * max(for_count.add_to_big_int(self._holdout.height, next(seeds)), 1)
        self._limit = math.floor(tolerated * self._span)
        sensitivity = held.unit.max_rows * _STEPS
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
        trained = int(_places(evaluate, self._training, ends).sum()) / self._training.height
        # Each holdout row adds its distance from the public training mean: at most _STEPS.
        gap = _held_sum(evaluate, self._holdout, ends) - round(trained) * self._holdout.height
        place = trained / _STEPS
        if self._zero.is_passed_by(abs(gap) - self._limit):
            place += self._noise.add_to_big_int(gap, next(self._seeds)) / self._span
        return low + (high - low) * max(0, min(place, 1))

    def __repr__(self) -> str:
        return f"ReusableHoldout({self.remaining} overfits left)"


def _as_function(query: Query, schema: pl.Schema) -> Callable[[pl.DataFrame], Vector]:
    if isinstance(query, pl.Expr):
        step = computing([], {"value": query}, schema)
        return lambda rows: step.apply(rows.lazy()).select("value").collect().to_series()
    if not callable(query):
        raise InvalidType(f"query must be an expression or a function, not {type(query).__name__}.")
    return query


def _places(
    evaluate: Callable[[pl.DataFrame], Vector], rows: pl.DataFrame, bounds: tuple[float, float]
) -> NDArray[np.uint32]:
    values = as_series("A query's result", evaluate(rows.clone()))
    require_numeric(values.name, values.dtype)
    if len(values) != rows.height:
        raise InvalidValue("A query must give one value for each row, not their mean.")
    return in_steps(values, bounds, _STEPS)


def _held_sum(
    evaluate: Callable[[pl.DataFrame], Vector], rows: pl.DataFrame, bounds: tuple[float, float]
) -> int:
    # Many models refuse an empty frame, and their errors quote cells.
    with contextlib.suppress(Exception):
        return 0 if rows.is_empty() else int(_places(evaluate, rows, bounds).sum())
    raise InvalidValue(
        "The query ran on training and failed on the holdout, which the guarantee does not cover. "
        "Make the function work on any row."
    )
