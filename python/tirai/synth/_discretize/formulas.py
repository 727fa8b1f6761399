"""Finds the columns that stay near another, a multiple of it or a sum, and codes what is left.

Bins cannot keep such a column near its base: a stop would follow its start by the width of a bin.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.arrays import Floats
from tirai._dp.share import BudgetShare
from tirai._engine.table import PartitionedTable
from tirai.synth import _points
from tirai.synth._column import Codes, Formula
from tirai.synth._discretize.bins import Binning, Profile
from tirai.synth._discretize.cells import Values, find_ranges, range_coder
from tirai.synth._discretize.links import Links
from tirai.synth._discretize.search import Search
from tirai.synth._discretize.tails import TAIL_SHARE
from tirai.synth._schema import Range

# The part of the budget for one choice.
_CHOICE = 0.005
# A row's score is counted in so many parts of a variance.
_PARTS = 64
# The mean score that a candidate must pass, and the least that is worth looking for.
_FLOOR, _SIGNAL = 0.15, 0.3
# A sum has to be far better than one term, as some sum always fits a little better by chance.
_A_SUM = 0.2
_MOST_CANDIDATES, _MOST_SUMS, _MOST_TERMS = 600, 24, 8


class _Candidate(NamedTuple):
    name: str
    terms: tuple[tuple[str, float], ...]
    ratio: bool = False
    # Breaks ties in favour of the plainer formula, as a part of the mean score.
    handicap: float = 0

    @property
    def sources(self) -> list[str]:
        return [name for name, _ in self.terms]


def find_formulas(links: Links, orderings: Sequence[tuple[str, str]], search: Search) -> None:
    """Chooses the best formula of any column, again and again. A declared one needs no score."""
    profiles = {name: found for name, each in links.columns.items() if (found := each.profile())}
    candidates = [
        each
        for target in links.targets()
        if target.name in profiles and (target.name in links.declared or target.is_coarse())
        for each in _candidates(target, links, profiles)
        if each.name in links.declared or (each.name, each.sources[0]) not in orderings
    ]
    # Where there are too many, multiples and ratios are the first to go.
    candidates.sort(
        key=lambda each: (
            each.name not in links.declared,
            len(each.terms) == 1 and each.handicap > 0.01,
        )
    )
    del candidates[_MOST_CANDIDATES:]
    # A long tail shows only in large scores, and a large table can afford those.
    most = int(np.clip(search.rows * search.sharpness(_CHOICE) / 500, 4, 32))

    @cache
    def points(name: str) -> Floats:
        return _points.to_points(search.sample[name]).to_numpy()

    @cache
    def score(candidate: _Candidate) -> int:
        own, terms = profiles[candidate.name], candidate.terms
        mean = sum(profiles[name].mean * times for name, times in terms)
        # A ratio is scored by the multiple that the means suggest.
        factor = own.mean / mean if candidate.ratio else 1
        addends = [(points(name), times * factor) for name, times in terms]

        def between(low: float, high: float, spread: float) -> int:
            ends = max(low, own.low), min(high, own.high)
            target = own.median, spread, own.mean - mean * factor, *ends
            return _core.formula_score(points(candidate.name), addends, target, (most, _PARTS))

        rows, handicap = own.rows / search.one_in, candidate.handicap * search.rows
        total = between(-math.inf, math.inf, own.spread) - int(_PARTS * (_FLOOR * rows + handicap))
        if own.tail is None:
            return total
        # The bound on a row's score hides a heavy tail. So a second score gives each row there the
        # whole bound, and the others count for less. Each row is in one of the three parts.
        low, high, narrow = (
            own.median - own.tail,
            own.median + own.tail,
            own.tail / (3 * most) ** 0.5,
        )
        tails = between(-math.inf, low, narrow) + between(high, math.inf, narrow)
        rest = between(low, high, own.spread) - int(_PARTS * (most * TAIL_SHARE * rows + handicap))
        return max(total, tails + rest // 4)

    def choose(among: list[_Candidate], floor: float) -> _Candidate | None:
        chosen = search.choose(
            lambda: np.array([score(each) for each in among]) - int(floor),
            candidates=len(among),
            spread=2 * most * _PARTS,
            signal=_SIGNAL * _PARTS * search.rows,
            floor=0,
            part=_CHOICE,
        )
        return None if chosen is None else among[chosen]

    def add(chosen: _Candidate) -> None:
        own = links.columns[chosen.name].without_placeholders()
        links.add(chosen.name, Formula(dict(chosen.terms), chosen.ratio, own))

    def allowed() -> list[_Candidate]:
        return [each for each in candidates if links.allows(each.name, each.sources)]

    for name in links.declared:
        if among := [each for each in allowed() if each.name == name]:
            best = choose(among, -most * _PARTS * search.rows) if len(among) > 1 else None
            add(best or among[0])
    while best := choose(allowed(), 0):
        add(best)
    for column in links.columns.values():
        if isinstance(formula := column.link, Formula) and not formula.ratio:
            otherwise = list(_upstream(formula.terms, links))
            column.link = replace(formula, otherwise=otherwise, step=_finer_step(formula, links))


def _finer_step(formula: Formula, links: Links) -> float | None:
    """The unit of a plain sum, if that is finer than the column's and its type can hold it."""
    own, steps = formula.own, []
    for name, times in formula.terms.items():
        source = links.columns[name]
        if len(formula.terms) == 1 and times != _points.conversion(source.dtype, own.dtype):
            return None
        steps.append(max(source.cells.units[-1][0] * times, float(own.cells.whole)))
    return min(steps) if min(steps) < own.cells.units[-1][0] else None


def _upstream(terms: dict[str, float], links: Links) -> Iterator[dict[str, float]]:
    """What a single term that may be null follows in its turn, and so on up the chain."""
    (name, times), *others = terms.items()
    source = links.columns[name]
    link = source.link
    if not others and source.weights[0] and isinstance(link, Formula) and not link.ratio:
        further = {each: times * factor for each, factor in link.terms.items()}
        yield further
        yield from _upstream(further, links)


def _candidates(
    target: Binning, links: Links, profiles: dict[str, Profile]
) -> Iterator[_Candidate]:
    """The formulas that the columns' types and noisy means and spreads leave possible."""
    name, own, declared = target.name, profiles[target.name], target.name in links.declared
    sources = [each for each in links.sources(name) if each.name in profiles]
    units = {s.name: unit for s in sources if (unit := _points.conversion(s.dtype, target.dtype))}
    dated = target.dtype in (pl.Date, pl.Datetime, pl.Time)
    for source, unit in units.items():
        if declared or 0.2 < profiles[source].spread * unit / own.spread < 2:
            # Of two columns that follow each other equally well, the later one is taken to.
            earlier = own.mean < profiles[source].mean * unit
            yield _Candidate(name, ((source, unit),), handicap=0.01 * earlier)
    amounts = [each for each in sources if each.dtype.is_numeric() or each.dtype == pl.Duration]
    if dated:
        for (start, unit), length in itertools.product(units.items(), amounts):
            for ticks in _points.lengths(length.dtype, target.dtype):
                if profiles[length.name].spread * ticks < 2 * own.spread:
                    yield _Candidate(name, ((start, unit), (length.name, ticks)), handicap=_A_SUM)
        return
    for terms in _sums(own, {n: (profiles[n], unit) for n, unit in units.items()}, declared):
        yield _Candidate(name, terms, handicap=_A_SUM + 0.01 * len(terms))
    for source in (each.name for each in amounts):
        other = profiles[source]
        slope = float(f"{own.spread / other.spread:.2g}")
        yield from (_Candidate(name, ((source, s),), handicap=0.1) for s in (slope, -slope))
        if own.least >= 0 and other.least >= 0 and other.median > 0 and own.mean > 0:
            yield _Candidate(name, ((source, 1),), ratio=True, handicap=0.05)


def _sums(
    own: Profile, parts: dict[str, tuple[Profile, float]], declared: bool
) -> list[tuple[tuple[str, float], ...]]:
    """Of few columns, and of any that stand side by side, the sums whose means add up best."""
    terms = [(name, unit) for name, (_, unit) in parts.items()]
    if declared:
        return [tuple(terms)] * (len(terms) > 1)
    sizes = [size for size in range(2, _MOST_TERMS + 1) if size <= len(terms)]
    sums = [tuple(terms[at : at + n]) for n in sizes for at in range(len(terms) - n + 1)]
    for size in sizes:
        sums += itertools.combinations(terms, size) if math.comb(len(terms), size) <= 300 else ()

    def gap(each: tuple[tuple[str, float], ...]) -> float:
        return abs(own.mean - sum(parts[name][0].mean * unit for name, unit in each))

    near = (each for each in dict.fromkeys(sums) if gap(each) < own.spread / 2)
    return sorted(near, key=gap)[:_MOST_SUMS]


def code_residuals(
    column: Binning,
    formula: Formula,
    table: PartitionedTable,
    search: Search,
    share: BudgetShare,
    *,
    ascending: bool,
) -> Binning:
    """Measures a column anew, as the residuals of its formula. Placeholders stay as they are.

    With `ascending`, the column is declared to be at least the one term of each of its sums.
    """
    name, old, own_code = column.name, column.cells, column.code
    limits, placeholders = old.limits or (0, 0), np.flatnonzero(column.placeholders)
    kept = _points.from_points(
        pl.Series(old.lows[placeholders - len(old.values)]), column.dtype, limits
    )
    values = pl.concat([old.values, kept])
    exact_of_cell = np.full(len(old) + 1, len(values), np.uint16)
    exact_of_cell[np.append(np.arange(len(old.values)), placeholders)] = np.arange(len(values))

    def split(part: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Each row's exact cell, and its residual if it has none."""
        exact = pl.Series(_core.recode(own_code(part), exact_of_cell))
        residuals = formula.residuals(_points.to_points(part[name], limits), part)
        return exact, residuals.set(exact < len(values), None)

    whole = old.whole and not formula.ratio
    dtype = _points.difference_type(column.dtype) if whole else pl.Float64()
    least, most = _points.limits(dtype)
    domain = Range((0 if ascending else least, most), declared=False)
    used = table.columns([name, *formula.sources])
    residuals = Values.of(used.map(lambda part: split(part)[1].to_frame("residual")))
    rows, sample = search.rows * search.one_in, split(search.sample)[1]
    cells = replace(find_ranges(residuals, sample, dtype, domain, rows, [], share), values=values)
    coder = range_coder(cells)

    def code(part: pl.DataFrame) -> Codes:
        exact, left = split(part)
        return exact.zip_with(exact < len(values), pl.Series(coder(left))).to_numpy()

    noisy = share.measure(used.sum(lambda part: _core.histogram(code(part), None, len(cells) + 1)))
    return replace(column, cells=cells, code=code, noisy=noisy, learned=True)
