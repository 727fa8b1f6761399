"""The best generalization of a table whose roll-up is too large to hold.

Branch and bound, as in the core, over regions of the lattice. Coarser regions roll up to smaller
tables, and each one that fits in memory is handed to the core whole.
"""

import math
import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._columns.codes import factorize
from tirai._engine.ops import ROWS, aggregate, small_enough
from tirai._engine.table import InMemoryTable
from tirai.anonymity._lattices._base import Found, Tick
from tirai.anonymity._lattices._nodes import Coded, Counted, Counter, Node, Totals
from tirai.anonymity._risk.frequency_set import PERSON

# The core's order of merit: the metric, the loss to 12 decimals, the sum of levels, the levels.
Score = tuple[int, int, int, Node]
_MOST_ROWS_IN_THE_CORE = 2**32 - 2


class _Region(NamedTuple):
    """The nodes from `low` to `high`. All drop the `hopeless` rows, and cost at least `floor`."""

    coded: Coded
    low: Node
    high: Node
    hopeless: Totals
    floor: int


@dataclass
class Search:
    counter: Counter
    metric: str
    deadline: float
    tick: Tick
    _best: Score | None = None
    _counted: dict[Node, tuple[Totals, int]] = field(default_factory=dict)

    def run(self, coded: Coded) -> Found | None:
        ladders = self.counter.ladders
        top = tuple(len(ladder.groups) - 1 for ladder in ladders)
        # Columns of many values are split first: they shrink the tables most.
        order = sorted(range(len(top)), key=lambda column: -len(ladders[column].groups[0]))
        waiting = [_Region(self._settled(coded), coded.low, top, Totals(0, 0, coded.low), 0)]
        proven, first = True, True
        while waiting and proven:
            self.tick()
            if self._is_beaten(region := self._trimmed(waiting.pop())):
                continue
            if not first and time.monotonic() >= self.deadline:
                proven = False
                break
            if region.coded.low != region.low:
                region = region._replace(coded=self._settled(region.coded.at(ladders, region.low)))
            whole = region.coded.table.entries.whole
            if whole is not None and self.counter.rows <= _MOST_ROWS_IN_THE_CORE:
                proven = self._in_the_core(region)
            else:
                waiting += self._halves(self._with_corners(region), order)
            first = False
        if self._best is None and not proven:
            raise InvalidValue(
                "The time limit ended before any generalization met the requirement. "
                "Allow more time."
            )
        return None if self._best is None else (list(self._best[-1]), proven)

    @property
    def _limit(self) -> int:
        return min(self.counter.needs.most_dropped(self.counter.rows), self.counter.rows - 1)

    def _settled(self, coded: Coded) -> Coded:
        """Merged and stored, in memory if it fits."""
        merge = partial(aggregate, keys=coded.table.keys())
        entries = coded.table.entries.map(merge).persist()
        entries = InMemoryTable(entries.collect()) if small_enough(entries) else entries
        return replace(coded, table=replace(coded.table, entries=entries))

    def _score(self, node: Node, loss: float, discernibility: int) -> Score:
        rounded = int(loss * 1e12 + 0.5)
        return rounded if self.metric == "loss" else discernibility, rounded, sum(node), node

    def _record(self, node: Node, dropped: int, loss: float, discernibility: int) -> None:
        if dropped <= self._limit:
            score = self._score(node, loss, discernibility)
            self._best = min(self._best or score, score)

    def _is_beaten(self, region: _Region) -> bool:
        counter, hopeless = self.counter, region.hopeless
        if hopeless.rows > self._limit:
            return True
        totals = (each[level] for each, level in zip(counter.totals, region.low, strict=True))
        spreads = [max(own - gone, 0) for own, gone in zip(totals, hopeless.spreads, strict=True)]
        floor = max(region.floor, hopeless.rows * counter.rows)
        least = self._score(region.low, counter.loss(spreads, hopeless.rows), floor)
        return self._best is not None and self._best <= least

    def _trimmed(self, region: _Region) -> _Region:
        """Without the levels that lose too much even with every other column at its finest."""
        low, high = region.low, list(region.high)
        for column, level in enumerate(low):
            while high[column] > level and self._is_beaten(
                region._replace(low=_with(low, column, high[column]))
            ):
                high[column] -= 1
        return region._replace(high=tuple(high))

    def _with_corners(self, region: _Region) -> _Region:
        hopeless = self._count(region.coded, region.high)[0]
        region = region._replace(hopeless=hopeless)
        if self.metric == "loss" or self._is_beaten(region):
            return region
        return region._replace(floor=self._count(region.coded, region.low)[1])

    def _count(self, coded: Coded, node: Node) -> tuple[Totals, int]:
        if node not in self._counted:
            found: Counted = self.counter.count(coded, node, self._limit)
            self._record(node, *self.counter.cost(found.kept))
            self._counted[node] = found.hopeless, found.floor
        return self._counted[node]

    def _halves(self, region: _Region, order: list[int]) -> list[_Region]:
        """The finer half, and then the coarser, which is taken first."""
        low, high = region.low, region.high
        column = next((column for column in order if low[column] < high[column]), None)
        if column is None:
            return []
        middle = math.floor((low[column] + high[column]) / 2)
        return [
            region._replace(high=_with(high, column, middle)),
            region._replace(low=_with(low, column, middle + 1)),
        ]

    def _in_the_core(self, region: _Region) -> bool:
        """Whether the region was searched to its end."""
        counter, table = self.counter, region.coded.table
        cells = table.entries.collect()
        entries = _core.Entries(
            cells[ROWS].to_numpy().astype(np.uint32),
            factorize([cells[PERSON]]).group_ids if table.by_person else None,
            [(cells[secret.name].to_numpy(), secret.ordered) for secret in table.secrets],
        )
        columns = zip(
            table.quasi, counter.ladders, region.low, region.high, counter.weights, strict=True
        )
        dimensions = [
            (
                ladder.first_values(low).take(cells[name].to_numpy()),
                ladder.groups[: high + 1],
                low,
                weight,
            )
            for name, ladder, low, high, weight in columns
        ]
        needs, seconds = counter.needs.core(), max(self.deadline - time.monotonic(), 0)
        try:
            found = entries.search(dimensions, needs, self._limit, self.metric, seconds, self.tick)
        except InvalidValue:
            if time.monotonic() < self.deadline:
                raise
            return False
        if found is not None:
            node = tuple(low + above for low, above in zip(region.low, found[0], strict=True))
            self._record(node, *entries.outcome(dimensions, found[0], needs)[1:])
        return found is None or found[1]


def _with(node: Node, column: int, level: int) -> Node:
    return (*node[:column], level, *node[column + 1 :])
