"""The private rows, and the steps that a query takes on them."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.redaction import redact_errors
from tirai._dp.rowwise import Step, infer_schema, within
from tirai._dp.unit import BoundOrAuto, PrivacyUnit
from tirai._engine.ops import by_person
from tirai._engine.table import PartitionedTable
from tirai._io.redaction import before_the_charge
from tirai._io.source import Source
from tirai.accounting import Budget

# Sums in fixed point must stay within 64 bits.
_MOST_ROWS = 2**32 - 2
_BYTES_TO_COUNT_A_GROUP = 24
_POLARS_FAILED = (
    "Polars failed on an expression that tirai allows. The charge stands. Please report the "
    "expression."
)


@dataclass(frozen=True, repr=False, eq=False)
class PrivateRows:
    """`schema` is that after the `steps`. `days` are the ends of the budget's period."""

    table: Source
    budget: Budget
    unit: PrivacyUnit[BoundOrAuto]
    time: str | None
    days: tuple[dt.date, dt.date] | None
    schema: pl.Schema
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "PrivateRows":
        if (person := self.unit.person) in step.writes:
            raise InvalidValue(
                f"The column {person!r} says whose each row is, and cannot be overwritten."
            )
        made = infer_schema(step.apply, pl.Schema({name: self.schema[name] for name in step.reads}))
        schema = pl.Schema({**self.schema, **made})
        return replace(self, schema=schema, steps=(*self.steps, step))

    def read(self, wanted: Iterable[str], selecting: bool) -> PartitionedTable:
        """The period's rows, in the columns that it takes to make `wanted`, stored by person.

        The steps are not part of this plan. Polars would move a filter ahead of the caller's own
        expressions, and whether those fail would then depend on it.
        """
        person = self.unit.person
        needed = {*wanted, person, *(name for step in self.steps for name in step.reads)}
        table, every = self.table, list(self.table.schema)
        names = [name for name in every if name in needed] or every[:1]
        with before_the_charge():
            if self.time is None or self.days is None:
                parts = table.read(names)
            else:
                period = table.filter(within(self.time, table.schema[self.time], self.days))
                # Only the column itself shows a damaged page, for which Polars skips the filter.
                parts = period.read([*names, self.time]).columns(names)
            parts = parts.persist() if person is None else by_person(parts, person)
            if parts.height() > _MOST_ROWS:
                raise InvalidValue(f"A query takes at most {_MOST_ROWS:,} rows. Filter the frame.")
            if selecting:
                parts.require_room(_BYTES_TO_COUNT_A_GROUP)
        return parts

    def transform(self, data: PartitionedTable, wanted: Iterable[str]) -> PartitionedTable:
        names = [name for name in dict.fromkeys([*wanted, self.unit.person]) if name is not None]
        steps = [step.apply for step in self.steps]

        def transformed(part: pl.DataFrame) -> pl.DataFrame:
            plan = part.lazy()
            for step in steps:
                plan = step(plan)
            with redact_errors(_POLARS_FAILED, TiraiError):
                return plan.select(names or pl.nth(0)).collect(engine="in-memory")

        return data.map(transformed)

    def time_scope(self) -> str | None:
        """The time column and its zone, which together decide the period of a row."""
        if self.time is None:
            return None
        zone = getattr(self.table.schema[self.time], "time_zone", None)
        return f"{self.time} in {zone}" if zone else self.time
