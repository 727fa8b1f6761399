"""Decides whom an export is about, and how each of its tables is tied to them."""

from collections.abc import Sequence

from tirai._columns.headings import PERSON
from tirai._dp.person_key import is_person_key
from tirai._relational.inference import Evidence
from tirai._relational.links import inherit_person
from tirai._relational.nouns import (
    EVENTS,
    HOUSEHOLDS,
    LABELS,
    THINGS,
    Rank,
    abbreviates,
    rank,
)
from tirai.release._starter._draft import Column, Draft, Reference
from tirai.release._starter._person import guess_person
from tirai.release._starter._references import find_references

# A catalogue can have these, and be about nobody: a product's page, or a store's town.
_OF_THINGS = ("other", "key", "url", "date", "place", "region", "postcode", "free_text", "health")


def place(tables: Sequence[Draft]) -> list[Draft]:
    """Each table after those that it refers to. The order in which they are given has no effect."""
    tables = sorted(tables, key=lambda table: table.name)
    for table in tables:
        table.guess = guess_person(table)
    for found in find_references(tables):
        is_kept = len(tables) > 1 and _can_keep(found)
        (found.child.links if is_kept else found.child.strays).append(found)
    tables = _parents_first(tables)
    _choose_people(tables)
    for table in tables:
        if person := table.person or next(iter(table.candidates), None):
            table.rows.person = table.rows.source[person.name]
        elif leading := next((link for link in table.outward if link.parent.is_tied), None):
            inherit_person([leading.foreign_key])
        table.is_catalogue = len(tables) > 1 and _is_catalogue(table)
        table.personal = not table.is_catalogue or any(to.parent.personal for to in table.outward)
        # A token for a person's town or country would be a quasi-identifier outside k.
        table.links = [to for to in table.links if to.parent.is_tied or to.column.role != "quasi"]
    return tables


def _can_keep(found: Reference) -> bool:
    """A policy can have no cycle, so where tables refer to each other the surer link stays."""
    child, parent, column = found.child, found.parent, found.column
    # An order may name its user by both ID and e-mail address.
    is_second = any(link.parent is parent and link.key is not found.key for link in child.links)
    # A product whose seller is unknown would be dropped as nobody's.
    is_seller = child.noun in THINGS and column.rank <= Rank.STAFF and rank(parent.noun)
    is_unfit = is_second or (is_seller and column.count.present < child.height)
    return found.evidence > Evidence.SUSPECTED and not is_unfit and not _leads_to(parent, child)


def _leads_to(table: Draft, other: Draft) -> bool:
    return any(link.parent is other or _leads_to(link.parent, other) for link in table.outward)


def _parents_first(tables: list[Draft]) -> list[Draft]:
    """The people lead, as far as their own references allow."""
    ordered: list[Draft] = []
    waiting = sorted(tables, key=lambda table: -table.guess.rank)
    while waiting:
        ready = next(each for each in waiting if all(to.parent in ordered for to in each.outward))
        waiting.remove(ready)
        ordered.append(ready)
    return ordered


def _choose_people(tables: list[Draft]) -> None:
    """All `person` columns of a policy hold the same IDs, so only one kind of people has them."""
    leaders = _leaders(tables)
    if not all(_are_alike(leaders[0].table, other.table) for other in leaders[1:]):
        for key in leaders:
            key.table.candidates = (key,)
    elif leaders:
        for table in tables:
            person = leaders[0] if table is leaders[0].table else _person(table, leaders[0].table)
            table.person = person if person and (person.can_join or len(tables) == 1) else None
    else:
        # Beside a table of people, by contrast, a table that is not tied to them claims no k.
        for table in tables:
            table.candidates = tuple(c for c in table.guess.candidates if not table.is_link(c))


def _leaders(tables: list[Draft]) -> list[Column]:
    """The keys with the best claim to say who the people are, that of the best first."""
    roots = [table.guess for table in tables if table.guess.rank and not _is_derived(table)]
    best = max((guess.rank for guess in roots), default=Rank.NOBODY)
    keys = [guess.column for guess in roots if guess.column and guess.rank == best]
    # People without a key can still be followed by that of their household.
    keys = keys or [guess.column for guess in roots if guess.column and guess.noun in HOUSEHOLDS]
    claims = {key: (key.table.guess.rank, key.is_unique) for key in keys}
    keys = [key for key in keys if claims[key] == max(claims.values())]
    equals = {key.table for key in keys}
    return [key for key in keys if equals.isdisjoint(to.parent for to in key.table.outward)]


def _is_derived(table: Draft) -> bool:
    """Its person is another table's key, or each of its rows extends one person there."""
    key = table.guess.column
    sure = (each for each in table.strays if each.evidence > Evidence.SUSPECTED)
    if table.is_link(key) or any(each.column is key and each.parent is not table for each in sure):
        return True
    to_people = (link for link in table.outward if link.parent.guess.column is link.key)
    return any(link.parent.guess.rank > Rank.STAFF and link.column.is_unique for link in to_people)


def _are_alike(one: Draft, other: Draft) -> bool:
    nouns = sorted((one.guess.noun, other.guess.noun), key=len)
    return nouns[0] == nouns[1] or abbreviates(*nouns)


def _person(table: Draft, leader: Draft) -> Column | None:
    """The column of a table that holds the IDs of the leader's people."""
    key = table.guess.column
    if to_people := [link.column for link in table.outward if link.parent.person is link.key]:
        # Of a sender and a recipient, either will do: the row leaves with both.
        return max(to_people, key=lambda column: (column is key, column.count.present))
    is_theirs = table.guess.rank and _are_alike(table, leader)
    return key if is_theirs and not table.is_link(key) else None


def _is_catalogue(table: Draft) -> bool:
    """Only on evidence: it is named or shaped as a list of things, and no column is anyone's."""
    if table.is_tied or table.noun in EVENTS or rank(table.noun) or not table.unique_keys:
        return False
    headings = {word for column in table.columns for word in column.words}
    is_priced = bool(headings & {"sku", "price"})
    # A list of codes, whatever it is of, has a key and a label.
    is_code_list = table.frame.width == 2 and bool(headings & {"description", "label"})
    # Clothes are made for a sex.
    worn = table.of_kind("sex") if is_priced and table.noun in THINGS else []
    others = (each for each in table.columns if not table.is_link(each) and each not in worn)
    is_known = len(table.columns) == table.frame.width and not any(map(_may_be_personal, others))
    return (table.noun in THINGS or is_priced or is_code_list) and is_known


def _may_be_personal(column: Column) -> bool:
    kind, words = column.kind, column.words
    if is_person_key(column.name):
        return True
    if column.is_key and not (column.is_own or words & LABELS):
        return column.noun not in THINGS and column.noun != "parent"
    if column.noun == "by" or (not column.is_numeric and (words & PERSON or column.rank)):
        return True
    if kind == "name":
        # A team can be a list of its members, and tutors have a price too.
        is_sure = column.table.noun in THINGS - {"team", "group", "class"}
        like_names = column.matching(r"^\p{Lu}\S*(?: \p{Lu}\S*)+$|[\pL&&\P{Latin}]") >= 0.5
        is_label = words <= LABELS | THINGS and column.known_names < 0.3
        return not is_label or (like_names and not is_sure)
    if kind == "free_text":
        return not words & LABELS
    return kind not in _OF_THINGS and not (kind in ("demographic", "title") and words & THINGS)
