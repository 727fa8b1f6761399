"""AIM (McKenna et al. 2022): measure the marginals that the model gets most wrong, refit, repeat.

It departs from the paper for speed: a round measures several marginals, each fit starts from the
last, and candidates are compared with a sample of the model, not with its exact marginals.
"""

import math
from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np

from tirai import _core
from tirai._base.progress import progress
from tirai._dp.share import BudgetShare
from tirai.synth._discretize.table import CodedTable, Conditional, Marginal

# The plan at the start. Rounds get dearer, and so fewer, once they teach little.
_ROUNDS = 25
_MARGINALS_A_COLUMN = 5
_MOST_COLUMNS = 6
# Beyond this many triples, one is a candidate only if it extends a measured pair.
_MOST_TRIPLES = 2000
_MOST_CANDIDATE_CELLS = 20_000_000
_WORKLOAD_WEIGHT = 3


def fit_aim(
    table: CodedTable,
    share: BudgetShare,
    workload: list[Marginal],
    max_cells: int,
    admits: Callable[[Marginal], bool] = lambda _: True,
) -> list[Conditional]:
    """`admits` is a public rule that narrows the candidates."""
    width, whole = len(table.sizes), share.amount
    count, portion = math.ceil(_MARGINALS_A_COLUMN * width / _ROUNDS), 1 / _ROUNDS
    # A marginal with more cells than this could hold little but noise.
    useful = min(4 * table.rows / share.sigma(width), max_cells / 4)
    pool = _Pool(
        table, workload, lambda marginal: table.cells(marginal) <= useful and admits(marginal)
    )
    # The sample need be no more exact than the noise that its counts are compared under.
    enough = (table.rows / (2 * share.sigma(count * _ROUNDS))) ** 2
    sample_rows = int(np.clip(min(2 * table.rows, enough), 20_000, 2**17))
    field = table.field(max_cells)
    network = field.fit(table.rows, 10)

    with progress("Measuring marginals", 1) as report:
        while left := float(share.amount / whole):
            this_round = share.take(portion / left if left > 1.5 * portion else 1)
            for_choice, for_counts = this_round.split(0.1, 0.9)
            spent = 1 - float(share.amount / whole)
            model = _core.Network(table.sizes, network)
            sample = model.sample_table(sample_rows, next(share.seeds))
            # The model may grow only as the budget is spent, which leaves room for later rounds.
            sigma = for_counts.sigma(count)
            chosen = pool.choose(field, sample, sigma, count, max_cells * spent, for_choice)
            surprises = []
            for marginal, noisy in zip(chosen, table.measure(chosen, for_counts), strict=True):
                field.measure(marginal, noisy.counts, noisy.sigma)
                expected = sample.count([marginal]) * (table.rows / sample_rows)
                # The mean squared gap, in units of the noise: about 1 if the model was right.
                surprises.append(np.mean((noisy.counts - expected) ** 2) / noisy.sigma**2)
            if np.median(surprises) < 2:
                portion *= 2
            network = field.fit(table.rows, 25 if share.amount else 80)
            pool.extend(chosen)
            report(spent)
    return network


class _Pool:
    """The candidate marginals. Which are in it depends only on public facts and earlier choices."""

    def __init__(
        self, table: CodedTable, workload: list[Marginal], admits: Callable[[Marginal], bool]
    ) -> None:
        self._table, self._admits = table, admits
        self._workload = [set(group) for group in workload]
        self._weights: dict[Marginal, int] = {}
        self._cells = 0
        self._candidates = _core.Candidates()
        self._neighbours: list[set[int]] = [set() for _ in table.sizes]
        varied = [column for column, size in enumerate(table.sizes) if size > 1]
        self._add((column,) for column in range(len(table.sizes)))
        for group in workload:
            self._add(part for n in (2, 3, len(group)) for part in combinations(group, n))
        self._add(combinations(varied, 2))
        if math.comb(len(varied), 3) <= _MOST_TRIPLES:
            self._add(combinations(varied, 3))

    def _add(self, marginals: Iterable[Marginal]) -> None:
        new = []
        for marginal in marginals:
            if marginal in self._weights:
                continue
            room = self._cells < _MOST_CANDIDATE_CELLS
            if len(marginal) == 1 or (room and self._admits(marginal)):
                nested = any(g.issubset(marginal) or g.issuperset(marginal) for g in self._workload)
                self._weights[marginal] = _WORKLOAD_WEIGHT if nested else 1
                self._cells += self._table.cells(marginal)
                new.append(marginal)
        counts = self._table.private.count(new).astype(np.uint64, copy=False)
        self._candidates.extend(new, counts, self._table.sizes)

    def extend(self, measured: list[Marginal]) -> None:
        """Adds each measured marginal with one more column that the model links to it."""
        for marginal in measured:
            for column in marginal:
                self._neighbours[column].update(marginal)
        self._add(
            tuple(sorted((*marginal, extra)))
            for marginal in measured
            if len(marginal) < _MOST_COLUMNS
            for extra in sorted({n for c in marginal for n in self._neighbours[c]} - set(marginal))
        )

    def choose(
        self,
        field: _core.Field,
        sample: _core.Table,
        sigma: float,
        count: int,
        max_cells: float,
        share: BudgetShare,
    ) -> list[Marginal]:
        """Up to `count` candidates, by what measuring them with noise `sigma` would gain."""
        weights, marginals = np.array(list(self._weights.values())), list(self._weights)
        scores = self._candidates.gains(sample, self._table.rows, sigma) * weights
        selection = share.selection(count, _core.UNIT * int(weights.max()))
        chosen = selection.choose_marginals(self._candidates, field, scores, count, max_cells)
        return [marginals[number] for number in chosen]
