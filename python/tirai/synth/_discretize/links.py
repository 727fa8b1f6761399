"""Finds the columns that are a part of a date, or whose value other columns fix."""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np
import polars as pl

from tirai._base.arrays import Integers
from tirai._columns.codes import index_of
from tirai._columns.frames import canonical, frame_from_series
from tirai._columns.sanitize import compact
from tirai._dp.domain import stored_dtype
from tirai._dp.partition_selection import select_partitions
from tirai._engine.ops import ROWS, count_by
from tirai._engine.table import PartitionedTable
from tirai.synth import _points
from tirai.synth._column import Codes, DatePart, Link, Lookup
from tirai.synth._discretize.bins import Binning
from tirai.synth._discretize.search import Search, cross_count, depends_on, partners

# The parts of the budget for a choice, for the count that checks it, and for a table of values.
_CHOICE, _CHECK, _VALUES = 0.003, 0.002, 0.015
# A row that breaks a candidate counts so many times against it.
_PENALTY = 4
_MOST_CELLS = 20_000_000
# The model learns a category that others fix for less than a lookup costs. So that is left to it,
# unless the table has this many rows for each unit of a lookup's noise.
_CLEAR_ROWS = 500


class Links:
    """Which columns may still follow which: in no circle, and as `declared` if anything is."""

    def __init__(
        self, columns: Mapping[str, Binning], declared: Mapping[str, list[str]], alone: set[str]
    ) -> None:
        self.columns, self.declared = columns, declared
        self._sources, self._taken = dict(declared), alone - set(declared)

    def targets(self) -> Iterator[Binning]:
        return (each for name, each in self.columns.items() if name not in self._taken)

    def sources(self, name: str) -> list[Binning]:
        names = self.declared.get(name) or partners(name, self.columns)
        return [self.columns[each] for each in names if not depends_on(each, name, self._sources)]

    def allows(self, name: str, sources: list[str]) -> bool:
        if name in self.declared:
            return name not in self._taken and set(sources) == set(self.declared[name])
        return name not in self._taken and not any(
            depends_on(source, name, self._sources) for source in sources
        )

    def add(self, name: str, link: Link) -> None:
        self.columns[name].link, self._sources[name] = link, link.sources
        self._taken.add(name)
        if isinstance(link, DatePart) and link.source not in self.declared:
            # Only a date that follows nothing can be moved to agree with its parts.
            self._taken.add(link.source)


def find_date_parts(links: Links, search: Search) -> None:
    """A candidate scores the rows that agree with it, less a multiple of those that do not."""

    @cache
    def count(name: str, link: DatePart) -> Integers:
        parts = _points.date_part(search.sample[link.source], link.part).to_physical()
        equal = _points.to_points(search.sample[name]) == parts.cast(pl.Float64)
        return np.array([equal.sum(), (~equal).sum()], np.int64)

    def score(name: str, candidates: list[DatePart]) -> Integers:
        return np.array([count(name, each) @ [1, 1 - _PENALTY] for each in candidates])

    dated = any(each.dtype in (pl.Date, pl.Datetime) for each in links.columns.values())
    for column in list(links.targets()) if dated else ():
        name, filled = column.name, column.weights[1:].sum() / search.one_in
        span = column.span()
        candidates = [
            DatePart(source.name, part)
            for source in links.sources(name)
            for part in _points.parts_between(source.dtype, column.dtype, *span)
            if links.allows(name, [source.name])
        ]
        chosen = search.choose(
            partial(score, name, candidates),
            candidates=len(candidates),
            spread=_PENALTY,
            signal=filled / 2,
            floor=filled / 2,
            part=_CHOICE / 2,
        )
        if chosen is not None:
            noisy = search.take(_CHECK / 2).measure(count(name, candidates[chosen]))
            if noisy.counts[1] < 0.02 * filled + noisy.tail(0.01):
                links.add(name, candidates[chosen])


def find_lookups(
    links: Links, table: PartitionedTable, cells: Mapping[str, Codes], search: Search
) -> None:
    """Each key scores the rows with its commonest value, less a multiple of its other rows.

    Keys that hold the column's commonest value score nothing, as they would for any rare event.
    The values are then found by partition selection, so this needs a delta.
    """
    if search.pure:
        return
    columns = links.columns
    for name, keys in links.declared.items():
        if any(columns[each].cells.limits is None for each in (name, *keys)):
            _look_up(links, name, keys, table, search)
    # A key has to have about this many rows of the sample for its value to be found.
    least = math.ceil(7 * search.sigma(_VALUES) / search.one_in)

    @cache
    def score(name: str, keys: tuple[str, ...]) -> int:
        target = columns[name]
        counts = cross_count([(cells[n], len(columns[n].weights)) for n in (*keys, name)])
        for axis, key in enumerate(keys):
            counts = counts.compress(columns[key].cells.singles, axis)
        counts = counts.reshape(-1, counts.shape[-1])
        usable = np.flatnonzero(target.cells.singles)[1:]
        modes = counts[:, usable[usable != 1 + target.weights[1:].argmax()]].max(axis=1, initial=0)
        misses = counts[:, 1:].sum(axis=1) - modes
        gains = np.maximum(modes - (_PENALTY - 1) * misses - least, 0)
        return int(gains.sum()) - int(_uncommon(target) / search.one_in / 3)

    candidates = _lookup_candidates(links)
    if search.rows * search.one_in < _CLEAR_ROWS * search.sigma(_VALUES):
        candidates = [(name, keys) for name, keys in candidates if columns[name].cells.limits]
    while candidates := [each for each in candidates if links.allows(each[0], list(each[1]))]:
        chosen = search.choose(
            lambda: np.array([score(*each) for each in candidates]),
            candidates=len(candidates),
            spread=_PENALTY,
            signal=search.rows / 3,
            floor=0,
            part=_CHOICE,
        )
        if chosen is None:
            return
        name, found = candidates.pop(chosen)
        if not _look_up(links, name, list(found), table, search):
            return


def _uncommon(column: Binning) -> float:
    """The noisy rows that are neither null nor of the commonest value."""
    return float(column.weights[1:].sum() - column.weights[1:].max())


def _lookup_candidates(links: Links) -> list[tuple[str, tuple[str, ...]]]:
    """Columns of common values, each with a key or two that vary enough to fix it."""
    entropy, discrete = {}, {}
    for name, column in links.columns.items():
        shares = column.weights / max(column.weights.sum(), 1e-9)
        entropy[name] = -float(shares @ np.log2(shares + 1e-300))
        singles = shares[1:-1][column.cells.singles[1:]]
        discrete[name] = np.count_nonzero(singles) * (singles.sum() > shares[1:].sum() / 3)
    found = []
    for target in links.targets():
        name, sources = target.name, links.sources(target.name)
        if discrete[name] < 3 or _uncommon(target) < 0.1 * target.weights.sum():
            continue
        keys = [(each.name,) for each in sources if discrete[each.name] >= 3 and each.cells.whole]
        pairs = itertools.combinations((s.name for s in sources if s.cells.limits is None), 2)
        many = target.cells.limits is not None and discrete[name] >= 16
        for each in (*keys, *(pairs if many else ())):
            if sum(entropy[key] for key in each) >= 0.8 * entropy[name]:
                size = math.prod(len(links.columns[n].weights) for n in (*each, name))
                found.append((len(each), size, name, each))
    found.sort()
    sizes = itertools.accumulate(size for _, size, _, _ in found)
    return [each[2:] for each, size in zip(found, sizes, strict=True) if size <= _MOST_CELLS]


def _look_up(
    links: Links, name: str, keys: list[str], table: PartitionedTable, search: Search
) -> bool:
    """Links the column to the common value of each key, where a noisy count shows no other."""
    if not links.allows(name, keys):
        return False
    column, labels = links.columns[name], [str(at) for at in range(len(keys) + 1)]

    def filled(part: pl.DataFrame) -> pl.DataFrame:
        cells = (canonical(part[n].cast(stored_dtype(part[n].dtype))) for n in (*keys, name))
        return frame_from_series(map(pl.Series.alias, cells, labels)).drop_nulls(labels[-1])

    counts = count_by(table.columns([*keys, name]).map(filled), labels).persist()
    common, noisy = select_partitions(counts, search.take(_VALUES), of_units=False)
    # The order of the table is private, and a value outside the declared ones must not appear.
    found = common.with_columns(pl.Series(ROWS, noisy)).sort(ROWS, *labels, descending=True)
    found = found.unique(labels[:-1], keep="first", maintain_order=True)
    values, limits = found[labels[-1]], column.cells.limits
    if limits is None:
        found = found.filter(values.is_in(column.cells.values.implode()))
    else:
        found = found.filter(
            _points.to_points(values).is_between(float(limits[0]), float(limits[1]))
        )
    known = found.drop(ROWS).get_columns()

    def count_misses(part: pl.DataFrame) -> Integers:
        own, rows = part.select(labels).get_columns(), part[ROWS].to_numpy()
        missed = index_of(known, own) == found.height
        return np.bincount(index_of(known[:-1], own[:-1]), rows * missed, found.height + 1)[:-1]

    if found.is_empty():
        return False
    misses = search.take(_CHECK * 2).measure(counts.sum(count_misses))
    hits = found[ROWS].to_numpy()
    kept = misses.counts < np.minimum(misses.tail(0.005), hits / 2)
    in_all = misses.tail(0.01, max(kept.sum(), 1)) + 0.01 * hits[kept].sum()
    if not kept.any() or misses.counts[kept].sum() > in_all:
        return False
    *chosen, values = (compact(each.filter(kept)) for each in known)
    links.add(name, Lookup(list(map(pl.Series.alias, chosen, keys)), values))
    # A column that only repeats its key would have the model learn everything twice.
    alike = math.prod(len(links.columns[key].groups) for key in keys) <= 1.5 * len(column.groups)
    if alike and hits[kept].sum() > 0.95 * column.weights[1:].sum():
        column.merge()
    return True
