"""Chooses what becomes of each column. What is not known to be harmless is dropped."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TypeVar

import polars as pl

from tirai._columns.text import is_text
from tirai._relational.inference import Evidence
from tirai._relational.nouns import LABELS, rank
from tirai.identity import KINDS_IN_TEXT, fake_kind, find_in_parts
from tirai.release._checks.column_names import names_a_measure
from tirai.release._starter._draft import Column, Draft, Treatment
from tirai.release._starter._harmless import harmless, names_a_category
from tirai.release._starter._quasi import AGES, candidates, choose_quasi, misspelling
from tirai.release._starter._toml import inline
from tirai.release._steps.dates import instants

_UNKNOWN = "Not known to be harmless: it is neither a measurement nor a few common values."
_UNUSABLE = Treatment("drop", "A release cannot check a column of this type or name.")
_Member = TypeVar("_Member")


def treat(tables: Sequence[Draft]) -> None:
    keys = _keys(tables)
    # A recipient can join the tables that have a person, and those that link to them.
    linked = ([each, *(to.parent for to in each.outward if to.parent.personal)] for each in tables)
    joined = _merged([[each for each in tables if each.person], *linked])
    anonymized = set(map(_to_anonymize, joined))
    for table in tables:
        decided = _identifying(table) | keys
        if table in anonymized:
            table.quasi = choose_quasi(table, [c for c in candidates(table) if c not in decided])
        reasons = dict(table.scan.select("column", "reason").iter_rows())
        table.treatments = dict.fromkeys(reasons, _UNUSABLE) | {
            column.name: decided.get(column) or _treatment(column, reasons[column.name])
            for column in table.columns
        }


def _merged(groups: Iterable[list[_Member]]) -> list[list[_Member]]:
    """Groups that share a member become one, in the order in which their members were met."""
    merged: list[list[_Member]] = []
    for group in filter(None, groups):
        met = [each for each in merged if not set(each).isdisjoint(group)]
        merged = [each for each in merged if each not in met]
        merged.append(list(dict.fromkeys(chain(*met, group))))
    return merged


def _keys(tables: Sequence[Draft]) -> dict[Column, Treatment]:
    """Every column that holds the values of one key is treated alike, so that the tables join."""
    links = [link for table in tables for link in table.links]
    people = [table.person for table in tables if table.person]
    treatments: dict[Column, Treatment] = {}
    domains: set[str] = set()
    for key, *others in _merged([people, *([link.key, link.column] for link in links)]):
        if not others:
            continue
        name, place = key.table.name, f"{key.table.name}.{key.name}"
        domains.add(domain := place if name in domains else name)
        treatment = Treatment("token", f"It links the tables by {place}.", {"domain": domain})
        if not key.table.personal and all(map(_is_natural_code, [key, *others])):
            treatment = Treatment("keep", f"It holds the codes of {name}, which is about nobody.")
        treatments |= dict.fromkeys([key, *others], treatment)
    for link in links:
        # What the catalogue lacks is not known to be a code.
        if link.orphans and treatments[link.column].action == "keep":
            reason = f"Some of its values are not in {link.parent.name}."
            treatments[link.column] = Treatment("drop", reason, is_doubtful=True)
    return treatments


def _is_natural_code(column: Column) -> bool:
    """A diagnosis code means something to the recipient, where a row's number does not."""
    is_code = column.kind in ("other", "health") or "code" in column.name.lower()
    return is_code and column.kind != "key" and not column.is_numeric


def _identifying(table: Draft) -> dict[Column, Treatment]:
    """The columns that say who someone is, whatever the scan took them for."""
    dropped = {}
    for stray in table.strays:
        column, is_unknown = stray.column, stray.column.kind == "other"
        # A score from 1 to 100 lies among the IDs of a hundred people by accident.
        if stray.evidence > Evidence.CHANCE or (is_unknown and not names_a_measure(column.name)):
            reason = f"It seems to hold the values of {stray.parent.name}.{stray.key.name}."
            dropped[column] = Treatment("drop", reason, is_doubtful=is_unknown)
    people = filter(None, (table.person, table.guess.column, *table.candidates))
    return dropped | dict.fromkeys(people, Treatment("drop", "It is the key of a person."))


def _to_anonymize(group: list[Draft]) -> Draft | None:
    """k holds for a table alone, so of those that join only one keeps its quasi-identifiers."""

    def merit(table: Draft) -> tuple[int, int, int, str]:
        return len(table.of_kind(*AGES, "sex")), len(candidates(table)), table.height, table.name

    pool = [table for table in group if table.person or table.candidates]
    pool = pool or [table for table in group if not table.is_catalogue]
    # The rows of one person, which a token joins, can be unique together.
    return max(list(filter(_has_a_row_each, pool)) or pool, key=merit, default=None)


def _has_a_row_each(table: Draft) -> bool:
    return bool(rank(table.noun) or (table.person and table.person.is_unique))


def _treatment(column: Column, reason: str) -> Treatment:
    table, quasi = column.table, column.table.quasi.weights
    as_nothing_personal = {"kind": "other"} if column.role == "identifier" else {}
    if weight := quasi.get(column.name):
        return Treatment("quasi", reason, {"weight": weight} if weight > 1 else {})
    if table.is_catalogue and _is_label(column):
        return Treatment("keep", "It describes what is about nobody.", as_nothing_personal)
    if _is_year(column):
        return Treatment("keep", "It is a year.", as_nothing_personal)
    if column.role == "identifier":
        return Treatment("drop", f"{reason} {_stand_in(column)}")
    if fault := misspelling(column):
        return Treatment("drop", fault, is_doubtful=True)
    # In a table with a row for each person, a date is one more trait of theirs.
    if column.kind == "date" and (table.person or table.outward) and not _has_a_row_each(table):
        if _are_dates(column):
            return Treatment("year", reason)
        return Treatment("drop", "Some of its cells are not dates.", is_doubtful=True)
    if column.role == "quasi":
        return Treatment("drop", f'{reason} To keep it, make it "quasi".' if quasi else reason)
    if why := harmless(column):
        # A release scans numbers as they are written, and 1.234,50 could pass for a key.
        is_normalized = not table.frame.get_column(column.name).equals(column.written)
        options = {"kind": column.kind} if is_normalized else {}
        if column.role == "other":
            return Treatment("keep", why, options)
        return Treatment("sensitive", f"{reason} {why}", options)
    return Treatment("drop", _UNKNOWN, is_doubtful=True)


def _stand_in(column: Column) -> str:
    """The treatment that would leave something in its place. Neither is known to be harmless."""
    if column.kind == "free_text":
        return 'To keep the rest of the text, make it "redact".' if is_text(column.dtype) else ""
    if column.kind == "key" and column.can_join:
        return f"To replace it: {inline({'as': 'key', 'domain': column.noun or column.table.name})}"
    kind = fake_kind(column.column.alias(column.name), column.kind) if column.can_join else None
    return f"To fake it: {inline({'as': 'fake', 'kind': kind})}" if kind else ""


def _is_label(column: Column) -> bool:
    """Each row of a catalogue has its own name and category, so these need not be common."""
    is_named = names_a_category(column) or column.words & LABELS
    if not is_named or column.role == "quasi" or column.is_named_as_key:
        return False
    rows, kinds = column.table.rows, [kind for kind in KINDS_IN_TEXT if kind != "date"]
    return not find_in_parts(rows.as_source(rows.source), [column.name], kinds)


def _is_year(column: Column) -> bool:
    """The scan takes `yearID` for a key."""
    if column.noun != "year" or column.kind not in ("key", "other"):
        return False
    cells = column.keys().map(lambda part: part.cast(pl.String).cast(pl.Float64, strict=False))
    return all(cells.each(lambda part: part.to_series().fill_null(0).is_between(1800, 2200).all()))


def _are_dates(column: Column) -> bool:
    if not is_text(column.dtype):
        return column.dtype in (pl.Date, pl.Datetime)
    name = column.name

    def are_read(part: pl.DataFrame) -> bool:
        cells = column.table.normalized(part.unique(), [name]).to_series()
        return instants(cells).null_count() == cells.null_count()

    return all(column.table.cells(**{name: column}).each(are_read))
