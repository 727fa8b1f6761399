"""What the methods have in common that put rows into groups, and give each group its own labels.

They compare rows from anywhere in the table, so they hold all of it in memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Amounts, Codes
from tirai._base.errors import OutOfReach
from tirai._columns.codes import Factorized, factorize
from tirai._engine.create import from_frame
from tirai._engine.ops import ROWS, aggregate
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._methods.solution import (
    Solution,
    as_categorical,
    measure_as_one_class,
    strictest,
)
from tirai.anonymity._recoding import KEPT, RecodedColumn, Recoding
from tirai.anonymity._risk.frequency_set import PERSON, FrequencySet, core_entries

# The entry and the group of a row that is suppressed.
NONE = 2**32 - 1
_GROUP = "group"


class Pieces(NamedTuple):
    """The rows of an entry that are in one group. A large class may lend a few to other groups."""

    entry: Codes
    rows: Codes
    group: Codes

    def rows_by_group(self) -> Amounts:
        return np.bincount(self.group, self.rows).astype(np.uint64)


class GroupLabels(NamedTuple):
    """One quasi-identifier as it is released."""

    # Only those that are released, in buffers that hold no other, and the number of each group's.
    labels: pl.Series
    of_group: Codes
    # The column's values, in an order in which each label stands for one run of them.
    values: pl.Series
    place_of_entry: Codes
    # For each label, the first and last place of its run.
    first: Codes
    last: Codes

    def spread(self, group_rows: Amounts) -> int:
        """The sum over rows of the values that the label stands for beyond one."""
        return int((self.last - self.first).astype(np.uint64)[self.of_group] @ group_rows)

    @property
    def is_hidden(self) -> bool:
        """Whether one label is left, or null and one that stands for several values."""
        is_shown = self.labels.is_not_null().to_numpy()
        labels = (
            self.labels.drop_nulls() if (self.first != self.last)[is_shown].any() else self.labels
        )
        return labels.n_unique() == 1 < len(self.values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Partitioning(Solution):
    columns: list[GroupLabels]
    # Any entries of suppressed rows come last, and have no pieces.
    entries: pl.DataFrame
    pieces: Pieces
    group_of_row: Codes
    # Without these, a column's loss is counted from the values that lie under each label.
    losses: dict[str, float] | None

    def relabel(
        self, rows: PartitionedTable, kept: str | None = None, categorical: bool = False
    ) -> PartitionedTable:
        starts, group_of_row = list(accumulate(rows.each(len), initial=0)), self.group_of_row
        columns = [
            (as_categorical(each.labels) if categorical else each.labels, pl.Series(each.of_group))
            for each in self.columns
        ]

        def relabel(number: int, part: pl.DataFrame) -> pl.DataFrame:
            groups = pl.Series(group_of_row[starts[number] : starts[number + 1]])
            stays = groups != NONE
            if kept is not None:
                part, groups = part.with_columns(stays.alias(kept)), groups.set(~stays, None)
            elif not stays.all():
                part, groups = part.filter(stays), groups.filter(stays)
            for labels, of_group in columns:
                part = part.with_columns(labels[of_group[groups]])
            return part

        return rows.map_numbered(relabel)

    def recoding(self) -> Recoding:
        entry, rows, group = self.pieces
        dropped = np.arange(entry.max() + 1, self.entries.height, dtype=np.uint32)
        table = {
            ROWS: np.append(rows, self.entries[ROWS].to_numpy()[dropped]),
            _GROUP: np.append(group, np.zeros_like(dropped)),
        }
        entry, columns = np.append(entry, dropped), []
        if self.suppressed:
            table[KEPT] = np.arange(len(entry)) < len(rows)
        if PERSON in self.entries:
            table[PERSON] = self.entries[PERSON].to_numpy()[entry]
        for key, (_, of_group, values, places, first, last) in enumerate(self.columns):
            table[str(key)], order = places[entry], np.arange(len(values), dtype=np.uint32)
            runs = first[of_group], last[of_group]
            columns.append(RecodedColumn(values, str(key), _GROUP, order, *runs))
        return Recoding(columns, from_frame(pl.DataFrame(table)))

    def to_screen(self) -> list[pl.Series]:
        """Where labels may be bands or means, the values that still show as they are."""
        if self.method == "mondrian":
            return super().to_screen()
        return [each.values[each.first[each.first == each.last]].unique() for each in self.columns]

    def column_losses(self) -> dict[str, float]:
        return self.losses or super().column_losses()

    def _count_labels(self) -> dict[str, pl.DataFrame]:
        def count(column: GroupLabels) -> pl.DataFrame:
            entry, rows, group = self.pieces
            pairs = {"value": column.place_of_entry[entry], "label": _spelling(column)[group]}
            return aggregate(pl.DataFrame(pairs | {ROWS: rows.astype(np.uint64)}), list(pairs))

        return {column.labels.name: count(column) for column in self.columns}


def _spelling(column: GroupLabels) -> Codes:
    return factorize([column.labels]).group_ids[column.of_group]


def classes_of(columns: Sequence[GroupLabels]) -> Factorized:
    """The class of each group. Two groups may get the same labels, and they are then one class."""
    return factorize(pl.Series(_spelling(column)) for column in columns)


def discernibility(classes: Factorized, group_rows: Amounts) -> int:
    class_rows = classes.sum(group_rows)
    return int(class_rows @ class_rows)


@dataclass(frozen=True)
class HeldEntries:
    """A frequency set in memory, and what its classes must meet."""

    counted: FrequencySet
    frame: pl.DataFrame
    core: _core.Entries
    criteria: PrivacyCriteria

    @classmethod
    def of(cls, counted: FrequencySet, criteria: PrivacyCriteria) -> HeldEntries:
        frame = counted.entries.collect()
        return cls(counted, frame, core_entries(counted.sensitive, frame), criteria)

    def own_classes(self) -> Codes:
        """The class of each entry while nothing is changed."""
        if self.counted.sensitive or self.counted.by_person:
            return factorize(self.frame[key] for key in self.counted.quasi).group_ids
        return np.arange(self.frame.height, dtype=np.uint32)

    def passing(self, class_of_entry: Codes) -> NDArray[np.bool_]:
        """Whether each class meets the criteria."""
        table = [] if self.criteria.t is None else self.counted.distributions()
        _, violations = _core.judge_classes(class_of_entry, self.core, table, self.criteria.core())
        return np.equal(violations, 0)

    def unions_can_fail(self) -> bool:
        """A union of passing groups fails only in its weights, where a person is in several."""
        terms = self.criteria
        by_weight = terms.t is not None or (terms.l and terms.diversity != "distinct")
        return terms.person is not None and bool(by_weight)

    def out_of_reach(self) -> OutOfReach:
        reached = strictest(measure_as_one_class(self.counted, self.criteria), self.criteria)
        return OutOfReach(f"{self.criteria} is out of reach, even in one class. Ask for {reached}.")

    def cluster(
        self,
        strata: Codes,
        search: Callable[[_core.Start], tuple[Pieces, list[GroupLabels]] | None],
    ) -> tuple[Pieces, list[GroupLabels], Factorized]:
        """Runs `search`, and again to merge any class that fails, until none does."""
        start = self.own_classes(), strata, False
        while found := search(start):
            pieces, classes = found[0], classes_of(found[1])
            if not self.unions_can_fail():
                return *found, classes
            of_entry = np.empty(self.frame.height, np.uint32)
            of_entry[pieces.entry] = classes.group_ids[pieces.group]
            if self.passing(of_entry).all():
                return *found, classes
            start = of_entry, strata, True
        raise self.out_of_reach()
