"""Computes the sampled columns that follow others. All that it reads is private already.

A computed column cannot be rounded, or given a wanted value, without changing its difference from
its source. So the source is moved by as much, and the links are followed again.
"""

from collections.abc import Collection, Mapping
from graphlib import TopologicalSorter

import numpy as np
import polars as pl

from tirai._columns.codes import index_of
from tirai.synth import _points
from tirai.synth._column import Column, DatePart, Formula, Lookup, Named

# A wanted value is given to about this share of the rows, which lie nearest to it.
_NEAR = 1 / 128


def follow_links(
    columns: Mapping[str, Column],
    bins: Named,
    table: dict[str, pl.Series],
    wanted: Mapping[str, pl.Series],
    random: np.random.Generator,
    given: Collection[str] = (),
) -> None:
    """Completes `table`, which has the drawn values of all columns but those with a formula."""
    linked = _Linked(columns, bins, table, {*wanted, *given}, random)
    linked.compute()
    if rounder := [name for name, each in linked.formulas.items() if each.step is not None]:
        for name in rounder:
            drawn, relative = linked.drawn[name]
            rounding = linked.formulas[name].rounding(drawn, table).set(~relative, None)
            linked.move_source(name, rounding)
        linked.compute()
    for name in filter(wanted.__contains__, linked.formulas):
        aims = _nearest(table[name], wanted[name], linked.formulas[name].own)
        moved = linked.move_source(name, _points.to_points(aims) - _points.to_points(table[name]))
        linked.aims[name] = aims.zip_with(moved, aims.clear(1))
        linked.compute()


class _Linked:
    def __init__(
        self,
        columns: Mapping[str, Column],
        bins: Named,
        table: dict[str, pl.Series],
        fixed: Collection[str],
        random: np.random.Generator,
    ) -> None:
        self._columns, self._table, self._fixed, self._random = columns, table, fixed, random
        sources = {name: each.link.sources for name, each in columns.items() if each.link}
        self._order = list(TopologicalSorter(sources).static_order())
        links = ((name, columns[name].link) for name in self._order)
        self.formulas = {name: link for name, link in links if isinstance(link, Formula)}
        # A bin holds either residuals, or exact values such as null. The second Series says which.
        self.drawn: dict[str, tuple[pl.Series, pl.Series]] = {}
        for name in self.formulas:
            cells, own, codes = columns[name].cells, columns[name].bins, bins[name].to_numpy()
            relative = pl.Series([bin.cells[0] >= len(cells.values) for bin in own]).gather(codes)
            self.drawn[name] = cells.draw(own, codes, random).cast(pl.Float64), relative
        # Values that take the place of the computed ones, where they are not null.
        self.aims: dict[str, pl.Series] = {}

    def compute(self) -> None:
        table = self._table
        for name in self._order:
            match self._columns[name].link:
                case Formula() as formula:
                    table[name] = self._compute(name, formula)
                    if name in self.aims:
                        table[name] = _override(table[name], self.aims[name])
                case DatePart(source, part):
                    table[name] = _override(table[name], _points.date_part(table[source], part))
                case Lookup(keys, values):
                    rows = index_of(keys, (table[key.name].cast(key.dtype) for key in keys))
                    fixed = values.extend_constant(None, 1).gather(rows)
                    table[name] = _override(table[name], fixed)

    def _compute(self, name: str, formula: Formula) -> pl.Series:
        """A row that the formula gives no value draws one of the column's own, once."""
        (drawn, relative), own = self.drawn[name], formula.own
        points = formula.points(drawn, self._table).zip_with(relative, drawn)
        lacking = (relative & points.is_null()).arg_true()
        if name in self._table:
            instead = _points.to_points(self._table[name].gather(lacking))
        else:
            instead = own.cells.draw(own.bins, np.zeros(len(lacking), np.uint16), self._random)
        points = points.scatter(lacking, instead.cast(pl.Float64))
        return own.from_points(points)

    def move_source(self, name: str, change: pl.Series) -> pl.Series:
        """Moves the widest term of a formula, and its source in turn, to bring that `change` about.

        Gives false for the rows that stay as they are, as a source would leave its range. A source
        that is wanted as it is, or that another column fixes, stays in all rows and stops none.
        """
        formula, table = self.formulas[name], self._table
        widths = {n: abs(by) * np.ptp(self._own(n).extent) for n, by in formula.terms.items()}
        source = max(widths, key=widths.__getitem__)
        link, own = self._columns[source].link, self._own(source)
        if source in self._fixed or isinstance(link, DatePart | Lookup):
            return change.is_not_null()
        if formula.ratio:
            change = change * formula.base(table) / _points.to_points(table[name])
        points, change = _points.to_points(table[source]), change / formula.terms[source]
        moved = own.round(points + change)
        allowed = moved.is_between(*own.extent, "left").fill_null(True) & change.is_not_null()
        if link:
            onward = (moved - points).fill_null(change).set(~allowed, None)
            allowed &= self.move_source(source, onward)
        table[source] = _override(table[source], own.from_points(moved.set(~allowed, None)))
        return allowed

    def _own(self, name: str) -> Column:
        return self.formulas[name].own if name in self.formulas else self._columns[name]


def _override(drawn: pl.Series, fixed: pl.Series) -> pl.Series:
    """The `fixed` values, where there are any and the model has not drawn a null."""
    fixed = fixed.cast(drawn.dtype, strict=False)
    return fixed.zip_with(fixed.is_not_null() & drawn.is_not_null(), drawn)


def _nearest(values: pl.Series, wanted: pl.Series, own: Column) -> pl.Series:
    """For each of `values`, the nearest that is `wanted` and in the column's range, if it is near.

    All wanted values reach equally far, so each is given in proportion to the rows around it.
    """
    cells, (numbers, weights) = own.cells, map(np.array, own.bins[0])
    # The rows of a single value are left out, as a computed column need not have them.
    ranges = ~cells.singles[numbers]
    wanted = wanted.filter(_points.to_points(wanted).is_between(*own.extent, "left")).sort()
    if wanted.is_empty() or not ranges.any():
        return values.clear(len(values))
    numbers, sums = numbers[ranges] - len(cells.values), np.cumsum([0, *weights[ranges]])
    edges = np.column_stack([cells.lows[numbers], cells.highs[numbers]]).ravel()
    shares, targets = (sums / sums[-1]).repeat(2)[1:-1], _points.to_points(wanted)
    below = np.interp(targets, edges, shares)
    low, high = (np.interp(below + side * _NEAR / 2, shares, edges) for side in (-1, 1))
    points = _points.to_points(values)
    at = (targets[1:] / 2 + targets[:-1] / 2).search_sorted(points.fill_null(0))
    near = (points - targets.gather(at)).abs() <= (high - low).min() / 2
    return wanted.gather(at.set(~near.fill_null(False), None))
