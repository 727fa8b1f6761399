"""Rule (C) for dates: only the year stays, and none that shows an age over 89."""

from collections.abc import Callable

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._columns.lexicon import MISSING
from tirai._columns.text import is_text, parse, to_text
from tirai.identity import MOST, Profile
from tirai.release._steps.dates import instants

# What becomes of each cell of a column.
Rule = Callable[[pl.Series], pl.Series]

_YEAR = "((?:1[89]|2[01])[0-9]{2}|9999|2999|1753)"
_MONTH, _DAY = "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
# With four digits, a year is known whichever of day and month comes first.
COMPACT = rf"^{_YEAR}{_MONTH}(?:{_DAY}(?:[T _]?[0-9]{{2,6}}(?:\.[0-9]+)?(?:Z|[-+][0-9]+)?)?)?$"
# A decade, or the years of a cohort.
SPAN = rf"^{_YEAR}(?:'?s| ?(?:\p{{Pd}}|to) ?[0-9]{{4}})$"
_SPELLINGS = (
    COMPACT,
    rf"^[0-3]?[0-9][0-3][0-9]{_YEAR}$",
    rf"(?:^|[^0-9]){_YEAR}(?:$|[^0-9])",
)


def calendar_years(cells: pl.Series) -> pl.Series:
    """Of dates in any type or spelling, or null. A year of two digits is not guessed."""
    if cells.dtype in (pl.Date, pl.Datetime, pl.Null):
        return instants(cells).dt.year()
    text = to_text(cells)
    years = instants(text).dt.year()
    for spelling in _SPELLINGS:
        if years.null_count() > text.null_count():
            plain = text.str.strip_chars().str.replace(r"\.0*$", "")
            years = years.fill_null(plain.str.extract(spelling).cast(pl.Int32))
    return years


def ticks_a_second(column: Profile) -> int | None:
    """Of numbers that count from 1970, in the unit that puts most of them within a lifetime."""
    if not column.is_numeric or column.share(calendar_years(column.text).is_not_null()) >= MOST:
        return None
    typical = column.numbers.abs().quantile(0.75) or 0
    return next((10**n for n in (0, 3, 6, 9) if 1e8 <= typical / 10**n <= 4e9), None)


def years_of_dates(cells: pl.Series, ticks: int | None) -> pl.Series:
    """Takes dates or, with their `ticks` a second, numbers that count from 1970."""
    if ticks is not None:
        days = (parse(cells, pl.Float64()) / (86_400 * ticks)).floor()
        cells = days.cast(pl.Int32, strict=False).cast(pl.Date)
    return calendar_years(cells)


def written_years(cells: pl.Series, two_digits: bool) -> pl.Series:
    years = _whole(cells)
    if two_digits:
        # `coarse_years` takes a century off those that lie ahead.
        years = years + 2000 * years.is_between(0, 99).cast(pl.Int32)
    return years.fill_null(calendar_years(cells)) if years.has_nulls() else years


def _whole(cells: pl.Series) -> pl.Series:
    numbers = cells if cells.dtype.is_numeric() else to_text(cells).str.strip_chars()
    years = numbers.cast(pl.Float64, strict=False).floor().cast(pl.Int32, strict=False)
    return years.set((years > 9999).fill_null(False), None)


def unread(cells: pl.Series, read: pl.Series) -> int:
    """How many cells hold something, and could not be read."""
    if read.null_count() == cells.null_count():
        return 0
    lost = to_text(cells.filter(read.is_null())).str.strip_chars().str.to_lowercase()
    return int((~lost.is_in(["", "0", "0000-00-00", *MISSING])).sum())


def coarse_years(cells: pl.Series, read: Rule, earliest: int, born_by: int | None) -> pl.Series:
    """Any year that is 90 years past shows an age over 89, whatever happened in it."""
    years = read(cells)
    if count := unread(cells, years):
        raise InvalidValue(
            f"Safe Harbor takes {cells.name!r} for dates, and {count:,} of its cells show no year "
            'of four digits. Give their spelling, such as read = { date_format = "%d/%m/%y" }, '
            'or say what the column holds: { as = "keep", kind = "other" }.'
        )
    if born_by is not None:
        # A birth that lies ahead is a year of two digits that was put in the wrong century.
        years = years - 100 * years.is_between(born_by + 1, born_by + 99).cast(pl.Int32)
    return years.clip(earliest)


def clip_years(cells: pl.Series, earliest: int) -> pl.Series:
    """For a column of years, in which codes, words such as "never" and recent spans stay."""
    cells = cells.cast(pl.String) if is_text(cells.dtype) else cells
    years = written_years(cells, two_digits=False) if is_text(cells.dtype) else _whole(cells)
    coarse = years.clip(earliest).cast(cells.dtype, strict=False)
    coarse = coarse.zip_with((years >= 1000).fill_null(False), cells)
    if not is_text(cells.dtype):
        return coarse
    spans = cells.set((years < earliest).fill_null(False), f"from before {earliest}")
    return spans.zip_with(cells.str.contains(SPAN).fill_null(False), coarse)
