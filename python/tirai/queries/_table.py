"""A table that can be transformed freely, and read only through noise."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._dp import rowwise
from tirai._dp.rowwise import flat_type
from tirai._dp.unit import BoundOrAuto, check_grouped_unit
from tirai._io.frames import Frame
from tirai._io.opening import collect, open_table
from tirai._io.redaction import before_the_charge
from tirai.accounting import Budget, check_budget, period_ends
from tirai.queries._keys import PublicKeys, public_keys
from tirai.queries._private_rows import PrivateRows
from tirai.queries._query import PrivateGroups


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

    - `frame`: a table, or the path of one. The columns of a file without types, such as a CSV, are
      text until `with_columns` casts them: no type is guessed from private cells.
    - `person`: protect all rows that share this column, and not just one row. Rows where it is
      null are dropped.
    - `unit`: "row" protects single rows although a column is named like a person's key, such as
      `patient_id`. Such a frame is refused without this or `person`.
    - `max_groups`, `max_rows`: each query uses a random sample of a person's groups, and of their
      rows in each. "auto" estimates a bound with a tenth of the query's epsilon.
    - `time`: on `budget.on(day)`, the date or time column that says which period a row is in.
    """
    if check_budget(budget) is None:
        raise InvalidType("private needs a tirai.Budget to charge.")
    with before_the_charge():
        # Expressions are checked against these types, whatever is later done to `frame` in place.
        table = open_table(frame, private=True)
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
        """Keeps the rows where all conditions hold. Each must look at one row at a time."""
        return self._then(rowwise.filtering(conditions, equal, self.schema))

    def with_columns(
        self, *columns: pl.Expr | Iterable[pl.Expr], **named: object
    ) -> "PrivateTable":
        """Adds or replaces columns, but not the person's. Each must look at one row at a time."""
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
        """Joins a public table with unique keys. `how` is "inner", "left", "semi" or "anti"."""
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
        """One answer for each group.

        `keys` lists public groups: a table or its path, a list for one column, or a dict of each
        column's values, which are combined. Each gets an answer, and other rows are dropped. Enums
        and Booleans give their own. Without keys, groups of many units are selected, with a delta.
        """
        names = rowwise.flat(by)
        dtypes = dict(zip(names, [flat_type(name, self.schema) for name in names], strict=True))
        if not names or len(dtypes) < len(names):
            raise InvalidValue("group_by takes one or more distinct column names.")
        with before_the_charge():
            return PrivateGroups(self._source, tuple(names), public_keys(keys, dtypes))

    def _then(self, step: rowwise.Step) -> "PrivateTable":
        return replace(self, _source=self._source.then(step))
