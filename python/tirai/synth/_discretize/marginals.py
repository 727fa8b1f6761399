"""The private rows, coded into bins. Nothing leaves but counts of marginals, and their scores."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Integers
from tirai._engine.table import PartitionedTable
from tirai.synth._column import Codes
from tirai.synth._discretize.cells import Counts

Marginal = tuple[int, ...]
# One pass over the partitions counts up to this many cells.
_CELLS_A_PASS = 2**22


class CodedRows:
    """The columns of `table` are named by their numbers, and have `sizes` bins.

    Counts add up across partitions, and scores follow from counts. Rows that fit in memory stay in
    the core, which then scores a marginal without keeping its cells.
    """

    def __init__(self, table: PartitionedTable, sizes: list[int]) -> None:
        self._table, self._sizes, rows = table, sizes, table.collect_if_small()
        self._held = None if rows is None else _core.Table([s.to_numpy() for s in rows], sizes)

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

    def coarsen(self, groups: list[Codes], sizes: list[int]) -> "CodedRows":
        """Replaces each bin of each column by its group."""

        def regroup(part: pl.DataFrame) -> pl.DataFrame:
            return pl.DataFrame({s.name: groups[int(s.name)].take(s.to_numpy()) for s in part})

        return CodedRows(self._table.map(regroup), sizes)

    def _batches(self, marginals: Sequence[Marginal]) -> Iterator[Sequence[Marginal]]:
        start, cells = 0, 0
        for end, marginal in enumerate(marginals, 1):
            cells += math.prod(self._sizes[column] for column in marginal)
            if cells >= _CELLS_A_PASS or end == len(marginals):
                yield marginals[start:end]
                start, cells = end, 0

    def _pass(self, marginals: Sequence[Marginal]) -> NDArray[np.uint64]:
        """Reads only the columns that the `marginals` name."""
        read = sorted({column for marginal in marginals for column in marginal})
        place, sizes = {c: at for at, c in enumerate(read)}, [self._sizes[c] for c in read]
        own = [[place[column] for column in marginal] for marginal in marginals]

        def count(part: pl.DataFrame) -> NDArray[np.uint64]:
            return _core.Table([s.to_numpy() for s in part], sizes).count(own).astype(np.uint64)

        return self._table.columns(list(map(str, read))).sum(count)
