"""Rewrites numbers and dates from the spelling that the user declares to the plain one.

Each cell is rewritten on its own and no rewriting can raise, so tables that differ in one row
still do. The checks for a spelling that is left open are apart, and not for DP.
"""

import datetime as dt
import re
from collections.abc import Sequence
from functools import reduce
from itertools import permutations

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.wording import option, option_name
from tirai._columns.diagnose import GROUP_MARKS, matches, number_pattern, refuse
from tirai._columns.headings import TERMS, read_heading

# Each of its parts could be taken for any other.
_SAMPLE = dt.datetime(2001, 2, 3, 4, 5, 6, tzinfo=dt.UTC)
CENTURY_HINT = f"Give the earliest year that they can mean, such as {option(first_year=1930)}."


def plain_numbers(cells: pl.Expr, decimal: str, thousands: str | None) -> pl.Expr:
    number = f"^{number_pattern(decimal, thousands)}$"
    plain = cells.str.replace_all(GROUP_MARKS[thousands], "") if thousands else cells
    plain = plain.str.replace(decimal, ".", literal=True)
    return pl.when(cells.str.contains(number)).then(plain).otherwise(cells)


def plain_dates(cells: pl.Expr, formats: Sequence[str], first_year: int | None) -> pl.Expr:
    """Two-digit years lie in the hundred years from `first_year`, or else from 1970."""
    spelled = (_as_iso(cells, s, first_year if has_short_year(s) else None) for s in formats)
    return reduce(pl.Expr.fill_null, [*spelled, cells])


def _as_iso(cells: pl.Expr, shape: str, first_year: int | None = None) -> pl.Expr:
    found = _instants(cells, shape)
    plain = "-%m-%d"
    if re.search("%-?[HIklTRX]", shape):
        plain += "T%H:%M:%S%.f" + ("Z" if re.search("%[:#]*z", shape) else "")
    if first_year is None:
        return found.dt.strftime("%Y" + plain)
    year = first_year + (found.dt.year() - first_year) % 100
    return year.cast(pl.String) + found.dt.strftime(plain)


def _instants(cells: pl.Expr, shape: str) -> pl.Expr:
    found = cells.str.to_datetime(shape, time_unit="us", strict=False)
    # %Y would take the 24 of 1/2/24 for a year of the first century.
    return pl.when(found.dt.year() >= 1000).then(found)


def require_one_century(cells: pl.Series, formats: Sequence[str]) -> None:
    """Refuses two-digit years that may be of another century than the one from 1970.

    Unlike the rewriting, this depends on the cells, so no DP call may use it.
    """
    dates = [_instants(pl.nth(0), shape).dt.date() for shape in formats if has_short_year(shape)]
    latest = cells.unique().to_frame().select(pl.max_horizontal(dates).max()).item()
    if latest is None:
        return
    births = TERMS["birth_date"]
    if latest > dt.date.today():
        doubt = "some would be in the future"
    elif latest.year >= 2000 and read_heading(cells.name).terms & (births.sure | births.likely):
        doubt = "a child's birth may be a centenarian's"
    else:
        return
    raise InvalidValue(
        f"Column {cells.name!r} has two-digit years, and as 1970 to 2069 {doubt}. {CENTURY_HINT}"
    )


def refuse_unclear_points(cells: pl.Series) -> None:
    """Refuses numbers whose every point may stand between thousands. It depends on the cells."""
    pointed = cells.filter(cells.str.contains(r"^[-+]?\d*\.[\d.]+$"))
    if len(pointed) and matches(pointed, r"[-+]?[1-9]\d{0,2}(\.\d{3})+").all():
        refuse(
            cells,
            "is in a file with semicolons or decimal commas, where 1.234 may mean 1234",
            {"decimal": "."},
            {"decimal": ",", "thousands": "."},
        )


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
                f"{option_name('date_format')} needs a year, a month and a day, as in '%d/%m/%Y', "
                f"not {shape!r}."
            )
    for shape, other in permutations(formats, 2):
        if (read := _read_back(shape, other)) and not read.startswith(str(_SAMPLE.date())):
            raise InvalidValue(f"{shape!r} and {other!r} read one text as two days. Pass only one.")


def _read_back(written: str, read: str) -> str | None:
    spelt = pl.Series([_SAMPLE]).dt.strftime(written.replace("%#z", "%z"))
    found: str | None = pl.select(_as_iso(pl.lit(spelt), read)).item()
    return found
