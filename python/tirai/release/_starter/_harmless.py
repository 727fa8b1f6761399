"""Tells whether a column is known to be harmless: a measurement, a category or a list of codes.

A sample can rule a column out. Only all its rows can let it through.
"""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import polars as pl

from tirai._columns.headings import NAME, PERSON, THING, words
from tirai._columns.lexicon import FLAGS, HEALTH, MISSING, NAMES
from tirai._columns.text import is_text, to_text
from tirai._engine.ops import ROWS, count_by
from tirai._engine.table import PartitionedTable
from tirai.release._checks.column_names import is_measure, names_a_measure
from tirai.release._starter._nouns import THINGS, is_named_as_key, noun, rank
from tirai.release._starter._draft import ScannedTable

# The size of a class, and so the number of people who make a value common.
K = 5
# How many values are a few: under a heading that names a category, under any other, and of
# words that might be names.
_FEW_CATEGORIES, _FEW, _FEW_PROPER_NOUNS = 200, 20, 7
_MOST_CODES = 100_000
_VALUE, _PERSON = "value", "person"

_AMOUNTS = words("price cost amount total revenue salary wage income balance cents")
_CATEGORIES = (THING | THINGS) - words("file field column page table") | words(
    "kind outcome result stage level grade priority severity segment mode source platform size "
    "diagnosis condition procedure medication treatment symptom religion cause"
)
_CODE_SYSTEMS = words("code cd icd snomed cpt hcpcs loinc ndc atc drg rxnorm dx diag")
# "Name", "given name" and "surname" in languages whose names the scan cannot tell from words.
_NAME_ELSEWHERE = words(
    "имя фамилия отчество фио імʼя прізвище име نام اسم الاسم اللقب שם ονομα επωνυμο नाम নাম "
    "ชื่อ นามสกุล 名 姓 名字 名前 氏名 이름 성명 성 "
    "imie nazwisko jmeno prijmeni ad adi soyad soyadi isim "
    "ten navn namn fornamn efternamn nimi etunimi sukunimi nev nume prenume ime prezime jina"
)
_NUMBER = r"^[-+(]?\p{Sc}? ?(?:[0-9][0-9,]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? ?[%\p{Sc})]?$"
_ICD = r"^[A-Z][0-9][0-9A-Z](?:\.?[0-9A-Z]{1,4})?$"


class CountedColumn:
    """One column of a table, over all its rows. Without stored `people`, each row counts as one."""

    def __init__(self, table: ScannedTable, name: str, people: str | None) -> None:
        self.table, self.name, self.people = table, name, people
        self.seen, self.kind = table.profiles[name], table.kinds[name]
        self.words = set(self.seen.heading.words)

    def cells(self) -> PartitionedTable:
        """With their numbers in the plain spelling."""
        written = self.table.cells(value=self.name)
        return written.map(partial(self.table.reader.normalized, names=[_VALUE]))

    @cached_property
    def holders(self) -> pl.DataFrame | None:
        """Each value that is not missing, and how many people have it. `None` for too many."""
        rows = self.table.all_rows
        if self.people:
            pairs = rows.read({_VALUE: rows.source[self.name], _PERSON: self.people})
            cells = count_by(pairs, [_VALUE, _PERSON]).columns([_VALUE])
        else:
            cells = self.table.cells(value=self.name)
        counted = count_by(cells, [_VALUE]).persist()
        if counted.height() > _MOST_CODES:
            return None
        found = counted.collect()
        found = found.with_columns(to_text(found[_VALUE]).alias(_VALUE))
        return found.filter(~_is_missing(found[_VALUE]))

    @property
    def names_a_category(self) -> bool:
        """`payment_type`, `product_name` and `ENCOUNTERCLASS`, but not `customer_code`."""
        last = "".join(self.seen.heading.words[-1:])
        glued = last.endswith(("class", "type", "status", "category"))
        named = {noun(self.name), *(self.words if last in NAME else ())}
        return glued or bool(named & _CATEGORIES)

    @property
    def names_someone(self) -> bool:
        written = set(self.name.casefold().replace("_", " ").split())
        if (self.words | written) & (NAME | _NAME_ELSEWHERE) and not self.names_a_category:
            return True
        return noun(self.name) == "by" or noun(self.name) in PERSON or bool(rank(noun(self.name)))


def _is_missing(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase().is_in(["", *MISSING]).fill_null(True)


def harmless(column: CountedColumn) -> str | None:
    """Why the column may be released, or `None` if nothing shows that it may."""
    if column.seen.column.dtype == pl.Binary or not column.seen.size:
        return None
    if _is_measurement(column):
        return "It is a measurement."
    if _is_flag(column):
        return "It says yes or no."
    if _has_few_common_values(column):
        return "It has a few values, each of which is shared."
    if column.kind == "health" and (_is_code_list(column) or _has_only_medical_terms(column)):
        return "Its values come from a list of medical codes or terms."
    return None


def _is_measurement(column: CountedColumn) -> bool:
    """Amounts, counts and scores, as against phones and other codes that are written in digits."""
    seen, dtype = column.seen, column.seen.column.dtype
    if dtype == pl.Duration:
        return True
    if is_named_as_key(column.name) or seen.matching(_NUMBER) < 1 or seen.matching(r"^\+|^0[0-9]"):
        return False
    numbers = _magnitudes(seen.text).to_numpy()
    usual, top = np.quantile(numbers, [0.5, 0.99])
    # A rare cell of words, or a phone number among small amounts, is in no sample.
    if column.cells().sum(lambda part: _strays(part[_VALUE], max(1e8, 1e4 * top))):
        return False
    has_units = seen.matching(r"\.[0-9]*[1-9]|,[0-9]{1,2}$|[%\p{Sc}]") >= 0.1
    if names_a_measure(column.name):
        # Long whole numbers of one length are codes or times, whatever the heading says. They are
        # so sooner where it only mentions a measure, as `tax_file` does.
        is_sure = is_measure(noun(column.name)) or column.words & _AMOUNTS
        is_long = usual >= (1e8 if is_sure else 1e4)
        if has_units or not is_long or np.mean(numbers % 100 == 0) > 0.5 or top > 5 * usual:
            return True
    if column.names_someone or usual >= (1e8 if has_units else 1e6):
        return False
    return has_units or _is_distributed_as_a_measurement(numbers, _is_one_each(column))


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


def _is_one_each(column: CountedColumn) -> bool:
    """Whether each person has a value that nobody else has."""
    holders = column.holders
    return holders is None or (len(holders) > K and (holders[ROWS] == 1).sum() > 0.9 * len(holders))


def _is_distributed_as_a_measurement(numbers: np.ndarray, is_one_each: bool) -> bool:
    """Measurements lie on a short scale or thin out at an end. Codes fill their blocks evenly."""
    values = np.unique(numbers)
    if values[-1] <= 250:
        return not is_one_each
    if len(values) < 0.3 * (values[-1] - values[0]):
        # In a wide range, only codes come up again and again.
        if len(values) < 50 or (len(numbers) > 3 * len(values) and values[-1] >= 1e4):
            return False
        numbers = values
    low, first, third, high = np.quantile(numbers, [0.02, 0.25, 0.75, 0.98])
    gap = np.diff(values[(low <= values) & (values <= high)]).max(initial=0)
    return bool(third - first <= 0.4 * (high - low) and gap <= 0.25 * (high - low))


def _is_flag(column: CountedColumn) -> bool:
    if not column.seen.is_flag or column.holders is None:
        return False
    return bool(column.holders[_VALUE].str.to_lowercase().is_in(list(FLAGS)).all())


def _has_few_common_values(column: CountedColumn) -> bool:
    seen = column.seen
    if column.names_a_category:
        most = _FEW_CATEGORIES
    elif seen.known_names >= 0.3 or seen.matching(r"(?:[0-9].{0,2}){4}"):
        # A few phones or staff numbers are common in a log, too.
        return False
    elif column.names_someone:
        most = _FEW_PROPER_NOUNS if seen.is_numeric else 0
    else:
        proper = seen.matching(r"^\p{Lu}\pL{2}|[\pL&&\P{Latin}]") >= 0.5
        most = _FEW_PROPER_NOUNS if proper else _FEW
    if seen.distinct > most or column.holders is None or len(column.holders) > most:
        return False
    rare = column.holders.filter(pl.col(ROWS) < K)
    # One option of a list can be seldom chosen. Free text is neither shared nor a single word.
    is_list = column.names_a_category and len(column.holders) <= _FEW
    is_list = is_list and column.holders[_VALUE].str.contains(r"^[a-z0-9_-]+$").all()
    return rare.is_empty() or (is_list and 4 * len(rare) <= len(column.holders) and _shared(rare))


def _shared(holders: pl.DataFrame) -> bool:
    return bool((holders[ROWS] > 1).all())


def _is_code_list(column: CountedColumn) -> bool:
    """Diagnoses have a long tail of rare ones, so their codes and labels are told another way."""
    if (holders := column.holders) is None:
        return False
    if holders[_VALUE].str.contains(_ICD).all():
        return True
    return _is_widely_shared(holders) and (_is_code(column) or any(map(_is_code, _twins(column))))


def _is_widely_shared(holders: pl.DataFrame) -> bool:
    """A record number is one person's, where much of a code list is in common use."""
    people = holders[ROWS].to_numpy()
    return bool(people[people >= K].sum() >= 0.3 * people.sum())


def _is_code(column: CountedColumn) -> bool:
    named = column.words & _CODE_SYSTEMS or column.name.lower().endswith("code")
    if not named or column.holders is None:
        return False
    return bool(column.holders[_VALUE].str.contains(r"^[0-9A-Z][0-9A-Z.-]{0,17}$").all())


def _twins(column: CountedColumn) -> Iterator[CountedColumn]:
    """The columns that have one value for each of this one's, and the other way round."""
    table = column.table
    for name in table.of_kind("health", "other"):
        if name != column.name and table.profiles[name].distinct == column.seen.distinct:
            both = table.cells(value=column.name, person=name)
            pairs = count_by(both, [_VALUE, _PERSON]).collect().drop(ROWS).drop_nulls(_VALUE)
            if pairs[_VALUE].is_unique().all() and not pairs[_PERSON].has_nulls():
                yield CountedColumn(table, name, column.people)


def _has_only_medical_terms(column: CountedColumn) -> bool:
    """Whether its rare values are short terms, such as "acute bronchitis", and name nobody."""
    holders = column.holders
    if holders is None or not column.seen.mentioning(HEALTH) or not _is_widely_shared(holders):
        return False
    rare = holders.filter(pl.col(ROWS) < K)[_VALUE]
    terms = rare.str.to_lowercase().str.extract_all(r"\pL+")

    def mention(lexicon: frozenset[str]) -> pl.Series:
        return terms.list.eval(pl.element().is_in(list(lexicon))).list.any()

    is_term = rare.str.contains(r"^\p{Latin}+(?:[ '-](?:[a-z]+|[0-9])){0,3}$")
    is_word = rare.str.contains(r"^[a-z]+$")
    return bool((is_term & (is_word | mention(HEALTH)) & ~mention(NAMES)).all())
