"""Finds the columns that hold the values of a key, in another table or in their own.

Keys such as UUIDs are told by their values. Small integers are contained in each other by
accident, so among those the names decide.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import polars as pl

from tirai._columns.headings import read_heading
from tirai._columns.text import to_text
from tirai._engine.joins import join
from tirai._relational.links import KEY, ForeignKey
from tirai.release._checks.column_names import RELATIONS
from tirai.release._starter._nouns import (
    ANYONE,
    EVENTS,
    HOUSEHOLDS,
    THINGS,
    Rank,
    abbreviates,
    is_named_as_key,
    noun,
    rank,
    stem,
)
from tirai.release._starter._draft import ScannedTable


class Evidence(IntEnum):
    """Why a column is taken to refer to a key that has its values, from the weakest reason up."""

    NONE = 0
    # These two can be enough to drop the column, and are never enough to join by it.
    CHANCE = 1
    SUSPECTED = 2
    ROLE = 3
    VALUES = 4
    PART_OF_NAME = 5
    NAME = 6


@dataclass(frozen=True)
class Reference:
    child: ScannedTable
    column: str
    parent: ScannedTable
    key: str
    evidence: Evidence
    # The rows of `child` whose value `parent` lacks.
    orphans: int = 0

    @property
    def is_to_itself(self) -> bool:
        return self.child is self.parent

    @property
    def foreign_key(self) -> ForeignKey:
        return ForeignKey(self.child.all_rows, self.column, self.parent.all_rows, self.key)


def find_references(tables: Sequence[ScannedTable]) -> list[Reference]:
    """At most one for each column. The surest come first."""
    found: dict[tuple[ScannedTable, str], list[Reference]] = {}
    for parent in tables:
        for key in parent.unique_keys:
            for each in _candidates(tables, parent, key):
                found.setdefault((each.child, each.column), []).append(each)
    chosen = (_confirmed(_likeliest(candidates)) for candidates in found.values())
    return sorted(chosen, key=lambda each: (-each.evidence, -rank(each.parent.noun)))


def _candidates(
    tables: Sequence[ScannedTable], parent: ScannedTable, key: str
) -> Iterator[Reference]:
    """From a sample of each column, which is looked up among all the values of the key."""
    samples = {
        (child, column): _sampled_values(child, column)
        for child in tables
        for column, seen in child.profiles.items()
        if seen.size and not (child is parent and column in parent.unique_keys)
    }
    if not samples:
        return
    wanted = pl.concat(samples.values()).unique().implode()

    def among_wanted(part: pl.DataFrame) -> pl.DataFrame:
        values = to_text(part[KEY])
        return values.filter(values.is_in(wanted)).to_frame()

    known = parent.keys(key).map(among_wanted).collect()[KEY].implode()
    for (child, column), values in samples.items():
        shared = values.filter(values.is_in(known))
        if len(shared) and (evidence := _evidence(child, column, parent, key, values, shared)):
            yield Reference(child, column, parent, key, evidence)


def _sampled_values(table: ScannedTable, column: str) -> pl.Series:
    cells = table.written.get_column(column).alias(KEY).drop_nulls()
    cells = cells.sample(min(len(cells), 2000), seed=0)
    if not (table.can_join(column) or cells.dtype.is_numeric()):
        return pl.Series(KEY, [], pl.String)
    # An export turns a column of integers with gaps into floats.
    return to_text(cells).str.replace(r"\.0+$", "").drop_nulls().unique()


def _evidence(
    child: ScannedTable,
    column: str,
    parent: ScannedTable,
    key: str,
    values: pl.Series,
    shared: pl.Series,
) -> Evidence:
    share, named = len(shared) / len(values), _by_name(child, column, parent, key)
    is_own = column in child.unique_keys and child.owns(column)
    # Two tables with one key refer to each other, so the one whose name is on it is the parent.
    if is_own and not (parent.owns(key) and rank(parent.noun) > rank(child.noun)):
        return Evidence.NONE
    if named > Evidence.ROLE and not is_own:
        return named
    if _is_beyond_chance(parent, key, shared, share):
        return Evidence.VALUES if share >= 0.5 else Evidence.SUSPECTED
    if is_own or share < 0.9:
        return Evidence.NONE
    return named or _by_range(column, parent, key, shared)


def _by_name(child: ScannedTable, column: str, parent: ScannedTable, key: str) -> Evidence:
    ours, word = stem(column), noun(column)
    heading = read_heading(column).words
    if child is parent:
        related = not RELATIONS.isdisjoint(ours) or (len(ours) > 1 and word == parent.noun)
        return Evidence.ROLE if related else Evidence.NONE
    # `orders` and `order_count` are numbers of orders.
    if not word or not (is_named_as_key(column) or heading[-1] == word):
        return Evidence.NONE
    if ours in (stem(parent.name), stem(key)):
        return Evidence.NAME
    if abbreviates(word, parent.noun) or {word, parent.noun} <= HOUSEHOLDS:
        return Evidence.PART_OF_NAME
    return Evidence.ROLE if _can_play(word, parent.noun) else Evidence.NONE


def _can_play(role: str, people: str) -> bool:
    """A buyer can be a user and a doctor one of the staff, but a doctor is not a patient."""
    if people in HOUSEHOLDS or role in HOUSEHOLDS or not rank(people):
        return False
    if people in ANYONE:
        return role == "by" or bool(rank(role))
    if role == "by":
        return rank(people) == Rank.STAFF
    return bool(rank(role)) and (rank(role) == Rank.STAFF) == (rank(people) == Rank.STAFF)


def _is_beyond_chance(parent: ScannedTable, key: str, shared: pl.Series, share: float) -> bool:
    seen = parent.profiles[key]
    if not seen.is_numeric:
        # Short codes, such as A and B, serve many lists.
        return bool((shared.str.len_chars() > 3).all()) or (share == 1 and len(shared) >= 10)
    low, high = np.quantile(seen.numbers.to_numpy(), [0, 1])
    density = parent.height / (high - low + 1)
    is_sparse = share >= 5 * density and density ** len(shared) < 1e-6
    return bool(is_sparse or (low >= max(10_000, 10 * parent.height) and share >= 0.9))


def _by_range(column: str, parent: ScannedTable, key: str, shared: pl.Series) -> Evidence:
    """For small integers that all lie among the keys, under a name that does not say why."""
    ours, theirs = shared.cast(pl.Float64, strict=False).drop_nulls(), parent.profiles[key].numbers
    if parent.noun in THINGS or len(ours) < 5 or not len(theirs):
        return Evidence.NONE
    first, last = np.quantile(theirs.to_numpy(), [0, 1])
    low, high = (np.quantile(ours.to_numpy(), [0, 1]) - first) / max(last - first, 1)
    word = noun(column)
    is_role = is_named_as_key(column) and word not in THINGS | EVENTS and rank(word) != Rank.STAFF
    # The keys of another table would not stop just where these do.
    if is_role and rank(parent.noun) > Rank.STAFF and len(ours) >= 20 and 0.97 <= high <= 1.01:
        return Evidence.ROLE
    # Only keys that are counted from 1 have ages and scores among them by accident.
    if first > 200:
        return Evidence.SUSPECTED if high - low >= 0.5 else Evidence.CHANCE
    return Evidence.CHANCE if len(ours) >= 10 and low <= 0.2 and high >= 0.8 else Evidence.NONE


def _likeliest(candidates: list[Reference]) -> Reference:
    """Of equals, the own table and then the larger. A role that two tables can play is unsure."""

    def strength(each: Reference) -> tuple[Evidence, bool, bool, Rank, int]:
        parent = each.parent
        owned = parent.owns(each.key)
        return each.evidence, each.is_to_itself, owned, rank(parent.noun), parent.height

    best = max(candidates, key=strength)
    rivals = {each.parent for each in candidates if each.evidence == best.evidence}
    if best.evidence == Evidence.ROLE and len(rivals) > 1 and not best.is_to_itself:
        return _suspected(best)
    return best


def _confirmed(found: Reference) -> Reference:
    """Over all rows, and as the keys are written."""
    child, column, parent = found.child, found.column, found.parent
    if found.evidence <= Evidence.SUSPECTED:
        return found
    if not child.can_join(column):
        return _suspected(found)
    ours, theirs = found.foreign_key.ends()
    known = parent.all_rows.read({KEY: theirs})
    matched = join(child.all_rows.read({KEY: ours}), known, [KEY], "semi").height()
    present = child.count(column).present
    if matched < present / 2:
        return _suspected(found)
    return replace(found, orphans=present - matched)


def _suspected(found: Reference) -> Reference:
    return replace(found, evidence=Evidence.SUSPECTED)
