"""Finds the columns that hold the values of a key, in another table or in their own.

Keys such as UUIDs are told by their values. Small integers are contained in each other by
accident, so among those the names decide.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from tirai._columns.headings import RELATIONS
from tirai._columns.text import to_text
from tirai._engine.joins import join
from tirai._relational.inference import Evidence, among, by_name
from tirai._relational.links import KEY
from tirai._relational.nouns import EVENTS, THINGS, Rank, rank, stem
from tirai.release._starter._draft import Column, Draft, Reference


def find_references(tables: Sequence[Draft]) -> list[Reference]:
    """At most one for each column, the surest first.

    A sample of each column is looked up among all the values of each key.
    """
    samples = {each: _sampled(each) for table in tables for each in table.columns if each.size}
    found: dict[Column, list[Reference]] = {}
    for key in (key for table in tables for key in table.unique_keys):
        batches = (part[KEY] for part in key.keys().in_turn())
        known = among(pl.concat(samples.values()).unique(), batches).implode()
        for column, values in samples.items():
            shared = values.filter(values.is_in(known))
            if shared.is_empty() or column in key.table.unique_keys:
                continue
            if evidence := _evidence(column, key, shared, len(shared) / len(values)):
                found.setdefault(column, []).append(Reference(column, key, evidence))
    found |= {each.column: [each] for each in _declared(tables)}
    chosen = (_confirmed(_likeliest(candidates)) for candidates in found.values())
    return sorted(chosen, key=lambda each: (-each.evidence, -rank(each.parent.noun)))


def _declared(tables: Sequence[Draft]) -> Iterator[Reference]:
    """The foreign keys of one column that a database's catalogue has."""
    columns = {(t.file, t.reader.table, c.name): c for t in tables for c in t.columns if c.can_join}
    for table in tables:
        for key in (key for key in table.declared if len(key.columns) == 1):
            ours = columns.get((table.file, table.reader.table, key.columns[0]))
            theirs = columns.get((table.file, key.parent, key.parent_columns[0]))
            if ours and theirs:
                yield Reference(ours, theirs, Evidence.CATALOGUE)


def _sampled(column: Column) -> pl.Series:
    cells = column.written.alias(KEY).drop_nulls()
    cells = cells.sample(min(len(cells), 2000), seed=0)
    if not (column.can_join or cells.dtype.is_numeric()):
        return pl.Series(KEY, [], pl.String)
    # An export turns a column of integers with gaps into floats.
    return to_text(cells).str.replace(r"\.0+$", "").drop_nulls().unique()


def _evidence(column: Column, key: Column, shared: pl.Series, share: float) -> Evidence:
    """`shared` is the `share` of the column's sampled values that the key has."""
    named = _by_name(column, key)
    is_own = column in column.table.unique_keys and column.is_own
    # Two tables with one key refer to each other, so the one whose name is on it is the parent.
    if is_own and not (key.is_own and rank(key.table.noun) > rank(column.table.noun)):
        return Evidence.NONE
    if named > Evidence.ROLE and not is_own:
        return named
    if _is_beyond_chance(key, shared, share):
        return Evidence.VALUES if share >= 0.5 else Evidence.SUSPECTED
    if is_own or share < 0.9:
        return Evidence.NONE
    return named or _by_range(column, key, shared)


def _by_name(column: Column, key: Column) -> Evidence:
    ours, parent = stem(column.name), key.table
    if column.table is not parent:
        return by_name(column.name, (parent.name, key.name), parent.noun)
    related = not RELATIONS.isdisjoint(ours) or (len(ours) > 1 and column.noun == parent.noun)
    return Evidence.ROLE if related else Evidence.NONE


def _is_beyond_chance(key: Column, shared: pl.Series, share: float) -> bool:
    if not key.is_numeric:
        # Short codes, such as A and B, serve many lists.
        return bool((shared.str.len_chars() > 3).all()) or (share == 1 and len(shared) >= 10)
    low, high = np.quantile(key.numbers.to_numpy(), [0, 1])
    density = key.table.height / (high - low + 1)
    is_sparse = share >= 5 * density and density ** len(shared) < 1e-6
    return bool(is_sparse or (low >= max(10_000, 10 * key.table.height) and share >= 0.9))


def _by_range(column: Column, key: Column, shared: pl.Series) -> Evidence:
    """For small integers that all lie among the keys, under a name that does not say why."""
    ours = shared.cast(pl.Float64, strict=False).drop_nulls()
    if key.table.noun in THINGS or len(ours) < 5 or not len(key.numbers):
        return Evidence.NONE
    first, last = np.quantile(key.numbers.to_numpy(), [0, 1])
    low, high = (np.quantile(ours.to_numpy(), [0, 1]) - first) / max(last - first, 1)
    is_explained = column.noun in THINGS | EVENTS or column.rank == Rank.STAFF
    is_role = column.is_named_as_key and not is_explained
    # The keys of another table would not stop just where these do.
    if is_role and rank(key.table.noun) > Rank.STAFF and len(ours) >= 20 and 0.97 <= high <= 1.01:
        return Evidence.ROLE
    # Only keys that are counted from 1 have ages and scores among them by accident.
    if first > 200:
        return Evidence.SUSPECTED if high - low >= 0.5 else Evidence.CHANCE
    return Evidence.CHANCE if len(ours) >= 10 and low <= 0.2 and high >= 0.8 else Evidence.NONE


def _likeliest(candidates: list[Reference]) -> Reference:
    """Of equals, the own table and then the larger. A role that two tables can play is unsure."""

    def strength(each: Reference) -> tuple[int, ...]:
        parent, is_inward = each.parent, each.parent is each.child
        return each.evidence, is_inward, each.key.is_own, rank(parent.noun), parent.height

    best = max(candidates, key=strength)
    rivals = {each.parent for each in candidates if each.evidence == best.evidence}
    if best.evidence == Evidence.ROLE and len(rivals) > 1 and best.parent is not best.child:
        best.evidence = Evidence.SUSPECTED
    return best


def _confirmed(found: Reference) -> Reference:
    """Over all rows, and as the keys are written."""
    if found.evidence > Evidence.SUSPECTED and found.column.can_join:
        ours, theirs = found.foreign_key.ends()
        known = found.parent.rows.read({KEY: theirs})
        matched = join(found.child.rows.read({KEY: ours}), known, [KEY], "semi").height()
        found.orphans = found.column.count.present - matched
        if found.orphans <= matched:
            return found
    found.evidence = min(found.evidence, Evidence.SUSPECTED)
    return found
