"""Gives the columns that a differentially private release reads the types that its policy declares.

No type is guessed from a private cell. So which columns are text that is read as something else
depends on their types and the policy alone. A cell that is not of its type becomes null, or drops
its row, and no cell may raise an error. So the gate fails where a noisy count shows many of them.
"""

import datetime as dt
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tirai._base.arrays import Integers
from tirai._columns.declared_types import (
    FALSE_ALARM,
    as_declared,
    declared_type,
    may_be_thousands,
    unreadable_share,
)
from tirai._columns.frames import spare_name
from tirai._columns.text import is_text
from tirai._dp.contributions import bound_contributions
from tirai._dp.rowwise import within
from tirai._dp.share import BudgetShare
from tirai._dp.unit import PrivacyUnit
from tirai._engine.table import PartitionedTable
from tirai._io.options import Options
from tirai._io.source import Source
from tirai._relational.table import DROP_REASON, KEPT
from tirai.release._policy.columns import Column
from tirai.release._policy.model import Consent, Statistic, Table
from tirai.release._steps.dates import in_calendar, instants
from tirai.release._steps.rows import Rows

# A sentence for the gate, and whether it passes.
Finding = tuple[str, bool]


@dataclass(frozen=True)
class TextColumn:
    """The column `name` of the policy's `section`, which is at `where`. It is read as `dtype`."""

    where: str
    section: Table | Consent
    name: str
    dtype: pl.DataType
    # A cell such as 1.234 counts as unreadable if 1234 is at most this.
    doubtful_up_to: float = 0

    @property
    def label(self) -> str:
        return f"{self.where}: {self.name}"

    @property
    def reading(self) -> str:
        """All that the policy says of how to read it."""
        return f"{self.dtype} {self.section.read.model_dump_json(exclude_none=True)}"

    def flags(self, text: pl.Series, typed: pl.Series) -> pl.Series:
        """Whether each cell is unreadable, or null where it is null or blank."""
        text, missing = text.cast(pl.String), typed.is_null()
        if self.doubtful_up_to >= 1000:
            missing |= may_be_thousands(text, typed, self.doubtful_up_to)
        if not missing.any():
            return missing
        return missing.set(missing & text.str.strip_chars().eq("").fill_null(True), None)

    def finding(self, share: float | None) -> Finding:
        noun, hint = _wording(self.dtype)
        if share is None:
            text = f"A noisy count does not show many cells of {self.name!r} that are not {noun}."
            return text, True
        doubt = (
            ' That includes cells such as 1.234, which may mean 1234, until read has decimal = "." '
            'or decimal = ",", thousands = ".".'
        )
        return (
            f"By a noisy count, about {share:.0%} of the filled cells of {self.name!r} are not "
            f"{noun}. Say in {self.where} {hint}what means null, as read = "
            '{ null = "NA" }.' + doubt * (self.doubtful_up_to >= 1000),
            False,
        )


class Check(NamedTuple):
    """A `column` whose `TextColumn.flags` are the column `flag` of the stored `rows`.

    Each flag must depend on its own unit alone. With `outlasts`, a person may still have flags once
    their unit, which is their rows in one period, is removed.
    """

    column: TextColumn
    rows: PartitionedTable
    flag: str
    person: str | None
    outlasts: bool = False


def count_unreadable(checks: Sequence[Check], share: BudgetShare) -> dict[str, float | None]:
    """For each label, the noisy share of unreadable cells, or `None` unless it is clearly large.

    Each check is a histogram of two counts. A person counts in it once, with a random one of their
    cells, so its sensitivity is one whatever the bounds on their rows. One who outlasts their unit
    can move from one count to the other, which changes both.
    """
    noise = share.for_units(sum(1 + check.outlasts for check in checks))
    add_noise, margin = share.spend(noise), noise.threshold(Fraction(FALSE_ALARM))

    def measure(rows: PartitionedTable, flag: str, person: str | None) -> float | None:
        def counts() -> Integers:
            """The units whose cell is readable, and those whose cell is not."""
            filled = rows.columns([flag] if person is None else [flag, person])
            filled = filled.map(lambda part: part.filter(part[flag].is_not_null()))
            sample = bound_contributions(filled, PrivacyUnit(person, 1, 1), share.seeds)
            return sample.sum(lambda part: np.array([(~part[flag]).sum(), part[flag].sum()]))

        # If no cell is unreadable, no sample has one, and the other count is all but never needed.
        exact = counts() if rows.columns([flag]).sum(lambda part: part[flag].sum()) else None
        [unreadable] = add_noise(np.array([0]) if exact is None else exact[1:]).tolist()
        if unreadable < margin:
            return None
        [readable] = add_noise((counts() if exact is None else exact)[:1]).tolist()
        return unreadable_share(unreadable, readable, margin)

    return {column.label: measure(rows, flag, person) for column, rows, flag, person, _ in checks}


def findings_of(checks: Iterable[Check], shares: Mapping[str, float | None]) -> tuple[Finding, ...]:
    columns = (check.column for check in checks)
    return tuple(each.finding(shares[each.label]) for each in columns if each.label in shares)


def failed(findings: Iterable[Finding]) -> list[str]:
    return [sentence for sentence, passed in findings if not passed]


def _wording(dtype: pl.DataType) -> tuple[str, str]:
    """What the cells should be, and the option of reading that can make them so."""
    spelled = "how they are spelled, such as read = {{ {} }}, or "
    if dtype.is_numeric():
        noun = "whole numbers like 1234" if dtype.is_integer() else "numbers like 1234.5"
        return noun, spelled.format('thousands = "," } or read = { decimal = ","')
    if dtype in (pl.Date, pl.Datetime):
        return "dates like 2024-12-31", spelled.format('date_format = "%d/%m/%Y"')
    noun = "true or false" if dtype == pl.Boolean else "times like 23:59:00"
    return noun, "its categories as text, or "


def declared_types(table: Table) -> dict[str, Callable[[pl.Series], pl.Series]]:
    """What gives each released column its type. Text stays text unless the policy declares more."""
    return {name: partial(_as_declared, table.columns[name]) for name in table.released()}


def _as_declared(column: Column, cells: pl.Series) -> pl.Series:
    typed = as_declared(cells, column.declared_values(), bounds=not column.categories)
    return in_calendar(typed.cells)


class TypedTable:
    """What the products of one table read. `days` are the ends of the budget's period, if any.

    `declared` are the columns of text that are declared to be something else, and `dates` are those
    that date the rows for retention or for periods.
    """

    def __init__(self, rows: Rows, days: tuple[dt.date, dt.date] | None) -> None:
        self.rows, self._days, self._kept = rows, days, spare_name(rows.source, "kept")
        kept = KEPT.alias(self._kept)
        flags = rows.derive("dp", {DROP_REASON: DROP_REASON}, lambda part: part.select(kept))
        # All rows as they were read, and a column that marks those that are used.
        self.source = rows.as_source(rows.source | flags)
        table, schema, where = rows.table, self.source.schema, f"tables.{rows.name}"
        self.declared: dict[str, TextColumn] = {}
        for name in table.released():
            column, values = table.columns[name], table.columns[name].declared_values()
            if values and is_text(schema[name]) and not is_text(declared_type(values)):
                dtype = _as_declared(column, pl.Series(dtype=schema[name])).dtype
                bounded = dtype.is_float() and not column.categories
                is_doubtful = bounded and table.read_options().points_may_group
                most = max(map(abs, values)) if is_doubtful else 0
                self.declared[name] = TextColumn(where, table, name, dtype, most)
        dated = table.retention.column if table.retention else None, table.period_column
        self.dates = {
            name: TextColumn(where, table, name, pl.Date())
            for name in dated
            if name is not None and is_text(schema[name])
        }

    def kept_rows(self) -> Source:
        """The rows that are used, as they were read."""
        return self.source.filter(pl.col(self._kept))

    def declared_domains(self) -> dict[str, Any]:
        table = self.rows.table
        facts = {column: table.columns[column].declared_domain() for column in table.released()}
        return {column: fact for column, fact in facts.items() if fact is not None}

    def plain_options(self) -> Options:
        """The cells are in their plain spelling by now. Only what their points mean may be open."""
        options = self.rows.table.read_options()
        decimal = options.decimal if options.points_may_group else "."
        return Options(separator=";" if options.separator == ";" else None, decimal=decimal)

    def for_synthesis(self, keys: Sequence[str] = ()) -> Source:
        """The kept rows. The fit itself reads declared text, and counts its unreadable cells."""
        table, source, kept = self.rows.table, self.source, self._kept
        types = declared_types(table)
        as_read = [table.person, *keys, *(n for n in self.declared if source.schema[n] != pl.Enum)]
        names = [name for name in dict.fromkeys([*types, table.person, *keys]) if name is not None]

        def typed(part: pl.DataFrame) -> pl.DataFrame:
            part = part.filter(part[kept])
            return pl.DataFrame({n: part[n] if n in as_read else types[n](part[n]) for n in names})

        schema = typed(pl.DataFrame(schema=source.schema)).schema
        return Source.of(source.read([*names, kept]).map(typed), schema)

    @cached_property
    def for_statistics(self) -> Source:
        """The kept rows, with the person and the period that queries go by."""
        kept, (rows, schema) = self._kept, self._stored
        flags = set(map(self._flag, self.source.schema))
        names = [name for name in schema if name not in flags]
        rows = rows.columns(names).map(lambda part: part.filter(part[kept]))
        return Source.of(rows, pl.Schema({name: schema[name] for name in names}))

    def checks_of(self, statistic: Statistic, dates: Sequence[Check]) -> list[Check]:
        """Of the text that it groups by or measures, and the `dates` that decide on its rows."""
        names = [*statistic.group_by, *(name for _, name in statistic.measured())]
        own = [self._check(self.declared[name]) for name in names if name in self.declared]
        return list({check.column.label: check for check in [*own, *dates]}.values())

    def date_checks(self) -> list[Check]:
        return [self._check(column) for column in self.dates.values()]

    def _check(self, column: TextColumn) -> Check:
        table = self.rows.table
        outlasts = bool(self._days and table.person) and column.name == table.period_column
        return Check(column, self._stored[0], self._flag(column.name), table.person, outlasts)

    def _flag(self, name: str) -> str:
        return spare_name(self.source.schema) + name

    @cached_property
    def _stored(self) -> tuple[PartitionedTable, pl.Schema]:
        """All rows: the typed columns that statistics read, and the flags of unreadable cells.

        Dates are checked in dropped rows too. No row of another period is checked: that period's
        budget does not pay for this run. A row that is in no period is checked in each.
        """
        table, source, kept = self.rows.table, self.source, self._kept
        types = declared_types(table) if table.statistics else {}
        declared = {name: self.declared[name] for name in types if name in self.declared}
        dates, days, period = self.dates, self._days, table.period_column
        as_read = [kept] if table.person is None else [kept, table.person]
        flag = {name: self._flag(name) for name in declared | dates}

        def typed(part: pl.DataFrame) -> pl.DataFrame:
            cells = {name: change(part[name]) for name, change in types.items()}
            times = {name: instants(part[name]) for name in {*dates, period} if name is not None}
            inside = pl.repeat(True, part.height, eager=True)
            if period is not None and days is not None:
                in_period = within(pl.col("time"), times[period].dtype, days)
                inside = times[period].to_frame("time").select(in_period).to_series()
            for name, column in (declared | dates).items():
                if name not in dates:
                    found, counted = cells[name], inside.fill_null(False) & part[kept]
                else:
                    found, counted = times[name], inside.fill_null(name == period)
                flags = column.flags(part[name], found)
                cells[flag[name]] = flags if counted.all() else flags.set(~counted, None)
            cells |= {name: part[name] for name in as_read}
            return pl.DataFrame(cells | ({} if period is None else {period: times[period]}))

        schema = typed(pl.DataFrame(schema=source.schema)).schema
        names = [*types, *dates, *as_read, *table.given("period_column").values()]
        return source.read(names).map(typed).persist(), schema


def consent_check(consent: Consent, records: Source) -> Check:
    """A grant with an unreadable time counts for nothing, so the time of each record is checked."""
    person, time = consent.person_column, consent.time_column
    column, flag = TextColumn("consent", consent, time, pl.Date()), spare_name([person])

    def flagged(part: pl.DataFrame) -> pl.DataFrame:
        flags = column.flags(part[time], instants(part[time]))
        return pl.DataFrame({flag: flags, person: part[person]})

    return Check(column, records.read([person, time]).map(flagged).persist(), flag, person)
