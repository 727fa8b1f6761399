"""What a column holds in Safe Harbor's terms, which are finer and stricter than a scan's."""

import re
from collections.abc import Iterable

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._columns.codes import factorize
from tirai._columns.headings import (
    ABOUT,
    AMOUNT,
    BODY,
    KEY,
    MEASURE,
    MONEY,
    PERSON,
    RECORD,
    RECORD_NUMBERS,
    TERMS,
    THING,
    VOCABULARY,
    Heading,
    read_heading,
    words,
)
from tirai._columns.lexicon import LEVELS
from tirai.identity import MOST, Profile
from tirai.release._steps.safe_harbor import _rules
from tirai.release._steps.safe_harbor._date_columns import as_dates

_PLACES = TERMS["place"].sure
_STATES = words("state country countrycode province nation pais pays estado bundesland negara uf")
_AREAS = words(
    "region subregion area zone territory locality metro msa hrr hsa block sector community "
    "canton prefecture island reservation geography geo"
)
_NOT_ON_A_MAP = BODY | words("surface injury clinical")
_LARGE = words(
    "alabama alaska arizona arkansas california colorado connecticut delaware florida georgia "
    "hawaii idaho illinois indiana iowa kansas kentucky louisiana maine maryland massachusetts "
    "michigan minnesota mississippi missouri montana nebraska nevada new-hampshire new-jersey "
    "new-mexico new-york north-carolina north-dakota ohio oklahoma oregon pennsylvania "
    "rhode-island south-carolina south-dakota tennessee texas utah vermont virginia washington "
    "west-virginia wisconsin wyoming puerto-rico dc pr north south east west central northeast "
    "northwest southeast southwest midwest ne nw se sw mw n s e w new-england middle-atlantic "
    "mid-atlantic south-atlantic east-north-central west-north-central east-south-central "
    "west-south-central mountain pacific urban rural suburban other"
)
_RANKS = words("quartile qrtl quintile decile tertile")
# With more words after them, these name a measure that allows for age, and no age.
_BY_AGE = words("ageadjusted ageadj agerelated agespecific agestandardized agestandardised")
# "age" within a code, unless it is the end of a word such as "dosage".
_AGE_WITHIN = re.compile(r"age(?:(?P<months>mn|mos?|mths?)|yrs?|y|x)?(?![a-z])")
_ENDS_IN_AGE = re.compile(
    r"(?:aver|cover|dam|dos|drain|garb|hemorrh|im|langu|leak|lever|link|lugg|marri|mess|mile|mortg"
    r"|out|p|pack|pass|percent|post|sew|short|spill|st|stor|tonn|tri|us|vill|vint|volt|w)age"
)
# A name that says nothing: a few capitals, or a few letters and a number.
_CODE = re.compile(r"[A-Z]{1,8}|[A-Za-z]{1,8}_?[0-9]{1,5}[A-Za-z0-9_]{0,4}")
# What surveys write for a refusal or a missing answer.
_NO_ANSWER = [*(float(code) for code in range(-9, 0)), -99.0, 777.0, 888.0, 998.0, 999.0, 9999.0]
_EMPLOYERS = words("employer employername workplace company companyname school schoolname")


def judged(cells: pl.Series, column: Profile, kind: str, whose: pl.Series | None) -> str:
    """Takes a sample of a column, its profile, the scan's kind, and the rows' people if known."""
    return (
        _as_ages(cells, column, kind)
        or as_dates(column, kind)
        or _as_places(column, kind)
        or _as_identifiers(cells, column, kind, whose)
        or kind
    )


def _unit(heading: Heading) -> str | None:
    """Of `age_days`, `AGEINMONTHS` or `days_old`, and not of `age_at_30_days`."""

    def is_said(unit: str) -> bool:
        around = ("age{}", "agein{}", "in{}", "{}old", "{}sincebirth", "{}tobirth", "{}frombirth")
        if len(unit) > 1 and heading.terms & {shape.format(unit) for shape in around}:
            return True
        is_counted = any(re.fullmatch(f"[0-9]+{unit}", term) for term in heading.terms)
        in_brackets = unit in heading.terms and unit not in heading.words
        is_last = unit in heading.heads and (unit.endswith("s") or f"age{unit}" in heading.terms)
        return (is_last or in_brackets or f"{unit}birth" in heading.terms) and not is_counted

    return next((kind for kind, units in _rules.UNITS.items() if any(map(is_said, units))), None)


def _as_ages(cells: pl.Series, column: Profile, kind: str) -> str | None:
    terms, unit = column.heading.terms, _unit(column.heading)
    # Words may be glued on, as in AGEGRP, but an agency is no age.
    glued = any(re.match("age(?!n)", word) for word in column.heading.words)
    since_birth = unit and terms & {"old", "sincebirth", "tobirth", "frombirth", "daysbirth"}
    if "dayoflife" in terms:
        return "age_days"
    written = column.matching(r"(?i)^[0-9]{1,3}[ -]?(?:y/?o|y(?:ea)?rs?[ -]old)$") >= MOST
    if kind in ("date", "birth_date") and column.dates >= MOST:
        return None
    if not (kind == "age" or glued or since_birth or written):
        return _as_unnamed_ages(cells.name, column) if kind == "other" else None
    if "forage" in terms or terms & _BY_AGE - column.heading.heads:
        return "health"
    if cells.dtype == pl.Boolean or (column.size and column.is_flag and not unit):
        # A flag such as age_over_95 splits the oldest.
        splits = any(term.isdigit() and _rules.OLDEST < int(term) < 130 for term in terms)
        return "date_part" if splits else "demographic"
    if terms & {"gestational", "gestation", "gest", "ga", "unit", "units"}:
        return "other" if terms & {"unit", "units"} else "health"
    if cells.dtype == pl.Duration:
        return "age_days"
    if unit in (None, "age") and _rules.unread(cells, _rules.read_ages(cells, "age")):
        return "age_group"
    too_high = column.numbers.is_between(130, 990) | (column.numbers > 9999)
    if not unit and column.share(too_high) > 0.2:
        raise InvalidValue(
            f"Safe Harbor takes {cells.name!r} for ages, and many are too high to be years. Give "
            'their unit, such as { as = "keep", kind = "age_days" }, or kind = "other".'
        )
    return unit or "age"


def _as_unnamed_ages(name: str, column: Profile) -> str | None:
    """Surveys name columns by codes, such as RIDAGEYR and V012, so there the values must tell."""
    if not column.is_numeric or not column.is_varied:
        return None
    numbers = column.numbers.filter(~column.numbers.is_in(_NO_ANSWER))
    within = _AGE_WITHIN.search(_ENDS_IN_AGE.sub("", name.casefold()))
    if within and within["months"]:
        return "age_months" if numbers.is_between(0, 1440).all() else None
    if numbers.is_empty() or not numbers.is_between(0, 120).all():
        return None
    if within:
        return "age"
    if not _CODE.fullmatch(name) or column.heading.terms & (MEASURE | MONEY | AMOUNT):
        return None
    # Ages span decades, and thin out before 90. A pulse or a pressure is narrower, a percentage
    # stays common up to 100, and hours of work heap at 40.
    is_wide = (numbers.quantile(0.95) or 0) - (numbers.quantile(0.05) or 0) >= 42
    thins_out = (numbers >= 70).any() and column.share(numbers >= _rules.OLDEST) < 0.05
    is_heaped = column.share(numbers == numbers.mode().min()) > 0.1
    is_whole = (numbers == numbers.floor()).all()
    return "age" if is_whole and is_wide and thins_out and not is_heaped else None


def require_one_unit(sample: Iterable[pl.Series]) -> None:
    """An age of 120 is not to be cut to 90 where another column says that it is in days."""
    for cells in sample:
        terms = read_heading(cells.name).terms
        if terms & {"ageunit", "ageunits"} and Profile(cells).among(_rules.UNITS["age"]) < 1:
            raise InvalidValue(
                f"Safe Harbor needs all ages in one unit, and {cells.name!r} names others than "
                'years. Convert them, and give the unit: { as = "keep", kind = "age_days" }.'
            )


def tells_a_birthday(column: Profile, kind: str, held: set[str]) -> bool:
    """Whether exact ages of infants give back a day of birth, in a table of the kinds `held`.

    An age of today does. So does that at an event, beside the years of the birth and the event:
    who was 3 days old in the year after their birth was born at the end of December.
    """
    has_both_years = held & {"birth_date", "birth_year"} and held & {"date", "year"}
    is_dated = has_both_years or column.heading.terms & _rules.CURRENT
    if kind not in ("age_weeks", "age_days", "age_hours") or not is_dated:
        return False
    ages = _rules.read_ages(column.column, kind).abs()
    return (ages < _rules.INFANCY * _rules.PER_YEAR[kind]).any()


def _as_places(column: Profile, kind: str) -> str | None:
    terms, heads = column.heading.terms, column.heading.heads
    if kind == "postcode":
        if terms & _RANKS and column.between(0, 10):
            return "demographic"
        if column.matching("^T[0-4]N[0-3]M[01]$") >= MOST:
            return "health"  # A tumour's stage is spelt like a Canadian postcode.
        is_add_on = terms & {"4", "four", "ext", "extension", "suffix", "addon"}
        if is_add_on and column.matching("^[0-9]{1,4}$") >= MOST:
            return "place"
        return "zip_area" if _are_zip_areas(column) else kind
    if column.is_flag:
        return None
    if terms & _PLACES:
        is_of_states = terms & _STATES and terms & _PLACES == {"fips"} and column.between(1, 78)
        return None if is_of_states else "place"
    if heads & _AREAS or ({"code", "name", "id"} & heads and terms & _AREAS) or "region" in terms:
        is_measured = column.matching(r"^[0-9]+\.[0-9]+$") >= 0.3 or terms & _NOT_ON_A_MAP
        # The census has nine divisions, and the Department of Health ten regions.
        is_large = column.among(_LARGE | LEVELS["region"]) >= 0.9 or column.between(0, 10)
        return None if is_measured or is_large or terms & _STATES else "place"
    return None


def _are_zip_areas(column: Profile) -> bool:
    """Whether a column has three digits already, and not ZIP codes that lost two zeros.

    Those run from 00601 to 00988, in Puerto Rico and the Virgin Islands. Areas run from 006 to 999.
    """
    if column.matching("^[0-9]{1,3}$") < 0.9 or column.matching("^[0-9]{4}") > 0:
        return False
    areas = column.numbers.unique()
    elsewhere = areas.is_between(6, 600) | areas.is_between(989, 998)
    named = column.heading.terms & {"3", "three", "prefix", "area", "sectional", "scf"}
    return bool(named) or 4 * elsewhere.sum() >= len(areas)


def _as_identifiers(
    cells: pl.Series, column: Profile, kind: str, whose: pl.Series | None
) -> str | None:
    """Rule (R): any other unique number, characteristic or code."""
    terms, heads = column.heading.terms, column.heading.heads
    has_words = column.matching(r"^\pL") >= MOST
    if column.is_flag or cells.dtype.is_temporal() or (terms & VOCABULARY and not heads & KEY):
        return "free_text" if column.is_prose and column.uniqueness > 0.8 else None
    if heads & _EMPLOYERS and column.matching(r"^\p{Lu}") >= MOST:
        return "name"
    if "initials" in heads and has_words:
        return "name"
    if column.is_prose:
        return "free_text"
    if _number_records(column):
        return "key"
    is_weight = any(head.endswith("wgt") for head in heads)
    is_measure = terms & (MEASURE | MONEY) or heads & AMOUNT or is_weight
    is_quantity = column.is_numeric and (is_measure or column.matching("000$") > 0.5)
    if not column.is_varied or (is_quantity and not heads & KEY):
        return None
    is_numbered = heads & KEY and not (column.between(0, 99) and "id" not in heads)
    is_code = column.matching(r"^\S*(?:\pL\S*[0-9]{2}|[0-9]\S*\pL\S*[0-9])\S*$") >= MOST
    if is_numbered or column.serials >= MOST or (kind == "other" and is_code):
        # Codes of things, such as products and wards, are shared by many people.
        of_things = terms & (THING | VOCABULARY | {"code", "cd"}) or column.serials < MOST
        # Hardly any value occurs beside two people.
        owned = whose is not None and len(factorize([cells, whose]).sizes) <= 1.1 * cells.n_unique()
        if not of_things or column.uniqueness >= 0.5 or owned:
            return "key"
    seldom_repeat = column.distinct > 20 and column.uniqueness >= 0.5
    return "key" if kind == "other" and has_words and seldom_repeat else None


def _number_records(column: Profile) -> bool:
    """Rules (H) to (M), however few the values are: ten patients can fill a thousand rows."""
    terms, heads = column.heading.terms, column.heading.heads
    if heads & RECORD_NUMBERS or terms & {"last4", "lastfour"}:
        return not terms & (ABOUT | MEASURE)
    owners = PERSON | RECORD | {"plan"}
    is_numbered = heads & KEY and terms & (owners | {"group"})
    is_named = is_numbered or (heads & owners and column.serials >= MOST)
    is_about = terms & (ABOUT | MEASURE | MONEY | VOCABULARY | {"per"})
    return bool(is_named and not is_about) and column.matching("[0-9]{3}") >= MOST
