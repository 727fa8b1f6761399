"""Chooses and measures the weighted marginals that the regressions get most wrong, as AIM does.

The real rows leave only as counts in which the weights of one person sum to at most `PERSON`. So
that is the sensitivity of each marginal and of each score, however many rows a person has.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai._base.arrays import Floats, Integers
from tirai._base.progress import progress
from tirai._dp.share import BudgetShare
from tirai.synth._column import Codes, Mask
from tirai.synth._linked.estimation import Measured, pool_margins, refit
from tirai.synth._linked.features import Features, Rows, features_at
from tirai.synth._linked.regression import (
    Factor,
    Regression,
    Target,
    draw,
    memory_name,
    merged,
    with_memories,
)
from tirai.synth._linked.views import MOST_CELLS, Candidate, Forms, Views
from tirai.synth._linked.weights import PERSON, weigh

# Scores count a weight in so many parts, and stay within 64 bits for so many people.
_PARTS, _MOST_PEOPLE = 2**12, 2**27
_MOST_ROUNDS, _MOST_PAIRS, _WIDEST_DISTANCE = 9, 1500, 130
# Candidates are scored on about so many real rows, and on more people where the noise is large.
_SCORED_ROWS, _SCORED_PEOPLE, _SCORED_SIGMAS = 80_000, 20_000, 4000
# So many of the people have few enough rows that all of those count alike.
_UNWEIGHTED = 0.88
_CLEAR_SIGMAS, _LEAST_GAP, _LAST_SWEEPS = 600, 0.02, 3
_SYNTHETIC_ROWS, _FITTED_CHANCES = 32_000, 2**19


class Sequences(NamedTuple):
    """Rows in families of `sizes`. `luck` is for `weigh`."""

    sizes: NDArray[np.uint32]
    people: Rows
    luck: Floats
    features: Features


class Wanted(NamedTuple):
    """A target, its noisy counts, and a feature that is measured with it before any choice."""

    target: Target
    counts: Floats
    partner: str
    # What is known beforehand of the codes that it can have.
    rules: Sequence[Factor] = ()


def fit_regressions(
    wanted: Sequence[Wanted],
    real: Sequences,
    codes: Mapping[str, Codes],
    synthetic: Sequences,
    people: float,
    share: BudgetShare,
    random: np.random.Generator,
) -> list[Regression]:
    """Uses up the `share`. `codes` has the `real` targets, and `people` a noisy count of theirs."""
    targets = [each.target for each in wanted]
    shares = [np.maximum(each.counts, 0) + 1e-4 * max(each.counts.max(), 1) for each in wanted]
    regressions = [
        Regression(
            each.target, [Factor([], (own / own.max()).astype(np.float32)[None]), *each.rules]
        )
        for each, own in zip(wanted, shares, strict=True)
    ]

    def simulate(regressions: list[Regression]) -> Sequences:
        drawn = draw(regressions, synthetic.features, synthetic.sizes, random)
        found = with_memories(targets, drawn, synthetic.sizes)
        return synthetic._replace(features={**synthetic.features, **found})

    drawn, forms = simulate(regressions), Forms()
    real = real._replace(features={**real.features, **with_memories(targets, codes, real.sizes)})
    rate = min(max(_SCORED_PEOPLE, _SCORED_SIGMAS * share.sigma()) / people, 1)
    pools = [
        _Pool(
            targets, at, each.factors, real, drawn, list(synthetic.features), forms, (people, rate)
        )
        for at, each in enumerate(regressions)
    ]
    if not (varied := [pool for pool in pools if pool.is_varied]):
        return regressions
    # The clearer the rows stand out of the noise, the more is measured.
    signal = sum(pool.total for pool in varied) / len(varied) / share.sigma(len(varied))
    planned = round(len(varied) * float(np.clip(0.8 * signal ** (1 / 3), 1, 12)))
    choosing = float(np.clip(1.3 / max(signal, 1) ** (1 / 3), 0.05, 0.25))
    sigma, left, portion = share.sigma(planned), planned, 1
    count = max(math.ceil((planned - len(varied)) / _MOST_ROUNDS), math.ceil(len(varied) / 3))
    partners = {each.target.name: each.partner for each in wanted}

    with progress("Measuring linked rows", planned) as report:
        while left:
            first = left == planned
            taken = len(varied) if first else min(count, math.ceil(left / portion), len(varied))
            spent = min(taken * portion, left)
            this_round, left = share.take(spent / left), left - spent
            if first:
                chosen = [(p, p.opening(partners[p.target.name], sigma)) for p in varied]
            else:
                chosen = _choose(varied, drawn, sigma, taken, this_round.take(choosing))
            # Rounds get dearer, and so fewer, once the model is about right.
            portion *= 3 if _measure(chosen, this_round) < _LEAST_GAP else 1
            for pool, _ in chosen:
                pool.refit(drawn)
            drawn = simulate([pool.regression() for pool in pools])
            report(planned - left)
        # The rows that each regression is fitted on come from all of them.
        for sweep in range(_LAST_SWEEPS):
            drawn = simulate([pool.regression() for pool in pools]) if sweep else drawn
            for pool in varied:
                pool.refit(drawn)
    return [merged(pool.regression()) for pool in pools]


def _choose(
    pools: Sequence["_Pool"], drawn: Sequences, sigma: float, count: int, share: BudgetShare
) -> list[tuple["_Pool", Candidate]]:
    """Each choice is for another target, since two for one would mostly tell the same."""
    # Conditional scores are the better guide, and have twice the noise.
    conditional = sum(pool.total for pool in pools) / len(pools) > _CLEAR_SIGMAS * sigma
    selection, chosen = share.selection(count, _PARTS * PERSON * (1 + conditional)), []
    gains = {pool: pool.gains(drawn, sigma, conditional) for pool in pools}
    for _ in range(count):
        options = [(pool, each) for pool in gains for each in pool.candidates]
        chosen.append(options[selection.choose(np.concatenate(list(gains.values())))])
        del gains[chosen[-1][0]]
    return chosen


def _measure(chosen: Sequence[tuple["_Pool", Candidate]], share: BudgetShare) -> float:
    """Gives the greatest `_Pool.gap` that it shows."""
    exact = [pool.count(candidate) for pool, candidate in chosen]
    noise = share.for_rows(PERSON, len(chosen))
    noisy = share.spend(noise)(np.concatenate(exact)) / PERSON
    tables = np.split(noisy, np.cumsum([len(each) for each in exact])[:-1])
    sigma, gaps = max(noise.sigma / PERSON, 1e-3), []
    for (pool, candidate), table in zip(chosen, tables, strict=True):
        gaps.append(pool.gap(candidate, table))
        pool.add(candidate, table, sigma)
    return max(gaps)


class _Counted(NamedTuple):
    """The rows that count for one target, with their weights."""

    features: Features
    weights: NDArray[np.uint32]


class _Pool:
    """One target's candidates and measurements. Which they are follows from public facts alone."""

    def __init__(
        self,
        targets: Sequence[Target],
        at: int,
        fixed: list[Factor],
        real: Sequences,
        drawn: Sequences,
        given: list[str],
        forms: Forms,
        counts: tuple[float, float],
    ) -> None:
        """`counts` has the noisy number of people, and the share of them that scores are of."""
        self.target = target = targets[at]
        self._fixed, self._views = fixed, Views(target, fixed[0].weights[0].astype(float), forms)
        self._real, (self._people, self._rate) = real, counts
        self._measured: dict[Candidate, Measured] = {}
        self._pooled: Measured | None = None
        self._compared: _Counted | None = None
        self._exact: list[Integers] = []
        self.candidates: dict[Candidate, int] = {}
        sizes = np.bincount(drawn.people[self._counts(drawn)])
        self.is_varied = bool(self._views.own and sizes.any())
        if not self.is_varied:
            return
        self._typical = max(int(np.quantile(sizes[sizes > 0], _UNWEIGHTED)), 1)
        mass = np.minimum(sizes / self._typical, 1).sum()
        # An estimate of the real rows' weight, in people, until it has been measured.
        self.total = float(min(self._people, _MOST_PEOPLE) * mass / len(drawn.luck))
        names = [
            *self._views.memories,
            *(each.name for each in reversed(targets[:at])),
            *given,
            *(memory_name("last", each.name) for each in targets if each is not target),
        ]
        names = [name for name in names if name != target.repeats]
        most = max(_MOST_PAIRS // len(targets), 20)
        self._names = [name for name in names[:most] if forms.learn(name, drawn.features[name])]

    def _counts(self, rows: Sequences) -> Mask:
        """Marks the rows in which the target is drawn."""
        name, repeats = self.target.name, self.target.repeats
        drawn: Mask = rows.features[name].codes < self.target.size
        return drawn & (rows.features[repeats].codes != 1) if repeats else drawn

    def _counted(self, rows: Sequences, most: int, among: Mask | bool = True) -> _Counted:
        counted = self._counts(rows) & among
        found = weigh(rows.people, rows.luck, counted, typical=self._typical, most=most)
        return _Counted(features_at(rows.features, lambda: found.rows), found.weights)

    def count(self, candidate: Candidate) -> Integers:
        """Of all real rows."""
        return self._views.count([candidate], self._real.features, self._weights)

    @cached_property
    def _weights(self) -> NDArray[np.uint32]:
        counted, weights = self._counts(self._real), np.zeros(len(self._real.people), np.uint32)
        found = weigh(self._real.people, self._real.luck, counted, typical=self._typical)
        weights[found.rows] = found.weights
        return weights

    @cached_property
    def _scored(self) -> _Counted:
        real, most = self._real, max(int(_SCORED_ROWS / (self._people * self._rate)), 4)
        # The last bits of a person's luck are as good as independent of the first.
        return self._counted(real, most, (real.luck * 2**24 % 1 < self._rate)[real.people])

    def _synthetic(self, drawn: Sequences, rows: int) -> _Counted:
        """About so many of the rows: fewer of each person, and then fewer people."""
        people = int(drawn.people[-1]) + 1
        most = max(rows // people, 2)
        enough = rows / min(most, len(drawn.people) / people)
        found = self._counted(drawn, most, drawn.people < enough)
        return found if len(found.weights) > 100 else self._counted(drawn, most)

    def opening(self, partner: str, sigma: float) -> Candidate:
        return self._views.within([partner] * (partner in self._names), self.total / sigma / 4)

    def _proposals(self, clear: float) -> Iterator[Candidate]:
        """`clear` is the number of cells that would each hold as much as their noise."""
        if not self.candidates:
            yield self._views.within([], math.inf)
            yield from (
                self._views.within([n], clear * x) for n in self._names for x in (0.15, 0.8)
            )
            for at, name in enumerate(self._views.memories[:4]):
                if name in self._names and 3 < self.target.size <= _WIDEST_DISTANCE:
                    yield self._views.within([], math.inf, ~at)
        used = [name for each in self._measured for name, _ in each[:-1]]
        used += [
            n for n in ("size", "is first", "is last", self._views.memories[0]) if n in self._names
        ]
        for each in self._measured:
            names, form = [name for name, _ in each[:-1]], min(each[-1][1], 0)
            for extra in (name for name in dict.fromkeys(used) if name not in names):
                if not form and len(names) < 3:
                    yield self._views.within(sorted([*names, extra]), clear * 0.4)
                elif form and not names and extra != self._views.memories[~form]:
                    yield self._views.within([extra], clear / 2, form)

    def gains(self, drawn: Sequences, sigma: float, conditional: bool) -> Integers:
        """Each candidate's L1 distance from the synthetic rows, less what noise would add.

        If `conditional`, the synthetic shares of the target are compared within each real context.
        A row then moves its own cell and, in all by as much again, those that are expected.
        """
        proposed = dict.fromkeys(self._proposals(self.total / sigma))
        cells = {each: math.prod(map(self._views.size, each)) for each in proposed}
        if new := [c for c in proposed if c not in self.candidates and cells[c] <= 8 * MOST_CELLS]:
            self.candidates |= {each: cells[each] for each in new}
            self._exact.append(self._views.count(new, *self._scored))
        rows = self._compared = self._synthetic(drawn, _SYNTHETIC_ROWS)
        weights, sizes = rows.weights.astype(float), np.array(list(self.candidates.values()))
        scale, sigma = self.total * self._rate / max(weights.sum(), 1), sigma * self._rate
        expected = self._views.count(list(self.candidates), *rows) * scale
        exact = np.concatenate(self._exact)
        if conditional:
            widths = np.array([self._views.size(each[-1]) for each in self.candidates])
            widths = widths.repeat(sizes // widths)
            real, ours = (
                np.add.reduceat(x, widths.cumsum() - widths).repeat(widths)
                for x in (exact, expected)
            )
            parts = ((_PARTS - 0.5) * expected / np.maximum(ours, 1e-9)).astype(np.int64)
            gaps = np.abs(_PARTS * exact - real * parts) * (ours > 0)
        else:
            gaps = _PARTS * np.abs(exact - (PERSON * expected).astype(np.int64))
        # A gap this small may be the samples' own.
        variance = scale * np.square(weights).sum() / max(weights.sum(), 1) + (1 - self._rate) / 2
        doubt = 0.5 * np.sqrt(expected * variance)
        noise = np.minimum(0.5 * sigma, 0.15 * sigma + 0.4 * expected)
        doubt, noise = (
            (_PARTS * PERSON * x.clip(max=2**14)).astype(np.int64) for x in (doubt, noise)
        )
        return np.add.reduceat(np.maximum(gaps - doubt, 0) - noise, sizes.cumsum() - sizes)

    def gap(self, candidate: Candidate, noisy: Floats) -> float:
        """How far noisy counts are from the synthetic rows, as a share, beyond their chance."""
        if self._compared is None:
            return math.inf
        counts, weights = self._views.count([candidate], *self._compared), self._compared.weights
        shares = counts / max(counts.sum(), 1)
        chance = 0.4 * np.sqrt(shares / max(len(weights), 1)).sum()
        return float(np.abs(noisy / self.total - shares).sum() / 2 - chance)

    def add(self, candidate: Candidate, noisy: Floats, sigma: float) -> None:
        if candidate in self._measured:
            self._measured[candidate].add(noisy, sigma)
        else:
            self._measured[candidate] = self._views.table(candidate, noisy, sigma)
        tables = self._measured.values()
        precisions = [1 / (each.sigma**2 * each.noisy.size) for each in tables]
        total = np.average([each.noisy.sum() for each in tables], weights=precisions)
        self.total = float(np.clip(total, sum(precisions) ** -0.5, _MOST_PEOPLE))

    def refit(self, drawn: Sequences) -> None:
        rows = self._synthetic(
            drawn, int(np.clip(_FITTED_CHANCES / self.target.size, 4000, 30_000))
        )
        if len(rows.weights):
            weights = rows.weights * (self.total / rows.weights.sum(dtype=np.float64))
            measured = list(self._measured.values())
            plain = [each for each in measured if each.columns is not None]
            if plain and self.target.size <= 200:
                counts, sigma = pool_margins(plain, self._fixed[0].weights[0].astype(float))
                ratios = self._pooled.ratios if self._pooled else np.ones((1, len(counts)))
                self._pooled = Measured(
                    [], np.arange(len(counts))[None], counts[None], sigma, ratios, [], [], None
                )
            refit(self.target, self._fixed, measured, self._pooled, rows.features, weights)

    def regression(self) -> Regression:
        factors = [each.factor() for each in (*self._measured.values(), self._pooled) if each]
        return Regression(self.target, [*self._fixed, *factors])
