"""The coarse forms in which places, dates and ages may leave.

- Rule (B): of a ZIP code, three digits may stay if more than 20,000 people share them.
- Rule (C): of a date only the year stays, and none that shows an age over 89. Everyone from 90 on
  is in one category, and no age gives a date back.
"""

import datetime as dt
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._columns.frames import frame_from_series
from tirai._columns.headings import read_heading, words
from tirai._columns.lexicon import MISSING
from tirai._columns.text import is_text, parse, to_text
from tirai.identity import MOST, Profile, are_unusual, folded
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

OLDEST = 90
# Below this age, days and weeks matter to a clinician. Above it, they only give the birthday.
INFANCY = 2
PER_YEAR = {"age": 1, "age_months": 12, "age_weeks": 52.1775, "age_days": 365.25, "age_hours": 8766}
UNITS = {
    "age_hours": words("h hr hrs hour hours"),
    "age_days": words("d dy dys day days dias jours tage hari"),
    "age_weeks": words("w wk wks week weeks semanas"),
    "age_months": words("m mo mos mon mth mths month months meses mois monate bulan"),
    "age": words("y yo yr yrs year years anos ans jahre tahun"),
}
# An age with one of these in its name is that of today, and not that at an event.
CURRENT = words("current today now present")
_DEATH = words("death deathdate deathyear died deceased dod yod")
_YEARS_IN = {word: 1 / PER_YEAR[kind] for kind, names in UNITS.items() for word in names}
_AN_AGE = r"^(?:aged? ?)?([0-9]+(?:[.,][0-9]+)?)[ -]?([a-z]*)(?:\.|/o|[ -]old| of age)?$"
_OPEN_ENDED = r"^(?:>|≥|over|above)|\+|(?:or|and|&) (?:over|older|above|more|up)"
_VERY_OLD = "ninet(?:y|ies)|hundred|nonagenarian|centenarian"

# The 2020 census has no ZIP Code Tabulation Area in these, and so no count.
_UNCOUNTED = (
    "000-005 008 055 090-099 192 213 269 311 332 340 343 345 348 353 375 399 419 428 429 459 509 "
    "517-519 529 533 536 552 555 568 569 578 579 589 621 632 642 643 649 659 663 682 694-699 702 "
    "709 715 732 733 742 771 817-819 839 842 848 849 854 858 861 862 866-869 872 876 885-889 892 "
    "896 899 901 909 929 938 942 962-966 969 987"
)
# It counts at most 20,000 people in these, by table P1 of its DHC file.
_SMALL = "036 059 102 202-205 369 556 692 753 772 821 823 878 879 884 893"
# HHS's guidance lists these, from the census of 2000.
_LISTED = "036 059 063 102 203 556 692 790 821 823 830 831 878 879 884 890 893"


def rule_for(kind: str, column: Profile, today: dt.date) -> Rule | None:
    earliest = today.year - OLDEST
    if kind in ("date", "birth_date", "birth_year"):
        read = partial(_years_of_dates, ticks=ticks_a_second(column))
        if kind == "birth_year":
            read = partial(_written_years, two_digits=column.between(0, 99))
        born_by = None if kind == "date" else today.year
        return partial(_coarse_years, read=read, earliest=earliest, born_by=born_by)
    if kind == "year":
        return partial(_clip_years, earliest=earliest)
    if kind == "age_group":
        top = _top_group(to_text(column.column).unique())
        return partial(_coarse_groups, top=top)
    if kind in ("postcode", "zip_area"):
        return partial(_coarse_zip_codes, are_areas=kind == "zip_area")
    return partial(_coarse_ages, kind=kind) if kind in PER_YEAR else None


def _spelled_out(spans: str) -> set[str]:
    numbers = (range(int(span[:3]), int(span[-3:]) + 1) for span in spans.split())
    return {f"{number:03}" for span in numbers for number in span}


LARGE_AREAS = sorted(_spelled_out("000-999") - _spelled_out(f"{_UNCOUNTED} {_SMALL} {_LISTED}"))


def _coarse_zip_codes(cells: pl.Series, are_areas: bool) -> pl.Series:
    """A number or a spreadsheet drops the zeros in front. What is no ZIP code becomes 000."""
    text = to_text(cells)
    if are_unusual(text).any():
        text = folded(text)
    text = text.str.strip_chars(" \t\r\n'").str.replace(r"\.0*$", "")
    # Among whole codes only 0xx is an area: had it lost any zeros, it would have lost them all.
    short = text.str.extract("^([0-9]{1,3})$" if are_areas else "^(0[0-9]{2})$").str.zfill(3)
    five = text.str.extract(r"^([0-9]{3,5})(?:[- +]?[0-9]{4}|-)?$").str.zfill(5)
    masked = text.str.extract(r"^([0-9]{3})[*xX#_-]{2}$")
    area = short.fill_null(five.str.head(3)).fill_null(masked)
    return area.set(~area.is_in(LARGE_AREAS).fill_null(False) & text.is_not_null(), "000")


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


def _years_of_dates(cells: pl.Series, ticks: int | None) -> pl.Series:
    """Takes dates or, with their `ticks` a second, numbers that count from 1970."""
    if ticks is not None:
        days = (parse(cells, pl.Float64()) / (86_400 * ticks)).floor()
        cells = days.cast(pl.Int32, strict=False).cast(pl.Date)
    return calendar_years(cells)


def _written_years(cells: pl.Series, two_digits: bool) -> pl.Series:
    years = _whole(cells)
    if two_digits:
        # `_coarse_years` takes a century off those that lie ahead.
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


def _coarse_years(cells: pl.Series, read: Rule, earliest: int, born_by: int | None) -> pl.Series:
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


def _clip_years(cells: pl.Series, earliest: int) -> pl.Series:
    """For a column of years, in which codes, words such as "never" and recent spans stay."""
    cells = cells.cast(pl.String) if is_text(cells.dtype) else cells
    years = _written_years(cells, two_digits=False) if is_text(cells.dtype) else _whole(cells)
    coarse = years.clip(earliest).cast(cells.dtype, strict=False)
    coarse = coarse.zip_with((years >= 1000).fill_null(False), cells)
    if not is_text(cells.dtype):
        return coarse
    spans = cells.set((years < earliest).fill_null(False), f"from before {earliest}")
    return spans.zip_with(cells.str.contains(SPAN).fill_null(False), coarse)


def _tidied(cells: pl.Series) -> pl.Series:
    return to_text(cells).str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def read_ages(cells: pl.Series, kind: str) -> pl.Series:
    """In the unit of `kind`, from numbers, durations or text such as "92 years" and "90+"."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_seconds() / (86_400 * PER_YEAR["age_days"]) * PER_YEAR[kind]
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).fill_nan(None)
    ages = to_text(cells).cast(pl.Float64, strict=False).fill_nan(None)
    if ages.null_count() == cells.null_count():
        return ages
    text = _tidied(cells)
    number = text.str.extract(_AN_AGE, 1).str.replace(",", ".").cast(pl.Float64)
    scales = {word: years * PER_YEAR[kind] for word, years in _YEARS_IN.items()} | {"": 1.0}
    scale = text.str.extract(_AN_AGE, 2).replace_strict(scales, default=None)
    # Rounded, since 12 times a twelfth must be a whole year.
    ages = ages.fill_null((number * scale.cast(pl.Float64)).round(9))
    if kind != "age":
        return ages
    least = _least(text) + text.str.contains("^(?:>[^=]|over|above)").cast(pl.Int64)
    oldest = text.str.contains(_OPEN_ENDED) & (least >= OLDEST)
    ages = ages.set(oldest.fill_null(False), OLDEST)
    return ages.set(text.str.contains(r"^(?:<|under) ?1(?: ?y\w*)?$").fill_null(False), 0)


def _coarse_ages(cells: pl.Series, kind: str) -> pl.Series:
    ages, per_year = read_ages(cells, kind), PER_YEAR[kind]
    if count := unread(cells, ages):
        raise InvalidValue(
            f"Safe Harbor takes {cells.name!r} for ages, and {count:,} of its cells are not "
            'numbers. Clean them, or say what it holds: { as = "keep", kind = "other" }.'
        )
    if kind == "age":
        return ages.floor().clip(-(2**31), OLDEST).cast(pl.Int32)
    # Some tables count the days back to the birth.
    size = ages.abs().clip(None, OLDEST * per_year)
    whole_years = ((size / per_year + 1e-9).floor() * per_year).ceil()
    exact = size < (OLDEST if kind == "age_months" else INFANCY) * per_year
    return (size.floor().zip_with(exact.fill_null(True), whole_years) * ages.sign()).cast(pl.Int32)


def _bounds(text: pl.Series) -> pl.Series:
    """The numbers in each label, in years: "6-11 months" has 0 and 0."""
    unit = text.str.extract(r"[0-9] ?([a-z]+)[^0-9]*$")
    scale = unit.replace_strict(_YEARS_IN, default=1.0, return_dtype=pl.Float64)
    numbers = text.str.extract_all(r"[0-9]{1,9}(?:\.[0-9]+)?").cast(pl.List(pl.Float64))
    return numbers * scale


def _least(text: pl.Series) -> pl.Series:
    return _bounds(text).list.min().floor().cast(pl.Int64)


def _top_group(labels: pl.Series) -> int:
    """The least age of the highest group. Beside 85-94, a group of 95 and over shows too much."""
    text = _tidied(labels)
    return min([OLDEST, *_least(text).filter(_bounds(text).list.max() > OLDEST)])


def _coarse_groups(cells: pl.Series, top: int) -> pl.Series:
    labels, text = to_text(cells), _tidied(cells)
    exact = read_ages(cells, "age").floor().cast(pl.Int64, strict=False)
    oldest = (exact.fill_null(_least(text)) >= top) | (_bounds(text).list.max() > OLDEST)
    oldest = oldest.fill_null(False) | text.str.contains(_VERY_OLD).fill_null(False)
    return exact.cast(pl.String).fill_null(labels).set(oldest, f"{top}+")


def pool_the_oldest(part: pl.DataFrame, kinds: Mapping[str, str], today: dt.date) -> pl.DataFrame:
    """Who was 85 at a diagnosis and died ten years later was over 89, and is shown as 90.

    An age beside its own year shows no later age, so it stays however long ago that was. Takes
    columns that have been coarsened one by one.
    """
    years = {
        cells.name: cells.cast(pl.Int32, strict=False)
        for cells in part
        if kinds[cells.name] in ("date", "year")
    }

    def latest(columns: Iterable[pl.Series]) -> pl.Series:
        # Placeholders and codes are no year of an event.
        first, given = today.year - OLDEST + 1, map(pl.lit, columns)
        known = [pl.when(year.is_between(first, today.year)).then(year) for year in given]
        return pl.select(pl.max_horizontal(known)).to_series()

    def pooled(cells: pl.Series) -> pl.Series:
        kind = kinds[cells.name]
        paired = _paired(cells.name, years) if kind in (*PER_YEAR, "age_group") else []
        if len(paired) in (0, len(years)):
            return cells
        since = latest(years.values()) - latest(paired)
        if kind == "age_group":
            return cells.set((_least(cells) + since > OLDEST).fill_null(False), f"{OLDEST}+")
        too_old = ((cells / PER_YEAR[kind]).floor() + since > OLDEST).fill_null(False)
        return cells.set(too_old, math.ceil(OLDEST * PER_YEAR[kind]))

    return frame_from_series(map(pooled, part))


def _paired(age: str, years: Mapping[str, pl.Series]) -> list[pl.Series]:
    """The years that an age may be of: those named for its event or else all but a death's."""

    def stems(name: str) -> set[str]:
        return {word[:4] for word in read_heading(name).words} - {"age", "at", "of", "in", "year"}

    if read_heading(age).terms & (CURRENT | _DEATH):
        return []
    named = [year for name, year in years.items() if stems(name) & stems(age)]
    return named or [year for name, year in years.items() if not read_heading(name).terms & _DEATH]
