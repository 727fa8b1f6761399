"""What a query measures, and how it shares its (epsilon, delta) out. Reads no private data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from tirai._dp.bounds import Range
from tirai._dp.randomness import RngSeeds
from tirai._dp.rowwise import digest_rows
from tirai._dp.share import BudgetShare
from tirai._dp.unit import BoundOrAuto
from tirai.accounting import THRESHOLD_SHARE, Charge, PlannedCharge, rho_for
from tirai.queries._limits import Limits
from tirai.queries._private_rows import PrivateRows
from tirai.queries._statistics import Statistic

# Spends the share that it is given on noisy outcomes of the caller's own, which are plain JSON.
Check = Callable[[BudgetShare], dict[str, Any]]

# Shares of epsilon that are spent first, as pure DP: on each "auto" contribution bound, and on the
# count that says whether a delta is small enough.
_FOR_A_BOUND, _FOR_THE_SIZE = Fraction(1, 10), Fraction(1, 100)
# The share of the rest that a caller's check gets.
_FOR_THE_CHECK = Fraction(1, 10)
# The weights of a search for bounds and of an incidental count, where a statistic has one.
_FOR_MAGNITUDES, _INCIDENTAL = Fraction(1, 3), Fraction(1, 20)
# The share of epsilon with which a top k ranks all groups. The rest measures those that it keeps.
_FOR_THE_RANKING = Fraction(2, 5)


class Measurement(NamedTuple):
    """One noisy table, from which one or more statistics are read.

    `kind` is "people", "rows", "sum", "moments", "tree", "histogram", "distinct", "magnitudes" or
    "check".
    """

    kind: str
    column: str = ""
    bounds: Range | None = None
    edges: tuple[float, ...] = ()


PEOPLE, ROWS, CHECK = Measurement("people"), Measurement("rows"), Measurement("check")


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """The `statistics` of `source`, grouped `by` some columns, whose `keys` may be public.

    `by` has each column's name in the answer, and then in `source`. An interval misses with a
    chance of `alpha`. With `top`, only that many groups are kept. A `ranking` needs no intervals.
    `queries.plan` describes the other fields.
    """

    source: PrivateRows
    by: Mapping[str, str]
    keys: pl.DataFrame | None
    statistics: Sequence[Statistic]
    epsilon: Fraction
    delta: Fraction
    alpha: float
    name: str | None
    check: Check | None
    context: Mapping[str, Any] | None
    top: int | None = None
    ranking: bool = False

    @property
    def first_stage(self) -> "Plan":
        """Of a top k: it ranks all groups by the first statistic."""
        first, epsilon = self.statistics[:1], self.epsilon * _FOR_THE_RANKING
        return replace(self, statistics=first, epsilon=epsilon, top=None, ranking=True)

    def second_stage(self, keys: pl.DataFrame) -> "Plan":
        """Of a top k: it measures the groups that won anew. They do not change its charge."""
        epsilon = self.epsilon - self.first_stage.epsilon
        return replace(self, keys=keys, epsilon=epsilon, delta=Fraction(0), top=None)

    @property
    def wanted(self) -> set[str]:
        """The columns of `source` that it reads."""
        return {*self.by.values(), *(s._column for s in self.statistics if s._reads_a_column())}

    @cached_property
    def replaces(self) -> bool:
        """Whether a neighbour may have other rows of a person, and not just lack them."""
        return self.source.unit.person is not None and self.source.inputs.outlasts(
            self.source.relation
        )

    @property
    def selecting(self) -> bool:
        """Whether the groups are private, so that partition selection has to find them."""
        return bool(self.by) and self.keys is None

    @property
    def selection(self) -> Measurement | None:
        """The count of units that decides which groups are published."""
        return (ROWS if self.source.unit.person is None else PEOPLE) if self.selecting else None

    @property
    def max_groups(self) -> BoundOrAuto:
        """No one is in more groups than there are."""
        bound = 1 if self.source.relation.single else self.source.unit.max_groups
        if self.selecting:
            return bound
        groups = 1 if self.keys is None else self.keys.height
        return 1 if groups <= 1 else bound if bound == "auto" else min(bound, groups)

    @property
    def max_rows(self) -> BoundOrAuto:
        only_people = all(statistic._kind == "people" for statistic in self.statistics)
        return 1 if only_people or self.source.relation.single else self.source.unit.max_rows

    @property
    def tails(self) -> list[str]:
        """Which of a person's "groups", "rows" in one and "total" rows need a bound estimated."""
        kinds, found = {m.kind for m in self.measurements()}, []
        if self.max_groups == "auto" and "people" in kinds:
            found.append("groups")
        if "auto" in (self.max_groups, self.max_rows) and kinds != {"people"}:
            found.append("total")
            # Gaussian noise grows with the rows in one group too.
            if self._zcdp and self.delta and self.max_rows == "auto" and self.max_groups != 1:
                found.append("rows")
        return found

    def measurement_of(self, statistic: Statistic) -> Measurement | None:
        """Where a statistic is read from. A count with `None` comes free with the moments."""
        kind, place = statistic._kind, (statistic._column, statistic._bounds)
        match kind:
            case "people":
                return PEOPLE
            case "count":
                free = any(s._kind in ("sum", "mean", "variance") for s in self.statistics)
                return None if free and self.selection != ROWS else ROWS
            case "distinct":
                return Measurement("distinct", statistic._column)
            case "values":
                beside = [s._kind for s in self.statistics if (s._column, s._bounds) == place]
                only_quantiles = set(beside) == {"values", "quantile"}
                return Measurement("tree" if only_quantiles else "moments", *place)
            case "quantile":
                return Measurement("tree", *place)
            case "histogram":
                return Measurement("histogram", statistic._column, edges=statistic._edges)
        alone = kind == "sum" and not any(
            self.measurement_of(other) in (None, Measurement("moments", *place))
            for other in self.statistics
            if other._kind != "sum"
        )
        return Measurement("sum" if alone else "moments", *place)

    def readers(self, measurement: Measurement | None) -> list[Statistic]:
        return [s for s in self.statistics if self.measurement_of(s) == measurement]

    def columns(self) -> list[tuple[str, str, int]]:
        """The answer's columns: each one's name, its statistic's, and its place in an estimate."""
        outputs = [output for statistic in self.statistics for output in statistic._outputs()]
        ends = [(f"{o}_{end}", o, at) for o in outputs for at, end in ((1, "low"), (2, "high"))]
        return [*((output, output, 0) for output in outputs), *ends]

    def measurements(self) -> list[Measurement]:
        """In the order in which they are taken."""
        read = [m for m in map(self.measurement_of, self.statistics) if m]
        unbounded = [m for m in read if m.kind in ("sum", "moments", "tree") and not m.bounds]
        first = [self.selection] if self.selection else []
        magnitudes = [Measurement("magnitudes", m.column) for m in unbounded]
        return list(dict.fromkeys([*first, *magnitudes, *read]))

    def _weights(self) -> dict[Measurement, Fraction]:
        def weight(measurement: Measurement) -> Fraction:
            if measurement.kind == "magnitudes":
                return _FOR_MAGNITUDES
            incidental = all(statistic._incidental for statistic in self.readers(measurement))
            return _INCIDENTAL if incidental and measurement != self.selection else Fraction(1)

        weights = {measurement: weight(measurement) for measurement in self.measurements()}
        if self.check:
            weights[CHECK] = sum(weights.values()) * _FOR_THE_CHECK / (1 - _FOR_THE_CHECK)
        return weights

    @property
    def for_a_bound(self) -> Fraction:
        return self.epsilon * _FOR_A_BOUND

    @property
    def for_the_size(self) -> Fraction:
        return self.epsilon * _FOR_THE_SIZE if self.delta else Fraction(0)

    @property
    def for_a_measurement(self) -> Fraction:
        return self._rest / sum(self._weights().values())

    @property
    def _spent_first(self) -> list[Fraction]:
        return [self.for_the_size, *[self.for_a_bound] * len(self.tails)]

    @property
    def _rest(self) -> Fraction:
        return self.epsilon - sum(self._spent_first)

    def _delta_selection(self, gaussian: bool) -> Fraction:
        """The most chance that a group which one unit alone is in gets published."""
        return self.delta * (THRESHOLD_SHARE if gaussian else 1) * self.selecting

    @property
    def _zcdp(self) -> bool:
        return self.source.budget.composition == "zcdp"

    @property
    def _rho(self) -> Fraction:
        if not self.delta:
            return Fraction(0)
        # A zCDP budget keeps the thresholds' share of its delta, whether or not they use it.
        kept = self.delta * THRESHOLD_SHARE if self._zcdp else self._delta_selection(True)
        return min(rho_for(self._rest, self.delta - kept), self._rest**2 / 2)

    @property
    def charge(self) -> Charge:
        """It covers either kind of noise, since estimated contribution bounds may decide that."""
        if self.top is not None:
            return self.first_stage.charge + self.second_stage(pl.DataFrame()).charge
        if self._zcdp and self._rho:
            rho = self._rho + sum(epsilon**2 / 2 for epsilon in self._spent_first)
            return Charge(self.epsilon, self.delta, rho, self._delta_selection(True))
        return Charge(self.epsilon, self.delta, self.epsilon**2 / 2, self._delta_selection(False))

    @property
    def planned_charge(self) -> PlannedCharge:
        source, query = self.source, "" if self.name is None else self._text()
        return PlannedCharge(
            self.charge, source.unit.name, source.inputs.time_scope(), self.name, query
        )

    def shares(self, limits: Limits, seeds: RngSeeds) -> dict[Measurement, BudgetShare]:
        """What each measurement may spend under those bounds, in the kind of noise that is less."""

        def share(amount: Fraction, pure: bool, selects: bool = False) -> BudgetShare:
            delta = self._delta_selection(not pure) * selects
            groups, rows, total = limits
            return BudgetShare(amount, delta, pure, rows, seeds, groups, total, self.replaces)

        weights = self._weights()
        total = sum(weights.values())
        amount, pure = self._rest / total, True
        if (rho := self._rho / total) and (
            self._zcdp or share(rho, False).for_rows().sigma < share(amount, True).for_rows().sigma
        ):
            amount, pure = rho, False
        return {m: share(amount * each, pure, m == self.selection) for m, each in weights.items()}

    def _text(self) -> str:
        """All that defines a release but its private rows. Ledgers hold it: it must not change."""
        unit = self.source.unit
        keys = None if self.keys is None else digest_rows(self.keys, list(self.by))
        return ".".join(
            [
                f"private({unit.person!r}, {unit.max_groups!r}, {unit.max_rows!r})",
                *self.source.inputs.text(self.source.relation.needs(self.wanted)),
                *self.source.relation.text(),
                f"group_by({list(self.by.values())}, {keys})",
                *[f"named({list(self.by)})"] * (list(self.by) != list(self.by.values())),
                *[f"top({self.top})"] * (self.top is not None),
                f"agg({', '.join(map(repr, self.statistics))}, miss={self.alpha!r})",
            ]
        )
