"""Full-domain generalization: one level for each column, and the classes that still fail go.

The distinct values of each quasi-identifier and sensitive attribute are held in memory.
"""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidValue, OutOfReach
from tirai._base.progress import progress
from tirai._columns.codes import marking
from tirai._columns.frames import canonical
from tirai._columns.sanitize import only_rows
from tirai._engine.distinct import Codes, dictionary_encode, zip_entries
from tirai._engine.joins import left_join
from tirai._engine.ops import ROWS, distinct
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.encoded import encode_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of
from tirai.anonymity._hierarchy.levels import pinned, says_nothing
from tirai.anonymity._methods.nodes import NodeCounter
from tirai.anonymity._methods.reach import measure_as_one_class, strictest
from tirai.anonymity._methods.solution import ChosenLevel, Solution, as_categorical
from tirai.anonymity._risk.frequency_set import NO_ROWS, VIOLATION, recode

_KEPT = "kept"


def solve_optimal(
    table: PartitionedTable,
    hierarchies: Mapping[str, Hierarchy | None],
    criteria: PrivacyCriteria,
    weights: list[float],
    caps: Mapping[str, int],
    metric: str,
    seconds: float,
) -> Solution:
    """Searches the lattice for the best levels, of which none is above its column's cap."""
    counter, entry_of_row = _encode(table, hierarchies, criteria)
    columns = [
        (each.rows, each.groups[: caps.get(name, len(each.groups)) + 1], weight)
        for name, each, weight in zip(hierarchies, counter.hierarchies, weights, strict=True)
    ]
    limit, start = criteria.most_suppressed(counter.rows), time.monotonic()
    with progress("Searching, until the time limit at most", seconds) as report:
        tick = lambda: report(time.monotonic() - start)  # noqa: E731
        found = _core.search_lattice(
            counter, columns, criteria.core(), limit, metric, seconds, tick
        )
    if found is None:
        raise _out_of_reach(counter, [len(groups) - 1 for _, groups, _ in columns], bool(caps))
    node, proven = found
    levels = {
        name: ChosenLevel(at, pinned(levels_of(each.hierarchy)[at - 1]) if at else None, weight)
        for name, each, at, weight in zip(
            hierarchies, counter.hierarchies, node, weights, strict=True
        )
    }
    return replace(_solution(counter, entry_of_row, node, levels), proven_best=proven)


def solve_pinned(
    table: PartitionedTable, levels: dict[str, ChosenLevel], criteria: PrivacyCriteria
) -> Solution:
    """Uses levels that were chosen before. Raises if they would suppress too many rows."""
    hierarchies = {n: Hierarchy((each.level,) if each.level else ()) for n, each in levels.items()}
    counter, entry_of_row = _encode(table, hierarchies, criteria)
    node = [len(each) - 1 for each in hierarchies.values()]
    return replace(_solution(counter, entry_of_row, node, levels), method="pinned")


@dataclass(frozen=True, eq=False, kw_only=True)
class _FullDomain(Solution):
    counter: NodeCounter
    entry_of_row: Codes | None
    node: list[int]
    suppressed_classes: list[PartitionedTable]
    # For each column, whether each group at its level is in a class that is kept.
    released: list[NDArray[np.bool_]]

    def relabel(
        self, rows: PartitionedTable, kept: str | None = None, categorical: bool = False
    ) -> PartitionedTable:
        dictionaries, columns, counter = {}, {}, self.counter
        for key, each, level, released in zip(
            counter.table.quasi, counter.hierarchies, self.node, self.released, strict=True
        ):
            values = each.labels[0]
            if level or (categorical and values.dtype == pl.String):
                labels = only_rows(each.labels[level].to_frame(values.name), released).to_series()
                places = (pl.Series(released).cum_sum().clip(1) - 1).gather(each.groups[level])
                columns[key] = as_categorical(labels) if categorical else labels, places
            if key in columns or self.suppressed:
                dictionaries[key] = values
        plain = [name for name in self.labels if name not in self.relabelled]
        counted, relabel = (
            (counter.table.entries, self.entry_of_row),
            partial(_relabel, columns, plain, kept),
        )
        return zip_entries(rows, counted, dictionaries, self._mark, relabel)

    def _mark(self, entries: PartitionedTable) -> PartitionedTable:
        """Adds the column `_KEPT`, if any class is suppressed."""
        if not self.suppressed:
            return entries
        generalize = partial(recode, self.counter.representatives(self.node))
        names = {key: f"group of {key}" for key in self.counter.table.quasi}
        groups, passes = list(names.values()), pl.col(_KEPT) & pl.col(VIOLATION).is_null()

        def with_groups(part: pl.DataFrame) -> pl.DataFrame:
            found = generalize(part.select(list(names))).rename(names)
            return part.hstack(found.with_columns(pl.lit(True).alias(_KEPT)))

        marked = entries.map(with_groups)
        for classes in self.suppressed_classes:
            marked = left_join(marked, classes.map(lambda part: part.rename(names)), groups)
            marked = marked.map(lambda part: part.with_columns(passes).drop(VIOLATION))
        return marked.map(lambda part: part.drop(groups))

    def _count_labels(self) -> dict[str, pl.DataFrame]:
        keys, encoded = self.counter.table.quasi, self.counter.hierarchies
        marked = self._mark(self.counter.table.entries.columns([*keys, ROWS]))
        # Few rows are suppressed, so theirs are counted, and taken from those of the table.
        gone = marked.map(lambda part: part.filter(~part[_KEPT]) if _KEPT in part else part.clear())
        gone, counts = gone.persist(), {}
        for name, key, each, level in zip(self.labels, keys, encoded, self.node, strict=True):
            if level:
                lost, rows = distinct(gone.columns([key, ROWS]), [key]), pl.Series(each.rows)
                rows.scatter(lost[key], rows.gather(lost[key]) - lost[ROWS])
                pairs = {"value": each.groups[0], "label": each.groups[level], ROWS: rows}
                counts[name] = pl.DataFrame(pairs).filter(rows > 0)
        return counts


def _relabel(
    columns: dict[str, tuple[pl.Series, pl.Series]],
    plain: list[str],
    kept: str | None,
    part: pl.DataFrame,
    entries: pl.DataFrame,
    entry_of_row: Codes,
) -> pl.DataFrame:
    """`columns` has the labels of each key, and the place among them of each code's label."""
    index = pl.Series(entry_of_row)
    stays = entries[_KEPT][index] if _KEPT in entries else pl.repeat(True, len(index), eager=True)
    if kept is not None:
        part, index = part.with_columns(stays.alias(kept)), index.set(~stays, None)
    elif not stays.all():
        # The columns that are about to be replaced need no filtering.
        blanks = [pl.lit(None).alias(labels.name) for labels, _ in columns.values()]
        part, index = part.with_columns(blanks).filter(stays), index.filter(stays)
    for key, (labels, places) in columns.items():
        part = part.with_columns(labels[places[entries[key]][index]])
    return part.with_columns(canonical(part[name]) for name in plain)


def _encode(
    table: PartitionedTable, hierarchies: Mapping[str, Hierarchy | None], criteria: PrivacyCriteria
) -> tuple[NodeCounter, Codes | None]:
    """Counts the table, and replaces each value of a quasi-identifier by its code."""
    counted, entry_of_row = criteria.count(table, list(hierarchies))
    entries, encoded = counted.entries, []
    for key, (name, hierarchy) in zip(counted.quasi, hierarchies.items(), strict=True):
        entries, known = dictionary_encode(entries, key)
        if known.is_empty():
            raise InvalidValue(NO_ROWS)
        values, rows = known[key].alias(name), known[ROWS].to_numpy()
        encoded.append(encode_hierarchy(values, rows, hierarchy, criteria.k))
    counted = replace(counted, entries=entries.persist())
    return NodeCounter(counted, encoded, criteria, int(encoded[0].rows.sum())), entry_of_row


def _solution(
    counter: NodeCounter,
    entry_of_row: Codes | None,
    node: list[int],
    levels: dict[str, ChosenLevel],
) -> Solution:
    criteria, rows, found = counter.criteria, counter.rows, counter.count(node, counter.rows)
    kept, squares, *spreads = found.kept
    if (suppressed := rows - kept) > criteria.most_suppressed(rows) or not kept:
        raise InvalidValue(
            f"At these levels, {criteria} means dropping {suppressed:,} of {rows:,} rows, "
            f"and max_suppression={criteria.max_suppression:g} does not allow that. "
            "Wait for more rows, or anonymize anew."
        )
    columns = list(zip(levels, counter.hierarchies, node, strict=True))
    groups = {
        key: each.groups[at]
        for key, (_, each, at) in zip(counter.table.quasi, columns, strict=True)
    }
    released = found.kept_classes.fold(
        partial(_released, groups), lambda *both: list(map(np.logical_or, *both))
    )
    scale = [(levels[name].weight, len(each.rows)) for name, each, _ in columns]
    return _FullDomain(
        method="optimal",
        criteria=criteria,
        rows=rows,
        suppressed=suppressed,
        loss=_core.mean_loss(scale, spreads, suppressed, rows),
        discernibility=squares + suppressed * rows,
        levels=levels,
        hierarchies={name: each.hierarchy for name, each, _ in columns},
        labels={name: each.labels[at].alias(name) for name, each, at in columns},
        relabelled=[name for name, _, at in columns if at],
        hidden=[
            name
            for (name, each, at), shown in zip(columns, released, strict=True)
            if at and says_nothing(each.labels[at].filter(shown), len(each.rows))
        ],
        banded=[name for name, each, at in columns if each.has_bands(at)],
        counter=counter,
        entry_of_row=entry_of_row,
        node=node,
        suppressed_classes=found.suppressed_classes,
        released=released,
    )


def _released(groups: dict[str, Codes], classes: pl.DataFrame) -> list[NDArray[np.bool_]]:
    return [
        marking(each[classes[key].to_numpy()], int(each.max()) + 1) for key, each in groups.items()
    ]


def _out_of_reach(counter: NodeCounter, top: list[int], capped: bool) -> OutOfReach:
    """Says what the coarsest levels reach, and what suppression would do the rest."""
    criteria, rows = counter.criteria, counter.rows
    measure_as_one_class(counter.table, criteria)
    reached = counter.generalize(top).measure(criteria.c)
    cures = [f"ask for {strictest(reached, criteria)}"]
    if (suppressed := rows - counter.count(top, rows).kept[0]) < rows:
        share = math.ceil(suppressed / rows * 1000) / 1000
        cures.append(f"allow max_suppression={share} ({suppressed:,} rows)")
    if reached.classes.total() > 1:
        cures.append("raise max_levels" if capped else "add coarser levels to the hierarchies")
    return OutOfReach(
        f"{criteria} is out of reach, even at the coarsest levels. To go on, {', or '.join(cures)}."
    )
