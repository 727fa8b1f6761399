"""The way out for every anonymized table: what may leave, in which order, and in what buffers."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import require_column
from tirai._columns.frames import frame_from_series, select_columns
from tirai._columns.sanitize import sanitize
from tirai._columns.text import is_text
from tirai._dp.person_key import require_unit
from tirai._engine.ops import ROWS, count_by
from tirai._engine.table import InMemoryTable, PartitionedTable
from tirai._io.opening import as_source
from tirai._io.sink import Target
from tirai._io.source import Partitioned, Source
from tirai._io.unwritten import UNWRITTEN
from tirai.anonymity._criteria import Requirement
from tirai.anonymity._identifiers import Screen, are_answers, screen_labels
from tirai.anonymity._risk.measures import Risk
from tirai.anonymity._risk.sensitive import is_missing

Names = str | Iterable[str] | None
Table = pl.DataFrame | Source


@dataclass(frozen=True)
class Sharing:
    """The columns to leave out, the identifiers to let out, and whether rows are the unit."""

    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    unit: str | None = None

    @classmethod
    def of(cls, drop: Names, keep: Names, unit: str | None) -> "Sharing":
        sharing = cls(_names("drop", drop), _names("keep", keep), unit)
        if both := [name for name in sharing.drop if name in sharing.keep]:
            raise InvalidValue(f"Column {both[0]!r} is in drop and in keep. Name it in only one.")
        require_unit({}, None, unit)
        return sharing

    def require_columns(self, schema: pl.Schema) -> None:
        for name in (*self.drop, *self.keep):
            require_column(name, schema)

    def overruled_by(self, other: "Sharing") -> "Sharing":
        named = {*other.drop, *other.keep}
        return Sharing(
            (*(name for name in self.drop if name not in named), *other.drop),
            (*(name for name in self.keep if name not in named), *other.keep),
            other.unit or self.unit,
        )


@dataclass(frozen=True)
class Outlet:
    """Takes a relabelled table, and returns or writes it once its recount has confirmed it."""

    target: Target | None
    left_out: list[str] = field(default_factory=list)
    # The person column, if it is released.
    linked_by: str | None = None
    # The check of the parts that `admit` has not seen.
    screen: Screen | None = None
    # The columns whose labels are ranges, which a CSV spells so that they are no dates.
    banded: list[str] = field(default_factory=list)
    # The quasi-identifiers in which a value of k rows may be one person's.
    watched: list[str] = field(default_factory=list)

    def labelled(self, labels: Iterable[pl.Series], banded: list[str]) -> "Outlet":
        """Checks the distinct labels of each quasi-identifier, and notes which are ranges."""
        for each in labels:
            if each.name in self.watched and each.name not in banded:
                screen_labels(each)
        return replace(self, banded=banded)

    def account(self) -> tuple[list[str], str | None, dict[str, int], list[str]]:
        """The last fields of `Anonymized`, once the table has left."""
        escaped = dict(self.target.escaped) if self.target else {}
        return self.left_out, self.linked_by, escaped, self.banded

    def rereadable(self, table: Table) -> Table | None:
        """What `admit` gave, if it can be read again and its rows are numbered as the user's."""
        return None if self.target is UNWRITTEN else table

    def held(self, table: pl.DataFrame, labelled: Collection[str], dropped: bool) -> Any:
        """Takes a table that was recounted, and whether rows were `dropped` from it.

        The columns `labelled` hold no text but their own labels.
        """
        table = select_columns(table, self._leaving(table.schema))
        if self.target is not None:
            return self.target.write(
                InMemoryTable(table), table.schema, shuffle=True, labels=self.banded
            )
        if not (dropped or labelled or self.left_out):
            return table
        # Any column may share a buffer with one that was hidden.
        return frame_from_series(
            cells
            if cells.name in labelled
            else sanitize(frame_from_series([cells]), public_levels=not dropped).to_series()
            for cells in table
        )

    def parted(
        self,
        rows: PartitionedTable,
        schema: pl.Schema,
        dropped: bool,
        recount: Callable[[Table], Risk],
    ) -> tuple[Any, Risk]:
        rows = rows.map(self.screen) if self.screen else rows
        leaving = self._leaving(schema)
        if self.target is None:
            table = rows.collect()
            found = recount(table)
            return sanitize(select_columns(table, leaving), public_levels=not dropped), found
        if len(leaving) == len(schema):
            return self.target.write_checked(
                rows, schema, recount, shuffle=True, labels=self.banded
            )
        # The recount needs the person, who is not written.
        rows = rows.persist()
        found = recount(Source.of(rows, schema))
        return self.target.write(
            rows.columns(list(leaving)), leaving, shuffle=True, labels=self.banded
        ), found

    def _leaving(self, schema: pl.Schema) -> pl.Schema:
        return _without(schema, self.left_out)


def require_roles(
    table: Table, quasi: list[str], needs: Requirement, sharing: Sharing, target: Target | None
) -> None:
    """Refuses what can be refused without reading a row."""
    schema = table.schema
    needs.counted(quasi)
    for name in (*quasi, *needs.sensitive, *[needs.person] * (needs.person is not None)):
        require_column(name, schema)
    require_unit({}, needs.person, sharing.unit)
    if measured := [name for name in sharing.drop if name in (*quasi, *needs.sensitive)]:
        raise InvalidValue(
            f"Column {measured[0]!r} cannot be in drop and in quasi or sensitive. Name it in one."
        )
    if target is not None:
        rows = table.height if isinstance(table, pl.DataFrame) else 0
        leaving = _without(schema, sharing.drop)
        target.require_fit(leaving, quasi, rows - needs.most_dropped(rows))


def admit(
    table: Table, quasi: list[str], needs: Requirement, sharing: Sharing, target: Target | None
) -> tuple[Table, Outlet]:
    """Refuses a table, which has passed `require_roles`, if its release would expose its people.

    Gives the table without the columns that nothing needs, in a form that can be read again.
    """
    if target is UNWRITTEN:
        return table, Outlet(target)  # A policy has decided on every column, and has its own gate.
    schema, person = table.schema, needs.person
    left_out = [name for name in schema if name in sharing.drop]
    table = table if isinstance(table, pl.DataFrame) or table.rereads else _stored(table)
    source = as_source(table)
    require_unit(schema, person, sharing.unit, partial(_repeats, source))
    names = [name for name in schema if name not in (*quasi, *sharing.drop, *sharing.keep)]
    screen = Screen(names, names, needs.sensitive, person, target is not None).first(source)
    linked_by = None if person in left_out else person
    needed = _without(schema, [name for name in left_out if name != person])
    plain = [name for name in quasi if is_text(schema[name]) or schema[name].is_integer()]
    watched = [name for name in plain if person is None and name not in sharing.keep]
    return _narrowed(table, needed), Outlet(target, left_out, linked_by, screen, watched=watched)


def _names(what: str, given: Names) -> tuple[str, ...]:
    listed = (
        tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    )
    names = tuple(name for name in listed if isinstance(name, str))
    if given is not None and len(names) < len(listed):
        raise InvalidType(f"{what} takes the names of columns.")
    return tuple(dict.fromkeys(names))


def _without(schema: pl.Schema, names: Collection[str]) -> pl.Schema:
    return pl.Schema({name: dtype for name, dtype in schema.items() if name not in names})


def _stored(table: Source) -> Source:
    return Source.of(table.read().persist(), table.schema)


def _narrowed(table: Table, schema: pl.Schema) -> Table:
    if len(schema) == len(table.schema):
        return table
    if isinstance(table, pl.DataFrame):
        return select_columns(table, schema)
    if table.rereads:
        return Partitioned(schema, True, table.read)
    return Source.of(table.read(schema), schema)


def _repeats(table: Source, name: str) -> bool:
    """Whether a value is in several rows. A missing one is no one's, and nor is a yes or a no."""

    def of_part(part: pl.DataFrame) -> bool:
        keys = part["key"].filter(part[ROWS] > 1).head(999)
        return not (is_missing(keys) | are_answers(keys)).all()

    keys = table.read([name]).map(lambda part: part.to_series().to_frame("key"))
    return any(count_by(keys, ["key"]).each(of_part))
