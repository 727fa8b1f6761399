"""Rewrites numbers and dates from the spelling that the user declares to the plain one.

Each cell is rewritten on its own and none can raise, so tables that differ in one row still do.
"""

import datetime as dt
import re
import warnings
from collections.abc import Sequence
from functools import reduce
from itertools import permutations

import polars as pl

from tirai._errors import InvalidValue
from tirai._other_spellings import GROUP_MARKS, number_pattern

# Each of its parts could be taken for any other.
_SAMPLE = dt.datetime(2001, 2, 3, 4, 5, 6, tzinfo=dt.UTC)


def plain_numbers(cells: pl.Expr, decimal: str, thousands: str | None) -> pl.Expr:
    number = f"^{number_pattern(decimal, thousands)}$"
    plain = cells.str.replace_all(GROUP_MARKS[thousands], "") if thousands else cells
    plain = plain.str.replace(decimal, ".", literal=True)
    return pl.when(cells.str.contains(number)).then(plain).otherwise(cells)


def plain_dates(cells: pl.Expr, formats: Sequence[str]) -> pl.Expr:
    return reduce(pl.Expr.fill_null, [*(_as_iso(cells, shape) for shape in formats), cells])


def _as_iso(cells: pl.Expr, shape: str) -> pl.Expr:
    found = cells.str.to_datetime(shape, time_unit="us", strict=False)
    plain = "%Y-%m-%d"
    if re.search("%-?[HIklTRX]", shape):
        plain += "T%H:%M:%S%.f" + ("Z" if re.search("%[:#]*z", shape) else "")
    # %Y would take the 24 of 1/2/24 for a year of the first century.
    return pl.when(found.dt.year() >= 1000).then(found.dt.strftime(plain))


def has_short_year(shape: str) -> bool:
    """Whether the format leaves out the century, as %y, %D and %x do."""
    apart = pl.Series([_SAMPLE, _SAMPLE.replace(year=_SAMPLE.year - 400)])
    return apart.dt.strftime(shape.replace("%#z", "%z")).n_unique() == 1


def check_date_formats(formats: Sequence[str]) -> None:
    for shape in formats:
        try:
            read = _read_back(shape, shape)
        except pl.exceptions.PolarsError:
            read = None
        if not read or not _SAMPLE.isoformat().startswith(read[:13]):
            raise InvalidValue(
                f"--date-format needs a year, a month and a day, as in '%d/%m/%Y', not {shape!r}."
            )
        if "%y" in shape:
            warnings.warn(
                "%y reads the years 00 to 69 as 2000 to 2069, which is wrong for most birth dates.",
                stacklevel=2,
            )
    for shape, other in permutations(formats, 2):
        if (read := _read_back(shape, other)) and not read.startswith(str(_SAMPLE.date())):
            raise InvalidValue(f"{shape!r} and {other!r} read one text as two days. Pass only one.")


def _read_back(written: str, read: str) -> str | None:
    spelt = pl.Series([_SAMPLE]).dt.strftime(written.replace("%#z", "%z"))
    found: str | None = pl.select(_as_iso(pl.lit(spelt), read)).item()
    return found
