"""Counts a node of the lattice, which is one level for each column, by a pass over the entries.

The search in the cores asks for this only while the entries are too many to hold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._engine.joins import join
from tirai._engine.ops import ROWS, Codes, collect_codes
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy
from tirai.anonymity._risk.frequency_set import VIOLATION, FrequencySet, core_entries, recode

# The cores' violations, of which the graver are suppressed first. 0 is none.
_CLOSENESS, _DIVERSITY, _SIZE = 1, 2, 3
_MOST_ROWS_IN_THE_CORES = 2**32 - 2


class Counted(NamedTuple):
    # The totals of the classes that have each violation, and of those that are kept in the end.
    # Totals are the rows, the least discernibility and, for each column, the spread.
    by_violation: NDArray[Any]
    kept: list[int]
    kept_classes: PartitionedTable
    # A round at a time.
    suppressed_classes: list[PartitionedTable]


@dataclass(frozen=True)
class NodeCounter:
    """The quasi-identifiers of `table` are codes. Any value of a group may stand for the group."""

    table: FrequencySet
    hierarchies: list[EncodedHierarchy]
    criteria: PrivacyCriteria
    rows: int

    def representatives(self, node: Sequence[int]) -> dict[str, Codes]:
        """For each generalized column, the code that stands for each code at `node`."""
        columns = zip(self.table.quasi, self.hierarchies, node, strict=True)
        return {key: each.representatives(level) for key, each, level in columns if level}

    def generalize(self, node: Sequence[int]) -> FrequencySet:
        return self.table.regroup(self.table.quasi, partial(recode, self.representatives(node)))

    def count(self, node: Sequence[int], limit: int) -> Counted:
        """Suppresses the classes that violate k or l, then those that violate t, until none does.

        It gives up once more than `limit` rows are gone.
        """
        table, keys, left = self.generalize(node), self.table.quasi, self.rows
        spreads = [each.spreads(level) for each, level in zip(self.hierarchies, node, strict=True)]
        add_up = partial(_totals, keys, spreads, min(self.criteria.k, self.rows))
        rounds, suppressed = [], []
        while True:
            classes = table.judge(self.criteria.core())
            rounds.append(totals := classes.sum(add_up))
            gravest = _DIVERSITY if totals[_DIVERSITY:].any() else _CLOSENESS
            kept, fails = totals[:gravest].sum(axis=0).tolist(), pl.col(VIOLATION) >= gravest
            if kept[0] < left:
                suppressed.append(classes.map(partial(_chosen, fails)))
            if self.criteria.t is None or kept[0] in (0, left) or self.rows - kept[0] > limit:
                return Counted(rounds[0], kept, classes.map(partial(_chosen, ~fails)), suppressed)
            rest = join(table.entries, suppressed[-1], keys, "anti")
            table, left = replace(table, entries=rest.persist()), kept[0]

    # The cores call the methods below. `FrequencySet` in src/generalize has their contracts.

    def summarize(self, node: Sequence[int], limit: int) -> tuple[int, list[int], list[int]]:
        found = self.count(node, limit)
        return found.by_violation[:, 1].sum(), found.by_violation[_SIZE].tolist(), found.kept

    def roll_up(self, node: Sequence[int]) -> NodeCounter:
        return replace(self, table=self.generalize(node).persist())

    def in_memory(self) -> tuple[list[Codes], _core.Entries] | None:
        if (frame := self._held) is None:
            return None
        codes = [frame[key].to_numpy() for key in self.table.quasi]
        return codes, core_entries(self.table.sensitive, frame)

    @cached_property
    def _held(self) -> pl.DataFrame | None:
        return collect_codes(self.table.entries) if self.rows <= _MOST_ROWS_IN_THE_CORES else None


def _chosen(condition: pl.Expr, classes: pl.DataFrame) -> pl.DataFrame:
    return classes.filter(condition).drop(ROWS)


def _totals(
    keys: list[str], spreads: list[Codes], least: int, classes: pl.DataFrame
) -> NDArray[Any]:
    """As Python's integers, since beyond 2^32 rows a sum could pass 64 bits."""
    columns = [(classes[key].to_numpy(), each) for key, each in zip(keys, spreads, strict=True)]
    rows, violations = classes[ROWS].to_numpy(), classes[VIOLATION].to_numpy()
    return np.array(_core.total_classes(rows, violations, columns, least), object)
