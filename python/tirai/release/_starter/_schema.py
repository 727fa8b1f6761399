"""Decides whom an export is about, and how each of its tables is tied to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from tirai._columns.headings import PERSON
from tirai._dp.person_key import is_person_key
from tirai._relational.links import inherit_person
from tirai.identity import KINDS
from tirai.release._starter._nouns import (
    EVENTS,
    HOUSEHOLDS,
    LABELS,
    THINGS,
    Rank,
    abbreviates,
    noun,
    rank,
)
from tirai.release._starter._person import Guess, guess_person
from tirai.release._starter._references import Evidence, Reference, find_references
from tirai.release._starter._draft import ScannedTable

# A catalogue can have these, and be about nobody: a product's page, or a store's town.
_OF_THINGS = ("other", "key", "url", "date", "place", "region", "postcode", "free_text", "health")


@dataclass(eq=False)
class Placed:
    """A table, and its place in the policy."""

    table: ScannedTable
    guess: Guess
    person: str | None = None
    # The columns that the person might be, where that is left to the user.
    candidates: tuple[str, ...] = ()
    # Whether it has a person, or foreign keys that lead to one.
    is_tied: bool = False
    # Whether it lists things. It is personal all the same if it refers to their sellers, say.
    is_catalogue: bool = False
    personal: bool = True
    # By column: the references that the release keeps, and the tables that they lead to.
    links: dict[str, tuple[Reference, "Placed"]] = field(default_factory=dict)
    # By column: those that it cannot keep.
    strays: dict[str, Reference] = field(default_factory=dict)

    def parents(self) -> Iterator[tuple[Reference, "Placed"]]:
        return (link for link in self.links.values() if link[1] is not self)

    def foreign_keys(self) -> dict[str, str]:
        """A row is dropped if it refers to none, so a catalogue with gaps is not declared."""
        return {
            column: f"{parent.table.name}.{found.key}"
            for column, (found, parent) in self.links.items()
            if parent.is_tied or not found.orphans
        }

    def rows_of_nobody(self) -> int:
        """A release of several tables drops the rows that have no person."""
        return self.table.height - self.table.count(self.person).present if self.person else 0

    @cached_property
    def people(self) -> str | None:
        """The stored name of each row's person, or `None` if only rows can be counted."""
        rows = self.table.all_rows
        if column := self.person or next(iter(self.candidates), None):
            rows.person = rows.source[column]
        elif leading := next((found for found, parent in self.parents() if parent.people), None):
            inherit_person([leading.foreign_key])
        return rows.person


def place(tables: Sequence[ScannedTable]) -> list[Placed]:
    """Each table after those that it refers to. The order in which they are given has no effect."""
    placed = {each: Placed(each, guess_person(each)) for each in sorted(tables, key=_by_name)}
    _link(placed, find_references(list(placed)))
    ordered = _parents_first(list(placed.values()))
    _choose_people(ordered)
    for each in ordered:
        each.is_tied = bool(each.person or each.candidates) or any(
            parent.is_tied for _, parent in each.parents()
        )
        each.is_catalogue = len(ordered) > 1 and _is_catalogue(each)
        each.personal = not each.is_catalogue or any(p.personal for _, p in each.parents())
        for column, (_, parent) in list(each.links.items()):
            # A token for a person's town or country would be a quasi-identifier outside k.
            if not parent.is_tied and KINDS[each.table.kinds[column]].role == "quasi":
                del each.links[column]
    return ordered


def _by_name(table: ScannedTable) -> str:
    return table.name


def _link(placed: dict[ScannedTable, Placed], references: list[Reference]) -> None:
    """A policy can have no cycle, so where tables refer to each other the surer link stays."""
    for found in references:
        child, parent = placed[found.child], placed[found.parent]
        # An order may name its user by both ID and e-mail address.
        is_second = any(p is parent and r.key != found.key for r, p in child.links.values())
        # A product whose seller is unknown would be dropped as nobody's.
        would_lose_rows = (
            found.child.noun in THINGS
            and rank(noun(found.column)) <= Rank.STAFF
            and rank(found.parent.noun)
            and found.child.count(found.column).present < found.child.height
        )
        is_unfit = is_second or would_lose_rows or len(placed) == 1
        if found.evidence <= Evidence.SUSPECTED or is_unfit:
            child.strays[found.column] = found
            continue
        child.links[found.column] = found, parent
        try:
            _parents_first(list(placed.values()))
        except CycleError:
            child.strays[found.column] = child.links.pop(found.column)[0]


def _parents_first(tables: list[Placed]) -> list[Placed]:
    """The people lead, as far as their own references allow."""
    graph = {each: [parent for _, parent in each.parents()] for each in tables}
    order, ordered, ready = TopologicalSorter(graph), [], list[Placed]()
    order.prepare()
    while order.is_active():
        ready += order.get_ready()
        ready.sort(key=lambda each: (-each.guess.rank, each.table.name))
        ordered.append(ready.pop(0))
        order.done(ordered[-1])
    return ordered


def _choose_people(tables: list[Placed]) -> None:
    """All `person` columns of a policy hold the same IDs, so only one kind of people has them."""
    first_rows = _leaders(tables)
    if not all(_are_alike(first_rows[0], other) for other in first_rows[1:]):
        for each in first_rows:
            each.candidates = (each.guess.column or "",)
        return
    for each in tables:
        each.person = _person(each, first_rows[0]) if first_rows else None
        if len(tables) > 1 and each.person and not each.table.can_join(each.person):
            each.person = None
        if not each.person and not any(parent.person for _, parent in each.parents()):
            doubts = (name for name in each.guess.candidates if name not in each.links)
            # Beside a table of people, a table that is not tied to them claims no k.
            each.candidates = () if first_rows else tuple(doubts)


def _leaders(tables: list[Placed]) -> list[Placed]:
    """The tables with the best claim to say who the people are, that of the best first."""

    def is_derived(each: Placed) -> bool:
        """Its person is another table's key, or each of its rows extends one person there."""
        stray = each.strays.get(each.guess.column or "")
        if stray and stray.evidence > Evidence.SUSPECTED and not stray.is_to_itself:
            return True
        return each.guess.column in each.links or any(
            parent.guess.rank > Rank.STAFF and each.table.is_unique(found.column)
            for found, parent in each.parents()
            if parent.guess.column == found.key
        )

    def claim(each: Placed) -> tuple[Rank, bool]:
        return each.guess.rank, each.table.is_unique(each.guess.column or "")

    roots = [each for each in tables if each.guess.rank and not is_derived(each)]
    best = max((each.guess.rank for each in roots), default=Rank.NOBODY)
    keyed = [each for each in roots if each.guess.column and each.guess.rank == best]
    # People without a key can still be followed by that of their household.
    keyed = keyed or [each for each in roots if each.guess.column and each.guess.noun in HOUSEHOLDS]
    first_rows = [each for each in keyed if claim(each) == max(map(claim, keyed))]
    return [each for each in first_rows if not any(p in first_rows for _, p in each.parents())]


def _are_alike(one: Placed, other: Placed) -> bool:
    nouns = sorted((one.guess.noun, other.guess.noun), key=len)
    return nouns[0] == nouns[1] or abbreviates(*nouns)


def _person(each: Placed, leader: Placed) -> str | None:
    """The column of a table that holds the IDs of the leader's people."""
    table, guess = each.table, each.guess
    if each is leader:
        return guess.column
    to_people = [
        found
        for found, parent in each.parents()
        if parent.person == found.key and found.column in table.profiles
    ]
    if to_people:
        # Of a sender and a recipient, either will do: the row leaves with both.
        def fitness(found: Reference) -> tuple[bool, int]:
            return found.column == guess.column, table.count(found.column).present

        return max(to_people, key=fitness).column
    is_unlinked = guess.column and guess.column not in each.links
    return guess.column if is_unlinked and guess.rank and _are_alike(each, leader) else None


def _is_catalogue(each: Placed) -> bool:
    """Only on evidence: it is named or shaped as a list of things, and no column is anyone's."""
    table = each.table
    if each.is_tied or table.noun in EVENTS or rank(table.noun) or not table.unique_keys:
        return False
    headings = {word for seen in table.profiles.values() for word in seen.heading.words}
    is_priced = bool(headings & {"sku", "price"})
    # A list of codes, whatever it is of, has a key and a label.
    is_code_list = table.frame.width == 2 and bool(headings & {"description", "label"})
    # Clothes are made for a sex.
    worn = table.of_kind("sex") if is_priced and table.noun in THINGS else []
    others = (name for name in table.frame.columns if name not in (*each.links, *worn))
    return (table.noun in THINGS or is_priced or is_code_list) and not any(
        _may_be_personal(table, name) for name in others
    )


def _may_be_personal(table: ScannedTable, name: str) -> bool:
    if name not in table.profiles or is_person_key(name):
        return True
    seen, kind = table.profiles[name], table.kinds[name]
    heading = set(seen.heading.words)
    if name in table.key_columns and not (table.owns(name) or heading & LABELS):
        return noun(name) not in THINGS and noun(name) != "parent"
    if noun(name) == "by" or (not seen.is_numeric and (heading & PERSON or rank(noun(name)))):
        return True
    if kind == "name":
        # A team can be a list of its members, and tutors have a price too.
        is_sure = table.noun in THINGS - {"team", "group", "class"}
        like_names = seen.matching(r"^\p{Lu}\S*(?: \p{Lu}\S*)+$|[\pL&&\P{Latin}]") >= 0.5
        is_label = heading <= LABELS | THINGS and seen.known_names < 0.3
        return not is_label or (like_names and not is_sure)
    if kind == "free_text":
        return not heading & LABELS
    return kind not in _OF_THINGS and not (kind in ("demographic", "title") and heading & THINGS)
