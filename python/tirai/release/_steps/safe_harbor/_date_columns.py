"""Finds the columns that hold any element of a date, and tells them from lengths of time."""

from itertools import pairwise

import polars as pl

from tirai._columns.headings import AMOUNT, KEY, MEASURE, MONEY, TERMS, VOCABULARY, words
from tirai.identity import MOST, Profile
from tirai.release._steps.safe_harbor._rules import COMPACT, SPAN, calendar_years, ticks_a_second

_BIRTH = TERMS["birth_date"].sure | TERMS["birth_date"].likely | TERMS["birth_year"].sure
_DATE = TERMS["date"].sure | TERMS["birth_date"].sure | words("dt dte ts dos doa dttm epoch")
_EVENTS = _BIRTH | words(
    "admit admitted admission adm discharge discharged disch death died deceased visit service "
    "encounter onset diagnosis diagnosed dx surgery procedure created updated start started end "
    "ended stop seen collected collection enrolled enrollment arrival arrived appointment event "
    "registered delivery entry"
)
# A `diagnosis` or a `visit_no` of nine digits is no count of seconds.
_CODED = VOCABULARY | KEY | words("code cd service encounter zip")
# With one of these, days and months count from some event, and show no place in the calendar.
_LENGTHS = words(
    "study trial followup fu postop post stay los length duration per since until after before to "
    "elapsed wait waiting gestational gestation pregnancy cycle relative rel offset survival life "
    "count total icu interval delay lag supply days weeks months hours minutes mins seconds years "
    "gest ga bed mg ml kcal cigarettes cigs packs drinks times"
)
_NO_CLOCK = _LENGTHS | words("ratio titer titre dilution")
# The end of a word that names an element, and the highest number that it can have.
_ELEMENTS = {
    **dict.fromkeys(("month", "mnth", "monat"), 12),
    **dict.fromkeys(("day", "doy"), 366),
    "week": 53,
    **dict.fromkeys(("quarter", "qtr"), 4),
    "hour": 24,
}
_SHORT_ELEMENTS = {
    **dict.fromkeys(words("mo mon mm mth mes mois bulan mob"), 12),
    **dict.fromkeys(words("dd dy dom dia jour"), 31),
    **dict.fromkeys(words("wk woy"), 53),
    **dict.fromkeys(words("dow wday season semester"), 7),
    "hh": 24,
    "minute": 59,
}
# Right after an event, as in `birth_m` and `icu_admit_day`, these count within the calendar.
_OF_AN_EVENT = _SHORT_ELEMENTS | _ELEMENTS | {"m": 12, "d": 31, "day": 31, "q": 4}
# Also the name of a column that says yes or no.
_NAMED = words(
    "january february march april june july august september october november december monday "
    "tuesday wednesday thursday friday saturday sunday weekend aweekend weekday holiday winter "
    "summer autumn"
)
_MONTHS = (
    "jan(?:uary|uar|vier|eiro)?|feb(?:ruary|ruar|rero)?|mar(?:ch|zo|s)?|apr(?:il)?|ma[yi]o?|"
    "jun[eio]{0,2}|jul[yio]{0,2}|aug(?:ust)?|sept?(?:ember|iembre)?|o[ck]t(?:ober|ubre)?|"
    "nov(?:ember|iembre)?|de[cz](?:ember)?|enero|abril|agosto|diciembre"
)
_WEEKDAYS = (
    "(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|weekend|weekday|"
    "spring|summer|autumn|winter"
)
_YEAR = "(?:1[89]|2[01])[0-9]{2}"
_PERIOD = rf"(?:0?[1-9]|1[0-2]|{_MONTHS}|q[1-4]|h[12]|m[01]?[0-9]|w(?:k|eek)? ?[0-5]?[0-9])"
_WITH_A_YEAR = (
    rf"(?i)^(?:(?:fy ?)?{_YEAR}(?:[-/_ ]{_PERIOD}|[qwm][0-9]{{1,2}})(?:[-/_ T].*)?"
    rf"|{_PERIOD}[-/_ ,]{{1,2}}{_YEAR}|{_YEAR}年[0-9]+月.*"
    rf"|(?:.*\b|[0-9]{{1,2}})(?:{_MONTHS})(?:\b.*\b)?{_YEAR}(?:\b.*)?)$"
)
_WITHOUT_A_YEAR = (
    rf"(?i)^(?:(?:[0-9]{{1,2}}(?:st|nd|rd|th)?[ .-]*)?(?:{_MONTHS})\.?(?:[ '-]*[0-9]{{1,2}}\w?\w?)?"
    rf"|(?:{_WEEKDAYS})\.?(?:,? [0-9].*)?|--[0-9]{{2}}-[0-9]{{2}})$"
)
_MONTH_AND_DAY = "^[0-3][0-9][-/][0-3][0-9]$"
_CLOCK = r"(?i)^(?:[01]?[0-9]|2[0-4])(?::[0-5][0-9](?::[0-9.]+)? ?(?:[ap]m|z)?| ?[ap]m)$"


def as_dates(column: Profile, kind: str) -> str | None:
    """A kind whose year can be read, "date_part" where none can, or `None` for anything else."""
    terms, dtype = column.heading.terms, column.column.dtype
    is_birth = kind.startswith("birth") or bool(terms & _BIRTH)
    is_birth &= not terms & {"expected", "estimated", "due"}
    dates = "birth_date" if is_birth else "date"
    if dtype == pl.Time:
        return "date_part"
    if dtype == pl.Duration or _are_test_codes(column):
        return None
    if column.dates >= MOST or column.matching(_WITH_A_YEAR) >= MOST:
        return dates
    if not column.size:
        return None
    if column.is_numeric and "todate" in terms and terms & (MEASURE | MONEY | AMOUNT):
        return "other"
    if (is_birth or terms & _EVENTS) and column.matching(SPAN) >= MOST:
        return "year"
    is_quantity = bool(terms & (MEASURE | MONEY | _LENGTHS))
    is_of_event = (bool(terms & _EVENTS) and not terms & _CODED) or bool(terms & {"time", "at"})
    is_named = bool(terms & _DATE) or (is_of_event and not is_quantity)
    if column.is_flag and not (column.is_numeric and _element(column)):
        if terms & _NAMED and not is_quantity:
            return "date_part"
        return "other" if kind in ("date", "birth_date") else None
    if _are_years(column, kind, is_named):
        return "birth_year" if is_birth else "year"
    if column.matching(COMPACT) >= 0.9 or (is_named and _have_years(column)):
        return dates
    return "date_part" if _are_parts(column, is_quantity) else None


def _are_test_codes(column: Profile) -> bool:
    """LOINC's 1975-2 is bilirubin, and no February."""
    if column.matching("^[0-9]{1,6}-[0-9]$") < 0.9:
        return False
    is_named = column.heading.terms & {"loinc", "code"} and not column.heading.terms & _DATE
    return bool(is_named) or column.matching(_WITH_A_YEAR) < MOST


def _are_years(column: Profile, kind: str, is_named: bool) -> bool:
    said = any(term.endswith(("year", "yr", "yyyy", "yod")) for term in column.heading.terms)
    is_of_birth = kind == "birth_year" or bool(said and column.heading.terms & _BIRTH)
    if is_of_birth and column.between(0, 99):
        return True
    # Grams and millilitres can lie there too, but not all of them.
    within = column.numbers.is_between
    years = column.share(within(1800, 2100))
    others = column.share(within(100, 1799) | within(2101, 9000))
    return years >= (0.1 if said else MOST) and (said or is_named) and others < 0.05


def _have_years(column: Profile) -> bool:
    if ticks_a_second(column) is not None:
        return True
    if column.is_numeric and column.matching("^[0-9]{7,8}$") < MOST:
        return False
    is_dated = bool(column.heading.terms & _DATE) or column.is_numeric
    return is_dated and column.share(calendar_years(column.text).is_not_null()) >= MOST


def _element(column: Profile) -> int | None:
    """The highest number of the element of a date that the name speaks of, if it does."""
    terms, names = column.heading.terms, column.heading.words
    if terms & _LENGTHS and not terms & {"ofweek", "ofmonth", "ofyear", "oftheweek"}:
        return None
    if any(term.isdigit() for term in terms) and (column.is_flag or not terms & (_EVENTS | _DATE)):
        return None  # As in died_30_day and pain_week_4.
    names = [word for word in names if word not in ("today", "yesterday")]
    highest = [most for end, most in _ELEMENTS.items() for word in names if word.endswith(end)]
    if terms & (_EVENTS | _DATE) or len(names) == 1:
        highest += [_SHORT_ELEMENTS[word] for word in names if word in _SHORT_ELEMENTS]
    if terms & {"dayofweek", "dayofyear", "dayofmonth", "weekofyear", "monthofbirth"}:
        highest.append(366)
    return max(highest, default=None)


def _is_of_an_event(column: Profile) -> bool:
    """Whether the name joins an event to an element, and the values are those of that element."""
    names = [word for word in column.heading.words if word != "of"]
    if column.is_flag:
        return False
    if column.heading.terms & _EVENTS and column.matching("(?i)^q[1-4]$") >= 0.9:
        return bool(column.heading.terms & {"q", "qtr", "quarter"})
    pairs = [*pairwise(names), *pairwise(reversed(names))]
    return any(
        event in _EVENTS and element in _OF_AN_EVENT and column.between(1, _OF_AN_EVENT[element])
        for event, element in pairs
    )


def _are_parts(column: Profile, is_quantity: bool) -> bool:
    terms = column.heading.terms
    if column.matching(_WITHOUT_A_YEAR) >= 0.5 or column.matching(_WITH_A_YEAR) >= 0.1:
        return True
    if _is_of_an_event(column) or (column.matching(_CLOCK) >= 0.9 and not terms & _NO_CLOCK):
        return True
    if (highest := _element(column)) is not None:
        is_its_subject = terms & (_EVENTS | _DATE) or len(column.heading.words) == 1
        if column.is_flag:
            return bool(terms & _NAMED or (is_its_subject and terms & _BIRTH))
        counts_back = (column.numbers < 0).sum() > 0.1 * column.size
        is_said = is_its_subject and not counts_back and not terms & MEASURE
        if is_said or column.between(0, highest):
            return True
    if terms & _DATE and not terms & _LENGTHS:
        # Two letters alone do not make a date of numbers that are too small to be one.
        is_doubtful = terms & _DATE <= {"dt", "ts", "dos", "epoch"} and column.between(0, 999)
        # Days since 1900 or 1960, as spreadsheets and SAS count, or a month and a day.
        return column.matching(r"^-?[0-9]+(?:[-/.][0-9]+)?$") >= MOST and not is_doubtful
    if is_quantity or not column.is_numeric:
        return not is_quantity and bool(terms & _EVENTS) and column.matching(_MONTH_AND_DAY) >= 0.9
    if column.between(5000, 80_000) and terms & _EVENTS:
        return bool(column.heading.heads & ((_EVENTS - _CODED) | {"on", "at"}))
    is_clock = column.matching("^(?:[01]?[0-9]|2[0-3])?[0-5]?[0-9]$") >= 0.99
    if "time" in terms and terms & _EVENTS and is_clock and (column.numbers >= 1000).any():
        return True
    return any(column.between(9e8 * 10**n, 2.2e9 * 10**n) for n in (0, 3, 6, 9))
