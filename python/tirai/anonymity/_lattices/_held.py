"""The lattice of a table in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tirai import _core
from tirai._columns.codes import factorize
from tirai._columns.frames import canonical
from tirai._columns.sanitize import only_rows
from tirai.anonymity._criteria import Requirement
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy, encode_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._hierarchy.levels import says_nothing
from tirai.anonymity._lattices._base import Found, Outcome, Reached, Released, Tick
from tirai.anonymity._outlet import Outlet


class HeldLattice:
    def __init__(self, table: pl.DataFrame, quasi: list[str], requirement: Requirement) -> None:
        self._table, self._quasi, self._needs = table, quasi, requirement
        self.rollup, self.rows = requirement.roll_up(table, quasi), table.height

    def climb(self, hierarchies: Sequence[Hierarchy | None]) -> list[EncodedHierarchy]:
        columns = zip(self.rollup.quasi, hierarchies, strict=True)
        self.rollup = replace(self.rollup, quasi=[])
        return [
            encode_hierarchy(cells, self.rollup.rows, each, self._needs.k)
            for cells, each in columns
        ]

    def reached(self, ladders: list[EncodedHierarchy] | None) -> Reached:
        of_entry = self.rollup.rows * 0
        if ladders:
            of_entry = factorize(
                pl.Series(each.groups[-1][each.codes]) for each in ladders
            ).group_ids
        sizes, worst = self.rollup.measure(of_entry, self._needs.c)
        return Reached(int(sizes.min()), len(sizes), worst)

    def search(
        self,
        ladders: list[EncodedHierarchy],
        weights: list[float],
        metric: str,
        seconds: float,
        tick: Tick,
    ) -> Found | None:
        limit = self._needs.most_dropped(self.rows)
        dimensions = _dimensions(ladders, weights)
        return self.rollup.entries.search(
            dimensions, self._needs.core(), limit, metric, seconds, tick
        )

    def outcome(
        self, ladders: list[EncodedHierarchy], weights: list[float], rungs: list[int]
    ) -> Outcome:
        dimensions = _dimensions(ladders, weights)
        return Outcome(*self.rollup.entries.outcome(dimensions, rungs, self._needs.core()))

    def release(
        self, ladders: list[EncodedHierarchy], rungs: list[int], outcome: Outcome, outlet: Outlet
    ) -> Released:
        table, names, kept = self._table, self._quasi, outcome.verdicts
        entry_of_row = self.rollup.entry_of_row
        if outcome.dropped:
            mask = kept[entry_of_row]
            changed = [
                pl.lit(None).alias(name) for name, rung in zip(names, rungs, strict=True) if rung
            ]
            table, entry_of_row = table.with_columns(changed).filter(mask), entry_of_row[mask]
        labelled, hidden = [], []
        for name, ladder, rung in zip(names, ladders, rungs, strict=True):
            if rung:
                group_of_entry = ladder.groups[rung][ladder.codes]
                released = np.zeros(len(ladder.labels[rung]), bool)
                released[group_of_entry[kept]] = True
                labels = only_rows(ladder.labels[rung].to_frame(name), released).to_series()
                places = (np.cumsum(released, dtype=np.uint32) - 1)[group_of_entry]
                table = table.with_columns(labels[places[entry_of_row]])
                labelled.append(name)
                if says_nothing(labels, len(ladder.labels[0])):
                    hidden.append(name)
            else:
                table = table.with_columns(canonical(table[name]))
        found = self._needs.recount(table, names)
        return Released(outlet.held(table, labelled, bool(outcome.dropped)), found, hidden)


def _dimensions(ladders: list[EncodedHierarchy], weights: list[float]) -> list[_core._Dimension]:
    pairs = zip(ladders, weights, strict=True)
    return [(each.codes, each.groups, 0, weight) for each, weight in pairs]
