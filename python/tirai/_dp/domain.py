"""The public domain of a column: the bounds or categories that a user declares."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.redaction import POLARS_ERRORS

MOST_CATEGORIES = 30_000


@dataclass(frozen=True)
class Bounds:
    """The public range of a column of numbers, dates or times. Both ends are included.

    Private values outside it are clipped to it, silently.
    """

    low: Any
    high: Any

    def __post_init__(self) -> None:
        try:
            ascending = bool(self.low <= self.high)
        except TypeError:
            raise InvalidType(f"{self} needs two numbers, or two dates or times.") from None
        if not ascending:
            raise InvalidValue(f"{self} needs a low end that is at most its high end.")


def stored_dtype(dtype: pl.DataType) -> pl.DataType:
    """The type that published values are kept in. A Categorical's dictionary is private."""
    return pl.String() if isinstance(dtype, pl.Categorical) else dtype


def typed_values(name: str, values: Iterable[Any], dtype: pl.DataType) -> pl.Series:
    """Declared values as a Series of their column's type, which must hold each one as it is."""
    listed = values.to_list() if isinstance(values, pl.Series) else list(values)
    listed = [value.item() if hasattr(value, "item") else value for value in listed]
    series = pl.Series(dtype=stored_dtype(dtype))
    try:
        given = values if isinstance(values, pl.Series) else pl.Series(listed, strict=False)
        series = given.cast(stored_dtype(dtype))
        same = dtype.is_float() or all(_same(a, b) for a, b in zip(series, listed, strict=True))
    except (TypeError, ValueError, OverflowError, *POLARS_ERRORS):
        same = False
    if not same or series.null_count() != sum(value is None for value in listed):
        raise InvalidType(
            f"Column {name!r} has the type {dtype}, which cannot hold what is declared for it. "
            "Declare values of that type, or cast the column."
        )
    return series


def _same(held: Any, given: Any) -> bool:
    return bool(held == given) or (isinstance(given, float) and float(held) == given)
