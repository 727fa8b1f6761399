"""A column's kind from its name, where the values do not contradict it."""

from collections.abc import Callable

from tirai._columns.headings import (
    ABOUT,
    BODY,
    KEY,
    MEASURE,
    MONEY,
    NAME,
    PERSON,
    RECORD,
    RECORD_NUMBERS,
    TERMS,
    THING,
    VOCABULARY,
    WHICH_NAME,
)
from tirai._columns.lexicon import HEALTH, LEVELS
from tirai.identity._scan.by_words import as_listed
from tirai.identity._scan.kinds import KINDS, Finding
from tirai.identity._scan.profile import MOST, Profile


def _long_codes(column: Profile) -> bool:
    digits = column.matching(r"(?:[0-9*][^0-9*]{0,2}){6}")
    amounts = column.matching(r"^-?[0-9]+[.,][0-9]+$")
    return digits >= MOST and amounts < 0.2 and column.is_varied


def _varied_text(column: Profile) -> bool:
    return _labels(column) and column.is_varied


def _labels(column: Profile) -> bool:
    return column.matching(r"\pL") >= MOST


def _codes(column: Profile) -> bool:
    return _long_codes(column) or (_varied_text(column) and column.matching("[0-9]") >= MOST)


def _states(column: Profile) -> bool:
    """Not the states of an order, which are few and seldom capitalized."""
    named = column.matching(r"^\p{Lu}") >= MOST
    return column.among(LEVELS["region"]) >= 0.2 or named or column.is_numeric


# What the values must be like for a term that is only likely. For other kinds, they are words.
_FITS: dict[str, Callable[[Profile], bool]] = {
    **dict.fromkeys(("phone", "national_id", "card", "account"), _long_codes),
    **dict.fromkeys(("secret", "device", "vehicle", "ip"), _codes),
    **dict.fromkeys(("biometric", "url", "address"), _varied_text),
    "email": lambda column: column.matching("@") >= 0.3,
    "coordinate": lambda column: column.matching(r"[0-9][.,][0-9]|°|[0-9]{5}") >= 0.3,
    "postcode": lambda column: column.matching("^[0-9]{4,5}$") >= MOST and column.between(1e3, 1e5),
    "region": _states,
    "place": lambda column: _labels(column) and not column.heading.terms & BODY,
    "birth_date": lambda column: column.between(1880, 2100),
    "age": lambda column: column.between(0, 120),
    "title": lambda column: column.among(LEVELS["title"] | {"jr", "ii", "phd", "md"}) >= 0.3,
    "health": lambda column: column.mentioning(HEALTH) >= 0.1,
    "finance": lambda column: column.is_numeric,
    "name": lambda column: (
        column.known_names >= 0.1 or (len(column.heading.words) == 1 and _varied_text(column))
    ),
    "free_text": lambda column: _labels(column) and column.distinct >= 0.3 * column.size,
    "date": lambda column: column.between(1e8, 5e9) or column.between(1e11, 5e12),
}


def by_name(column: Profile) -> Finding | None:
    return _by_term(column) or _as_name(column) or _as_key(column)


def _by_term(column: Profile) -> Finding | None:
    terms = column.heading.terms
    describes = bool(terms & ABOUT) and not _long_codes(column)
    for kind, (sure, likely) in TERMS.items():
        is_one = bool(column.heading.heads & sure) and _varied_text(column)
        if KINDS[kind].role == "identifier":
            if column.is_flag or (describes and not is_one):
                continue
        elif _is_persons_key(column) or _is_record_number(column):
            continue
        said, hinted = terms & sure, terms & likely
        if not said and not (hinted and _FITS.get(kind, _labels)(column)):
            continue
        if KINDS[kind].role == "sensitive" and _holds_distinct_codes(column):
            return Finding("key", f"{column.uniqueness:.0%} of the values are distinct codes.")
        if kind == "birth_date" and column.between(1880, 2100):
            kind = "birth_year"
        agreement = "" if said else ", and the values fit"
        return Finding(kind, f"The name suggests {KINDS[kind].noun}{agreement}.")
    return None


def _as_name(column: Profile) -> Finding | None:
    """`name`, `customer_name` and `manager`, but not `product_name`."""
    words = set(column.heading.words)
    if column.is_flag or (column.size and not _labels(column)) or words & (THING | ABOUT):
        return None
    if words <= NAME and words and (listed := as_listed(column)):
        return listed
    if words & NAME and not words & (PERSON | WHICH_NAME) and column.are_labels:
        return Finding("other", "The values are a few everyday words.")
    if words & NAME and (words <= NAME | WHICH_NAME or words & PERSON):
        return Finding("name", "The name suggests people's names.")
    if words & (NAME | PERSON) and column.known_names >= 0.1 and column.is_varied:
        return Finding("name", "The name suggests people's names, and the values fit.")
    return None


def _is_persons_key(column: Profile) -> bool:
    words = set(column.heading.words)
    return bool(words & PERSON and words & KEY) and column.is_varied


def _is_record_number(column: Profile) -> bool:
    """`claim_no` and `medical_record_number`, but not a `visit_number` that counts visits."""
    words = column.heading.words
    if not words or column.is_flag or set(words) & ((ABOUT | MEASURE) - {"service", "provider"}):
        return False
    if column.heading.heads & RECORD_NUMBERS:
        return column.is_varied or not column.size
    if len(words) < 2 or not (words[-1] in KEY and words[-2] in RECORD):
        return False
    counts = words[-1] != "id" and column.between(0, 99)
    return (column.is_varied and not counts) or not column.size


def _holds_distinct_codes(column: Profile) -> bool:
    """A `prescription` that no two rows share is the number of one, and not a drug."""
    if column.size < 10 or column.heading.terms & (VOCABULARY | MEASURE):
        return False
    # Amounts of money can be all distinct too, but have no letter and no zero in front.
    coded = column.serials >= MOST and (
        column.matching(r"^0|\pL|.-") >= 0.05 or not column.heading.terms & MONEY
    )
    return column.uniqueness >= 0.9 and (coded or bool(column.heading.heads & {"id", "key", "ref"}))


def _as_key(column: Profile) -> Finding | None:
    """Keys repeat in a table of events, so they need not be unique."""
    words = column.heading.words
    if _is_record_number(column):
        return Finding("key", "The name suggests the number of a person's record.")
    if column.is_flag or not words or set(words) & (THING | ABOUT | MEASURE) or "of" in words:
        return None
    # Fractions are measurements, and `students` and `staff` are counts.
    is_plural = "s" in column.heading.terms or words in (["staff"], ["emp"])
    is_count = is_plural and not set(words) & KEY and column.is_numeric and column.uniqueness < 1
    if is_count or column.matching(r"^-?[0-9]+[.,][0-9]+$") >= 0.5:
        return None
    if column.are_years and column.heading.terms & {"year", "yr", "season"}:
        return None
    if set(words) <= PERSON | KEY and (column.is_varied or set(words) & {"id", "mrn"}):
        return Finding("key", "The name suggests the key of a person or a record.")
    is_id = bool({words[0], words[-1]} & {"id", "uuid", "guid", "key"})
    if (is_id and column.is_varied) or (set(words) & KEY and _codes(column)):
        return Finding("key", "The name suggests a key, and it has many values.")
    return None
