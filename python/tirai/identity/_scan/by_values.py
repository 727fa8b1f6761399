"""A column's kind from its values alone."""

import datetime as dt

import polars as pl

from tirai._columns.headings import AMOUNT, KEY, MEASURE, TERMS, THING, VOCABULARY, words
from tirai._columns.lexicon import HEALTH, LEVELS
from tirai.identity._recognizers.addresses import STREET
from tirai.identity._recognizers.analyzer import Analyzer
from tirai.identity._recognizers.patterns import DISTINCTIVE, FILLING, URL
from tirai.identity._recognizers.recognizer import CPF, IMEI, Recognizer
from tirai.identity._recognizers.search import names_a_code_system
from tirai.identity._scan.by_words import as_address, as_listed, as_names
from tirai.identity._scan.kinds import KINDS, Finding
from tirai.identity._scan.profile import MOST, Profile

_REVERSIBLE = " A hash without a secret key can be reversed by trying every likely value."
_NEARLY_ALL = 0.95
# The values that are tested against the checksums and numbering plans of all countries.
_CONFIRMED = 100
# A column named so counts time, order or size, and is all distinct in a series.
_POSITIONS = words("year yr season quarter month week day hour time t period rank ratio pop dist")
# Times, blood pressures and money.
_READINGS = (
    r"^[0-9]+:[0-9:.]+$|^[0-9]{2,3}/[0-9]{2,3}$"
    r"|^-?(?:\p{Sc} ?[0-9.,]+|[0-9.,]+ ?[\p{Sc}%]|[0-9,]+\.[0-9]+)$"
)


def by_shape(column: Profile) -> Finding | None:
    """Shapes so particular that they overrule the column's name."""
    if column.matching("^.{0,4}$|^-?[0-9]{1,10}(?:[.,][0-9]+)?$") > 1 - MOST:
        return None  # No shape is so short, or so plain a number.
    for shape in (*DISTINCTIVE, *FILLING):
        share = column.share(shape.fills(column.text))
        # A few numbers pass a checksum by chance.
        if share < MOST or (column.distinct < 4 and _rests_on_a_checksum(shape, column)):
            continue
        if shape is URL and names_a_code_system(column.column):
            return Finding("other", "Every row has one of a few web addresses: a code system.")
        warning = _REVERSIBLE if shape.kind == "hash" else ""
        return Finding(shape.kind, f"{share:.0%} of the values look like {shape.plural}.{warning}")
    return None


def _rests_on_a_checksum(shape: Recognizer, column: Profile) -> bool:
    if shape.pattern:
        return shape.needs_confirming
    return shape in (CPF, IMEI) and column.is_numeric


def as_dates(column: Profile) -> Finding | None:
    if column.dates < MOST:
        return None
    terms, births = column.heading.terms, TERMS["birth_date"]
    if terms & (births.sure | births.likely):
        return Finding("birth_date", "The values are dates, and the name suggests birth.")
    years = column.text.str.extract(r"((?:18|19|20)[0-9]{2})").cast(pl.Int32).drop_nulls().sort()
    if len(years) >= 20 and not terms & {"death", "deathdate", "dod", "died"}:
        early, middle, late = (years[len(years) * tenth // 10] for tenth in (1, 5, 9))
        if late - early >= 25 and middle <= dt.date.today().year - 25:
            return Finding("birth_date", "The values are dates, spread as birth dates are.")
    return Finding("date", "The values are dates, which someone who knows of the event can match.")


def by_content(column: Profile) -> Finding | None:
    """Weaker signs, for a column whose name says nothing."""
    if column.column.dtype.is_temporal() or column.distinct < 2:
        return None
    if column.matching(r"\pL") >= 0.5:
        return _as_words(column) or as_names(column) or _as_key(column)
    return _as_digits(column) or _as_key(column)


def _as_words(column: Profile) -> Finding | None:
    for kind, levels in LEVELS.items():
        if (share := column.among(levels)) >= MOST:
            return Finding(kind, f"{share:.0%} of the values are words for {KINDS[kind].noun}.")
    street = column.share(STREET.occurs(column.text))
    if street >= 0.5:
        return Finding("address", f"{street:.0%} of the values hold a street.")
    if found := as_listed(column) or as_address(column):
        return found
    if column.is_prose:
        return Finding("free_text", "The values are sentences, which can hold anything.")
    if (share := column.mentioning(HEALTH)) >= 0.2:
        return Finding("health", f"{share:.0%} of the values hold a medical word.")
    if column.matching(r"^[A-Z][0-9]{2}(?:\.[0-9A-Z]{1,4})?$") >= 0.9 and column.matching(r"\."):
        return Finding("health", "The values look like ICD-10 codes.")
    return None


def _is_named_otherwise(column: Profile) -> bool:
    """As a quantity or a code that people share, whose values can look like anything."""
    terms, heads = column.heading.terms, column.heading.heads
    return bool(
        terms & (MEASURE | THING) or heads & AMOUNT or (terms & VOCABULARY and not heads & KEY)
    )


def _as_digits(column: Profile) -> Finding | None:
    if _is_named_otherwise(column) or column.heading.terms & VOCABULARY or not column.is_varied:
        return None
    if found := _by_spans(column):
        return found
    if (share := column.matching(r"^(?:\+[1-9]|\(|0[1-9])[0-9 ()/x-]{8,20}$")) >= 0.5:
        return Finding("phone", f"{share:.0%} of the values begin as phone numbers do.")
    if (
        column.matching(r"^(?:[0-9]{2}-[0-9]{3}|[0-9]{3} [0-9]{2}|[0-9]{4}-[0-9]{3})$")
        >= _NEARLY_ALL
    ):
        return Finding("postcode", "The values are written as the postcodes of some countries are.")
    # Amounts are often round or of other lengths, and serial numbers stay close together.
    has_five = column.matching("^[0-9]{5}$") >= 0.98 and column.matching("^000|00$") < 0.2
    if has_five and not (column.uniqueness >= _NEARLY_ALL and _in_sequence(column)):
        return Finding("postcode", "The values all have five digits, as many postcodes do.")
    return None


def _by_spans(column: Profile) -> Finding | None:
    """One number can be a valid ID or phone number by chance, but not nearly all of a column."""
    if column.distinct < 10 or column.matching("(?:[0-9][^0-9]{0,2}){8}") < MOST:
        return None
    values = column.text.unique(maintain_order=True).head(_CONFIRMED)
    least = _NEARLY_ALL if column.is_numeric else MOST
    for kind in ("national_id", "phone"):
        spans = Analyzer(model=None, kinds=kind).spans(values)
        lengths = values.str.len_chars().gather(spans["row"])
        if (share := (spans["end"] - spans["start"] == lengths).sum() / len(values)) >= least:
            return Finding(kind, f"{share:.0%} of the values are valid as {KINDS[kind].noun}.")
    return None


def _in_sequence(column: Profile) -> bool:
    ordered = column.numbers.sort()
    return bool(ordered[-1] - ordered[0] < 2 * len(column.column))


def _as_key(column: Profile) -> Finding | None:
    if column.size < 10 or _is_named_otherwise(column) or column.heading.terms & _POSITIONS:
        return None
    if column.matching("^[0-9]+$") >= _NEARLY_ALL:
        coded = not column.are_years and (_in_sequence(column) or _are_handed_out(column))
    else:
        # Titles and labels can be all distinct too.
        is_phrase = column.matching(r"^[^0-9]+ [^0-9]+$") >= 0.5 and column.name_words < 0.4
        coded = not (column.is_numeric or is_phrase) and column.matching(_READINGS) < MOST
    if coded and column.uniqueness >= _NEARLY_ALL:
        return Finding("key", f"{column.uniqueness:.0%} of the values are distinct, like a key's.")
    return None


def _are_handed_out(column: Profile) -> bool:
    """Amounts can be all distinct too, but the largest of them thin out, and keys do not."""
    if column.matching("00$") >= 0.5:
        return False
    if column.matching("^0.{4}") >= 0.05 or column.matching("^[0-9]{12}") >= MOST:
        return True
    ordered = column.numbers.sort()
    low, high, top = (ordered[(len(ordered) - 1) * percent // 100] for percent in (10, 90, 99))
    is_even = low >= 1e8 or top - high <= 0.3 * (high - low)
    return bool(is_even and low >= max(1e5, high / 20))
