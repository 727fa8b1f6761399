"""The groups of a private table, and the checks of what a query asks of them."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_confidence, check_int, check_positive, listing
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.rowwise import Node, computing, flat, flat_type, from_polars
from tirai.queries._accuracy import accuracy
from tirai.queries._answer import QueryAnswer
from tirai.queries._execute import execute
from tirai.queries._keys import MOST_KEYS
from tirai.queries._plan import Check, Plan
from tirai.queries._private_rows import PrivateRows
from tirai.queries._statistics import Statistic, count_people

_MOST_STATISTICS, _MOST_CELLS, _MOST_NOISE = 200, 100_000_000, 10**15
_CELLS_A_QUANTILE = 50


@dataclass(frozen=True, repr=False, eq=False)
class PrivateGroups:
    """The groups of a private table, as its `group_by` gives them."""

    _source: PrivateRows
    # The name of each key in the answer, and in the source.
    _by: Mapping[str, str]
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

        Args:
            *statistics: Such as `tirai.count()` and `tirai.mean("cost", bounds=(0, 100))`.
            epsilon: The privacy loss of all the statistics together.
            delta: By default 1e-9 where groups are selected, and otherwise 0.
            confidence: The confidence of each interval. It covers the statistic as cut to the
                declared bounds, and to those in `guarantee.covered` where they are "auto".
            name: Stores the answer with its charge. A retry then gets the same answer, free, with
                the first one's `computed` and with `repeated` set.
            seed: For tests only. Whoever knows it can remove the noise.

        Returns:
            A frame with a row for each group, which also carries its guarantee.

        Raises:
            BudgetExceeded: The budget cannot pay. Nothing was spent.
            InvalidValue: An argument cannot be used. Nothing was spent.
        """
        return execute(plan(self, statistics, epsilon, delta, confidence, name), seed)[0]

    def top_k(
        self,
        k: int,
        *statistics: Statistic | Iterable[Statistic],
        epsilon: Number,
        delta: Number | None = None,
        confidence: Number = 0.95,
        name: str | None = None,
        seed: int | None = None,
    ) -> QueryAnswer:
        """As `agg`, for the `k` groups in which the first statistic is greatest, in that order.

        Two fifths of epsilon rank the groups. The rest measures the winners anew, with contribution
        bounds that the other groups no longer use up.

        Args:
            k: How many groups to keep. Fewer may pass the threshold of selected groups.
            *statistics: As for `agg`.
            epsilon: As for `agg`.
            delta: As for `agg`.
            confidence: As for `agg`.
            name: As for `agg`.
            seed: As for `agg`.

        Returns:
            A frame with a row for each of those groups, which also carries its guarantee.

        Raises:
            BudgetExceeded: The budget cannot pay. Nothing was spent.
            InvalidValue: An argument cannot be used. Nothing was spent.
        """
        if not self._by:
            raise InvalidValue("top_k ranks groups. Call group_by first.")
        planned = plan(self, statistics, epsilon, delta, confidence, name)
        return execute(replace(planned, top=check_int("k", k, 1, MOST_KEYS)), seed)[0]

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

        Args:
            *statistics: As for `agg`.
            epsilon: As for `agg`.
            delta: As for `agg`.
            confidence: As for `agg`.
            rows: A public guess of a group's size. A mean, a variance and a quantile need it.

        Returns:
            A frame of each `statistic`, its `error`, and what that is an error `of`.

        Raises:
            InvalidValue: A bound is "auto", so that the error is not known beforehand.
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
    by, keys = groups._by, groups._keys
    source, wanted = _check_statistics(flat(statistics), groups._source)
    if not Fraction(1, 10**6) <= check_positive("epsilon", epsilon) <= 10**12:
        raise InvalidValue(f"A query takes an epsilon from 1e-6 to 1e12, not {epsilon}.")
    covered = check_confidence(confidence)
    if delta is None and not (by and keys is None):
        delta = 0
    cost, alpha = PrivacyParameters.checked(epsilon, delta, source.budget), float(1 - covered)
    planned = Plan(source, by, keys, wanted, cost.epsilon, cost.delta, alpha, name, check, context)
    if planned.selecting and not planned.delta:
        raise InvalidValue(
            "Which groups exist is private. List them as keys=, or give the "
            "budget and the query a delta, such as 1e-9, to have them selected."
        )
    _check_size(planned)
    return planned


def _check_statistics(
    statistics: list[Any], source: PrivateRows
) -> tuple[PrivateRows, list[Statistic]]:
    """Gives rows with a column for each expression, and statistics that read only columns."""
    if not 1 <= len(statistics) <= _MOST_STATISTICS:
        raise InvalidValue(f"A query takes 1 to {_MOST_STATISTICS} statistics.")
    checked, made = [], dict[str, str]()
    for statistic in statistics:
        if not isinstance(statistic, Statistic):
            raise InvalidType(
                "A query takes statistics such as tirai.count() and tirai.mean('x', "
                f"bounds=(0, 1)), not {type(statistic).__name__}. To aggregate each person's own "
                "rows with Polars expressions first, use per_person."
            )
        if statistic._kind == "people" and source.unit.person is None:
            raise InvalidValue("count_people needs tirai.private(..., person=).")
        name = statistic._column
        if statistic._expression is not None:
            node = from_polars(statistic._expression, source.schema)
            if node.text not in made:
                source, made[node.text] = with_column(source, name, node)
            name = made[node.text]
        if statistic._reads_a_column():
            dtype = flat_type(name, source.schema)
            if statistic._kind != "distinct" and not (dtype.is_numeric() or dtype == pl.Boolean):
                raise InvalidType(
                    f"The {statistic._kind} of {name!r} needs numbers, not {dtype}. Turn it into "
                    f"numbers with with_columns(pl.col({name!r}).cast(pl.Float64, strict=False))."
                )
        if statistic._kind == "distinct" and source.is_person(name):
            checked.append(count_people().alias(statistic._name))
        else:
            checked.append(replace(statistic, _column=name, _expression=None))
    return source, checked


def require_max_groups(source: PrivateRows) -> None:
    if not (source.unit.allows_groups or source.relation.single):
        raise InvalidValue(
            "A query by group needs tirai.private(..., max_groups=): how many groups one "
            'person may count in. Give a number, or "auto". Noise grows with it.'
        )


def with_column(source: PrivateRows, name: str, node: Node) -> tuple[PrivateRows, str]:
    """Adds a column under that name or, if it is taken, under one with primes."""
    while name in source.schema:
        name += "'"
    return source.then(computing({name: node})), name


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
