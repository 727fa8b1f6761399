"""The Laplace and Gaussian mechanisms on numbers, arrays and Series."""

from collections.abc import Callable
from functools import partial
from numbers import Number as AnyNumber
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import InvalidType
from tirai._base.validate import Number, check_number
from tirai._dp.calibrate import Calibration, for_gaussian, for_laplace
from tirai._dp.randomness import rng_seeds
from tirai.accounting import Budget, spend

Values = TypeVar("Values", int, float, NDArray[Any], pl.Series)
# Takes how many values there are, and whether they are floats.
Calibrate = Callable[[int, bool], Calibration]

_LEAST, _GREATEST = -(2**63), 2**63 - 1
_PLAIN = (float, int)


def laplace(
    x: Values,
    *,
    epsilon: Number,
    sensitivity: Number,
    budget: Budget | None = None,
    seed: int | None = None,
) -> Values:
    """Adds Laplace noise to every value of `x`. The release is epsilon-DP.

    `sensitivity` bounds the L1 distance between the whole of `x` and what it would be on a
    neighbouring table. The type, shape, nulls, NaNs and infinities of `x` are taken as public and
    kept. Integers return as 64-bit integers, which saturate, and floats as 64-bit floats.

    Args:
        x: A number, a NumPy array or a Polars Series.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        sensitivity: The most that one unit can change all the values together, as the sum of the
            changes.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        The noisy values, in the same form as `x`.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> noisy = tirai.noise.laplace(np.array([12_000, 45_000]), epsilon=1, sensitivity=1)
        >>> noisy.round(-3).tolist()
        [12000, 45000]
    """
    return _release(x, laplace_for(epsilon, sensitivity), budget, seed)


def gaussian(
    x: Values,
    *,
    epsilon: Number,
    delta: Number,
    sensitivity: Number,
    budget: Budget | None = None,
    seed: int | None = None,
) -> Values:
    """Adds Gaussian noise to every value of `x`. The release is (epsilon, delta)-DP.

    `sensitivity` bounds the L2 distance between the whole of `x` and what it would be on a
    neighbouring table. Types are treated as by `laplace`.

    Args:
        x: A number, a NumPy array or a Polars Series.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        delta: Roughly, the chance that the guarantee fails. It must be above 0.
        sensitivity: The most that one unit can change all the values together, as the square root
            of the sum of the squared changes.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        The noisy values, in the same form as `x`.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> round(tirai.noise.gaussian(12_000, epsilon=1, delta=1e-9, sensitivity=1), -3)
        12000
    """
    return _release(x, gaussian_for(epsilon, delta, sensitivity), budget, seed)


def laplace_for(epsilon: Number, sensitivity: Number) -> Calibrate:
    if not (isinstance(epsilon, _PLAIN) and isinstance(sensitivity, _PLAIN)):
        _require_numbers(epsilon=epsilon, sensitivity=sensitivity)
    return partial(for_laplace, epsilon, sensitivity)


def gaussian_for(epsilon: Number, delta: Number, sensitivity: Number) -> Calibrate:
    _require_numbers(epsilon=epsilon, delta=delta, sensitivity=sensitivity)
    return partial(for_gaussian, epsilon, delta, sensitivity)


def _require_numbers(**arguments: object) -> None:
    """Calibration checks its arguments only when it is not cached, and needs them hashable."""
    for name, value in arguments.items():
        if not isinstance(value, _PLAIN):
            check_number(name, value)


def _release(x: Values, calibrate: Calibrate, budget: Budget | None, seed: int | None) -> Values:
    rng_seed = None if seed is None else next(rng_seeds(seed, budget))
    if isinstance(x, _PLAIN):
        noise = calibrate(1, isinstance(x, float))
        if budget is not None:
            spend(budget, noise.charge)
        if isinstance(x, float):
            return noise.add_to_float(x, rng_seed)  # type: ignore[return-value]
        # Clipping moves no two values apart.
        return noise.add_to_int(max(_LEAST, min(x, _GREATEST)), rng_seed)
    if isinstance(x, pl.Series):
        return add_to_series(x, calibrate, budget, rng_seed)
    if isinstance(x, np.generic):
        return cast(Values, _add_to_array(np.asarray(x), calibrate, budget, rng_seed).item())
    if isinstance(x, np.ma.MaskedArray):
        noisy = _add_to_array(x.filled(0), calibrate, budget, rng_seed)
        return np.ma.MaskedArray(noisy, np.ma.getmaskarray(x).copy())
    if isinstance(x, np.ndarray):
        return _add_to_array(x, calibrate, budget, rng_seed)
    hint = "an int or a float" if isinstance(x, AnyNumber) else "a NumPy array of a stated dtype"
    raise InvalidType(
        f"x must be a number, a NumPy array or a Polars Series, not {type(x).__name__}. "
        f"Convert it to {hint}."
    )


def _add_to_array(
    x: NDArray[Any], calibrate: Calibrate, budget: Budget | None, rng_seed: bytes | None
) -> NDArray[Any]:
    if x.dtype.kind not in "biuf" or x.dtype.itemsize > 8:
        raise _not_numeric(x.dtype)
    floats = x.dtype.kind == "f"
    if x.dtype.kind == "u":
        x = np.minimum(x, np.uint64(_GREATEST))
    with np.errstate(invalid="ignore"):
        flat = np.require(x, np.float64 if floats else np.int64, ["C", "A", "E"]).reshape(-1)
    noise = calibrate(max(x.size, 1), floats)
    spend(budget, noise.charge)
    add = noise.add_to_floats if floats else noise.add
    return add(flat, rng_seed).reshape(x.shape)


def add_to_series(
    x: pl.Series, calibrate: Calibrate, budget: Budget | None, rng_seed: bytes | None
) -> pl.Series:
    noisy_dtype(x.dtype)
    if x.dtype in (pl.Int128, pl.UInt128):
        x = x.clip(0 if x.dtype == pl.UInt128 else _LEAST, _GREATEST).cast(pl.Int64)
    elif x.dtype == pl.Boolean:
        x = x.cast(pl.UInt8)
    noisy = pl.Series(x.name, _add_to_array(x.fill_null(0).to_numpy(), calibrate, budget, rng_seed))
    return noisy.set(x.is_null(), None) if x.has_nulls() else noisy


def noisy_dtype(dtype: pl.DataType) -> pl.DataType:
    """The type of a column once it has noise. One that can take none is refused."""
    if dtype.is_float():
        return pl.Float64()
    if dtype.is_integer() or dtype == pl.Boolean:
        return pl.Int64()
    raise _not_numeric(dtype)


def _not_numeric(dtype: object) -> InvalidType:
    return InvalidType(
        f"Noise is added to integers and to floats of up to 64 bits, not to {dtype}. Cast it first."
    )
