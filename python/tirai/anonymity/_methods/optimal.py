"""Full-domain generalization: one level for each column, and the classes that still fail go.

The distinct values of each quasi-identifier and sensitive attribute are held in memory. A node of
the lattice, which is one level for each column, is counted here by a pass over the entries. The
search in the cores asks for that only while the entries are too many to hold.
"""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Codes
from tirai._base.errors import InvalidValue, OutOfReach
from tirai._base.progress import progress
from tirai._base.wording import how_many
from tirai._columns.codes import marking
from tirai._columns.frames import canonical
from tirai._columns.sanitize import compact
from tirai._engine.joins import join, left_join
from tirai._engine.ops import ROWS, collect_codes, dictionary_encode, distinct, zip_entries
from tirai._engine.sizes import in_order
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy, encode_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._hierarchy.levels import Banded, pinned, says_nothing
from tirai.anonymity._methods.solution import (
    ChosenLevel,
    Solution,
    as_categorical,
    measure_as_one_class,
    strictest,
)
from tirai.anonymity._recoding import KEPT, RecodedColumn, Recoding, runs_of
from tirai.anonymity._risk.frequency_set import (
    NO_ROWS,
    VIOLATION,
    FrequencySet,
    core_entries,
    recode,
)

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

    def top(self, caps: Mapping[str, int]) -> list[int]:
        """The highest level that each column may reach."""
        return [min(len(h.groups) - 1, caps.get(h.name, len(h.groups))) for h in self.hierarchies]

    def generalize(self, node: Sequence[int]) -> FrequencySet:
        columns = zip(self.table.quasi, self.hierarchies, node, strict=True)
        codes = {key: each.representatives(level) for key, each, level in columns if level}
        return self.table.regroup(self.table.quasi, partial(recode, codes))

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


def solve_optimal(
    hierarchies: Mapping[str, Hierarchy | None],
    weights: list[float],
    caps: Mapping[str, int],
    metric: str,
    seconds: float,
    table: PartitionedTable,
    criteria: PrivacyCriteria,
) -> Solution:
    """Searches the lattice for the best levels, of which none is above its column's cap."""
    counter, entry_of_row = encode_table(table, hierarchies, criteria)
    weighted = list(zip(counter.hierarchies, weights, strict=True))
    top = counter.top(caps)
    columns = [(h.rows, h.groups[: at + 1], w) for (h, w), at in zip(weighted, top, strict=True)]
    limit, start = criteria.most_suppressed(counter.rows), time.monotonic()

    def tick() -> None:
        report(time.monotonic() - start)

    with progress("Searching, until the time limit at most", seconds) as report:
        found = _core.search_lattice(
            counter, columns, criteria.core(), limit, metric, seconds, tick
        )
    if found is None:
        raise out_of_reach(counter, top, bool(caps))
    node, proven = found
    levels = {
        each.name: ChosenLevel(at, pinned(each.level(at)), weight)
        for (each, weight), at in zip(weighted, node, strict=True)
    }
    return replace(_solution(counter, entry_of_row, node, levels), proven_best=proven)


def solve_pinned(
    table: PartitionedTable, levels: dict[str, ChosenLevel], criteria: PrivacyCriteria
) -> Solution:
    """Uses levels that were chosen before. Raises if they would suppress too many rows."""
    hierarchies = {n: Hierarchy((each.level,) if each.level else ()) for n, each in levels.items()}
    counter, entry_of_row = encode_table(table, hierarchies, criteria)
    node = [len(each) - 1 for each in hierarchies.values()]
    return replace(_solution(counter, entry_of_row, node, levels), method="pinned")


class _Column(NamedTuple):
    """A quasi-identifier at its chosen level."""

    key: str
    encoded: EncodedHierarchy
    level: int
    # Whether each group of values is in a class that is kept.
    released: NDArray[np.bool_]

    def labels(self) -> pl.Series:
        """The labels that are released, in buffers that hold no other."""
        return compact(self.encoded.labels[self.level].filter(self.released))

    def label_codes(self) -> pl.Series:
        """For each value, the position of its label among those, if it has one."""
        return (pl.Series(self.released).cum_sum().clip(1) - 1)[self.encoded.groups[self.level]]


@dataclass(frozen=True, eq=False, kw_only=True)
class _FullDomain(Solution):
    columns: list[_Column]
    entries: PartitionedTable
    entry_of_row: Codes | None
    suppressed_classes: list[PartitionedTable]

    def relabel(
        self, rows: PartitionedTable, kept: str | None = None, categorical: bool = False
    ) -> PartitionedTable:
        dictionaries, labelled = {}, {}
        for column in self.columns:
            values = column.encoded.labels[0]
            if column.level or (categorical and values.dtype == pl.String):
                labels = as_categorical(column.labels()) if categorical else column.labels()
                labelled[column.key] = labels, column.label_codes()
            if column.key in labelled or self.suppressed:
                dictionaries[column.key] = values
        plain = [name for name in self.labels if name not in self.relabelled]
        relabel = partial(_relabel, labelled, plain, kept)
        return zip_entries(rows, self._marked, self.entry_of_row, dictionaries, self._mark, relabel)

    def recoding(self) -> Recoding:
        columns = []
        for key, encoded, level, _ in self.columns:
            places, runs = runs_of(encoded, by_value=True)
            first, last = (ends[encoded.groups[level]] for ends in runs[level])
            columns.append(RecodedColumn(encoded.labels[0], key, key, places, first, last))
        return Recoding(columns, self._marked)

    @cached_property
    def _marked(self) -> PartitionedTable:
        return self._mark(self.entries).persist() if self.suppressed else self.entries

    def _mark(self, entries: PartitionedTable) -> PartitionedTable:
        """Adds the column `KEPT`, if any class is suppressed."""
        if not self.suppressed:
            return entries
        codes = {each.key: each.encoded.representatives(each.level) for each in self.columns}
        names = {key: f"group of {key}" for key in codes}
        groups, passes = list(names.values()), pl.col(KEPT) & pl.col(VIOLATION).is_null()

        def with_groups(part: pl.DataFrame) -> pl.DataFrame:
            found = recode(codes, part.select(list(codes))).rename(names)
            return part.hstack(found.with_columns(pl.lit(True).alias(KEPT)))

        marked = entries.map(with_groups)
        for classes in self.suppressed_classes:
            marked = left_join(marked, classes.map(lambda part: part.rename(names)), groups)
            marked = marked.map(lambda part: part.with_columns(passes).drop(VIOLATION))
        return marked.map(lambda part: part.drop(groups))

    def _count_labels(self) -> dict[str, pl.DataFrame]:
        # Few rows are suppressed, so theirs are counted, and taken from those of the table.
        gone = self._marked.map(lambda p: p.filter(~p[KEPT]) if KEPT in p else p.clear())
        gone, counts = gone.persist(), {}
        for key, encoded, level, _ in self.columns:
            if level:
                lost, rows = distinct(gone.columns([key, ROWS]), [key]), pl.Series(encoded.rows)
                rows.scatter(lost[key], rows.gather(lost[key]) - lost[ROWS])
                pairs = {"value": encoded.groups[0], "label": encoded.groups[level], ROWS: rows}
                counts[encoded.name] = pl.DataFrame(pairs).filter(rows > 0)
        return counts


def _relabel(
    columns: dict[str, tuple[pl.Series, pl.Series]],
    plain: list[str],
    kept: str | None,
    part: pl.DataFrame,
    entries: pl.DataFrame,
    entry_of_row: Codes,
) -> pl.DataFrame:
    """`columns` has the labels of each key, and their `label_codes`."""
    index = pl.Series(entry_of_row)
    stays = entries[KEPT][index] if KEPT in entries else pl.repeat(True, len(index), eager=True)
    if kept is not None:
        part = part.with_columns(stays.alias(kept))
    elif not stays.all():
        # The columns that are about to be replaced need no filtering.
        blanks = [pl.lit(None).alias(labels.name) for labels, _ in columns.values()]
        part, index = part.with_columns(blanks).filter(stays), index.filter(stays)

    def labelled(key: str) -> pl.Series:
        labels, codes = columns[key]
        of_entry = codes[entries[key]]
        if kept is not None and KEPT in entries:
            of_entry = of_entry.set(~entries[KEPT], None)
        if 2 * len(of_entry) < len(index):
            return labels[of_entry][index]  # Only the second gather is as long as the rows.
        return labels[of_entry[index]]

    part = part.with_columns(in_order(partial(labelled, key) for key in columns))
    return part.with_columns(canonical(part[name]) for name in plain)


def encode_table(
    table: PartitionedTable, hierarchies: Mapping[str, Hierarchy | None], criteria: PrivacyCriteria
) -> tuple[NodeCounter, Codes | None]:
    """Counts the table, and replaces each value of a quasi-identifier by its code."""
    counted, entry_of_row = criteria.count(table, list(hierarchies))
    entries, known = dictionary_encode(counted.entries, counted.quasi)
    if known[counted.quasi[0]].is_empty():
        raise InvalidValue(NO_ROWS)
    encoded = [
        encode_hierarchy(each[key].alias(name), each[ROWS].to_numpy(), hierarchy, criteria.k)
        for (key, each), (name, hierarchy) in zip(known.items(), hierarchies.items(), strict=True)
    ]
    counted = replace(counted, entries=entries).persist()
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
    chosen = list(zip(counter.table.quasi, counter.hierarchies, node, strict=True))
    groups = [(key, each.groups[at], len(each.labels[at])) for key, each, at in chosen]

    def mark_groups(classes: pl.DataFrame) -> list[NDArray[np.bool_]]:
        return [marking(of_code[classes[key].to_numpy()], count) for key, of_code, count in groups]

    released = found.kept_classes.fold(mark_groups, lambda *both: list(map(np.logical_or, *both)))
    columns = [_Column(*each, mask) for each, mask in zip(chosen, released, strict=True)]
    relabelled = {each.encoded.name: each for each in columns if each.level}
    scale = [(levels[each.name].weight, len(each.rows)) for each in counter.hierarchies]
    return _FullDomain(
        method="optimal",
        criteria=criteria,
        rows=rows,
        suppressed=suppressed,
        loss=_core.mean_loss(scale, spreads, suppressed, rows),
        discernibility=squares + suppressed * rows,
        levels=levels,
        hierarchies={each.name: each.hierarchy for each in counter.hierarchies},
        labels={each.name: each.labels[at] for _, each, at in chosen},
        relabelled=list(relabelled),
        hidden=[n for n, c in relabelled.items() if says_nothing(c.labels(), len(c.encoded.rows))],
        banded=[each.name for _, each, at in chosen if isinstance(each.level(at), Banded)],
        columns=columns,
        entries=counter.table.entries,
        entry_of_row=entry_of_row,
        suppressed_classes=found.suppressed_classes,
    )


def out_of_reach(counter: NodeCounter, top: list[int], capped: bool) -> OutOfReach:
    """Says what the coarsest levels reach, and what suppression would do the rest."""
    criteria, rows = counter.criteria, counter.rows
    measure_as_one_class(counter.table, criteria)
    reached = counter.generalize(top).measure(criteria.c)
    cures = [f"ask for {strictest(reached, criteria)}"]
    if (suppressed := rows - counter.count(top, rows).kept[0]) < rows:
        share = math.ceil(suppressed / rows * 1000) / 1000
        cures.append(f"allow max_suppression={share} ({how_many(suppressed, 'row')})")
    if reached.classes.total() > 1:
        cures.append("raise max_levels" if capped else "add coarser levels to the hierarchies")
    return OutOfReach(
        f"{criteria} is out of reach, even at the coarsest levels. To go on, {', or '.join(cures)}."
    )
