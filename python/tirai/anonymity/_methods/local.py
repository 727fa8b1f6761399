"""Local recoding, in which each row is generalized only as far as it needs, and cell suppression.

Cell suppression is local recoding by hierarchies whose one level is a blank.
"""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Codes
from tirai._columns.codes import factorize, index_of
from tirai._columns.frames import canonical
from tirai._columns.sanitize import compact, sanitize
from tirai._columns.text import to_text
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy
from tirai.anonymity._hierarchy.hierarchy import BLANKING, Hierarchy
from tirai.anonymity._hierarchy.levels import Banded, Blank, Common
from tirai.anonymity._methods.optimal import NodeCounter, encode_table, out_of_reach
from tirai.anonymity._methods.partitioning import (
    NONE,
    GroupLabels,
    HeldEntries,
    Partitioning,
    Pieces,
    discernibility,
)
from tirai.anonymity._methods.solution import Solution
from tirai.anonymity._recoding import runs_of
from tirai.anonymity._risk.frequency_set import recode

# Besides the loss, "local" weighs a cell that is not exact, and a row that is changed at all, as
# these shares of a cell that is hidden. "cells" counts only its blanks.
_PENALTIES = {"local": (0.15, 1.0), "cells": (0.0, 0.0)}
# Against downcoding, a group spends about this share of its loss on labels that are higher than
# they need be, and at most as much on rows that it does not need.
_DECOYS = 0.01


class Tree(NamedTuple):
    """A hierarchy whose values are in an order in which each label stands for one run of them."""

    encoded: EncodedHierarchy
    # The levels that labels are taken from, and the group of each place at each of them.
    levels: list[int]
    nodes: list[Codes]
    runs: list[tuple[Codes, Codes]]
    values: pl.Series
    place_of_entry: Codes

    @classmethod
    def of(cls, encoded: EncodedHierarchy, top: int, codes: pl.Series) -> Tree:
        """Among labels of other levels, "(other)" would not say which values it stands for."""
        levels = [at for at in range(top) if not isinstance(encoded.level(at), Common)] + [top]
        places, runs = runs_of(encoded)
        order = np.argsort(places)
        nodes, runs = [encoded.groups[at][order] for at in levels], [runs[at] for at in levels]
        return cls(encoded, levels, nodes, runs, encoded.labels[0][order], places[codes.to_numpy()])

    @property
    def blanks(self) -> bool:
        return isinstance(self.encoded.level(self.levels[-1]), Blank)

    def for_core(self, weight: float, entries: int) -> _core.Tree:
        null = self.values.is_null().arg_max() if self.blanks and self.values.has_nulls() else None
        return self.place_of_entry[:entries], self.nodes, weight, null

    def label(self, steps: NDArray[np.uint8], places: Codes) -> GroupLabels:
        """Takes, for each group, a position in `levels` and a place under its label there."""
        starts = np.cumsum([0, *(len(first) for first, _ in self.runs[:-1])], dtype=np.uint32)
        numbers = (np.stack(self.nodes) + starts[:, None])[steps, places]
        found = factorize([pl.Series(numbers)])
        used, labels = numbers[found.first_rows], [self.encoded.labels[at] for at in self.levels]
        first, last = (np.concatenate(ends)[used] for ends in zip(*self.runs, strict=True))
        if not steps.any():
            shown = compact(canonical(self.values[first]))
        elif self.blanks:
            # An Enum would list the values that were blanked wherever they stood.
            shown = self.values[pl.Series(first).set(pl.Series(first != last), None)]
            shown = sanitize(canonical(shown).to_frame()).to_series()
        else:
            shown = compact(pl.concat(map(to_text, labels))[used])
        return GroupLabels(shown, found.group_ids, self.values, self.place_of_entry, first, last)

    def has_bands(self) -> bool:
        return any(isinstance(self.encoded.level(at), Banded) for at in self.levels)


def solve_local(
    method: str,
    hierarchies: Mapping[str, Hierarchy | None],
    weights: list[float],
    caps: Mapping[str, int],
    table: PartitionedTable,
    criteria: PrivacyCriteria,
) -> Solution:
    """Drops only the rows that fail even at the highest levels that their columns may reach."""
    hierarchies = dict.fromkeys(hierarchies, BLANKING) if method == "cells" else hierarchies
    counter, entry_of_row = encode_table(table, hierarchies, criteria)
    assert entry_of_row is not None
    top, entries = counter.top(caps), counter.table.entries.collect()
    strata = _strata(counter, top, bool(caps))
    kept = len(strata) - int((strata == NONE).sum()) if len(strata) else entries.height
    if kept < entries.height:
        order = np.argsort(strata, kind="stable")
        entries, strata = entries[order], strata[order[:kept]]
        entry_of_row = np.argsort(order).astype(np.uint32)[entry_of_row]
    held = HeldEntries.of(replace(counter.table, entries=from_frame(entries[:kept])), criteria)
    codes = map(entries.get_column, counter.table.quasi)
    trees = list(map(Tree.of, counter.hierarchies, top, codes))
    columns = [tree.for_core(weight, kept) for tree, weight in zip(trees, weights, strict=True)]
    key, penalties = secrets.token_bytes(32), (*_PENALTIES[method], _DECOYS)

    def search(start: _core.Start) -> tuple[Pieces, list[GroupLabels]] | None:
        found = _core.recode_locally(columns, penalties, held.core, start, criteria.core(), key)
        if found is None:
            return None
        pieces, nodes = found
        return Pieces(*pieces), [tree.label(*at) for tree, at in zip(trees, nodes, strict=True)]

    pieces, labelled, classes = held.cluster(strata, search)
    group_rows, rows = pieces.rows_by_group(), counter.rows
    suppressed = rows - int(group_rows.sum())
    spreads = [column.spread(group_rows) for column in labelled]
    scale = [(weight, len(tree.values)) for tree, weight in zip(trees, weights, strict=True)]
    by_name = dict(zip(hierarchies, labelled, strict=True))
    changed = [name for name, spread in zip(by_name, spreads, strict=True) if spread]
    piece_of_row = _core.piece_of_row(entry_of_row, pieces.entry, pieces.rows, key)
    return Partitioning(
        method=method,
        criteria=criteria,
        rows=rows,
        suppressed=suppressed,
        loss=_core.mean_loss(scale, spreads, suppressed, rows),
        discernibility=discernibility(classes, group_rows) + suppressed * rows,
        hierarchies={each.name: each.hierarchy for each in counter.hierarchies},
        labels={name: column.labels for name, column in by_name.items()},
        relabelled=changed,
        hidden=[name for name in changed if by_name[name].is_hidden],
        banded=[t.values.name for t in trees if t.values.name in changed and t.has_bands()],
        columns=labelled,
        entries=entries,
        pieces=pieces,
        group_of_row=np.append(pieces.group, np.uint32(NONE)).take(piece_of_row, mode="clip"),
        losses={
            name: spread / (rows - suppressed) / max(values - 1, 1)
            for name, spread, (_, values) in zip(by_name, spreads, scale, strict=True)
        },
    )


def _strata(counter: NodeCounter, top: list[int], capped: bool) -> Codes:
    """Each entry's class at the highest levels, or `NONE` if that fails. Empty if there is one."""
    columns = list(zip(counter.table.quasi, counter.hierarchies, top, strict=True))
    if all(len(each.labels[level]) == 1 for _, each, level in columns):
        return np.empty(0, np.uint32)
    limit = counter.criteria.most_suppressed(counter.rows)
    found = counter.count(top, limit)
    if not found.kept[0] or counter.rows - found.kept[0] > limit:
        raise out_of_reach(counter, top, capped)
    codes = {key: each.representatives(level) for key, each, level in columns}
    passing = found.kept_classes.collect().select(list(codes))
    strata = index_of(passing, recode(codes, counter.table.entries.collect().select(list(codes))))
    return np.where(strata < passing.height, strata, np.uint32(NONE))
