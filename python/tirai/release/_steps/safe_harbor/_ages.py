"""Rule (C) for ages: everyone from 90 on is in one category, and no age gives a date back."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._columns.frames import frame_from_series
from tirai._columns.headings import read_heading, words
from tirai._columns.text import to_text
from tirai.release._steps.safe_harbor._years import unread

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


def coarse_ages(cells: pl.Series, kind: str) -> pl.Series:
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


def top_group(labels: pl.Series) -> int:
    """The least age of the highest group. Beside 85-94, a group of 95 and over shows too much."""
    text = _tidied(labels)
    return min([OLDEST, *_least(text).filter(_bounds(text).list.max() > OLDEST)])


def coarse_groups(cells: pl.Series, top: int) -> pl.Series:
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
