"""The private table, coded into bins, and what has been paid to learn about its columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.progress import progress
from tirai._dp.noise import Noisy
from tirai._dp.share import BudgetShare
from tirai._engine.table import PartitionedTable
from tirai.synth._column import Column
from tirai.synth._discretize.bins import SHOWN_BY_CHANCE, make_bins
from tirai.synth._discretize.cells import Counts, Values, find_categories, find_ranges
from tirai.synth._discretize.marginals import CodedRows
from tirai.synth._discretize.marginals import Marginal as Marginal
from tirai.synth._schema import Categories, Range

# A child, its parents, and its weights given them.
Conditional = tuple[int, list[int], NDArray[np.float32]]


@dataclass(frozen=True)
class CodedTable:
    """`private` holds the rows. Every other field is public."""

    private: CodedRows
    columns: list[Column]
    sizes: list[int]
    one_way: list[Noisy]
    rows: float
    rows_sigma: float
    sparse: list[str]
    # Each column's cells: the nulls first, and all other values last.
    histograms: dict[str, Noisy]
    # For each column that was read from text, the noisy count of the cells that could not be.
    unreadable: dict[str, float]
    # The columns whose categories are declared.
    listed: list[str]

    def cells(self, marginal: Marginal) -> int:
        return math.prod([self.sizes[column] for column in marginal])

    def measure(self, marginals: Sequence[Marginal], share: BudgetShare) -> list[Noisy]:
        noisy = share.measure(self.private.count(marginals), len(marginals))
        ends = np.cumsum([self.cells(marginal) for marginal in marginals])
        return [noisy._replace(counts=part) for part in np.split(noisy.counts, ends[:-1])]

    def field(self, max_cells: int) -> _core.Field:
        """A model that knows the one-way counts."""
        field = _core.Field(self.sizes, max_cells)
        for column, noisy in enumerate(self.one_way):
            field.measure((column,), noisy.counts, noisy.sigma)
        return field

    def frequencies(self, column: int) -> NDArray[np.float64]:
        counts = np.maximum(self.one_way[column].counts, 0) + 1e-9
        return counts / float(counts.sum())


def code_table(
    table: PartitionedTable,
    dtypes: pl.Schema,
    domains: dict[str, Categories | Range],
    share: BudgetShare,
    unreadable: Mapping[str, int],
) -> CodedTable:
    """Takes from 12% of the share, if every column is declared, to 30%, if none is.

    `unreadable` has, for each column that was read from text, the cells that could not be.
    """
    weights = [0.12 if domain.declared else 0.3 for domain in domains.values()]
    for_columns = share.take(sum(weights) / len(weights))
    count = for_columns.take(0.02).measure(np.array([table.height()]))
    shares = dict(zip(domains, for_columns.split(*weights), strict=True))
    rows = count.counts[0]

    coders, binned, estimates = [], [], [(rows, count.sigma**-2)]
    histograms, unread = {}, {}
    with progress("Learning the columns", len(domains)) as report:
        for name, domain in domains.items():
            values, dtype, for_column = Values.of(table.columns([name])), dtypes[name], shares[name]
            if isinstance(domain, Categories):
                cells, coder = find_categories(values, dtype, domain.values, for_column)
            else:
                cells, coder = find_ranges(values, dtype, domain, max(rows, 0), for_column)
            # One more code stands for all other values.
            counts = values.histogram(coder, len(cells) + 1)
            if name in unreadable:
                noisy, unread[name] = _measure_with_unreadable(counts, unreadable[name], for_column)
            else:
                noisy = for_column.measure(counts)
            histograms[name] = noisy
            binned.append(make_bins(name, dtype, cells, noisy, learned=not domain.declared))
            coders.append(coder)
            estimates.append((noisy.counts.sum(), noisy.sigma**-2 / len(noisy.counts)))
            report(len(binned))

    def coded(part: pl.DataFrame) -> pl.DataFrame:
        cells = (coder(part[name]) for name, coder in zip(domains, coders, strict=True))
        bins = map(_core.recode, cells, (each.bin_of_cell for each in binned))
        return pl.DataFrame({str(at): codes for at, codes in enumerate(bins)})

    totals, precisions = np.transpose(estimates)
    sizes = [len(each.column.bins) for each in binned]
    return CodedTable(
        CodedRows(table.map(coded).persist(), sizes),
        [each.column for each in binned],
        sizes,
        [each.noisy for each in binned],
        rows=max(float(np.average(totals, weights=precisions)), 1.0),
        rows_sigma=float(precisions.sum() ** -0.5),
        sparse=[each.column.name for each in binned if each.sparse],
        histograms=histograms,
        unreadable=unread,
        listed=[n for n, each in domains.items() if isinstance(each, Categories) and each.declared],
    )


def _measure_with_unreadable(
    counts: Counts, unreadable: int, share: BudgetShare
) -> tuple[Noisy, float]:
    """Counts the `unreadable` cells apart from the nulls, in a cell of the same histogram.

    A row is still in one cell, so their count costs nothing more.
    """
    counts = np.append(counts.astype(np.int64), unreadable)
    counts[0] -= unreadable
    noisy = share.measure(counts)
    rest, cells = noisy.counts[:-1], float(noisy.counts[-1])
    if cells > noisy.tail(SHOWN_BY_CHANCE):
        rest[0] += cells
    return noisy._replace(counts=rest), cells
