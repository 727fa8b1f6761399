"""Microaggregation: similar rows form groups, and each is released as its group's typical row."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.arrays import Codes, Floats
from tirai._columns.codes import factorize
from tirai._columns.frames import is_ordered
from tirai._columns.headings import is_code
from tirai._columns.sanitize import sanitize
from tirai._columns.text import infer_dtype
from tirai._engine.ops import ROWS
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy, encode_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of, reads_numbers_or_dates
from tirai.anonymity._hierarchy.levels import Everything, to_floats
from tirai.anonymity._methods.local import Tree
from tirai.anonymity._methods.optimal import encode_table
from tirai.anonymity._methods.partitioning import (
    GroupLabels,
    HeldEntries,
    Partitioning,
    Pieces,
    discernibility,
)
from tirai.anonymity._methods.solution import Solution
from tirai.anonymity._risk.frequency_set import count_classes
from tirai.anonymity._risk.sample import read_weights

# The most coordinates of a column of categories. More categories than this get random directions.
_DIRECTIONS = 8
# How many standard deviations a missing number lies from all others.
_MISSING = 10.0


class Members(NamedTuple):
    """The pieces, which come group by group, and what each counts for in its group's mean."""

    pieces: Pieces
    starts: Codes
    shares: Floats

    @classmethod
    def of(cls, pieces: Pieces, weights: Floats) -> Members:
        """A group whose weights are all zero gets its plain mean."""
        weights = np.where(np.bincount(pieces.group, weights)[pieces.group], weights, pieces.rows)
        starts = np.flatnonzero(np.diff(pieces.group, prepend=-1)).astype(np.uint32)
        return cls(pieces, starts, weights / np.bincount(pieces.group, weights)[pieces.group])

    def extent(self, place_of_entry: Codes) -> tuple[Codes, Codes]:
        places = place_of_entry[self.pieces.entry]
        return np.minimum.reduceat(places, self.starts), np.maximum.reduceat(places, self.starts)


@dataclass(frozen=True)
class _Numbers:
    """Numbers, dates or times, in their order. What is not finite counts as missing."""

    values: pl.Series
    place_of_entry: Codes
    typed: pl.Series
    points: Floats
    is_present: np.ndarray
    # The mean and the standard deviation of the present cells.
    mean: float
    deviation: float
    # What stands in for a missing value in a group that has others.
    fill: float

    @classmethod
    def of(
        cls, encoded: EncodedHierarchy, typed: pl.Series, codes: Codes, totals: bool
    ) -> _Numbers:
        """Filling in the mean keeps the column's mean, and filling in zero keeps its totals."""
        order = typed.arg_sort(nulls_last=True).to_numpy()
        places, typed = np.empty_like(order), typed[order]
        places[order] = np.arange(len(order))
        is_number = typed.dtype.is_numeric()
        points = to_floats(typed if is_number else typed.to_physical()).to_numpy()
        is_present = np.isfinite(points)
        points, rows = np.where(is_present, points, 0), encoded.rows[order] * is_present
        # They are scaled down first, so that no square overflows.
        shares, scale = rows / max(rows.sum(), 1), np.abs(points).max() or 1
        mean = (points * shares).sum()
        deviation = scale * np.sqrt(((points / scale - mean / scale) ** 2 * shares).sum()) or 1
        values, typed = encoded.labels[0][order], to_floats(typed) if is_number else typed
        fill = 0.0 if totals and is_number else mean
        return cls(values, places[codes], typed, points, is_present, mean, deviation, fill)

    def standardized(self, points: Floats) -> Floats:
        return points / self.deviation - self.mean / self.deviation

    def axes(self) -> list[Floats]:
        axes = [self.standardized(self.points) * self.is_present]
        return axes if self.is_present.all() else [*axes, _MISSING * ~self.is_present]

    def aggregate(self, members: Members) -> tuple[GroupLabels, float]:
        """The loss is the share of the sum of squares that lies within the groups."""
        entry, rows, group = members.pieces
        places, (first, last) = self.place_of_entry[entry], members.extent(self.place_of_entry)
        points, is_present = self.points[places], self.is_present[places]
        means = np.add.reduceat(
            members.shares * np.where(is_present, points, self.fill), members.starts
        )
        errors = (self.standardized(points) - self.standardized(means)[group]) ** 2
        loss = float((errors * is_present * rows).sum() / max(rows[is_present].sum(), 1))

        dtype, has_none = self.typed.dtype, np.bincount(group, is_present) == 0
        labels = pl.Series(self.values.name, means).set(pl.Series(has_none), None)
        labels = labels if dtype.is_float() else labels.round().cast(pl.Int64).cast(dtype)
        # A group of one value keeps it to the last bit.
        labels = labels.zip_with(pl.Series(first != last), self.typed[first])
        return _by_group(labels, self.values, self.place_of_entry, first, last), loss


@dataclass(frozen=True)
class _Categories:
    tree: Tree
    # Where groups get their commonest value: whether each is held by more than one person.
    is_shared: np.ndarray | None

    @property
    def place_of_entry(self) -> Codes:
        return self.tree.place_of_entry

    def axes(self) -> list[Floats]:
        """Each node of the hierarchy has a direction, and a value is the sum of those above it."""
        random, width = np.random.default_rng(0), min(len(self.tree.values), _DIRECTIONS)
        points = np.zeros((len(self.tree.values), width))
        for nodes in self.tree.nodes:
            count = nodes.max() + 1
            drawn = random.normal(0, width**-0.5, (count, width))
            points += (np.eye(width) if count <= width else drawn)[nodes]
        rows = self.tree.encoded.rows[self.tree.nodes[0]]
        points -= np.average(points, axis=0, weights=rows)
        return list(points.T / (np.sqrt(np.average((points**2).sum(axis=1), weights=rows)) or 1))

    def aggregate(self, members: Members) -> tuple[GroupLabels, float]:
        """The loss is that of the shared labels, or else the share of the cells that changed."""
        tree, (entry, rows, group) = self.tree, members.pieces
        most = len(tree.values) - 1
        if self.is_shared is None:
            low, high = members.extent(tree.place_of_entry)
            steps = np.sum([each[low] != each[high] for each in tree.nodes], axis=0, dtype=np.uint8)
            column = tree.label(np.asarray(steps), low)
            spread = column.spread(members.pieces.rows_by_group())
            return column, spread / int(rows.sum()) / max(most, 1)
        places, everywhere = tree.place_of_entry[entry], tree.encoded.rows[tree.nodes[0]]
        table = pl.DataFrame({"group": group, "place": places, ROWS: rows * self.is_shared[places]})
        counts = table.group_by("group", "place").sum()
        # A tie goes to the value that is commoner in the table.
        counts = counts.with_columns(everywhere=everywhere[counts["place"].to_numpy()])
        best = counts.sort("group", ROWS, "everywhere").filter(pl.col("group").is_last_distinct())
        chosen = best["place"].set(best[ROWS] == 0, None)
        ends = chosen.fill_null(0).to_numpy(), chosen.fill_null(most).to_numpy()
        changed = rows @ (places != chosen.fill_null(most + 1).to_numpy()[group])
        column = _by_group(tree.values[chosen], tree.values, tree.place_of_entry, *ends)
        return column, float(changed / rows.sum())


def _by_group(labels: pl.Series, values: pl.Series, places: Codes, *ends: Codes) -> GroupLabels:
    shown, each = sanitize(labels.to_frame()).to_series(), np.arange(len(labels), dtype=np.uint32)
    return GroupLabels(shown, each, values, places, *ends)


def solve_microaggregation(
    hierarchies: Mapping[str, Hierarchy | None],
    weights: list[float],
    sample_weight: str | None,
    table: PartitionedTable,
    criteria: PrivacyCriteria,
) -> Solution:
    """Minimizes the sum of squares within groups, after each column is given a variance of 1."""
    row_weights = None if sample_weight is None else read_weights(table.collect()[sample_weight])
    counter, entry_of_row = encode_table(table, dict.fromkeys(hierarchies, Hierarchy(())), criteria)
    assert entry_of_row is not None
    held, key = HeldEntries.of(counter.table, criteria), secrets.token_bytes(32)
    columns = [
        _column(encoded, hierarchies[encoded.name], held.frame[name], held, row_weights is not None)
        for name, encoded in zip(counter.table.quasi, counter.hierarchies, strict=True)
    ]
    axes = [
        (column.place_of_entry, (axis * weight**0.5).astype(np.float32))
        for column, weight in zip(columns, weights, strict=True)
        for axis in column.axes()
    ]
    losses, group_of_row = dict.fromkeys(hierarchies, 0.0), entry_of_row

    def search(start: _core.Start) -> tuple[Pieces, list[GroupLabels]] | None:
        nonlocal group_of_row
        if not (found := _core.microaggregate(axes, held.core, start, criteria.core(), key)):
            return None
        pieces = Pieces(*found)
        piece_of_row = _core.piece_of_row(entry_of_row, pieces.entry, pieces.rows, key)
        members = Members.of(pieces, np.bincount(piece_of_row, row_weights).astype(np.float64))
        group_of_row = pieces.group[piece_of_row]
        aggregated = [column.aggregate(members) for column in columns]
        losses.update({column.values.name: loss for column, loss in aggregated})
        return pieces, [column for column, _ in aggregated]

    pieces, labelled, classes = held.cluster(_strata(columns, held), search)
    trees = [c.tree for c in columns if isinstance(c, _Categories) and c.is_shared is None]
    return Partitioning(
        method="microaggregate",
        criteria=criteria,
        rows=counter.rows,
        loss=float(np.average(list(losses.values()), weights=weights)),
        discernibility=discernibility(classes, pieces.rows_by_group()),
        hierarchies={tree.values.name: tree.encoded.hierarchy for tree in trees},
        labels={column.values.name: column.labels for column in labelled},
        relabelled=list(hierarchies),
        hidden=[column.values.name for column in labelled if column.is_hidden],
        banded=[tree.values.name for tree in trees if tree.has_bands()],
        columns=labelled,
        entries=held.frame,
        pieces=pieces,
        group_of_row=group_of_row,
        losses=losses,
    )


def _column(
    plain: EncodedHierarchy,
    hierarchy: Hierarchy | None,
    codes: pl.Series,
    held: HeldEntries,
    keeps_totals: bool,
) -> _Numbers | _Categories:
    """A code such as a postcode has no mean, and nor has a column whose hierarchy names groups."""
    values, k = plain.labels[0], held.criteria.k
    is_measured = reads_numbers_or_dates(hierarchy) if hierarchy else not is_code(plain.name)
    if is_measured and is_ordered((typed := infer_dtype(values)).dtype):
        return _Numbers.of(plain, typed, codes.to_numpy(), keeps_totals)
    rooted = hierarchy and Hierarchy((*levels_of(hierarchy), Everything()))
    encoded = encode_hierarchy(values, plain.rows, rooted, k)
    tree = Tree.of(encoded, len(encoded.groups) - 1, codes)
    people = count_classes(tree.place_of_entry, held.core)[0]
    return _Categories(tree, None if hierarchy else people >= min(k, 2))


def _strata(columns: list[_Numbers | _Categories], held: HeldEntries) -> Codes:
    """Keeps rows apart that lack different numbers, wherever enough lack the same ones."""
    numbers = [each for each in columns if isinstance(each, _Numbers) and not each.is_present.all()]
    if numbers:
        found = factorize(pl.Series(each.is_present[each.place_of_entry]) for each in numbers)
        passing = held.passing(found.group_ids)
        joined = np.where(passing, np.arange(len(passing)), np.argmax(found.sizes * passing))
        strata = factorize([pl.Series(joined[found.group_ids])]).group_ids
        if held.passing(strata).all():
            return strata
    return np.empty(0, np.uint32)
