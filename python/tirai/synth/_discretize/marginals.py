"""The private rows, coded into bins. Nothing leaves but counts of marginals, and their scores."""

import copy
import math
import secrets
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Integers
from tirai._dp.share import BudgetShare
from tirai._engine.table import PartitionedTable, partition_seed
from tirai.synth._discretize.cells import Counts

Marginal = tuple[int, ...]
# A coarser form of a column: that column's number, and the group of each of its bins.
Grouping = tuple[int, list[int]]
# One pass over the partitions counts up to this many cells.
_CELLS_A_PASS = 2**22
# Marginals are chosen on this many rows, or on more where the noise of the choice is large.
_SCORED_ROWS, _SCORED_SIGMAS = 2**19, 20_000


class CodedRows:
    """The columns of `table` are named by their numbers, and have `sizes` bins.

    Counts add up across partitions, and scores follow from counts. Rows that fit in memory stay in
    the core, which then scores a marginal without keeping its cells.
    """

    def __init__(self, table: PartitionedTable, sizes: list[int]) -> None:
        self._table, self.sizes, rows = table, sizes, table.collect_if_small()
        self._held = None if rows is None else _core.Table([s.to_numpy() for s in rows], sizes)
        self._groupings: list[Grouping] = []

    def with_groupings(self, groupings: list[Grouping]) -> "CodedRows":
        """The same columns, and then one for each grouping."""
        wider = copy.copy(self)
        wider.sizes = self.sizes + [max(groups) + 1 for _, groups in groupings]
        wider._groupings = self._groupings + groupings
        wider._held = self._held and self._held.with_groupings(groupings)
        return wider

    def for_scoring(self, rows: float, share: BudgetShare) -> tuple["CodedRows", float]:
        """Enough of about so many `rows` to choose among marginals, and the chance of each row.

        Each row is taken independently of the others. So the samples of two neighbours are equal
        or are neighbours, and whatever is private on the table is as private on the sample.
        """
        rate = max(_SCORED_ROWS, _SCORED_SIGMAS * share.sigma()) / rows
        if rate > 0.5:
            return self, 1.0
        key = next(share.seeds) or secrets.token_bytes(32)

        def sample(number: int, part: pl.DataFrame) -> pl.DataFrame:
            random = np.random.default_rng(int.from_bytes(partition_seed(key, number)))
            taken = random.choice(part.height, random.binomial(part.height, rate), replace=False)
            return part[np.sort(taken)]

        sizes = self.sizes[: len(self.sizes) - len(self._groupings)]
        sampled = CodedRows(self._table.map_numbered(sample).persist(), sizes)
        return sampled.with_groupings(self._groupings), rate

    def count(self, marginals: Sequence[Marginal]) -> Counts:
        """The cells of all `marginals`, one after another."""
        if self._held:
            return self._held.count(marginals)
        return np.concatenate([np.zeros(0, np.uint64), *map(self._pass, self._batches(marginals))])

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
        width = len(self.sizes) - len(self._groupings)
        named = sorted({column for marginal in marginals for column in marginal})
        grouped = {c: self._groupings[c - width] for c in named if c >= width}
        read = sorted({*named, *(column for column, _ in grouped.values())} - set(grouped))
        place = {column: at for at, column in enumerate([*read, *grouped])}
        own = [[place[column] for column in marginal] for marginal in marginals]
        sizes = [self.sizes[column] for column in read]
        groupings = [(place[column], groups) for column, groups in grouped.values()]

        def count(part: pl.DataFrame) -> NDArray[np.uint64]:
            table = _core.Table([s.to_numpy() for s in part], sizes).with_groupings(groupings)
            return table.count(own).astype(np.uint64)

        return self._table.columns(list(map(str, read))).sum(count)
