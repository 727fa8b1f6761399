"""The private rows, coded into bins. Nothing leaves but counts of marginals, and their scores."""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Integers
from tirai._dp.share import BudgetShare
from tirai._engine.table import PartitionedTable
from tirai.synth._discretize.cells import Counts
from tirai.synth._discretize.search import sample_rows

Marginal = tuple[int, ...]
# A coarser form of a column: that column's number, and the group of each of its bins.
Grouping = tuple[int, list[int]]
# One pass over the partitions counts up to this many cells.
_CELLS_A_PASS = 2**22
# Up to this many marginals are counted where the codes lie. More are worth a copy with an index.
_FEW = 64
# Marginals are chosen on this many rows, or on more where the noise of the choice is large.
_SCORED_ROWS, _SCORED_SIGMAS = 2**19, 20_000


class CodedRows:
    """The columns of `table` are named by their numbers, and have `sizes` bins.

    Counts add up across partitions, and scores follow from counts. Rows that fit in memory stay in
    the core, which then scores a marginal without keeping its cells.
    """

    def __init__(self, table: PartitionedTable, sizes: list[int]) -> None:
        self._table, rows = table, table.collect_if_small()
        self._rows = None if rows is None else rows.rechunk()
        self.sizes = self._own_sizes = sizes
        self._groupings: list[Grouping] = []

    @cached_property
    def _held(self) -> _core.Table | None:
        if self._rows is None:
            return None
        return _indexed(self._rows, self._own_sizes, self._groupings)

    def with_groupings(self, groupings: list[Grouping]) -> "CodedRows":
        """The same columns, and then one for each grouping of one of the table's own."""
        wider = copy.copy(self)
        wider.sizes = self.sizes + [max(groups) + 1 for _, groups in groupings]
        wider._groupings = self._groupings + groupings
        vars(wider).pop("_held", None)
        return wider

    def for_scoring(self, rows: float, share: BudgetShare) -> tuple["CodedRows", float]:
        """Enough of about so many `rows` to choose among marginals, and the chance of each row.

        Each row is taken independently of the others. So the samples of two neighbours are equal
        or are neighbours, and whatever is private on the table is as private on the sample.
        """
        rate = max(_SCORED_ROWS, _SCORED_SIGMAS * share.sigma()) / rows
        if rate > 0.5:
            return self, 1.0
        sample = sample_rows(self._table, rate, next(share.seeds)).persist()
        return CodedRows(sample, self._own_sizes).with_groupings(self._groupings), rate

    def count(self, marginals: Sequence[Marginal]) -> Counts:
        """The cells of all `marginals`, one after another."""
        if self._rows is None:
            passes = map(self._pass, self._batches(marginals))
            return np.concatenate([np.zeros(0, np.uint64), *passes])
        if len(marginals) > _FEW and self._held:
            return self._held.count(marginals)
        return _count(self._rows, self._own_sizes, self._groupings, marginals)

    def scores(self, families: Sequence[Marginal], one_way: list[list[int]]) -> Integers:
        """How far each family's child is from its `one_way` frequencies, given its parents."""
        if self._held:
            return self._held.dependence_scores(families, one_way)
        each = (_core.scores_of_counts(self._pass(b), b, one_way) for b in self._batches(families))
        return np.concatenate([np.zeros(0, np.int64), *each])

    def _batches(self, marginals: Sequence[Marginal]) -> Iterator[Sequence[Marginal]]:
        start, cells = 0, 0
        for end, marginal in enumerate(marginals, 1):
            cells += math.prod(self.sizes[column] for column in marginal)
            if cells >= _CELLS_A_PASS or end == len(marginals):
                yield marginals[start:end]
                start, cells = end, 0

    def _pass(self, marginals: Sequence[Marginal]) -> NDArray[np.uint64]:
        """Reads only the columns that the `marginals` name."""
        width = len(self._own_sizes)
        named = sorted({column for marginal in marginals for column in marginal})
        grouped = {c: self._groupings[c - width] for c in named if c >= width}
        read = sorted({*named, *(column for column, _ in grouped.values())} - set(grouped))
        place = {column: at for at, column in enumerate([*read, *grouped])}
        own = [[place[column] for column in marginal] for marginal in marginals]
        sizes = [self.sizes[column] for column in read]
        groupings = [(place[column], groups) for column, groups in grouped.values()]
        table = self._table.columns(list(map(str, read)))
        return table.sum(lambda part: _count(part, sizes, groupings, own).astype(np.uint64))


def _indexed(rows: pl.DataFrame, sizes: list[int], groupings: list[Grouping]) -> _core.Table:
    return _core.Table([codes.to_numpy() for codes in rows], sizes).with_groupings(groupings)


def _count(
    rows: pl.DataFrame,
    sizes: list[int],
    groupings: list[Grouping],
    marginals: Sequence[Sequence[int]],
) -> NDArray[np.uint32]:
    if len(marginals) > _FEW:
        return _indexed(rows, sizes, groupings).count(marginals)
    columns = [(codes.to_numpy(), size) for codes, size in zip(rows, sizes, strict=True)]
    return _core.count_marginals(columns, groupings, marginals)
