"""The exponential mechanism, once or for the k best."""

import sys
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import Number, check_int
from tirai._dp.calibrate import check_sensitivity
from tirai._dp.inputs import Vector, as_series, check_flag, require_numeric
from tirai._dp.noise import Selection
from tirai._dp.parameters import check_epsilon
from tirai._dp.randomness import rng_seeds
from tirai.accounting import Budget, Charge, spend

_INTEGERS = np.iinfo(np.int64)


def exponential(
    scores: Vector,
    *,
    epsilon: Number,
    sensitivity: Number,
    monotonic: bool = False,
    budget: Budget | None = None,
    seed: int | None = None,
) -> int:
    """The position of a high score. The release is epsilon-DP.

    Its probability is exactly in proportion to `exp(epsilon * score / (2 * sensitivity))`. The
    candidates and their order are public, and `sensitivity` bounds the change of each score
    between neighbours. If all scores move the same way, as counts do, `monotonic=True` drops the 2.
    A null or NaN is the lowest score of its type.

    Args:
        scores: An array or a Series, with a score for each public candidate.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        sensitivity: The most that one unit can change each score.
        monotonic: Whether one unit moves all scores the same way.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        The position of the chosen candidate in `scores`.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> tirai.mechanisms.exponential(np.array([10, 900, 40]), epsilon=1, sensitivity=1)
        1
    """
    return top_k(
        scores,
        1,
        epsilon=epsilon,
        sensitivity=sensitivity,
        monotonic=monotonic,
        budget=budget,
        seed=seed,
    )[0]


def top_k(
    scores: Vector,
    k: int,
    *,
    epsilon: Number,
    sensitivity: Number,
    monotonic: bool = False,
    budget: Budget | None = None,
    seed: int | None = None,
) -> list[int]:
    """The positions of `k` high scores, best first. The whole list is epsilon-DP.

    Each is drawn as by `exponential`, with `epsilon / k`, from the candidates that are left.

    Args:
        scores: An array or a Series, with a score for each public candidate.
        k: How many candidates to choose.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        sensitivity: The most that one unit can change each score.
        monotonic: Whether one unit moves all scores the same way.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        Their positions in `scores`.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> tirai.mechanisms.top_k(np.array([10, 900, 400]), 2, epsilon=1, sensitivity=1)
        [1, 2]
    """
    cost = check_epsilon(epsilon)
    # How far the scores of two candidates can move against each other.
    apart = check_sensitivity(sensitivity) * (1 if check_flag("monotonic", monotonic) else 2)
    finite = _finite(as_series("scores", scores))
    if not len(finite):
        raise InvalidValue("There are no scores. Give one for each public candidate.")
    k = check_int("k", k, 1, len(finite))
    selection = Selection(apart, cost / (k * apart), rng_seeds(seed, budget))
    # A draw's privacy loss lies in a range of epsilon / k, which makes rho its square over 8.
    spend(budget, Charge(cost, Fraction(0), cost**2 / (8 * k)))
    with progress("Selecting"):
        return selection.rank(finite, k)


def _finite(scores: pl.Series) -> NDArray[Any]:
    """As 64-bit integers or floats. Clipping keeps their order and moves no two apart."""
    require_numeric("scores", scores.dtype)
    if scores.dtype.is_decimal():
        raise InvalidType("scores must be integers or floats, not Decimals. Cast them first.")
    if scores.dtype.is_float():
        most = sys.float_info.max
        return scores.cast(pl.Float64).fill_nan(None).fill_null(-most).clip(-most, most).to_numpy()
    if scores.dtype in (pl.UInt64, pl.UInt128, pl.Int128):
        scores = scores.clip(_INTEGERS.min if scores.dtype == pl.Int128 else 0, _INTEGERS.max)
    return scores.cast(pl.Int64).fill_null(_INTEGERS.min).to_numpy()
