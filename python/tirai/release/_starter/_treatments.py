"""Chooses what becomes of each column. What is not known to be harmless is dropped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tirai._columns.text import is_text
from tirai.identity import KINDS, KINDS_IN_TEXT, find_in_parts
from tirai.release._checks.column_names import names_a_measure
from tirai.release._starter._harmless import CountedColumn, harmless
from tirai.release._starter._nouns import LABELS, is_named_as_key, noun, rank
from tirai.release._starter._quasi import AGES, Quasi, candidates, choose_quasi, misspelling
from tirai.release._starter._references import Evidence
from tirai.release._starter._draft import ScannedTable
from tirai.release._starter._schema import Placed
from tirai.release._steps.dates import instants

_UNKNOWN = "Not known to be harmless: it is neither a measurement nor a few common values."


@dataclass(frozen=True)
class Treatment:
    action: str
    reason: str
    options: dict[str, Any] = field(default_factory=dict)
    # Whether it is dropped for want of evidence, where the scan found nothing against it.
    is_doubtful: bool = False


@dataclass(frozen=True)
class Treated:
    placed: Placed
    quasi: Quasi
    columns: dict[str, Treatment]

    @property
    def has_tokens(self) -> bool:
        return any(each.action == "token" for each in self.columns.values())

    @property
    def is_undecided(self) -> bool:
        """Whether the user must say who the person is, or that k is to count rows."""
        placed = self.placed
        counts_rows = bool(self.quasi.columns) and not placed.is_tied
        return bool(placed.candidates) or (counts_rows and placed.guess.has_people_twice)

    @property
    def is_pinned(self) -> bool:
        """Tokens join one night's release to the next, so both must have the same levels."""
        return self.has_tokens and bool(self.quasi.columns)


def treat(tables: Sequence[Placed]) -> Iterator[Treated]:
    keys = _keys(tables)
    anonymized = {_to_anonymize(group) for group in _joined(tables)}
    for placed in tables:
        table, decided = placed.table, _identifying(placed) | keys[placed]
        quasi = Quasi()
        if placed in anonymized:
            names = [name for name in _quasi_candidates(placed) if name not in decided]
            quasi = choose_quasi(table, names, placed.person)
        columns = {
            name: decided.get(name) or _treatment(placed, name, reason, quasi)
            for name, reason in table.scan.select("column", "reason").iter_rows()
        }
        yield Treated(placed, quasi, columns)


def _keys(tables: Sequence[Placed]) -> dict[Placed, dict[str, Treatment]]:
    """Every column that holds the values of one key is treated alike, so that the tables join."""
    groups: list[list[tuple[Placed, str]]] = []
    people = [(each, each.person) for each in tables if each.person]
    links = (
        [(parent, found.key), (each, column)]
        for each in tables
        for column, (found, parent) in each.links.items()
    )
    for ends in (people, *links):
        met = [group for group in groups if not set(group).isdisjoint(ends)]
        groups = [group for group in groups if group not in met]
        groups.append(list(dict.fromkeys([*(end for group in met for end in group), *ends])))

    treatments: dict[Placed, dict[str, Treatment]] = {each: {} for each in tables}
    domains: set[str] = set()
    for group in (group for group in groups if len(group) > 1):
        (owner, key), name = group[0], group[0][0].table.name
        domain = f"{name}.{key}" if name in domains else name
        domains.add(domain)
        treatment = Treatment("token", f"It links the tables by {name}.{key}.", {"domain": domain})
        if not owner.personal and all(_is_natural_code(each.table, c) for each, c in group):
            treatment = Treatment("keep", f"It holds the codes of {name}, which is about nobody.")
        for each, column in group:
            treatments[each][column] = treatment
    for each in tables:
        for column, (found, parent) in each.links.items():
            # What the catalogue lacks is not known to be a code.
            if found.orphans and treatments[each][column].action == "keep":
                treatments[each][column] = Treatment(
                    "drop", f"Some of its values are not in {parent.table.name}.", is_doubtful=True
                )
    return treatments


def _is_natural_code(table: ScannedTable, name: str) -> bool:
    """A diagnosis code means something to the recipient, where a row's number does not."""
    is_code = table.kinds[name] in ("other", "health") or "code" in name.lower()
    return is_code and table.kinds[name] != "key" and not table.profiles[name].is_numeric


def _identifying(placed: Placed) -> dict[str, Treatment]:
    """The columns that say who someone is, whatever the scan took them for."""
    table, dropped = placed.table, {}
    for column, found in placed.strays.items():
        # A score from 1 to 100 lies among the IDs of a hundred people by accident.
        is_chance = found.evidence == Evidence.CHANCE and (
            table.kinds[column] != "other" or names_a_measure(column)
        )
        if not is_chance:
            reason = f"It seems to hold the values of {found.parent.name}.{found.key}."
            dropped[column] = Treatment("drop", reason, is_doubtful=table.kinds[column] == "other")
    for column in filter(None, (placed.person, placed.guess.column, *placed.candidates)):
        dropped[column] = Treatment("drop", "It is the key of a person.")
    return dropped


def _joined(tables: Sequence[Placed]) -> list[set[Placed]]:
    """The groups of tables that a recipient can join."""
    groups = [{each for each in tables if each.person}]
    for each in tables:
        ours = {each, *(parent for _, parent in each.parents() if parent.personal)}
        met = [group for group in groups if group & ours]
        groups = [group for group in groups if group not in met] + [ours.union(*met)]
    return [group for group in groups if group]


def _to_anonymize(group: set[Placed]) -> Placed | None:
    """k holds for a table alone, so of those that join only one keeps its quasi-identifiers."""

    def has_a_row_each(each: Placed) -> bool:
        return bool(rank(each.table.noun) or (each.person and each.table.is_unique(each.person)))

    def merit(each: Placed) -> tuple[int, int, int, str]:
        traits = each.table.of_kind(*AGES, "sex")
        return len(traits), len(_quasi_candidates(each)), each.table.height, each.table.name

    pool = [each for each in group if each.person or each.candidates]
    pool = pool or [each for each in group if not each.is_catalogue]
    # The rows of one person, which a token joins, can be unique together.
    pool = list(filter(has_a_row_each, pool)) or pool
    return max(pool, key=merit, default=None)


def _quasi_candidates(placed: Placed) -> list[str]:
    return candidates(placed.table, bool(placed.person or placed.candidates))


def _treatment(placed: Placed, name: str, reason: str, quasi: Quasi) -> Treatment:
    table = placed.table
    kind = table.kinds[name]
    role = KINDS[kind].role
    if name not in table.profiles:
        return Treatment("drop", "A release cannot check a column of this type or name.")
    if name in quasi.columns:
        weight = {"weight": quasi.weights[name]} if name in quasi.weights else {}
        return Treatment("quasi", reason, weight)
    if placed.is_catalogue and _is_label(table, name):
        return Treatment("keep", "It describes what is about nobody.", _as_nothing_personal(kind))
    if _is_year(table, name):
        return Treatment("keep", "It is a year.", _as_nothing_personal(kind))
    if role == "identifier":
        return Treatment("drop", reason)
    if fault := misspelling(table, name):
        return Treatment("drop", fault, is_doubtful=True)
    if kind == "date" and _has_events(placed):
        if _are_dates(table, name):
            return Treatment("year", reason)
        return Treatment("drop", "Some of its cells are not dates.", is_doubtful=True)
    if role == "quasi":
        return Treatment("drop", reason + ' To keep it, make it "quasi".' * bool(quasi.columns))
    if why := harmless(CountedColumn(table, name, placed.people)):
        # A release scans numbers as they are written, and 1.234,50 could pass for a key.
        is_normalized = not table.frame.get_column(name).equals(table.written.get_column(name))
        options = {"kind": kind} if is_normalized else {}
        if role == "other":
            return Treatment("keep", why, options)
        return Treatment("sensitive", f"{reason} {why}", options)
    return Treatment("drop", _UNKNOWN, is_doubtful=True)


def _as_nothing_personal(kind: str) -> dict[str, str]:
    return {"kind": "other"} if KINDS[kind].role == "identifier" else {}


def _is_label(table: ScannedTable, name: str) -> bool:
    """Each row of a catalogue has its own name and category, so these need not be common."""
    column = CountedColumn(table, name, None)
    is_named = column.names_a_category or column.words & LABELS
    if not is_named or KINDS[table.kinds[name]].role == "quasi" or is_named_as_key(name):
        return False
    kinds = [kind for kind in KINDS_IN_TEXT if kind != "date"]
    return not find_in_parts(table.all_rows.as_source(table.all_rows.source), [name], kinds)


def _is_year(table: ScannedTable, name: str) -> bool:
    """The scan takes `yearID` for a key."""
    if noun(name) != "year" or table.kinds[name] not in ("key", "other"):
        return False
    cells = table.keys(name).map(lambda part: part.cast(pl.String).cast(pl.Float64, strict=False))
    return all(cells.each(lambda part: part.to_series().fill_null(0).is_between(1800, 2200).all()))


def _has_events(placed: Placed) -> bool:
    """In a table with a row for each person, a date is one more trait of theirs."""
    if placed.person:
        return not (placed.table.is_unique(placed.person) or rank(placed.table.noun))
    return not rank(placed.table.noun) and any(placed.parents())


def _are_dates(table: ScannedTable, name: str) -> bool:
    dtype, reader = table.frame.schema[name], table.reader
    if dtype in (pl.Date, pl.Datetime) or not is_text(dtype):
        return dtype in (pl.Date, pl.Datetime)

    def are_read(part: pl.DataFrame) -> bool:
        cells = reader.normalized(part.unique(), [name]).to_series()
        return instants(cells).null_count() == cells.null_count()

    return all(table.cells(**{name: name}).each(are_read))
