"""Guesses, from one table alone, which column says whose each row is."""

from itertools import chain

import polars as pl

from tirai._columns.codes import factorize
from tirai._dp.person_key import person_keys
from tirai._engine.ops import count_by
from tirai._relational.nouns import EVENTS, HOUSEHOLDS, THINGS, Rank, abbreviates, rank, stem
from tirai.release._checks.column_names import names_a_quantity
from tirai.release._starter._draft import Column, Draft, Guess

# All rows of one person agree in these, and nearly always in their age.
_TRAITS = ("birth_date", "birth_year", "sex", "name", "email", "national_id", "postcode")
_CONTACTS = ("email", "national_id", "phone")


def guess_person(table: Draft) -> Guess:
    """From the surest sign to the weakest: names, then values, and last a key for each row."""
    names, people = person_keys(table.frame.schema), rank(table.noun)
    named = [key for key in table.columns if key.name in names and key.size]
    unnamed = [key for key in table.columns if _is_unexplained(key) and key not in named]
    if people and (key := _key_of_its_people(table, named, unnamed)):
        return Guess(key, table.noun, people)
    if found := _among_named(named):
        return found
    if key := next(filter(_fixes_traits, unnamed), None):
        return Guess(key, key.noun, Rank.UNNAMED)
    if people and not table.unique_keys:
        return Guess(None, table.noun, people, (), _has_people_twice(table))
    if table.unique_keys and table.unique_keys[0].noun not in EVENTS and _lists_people(table):
        return Guess(table.unique_keys[0], table.noun, people or Rank.UNNAMED)
    repeated = list(filter(_repeats, unnamed))
    contacts = [key for key in repeated if key.kind in _CONTACTS]
    if len(contacts) == 1:
        return Guess(contacts[0], contacts[0].noun, Rank.UNNAMED)
    doubts = [key for key in repeated if key.kind != "name"] or filter(_hides_a_key, table.columns)
    return Guess(candidates=tuple(doubts), has_people_twice=_has_people_twice(table))


def _key_of_its_people(table: Draft, named: list[Column], unnamed: list[Column]) -> Column | None:
    """Of a table that is named for people, which may still have several rows for each."""
    own = next((key for key in table.unique_keys if key.is_own), None)
    # `patient_id` beside `id` is the patient's, and `referring_patient_id` is not.
    namesakes = (key for key in named if key is not own and stem(key.name) == (table.noun,))
    if found := next(chain(namesakes, filter(_fixes_traits, named + unnamed)), None):
        return found
    if own:
        return None if _has_people_twice(table) else own
    return next((key for key in named if abbreviates(key.noun, table.noun)), None)


def _among_named(named: list[Column]) -> Guess | None:
    """The patient before the user, and the user before the doctor, unless the values say."""
    ranks = {key: key.rank or Rank.SUBJECTS for key in list(filter(_fixes_traits, named)) or named}
    best = max(ranks.values(), default=Rank.NOBODY)
    pool = [key for key in ranks if ranks[key] == best]
    if best == Rank.STAFF:
        # The ages in a table of visits are not those of the doctors.
        theirs = [key for key in pool if not _traits(key) or _fixes_traits(key)]
        pool = [key for key in pool if key.is_unique] or theirs
    if not pool:
        return None
    if all(_determines(pool[0], other) and _determines(other, pool[0]) for other in pool[1:]):
        # They group the rows alike, as `patient_id` and `mrn` do.
        return Guess(pool[0], pool[0].noun, best)
    return Guess(candidates=tuple(pool))


def _is_unexplained(key: Column) -> bool:
    """Whether it is an identifier that is not named for a thing, an event, a date or the staff."""
    return (
        key.kind in ("key", *_CONTACTS, "account", "card", "hash", "device", "name")
        and key.noun not in THINGS | EVENTS | {"year", "month", "day", "date"}
        and (key.rank != Rank.STAFF or key.noun in HOUSEHOLDS)
        and key.size > 0
    )


def _hides_a_key(code: Column) -> bool:
    """Whether the scan did not know it, and its rows agree as those of one person would."""
    if code.kind == "other":
        digits = 5 if names_a_quantity(code.name) else 1
        is_code = code.matching(rf"\pL|^[0-9 ()+-]{{{digits},}}$") == 1
    else:
        # The scan can take a key for a postcode, or for a recoding of the birth dates.
        is_plain = code.dates > 0 or code.between(1880, 2100) or code.is_named_for_its_kind
        is_code = code.kind in ("place", "postcode", "birth_date") and not is_plain
    if not is_code or not code.is_varied or code.noun in THINGS | EVENTS:
        return False
    return len(_traits(code)) > 1 and _repeats(code) and _agree(code, _traits(code))


def _lists_people(table: Draft) -> bool:
    """Whether each row has a name, a birth date or the like, and no two are the same person."""
    if table.noun in EVENTS | THINGS or _has_people_twice(table):
        return False
    if rank(table.noun) or any(contact.is_unique for contact in table.of_kind(*_CONTACTS)):
        return True
    names = [c for c in table.of_kind("name") if c.noun != "name" or c.known_names > 0.1]
    telling = next(iter(names + table.of_kind("birth_date")), None)
    if telling is None or not telling.size:
        return False
    others = [trait for trait in table.of_kind(*_TRAITS) if trait is not telling]
    return _combinations(telling, others) >= 0.97 * telling.count.present


def _has_people_twice(table: Draft) -> bool:
    """Whether the rows with one birth date also agree in the other traits."""
    # An age follows from the birth date, whoever has it.
    births, others = table.of_kind("birth_date"), table.of_kind("sex", "name", "postcode")
    return bool(others) and any(_repeats(birth) and _agree(birth, others) for birth in births)


def _repeats(key: Column) -> bool:
    return key.count.repeats > 0.1 * key.count.present


def _traits(key: Column) -> list[Column]:
    return [trait for trait in key.table.of_kind(*_TRAITS, "age") if trait is not key]


def _fixes_traits(key: Column) -> bool:
    """Whether a key repeats, and its rows agree in sex, birth date and so on, beyond chance."""
    traits = _traits(key)
    if not traits or key.count.repeats < max(5, 0.03 * key.table.height):
        return False
    # Namesakes share a sex, and neighbours a postcode.
    if key.kind == "name" or key.noun in HOUSEHOLDS:
        return bool(key.table.of_kind("age", "birth_date", "birth_year")) and _agree(key, traits)
    lasting = [trait for trait in traits if trait.kind != "age"]
    return _agree(key, traits) or (bool(lasting) and _agree(key, lasting))


def _agree(key: Column, traits: list[Column]) -> bool:
    sample = key.table.sample(traits, 10_000)
    if factorize(sample).sizes.max() > 0.7 * sample.height:
        return False
    # Some people move, and some cells are mistyped.
    allowed = 0.15 * min(key.count.repeats, key.count.distinct)
    return _combinations(key, traits) - key.count.distinct <= allowed


def _determines(key: Column, other: Column) -> bool:
    return _combinations(key, [other]) == key.count.distinct


def _combinations(key: Column, others: list[Column]) -> int:
    """How many distinct rows those columns have where `key` is not null."""
    columns = {str(at): column for at, column in enumerate([key, *others])}
    rows = key.table.cells(**columns).map(lambda part: part.filter(pl.first().is_not_null()))
    return count_by(rows, list(columns)).height()
