"""Takes each measurement of a plan on the bounded rows, and reads the statistics from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import polars as pl

from tirai._base.arrays import Integers
from tirai._columns.frames import frame_from_series
from tirai._dp.bounds import estimate_bounds, magnitude_edges
from tirai._dp.noise import Noise
from tirai._dp.partition_selection import select_partitions, selection_threshold
from tirai._dp.share import BudgetShare
from tirai.queries._bounded_rows import BoundedColumn, BoundedRows
from tirai.queries._keys import published
from tirai.queries._moments import Estimate, Moments, count_from, lone_sum
from tirai.queries._plan import Measurement, Plan
from tirai.queries._quantiles import quantiles
from tirai.queries._statistics import Range

# The chance that any empty range of magnitudes is taken to hold values.
_FALSE_ALARM = Fraction(1, 10_000)


@dataclass
class Measurements:
    """Holds private rows, and gathers nothing but noisy values from them.

    `one_each` is a sample of one row a unit. `keys` are those of the groups, once they are known,
    and `bounds` are those that were estimated.
    """

    rows: BoundedRows
    one_each: BoundedRows
    plan: Plan
    keys: pl.DataFrame | None
    bounds: dict[str, Range | None] = field(default_factory=dict)
    _estimates: dict[str, Estimate] = field(default_factory=dict)
    _moments: list[Moments] = field(default_factory=list)

    def select(self, share: BudgetShare) -> tuple[int, int]:
        """Keeps the groups of many units, in the order of their keys.

        Gives the threshold, and the sum of the noisy counts that passed it.
        """
        noise, threshold = selection_threshold(share, of_units=True)
        found, counts = select_partitions(self.rows.list_groups(), share, of_units=True)
        order = found.select(pl.arg_sort_by(found.columns, nulls_last=True)).to_series().to_numpy()
        found, counts = found[order], counts[order]
        self.rows.keep(found)
        # Rebuilt last: sorting moves no text in its buffer, where it lies in the order of the rows.
        self.keys = frame_from_series(map(published, map(pl.Series.alias, found, self.plan.by)))
        # A small group may pass the threshold by noise alone, so an interval near it starts at 1.
        _, low, high = Estimate.around(counts, noise.margin(self.plan.alpha))
        self._record(self.plan.selection, Estimate(counts, np.where(low > threshold, low, 1), high))
        return threshold, int(counts.sum())

    def take(self, measurement: Measurement, share: BudgetShare) -> None:
        kind, name, declared, edges = measurement
        if kind == "people":
            self._record(measurement, self._counts(self.rows.units(), share, share.for_people()))
        elif kind == "rows":
            exact = self.rows.total(lambda rows, _: rows.counts())
            self._record(measurement, self._counts(exact, share, share.for_rows()))
        elif kind == "histogram":
            exact = self._column(name).histogram(list(edges), pooled=False)
            bins = self._counts(exact.reshape(-1, len(edges) - 1).T, share, share.for_rows())
            self._record(measurement, *map(Estimate, *bins))
        elif kind == "magnitudes":
            self.bounds[name] = self._estimate_bounds(name, share)
        elif bounds := declared or self.bounds[name]:
            self._take_within(measurement, bounds, share)
        elif kind == "moments" and self.plan.readers(None):
            # No bounds could be estimated, but a count is to be read from this table.
            self._moments.append(Moments.measure(self._column(name), (0.0, 1.0), False, share))

    def columns(self) -> Iterator[pl.Series]:
        """The keys, the statistics, then their intervals. Statistics without bounds are null."""
        for keys in () if self.keys is None else self.keys:
            # The codes of a Categorical would show the order in which its values were first seen.
            yield published(keys) if isinstance(keys.dtype, pl.Categorical) else keys
        if self.plan.readers(None):
            self._record(None, count_from(self._moments, self.plan.alpha))
        for name, output, part in self.plan.columns():
            if output in self._estimates:
                yield pl.Series(name, self._estimates[output][part])
            else:
                yield pl.Series(name, [None] * self.rows.groups, pl.Float64)

    def _take_within(self, measurement: Measurement, bounds: Range, share: BudgetShare) -> None:
        column, readers = self._column(measurement.column), self.plan.readers(measurement)
        alpha = self.plan.alpha
        if measurement.kind == "sum":
            self._record(measurement, lone_sum(column, bounds, share, alpha))
        elif measurement.kind == "tree":
            each = quantiles(column, bounds, [s._q for s in readers], share, alpha)
            self._estimates.update(zip((s._name for s in readers), each, strict=True))
        else:
            squares = any(statistic._kind == "variance" for statistic in readers)
            self._moments.append(table := Moments.measure(column, bounds, squares, share))
            read = {"sum": table.sum, "mean": table.mean, "variance": table.variance}
            self._estimates |= {s._name: read[s._kind](alpha) for s in readers}

    def _estimate_bounds(self, name: str, share: BudgetShare) -> Range | None:
        column = BoundedColumn(self.one_each, name, self.plan.source.schema[name])
        edges = magnitude_edges(-40 if column.read_as.is_float() else 0, 69)
        exact = column.histogram(edges.tolist(), pooled=True)
        return estimate_bounds(exact, edges, share, _FALSE_ALARM / len(exact))

    def _counts(self, exact: Integers, share: BudgetShare, noise: Noise) -> Estimate:
        return Estimate.around(share.spend(noise)(exact), noise.margin(self.plan.alpha))

    def _column(self, name: str) -> BoundedColumn:
        return BoundedColumn(self.rows, name, self.plan.source.schema[name])

    def _record(self, measurement: Measurement | None, *estimates: Estimate) -> None:
        """Gives each statistic that reads `measurement` these, one for each of its columns."""
        for statistic in self.plan.readers(measurement):
            self._estimates.update(zip(statistic._outputs(), estimates, strict=True))
