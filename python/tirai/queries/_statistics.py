"""What a query can ask for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_number
from tirai._dp.bounds import Range
from tirai._dp.domain import Bounds

Values = str | pl.Expr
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
    # What a query is to compute as `_column`, unless it is a column already.
    _expression: pl.Expr | None = field(default=None, compare=False)
    # Whether a quantile is interpolated between two values, as SQL's median is.
    _between: bool = False
    # Whether it only serves to tell that a group is empty, and so needs little of the budget.
    _incidental: bool = False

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
        parts += ["between"] * self._between + ["incidental"] * self._incidental
        if self._kind == "histogram":
            parts.append(f"edges={list(self._edges)}")
        elif self._reads_a_column() and self._kind != "distinct":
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


def count_distinct(column: Values) -> Statistic:
    """The number of distinct values, as `{column}_distinct`. Nulls are left out.

    Each person brings at most `max_rows` of their own distinct values to a group.

    Args:
        column: A column of any flat type by name, or an expression that looks at one row at a time.

    Returns:
        A statistic for `agg`.

    Examples:
        >>> table = tirai.private(pl.DataFrame({"page": np.arange(3000) % 1000}), tirai.Budget(1))
        >>> round(table.agg(tirai.count_distinct("page"), epsilon=1)["page_distinct"].item(), -2)
        1000
    """
    return _of("distinct", column)


def sum(column: Values, *, bounds: Declared) -> Statistic:
    """The sum of `column`, as `{column}_sum`. Nulls and NaNs are left out.

    Args:
        column: A column of numbers by name, or an expression that looks at one row at a time.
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


def mean(column: Values, *, bounds: Declared) -> Statistic:
    """The mean of `column`, as `{column}_mean`. Nulls and NaNs are left out.

    Args:
        column: A column of numbers by name, or an expression that looks at one row at a time.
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


def variance(column: Values, *, bounds: Declared) -> Statistic:
    """The mean squared distance from the mean, as `{column}_variance`.

    Args:
        column: A column of numbers by name, or an expression that looks at one row at a time.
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


def quantile(column: Values, q: Number, *, bounds: Declared) -> Statistic:
    """The least value that a share `q` of the values do not pass, as `{column}_p90` for 0.9.

    All quantiles of one column and `bounds` in a query cost as much as one.

    Args:
        column: A column of numbers by name, or an expression that looks at one row at a time.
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
    found = replace(_bounded("quantile", column, bounds), _q=float(share))
    return found.alias(f"{found._column}_p{_short(float(100 * share))}")


def median(column: Values, *, bounds: Declared) -> Statistic:
    """The `quantile` at one half, as `{column}_median`.

    Args:
        column: A column of numbers by name, or an expression that looks at one row at a time.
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
    found = quantile(column, 0.5, bounds=bounds)
    return found.alias(f"{found._column}_median")


def histogram(column: Values, edges: Iterable[Number]) -> Statistic:
    """The values between each two successive public `edges`, as columns like `age_18_to_65`.

    A bin holds its low edge, and the last holds its high edge too. An edge may be infinite.

    Args:
        column: A column of numbers by name, or an expression that looks at one row at a time.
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
    found = _of("histogram", column)
    return replace(found, _name=found._column, _edges=points)


def _bounded(kind: str, column: Values, bounds: object) -> Statistic:
    return replace(_of(kind, column), _bounds=check_range(bounds))


def _of(kind: str, column: Values) -> Statistic:
    if not isinstance(column, pl.Expr):
        return Statistic(kind, f"{column}_{kind}", _text("column", column))
    name = column.meta.output_name(raise_if_undetermined=False) or ""
    expression = None if column.meta.is_column() else column
    return Statistic(kind, f"{name}_{kind}", name, _expression=expression)


def check_range(bounds: object) -> Range | None:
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
        raise InvalidType(f"{role} must be a string, not {type(value).__name__}.")
    if any("\ud800" <= character <= "\udfff" for character in value):
        raise InvalidValue(f"{role} must be valid Unicode, unlike {value!r}.")
    return value


def _short(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")
