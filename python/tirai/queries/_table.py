"""A table that can be transformed freely and read only through noise, and its queries' checks."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_confidence, check_int, check_positive, listing
from tirai._dp import rowwise
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.rowwise import flat, flat_type
from tirai._dp.unit import BoundOrAuto, check_grouped_unit
from tirai._io.frames import Frame
from tirai._io.opening import collect, open_table
from tirai._io.redaction import before_the_charge
from tirai.accounting import Budget, check_budget, period_ends
from tirai.queries._accuracy import accuracy
from tirai.queries._answer import QueryAnswer
from tirai.queries._execute import execute
from tirai.queries._keys import PublicKeys, public_keys
from tirai.queries._plan import Check, Plan
from tirai.queries._private_rows import PrivateRows
from tirai.queries._statistics import Statistic

_MOST_STATISTICS, _MOST_CELLS, _MOST_NOISE = 200, 100_000_000, 10**15
_CELLS_A_QUANTILE = 50


@dataclass(frozen=True, repr=False, eq=False)
class PrivateGroups:
    """The groups of a private table, as its `group_by` gives them."""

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

        Args:
            *statistics: Such as `tirai.count()` and `tirai.mean("cost", bounds=(0, 100))`.
            epsilon: The privacy loss of all the statistics together.
            delta: By default 1e-9 where groups are selected, and otherwise 0.
            confidence: The confidence of each interval. It covers the noise, and not what was cut
                by contribution bounds or by clamping values to their bounds.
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


def private(
    frame: Frame,
    budget: Budget,
    *,
    person: str | None = None,
    unit: Literal["row"] | None = None,
    max_groups: BoundOrAuto | None = None,
    max_rows: BoundOrAuto | None = None,
    time: str | None = None,
) -> "PrivateTable":
    """A view of `frame` whose only answers are differentially private, and charged to `budget`.

    Args:
        frame: A table, or the path of one. The columns of a file without types, such as a CSV, are
            text until `with_columns` casts them: no type is guessed from private cells.
        budget: The budget that pays for every answer.
        person: Protect all rows that share this column, and not just one row. Rows where it is null
            are dropped.
        unit: "row" protects single rows although a column is named like a person's key, such as
            `patient_id`. Such a frame is refused without this or `person`.
        max_groups: The most groups that one person counts in, which only a query by group needs.
            "auto" estimates it with a tenth of the query's epsilon.
        max_rows: The most rows of one person that count in a group, or "auto". It goes with
            `person`. Groups and rows beyond these bounds are left out at random.
        time: On `budget.on(day)`, the date or time column that says which period a row is in.

    Returns:
        A table that can be filtered and grouped, and read only through `agg`.

    Raises:
        InvalidValue: The unit is unclear, a column is missing or the table cannot be read.

    Examples:
        >>> visits = pl.DataFrame({"patient": np.arange(3000) % 1000})
        >>> table = tirai.private(visits, tirai.Budget(1), person="patient", max_rows=3)
        >>> answer = table.agg(tirai.count(), epsilon=1)
        >>> round(answer["count"].item(), -3), answer.guarantee.unit
        (3000, 'person')
    """
    if check_budget(budget) is None:
        raise InvalidType("private needs a tirai.Budget to charge.")
    with before_the_charge():
        # Expressions are checked against these types, whatever is later done to `frame` in place.
        table = open_table(frame, private=True, asked=[person, time])
        # Public values are added to a Categorical's dictionary. A small one could overflow, or not.
        if small := [name for name, dtype in table.schema.items() if _is_small(dtype)]:
            table = table.with_columns([pl.selectors.by_name(small).cast(pl.String)])
        schema = table.schema
    if not schema:
        raise InvalidValue("The frame has no columns.")
    protected = check_grouped_unit(schema, person, max_groups, max_rows, unit)
    days = _period(budget, time, schema)
    with before_the_charge():
        # No query reads objects. They cannot be stored, and the size decides whether a table is.
        if objects := [name for name, dtype in schema.items() if dtype == pl.Object]:
            table = table.with_columns([pl.lit(None).alias(name) for name in objects])
        if table.origin.private:
            # Not the person's column, in which that could make one person of two.
            table = table.normalized(name for name in schema if name != person)
        # This comes last, so that a refused call leaves a stream unread.
        table = table.persist()
    return PrivateTable(PrivateRows(table, budget, protected, time, days, schema), (), None)


def _is_small(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical) and dtype.categories.physical() != pl.UInt32


def _period(budget: Budget, time: str | None, schema: pl.Schema) -> tuple[dt.date, dt.date] | None:
    days = period_ends(budget)
    if days is None and time is not None:
        raise InvalidValue("time= needs a budget with periods: Budget(..., period='day').on(day).")
    if days is not None and time is None:
        raise InvalidValue(
            f"This budget is for one {budget.period}. Give time=, the column that dates each row."
        )
    if time is not None and (dtype := flat_type(time, schema)) not in (pl.Date, pl.Datetime):
        raise InvalidType(f"time= takes a Date or Datetime column, and {time!r} is {dtype}.")
    return days


class PrivateTable(PrivateGroups):
    """What `tirai.private` returns. Its `agg` and `accuracy` take all rows as one group."""

    @property
    def schema(self) -> pl.Schema:
        """Names and types are public."""
        return pl.Schema(self._source.schema)

    def filter(self, *conditions: pl.Expr | Iterable[pl.Expr], **equal: object) -> "PrivateTable":
        """Keeps the rows where all conditions hold. Each must look at one row at a time.

        Args:
            *conditions: Boolean expressions.
            **equal: Columns, and the values that they must have.

        Returns:
            A new private table. Nothing is read or spent.

        Raises:
            InvalidValue: An expression could fail on a private value, or looks at other rows.
        """
        return self._then(rowwise.filtering(conditions, equal, self.schema))

    def with_columns(
        self, *columns: pl.Expr | Iterable[pl.Expr], **named: object
    ) -> "PrivateTable":
        """Adds or replaces columns, but not the person's. Each must look at one row at a time.

        Args:
            *columns: Expressions, each of which gives the column of its name.
            **named: Expressions or constants, under the names of their keywords.

        Returns:
            A new private table. Nothing is read or spent.

        Raises:
            InvalidValue: An expression could fail on a private value, or looks at other rows.
        """
        return self._then(rowwise.computing(columns, named, self.schema))

    def join(
        self,
        public: Frame,
        on: str | Sequence[str] | None = None,
        how: str = "inner",
        *,
        left_on: str | Sequence[str] | None = None,
        right_on: str | Sequence[str] | None = None,
    ) -> "PrivateTable":
        """Joins a public table whose keys are unique.

        Args:
            public: A table that needs no protection, or its path.
            on: The key columns, if they have the same names in both tables.
            how: "inner", "left", "semi" or "anti".
            left_on: The key columns of the private table.
            right_on: Those of the public table.

        Returns:
            A new private table. Nothing is spent.

        Raises:
            InvalidValue: A key is missing, or repeats in the public table.
        """
        if isinstance(public, PrivateGroups):
            raise InvalidType("Only a public table can be joined. Join private ones beforehand.")
        if on is not None and (left_on is not None or right_on is not None):
            raise InvalidValue("join takes on=, or left_on= and right_on=, but not both.")
        left, right = (rowwise.flat([on if own is None else own]) for own in (left_on, right_on))
        if any(name is None for name in left + right):
            raise InvalidValue("join needs on=, or both left_on= and right_on=.")
        for name in left:
            flat_type(name, self.schema)
        with before_the_charge():
            return self._then(rowwise.joining(collect(public), left, right, how, self.schema))

    def group_by(self, *by: str | Sequence[str], keys: PublicKeys | None = None) -> PrivateGroups:
        """Divides the rows into groups, each of which gets its own answer.

        Args:
            *by: The names of the columns to group by.
            keys: The public groups: a table or its path, a list for one column, or a dict of each
                column's values, which are combined. Each gets an answer, and other rows are
                dropped. Enums and Booleans give their own. Without keys, the groups of many units
                are selected, which needs a delta.

        Returns:
            The groups, whose `agg` gives the answers.

        Raises:
            InvalidValue: A column is missing, or the table has a `person` and no `max_groups`.
        """
        names = rowwise.flat(by)
        dtypes = dict(zip(names, [flat_type(name, self.schema) for name in names], strict=True))
        if not names or len(dtypes) < len(names):
            raise InvalidValue("group_by takes one or more distinct column names.")
        if not self._source.unit.allows_groups:
            raise InvalidValue(
                "A query by group needs tirai.private(..., max_groups=): how many groups one "
                'person may count in. Give a number, or "auto". Noise grows with it.'
            )
        with before_the_charge():
            return PrivateGroups(self._source, tuple(names), public_keys(keys, dtypes))

    def _then(self, step: rowwise.Step) -> "PrivateTable":
        return replace(self, _source=self._source.then(step))
