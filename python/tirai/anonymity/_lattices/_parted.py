"""The lattice of a table in parts. It is read twice: to count, and to relabel.

The distinct values of each quasi-identifier and sensitive column are held in memory.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import InputChanged, InvalidValue
from tirai._columns.codes import index_of
from tirai._columns.frames import canonical, spare_name
from tirai._engine.ops import ROWS, distinct
from tirai._io.opening import as_source
from tirai._io.select import Roles
from tirai._io.source import Source
from tirai.anonymity._criteria import Requirement
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy, Numbers, encode_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._hierarchy.levels import says_nothing
from tirai.anonymity._lattices._base import Found, Outcome, Reached, Released, Tick
from tirai.anonymity._lattices._nodes import Coded, Counter, without
from tirai.anonymity._lattices._search import Search
from tirai.anonymity._outlet import Outlet
from tirai.anonymity._risk.frequency_set import PERSON, SIZE, Tallied
from tirai.anonymity._risk.measures import Risk
from tirai.anonymity._risk.rollup import NO_ROWS
from tirai.anonymity._risk.sensitive import values_of


class PartedLattice:
    def __init__(self, source: Source, quasi: list[str], requirement: Requirement) -> None:
        self._schema, self._quasi, self._needs = source.schema, quasi, requirement
        sensitive, person = requirement.counted(quasi), requirement.person
        roles = Roles.of(source, {"quasi": quasi, "sensitive": sensitive or None, "person": person})
        first, self._again = source.twice([name for names in roles.names for name in names])
        secrets = [(name, name, name in requirement.ordered) for name in sensitive]
        table = Tallied.of(first, quasi, secrets, person)

        if person is not None:
            requirement.require_people(table.entries.sum(lambda part: part[PERSON].null_count()))
        counts = [distinct(table.entries.columns([key, ROWS]), [key]) for key in table.quasi]
        self._values = [
            each.to_series().alias(name) for each, name in zip(counts, quasi, strict=True)
        ]
        self._histograms = [each[ROWS].to_numpy() for each in counts]
        self.rows = int(self._histograms[0].sum())
        if not self.rows:
            raise InvalidValue(NO_ROWS)
        values = dict(zip(table.quasi, self._values, strict=True))
        coded = table.entries.map(
            lambda part: part.with_columns(
                pl.Series(key, _places(known, part[key])) for key, known in values.items()
            )
        )
        self._coded = Coded(replace(table, entries=coded.persist()), (0,) * len(quasi))

    def climb(self, hierarchies: Sequence[Hierarchy | None]) -> list[EncodedHierarchy]:
        columns = zip(self._values, self._histograms, hierarchies, strict=True)
        return [encode_hierarchy(*each, self._needs.k) for each in columns]

    def reached(self, ladders: list[EncodedHierarchy] | None) -> Reached:
        if ladders:
            table = self._coded.at(ladders, tuple(len(each.groups) - 1 for each in ladders)).table
        else:
            table = self._coded.table.coarsened(lambda part: [pl.zeros(part.height, eager=True)], 1)
        found, worst = table.measure(self._needs.c, keyed=False)
        each = found.each(lambda part: (part[SIZE].to_numpy().min(initial=2**63), part.height))
        return Reached(int(min(size for size, _ in each)), sum(count for _, count in each), worst)

    def search(
        self,
        ladders: list[EncodedHierarchy],
        weights: list[float],
        metric: str,
        seconds: float,
        tick: Tick,
    ) -> Found | None:
        search = Search(self._counter(ladders, weights), metric, time.monotonic() + seconds, tick)
        return search.run(self._coded)

    def outcome(
        self, ladders: list[EncodedHierarchy], weights: list[float], rungs: list[int]
    ) -> Outcome:
        counter = self._counter(ladders, weights)
        counted = counter.count(self._coded, tuple(rungs), self.rows)
        return Outcome(counted.dropped, *counter.cost(counted.kept))

    def release(
        self, ladders: list[EncodedHierarchy], rungs: list[int], outcome: Outcome, outlet: Outlet
    ) -> Released:
        # Longer than any of the user's names.
        mark = spare_name(self._schema)
        keys = [f"{mark}{at}" for at in range(len(rungs))]
        steps = [
            (key, ladder.labels[0], ladder.groups[rung], ladder.labels[rung] if rung else None)
            for key, ladder, rung in zip(keys, ladders, rungs, strict=True)
        ]
        grouped = self._again().map(partial(_grouped, steps, bool(outcome.dropped)))
        rows = without(grouped, keys, outcome.verdicts).map(partial(_labelled, steps))
        labelled = (name for name, rung in zip(self._quasi, rungs, strict=True) if rung)
        schema = pl.Schema({**self._schema, **dict.fromkeys(labelled, pl.String())})
        columns = list(zip(self._quasi, ladders, rungs, self._histograms, strict=True))
        hidden: list[str] = []

        def is_hidden(
            table: Source, ladder: EncodedHierarchy, rung: int, counts: NDArray[Any]
        ) -> bool:
            labels, values = ladder.labels[rung], ladder.labels[0]
            sizes = np.bincount(ladder.groups[rung], counts)[labels.is_not_null().to_numpy()]
            # The rows are read only if all but one label may have gone with the dropped rows.
            if 0 < sizes.sum() - sizes.max(initial=0) <= outcome.dropped:
                labels = values_of(table, values.name)
            return says_nothing(labels, len(values))

        def recount(table: Source | pl.DataFrame) -> Risk:
            found = self._needs.recount(table, self._quasi)
            if found.rows != self.rows - outcome.dropped:
                raise InputChanged("The table")
            source = as_source(table)
            hidden.extend(
                name
                for name, ladder, rung, counts in columns
                if rung and is_hidden(source, ladder, rung, counts)
            )
            return found

        return Released(*outlet.parted(rows, schema, bool(outcome.dropped), recount), hidden)

    def _counter(self, ladders: list[EncodedHierarchy], weights: list[float]) -> Counter:
        return Counter(ladders, weights, self._histograms, self._needs, self.rows)


# A spare name, a column's values, the group of each, and their labels if it is relabelled.
_Step = tuple[str, pl.Series, Numbers, pl.Series | None]


def _places(known: pl.Series, cells: pl.Series) -> Numbers:
    found = index_of([known], [cells])
    if np.any(found == len(known)):
        raise InputChanged("The table")
    return found


def _grouped(steps: list[_Step], dropping: bool, part: pl.DataFrame) -> pl.DataFrame:
    return part.with_columns(
        pl.Series(key, groups.take(_places(values, part[values.name])))
        for key, values, groups, labels in steps
        if dropping or labels is not None
    )


def _labelled(steps: list[_Step], part: pl.DataFrame) -> pl.DataFrame:
    columns = (
        canonical(part[values.name])
        if labels is None
        else labels.gather(part[key]).alias(values.name)
        for key, values, _, labels in steps
    )
    return part.with_columns(columns).drop((key for key, *_ in steps), strict=False)
