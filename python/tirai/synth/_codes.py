"""The private rows, coded into bins. Nothing leaves but counts of marginals, and their scores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._engine.table import PartitionedTable
from tirai.synth._column import Codes
from tirai.synth._values import Counts

Marginal = tuple[int, ...]
# One pass over a table in parts counts up to this many cells.
_CELLS_A_PASS = 2**22


class HeldCodes:
    def __init__(self, codes: list[Codes], sizes: list[int]) -> None:
        self._codes, self._table = codes, _core.Table(codes, sizes)

    def count(self, marginals: Sequence[Marginal]) -> Counts:
        """The cells of all `marginals`, one after another."""
        return self._table.count(marginals)

    def scores(self, families: Sequence[Marginal], shares: list[list[int]]) -> NDArray[np.int64]:
        return self._table.dependence_scores(families, shares)

    def coarsened(self, groups: list[Codes], sizes: list[int]) -> "HeldCodes":
        pairs = zip(groups, self._codes, strict=True)
        return HeldCodes([group.take(codes) for group, codes in pairs], sizes)


@dataclass(frozen=True)
class PartedCodes:
    """The columns of `parts` are named by their numbers. A score is taken from merged counts."""

    parts: PartitionedTable
    sizes: list[int]
    groups: list[Codes] | None = None

    def count(self, marginals: Sequence[Marginal]) -> NDArray[np.uint64]:
        return np.concatenate([np.zeros(0, np.uint64), *map(self._pass, self._batches(marginals))])

    def scores(self, families: Sequence[Marginal], shares: list[list[int]]) -> NDArray[np.int64]:
        each = (_core.scores_of_counts(self._pass(b), b, shares) for b in self._batches(families))
        return np.concatenate([np.zeros(0, np.int64), *each])

    def coarsened(self, groups: list[Codes], sizes: list[int]) -> "PartedCodes":
        return PartedCodes(self.parts, sizes, groups)

    def _batches(self, marginals: Sequence[Marginal]) -> Iterator[Sequence[Marginal]]:
        start, cells = 0, 0
        for end, marginal in enumerate(marginals, 1):
            cells += math.prod(self.sizes[column] for column in marginal)
            if cells >= _CELLS_A_PASS or end == len(marginals):
                yield marginals[start:end]
                start, cells = end, 0

    def _pass(self, marginals: Sequence[Marginal]) -> NDArray[np.uint64]:
        read = sorted({column for marginal in marginals for column in marginal})
        place, sizes, groups = {c: at for at, c in enumerate(read)}, self.sizes, self.groups
        own = [[place[column] for column in marginal] for marginal in marginals]

        def count(part: pl.DataFrame) -> NDArray[np.uint64]:
            codes = [series.to_numpy() for series in part]
            if groups:
                codes = [
                    groups[column].take(each) for column, each in zip(read, codes, strict=True)
                ]
            return (
                _core.Table(codes, [sizes[column] for column in read]).count(own).astype(np.uint64)
            )

        return self.parts.columns(list(map(str, read))).sum(count)
