"""The tables that a release hands over, and how those of real rows are made."""

import datetime as dt
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from tirai._columns.frames import frame_from_series, select_columns, spare_name
from tirai._columns.sanitize import compact
from tirai._engine.joins import left_join
from tirai._engine.narrow import widen
from tirai._engine.ops import count_by, map_cells
from tirai._engine.table import PartitionedTable
from tirai._io.formats.registry import trim_levels
from tirai._relational.table import KEPT, Columns, pick
from tirai.identity import placeholders_of
from tirai.release._policy.columns import AS_WRITTEN
from tirai.release._policy.model import Statistic
from tirai.release._steps.anonymize import Generalized
from tirai.release._steps.pseudonymize import Pseudonyms
from tirai.release._steps.rows import Rows


@dataclass(frozen=True)
class _Table:
    """`parts` are on this machine, and the same on every pass.

    They may have narrower types than `schema`, and their buffers may hold other rows' cells.
    """

    name: str
    rows: Rows
    parts: PartitionedTable
    schema: pl.Schema
    height: int

    def collect(self) -> pl.DataFrame:
        """The table in its own types, and in buffers that hold nothing but its cells."""
        return compact(widen(self.parts.collect(), self.schema))


@dataclass(frozen=True)
class Microdata(_Table):
    generalized: Generalized | None
    # Whose each row is, or `None` where no class is counted or to count rows is to count people.
    people: PartitionedTable | None

    @property
    def columns(self) -> Columns:
        """Where `rows` stores the released cells, but for any pseudonyms."""
        return _released(self.rows, self.generalized)

    @cached_property
    def repeats_people(self) -> bool:
        person = self.rows.repeated_person
        return person is not None and self.rows.count_distinct(person, KEPT) < self.height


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
    # The linked tables, this among them, that share its epsilon and delta.
    together: tuple[str, ...] = ()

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

    def __init__(self, rows: Rows, generalized: Generalized | None) -> None:
        table, columns = rows.table, _released(rows, generalized)
        self._rows, self._coarsened, self._id = rows, generalized, spare_name(columns, "id")
        # Until the vault is asked, a column of codes has each row's position among its IDs.
        self._ids: dict[str, pl.Series] = {}
        for name in table.named("code"):
            self._ids[name], columns[name] = _index_ids(rows, name)
        self._placeholders: dict[str, list[int]] = {}
        if table.named("shift") and table.person:
            columns[self._id] = rows.source[table.person]
            for name in table.named("shift"):
                dated = rows.read(pick(columns, [name, self._id]))
                dtype = rows.schema[columns[name]]
                self._placeholders[name] = placeholders_of(dated, name, dtype, self._id)
        is_counted = table.named("quasi")
        wanted, self._person = rows.with_person(columns) if is_counted else (columns, None)
        self._schema = rows.schema_of(wanted)
        self._parts = rows.kept_in_random_order(wanted)

    def product(self, pseudonyms: Pseudonyms) -> Microdata:
        rows, person, placeholders = self._rows, self._id, self._placeholders
        table, names, as_written = rows.table, list(rows.listed), rows.table.named(*AS_WRITTEN)
        codes = {name: pseudonyms.codes(table, ids) for name, ids in self._ids.items()}

        def show(cells: pl.Series) -> pl.Series:
            if cells.name in codes:
                return codes[cells.name].gather(cells)
            return cells if cells.name in as_written else without_dictionary(cells)

        def declared(cells: pl.Series) -> pl.DataType:
            stored, dtype = rows.listed[cells.name], without_dictionary(cells).dtype
            return rows.wide.get(stored, dtype) if dtype == rows.schema[stored] else dtype

        def finish(part: pl.DataFrame) -> pl.DataFrame:
            cells = frame_from_series(map(show, select_columns(part, names)))
            whose = part.get_column(person, default=None)
            return pseudonyms.apply(table, cells, whose, placeholders)

        schema = pl.Schema({s.name: declared(s) for s in finish(pl.DataFrame(schema=self._schema))})
        people = None if self._person is None else self._parts.columns([self._person])
        parts, schema = trim_levels(map_cells(self._parts, finish), schema)
        return Microdata(rows.name, rows, parts, schema, rows.kept_count, self._coarsened, people)


def _released(rows: Rows, generalized: Generalized | None) -> dict[str, str]:
    return rows.listed | (generalized.labels if generalized else {})


def _index_ids(rows: Rows, name: str) -> tuple[pl.Series, str]:
    """The distinct IDs of the kept rows, and the stored name of each row's position among them."""
    column = {"id": rows.listed[name]}
    ids = count_by(rows.read(column, KEPT), ["id"]).columns(["id"]).with_row_index("at")
    positions = rows.add(f"code:{name}", left_join(rows.read(column), ids, ["id"]).columns(["at"]))
    return ids.collect()["id"].alias(name), positions["at"]


def without_dictionary(cells: pl.Series) -> pl.Series:
    """The dictionary of a Categorical holds the values of other rows too."""
    return cells.cast(pl.String) if isinstance(cells.dtype, pl.Categorical) else cells
