"""The tables that a release hands over, and how those of real rows are made."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from tirai._columns.frames import frame_from_series, select_columns
from tirai._columns.sanitize import own_bytes, trim_levels
from tirai._engine.table import PartitionedTable
from tirai.identity import placeholders_of
from tirai.release._anonymity import Generalized
from tirai.release._columns import AS_WRITTEN
from tirai.release._grid import Grid, cellwise, looked_up
from tirai.release._numbering import coded
from tirai.release._policy import Statistic
from tirai.release._pseudonyms import Pseudonyms
from tirai.release._selection import Rows
from tirai.release._shuffle import plain, shuffled


@dataclass(frozen=True)
class _Table:
    """`parts` are on this machine, and the same on every pass."""

    name: str
    rows: Rows
    parts: PartitionedTable
    schema: pl.Schema
    height: int


@dataclass(frozen=True)
class Microdata(_Table):
    coarsened: Generalized | None
    # Whose each row is, or `None` where no class is counted or to count rows is to count people.
    people: PartitionedTable | None

    @property
    def unshuffled(self) -> Grid:
        """The released cells beside the rows of the source, but for any pseudonyms."""
        return self.rows.listed | self.coarsened.labels if self.coarsened else self.rows.listed

    @cached_property
    def repeats_people(self) -> bool:
        people = self.rows.repeated_person
        return people is not None and people.repeats(self.rows.kept)


class Provenance(NamedTuple):
    """The day of the run that drew a table's noise, and its sentences on who was included."""

    as_of: dt.date
    selection: list[str]


@dataclass(frozen=True)
class DpOutput(_Table):
    """A synthetic table or, with a `statistic`, its answers."""

    epsilon: float
    delta: float
    statistic: Statistic | None
    # Of the first run, where the ledger gave a stored answer again.
    repeats: Provenance | None = None
    # What the gate adds to its checks: sentences from noisy counts, and whether each passes.
    findings: tuple[tuple[str, bool], ...] = ()

    def head(self, names: list[str], most: int) -> pl.DataFrame:
        """Synthetic rows are drawn independently, so the first are a fair sample."""
        found = []
        for part in self.parts.columns(names):
            found.append(part.head(most))
            if (most := most - part.height) <= 0:
                break
        return pl.concat(found)


OutputTable = Microdata | DpOutput


class Shuffled:
    """The kept rows. Their place in an export would show when a person came, or their name."""

    def __init__(self, rows: Rows, coarsened: Generalized | None) -> None:
        table, grid = rows.table, rows.listed | coarsened.labels if coarsened else rows.listed
        self._rows, self._coarsened = rows, coarsened
        self._id, self._number = grid.spare("i"), grid.spare("n")
        for name in table.named("code"):
            grid |= coded(grid.select([name]))
        self._placeholders: dict[str, list[int]] = {}
        if table.named("shift") and table.person:
            grid |= rows.source.named({self._id: table.person})
            for name in table.named("shift"):
                dated = grid.select([name, self._id]).read()
                self._placeholders[name] = placeholders_of(dated, name, grid.schema[name], self._id)
        if table.named("quasi") and rows.repeated_person:
            grid |= rows.repeated_person.named(self._number)
        self._grid, numbers = grid, grid.numbers()
        self._parts = shuffled(numbers.read(rows.kept), table.named(*AS_WRITTEN))

    def product(self, pseudonyms: Pseudonyms) -> Microdata:
        rows, grid, person = self._rows, self._grid, self._id
        table, names, codes = rows.table, rows.listed.names, rows.table.named("code")
        placeholders = self._placeholders
        values = grid.values | {name: pseudonyms.codes(rows, grid, name) for name in codes}

        def finished(part: pl.DataFrame) -> pl.DataFrame:
            cells = looked_up(values, select_columns(part, names))
            # The codes would lie in their buffer in the order of the export.
            cells = frame_from_series(own_bytes(c) if c.name in codes else plain(c) for c in cells)
            whose = part.get_column(person, default=None)
            return pseudonyms.apply(table, cells, whose, placeholders)

        schema = finished(pl.DataFrame(schema=grid.numbers().schema)).schema
        people = self._parts.columns([self._number]) if self._number in grid.names else None
        parts, schema = trim_levels(cellwise(self._parts, finished), schema)
        return Microdata(rows.name, rows, parts, schema, rows.left, self._coarsened, people)
