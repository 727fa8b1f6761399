"""Finds the text that a differentially private release reads as numbers or dates.

A cell that cannot be read so becomes null, or drops its row, and no cell may raise an error. So
such cells are counted with noise, and the gate fails where they are many. Which columns are
counted depends on their types and the policy alone.
"""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from tirai._columns.declared_types import declared_type, may_be_thousands, points_may_group
from tirai._columns.text import is_text
from tirai._dp.rowwise import within
from tirai.queries import FLAG, PERSON, Check
from tirai.release._dates import instants
from tirai.release._grid import Grid, Mask
from tirai.release._policy import Consent, Source, Statistic
from tirai.release._private._typed import declared_values
from tirai.release._selection import Rows

Finding = tuple[str, bool]
# A period's first day, and the first day after it.
Days = tuple[dt.date, dt.date]

_TEXT, _TYPED = "text", "typed"


@dataclass(frozen=True)
class TextColumn:
    """The column `name` of the policy's section `where`, which is read as `dtype`."""

    where: str
    source: Source
    name: str
    dtype: pl.DataType
    # Its `_TEXT`, its `PERSON` if rows have one, and its `_TYPED` cells, or else they are dates.
    cells: Grid
    counted: Mask | None = None
    # Whether it dates the rows for a ledger's periods. Rows without a date are counted in each.
    dates_periods: bool = False
    # A cell such as 1.234 counts as unreadable if 1234 is at most this.
    doubtful_up_to: float = 0

    @property
    def label(self) -> str:
        return f"{self.where}: {self.name}"

    @property
    def reading(self) -> str:
        """All that the policy says of how to read it."""
        return f"{self.dtype} {self.source.read.model_dump_json(exclude_none=True)}"

    @cached_property
    def check(self) -> Check:
        flags = self.cells.read(self.counted).map(partial(_flags, self.doubtful_up_to))
        by_person = PERSON in self.cells.names
        return Check(self.label, flags, by_person, outlasts=by_person and self.dates_periods)

    def finding(self, share: float | None) -> Finding:
        noun, cure = _wording(self.dtype)
        if share is None:
            return (
                f"A noisy count does not show many cells of {self.name!r} that are not {noun}.",
                True,
            )
        doubt = (
            ' That includes cells such as 1.234, which may mean 1234, until read has decimal = "." '
            'or decimal = ",", thousands = ".".'
        )
        return (
            f"By a noisy count, about {share:.0%} of the filled cells of {self.name!r} are not "
            f"{noun}. Say in {self.where} {cure}what means null, as read = "
            '{ null = "NA" }.' + doubt * (self.doubtful_up_to >= 1000),
            False,
        )


@dataclass(frozen=True)
class Texts:
    """The text columns of a release. `consent` has the records, if their times are text."""

    tables: Mapping[str, Rows]
    consent: tuple[Consent, Grid] | None
    days: Days | None

    def of_statistic(self, rows: Rows, statistic: Statistic) -> list[TextColumn]:
        """Those that it groups by or measures, and the dates that decide which rows it gets."""
        names = dict.fromkeys([*statistic.group_by, *(name for _, name in statistic.measured())])
        found = [column for name in names if (column := self.declared(rows, name))]
        return list({column.label: column for column in [*found, *self.dates]}.values())

    def declared(self, rows: Rows, name: str) -> TextColumn | None:
        """`None` unless the column is text that is declared to be something else."""
        values = declared_values(rows.table.columns[name])
        if not values or is_text(declared_type(values)) or not is_text(rows.source.schema[name]):
            return None
        cells = _cells(rows, name) | rows.listed.named({_TYPED: name})
        counted = rows.kept if self._period is None else rows.kept & self._period[1]
        table, dtype = rows.table, rows.listed.schema[name]
        bounded = dtype.is_float() and not table.columns[name].categories
        most = max(map(abs, values)) if bounded and points_may_group(table.reader()) else 0
        where = f"tables.{rows.name}"
        return TextColumn(where, table, name, dtype, cells, counted, doubtful_up_to=most)

    @cached_property
    def dates(self) -> list[TextColumn]:
        """Those of consent, retention and periods. They are counted in dropped rows too."""
        found = [column for rows in self.tables.values() for column in self._dates_of(rows)]
        if self.consent:
            consent, records = self.consent
            cells = records.named({PERSON: consent.person_column, _TEXT: consent.time_column})
            found.append(TextColumn("consent", consent, consent.time_column, pl.Date(), cells))
        return found

    def _dates_of(self, rows: Rows) -> Iterator[TextColumn]:
        """No row of another period is counted: that period's budget does not pay for this run."""
        table, where = rows.table, f"tables.{rows.name}"
        dated = table.retention.column if table.retention else None
        for name in dict.fromkeys([dated, table.period_column]):
            if name is None or not is_text(rows.source.schema[name]):
                continue
            cells, counted, dates_periods = _cells(rows, name), None, False
            if self._period is not None:
                times, counted, undated = self._period
                if dates_periods := name == table.period_column:
                    cells, counted = cells | times, counted | undated
            yield TextColumn(where, table, name, pl.Date(), cells, counted, dates_periods)

    @cached_property
    def period_times(self) -> Grid | None:
        """The `period_column` as instants. A policy with one has a single table."""
        rows = next(iter(self.tables.values()))
        if not (name := rows.table.period_column):
            return None
        return rows.source.select([name]).mapped(
            lambda part: instants(part.to_series()).to_frame(name), keep=True
        )

    @cached_property
    def _period(self) -> tuple[Grid, Mask, Mask] | None:
        """Those times, the rows that are in the budget's period, and the rows that are in none."""
        if self.period_times is None or self.days is None:
            return None
        times = self.period_times.named({_TYPED: self.period_times.names[0]})
        inside = within(_TYPED, times.schema[_TYPED], self.days)
        return (
            times,
            times.mask(lambda part: part.select(inside).to_series()),
            times.mask(lambda part: part[_TYPED].is_null()),
        )


def failed(findings: Iterable[Finding]) -> list[str]:
    return [sentence for sentence, passed in findings if not passed]


def _cells(rows: Rows, name: str) -> Grid:
    return rows.source.named({_TEXT: name} | ({PERSON: who} if (who := rows.table.person) else {}))


def _flags(doubtful_up_to: float, part: pl.DataFrame) -> pl.DataFrame:
    """A row for each cell that is neither null nor blank."""
    text = part[_TEXT].cast(pl.String)
    missing = (part[_TYPED] if _TYPED in part.columns else instants(text)).is_null()
    if doubtful_up_to >= 1000:
        missing |= may_be_thousands(text, part[_TYPED], doubtful_up_to)
    flags = part.drop(_TEXT, _TYPED, strict=False).hstack([missing.alias(FLAG)])
    if not missing.any():
        return flags
    return flags.filter(~missing | text.str.strip_chars().ne("").fill_null(False))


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
