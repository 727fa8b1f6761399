"""PrivBayes (Zhang et al. 2017): a greedy Bayesian network, and a noisy table for each column."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations, product

import numpy as np

from tirai import _core
from tirai._base.progress import progress
from tirai._dp.share import BudgetShare
from tirai.synth._discretize.bins import project
from tirai.synth._discretize.table import CodedTable, Marginal
from tirai.synth._methods.fitted import Fitted

# Takes the families chosen so far. Gives the new ones that the last of them makes possible.
Offer = Callable[[list[Marginal]], Iterable[Marginal]]

_MOST_OFFERS_A_STEP = 20_000


def fit_privbayes(table: CodedTable, share: BudgetShare, degree: int, max_cells: int) -> Fitted:
    for_structure, for_counts = share.split(0.25, 0.75)
    width, network = len(table.sizes), []
    offer, noise = partial(_any_parents, width, degree), (for_counts.sigma(width), 0.4)
    families = choose_families(table, 0, offer, noise, max_cells, for_structure)
    for (*parents, child), noisy in zip(families, table.measure(families, for_counts), strict=True):
        # The noise floor is taken off, and an empty row takes the one-way frequencies.
        weights = project(noisy.counts, table.rows).reshape(-1, table.sizes[child])
        weights += table.frequencies(child)
        network.append((child, parents, weights.astype(np.float32).ravel()))
    return Fitted(network)


def _any_parents(width: int, degree: int, chosen: list[Marginal]) -> Iterator[Marginal]:
    """Offers each column every set of placed columns."""
    *earlier, newest = (family[-1] for family in chosen)
    children = sorted(set(range(width)) - {*earlier, newest})
    while math.comb(len(earlier), degree - 1) * len(children) > _MOST_OFFERS_A_STEP:
        del earlier[0]
    for child, count in product(children, range(degree)):
        yield from ((*rest, newest, child) for rest in combinations(earlier, count))


def choose_families(
    table: CodedTable,
    root: int,
    offer: Offer,
    noise: tuple[float, float],
    max_cells: int,
    share: BudgetShare,
) -> list[Marginal]:
    """Each column after its parents, as (*parents, child), by the exponential mechanism.

    A family scores its dependence, less the error of measuring it: `noise` is the standard
    deviation of each cell, and the share of that which will be left in the model.
    """
    (sigma, left), width = noise, len(table.sizes)
    most = min(max_cells / width, 2 * table.rows / sigma)
    one_way = [(table.frequencies(at) * _core.UNIT).astype(int).tolist() for at in range(width)]
    scored, rate = table.private.for_scoring(table.rows, share)
    selection = share.selection(max(width - 1, 1), 2 * _core.UNIT)

    chosen: list[Marginal] = [(root,)]
    offered: list[Marginal] = [(column,) for column in range(width) if column != root]
    families: list[Marginal] = []
    scores, children = np.empty(0, np.int64), np.empty(0, int)
    with progress("Choosing the network", width) as report:
        while len(chosen) < width:
            offered += [family for family in offer(chosen) if table.cells(family) <= most]
            cells = np.array([table.cells(family) for family in offered], float)
            errors = (np.minimum(cells * sigma * left * rate, 1e12) * _core.UNIT).astype(np.int64)
            families += offered
            scores = np.append(scores, scored.scores(offered, one_way) - errors)
            children = np.append(children, np.array([family[-1] for family in offered], int))
            open_ = np.flatnonzero(children >= 0)
            chosen.append(families[open_[selection.choose(scores[open_])]])
            children[children == chosen[-1][-1]], offered = -1, []
            report(len(chosen))
    return chosen
