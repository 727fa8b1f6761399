"""Checks a query, charges it and releases it."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import (
    Number,
    check_int,
    check_number,
    check_positive,
    check_probability,
    listing,
)
from tirai._dp.randomness import rng_seeds
from tirai._dp.rowwise import digest_rows, flat, flat_type
from tirai.accounting import answer, stored
from tirai.queries._accuracy import accuracy
from tirai.queries._answer import Answer, Notes, notes_of, pack, time_of, unpack
from tirai.queries._execute import release
from tirai.queries._plan import Limit, Plan
from tirai.queries._private_rows import Source
from tirai.queries._statistics import Statistic
from tirai.queries._unreadable import Check

_DEFAULT_DELTA = Fraction(1, 10**9)
_MOST_STATISTICS, _MOST_CELLS, _MOST_NOISE = 200, 100_000_000, 10**15
_CELLS_A_QUANTILE = 50


@dataclass(frozen=True, repr=False, eq=False)
class PrivateGroups:
    """The groups of a private table. `_groups` lists them, if they are public."""

    _source: Source
    _by: tuple[str, ...]
    _groups: pl.DataFrame | None

    def agg(
        self,
        *statistics: Statistic | Iterable[Statistic],
        epsilon: Number,
        delta: Number | None = None,
        confidence: Number = 0.95,
        name: str | None = None,
        seed: int | None = None,
    ) -> Answer:
        """Releases the statistics of each group. All of them together are (epsilon, delta)-DP.

        - `delta`: by default 1e-9 where groups are selected, and otherwise 0.
        - `confidence`: that of each interval. It covers the noise, and not what was cut by the
          limits on a person or by clipping to bounds.
        - `name`: stores the answer with its charge. A retry then gets the same answer, free,
          with the first one's `computed` and with `repeated` set.
        """
        return self._answer(self._plan(statistics, epsilon, delta, confidence), name, seed)[0]

    def _answer(
        self,
        plan: Plan,
        name: str | None,
        seed: int | None = None,
        checks: Sequence[Check] = (),
        context: Notes | None = None,
    ) -> tuple[Answer, Notes]:
        """Also gives the answer's notes, which in a repeat are those of the first time.

        Their `unreadable` has the outcome of each of the `checks`, which are paid from the plan's
        epsilon. Their `context` is whatever public facts the caller wants kept with the answer.
        """
        source, plan = self._source, replace(plan, checking=bool(checks))
        random, now = rng_seeds(seed, source.budget), dt.datetime.now(dt.UTC)
        wanted = [*self._by, *(s._column for s in plan.statistics if s._reads_a_column())]
        data = source.read(wanted, plan.selecting)

        def compute() -> pl.DataFrame:
            rows = source.transform(data, wanted)
            table, outcomes = release(
                rows, source.schema, source.person, self._by, self._groups, plan, checks, random
            )
            return pack(table, **outcomes, computed=now.isoformat(), context=context)

        packed = answer(
            source.budget,
            plan.charge(),
            "person" if plan.by_person else "row",
            compute,
            name=name,
            query="" if name is None else self._text(plan),
            time=source.time_scope(),
        )
        notes, period = notes_of(packed), source.days[0] if source.days else None
        # Whoever loses a race for the name has computed too, and gets the winner's answer.
        repeated = name is not None and notes.get("computed") != now.isoformat()
        first = stored(source.budget, name) if name and repeated else None
        return unpack(packed, plan, period, time_of(first) if first else now, repeated), notes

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
        plan = self._plan(statistics, epsilon, delta, confidence)
        size = None if rows is None else check_int("rows", rows, 1)
        return accuracy(plan, self._source.schema, size)

    def _plan(
        self, given: Iterable[object], epsilon: Number, delta: Number | None, confidence: Number
    ) -> Plan:
        source, statistics = self._source, self._statistics(given)
        cost, sure = check_positive("epsilon", epsilon), check_number("confidence", confidence)
        if not Fraction(1, 10**6) <= cost <= 10**12:
            raise InvalidValue(f"A query takes an epsilon from 1e-6 to 1e12, not {epsilon}.")
        if not 0.5 <= sure <= 1 - 1e-12:
            raise InvalidValue(
                f"confidence must be at least 0.5 and less than 1, not {confidence}."
            )
        selecting = bool(self._by) and self._groups is None
        if delta is None:
            delta = _DEFAULT_DELTA if selecting and source.budget.delta else 0
        if (risk := check_probability("delta", delta)) == 0 and selecting:
            raise InvalidValue(
                "Which groups exist is private. List them with group_by(..., keys=), or give the "
                "budget and the query a delta, such as 1e-9, to have them selected."
            )
        only_people = all(statistic._kind == "people" for statistic in statistics)
        plan = Plan(
            statistics,
            cost,
            risk,
            float(1 - sure),
            by_person=source.person is not None,
            max_groups=self._max_groups(),
            max_rows=1 if only_people else source.max_rows,
            selecting=selecting,
            zcdp=source.budget.composition == "zcdp",
        )
        declared = math.prod(x for x in (plan.max_groups, plan.max_rows) if x != "auto")
        if declared / plan.for_a_measurement > _MOST_NOISE:
            raise InvalidValue(
                "The noise would dwarf any table. Lower the limits or raise epsilon."
            )
        self._check_columns(plan)
        return plan

    def _max_groups(self) -> Limit:
        """No one is in more groups than there are."""
        limit = self._source.max_groups
        if self._by and self._groups is None:
            return limit
        groups = 1 if self._groups is None else self._groups.height
        return 1 if groups == 1 else limit if limit == "auto" else min(limit, groups)

    def _statistics(self, given: Iterable[object]) -> list[Statistic]:
        statistics, schema = flat(given), self._source.schema
        if not 1 <= len(statistics) <= _MOST_STATISTICS:
            raise InvalidValue(f"A query takes 1 to {_MOST_STATISTICS} statistics.")
        for statistic in statistics:
            if not isinstance(statistic, Statistic):
                raise InvalidType(
                    "A query takes statistics such as tirai.count() and tirai.mean('x', "
                    f"bounds=(0, 1)), not {type(statistic).__name__}."
                )
            if statistic._kind == "people" and self._source.person is None:
                raise InvalidValue("count_people needs tirai.private(..., person=).")
            if statistic._reads_a_column():
                dtype = flat_type(name := statistic._column, schema)
                if not (dtype.is_numeric() or dtype == pl.Boolean):
                    raise InvalidType(
                        f"The {statistic._kind} of {name!r} needs numbers, not {dtype}. Turn it "
                        "into numbers with with_columns."
                    )
        return statistics

    def _check_columns(self, plan: Plan) -> None:
        names = [*self._by, *(name for name, _, _ in plan.columns())]
        if twice := [name for name, times in Counter(names).items() if times > 1 or "\0" in name]:
            raise InvalidValue(f"The answer's columns would clash: {listing(twice)}. Use .alias().")
        cells = len(names) + _CELLS_A_QUANTILE * sum(s._kind == "quantile" for s in plan.statistics)
        if self._groups is not None and self._groups.height * cells > _MOST_CELLS:
            raise InvalidValue(
                f"An answer can have at most {_MOST_CELLS:,} cells, and the search for a group's "
                f"quantile takes {_CELLS_A_QUANTILE}. Ask for fewer groups or statistics."
            )

    def _text(self, plan: Plan) -> str:
        """All that defines a release except its rows. Ledgers hold it, so it must never change."""
        source = self._source
        groups = None if self._groups is None else digest_rows(self._groups, self._by)
        return ".".join(
            [
                f"private({source.person!r}, {source.max_groups!r}, {source.max_rows!r})",
                *(step.text() for step in source.steps),
                f"group_by({list(self._by)}, {groups})",
                f"agg({', '.join(map(repr, plan.statistics))}, miss={plan.miss!r})",
            ]
        )

    def __repr__(self) -> str:
        source = self._source
        unit = "each row" if source.person is None else f"each person in {source.person!r}"
        shown = f"by {listing(self._by)}" if self._by else f"of {listing(source.schema)}"
        return f"<{type(self).__name__} {shown}, protecting {unit}>"
