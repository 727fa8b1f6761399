"""Tells whether a column is known to be harmless: a measurement, a category or a list of codes.

A sample can rule a column out. Only all its rows can let it through.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from tirai._columns.headings import NAME, PERSON, THING, words
from tirai._columns.lexicon import FLAGS, HEALTH, MISSING, NAMES
from tirai._columns.text import is_text, to_text
from tirai._engine.ops import ROWS, count_by
from tirai._relational.nouns import THINGS
from tirai.release._checks.column_names import is_measure, names_a_measure
from tirai.release._starter._draft import Column, K

# How many values are a few: under a heading that names a category, under any other, and of
# words that might be names.
_FEW_CATEGORIES, _FEW, _FEW_PROPER_NOUNS = 200, 20, 7
_MOST_CODES = 100_000
_VALUE, _PERSON = "value", "person"

_AMOUNTS = words("price cost amount total revenue salary wage income balance cents")
CATEGORIES = (THING | THINGS) - words("file field column page table") | words(
    "kind outcome result stage level grade priority severity segment mode source platform size "
    "diagnosis condition procedure medication treatment symptom religion cause"
)
CODE_SYSTEMS = words("code cd icd snomed cpt hcpcs loinc ndc atc drg rxnorm dx diag")
# "Name", "given name" and "surname" in languages whose names the scan cannot tell from words.
_NAME_ELSEWHERE = words(
    "имя фамилия отчество фио імʼя прізвище име نام اسم الاسم اللقب שם ονομα επωνυμο नाम নাম "
    "ชื่อ นามสกุล 名 姓 名字 名前 氏名 이름 성명 성 "
    "imie nazwisko jmeno prijmeni ad adi soyad soyadi isim "
    "ten navn namn fornamn efternamn nimi etunimi sukunimi nev nume prenume ime prezime jina"
)
_NUMBER = r"^[-+(]?\p{Sc}? ?(?:[0-9][0-9,]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? ?[%\p{Sc})]?$"
ICD = r"^[A-Z][0-9][0-9A-Z](?:\.?[0-9A-Z]{1,4})?$"


def names_a_category(column: Column) -> bool:
    """`payment_type`, `product_name` and `ENCOUNTERCLASS`, but not `customer_code`."""
    last = "".join(column.heading.words[-1:])
    glued = last.endswith(("class", "type", "status", "category"))
    return glued or bool({column.noun, *(column.words if last in NAME else ())} & CATEGORIES)


def _names_someone(column: Column) -> bool:
    written = set(column.name.casefold().replace("_", " ").split())
    if (column.words | written) & (NAME | _NAME_ELSEWHERE) and not names_a_category(column):
        return True
    return column.noun == "by" or column.noun in PERSON or bool(column.rank)


def _holders(column: Column) -> pl.DataFrame | None:
    """Each value that is not missing, and how many people have it. `None` for too many.

    In a table that is tied to no person, each row counts as one.
    """
    rows, cells = column.table.rows, column.table.cells(value=column)
    if rows.person:
        pairs = rows.read({_VALUE: rows.source[column.name], _PERSON: rows.person})
        cells = count_by(pairs, [_VALUE, _PERSON]).columns([_VALUE])
    counted = count_by(cells, [_VALUE]).persist()
    if counted.height() > _MOST_CODES:
        return None
    found = counted.collect()
    found = found.with_columns(to_text(found[_VALUE]).alias(_VALUE))
    return found.filter(~_is_missing(found[_VALUE]))


def _is_missing(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in(["", *MISSING]).fill_null(True)


def harmless(column: Column) -> str | None:
    """Why the column may be released, or `None` if nothing shows that it may."""
    if column.dtype == pl.Binary or not column.size:
        return None
    if _is_measurement(column):
        return "It is a measurement."
    most = _few(column)
    may_pass = column.is_flag or column.distinct <= most or column.kind == "health"
    if not may_pass or (holders := _holders(column)) is None:
        return None
    if column.is_flag and holders[_VALUE].str.to_lowercase().is_in(list(FLAGS)).all():
        return "It says yes or no."
    if max(column.distinct, len(holders)) <= most and _are_common(column, holders):
        return "It has a few values, each of which is shared."
    if column.kind == "health" and _is_medical_list(column, holders):
        return "Its values come from a list of medical codes or terms."
    return None


def _is_measurement(column: Column) -> bool:
    """Amounts, counts and scores, as against phones and other codes that are written in digits."""
    if column.dtype == pl.Duration:
        return True
    if column.is_named_as_key or column.matching(_NUMBER) < 1 or column.matching(r"^\+|^0[0-9]"):
        return False
    numbers = _magnitudes(column.text).to_numpy()
    usual, top = np.quantile(numbers, [0.5, 0.99])
    # A rare cell of words, or a phone number among small amounts, is in no sample.
    plain = partial(column.table.reader.normalized, names=[_VALUE])
    cells = column.table.cells(value=column).map(plain)
    if cells.sum(lambda part: _strays(part[_VALUE], max(1e8, 1e4 * top))):
        return False
    has_units = column.matching(r"\.[0-9]*[1-9]|,[0-9]{1,2}$|[%\p{Sc}]") >= 0.1
    if names_a_measure(column.name):
        # Long whole numbers of one length are codes or times, whatever the heading says. They are
        # so sooner where it only mentions a measure, as `tax_file` does.
        is_sure = is_measure(column.noun) or column.words & _AMOUNTS
        is_long = usual >= (1e8 if is_sure else 1e4)
        if has_units or not is_long or np.mean(numbers % 100 == 0) > 0.5 or top > 5 * usual:
            return True
    if _names_someone(column) or usual >= (1e8 if has_units else 1e6):
        return False
    return has_units or _is_distributed_as_a_measurement(column, numbers)


def _magnitudes(text: pl.Series) -> pl.Series:
    digits = text.str.replace_all(r"[^0-9.eE+-]", "")
    return digits.cast(pl.Float64, strict=False).abs().fill_null(0)


def _strays(cells: pl.Series, most: float) -> int:
    """How many distinct cells are neither missing nor a number of at most that size."""
    if not is_text(cells.dtype):
        numbers = cells.cast(pl.Float64)
        return int((numbers.is_finite() & (numbers.abs() > most)).sum())
    text = cells.unique().cast(pl.String).str.strip_chars()
    text = text.filter(~_is_missing(text))
    return int((~text.str.contains(_NUMBER) | (_magnitudes(text) > most)).sum())


def _is_distributed_as_a_measurement(column: Column, numbers: np.ndarray) -> bool:
    """Measurements lie on a short scale or thin out at an end. Codes fill their blocks evenly."""
    values = np.unique(numbers)
    if values[-1] <= 250:
        if (holders := _holders(column)) is None:
            return False
        # A value that nobody else has, for each person, is their number.
        return len(holders) <= K or (holders[ROWS] == 1).sum() <= 0.9 * len(holders)
    if len(values) < 0.3 * (values[-1] - values[0]):
        # In a wide range, only codes come up again and again.
        if len(values) < 50 or (len(numbers) > 3 * len(values) and values[-1] >= 1e4):
            return False
        numbers = values
    low, first, third, high = np.quantile(numbers, [0.02, 0.25, 0.75, 0.98])
    gap = np.diff(values[(low <= values) & (values <= high)]).max(initial=0)
    return bool(third - first <= 0.4 * (high - low) and gap <= 0.25 * (high - low))


def _few(column: Column) -> int:
    """How many values it may have, if they are common."""
    if names_a_category(column):
        return _FEW_CATEGORIES
    if column.known_names >= 0.3 or column.matching(r"(?:[0-9].{0,2}){4}"):
        # A few phones or staff numbers are common in a log, too.
        return 0
    if _names_someone(column):
        return _FEW_PROPER_NOUNS if column.is_numeric else 0
    are_proper = column.matching(r"^\p{Lu}\pL{2}|[\pL&&\P{Latin}]") >= 0.5
    return _FEW_PROPER_NOUNS if are_proper else _FEW


def _are_common(column: Column, holders: pl.DataFrame) -> bool:
    rare = holders.filter(pl.col(ROWS) < K)[ROWS]
    # One option of a list can be seldom chosen. Free text is neither shared nor a single word.
    is_list = names_a_category(column) and 4 * len(rare) <= len(holders) <= _FEW
    are_words = holders[_VALUE].str.contains(r"^[a-z0-9_-]+$").all()
    return rare.is_empty() or (is_list and are_words and (rare > 1).all())


def _is_medical_list(column: Column, holders: pl.DataFrame) -> bool:
    """Diagnoses have a long tail of rare ones, so their codes and labels are told another way."""
    if holders[_VALUE].str.contains(ICD).all():
        return True
    rare = holders.filter(pl.col(ROWS) < K)
    # A record number is one person's, where much of a code list is in common use.
    if 10 * rare[ROWS].sum() > 7 * holders[ROWS].sum():
        return False
    if _is_code(column) or any(map(_is_code, _twins(column))):
        return True
    return column.mentioning(HEALTH) > 0 and _are_medical_terms(rare[_VALUE])


def _is_code(column: Column) -> bool:
    named = column.words & CODE_SYSTEMS or column.name.lower().endswith("code")
    if not named or (holders := _holders(column)) is None:
        return False
    return holders[_VALUE].str.contains(r"^[0-9A-Z][0-9A-Z.-]{0,17}$").all()


def _twins(column: Column) -> Iterator[Column]:
    """The columns that have one value for each of this one's, and the other way round."""
    for other in column.table.of_kind("health", "other"):
        if other is not column and other.distinct == column.distinct:
            both = column.table.cells(value=column, other=other)
            pairs = count_by(both, [_VALUE, "other"]).collect().drop_nulls(_VALUE)
            if pairs[_VALUE].is_unique().all() and not pairs["other"].has_nulls():
                yield other


def _are_medical_terms(rare: pl.Series) -> bool:
    """Whether they are short terms, such as "acute bronchitis", and name nobody."""
    terms = rare.str.to_lowercase().str.extract_all(r"\pL+")

    def mention(lexicon: frozenset[str]) -> pl.Series:
        return terms.list.eval(pl.element().is_in(list(lexicon))).list.any()

    is_term = rare.str.contains(r"^\p{Latin}+(?:[ '-](?:[a-z]+|[0-9])){0,3}$")
    is_word = rare.str.contains(r"^[a-z]+$")
    return bool((is_term & (is_word | mention(HEALTH)) & ~mention(NAMES)).all())
