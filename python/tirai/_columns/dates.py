"""The spellings of dates. Polars parses them, and a format says how."""

import datetime as dt
import re
from collections.abc import Sequence

import polars as pl

from tirai._columns.headings import TERMS, read_heading

# A format of its own: the days since 1899-12-30, as a spreadsheet counts them.
SERIAL = "excel"
SERIAL_PATTERN = r"[1-9][0-9]{2,4}(\.[0-9]+)?"
COMPACT = "%Y%m%d"
COMPACT_PATTERN = "(18|19|20)[0-9]{2}(0[1-9]|1[012])(0[1-9]|[12][0-9]|3[01])"
# Each part of it could be taken for any other.
SAMPLE = dt.datetime(2001, 2, 3, 4, 5, 6, tzinfo=dt.UTC)
DATE_LIKE = (
    r"(\pL{3,9},? )?(\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}[-/. ](\d\d?|\pL{3,9})[-/. ]\d\d?"
    r"|\d\d?\.?[-/ ]?\pL{3,9},?[-/ ]?(\d\d){1,2}|\pL{3,9}[- ]\d\d?,?[- ]\d{4})(,?[T ]\d.*)?"
)

_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", "T%H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")


def _with_clocks(*days: str) -> tuple[str, ...]:
    return tuple(day + clock for day in days for clock in _CLOCKS)


DAY_FIRST = _with_clocks("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y")
MONTH_FIRST = _with_clocks("%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y")
# Each of these has one reading. %B and %A also take the short names of months and days.
IN_ANY_COUNTRY = _with_clocks(
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%B-%d", "%Y %B %d"),
    *("%d %B %Y", "%d-%B-%Y", "%d/%B/%Y", "%d. %B %Y", "%d %B, %Y"),
    *("%B %d, %Y", "%B %d %Y", "%B-%d-%Y", "%A, %B %d, %Y", "%A, %d %B %Y", "%A %d %B %Y"),
)


def plain_dates(
    text: pl.Series, formats: Sequence[str], first_year: int | None = None
) -> pl.Series:
    """Rewrites each cell that fits one of `formats` as 2024-12-31. It cannot raise.

    Two-digit years lie in the hundred years from `first_year`, or else from 1970.
    """
    dates = (as_iso(pl.nth(0), shape, first_year) for shape in formats)
    return text.to_frame("").select(pl.coalesce(*dates, pl.nth(0))).to_series().alias(text.name)


def as_iso(cells: pl.Expr, shape: str, first_year: int | None = None) -> pl.Expr:
    found, plain = instants(cells, shape), "-%m-%d"
    if shape == SERIAL:
        return found.dt.strftime("%Y-%m-%dT%H:%M:%S").str.strip_suffix("T00:00:00")
    if re.search("%-?[HIklTRX]", shape):
        plain += "T%H:%M:%S%.f" + ("Z" if re.search("%[:#]*z", shape) else "")
    if first_year is None or not has_short_year(shape):
        return found.dt.strftime("%Y" + plain)
    year = first_year + (found.dt.year() - first_year) % 100
    return year.cast(pl.String) + found.dt.strftime(plain)


def instants(cells: pl.Expr, shape: str) -> pl.Expr:
    if shape == SERIAL:
        days = (
            pl.when(cells.str.contains(f"^{SERIAL_PATTERN}$"))
            .then(cells)
            .cast(pl.Float64, strict=False)
        )
        seconds = ((days - 25_569) * 86_400).round().cast(pl.Int64, strict=False)
        return (seconds * 10**6).cast(pl.Datetime("us"))
    if shape == COMPACT:
        cells = pl.when(cells.str.len_bytes() == 8).then(cells)  # 2021111 has two readings.
    found = cells.str.to_datetime(shape, time_unit="us", strict=False)
    # %Y would take the 24 of 1/2/24 for a year of the first century.
    return pl.when(found.dt.year() >= 1000).then(found)


def has_short_year(shape: str) -> bool:
    """Whether the format leaves out the century, as %y, %D and %x do."""
    apart = pl.Series([SAMPLE, SAMPLE.replace(year=SAMPLE.year - 400)])
    return shape != SERIAL and apart.dt.strftime(shape.replace("%#z", "%z")).n_unique() == 1


def fitting(text: pl.Series, formats: Sequence[str]) -> list[str]:
    """Those of `formats` that read a cell, among the first few of each pattern of digits."""
    pattern = pl.nth(0).str.replace_all(r"\d", "0").str.replace_all(r"\pL+", "a")
    sample = text.to_frame("").filter(pl.int_range(pl.len()).over(pattern) < 50)
    reads = sample.select(instants(pl.nth(0), each).count().alias(each) for each in formats)
    return [each for each in formats if reads[each].item()]


def readings(dates: pl.Series) -> list[list[str]]:
    """The formats of each reading of some dates: with the day first, with the month, or either.

    An order is left out only if the other reads all that it does, and more or the same dates.
    """
    year = "%Y" if dates.str.contains(r"\d{4}").any() else "%y"
    sure, *orders = (
        fitting(
            dates, [each.replace("%Y", year) for each in formats if year == "%Y" or each[1] != "Y"]
        )
        for formats in (IN_ANY_COUNTRY, DAY_FIRST, MONTH_FIRST)
    )
    if not all(orders):
        return [formats] if (formats := [*orders[0], *orders[1], *sure]) else []
    both = dates.to_frame("").select(
        pl.coalesce(instants(pl.nth(0), each) for each in order).alias(str(at))
        for at, order in enumerate(orders)
    )
    only = [(a.is_not_null() & b.is_null()).any() for a, b in (both, reversed(both))]
    if only[0] != only[1] or both["0"].equals(both["1"]):
        return [orders[only[1]] + sure]
    return [order + sure for order in orders]


def names_dates(name: str) -> bool:
    """Whether a column is called as one of dates is, such as `born` or `visit_date`."""
    heading, births = read_heading(name), TERMS["birth_date"]
    if heading.heads & {"age", "days", "id", "year"}:
        return False
    sure = births.sure | TERMS["date"].sure - {"timestamp"}
    return bool(heading.terms & sure or heading.heads & {*births.likely, "dt"})


def plain_where_sure(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    """`plain_dates` for many `formats`, no two of which read a cell differently.

    Those that fit the first cells are tried first, which decides the speed and never a result.
    """
    is_other = ~text.str.contains(r"^\d{4}-\d\d-\d\d")
    rows = (text.str.contains(f"^(?:{DATE_LIKE}|{COMPACT_PATTERN})$") & is_other).arg_true()
    first = fitting(text.gather(rows[:999]), formats) if len(rows) else []
    for some in (first, [each for each in formats if each not in first]):
        if len(rows) and some:
            plain = plain_dates(written := text.gather(rows), some)
            text, rows = text.clone().scatter(rows, plain), rows.filter(plain == written)
    return text
