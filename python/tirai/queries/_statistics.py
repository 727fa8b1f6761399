"""What a query can ask for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_number
from tirai._dp.domain import Bounds

Range = tuple[float, float]
Declared = tuple[Number, Number] | Bounds | Literal["auto"]

_MOST_BINS = 1000


@dataclass(frozen=True)
class Statistic:
    """One answer for each group. Made by `tirai.count`, `tirai.mean` and their like."""

    _kind: str
    _name: str
    _column: str = ""
    _bounds: Range | None = None  # None where they are estimated.
    _q: float = 0.5
    _edges: tuple[float, ...] = ()

    def alias(self, name: str) -> "Statistic":
        """The same statistic under another column name."""
        return replace(self, _name=_text("name", name))

    def _reads_a_column(self) -> bool:
        return self._kind not in ("count", "people")

    def _outputs(self) -> list[str]:
        if self._kind != "histogram":
            return [self._name]
        return [f"{self._name}_{_short(a)}_to_{_short(b)}" for a, b in pairwise(self._edges)]

    def __repr__(self) -> str:
        parts = [repr(self._column)] * self._reads_a_column()
        parts += [repr(self._q)] * (self._kind == "quantile")
        if self._kind == "histogram":
            parts.append(f"edges={list(self._edges)}")
        elif parts:
            parts.append(f"bounds={self._bounds or 'auto'!r}")
        return f"{self._kind}({', '.join(parts)}).alias({self._name!r})"


def count() -> Statistic:
    """The number of rows, as the column `count`.

    Returns:
        A statistic for `agg`.

    Examples:
        >>> table = tirai.private(pl.DataFrame({"age": range(1000)}), tirai.Budget(1))
        >>> table.agg(tirai.count(), epsilon=1).columns
        ['count', 'count_low', 'count_high']
    """
    return Statistic("count", "count")


def count_people() -> Statistic:
    """The number of distinct people, as the column `people`. Needs `person=`.

    Returns:
        A statistic for `agg`.

    Examples:
        >>> visits = pl.DataFrame({"patient": np.arange(3000) % 1000})
        >>> table = tirai.private(visits, tirai.Budget(1), person="patient", max_rows=3)
        >>> round(table.agg(tirai.count_people(), epsilon=1)["people"].item(), -2)
        1000
    """
    return Statistic("people", "people")


def sum(column: str, *, bounds: Declared) -> Statistic:
    """The sum of `column`, as `{column}_sum`. Nulls and NaNs are left out.

    Args:
        column: The name of a column of numbers.
        bounds: A public `(low, high)`, to which values are clamped, or "auto" to estimate one with
            part of epsilon.

    Returns:
        A statistic for `agg`.

    Raises:
        InvalidValue: The bounds do not go from low to high.

    Examples:
        >>> rows = pl.DataFrame({"x": [2, 4, 4, 4, 6] * 20_000})
        >>> table = tirai.private(rows, tirai.Budget(1))
        >>> answer = table.agg(tirai.sum("x", bounds=(0, 10)), epsilon=1)
        >>> round(answer["x_sum"].item(), -4)
        400000.0
    """
    return _bounded("sum", column, bounds)


def mean(column: str, *, bounds: Declared) -> Statistic:
    """The mean of `column`, as `{column}_mean`. Nulls and NaNs are left out.

    Args:
        column: The name of a column of numbers.
        bounds: A public `(low, high)`, to which values are clamped, or "auto" to estimate one with
            part of epsilon.

    Returns:
        A statistic for `agg`.

    Raises:
        InvalidValue: The bounds do not go from low to high.

    Examples:
        >>> rows = pl.DataFrame({"x": [2, 4, 4, 4, 6] * 20_000})
        >>> table = tirai.private(rows, tirai.Budget(1))
        >>> answer = table.agg(tirai.mean("x", bounds=(0, 10)), epsilon=1)
        >>> round(answer["x_mean"].item())
        4
    """
    return _bounded("mean", column, bounds)


def variance(column: str, *, bounds: Declared) -> Statistic:
    """The mean squared distance from the mean, as `{column}_variance`.

    Args:
        column: The name of a column of numbers.
        bounds: A public `(low, high)`, to which values are clamped, or "auto" to estimate one with
            part of epsilon.

    Returns:
        A statistic for `agg`.

    Raises:
        InvalidValue: The bounds do not go from low to high.

    Examples:
        >>> rows = pl.DataFrame({"x": [2, 4, 4, 4, 6] * 20_000})
        >>> table = tirai.private(rows, tirai.Budget(1))
        >>> answer = table.agg(tirai.variance("x", bounds=(0, 10)), epsilon=1)
        >>> round(answer["x_variance"].item())
        2
    """
    return _bounded("variance", column, bounds)


def quantile(column: str, q: Number, *, bounds: Declared) -> Statistic:
    """The least value that a share `q` of the values do not pass, as `{column}_p90` for 0.9.

    All quantiles of one column and `bounds` in a query cost as much as one.

    Args:
        column: The name of a column of numbers.
        q: The share, from 0 to 1.
        bounds: A public `(low, high)`, to which values are clamped, or "auto" to estimate one with
            part of epsilon.

    Returns:
        A statistic for `agg`.

    Raises:
        InvalidValue: The bounds do not go from low to high.

    Examples:
        >>> rows = pl.DataFrame({"x": [2, 4, 4, 4, 6] * 20_000})
        >>> table = tirai.private(rows, tirai.Budget(1))
        >>> answer = table.agg(tirai.quantile("x", 0.9, bounds=(0, 10)), epsilon=1)
        >>> round(answer["x_p90"].item())
        6
    """
    if not 0 < (share := check_number("q", q)) < 1:
        raise InvalidValue(f"q must be greater than 0 and less than 1, not {q}.")
    name = f"{column}_p{_short(float(100 * share))}"
    return replace(_bounded("quantile", column, bounds), _q=float(share), _name=name)


def median(column: str, *, bounds: Declared) -> Statistic:
    """The `quantile` at one half, as `{column}_median`.

    Args:
        column: The name of a column of numbers.
        bounds: A public `(low, high)`, to which values are clamped, or "auto" to estimate one with
            part of epsilon.

    Returns:
        A statistic for `agg`.

    Raises:
        InvalidValue: The bounds do not go from low to high.

    Examples:
        >>> rows = pl.DataFrame({"x": [2, 4, 4, 4, 6] * 20_000})
        >>> table = tirai.private(rows, tirai.Budget(1))
        >>> answer = table.agg(tirai.median("x", bounds=(0, 10)), epsilon=1)
        >>> round(answer["x_median"].item())
        4
    """
    return quantile(column, 0.5, bounds=bounds).alias(f"{column}_median")


def histogram(column: str, edges: Iterable[Number]) -> Statistic:
    """The values between each two successive public `edges`, as columns like `age_18_to_65`.

    A bin holds its low edge, and the last holds its high edge too. An edge may be infinite.

    Args:
        column: The name of a column of numbers.
        edges: The ends of the bins, in rising order. They must not come from the private rows.

    Returns:
        A statistic for `agg`.

    Raises:
        InvalidValue: The edges do not rise, or there are more than 1,000 bins.

    Examples:
        >>> table = tirai.private(pl.DataFrame({"age": range(90)}), tirai.Budget(1))
        >>> table.agg(tirai.histogram("age", [0, 18, 65]), epsilon=1).columns[:2]
        ['age_0_to_18', 'age_18_to_65']
    """
    if not isinstance(edges, Iterable) or isinstance(edges, str):
        raise InvalidType(f"edges must be a list of numbers, not {type(edges).__name__}.")
    points = tuple(
        float(e if e in (-math.inf, math.inf) else check_number("An edge", e)) for e in edges
    )
    if not 2 <= len(points) <= _MOST_BINS + 1 or any(a >= b for a, b in pairwise(points)):
        raise InvalidValue(f"edges must ascend, and make 1 to {_MOST_BINS:,} bins.")
    return Statistic("histogram", column, _text("column", column), _edges=points)


def _bounded(kind: str, column: str, bounds: object) -> Statistic:
    return Statistic(kind, f"{column}_{kind}", _text("column", column), _range(bounds))


def _range(bounds: object) -> Range | None:
    if isinstance(bounds, str) and bounds == "auto":
        return None
    if isinstance(bounds, Bounds):
        bounds = bounds.low, bounds.high
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise InvalidType(
            'bounds must be a public (low, high), or "auto" to estimate one. Do not take them '
            "from the table's own least and greatest values."
        )
    low, high = (float(check_number("A bound", end)) for end in bounds)
    # So that the square of the width is a float too.
    if not (high - low >= 1e-100 and max(-low, high) <= 1e100):
        raise InvalidValue(f"bounds must ascend and lie within ±1e100, unlike {low:g}, {high:g}.")
    return low, high


def _text(role: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidType(
            f"{role} must be a string, not {type(value).__name__}. Make a column from an "
            "expression with with_columns."
        )
    if any("\ud800" <= character <= "\udfff" for character in value):
        raise InvalidValue(f"{role} must be valid Unicode, unlike {value!r}.")
    return value


def _short(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")
