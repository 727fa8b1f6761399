"""AIM (McKenna et al. 2022): measure the marginals that the model gets most wrong, refit, repeat.

It departs from the paper. A round measures several marginals, and candidates are compared with a
sample of the model. A candidate may have its columns at a coarser resolution. And none is refused
for the model's size: what a junction tree cannot hold is fitted by editing rows.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import combinations, product
from statistics import geometric_mean

import numpy as np

from tirai import _core
from tirai._base.progress import progress
from tirai._dp.share import BudgetShare
from tirai.synth._discretize.marginals import Grouping, Marginal
from tirai.synth._discretize.table import CodedTable
from tirai.synth._methods.fitted import MOST_CELLS, USUAL_CELLS, Fitted, Zeros

# The plan at the start. Rounds get dearer, and so fewer, once they teach little.
_ROUNDS = 16
_MOST_COLUMNS = 6
# Beyond this many, a triple is a candidate only if it extends a measured pair, and a pair is one
# only at two resolutions.
_MOST_TRIPLES, _MOST_PAIRS = 2000, 4000
# Unless the table has this many rows for each unit of a measurement's noise, a pair also has only
# those two. The choice is then too noisy to tell more apart, and would spend rounds on near copies.
_CLEAR_ROWS = 500
_MOST_CANDIDATE_CELLS = 20_000_000
# The rows of the model that a candidate is compared with are too few to fill more cells than this.
# A pair may have more, as a strong link fills few of them, and so may what the user asks for.
_MOST_JOINT_CELLS = 2**15
_WORKLOAD_WEIGHT = 3
# The model keeps the edited rows of a table up to this size.
_MOST_EDITED_ROWS, _MOST_EDITED_CELLS = 500_000, 2**25
# The edited rows of a larger table serve only to count the network's cliques.
_MOST_COUNTED_CELLS = 2**21


def fit_aim(
    table: CodedTable,
    share: BudgetShare,
    workload: list[Marginal],
    zeros: Zeros,
    max_cells: int | None,
    admits: Callable[[Marginal], bool] = lambda _: True,
) -> Fitted:
    """`admits` is a public rule that narrows the candidates."""
    width, whole, rows = len(table.sizes), share.amount, round(table.rows)
    edited = rows <= _MOST_EDITED_ROWS and rows * width <= (max_cells or _MOST_EDITED_CELLS)
    # The clearer the table stands out of the noise, the more is measured, and the closer fitted.
    signal = table.rows / share.sigma(width)
    bins = geometric_mean(table.sizes)
    # Marginals of columns with few bins gather little noise, so there are more, and the choice
    # among them counts for more.
    wanted = min((0.3 + 0.15 / bins) * signal ** (1 / 3), signal / (20 * bins))
    choosing = float(np.clip(2.2 / (signal * bins) ** (1 / 3), 0.06, 0.18))
    planned = math.ceil(width * np.clip(wanted, 1.3, np.clip(3e7 / (rows * width), 5, 10)))
    count = math.ceil(planned / _ROUNDS)
    portion, iterations = count / planned, int(np.clip(signal**0.5, 6, 25))
    sigma = share.sigma(planned)
    # The sample need be no more exact than the noise that its counts are compared under.
    sample_rows = int(np.clip(min(2 * rows, (rows / (2 * sigma)) ** 2), 20_000, 2**17))

    groupings = [(c, groups) for c in range(width) for groups in _coarser_forms(table, c)]
    one_way = [(noisy.counts.tolist(), noisy.sigma) for noisy in table.one_way]
    private = table.private.with_groupings(groupings)
    table = replace(table, private=private, sizes=private.sizes)
    # The core allows for the columns' own bins beyond its cap.
    cap = max_cells and max(max_cells - sum(table.sizes), 1)
    model = _core.Estimator(one_way, groupings, zeros, table.rows, cap or USUAL_CELLS)
    model.update(10, sample_rows, next(share.seeds))
    # A marginal with more cells than this could hold little but noise.
    useful = min(4 * signal, (max_cells or MOST_CELLS) / 4)
    pool = _Pool(table, groupings, share, workload, admits, (useful, table.rows / sigma))

    batched = False
    with progress("Measuring marginals", 1) as report:
        while left := float(share.amount / whole):
            this_round = share.take(portion / left if left > 1.5 * portion else 1)
            for_choice, for_counts = this_round.split(choosing, 1 - choosing)
            # With few rounds left, a larger exact fit costs less than editing rows would.
            model.allow(cap or int(min(USUAL_CELLS / left, MOST_CELLS)))
            chosen = pool.choose(model, for_counts.sigma(count), count, for_choice)
            surprises = [
                model.measure(marginal, noisy.counts, noisy.sigma, pool.priority(marginal))
                for marginal, noisy in zip(chosen, table.measure(chosen, for_counts), strict=True)
            ]
            if np.median(surprises) < 1.3:
                portion *= 2
            if model.overflowed() and not batched:
                # A round now costs a sweep of the rows, however little it measures. Rows that
                # the model will not keep need fewer sweeps.
                times = 2 if edited else 4
                batched, count, portion = True, count * times, portion * times
            model.update(iterations * (1 if share.amount else 3), sample_rows, next(share.seeds))
            pool.extend(chosen if share.amount else [])
            report(1 - float(share.amount / whole))

    # Editing also takes out the noise of sampling, which matters where that of measuring is small.
    if edited and (model.overflowed() or 100 * sigma**2 < rows):
        codes = model.edited_rows(rows, 3 if 4 * sigma**2 < rows else 1, next(share.seeds))
        return Fitted(model.network(cap or USUAL_CELLS), codes)
    if model.overflowed():
        counted = min(rows, max(_MOST_COUNTED_CELLS // width, 2**16))
        model.edited_rows(counted, 1, next(share.seeds))
    return Fitted(model.network(cap or MOST_CELLS))


def _coarser_forms(table: CodedTable, column: int) -> Iterator[list[int]]:
    """The group of each bin, with about a third as many groups each time.

    Bins that lie in order form runs, and null stays apart. Of categories, the rarest are pooled.
    """
    frequencies, ordered = table.frequencies(column), table.columns[column].ordered_bins
    # The root keeps a long tail from falling into one run.
    widths = np.sqrt(frequencies[:ordered])
    middles = (np.cumsum(widths) - widths / 2) / widths.sum()
    for level in range(1, 10):
        if 3 <= (count := round(len(frequencies) / 3**level)) <= 64:
            if ordered:
                special = count + np.arange(len(frequencies) - ordered)
                groups = np.append((middles * count).astype(int), special)
            else:
                groups = np.argsort(np.argsort(-frequencies, kind="stable")).clip(max=count)
            yield np.unique(groups, return_inverse=True)[1].tolist()


class _Pool:
    """The candidate marginals. Which are in it depends only on public facts and earlier choices."""

    def __init__(
        self,
        table: CodedTable,
        groupings: list[Grouping],
        share: BudgetShare,
        workload: list[Marginal],
        admits: Callable[[Marginal], bool],
        cells: tuple[float, float],
    ) -> None:
        """`cells` has the most that a candidate may have, and the most that stand out of noise."""
        width = len(table.columns)
        self._table, self._admits, (self._useful, clear) = table, admits, cells
        self._scored, self._rate = table.private.for_scoring(table.rows, share)
        self._origins = [*range(width), *(column for column, _ in groupings)]
        self._workload = [set(group) for group in workload]
        self._candidates, self._cells = _core.Candidates(), 0
        self._neighbours: list[set[int]] = [set() for _ in table.sizes]
        self.weights: dict[Marginal, int] = {}
        # Each column, and then its coarser forms.
        self._forms: list[list[int]] = [[] for _ in range(width)]
        for form, column in enumerate(self._origins):
            self._forms[column].append(form)

        varied = [column for column in range(width) if table.sizes[column] > 1]
        self._add((form,) for form in range(len(table.sizes)))
        parts = [
            p for group in workload for n in (2, 3, len(group)) for p in combinations(group, n)
        ]
        pairs = list(combinations(varied, 2))
        self._add(self._within(m, most) for m in parts + pairs for most in (self._useful, clear))
        if clear >= _CLEAR_ROWS and math.comb(len(table.sizes), 2) <= _MOST_PAIRS:
            self._add(m for a, b in pairs for m in product(self._forms[a], self._forms[b]))
        if math.comb(len(varied), 3) <= _MOST_TRIPLES:
            self._add(self._within(m, min(clear, 20_000)) for m in combinations(varied, 3))

    def _within(self, columns: Marginal, most: float) -> Marginal:
        """Coarsens the widest of the columns in turn, until they have at most so many cells."""
        forms = [self._forms[column] for column in columns]
        while self._table.cells(marginal := tuple(each[0] for each in forms)) > most:
            if not (open_ := [at for at, each in enumerate(forms) if len(each) > 1]):
                break
            widest = max(open_, key=lambda at: self._table.sizes[forms[at][0]])
            forms[widest] = forms[widest][1:]
        return marginal

    def _add(self, marginals: Iterable[Marginal]) -> None:
        new = []
        for marginal in marginals:
            columns, cells = tuple(self._origins[c] for c in marginal), self._table.cells(marginal)
            if marginal in self.weights or len(set(columns)) < len(columns):
                continue
            is_free = len(marginal) <= 2 or any(g.issuperset(columns) for g in self._workload)
            most = self._useful if is_free else min(self._useful, _MOST_JOINT_CELLS)
            room = self._cells < _MOST_CANDIDATE_CELLS and cells <= most
            if len(marginal) == 1 or (room and self._admits(columns)):
                nested = any(g.issubset(columns) or g.issuperset(columns) for g in self._workload)
                self.weights[marginal] = _WORKLOAD_WEIGHT if nested else 1
                self._cells += cells
                new.append(marginal)
        counts = self._scored.count(new).astype(np.uint64, copy=False)
        self._candidates.extend(new, counts, self._table.sizes)

    def priority(self, marginal: Marginal) -> int:
        """What its links count for in a network that cannot have all. Favoured pairs come first."""
        columns = {self._origins[column] for column in marginal}
        asked = self.weights[marginal] > 1 and len(columns) == 2
        return 1000 if asked or any(group >= columns for group in self._workload) else 1

    def extend(self, measured: list[Marginal]) -> None:
        """Adds each measured marginal with one more column that the model links to it."""
        for marginal in measured:
            for column in marginal:
                self._neighbours[column].update(marginal)
        self._add(
            tuple(sorted((*marginal, extra), key=self._origins.__getitem__))
            for marginal in measured
            if len(marginal) < _MOST_COLUMNS
            for extra in sorted({n for c in marginal for n in self._neighbours[c]})
        )

    def choose(
        self, model: _core.Estimator, sigma: float, count: int, share: BudgetShare
    ) -> list[Marginal]:
        """Up to `count` candidates, by what measuring them with noise `sigma` would gain."""
        weights, marginals = np.array(list(self.weights.values())), list(self.weights)
        gains = self._candidates.gains(model, self._table.rows * self._rate, sigma * self._rate)
        selection = share.selection(count, _core.UNIT * int(weights.max()))
        chosen = selection.choose_marginals(self._candidates, model, gains * weights, count)
        return [marginals[number] for number in chosen]
