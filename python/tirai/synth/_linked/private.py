"""Reads the private tables, and arranges the rows of a sample of the people as a tree."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._base.arrays import Floats, Integers
from tirai._columns.codes import factorize, index_of
from tirai._columns.frames import select_columns
from tirai._dp.domain import MOST_CATEGORIES
from tirai._dp.share import BudgetShare
from tirai._engine.ops import ROWS, count_by
from tirai._engine.table import PartitionedTable
from tirai._io.redaction import before_the_charge
from tirai._relational.ownership import is_blank, key_types, link_keys, owners, person_column
from tirai._relational.tables import Link, source_of, with_links
from tirai.synth._linked.bounds import points_of
from tirai.synth._linked.features import Rows
from tirai.synth._linked.keys import LookUp
from tirai.synth._linked.plan import LinkedPlan
from tirai.synth._linked.weights import PERSON

# The model is fitted on people who have about so many cells. They may have the larger number, until
# the people are so many times the least noise.
_CELLS, _MOST_CELLS, _SIGMAS = 2**22, 2**26, 12_000
_BYTES_TO_COUNT_A_PERSON = 24


def store(plan: LinkedPlan) -> dict[str, PartitionedTable]:
    """Stores every row with its person, so that no fault of a table can come after the charge."""
    links = (link for table in plan.private.values() for link in table.keys.links)
    tables = with_links(plan.tables, (link for link in links if link.parent != link.child))
    wanted = {
        name: [
            *table.keys.modelled(source_of(tables, name).schema.names()),
            *(column for each in table.keys.look_ups for column in each.free),
        ]
        for name, table in plan.private.items()
    }
    with before_the_charge():
        stored = {name: rows.persist() for name, rows in owners(tables, wanted).items()}
        for rows in stored.values():
            rows.require_room(_BYTES_TO_COUNT_A_PERSON)
    return stored


class Sample(NamedTuple):
    """All rows of the people who were taken, each with a chance of `rate`."""

    frames: dict[str, pl.DataFrame]
    rate: float
    # For each table, the noisy count of the rows that are null in every column of their keys.
    keyless: dict[str, float]


def sample_people(
    plan: LinkedPlan, stored: Mapping[str, PartitionedTable], share: BudgetShare, least_noise: float
) -> Sample:
    """Noisy counts of the people, by their number of rows, set a rate at which they fit in memory.

    Whether a person is taken depends on no one else, so what is private on the tables is as private
    on the sample. One who has more rows than can be given a weight is not taken.
    """
    person, counts, giants = person_column(plan.tables), [], []
    classes = PERSON.bit_length()

    def by_size(part: pl.DataFrame) -> Integers:
        sizes = part[ROWS].filter(part[person].is_not_null()).to_numpy().clip(max=PERSON)
        return np.bincount(np.frexp(sizes)[1] - 1, minlength=classes)

    for name, rows in stored.items():
        sizes = count_by(rows.columns([person]), [person]).persist()
        giants.append(sizes.map(lambda part: part.filter(part[ROWS] > PERSON)).collect()[person])
        keyless = rows.sum(partial(_count_keyless, plan.private[name].keys.links))
        counts.append(np.append(sizes.sum(by_size), keyless))
    noisy = share.measure(np.concatenate(counts), len(stored))
    shown = np.where(noisy.counts > noisy.tail(1e-5), noisy.counts, 0).reshape(len(stored), -1)
    widths = np.array([len(table.dtypes) + 1 for table in plan.private.values()])
    cells = widths @ shown[:, :-1] @ np.maximum(1.4 * 2.0 ** np.arange(classes) - 0.4, 1)
    needed = cells * _SIGMAS * least_noise / max(shown[0, :-1].sum(), 1)
    rate = float(np.clip(needed, _CELLS, _MOST_CELLS) / max(cells, 1))
    rate, seed, left_out = 1 if rate > 0.7 else rate, _seed(share), pl.concat(giants).drop_nulls()

    def take(part: pl.DataFrame) -> pl.DataFrame:
        taken = part[person].is_not_null()
        if rate < 1:
            taken &= part[person].hash(seed) < int(rate * 2**64)
        return part.filter(
            taken & ~part[person].is_in(left_out.implode()) if len(left_out) else taken
        )

    frames = {name: rows.map(take).collect().rechunk() for name, rows in stored.items()}
    for name, table in plan.private.items():
        numbers = [_option(e, frames[name], plan.public) for e in table.keys.look_ups if e.free]
        # Rows are matched by their keys as read, though those may get types or numbers.
        referred = {k for e in plan.tables.foreign_keys if e.parent == name for k in e.keys}
        as_read = [frames[name][key].alias(_as_read(person, key)) for key in sorted(referred)]
        frames[name] = frames[name].with_columns(*numbers, *as_read)
    return Sample(frames, rate, dict(zip(stored, shown[:, -1].tolist(), strict=True)))


def _as_read(person: str, key: str) -> str:
    return f"{person} as read {key}"


def _count_keyless(links: list[Link], part: pl.DataFrame) -> int:
    """A key that is only partly null may still name a person, so its row is not counted."""
    blank = [is_blank(part, [column]).to_numpy() for link in links for column in link.columns]
    return int(np.logical_and.reduce(blank).sum()) if links else 0


def _seed(share: BudgetShare) -> int:
    return int.from_bytes((next(share.seeds) or secrets.token_bytes(8))[:8])


def luck_of(people: pl.Series, share: BudgetShare) -> Floats:
    """A random number from 0 to below 1 for each person, which is the same wherever they stand."""
    luck: Floats = (people.hash(_seed(share)).to_numpy() >> np.uint64(11)) / 2**53
    return luck


def _option(look_up: LookUp, rows: pl.DataFrame, public: Mapping[str, pl.DataFrame]) -> pl.Series:
    """The number of each row's values among the public ones. Others are left to the engine."""
    options = look_up.options(public)
    found = pl.Series(index_of(options, link_keys(rows, look_up.free, options.dtypes, "")))
    blank = is_blank(rows, look_up.free)
    blank |= (found == options.height) & (options.height > MOST_CATEGORIES)
    return found.cast(pl.Int64).set(blank, None).alias(look_up.free[0])


@dataclass(eq=False)
class Branch:
    """The rows of `table` that are children, by `link`, of those of the branch `parent`.

    They are in order of their parents, and then of time or else as they were read.
    """

    table: str
    frame: pl.DataFrame
    people: Rows
    link: Link | None = None
    parent: "Branch | None" = None
    # The number of rows that each row of the parent has here.
    sizes: Rows = field(default_factory=lambda: np.zeros(0, int))
    # Whether it is the way in which its table's rows go if none of their keys is null.
    is_main: bool = True
    # Its part of its table's budget.
    part: float = 1


def arrange(plan: LinkedPlan, frames: Mapping[str, pl.DataFrame]) -> list[Branch]:
    """Parents come first, from a row for each person. A row without its parent is left out."""
    tables, person, root = plan.tables, person_column(plan.tables), next(iter(frames))
    firsts = frames[root].filter(factorize([frames[root][person]]).firsts())
    branches = [Branch(root, firsts, np.arange(firsts.height))]

    def keys(frame: pl.DataFrame, link: Link, columns: Sequence[str]) -> list[pl.Series]:
        if tables.person == (link.parent, *link.keys):
            return [frame[person]]
        return [frame[person], *link_keys(frame, columns, key_types(tables, link), "")]

    for name, table in plan.private.items():
        left, links = frames[name], table.keys.links
        above = [
            each
            for each in branches
            if each.link or not plan.private[root].keys.links or name == root
        ]
        for link in links:
            rows = left
            if len(links) > 1:
                blank = is_blank(left, link.columns)
                rows, left = left.filter(~blank), left.filter(blank)
            for parent in (each for each in above if each.table == link.parent):
                known = keys(parent.frame, link, [_as_read(person, key) for key in link.keys])
                # Of a person's rows that share a key, the first gets the children.
                distinct = factorize(known).first_rows
                found = index_of(
                    [each.gather(distinct) for each in known], keys(rows, link, link.columns)
                )
                taken = np.flatnonzero(found < len(distinct))
                parents, order = distinct[found[taken]], table.keys.order
                places = _in_order(parents, points_of(rows[order])[taken] if order else None)
                sizes = np.bincount(parents, minlength=parent.frame.height)
                is_main = parent.is_main and link == links[0]
                people = parent.people.repeat(sizes)
                branches.append(
                    Branch(name, rows[taken[places]], people, link, parent, sizes, is_main)
                )
    return branches


def _in_order(parents: Rows, times: Floats | None) -> Rows:
    """A stable order by parent, and then by time, with null last."""
    keys = pl.DataFrame({"parent": parents} | ({} if times is None else {"time": times}))
    return keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series().to_numpy()


def prune(branches: list[Branch], share: BudgetShare) -> list[Branch]:
    """Where a table's rows can go several ways, keeps the main one, and those that many take."""
    ways = [
        each for each in branches if any(b.table == each.table and not b.is_main for b in branches)
    ]
    if not ways:
        return branches
    noisy = share.take(0.02).measure(np.array([len(np.unique(b.people)) for b in ways]), len(ways))
    kept = list(branches)
    for branch, count in zip(ways, noisy.counts, strict=True):
        branch.part = max(count, noisy.sigma) ** 0.5
        if branch.parent not in kept or not (branch.is_main or count > noisy.tail(1e-4)):
            kept.remove(branch)
    totals = {b.table: sum(each.part for each in kept if each.table == b.table) for b in ways}
    for branch in ways:
        branch.part /= totals[branch.table]
    return kept


def repeats(frame: pl.DataFrame, names: list[str]) -> dict[str, np.ndarray]:
    """Whether each cell equals the one above it. Null equals null."""
    return {s.name: s.eq_missing(s.shift()).to_numpy() for s in select_columns(frame, names)}
