"""Finds where a column's nulls begin, and where other columns change inside its bins."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Integers
from tirai.synth._column import Codes, Mask
from tirai.synth._discretize.bins import Binning
from tirai.synth._discretize.search import Search, cross_count, depends_on, partners

# The parts of the budget for all gates, for one gate and for one cut.
_ALL_GATES, _GATE, _CUT = 0.04, 0.008, 0.002
_MOST_GATES, _MOST_CUTS = 3, 16
# The share of a bin that lies before a cut is counted in so many parts.
_PARTS = 256


def find_gates(columns: Mapping[str, Binning], cells: Mapping[str, Codes], search: Search) -> None:
    """Gives each column the cells of others in which it is always null. `cells` is of the sample.

    A set of cells scores its null rows, less a multiple of its filled ones. The chosen set is kept
    only if a noisy count then shows no filled row in it.
    """
    nullable = [c for c in columns.values() if c.weights[0] > 0 and c.weights[1:].any()]
    spans = {name: _spans(column) for name, column in columns.items()}
    closers: dict[str, list[str]] = {}
    for column in sorted(nullable, key=lambda each: each.weights[0]):
        part = min(_GATE, _ALL_GATES / len(nullable))
        nulls, filled = column.weights[0] / search.one_in, column.weights[1:].sum() / search.one_in
        names = [
            n for n in partners(column.name, columns) if not depends_on(n, column.name, closers)
        ]
        owners = [(name, span) for name in names for span in spans[name].tolist()]
        # Each row is null, filled, or behind a gate that has been found.
        states = (cells[column.name] != 0).astype(np.uint16)
        for _ in range(_MOST_GATES * (filled > 20 * search.sigma(part / 3))):
            # A high penalty keeps the set pure, and adds noise to where it ends.
            clarity = nulls * search.sharpness(2 * part / 3)
            affordable = max(min(clarity / 25, 6), min(clarity / 100, 64))
            penalty = 2 * math.ceil(max(affordable, 3 * nulls / filled, 1) / 2)
            tables = ((cells[n], len(columns[n].weights), spans[n]) for n in names)
            chosen = search.choose(
                partial(_gate_scores, list(tables), states, penalty),
                candidates=len(owners),
                spread=penalty,
                signal=nulls,
                floor=nulls / 5,
                part=2 * part / 3,
            )
            if chosen is None:
                break
            name, (start, end, inside) = owners[chosen]
            places = np.arange(len(columns[name].weights))
            closed = (((start <= places) & (places < end)) == inside) & (places < places[-1])
            behind = closed[cells[name]]
            counts = np.bincount(states + 3 * behind, minlength=6)[[0, 3, 4]]
            noisy = search.take(part / 3).measure(counts)
            left, covered, exceptions = noisy.counts
            if exceptions > noisy.tail(0.02) or covered < 6 * noisy.sigma:
                break
            states[behind], nulls = 2, left * (left > noisy.tail(0.005))
            columns[name].split(closed)
            column.close(name, closed, other_nulls=nulls * search.one_in)
            closers.setdefault(column.name, []).append(name)


def _spans(column: Binning) -> NDArray[np.intp]:
    """The start and end of each run of cells that may close a gate, and whether it or the rest do.

    They are the single cells, and the ranges up to any point, with null or without.
    """
    first, used = len(column.cells.values), np.flatnonzero(column.weights[:-1])
    spans = {(cell, cell + 1) for cell in used[column.cells.singles[used]].tolist()}
    spans |= {(start, end) for end in used[used > first].tolist() for start in (0, first)}
    return np.array([(*span, side) for span in sorted(spans) for side in (1, 0)], int).reshape(
        -1, 3
    )


def _gate_scores(
    sources: list[tuple[Codes, int, NDArray[np.intp]]], states: Codes, penalty: int
) -> Integers:
    scores = []
    for codes, size, spans in sources:
        counts = cross_count([(codes, size), (states, 3)])[:-1]
        sums = np.append(0, np.cumsum(counts @ [1, -penalty, 0]))
        within = sums[spans[:, 1]] - sums[spans[:, 0]]
        scores.append(np.where(spans[:, 2], within, sums[-1] - within))
    return np.concatenate(scores)


def cut_bins(columns: Mapping[str, Binning], cells: Mapping[str, Codes], search: Search) -> None:
    """Cuts bins of ranges where another column differs most between the two sides.

    A cut scores how far that column's counts before it are from their share of the bin's. The share
    is known from noisy counts, so a row moves a score by at most 1.
    """
    cuts = {name: _cuts(column) for name, column in columns.items()}
    sizes = {name: len(column.groups) for name, column in columns.items()}
    groupings = {name: column.bin_of_cell() for name, column in columns.items()}
    others = {n: [m for m in partners(n, columns) if 1 < sizes[m] <= 256] for n in columns}
    names = [name for name in columns if len(cuts[name]) and others[name]]
    sums: dict[str, list[Integers]] = {}

    def scores_of(name: str) -> Integers:
        if name not in sums:
            own = cells[name], len(columns[name].weights)
            bins = ((_core.recode(cells[n], groupings[n]), sizes[n]) for n in others[name])
            tables = (cross_count([own, each]) for each in bins)
            sums[name] = [np.pad(table, ((1, 0), (0, 0))).cumsum(axis=0) for table in tables]
        start, at, end, parts, rows = cuts[name].T
        # What chance alone gives, for each square root of the other column's bins.
        chance = 1.5 * np.sqrt(rows / search.one_in * parts * (_PARTS - parts))
        gaps = (
            np.abs(_PARTS * (s[at] - s[start]) - parts[:, None] * (s[end] - s[start])).sum(axis=1)
            - (chance * math.sqrt(s.shape[1])).astype(np.int64)
            for s in sums[name]
        )
        best: Integers = np.max(list(gaps), axis=0)
        return best

    known: dict[str, Integers] = {}

    def score() -> Integers:
        known.update({name: scores_of(name) for name in names if name not in known})
        return np.concatenate([known[name] for name in names])

    for _ in range(_MOST_CUTS):
        owners = [(name, at) for name in names for at in cuts[name][:, 1].tolist()]
        largest = max((cuts[name][:, 4].max(initial=0) for name in names), default=0)
        signal = _PARTS * largest / search.one_in / 4
        chosen = search.choose(
            score, candidates=len(owners), spread=2 * _PARTS, signal=signal, floor=0, part=_CUT
        )
        if chosen is None:
            return
        name, at = owners[chosen]
        before: Mask = np.arange(len(columns[name].weights)) < at
        columns[name].split(before)
        cuts[name] = _cuts(columns[name])
        del known[name]


def _cuts(column: Binning) -> Integers:
    """The places where a bin could be cut.

    Each has the bin's first cell, the first after the cut, the bin's end, the parts of the bin that
    lie before the cut, and its noisy rows.
    """
    cuts, least = [], column.noisy.sigma
    for group in column.groups:
        if len(column.cells.values) <= group[0] < len(column.cells):
            sums = np.cumsum(column.weights[group]).tolist()
            cuts += [
                (group[0], at, group[-1] + 1, round(_PARTS * before / sums[-1]), sums[-1])
                for at, before in zip(group[1:], sums, strict=False)
                if column.weights[at] > 0 and least < before < sums[-1] - least
            ]
    return np.array(cuts, np.int64).reshape(-1, 5)
