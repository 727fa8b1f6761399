"""Local differential privacy: each answer is randomized on its own, before anyone collects it."""

import decimal
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import Number
from tirai._dp.inputs import Vector, as_list, as_series, categories_of, positions
from tirai._dp.parameters import check_epsilon
from tirai._dp.randomness import rng_seeds
from tirai._dp.recording import record
from tirai.accounting import Budget, Charge, spend

Values = TypeVar("Values", NDArray[Any], pl.Series)

# A coin's chance is a whole number of these parts.
PARTS = 2**64
# There is a report for every row, so a budget for adding or removing rows must refuse them.
_UNIT = "answer"
_MOST_CATEGORIES, _MOST_BITS = 2**20, 2**32


class _Protocol:
    """A report supports the true category with chance `_own`, and any other with `_other`."""

    _mechanism: str
    _own: Fraction
    _other: Fraction

    def __init__(self, categories: Iterable[Any], epsilon: Number) -> None:
        self._epsilon = check_epsilon(epsilon)
        self._categories = as_list("categories", categories)
        if not 2 <= len(self._categories) <= _MOST_CATEGORIES:
            raise InvalidValue(
                f"Give 2 to {_MOST_CATEGORIES:,} categories, not {len(self._categories):,}."
            )
        dtype = pl.Series(self._categories, strict=False).dtype
        self._labels = categories_of("category", self._categories, dtype)

    def _listed(self, given: Vector, values: pl.Series) -> pl.Series:
        listed = categories_of(values.name, self._categories, values.dtype)
        if isinstance(given, np.ndarray) and listed.has_nulls():
            raise InvalidType("A NumPy array cannot hold the category None. Use a Polars Series.")
        return listed

    def _record(self, drawn: NDArray[Any], answers: pl.Series) -> NDArray[Any]:
        chances = {"own": self._own, "categories": len(self._categories)}
        return record(drawn, self._mechanism, Fraction(1), self._other, answers, **chances)

    def _estimates(self, support: NDArray[Any], reports: int) -> pl.DataFrame:
        own, other, gap = float(self._own), float(self._other), float(self._own - self._other)
        counts = (support - reports * other) / gap
        likely = np.clip(counts, 0, reports)
        variance = likely * own * (1 - own) + (reports - likely) * other * (1 - other)
        return self._labels.to_frame().with_columns(
            count=pl.Series(counts), standard_error=pl.Series(np.sqrt(variance) / gap)
        )

    def __repr__(self) -> str:
        size, epsilon = len(self._categories), float(self._epsilon)
        return f"{type(self).__name__}({size:,} categories, epsilon={epsilon:g})"


class RandomizedResponse(_Protocol):
    """Reports an answer as it is, or now and then a category at random. By default, yes or no.

    Each report is epsilon-DP for any change of its answer. How many reports there are is public.

    Args:
        categories: The possible answers. List `None` to count nulls.
        epsilon: The privacy loss of each report.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> survey = tirai.mechanisms.RandomizedResponse(epsilon=2)
        >>> reports = survey.randomize(pl.Series([True, True, True, False] * 2500))
        >>> survey.estimate(reports)["count"].arg_max()
        1
    """

    _mechanism = "randomized_response"

    def __init__(self, categories: Iterable[Any] = (False, True), *, epsilon: Number) -> None:
        super().__init__(categories, epsilon)
        size = len(self._categories)
        self._parts_each = _parts_each(self._epsilon, size)
        self._other = Fraction(self._parts_each, PARTS)
        self._own = 1 - (size - 1) * self._other

    def randomize(
        self, values: Values, *, budget: Budget | None = None, seed: int | None = None
    ) -> Values:
        """A report for each value. One that is no category is reported as a random one."""
        answers = as_series("values", values)
        listed, rng_seed = self._listed(values, answers), next(rng_seeds(seed, budget))
        spend(budget, Charge.pure(self._epsilon), _UNIT)

        if answers.dtype == pl.Boolean and not (listed.has_nulls() or answers.has_nulls()):
            flips = _core.Sampler.coins(len(answers), self._parts_each, rng_seed)
            flips = self._record(flips, answers)
            if isinstance(values, pl.Series):
                # In one chunk, as below: the layout must not show whether an answer was null.
                return pl.Series(values.name, flips ^ values.to_numpy())
            flips ^= values
            return flips
        codes = positions(answers, listed)
        _core.Sampler.redraw(codes, len(listed), len(listed) * self._parts_each, rng_seed)
        codes = self._record(codes, answers)
        if isinstance(values, pl.Series):
            return listed.gather(codes).alias(values.name)
        dtype = None if listed.dtype == pl.String else values.dtype
        return np.array(listed.to_list(), dtype).take(codes)

    def estimate(self, reports: Vector) -> pl.DataFrame:
        """For each `category`, an unbiased `count` of the answers, and its `standard_error`."""
        series = as_series("reports", reports)
        listed = self._listed(reports, series)
        support = np.bincount(positions(series, listed), minlength=len(listed))
        if len(support) > len(listed):
            raise InvalidValue("Some reports are not among the categories. Filter those out.")
        return self._estimates(support, len(series))


class UnaryEncoding(_Protocol):
    """Reports a noisy bit for each category. Its error does not grow with their number.

    The answer's own bit is a fair coin, and each other is set with chance 1 / (e^epsilon + 1).
    Each report is epsilon-DP for any change of its answer. How many reports there are is public.

    Args:
        categories: The possible answers. List `None` to count nulls.
        epsilon: The privacy loss of each report.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> survey = tirai.mechanisms.UnaryEncoding(range(50), epsilon=2)
        >>> survey.estimate(survey.randomize(np.full(1000, 7)))["count"].arg_max()
        7
    """

    _mechanism = "unary_encoding"

    def __init__(self, categories: Iterable[Any], *, epsilon: Number) -> None:
        super().__init__(categories, epsilon)
        self._parts_each = _parts_each(self._epsilon, 2)
        self._own, self._other = Fraction(1, 2), Fraction(self._parts_each, PARTS)

    def randomize(
        self, values: Values, *, budget: Budget | None = None, seed: int | None = None
    ) -> Values:
        """A row of Booleans for each value. One that is no category has no bit of its own."""
        answers = as_series("values", values)
        listed, seeds = self._listed(values, answers), rng_seeds(seed, budget)
        rows, size = len(answers), len(listed)
        if rows * size > _MOST_BITS:
            raise InvalidValue(f"Randomize at most {_MOST_BITS // size:,} values in one call.")
        spend(budget, Charge.pure(self._epsilon), _UNIT)

        with progress("Randomizing"):
            bits = _core.Sampler.coins(rows * size, self._parts_each, next(seeds))
            codes = positions(answers, listed)
            known = codes < size
            own = (np.arange(0, rows * size, size) + codes)[known]
            bits[own] = _core.Sampler.coins(rows, PARTS // 2, next(seeds))[known]
        bits = self._record(bits, answers)
        if isinstance(values, pl.Series):
            return pl.Series(values.name, bits).reshape((rows, size))
        return bits.reshape(rows, size)

    def estimate(self, reports: Vector) -> pl.DataFrame:
        """For each `category`, an unbiased `count` of the answers, and its `standard_error`."""
        size = len(self._categories)
        bits = reports.to_numpy() if isinstance(reports, pl.Series) else reports
        if not isinstance(bits, np.ndarray) or bits.dtype != bool or bits.shape[1:] != (size,):
            raise InvalidType(f"Each report must be {size} Booleans, as randomize gives them.")
        return self._estimates(bits.sum(axis=0), len(bits))


def _parts_each(epsilon: Fraction, size: int) -> int:
    """The chance 1 / (e^epsilon + size - 1) of each false report, in parts and rounded up."""
    context = decimal.Context(prec=60, rounding=decimal.ROUND_FLOOR)
    # Past 50 the chance is one part. `exp` is correctly rounded, so the number before is below it.
    exponent = min(epsilon, Fraction(50))
    power = context.exp(context.divide(exponent.numerator, exponent.denominator))
    parts = math.ceil(PARTS / (Fraction(context.next_minus(power)) + size - 1))
    if parts * size >= PARTS:
        raise InvalidValue(f"Among {size:,} categories, this epsilon tells nothing. Raise it.")
    return parts
