"""Guesses, from one table alone, which column says whose each row is."""

from dataclasses import dataclass
from itertools import chain

import polars as pl

from tirai._columns.codes import factorize
from tirai._dp.person_key import person_keys
from tirai._engine.ops import count_by
from tirai._relational.links import KEY
from tirai.release._checks.column_names import names_a_quantity
from tirai.release._starter._nouns import (
    EVENTS,
    HOUSEHOLDS,
    THINGS,
    Rank,
    abbreviates,
    noun,
    rank,
    stem,
)
from tirai.release._starter._draft import ScannedTable

# All rows of one person agree in these, and nearly always in their age.
_TRAITS = ("birth_date", "birth_year", "sex", "name", "email", "national_id", "postcode")
_CONTACTS = ("email", "national_id", "phone")


@dataclass(frozen=True)
class Guess:
    """Without a `column`, the unit is a row, unless there are `candidates` to choose from."""

    column: str | None = None
    # What kind of people they are.
    noun: str = ""
    rank: Rank = Rank.NOBODY
    candidates: tuple[str, ...] = ()
    # Whether the rows show that people repeat, though no column says who they are.
    has_people_twice: bool = False


def guess_person(table: ScannedTable) -> Guess:
    """From the surest sign to the weakest: names, then values, and last a key for each row."""
    named = [name for name in person_keys(table.frame.schema) if _has_values(table, name)]
    unnamed = [name for name in _unexplained_keys(table) if name not in named]
    if rank(table.noun) and (column := _key_of_its_people(table, named, unnamed)):
        return Guess(column, table.noun, rank(table.noun))
    if found := _among_named(table, named):
        return found
    if column := next((name for name in unnamed if _fixes_traits(table, name)), None):
        return Guess(column, noun(column), Rank.UNNAMED)
    if rank(table.noun) and not table.unique_keys:
        return Guess(None, table.noun, rank(table.noun), (), _has_people_twice(table))
    if table.unique_keys and noun(table.unique_keys[0]) not in EVENTS and _lists_people(table):
        return Guess(table.unique_keys[0], table.noun, rank(table.noun) or Rank.UNNAMED)
    repeated = [name for name in unnamed if _repeats(table, name)]
    contacts = [name for name in repeated if table.kinds[name] in _CONTACTS]
    if len(contacts) == 1:
        return Guess(contacts[0], noun(contacts[0]), Rank.UNNAMED)
    doubts = [name for name in repeated if table.kinds[name] != "name"] or _hidden_keys(table)
    return Guess(candidates=tuple(doubts), has_people_twice=_has_people_twice(table))


def _key_of_its_people(table: ScannedTable, named: list[str], unnamed: list[str]) -> str | None:
    """Of a table that is named for people, which may still have several rows for each."""
    own = next(filter(table.owns, table.unique_keys), None)
    # `patient_id` beside `id` is the patient's, and `referring_patient_id` is not.
    namesakes = (name for name in named if name != own and stem(name) == (table.noun,))
    repeated = (name for name in (*named, *unnamed) if _fixes_traits(table, name))
    if found := next(chain(namesakes, repeated), None):
        return found
    if own:
        return None if _has_people_twice(table) else own
    return next((name for name in named if abbreviates(noun(name), table.noun)), None)


def _among_named(table: ScannedTable, named: list[str]) -> Guess | None:
    """The patient before the user, and the user before the doctor, unless the values say."""

    def rank_of(name: str) -> Rank:
        return rank(noun(name)) or Rank.SUBJECTS

    pool = [name for name in named if _fixes_traits(table, name)] or named
    best = max(map(rank_of, pool), default=Rank.NOBODY)
    pool = [name for name in pool if rank_of(name) == best]
    if best == Rank.STAFF:
        # The ages in a table of visits are not those of the doctors.
        theirs = [name for name in pool if not _traits(table, name) or _fixes_traits(table, name)]
        pool = list(filter(table.is_unique, pool)) or theirs
    if not pool:
        return None
    if all(_are_synonyms(table, pool[0], other) for other in pool[1:]):
        return Guess(pool[0], noun(pool[0]), best)
    return Guess(candidates=tuple(pool))


def _has_values(table: ScannedTable, name: str) -> bool:
    return name in table.profiles and table.profiles[name].size > 0


def _unexplained_keys(table: ScannedTable) -> list[str]:
    """The identifiers that are not named for a thing, an event, a date or the staff."""
    others = THINGS | EVENTS | {"year", "month", "day", "date"}
    return [
        name
        for name in table.of_kind("key", *_CONTACTS, "account", "card", "hash", "device", "name")
        if noun(name) not in others
        and (rank(noun(name)) != Rank.STAFF or noun(name) in HOUSEHOLDS)
        and _has_values(table, name)
    ]


def _hidden_keys(table: ScannedTable) -> list[str]:
    """Codes that the scan did not know, whose rows agree as those of one person would."""

    def is_code(name: str) -> bool:
        seen = table.profiles[name]
        if table.kinds[name] == "other":
            digits = 5 if names_a_quantity(name) else 1
            return seen.matching(rf"\pL|^[0-9 ()+-]{{{digits},}}$") == 1
        # The scan can take a key for a postcode, or for a recoding of the birth dates.
        is_plain = seen.dates > 0 or seen.between(1880, 2100) or table.is_named_for_its_kind(name)
        return not is_plain

    return [
        name
        for name in table.of_kind("other", "place", "postcode", "birth_date")
        if table.profiles[name].is_varied
        and is_code(name)
        and noun(name) not in THINGS | EVENTS
        and len(_traits(table, name)) > 1
        and _repeats(table, name)
        and _agree(table, name, _traits(table, name))
    ]


def _lists_people(table: ScannedTable) -> bool:
    """Whether each row has a name, a birth date or the like, and no two are the same person."""
    if table.noun in EVENTS | THINGS or _has_people_twice(table):
        return False
    if rank(table.noun) or any(map(table.is_unique, table.of_kind(*_CONTACTS))):
        return True
    names = [
        name
        for name in table.of_kind("name")
        if noun(name) != "name" or table.profiles[name].known_names > 0.1
    ]
    telling = next(iter([*names, *table.of_kind("birth_date")]), None)
    if telling is None or not _has_values(table, telling):
        return False
    others = [name for name in table.of_kind(*_TRAITS) if name != telling]
    return _combinations(table, telling, others) >= 0.97 * table.count(telling).present


def _has_people_twice(table: ScannedTable) -> bool:
    """Whether the rows with one birth date also agree in the other traits."""
    births = table.of_kind("birth_date")
    # An age follows from the birth date, whoever has it.
    others = table.of_kind("sex", "name", "postcode")
    return bool(others) and any(
        _repeats(table, name) and _agree(table, name, others) for name in births
    )


def _repeats(table: ScannedTable, name: str) -> bool:
    count = table.count(name)
    return count.repeats > 0.1 * count.present


def _traits(table: ScannedTable, key: str) -> list[str]:
    return [name for name in table.of_kind(*_TRAITS, "age") if name != key]


def _fixes_traits(table: ScannedTable, key: str) -> bool:
    """Whether a key repeats, and its rows agree in sex, birth date and so on, beyond chance."""
    traits = _traits(table, key)
    if not traits or table.count(key).repeats < max(5, 0.03 * table.height):
        return False
    lasting = [name for name in traits if table.kinds[name] != "age"]
    # Namesakes share a sex, and neighbours a postcode.
    if table.kinds[key] == "name" or noun(key) in HOUSEHOLDS:
        telling = table.of_kind("age", "birth_date", "birth_year")
        return bool(telling) and _agree(table, key, traits)
    return _agree(table, key, traits) or (bool(lasting) and _agree(table, key, lasting))


def _agree(table: ScannedTable, key: str, traits: list[str]) -> bool:
    sample = table.sample(traits, 10_000)
    if factorize(sample).sizes.max() > 0.7 * sample.height:
        return False
    count = table.count(key)
    # Some people move, and some cells are mistyped.
    allowed = 0.15 * min(count.repeats, count.distinct)
    return _combinations(table, key, traits) - count.distinct <= allowed


def _are_synonyms(table: ScannedTable, one: str, other: str) -> bool:
    """Whether two keys, such as `patient_id` and `mrn`, group the rows alike."""
    return _combinations(table, one, [other]) == table.count(one).distinct and (
        _combinations(table, other, [one]) == table.count(other).distinct
    )


def _combinations(table: ScannedTable, key: str, others: list[str]) -> int:
    """How many distinct rows those columns have where `key` is not null."""
    columns = {KEY: key} | {str(at): name for at, name in enumerate(others)}
    rows = table.cells(**columns).map(lambda part: part.filter(pl.col(KEY).is_not_null()))
    return count_by(rows, list(columns)).height()
