"""PrivBC: PrivBayes with its candidate parents pruned by clusters of dependent columns.

As published, its clusters and its relation matrix read the raw table. Here they are computed from
noisy counts that are paid for: a matrix of pairwise dependence, with zeros on its diagonal.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats
from tirai._columns.frames import is_ordered
from tirai._dp.share import BudgetShare
from tirai.synth._discretize.table import CodedTable, Marginal
from tirai.synth._methods.fitted import Fitted, Zeros
from tirai.synth._methods.privbayes import Offer, choose_families

_GROUPS = 4
_WITHIN, _BETWEEN = 0.2, 0.3


def fit_privbc(
    table: CodedTable, share: BudgetShare, zeros: Zeros, degree: int, max_cells: int
) -> Fitted:
    for_dependence, for_structure, for_counts = share.split(0.05, 0.2, 0.75)
    dependence = noisy_mic(table, for_dependence)
    related = relation_matrix(dependence, cluster_columns(dependence))
    return fit_related(table, related, (for_structure, for_counts), zeros, degree, max_cells)


def fit_related(
    table: CodedTable,
    related: NDArray[np.bool_],
    shares: tuple[BudgetShare, BudgetShare],
    zeros: Zeros,
    degree: int,
    max_cells: int,
) -> Fitted:
    """Chooses each column's parents by a public relation matrix, and fits the families together."""
    for_structure, for_counts = shares
    root, sigma = int(related.sum(axis=0).argmax()), for_counts.sigma(len(table.sizes))
    offer = _within_a_family(table, related, degree, sigma)
    families = choose_families(table, root, offer, (sigma, 0.15), max_cells, for_structure)
    field = table.field(max_cells)
    for family, noisy in zip(families, table.measure(families, for_counts), strict=True):
        field.measure(family, noisy.counts, noisy.sigma)
    for marginal, allowed in zeros:
        field.fix(marginal, allowed)
    return Fitted(field.fit(table.rows, 80))


def noisy_mic(table: CodedTable, share: BudgetShare) -> Floats:
    """The MIC of every pair of columns, from a noisy table of at most 4 by 4 groups."""
    width = len(table.sizes)
    scored, _ = table.private.for_scoring(table.rows, share)
    coarse = scored.with_groupings([(column, _coarsen(table, column)) for column in range(width)])
    sizes, pairs = coarse.sizes[width:], list(combinations(range(width), 2))
    exact = coarse.count([(width + a, width + b) for a, b in pairs])
    counts = share.measure(exact, max(len(pairs), 1)).counts.clip(0).tolist()
    dependence, start = np.zeros((len(sizes), len(sizes))), 0
    for a, b in pairs:
        cells = counts[start : (start := start + sizes[a] * sizes[b])]
        dependence[a, b] = dependence[b, a] = _core.mic_of_counts(cells, sizes[a], sizes[b])
    return dependence


def _coarsen(table: CodedTable, column: int) -> list[int]:
    """Groups of about equal noisy size: runs of bins, in order of value or else of frequency."""
    if table.sizes[column] <= _GROUPS:
        return list(range(table.sizes[column]))
    frequencies = table.frequencies(column)
    ordered = is_ordered(table.columns[column].dtype)
    order = np.arange(len(frequencies)) if ordered else np.argsort(-frequencies, kind="stable")
    middles = np.empty(len(frequencies))
    middles[order] = np.cumsum(frequencies[order]) - frequencies[order] / 2
    quarters = np.minimum(middles * _GROUPS, _GROUPS - 1).astype(int)
    return list(np.unique(quarters, return_inverse=True)[1].tolist())


def _within_a_family(
    table: CodedTable, related: NDArray[np.bool_], degree: int, sigma: float
) -> Offer:
    """Offers parents that already share a family, one of them related to the child.

    The families then form a junction tree, and can be fitted together at about their own size.
    """
    relatives = [set(np.flatnonzero(row).tolist()) for row in related]

    def offer(chosen: list[Marginal]) -> Iterator[Marginal]:
        *parents, newest = chosen[-1]
        most = min(degree - 1, len(parents))
        for child in sorted(set(range(len(related))) - {family[-1] for family in chosen}):
            # Where noise is no reason to have fewer parents, do not let the choice drop any.
            cheap = table.cells((*chosen[-1], child)) * sigma < 0.3 * table.rows
            for count in range(most if cheap else 0, most + 1):
                for rest in combinations(parents, count):
                    if not relatives[child].isdisjoint((*rest, newest)):
                        yield (*rest, newest, child)

    return offer


def cluster_columns(dependence: Floats) -> NDArray[np.intp]:
    """Each column's centre, for the number of clusters with the greatest total interdependence."""
    counts = range(1, math.isqrt(len(dependence)) + 2)
    options = [_around_centres(dependence, min(count, len(dependence))) for count in counts]
    return max(options, key=lambda centres: dependence[np.arange(len(centres)), centres].sum())


def _around_centres(dependence: Floats, count: int) -> NDArray[np.intp]:
    """Seeds as greedy k-means++ does, then assigns columns and moves centres until they rest."""
    closeness = dependence + np.eye(len(dependence))
    centres = [int(dependence.sum(axis=0).argmax())]
    while len(centres) < count:
        reached = np.maximum(closeness, closeness[centres].max(axis=0))
        errors = ((1 - reached) ** 2).sum(axis=1)
        errors[centres] = np.inf
        centres.append(int(errors.argmin()))
    for _ in range(20):
        nearest: NDArray[np.intp] = np.array(centres)[closeness[centres].argmax(axis=0)]
        nearest[centres] = centres
        clusters = [np.flatnonzero(nearest == centre) for centre in centres]
        moved = [int(c[dependence[np.ix_(c, c)].sum(axis=0).argmax()]) for c in clusters]
        if moved == centres:
            break
        centres = moved
    return nearest


def relation_matrix(dependence: Floats, clusters: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Relates two columns unless their dependence is weak beside the strongest that each has.

    The bar is higher between clusters, and the edges of a maximum spanning tree always pass, so
    that the clusters are joined.
    """
    strongest = dependence.max(axis=0)
    bar = np.where(np.equal.outer(clusters, clusters), _WITHIN, _BETWEEN)
    related: NDArray[np.bool_] = dependence >= bar * np.minimum.outer(strongest, strongest)
    joined = np.arange(len(dependence)) == 0
    while not joined.all():
        crossing = np.where(np.outer(joined, ~joined), dependence, -1)
        inside, outside = np.unravel_index(crossing.argmax(), crossing.shape)
        related[inside, outside] = related[outside, inside] = joined[outside] = True
    return related
