"""The groups of a private table, and the checks of a query on them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import (
    Number,
    check_confidence,
    check_int,
    check_positive,
    listing,
)
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.rowwise import flat, flat_type
from tirai.queries._accuracy import accuracy
from tirai.queries._answer import QueryAnswer
from tirai.queries._execute import execute
from tirai.queries._plan import Check, Plan
from tirai.queries._private_rows import PrivateRows
from tirai.queries._statistics import Statistic

_MOST_STATISTICS, _MOST_CELLS, _MOST_NOISE = 200, 100_000_000, 10**15
_CELLS_A_QUANTILE = 50


@dataclass(frozen=True, repr=False, eq=False)
class PrivateGroups:
    """The groups of a private table. `_keys` lists them, if they are public."""

    _source: PrivateRows
    _by: tuple[str, ...]
    _keys: pl.DataFrame | None

    def agg(
        self,
        *statistics: Statistic | Iterable[Statistic],
        epsilon: Number,
        delta: Number | None = None,
        confidence: Number = 0.95,
        name: str | None = None,
        seed: int | None = None,
    ) -> QueryAnswer:
        """Releases the statistics of each group. All of them together are (epsilon, delta)-DP.

        - `delta`: by default 1e-9 where groups are selected, and otherwise 0.
        - `confidence`: that of each interval. It covers the noise, and not what was cut by
          contribution bounds or by clamping values to their bounds.
        - `name`: stores the answer with its charge. A retry then gets the same answer, free,
          with the first one's `computed` and with `repeated` set.
        """
        return execute(plan(self, statistics, epsilon, delta, confidence, name), seed)[0]

    def accuracy(
        self,
        *statistics: Statistic | Iterable[Statistic],
        epsilon: Number,
        delta: Number | None = None,
        confidence: Number = 0.95,
        rows: int | None = None,
    ) -> pl.DataFrame:
        """The `error` that `agg` would give each statistic. It reads no row, and costs nothing.

        That is how far its interval reaches to either side, at most, in a group of `rows` rows.
        For a quantile it is in q. Where groups are selected, a last row gives their threshold.
        """
        planned = plan(self, statistics, epsilon, delta, confidence)
        return accuracy(planned, None if rows is None else check_int("rows", rows, 1))

    def __repr__(self) -> str:
        person = self._source.unit.person
        unit = "each row" if person is None else f"each person in {person!r}"
        shown = f"by {listing(self._by)}" if self._by else f"of {listing(self._source.schema)}"
        return f"<{type(self).__name__} {shown}, protecting {unit}>"


def plan(
    groups: PrivateGroups,
    statistics: Iterable[object],
    epsilon: Number,
    delta: Number | None = None,
    confidence: Number = 0.95,
    name: str | None = None,
    check: Check | None = None,
    context: Mapping[str, Any] | None = None,
) -> Plan:
    """Checks the arguments of `agg`. It reads no row, and charges nothing.

    - `check`: a measurement of the caller's own. It is paid from `epsilon`, so it does not change
      the charge, and its outcomes are kept with the answer.
    - `context`: public facts to keep with the answer.
    """
    source, by, keys = groups._source, groups._by, groups._keys
    wanted = _check_statistics(flat(statistics), source)
    if not Fraction(1, 10**6) <= check_positive("epsilon", epsilon) <= 10**12:
        raise InvalidValue(f"A query takes an epsilon from 1e-6 to 1e12, not {epsilon}.")
    covered = check_confidence(confidence)
    if delta is None and not (by and keys is None):
        delta = 0
    cost, alpha = PrivacyParameters.checked(epsilon, delta, source.budget), float(1 - covered)
    planned = Plan(source, by, keys, wanted, cost.epsilon, cost.delta, alpha, name, check, context)
    if planned.selecting and not planned.delta:
        raise InvalidValue(
            "Which groups exist is private. List them with group_by(..., keys=), or give the "
            "budget and the query a delta, such as 1e-9, to have them selected."
        )
    _check_size(planned)
    return planned


def _check_statistics(statistics: list[Any], source: PrivateRows) -> list[Statistic]:
    if not 1 <= len(statistics) <= _MOST_STATISTICS:
        raise InvalidValue(f"A query takes 1 to {_MOST_STATISTICS} statistics.")
    for statistic in statistics:
        if not isinstance(statistic, Statistic):
            raise InvalidType(
                "A query takes statistics such as tirai.count() and tirai.mean('x', "
                f"bounds=(0, 1)), not {type(statistic).__name__}."
            )
        if statistic._kind == "people" and source.unit.person is None:
            raise InvalidValue("count_people needs tirai.private(..., person=).")
        if statistic._reads_a_column():
            dtype = flat_type(name := statistic._column, source.schema)
            if not (dtype.is_numeric() or dtype == pl.Boolean):
                raise InvalidType(
                    f"The {statistic._kind} of {name!r} needs numbers, not {dtype}. Turn it into "
                    f"numbers with with_columns(pl.col({name!r}).cast(pl.Float64, strict=False))."
                )
    return statistics


def _check_size(plan: Plan) -> None:
    """Refuses noise that is too large, and an answer whose columns clash or are too many."""
    declared = math.prod(x for x in (plan.max_groups, plan.max_rows) if x != "auto")
    if declared / plan.for_a_measurement > _MOST_NOISE:
        raise InvalidValue(
            "The noise would dwarf any table. Lower max_groups or max_rows, or raise epsilon."
        )
    names = [*plan.by, *(name for name, _, _ in plan.columns())]
    if twice := [name for name, times in Counter(names).items() if times > 1 or "\0" in name]:
        raise InvalidValue(f"The answer's columns would clash: {listing(twice)}. Use .alias().")
    cells = len(names) + _CELLS_A_QUANTILE * sum(s._kind == "quantile" for s in plan.statistics)
    if plan.keys is not None and plan.keys.height * cells > _MOST_CELLS:
        raise InvalidValue(
            f"An answer can have at most {_MOST_CELLS:,} cells, and the search for a group's "
            f"quantile takes {_CELLS_A_QUANTILE}. Ask for fewer groups or statistics."
        )
