"""The private table, coded into bins, and what has been paid to learn about its columns."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.progress import progress
from tirai._base.validate import listing
from tirai._base.warn import warn
from tirai._dp.noise import Noisy
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai.synth import _points
from tirai.synth._column import Bin, Codes, Column, Formula, Gate
from tirai.synth._decode import gates_in_order
from tirai.synth._discretize.bins import SHOWN_BY_CHANCE, Binning
from tirai.synth._discretize.cells import (
    Coder,
    Counts,
    Distinct,
    Values,
    find_categories,
    find_ranges,
    range_coder,
)
from tirai.synth._discretize.formulas import code_residuals, find_formulas
from tirai.synth._discretize.links import Links, find_date_parts, find_lookups
from tirai.synth._discretize.marginals import CodedRows
from tirai.synth._discretize.marginals import Marginal as Marginal
from tirai.synth._discretize.refine import cut_bins, find_gates
from tirai.synth._discretize.search import Sample, Search
from tirai.synth._schema import Categories, Range

# The part of the budget that the columns' own cells take, if all are declared and if none is.
_DECLARED, _LEARNED, _FAVOURED = 0.12, 0.3, 0.75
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
    # Codes any rows as those of `private` were.
    code: Callable[[pl.DataFrame], pl.DataFrame]

    def cells(self, marginal: Marginal) -> int:
        return math.prod([self.sizes[column] for column in marginal])

    def measure(self, marginals: Sequence[Marginal], share: BudgetShare) -> list[Noisy]:
        noisy = share.measure(self.private.count(marginals), len(marginals))
        ends = np.cumsum([self.cells(marginal) for marginal in marginals])
        return [noisy._replace(counts=part) for part in np.split(noisy.counts, ends[:-1])]

    def field(self, max_cells: int) -> _core.MarkovRandomField:
        """A model that knows the one-way counts."""
        field = _core.MarkovRandomField(self.sizes, max_cells)
        for column, noisy in enumerate(self.one_way):
            field.measure((column,), noisy.counts, noisy.sigma)
        return field

    def frequencies(self, column: int) -> NDArray[np.float64]:
        counts = np.maximum(self.one_way[column].counts, 0) + 1e-9
        return counts / float(counts.sum())


class Hints(NamedTuple):
    """Public facts that bear on how the columns are coded."""

    # For some columns, those that they are declared to follow.
    follows: Mapping[str, list[str]] = {}
    orderings: Sequence[tuple[str, str]] = ()
    # No bin mixes values that an entry lists with others, and no link is sought for such a column.
    apart: Sequence[Mapping[str, pl.Series]] = ()
    # For a column of ranges, or twice as many for one of small integers.
    most_bins: int = 64
    # These columns get more of the budget than the others.
    favoured: Collection[str] = ()


def code_table(
    table: PartitionedTable,
    dtypes: pl.Schema,
    domains: dict[str, Categories | Range],
    share: BudgetShare,
    unreadable: Mapping[str, int],
    hints: Hints = Hints(),  # noqa: B008
) -> CodedTable:
    """Takes up to 12% of the share if every column is declared, and 30% if none is.

    The searches for dependence take what they need of the rest. `unreadable` has, for each column
    that was read from text, the cells that could not be.
    """
    weights = [_FAVOURED if name in hints.favoured else _weight(d) for name, d in domains.items()]
    for_columns = share.take(sum(weights) / len(weights))
    count = for_columns.take(0.02).measure(np.array([table.height()]))
    modelled = table.columns(list(domains))
    held = modelled.collect_if_small()
    sample = Sample.of(modelled if held is None else held, len(domains), count, next(share.seeds))
    apart = {name: [entry[name] for entry in hints.apart if name in entry] for name in domains}

    columns, unread, known = dict[str, Binning](), dict[str, float](), dict[str, Distinct]()
    with progress("Learning the columns", len(domains) + 2) as report:
        for (name, domain), own in zip(domains.items(), for_columns.split(*weights), strict=True):
            if held is None:
                values = Values.of(table.columns([name]))
            else:
                values = Values.in_memory(held[name])
            if values.distinct:
                known[name] = values.distinct
            dtype = dtypes[name]
            if isinstance(domain, Categories):
                cells, coder = find_categories(values, dtype, domain.values, own)
            else:
                points = [x for each in apart[name] for x in _points.to_points(each).drop_nulls()]
                rows = max(count.counts[0], 0)
                cells = find_ranges(values, sample.rows[name], dtype, domain, rows, points, own)
                coder = range_coder(cells)
            # One more code stands for all other values.
            counts = values.histogram(coder, len(cells) + 1)
            if name in unreadable:
                noisy, unread[name] = _measure_with_unreadable(counts, unreadable[name], own)
            else:
                noisy = own.measure(counts)
            code = partial(_code_column, name, coder)
            columns[name] = Binning(name, dtype, cells, code, noisy, not domain.declared)
            report(len(columns))

        histograms = {name: column.noisy for name, column in columns.items()}
        total = _total([count, *histograms.values()])
        for name, column in columns.items():
            column.group(total, hints.most_bins)
            for listed in apart[name]:
                column.split(np.append(column.cells.among(listed), False))
        search = Search(sample, total.counts[0], share)
        _find_dependence(columns, table, search, total, hints, share)
        report(len(domains) + 1)
        finished, one_way = _finish(columns)
        coders = {name: (each.code, each.bin_of_cell()) for name, each in columns.items()}
        gates = list(gates_in_order(finished))
        code_rows = partial(_code_rows, coders, gates)
        if held is None:
            coded = table.map(code_rows).persist()
        else:
            plain = (name for name in known if not isinstance(columns[name].link, Formula))
            coded = from_frame(code_rows(held, {n: known[n].into_bins(*coders[n]) for n in plain}))

    sizes = [len(column.bins) for column in finished]
    return CodedTable(
        CodedRows(coded, sizes),
        finished,
        sizes,
        one_way,
        rows=float(total.counts[0]),
        rows_sigma=total.sigma,
        sparse=[name for name, column in columns.items() if column.sparse],
        histograms=histograms,
        unreadable=unread,
        listed=[n for n, each in domains.items() if isinstance(each, Categories) and each.declared],
        code=code_rows,
    )


def _weight(domain: Categories | Range) -> float:
    """A short list has few cells to tell from noise, and later marginals count them all again."""
    if isinstance(domain, Categories) and domain.values is not None:
        return _DECLARED * float(np.clip(math.sqrt(len(domain.values) / 8), 0.5, 1))
    return _DECLARED if domain.declared else _LEARNED


def _total(histograms: list[Noisy]) -> Noisy:
    """The table's rows, by the sums of all histograms, each weighed by its precision."""
    precisions = [each.sigma**-2 / len(each.counts) for each in histograms]
    rows = np.average([each.counts.sum() for each in histograms], weights=precisions)
    return Noisy(np.array([max(rows, 1.0)]), sum(precisions) ** -0.5, histograms[0].laplace)


def _find_dependence(
    columns: dict[str, Binning],
    table: PartitionedTable,
    search: Search,
    total: Noisy,
    hints: Hints,
    share: BudgetShare,
) -> None:
    """Links the columns that follow others, and then refines the bins of all."""
    cells = {name: column.code(search.sample) for name, column in columns.items()}
    links = Links(columns, hints.follows, {name for entry in hints.apart for name in entry})
    find_date_parts(links, search)
    find_lookups(links, table, cells, search)
    find_formulas(links, hints.orderings, search)
    for name, column in columns.items():
        if isinstance(formula := column.link, Formula):
            earlier = [{a: 1.0} for a, b in hints.orderings if b == name]
            own = share.take(min(_LEARNED / len(columns), 0.1))
            ascending = not formula.ratio and all(terms in earlier for terms in formula.sums)
            anew = code_residuals(column, formula, table, search, own, ascending=ascending)
            anew.group(total, hints.most_bins)
            # Residuals that are too spread out to learn would be worse than the column's own bins.
            columns[name] = replace(column, link=None) if anew.sparse else anew
            cells[name] = columns[name].code(search.sample)
    if unused := [name for name in hints.follows if columns[name].link is None]:
        warn(
            f"What {listing(unused)} is declared to follow could not be kept. Noisy counts show "
            "too little of such a link, or the types allow none. A value that a category fixes "
            "also needs a delta."
        )
    find_gates(columns, cells, search)
    cut_bins(columns, cells, search)


def _finish(columns: Mapping[str, Binning]) -> tuple[list[Column], list[Noisy]]:
    """Each column with its gate, and the noisy rows of its bins."""
    finished, one_way = [], []
    for binning in columns.values():
        column, noisy = binning.finish()
        if binning.closed:
            counts, null = noisy.counts, int(binning.bin_of_cell()[0])
            if binning.other_nulls:
                # The nulls behind the gate get a bin apart from the others.
                left = min(binning.other_nulls, counts[null])
                counts = np.append(counts, counts[null] - left)
                counts[null], null = left, len(column.bins)
                column = replace(column, bins=[*column.bins, Bin([0], [1.0])])
            shares = np.maximum(counts, 1e-9) * (np.arange(len(counts)) != null)
            closed = {name: columns[name].bins_within(c) for name, c in binning.closed.items()}
            column = replace(column, gate=Gate(null, closed, shares.tolist()))
            noisy = noisy._replace(counts=counts)
        finished.append(column)
        one_way.append(noisy)
    return finished, one_way


def _code_column(name: str, coder: Coder, part: pl.DataFrame) -> Codes:
    return coder(part.get_column(name))


def _code_rows(
    coders: Mapping[str, tuple[Callable[[pl.DataFrame], Codes], Codes]],
    gates: list[tuple[str, Gate]],
    part: pl.DataFrame,
    known: Mapping[str, Codes] = {},
) -> pl.DataFrame:
    """`known` has the bins of the columns that are coded already, but for their gates."""
    bins = {
        name: pl.Series(known[name] if name in known else _core.recode(code(part), groups))
        for name, (code, groups) in coders.items()
    }
    for name, gate in gates:
        bins[name] = bins[name].set(gate.is_closed(bins), gate.bin)
    return pl.DataFrame({str(at): codes for at, codes in enumerate(bins.values())})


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
