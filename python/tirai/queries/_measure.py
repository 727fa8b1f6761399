"""Takes each measurement of a plan on the bounded rows, and reads the statistics from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from tirai._dp.randomness import RngSeeds
from tirai.queries._auto import choose_bounds
from tirai.queries._bounded_rows import Cells, Sample
from tirai.queries._moments import Estimate, Moments, count_from, lone_sum, weights
from tirai.queries._noise import Integers, Noise, Share
from tirai.queries._plan import Measurement, Plan
from tirai.queries._quantiles import quantiles
from tirai.queries._statistics import Range


@dataclass
class Measurements:
    """Holds private rows, and gathers nothing but noisy values from them.

    `one_each` is a sample of one row a unit.
    """

    sample: Sample
    one_each: Sample
    schema: pl.Schema
    plan: Plan
    keys: RngSeeds
    bought: dict[str, Range | None] = field(default_factory=dict)
    _estimates: dict[str, Estimate] = field(default_factory=dict)
    _moments: list[Moments] = field(default_factory=list)

    def take(self, measurement: Measurement, share: Share) -> None:
        kind, name, declared, edges = measurement
        if kind == "people":
            self.record(measurement, self._counts(self.sample.units(), share.for_people()))
        elif kind == "rows":
            exact = self.sample.total(lambda rows, _: rows.counts())
            self.record(measurement, self._counts(exact, share.for_rows()))
        elif kind == "histogram":
            exact = self._column(name).histogram(list(edges), False)
            bins = self._counts(exact.reshape(-1, len(edges) - 1).T, share.for_rows())
            self.record(measurement, *map(Estimate, *bins))
        elif kind == "magnitudes":
            column = Cells(self.one_each, name, self.schema[name])
            self.bought[name] = choose_bounds(column, share, next(self.keys))
        elif bounds := declared or self.bought[name]:
            self._take_within(measurement, bounds, share)
        elif kind == "moments" and self.plan.readers(None):
            # No bounds could be bought, but a count is to be read from this table.
            self._measure_moments(self._column(name), (0.0, 1.0), False, share)

    def _take_within(self, measurement: Measurement, bounds: Range, share: Share) -> None:
        column, readers = self._column(measurement.column), self.plan.readers(measurement)
        miss = self.plan.miss
        if measurement.kind == "sum":
            found = lone_sum(column, bounds, share, miss, next(self.keys))
            self.record(measurement, found)
        elif measurement.kind == "tree":
            wanted = [statistic._q for statistic in readers]
            each = quantiles(column, bounds, wanted, share, miss, self.keys)
            self._estimates.update(zip((s._name for s in readers), each, strict=True))
        else:
            squares = any(statistic._kind == "variance" for statistic in readers)
            table = self._measure_moments(column, bounds, squares, share)
            read = {"sum": table.sum, "mean": table.mean, "variance": table.variance}
            self._estimates |= {s._name: read[s._kind](miss) for s in readers}

    def _measure_moments(
        self, column: Cells, bounds: Range, squares: bool, share: Share
    ) -> Moments:
        exact = weights(column, bounds, squares)
        self._moments.append(Moments.measure(exact, bounds, share, next(self.keys)))
        return self._moments[-1]

    def _counts(self, exact: Integers, noise: Noise) -> Estimate:
        return Estimate.around(noise.add(exact, next(self.keys)), noise.margin(self.plan.miss))

    def _column(self, name: str) -> Cells:
        return Cells(self.sample, name, self.schema[name])

    def record(self, measurement: Measurement | None, *estimates: Estimate) -> None:
        """Gives each statistic that reads `measurement` these, one for each of its columns."""
        for statistic in self.plan.readers(measurement):
            self._estimates.update(zip(statistic._outputs(), estimates, strict=True))

    def columns(self) -> Iterator[pl.Series]:
        """The statistics, then their intervals. Those without bounds are null."""
        if self.plan.readers(None):
            self.record(None, count_from(self._moments, self.plan.miss))
        for name, output, part in self.plan.columns():
            if output in self._estimates:
                yield pl.Series(name, self._estimates[output][part])
            else:
                yield pl.Series(name, [None] * self.sample.groups, pl.Float64)
