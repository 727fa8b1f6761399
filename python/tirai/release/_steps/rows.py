"""A table of the policy, as the release works on it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.wording import how_many
from tirai._columns.frames import spare_name
from tirai._engine.table import PartitionedTable
from tirai._io.source import Origin
from tirai._relational import table as relational
from tirai._relational.table import PERSON, REASONS, Columns
from tirai.release._policy.model import Table


class Rows(relational.Table):
    """`source` has at least the columns that the release reads, and is never changed."""

    def __init__(self, name: str, table: Table, columns: list[str], parts: PartitionedTable):
        super().__init__(name, parts, table.person)
        self.table = table
        # The names of all its columns, and what each holds, as far as a scan and the policy tell.
        self.columns = columns
        self.kinds: dict[str, str] = {}
        # In a private release, how it was read, and which columns the options have rewritten.
        self.origin = Origin()
        # Whether its file has no types.
        self.from_text = False
        # The listed columns, after the changes that depend on nothing but the cell.
        self.listed: dict[str, str] = {}

    def describe_losses(self) -> str:
        reasons = [f"{count:,} {REASONS[reason]}" for reason, count in self.dropped.items()]
        return "; ".join([f"it had {how_many(self.height, 'row')}", *reasons])

    @property
    def repeated_person(self) -> str | None:
        """The stored name of the person, or `None` where to count rows is to count people."""
        if not (self.table.person and self.person) or self.is_unique(self.person):
            return None
        return PERSON if self.is_linked else self.person

    def with_person(self, columns: Columns) -> tuple[Columns, str | None]:
        """Adds the `repeated_person`, if there is one, and gives the name that it has there."""
        if self.repeated_person is None:
            return columns, None
        name = spare_name(columns, "person")
        return {**columns, name: self.repeated_person}, name


def referred_keys(name: str, tables: Iterable[Table]) -> list[str]:
    """The columns of the table `name` that a foreign key refers to."""
    return [key for table in tables for _, parent, key in table.references() if parent == name]


def as_spelled(table: Table, sample: pl.DataFrame) -> pl.DataFrame:
    """For judging what columns hold: with the dates that the options of reading describe."""
    reader = replace(table.read_options(), decimal=None, thousands=None)
    for name in sample.columns if reader.date_format else ():
        # The release does not use this column as dates, so a doubt about them must not stop it.
        with suppress(InvalidValue):
            sample = reader.normalized(sample, [name])
    return sample
