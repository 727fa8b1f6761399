"""Which rows of each table are still in the release, and why the others are not."""

import datetime as dt
import operator
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
import polars as pl

from tirai._base.errors import InvalidValue
from tirai.release._dates import instants, readable_instants
from tirai.release._grid import Grid, Mask
from tirai.release._numbering import KEY, Numbered, coded, numbered
from tirai.release._policy import Retention, Table

REASONS = {
    "undated": "without a date for retention",
    "retention": "past the retention period",
    "nobody": "without a person",
    "consent": "without consent",
    "orphan": "referring to a row that does not exist",
    "control": "held out as a control group for the attacks",
    "suppressed": "too rare to hide in a class",
    "linked": "following a person or row dropped from another table",
}


@dataclass
class Rows:
    """A source table, which is never changed, and the rows of it that are kept so far."""

    name: str
    table: Table
    # The names of all its columns. `source` has at least those that the release reads.
    columns: list[str]
    source: Grid
    # The listed columns, row for row, after the changes that depend on nothing but the cell.
    listed: Grid
    # What each column of the source holds, as far as a scan and the policy can tell.
    kinds: dict[str, str]
    kept: Mask
    removed: Counter[str] = field(default_factory=Counter)
    # A number for each row's person that is the same in every table, if any are linked.
    people: Numbered | None = None

    @property
    def left(self) -> int:
        return int(np.count_nonzero(self.kept))

    def keep(self, mask: Mask, reason: str) -> int:
        """Drops the rows outside `mask`, and returns how many of them were still there."""
        before = self.left
        self.kept &= mask
        self.removed[reason] += (dropped := before - self.left)
        return dropped

    def losses(self) -> str:
        reasons = [f"{count:,} {REASONS[reason]}" for reason, count in (+self.removed).items()]
        return "; ".join([f"it had {len(self.kept):,} rows", *reasons])

    @cached_property
    def repeated_person(self) -> Numbered | None:
        """A number for each row's person, or `None` where to count rows is to count people."""
        if self.table.person is None:
            return None
        found = self.people or numbered([self.source.named({KEY: self.table.person})])[0]
        return found if found.repeats() else None

    @cached_property
    def quasi(self) -> Grid:
        """The listed quasi-identifiers, as positions among their values."""
        names = self.table.named("quasi")
        return reduce(operator.or_, (coded(self.listed.select([name])) for name in names))


def as_spelled(table: Table, sample: pl.DataFrame) -> pl.DataFrame:
    """For judging what columns hold: with the dates that the options of reading describe."""
    reader = replace(table.reader(), decimal=None, thousands=None)
    for name in sample.columns if reader.date_format else ():
        # The release does not use this column as dates, so a doubt about them must not stop it.
        with suppress(InvalidValue):
            sample = reader.respelled(sample, [name])
    return sample


def apply_retention(rows: Rows, retention: Retention, today: dt.date, private: bool) -> None:
    """A row without a date cannot be shown to be within the period, so it goes too."""
    read, first = instants if private else readable_instants, retention.first_day(today)

    def judged(part: pl.DataFrame) -> pl.DataFrame:
        return (read(part.to_series()).dt.date() >= first).to_frame("recent")

    recent = rows.source.select([retention.column]).mapped(judged, keep=True)
    rows.keep(recent.mask(lambda part: part["recent"].is_not_null()), "undated")
    rows.keep(recent.mask(lambda part: part["recent"]), "retention")
