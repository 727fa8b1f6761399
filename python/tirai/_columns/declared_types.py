"""Gives a column of text the type of its declared bounds or categories.

Each cell is read on its own and none can raise, so tables that differ in one row still do.
"""

import datetime as dt
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl

from tirai._columns.diagnose import matches
from tirai._columns.text import is_text, parse, to_text
from tirai._columns.time_units import TICKS_PER_SECOND

# Up to this share of a column's filled cells may be unreadable, and are then taken for nulls.
SMALL_SHARE = 0.02
# The chance at which the margin of `unreadable_share` is to be taken.
FALSE_ALARM = 1e-9

# Polars alone would take the 31 of 31-01-20 for the year.
_DAY = r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"


class Typed(NamedTuple):
    """A column, and which of its cells were neither null nor blank, yet not of its type."""

    cells: pl.Series
    unreadable: pl.Series


def as_declared(cells: pl.Series, values: Sequence[Any], *, bounds: bool) -> Typed:
    """Reads `cells` as the type of the declared `values`, which are categories or two `bounds`.

    Numbers between whole bounds keep their fractions. Cells that are not text keep their type,
    except that they are spelled out for categories of text. Among days, a timestamp is its day.
    """
    dtype = declared_type(values)
    if is_text(dtype):
        cells = as_listed(to_text(cells), pl.Series(values, dtype=pl.String, strict=False))
    elif dtype == pl.Date and isinstance(cells.dtype, pl.Datetime) and not bounds:
        cells = _midnights(cells, cells.dtype)
    elif is_text(cells.dtype) and dtype != pl.Null:
        return read_as(cells, pl.Float64() if bounds and dtype.is_integer() else dtype)
    return Typed(cells, pl.repeat(False, len(cells), eager=True).alias(cells.name))


def as_listed(text: pl.Series, categories: pl.Series) -> pl.Series:
    """Gives a cell the spelling of the one category that it differs from only as files do.

    That is in case, spacing, Unicode form, or the zeros around a whole number. Categories that
    differ from each other in just that way take only the cells that spell them exactly.
    """
    categories = categories.drop_nulls().unique()
    others = text.filter(~text.is_in(categories.implode())).unique()
    if others.is_empty():
        return text
    keys = _folded(categories)
    keys, categories = keys.filter(alone := keys.is_unique()), categories.filter(alone)
    meant = _folded(others).replace_strict(keys, categories, default=None, return_dtype=pl.String)
    if not meant.count():
        return text
    return text.replace(others.filter(meant.is_not_null()), meant.drop_nulls())


def may_be_thousands(text: pl.Series, numbers: pl.Series, most: float) -> pl.Series:
    """The cells such as 1.234 whose `numbers`, taken for thousands, would be at most `most`."""
    small = numbers.abs().is_between(1, most / 1000).fill_null(False)
    if not small.any():
        return small
    return small & matches(text, r"\s*[-+]?[1-9][0-9]{0,2}\.[0-9]{3}\s*").fill_null(False)


def declared_type(values: Sequence[Any]) -> pl.DataType:
    """The type that holds all the declared `values`. It is Null if there are none."""
    given = [value for value in values if value is not None]
    if not all(isinstance(value, int | float | dt.date | dt.time) for value in given):
        return pl.String()
    return pl.Series(given, strict=False).dtype


def read_as(text: pl.Series, dtype: pl.DataType, *, rounding: bool = False) -> Typed:
    """Reads text as `dtype`, in any plain spelling. A blank or unreadable cell becomes null.

    3.0 is an integer, and with `rounding` so is 3.4. As a date, a timestamp is the day that it
    spells. As a timestamp, a date is its midnight, and one with a zone is moved to UTC.
    """
    text = text.cast(pl.String)
    plain = _iso_only(text) if dtype in (pl.Date, pl.Datetime) else text
    cells = parse(plain, dtype)
    failed = cells.is_null() & text.is_not_null()
    if failed.any():
        text = text.str.strip_chars()
        cells = _filled(cells, text, lambda rest: _read_loosely(rest, dtype, rounding))
        failed = cells.is_null() & text.ne("").fill_null(False)
    return Typed(cells.alias(text.name), failed.alias(text.name))


def unreadable_share(unreadable: float, readable: float, margin: float) -> float | None:
    """The share of filled cells that are unreadable, or `None` unless it is clearly not small.

    Both counts are noisy. `margin` is what the noise of the first passes with the chance
    `FALSE_ALARM`, plus the rows of one person. So a clean column passes at any size and epsilon.
    """
    filled = unreadable + max(readable, 0)
    return unreadable / filled if unreadable > margin + SMALL_SHARE * max(filled, 0) else None


def _folded(text: pl.Series) -> pl.Series:
    words = text.str.normalize("NFC").str.to_lowercase().str.replace_all(r"\s+", " ")
    return words.str.strip_chars().str.replace(r"^0*([0-9]+?)(\.0)?$", "${1}")


def _midnights(times: pl.Series, dtype: pl.Datetime) -> pl.Series:
    """In UTC, if they have a zone. It works on integers, where no time can raise."""
    day = 86_400 * TICKS_PER_SECOND[dtype.time_unit]
    return (times.to_physical() // day * day).cast(dtype)


def _iso_only(text: pl.Series) -> pl.Series:
    iso = text.str.contains(f"^{_DAY}").fill_null(True)
    return text if iso.all() else text.set(~iso, None)


def _filled(cells: pl.Series, text: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`cells`, with each null replaced by what `read` makes of its text."""
    rest = text.zip_with(cells.is_null(), text.clear(len(text)))
    return cells.fill_null(read(rest)) if rest.count() else cells


def _read_loosely(text: pl.Series, dtype: pl.DataType, rounding: bool) -> pl.Series:
    if dtype.is_integer():
        numbers = parse(text, pl.Float64())
        nearest = numbers.round()
        if not rounding:
            nearest = nearest.set(nearest.ne(numbers).fill_null(False), None)
        return parse(text, dtype).fill_null(nearest.cast(dtype, strict=False))
    if dtype == pl.Date:
        return parse(text.str.extract(f"^({_DAY})(?:[T ]|$)"), dtype)
    if isinstance(dtype, pl.Datetime):
        text = _iso_only(text)
        zoned = parse(text, pl.Datetime(dtype.time_unit, "UTC"))
        naive = pl.Datetime(dtype.time_unit)
        return _filled(zoned.cast(naive), text, lambda rest: parse(rest, naive)).cast(dtype)
    if dtype == pl.Time:
        return parse(text.str.replace(r"^([0-9]{1,2}:[0-9]{2})$", "${1}:00"), dtype)
    return parse(text, dtype)
