"""The steps that every anonymized table takes: check, solve, relabel, recount, and leave."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import require_column
from tirai._columns.frames import frame_from_series, require_flat, spare_name
from tirai._columns.sanitize import sanitize
from tirai._columns.text import is_text
from tirai._dp.person_key import person_keys, require_unit
from tirai._engine.ops import ROWS, count_by
from tirai._engine.table import PartitionedTable
from tirai._io.narrow import stored_narrow
from tirai._io.opening import open_table
from tirai._io.settling import refuse_strays
from tirai._io.sink import Sink
from tirai._io.source import Source, require_unchanged
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.encoded import naming_the_row
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._identifiers import Screen, are_answers, find_giveaways, screen_labels
from tirai.anonymity._methods.memory import load_for
from tirai.anonymity._methods.solution import Solution
from tirai.anonymity._risk.report import Risk
from tirai.anonymity._risk.respelling import normalize, used_as_values
from tirai.anonymity._risk.sensitive import is_missing, ordered_columns
from tirai.anonymity._solve import Solver

Names = str | Iterable[str] | None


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

    def require_columns(self, source: Source) -> None:
        source.require_columns([*self.drop, *self.keep])

    def overruled_by(self, other: "Sharing") -> "Sharing":
        named = {*other.drop, *other.keep}
        return Sharing(
            (*(name for name in self.drop if name not in named), *other.drop),
            (*(name for name in self.keep if name not in named), *other.keep),
            other.unit or self.unit,
        )


class Published(NamedTuple):
    frame: Any
    solution: Solution
    risk: Risk
    left_out: list[str]
    respelled: list[str]
    giveaways: dict[str, list[str]]


def publish(
    source: Source,
    quasi: Mapping[str, Hierarchy | None],
    criteria: PrivacyCriteria,
    declared: dict[str, bool],
    sharing: Sharing,
    sink: Sink | None,
    solve: Solver,
    method: str = "optimal",
    also: Collection[str] = (),
) -> Published:
    """Returns or writes the relabelled rows, once their recount has confirmed the criteria.

    `declared` says which sensitive attributes are ordered, and their values decide on the rest.
    `solve` is given the columns that are counted, and `also` any others that its `method` reads.
    """
    names, person = list(quasi), criteria.person
    left_out = [name for name in source.schema if name in sharing.drop]
    _require_roles(source, names, criteria, sharing)
    if sink:
        sink.require_fit(_without(source.schema, left_out), names)
    if method != "optimal":
        source = load_for(method, source)
    elif sink is None:
        source = load(source)  # Rows that are returned must fit in memory anyway.
    source, declared, respelled = normalize(source, quasi, criteria.sensitive, declared)
    given = source.schema
    if sink:
        sink = replace(sink, from_text=source.origin.untyped)
        as_given = [] if method == "optimal" else [*names, *criteria.columns, *also]
        source = _stored(source, left_out, criteria, as_given)
        height = source.read(names).known_height() or 0
        least = height - criteria.most_suppressed(height)
        sink.require_fit(_without(given, left_out), names, least)

    refuse_strays(source, used_as_values(quasi))
    require_unit(source.schema, person, sharing.unit, partial(_repeats, source))
    exposed = list(_without(source.schema, [*names, *sharing.drop, *sharing.keep]))
    whole = Screen(given, exposed, exposed, criteria.sensitive, person, sink is not None)
    screen = whole.first(source)
    criteria = replace(criteria, ordered=ordered_columns(source, criteria.sensitive, declared))

    people = [] if person is None else [person]
    counted = list(dict.fromkeys([*names, *criteria.protected, *people, *also]))
    with naming_the_row(source, quasi):
        solution = solve(source.read(counted).map(partial(_require_people, person)), criteria)
    for labels in solution.to_screen() if person is None else ():
        # Without a person, a value that fills a class of k rows may be one person's.
        dtype = source.schema[labels.name]
        if (is_text(dtype) or dtype.is_integer()) and labels.name not in sharing.keep:
            screen_labels(labels)

    kept = list(_without(source.schema, [*names, *left_out]))
    giveaways = find_giveaways(source, kept, solution.relabelled, person)

    # The recount needs the person, even where that column is not released.
    needed = _without(source.schema, [name for name in left_out if name != person])
    # Where the rows go straight to the sink, its shuffle drops the suppressed ones on the way.
    mark = spare_name(needed) if sink and not screen and person not in left_out else None
    rows = solution.relabel(source.read(needed), mark, categorical=sink is not None)
    types = {name: given[name] for name in needed}
    schema = pl.Schema(types | {name: solution.labels[name].dtype for name in solution.relabelled})
    rows = rows.map(screen) if screen else rows
    frame, risk = _leave(rows, mark, schema, left_out, solution, sink)
    return Published(frame, solution, risk, left_out, respelled, giveaways)


def load(source: Source) -> Source:
    """The same table in memory, with the options by which it is read."""
    return replace(open_table(source.collect()), origin=source.origin)


def _stored(
    source: Source, left_out: list[str], criteria: PrivacyCriteria, as_given: list[str]
) -> Source:
    """The columns that any later step reads, from one pass, and all but `as_given` narrow."""
    counted = {*criteria.columns, *as_given, *person_keys(source.schema)}
    names = [name for name in source.schema if name not in left_out or name in counted]
    return stored_narrow(source, names, [name for name in names if name not in as_given])


def _leave(
    rows: PartitionedTable,
    mark: str | None,
    schema: pl.Schema,
    left_out: list[str],
    solution: Solution,
    sink: Sink | None,
) -> tuple[Any, Risk]:
    """Recounts the rows, and then writes them in a random order, or returns them in new buffers.

    If there is a column `mark`, the rows in which it is false are yet to be dropped.
    """
    risks: list[Risk] = []

    def recount(table: Source) -> None:
        risks.append(solution.criteria.recount(table, list(solution.labels)))
        require_unchanged(risks[0].rows == solution.rows - solution.suppressed)

    leaving = _without(schema, left_out)
    if sink and len(leaving) == len(schema):
        written = sink.write(rows, schema, recount, shuffle=True, kept=mark, labels=solution.banded)
        return written, risks[0]
    rows = rows.persist()
    recount(Source.of(rows, rows.with_schema()[1]))
    rows, [risk] = rows.columns(list(leaving)), risks
    if sink:
        return sink.write(rows, leaving, shuffle=True, labels=solution.banded), risk
    if not (solution.suppressed or solution.relabelled or left_out):
        return rows.collect(), risk

    def sanitized(cells: pl.Series) -> pl.Series:
        """Any column may share a buffer with one that was hidden. Labels have their own."""
        if cells.name in solution.relabelled:
            return cells
        return sanitize(cells.to_frame(), public_levels=not solution.suppressed).to_series()

    return frame_from_series(map(sanitized, rows.collect())), risk


def _require_roles(
    source: Source, quasi: list[str], criteria: PrivacyCriteria, sharing: Sharing
) -> None:
    """Refuses what can be refused without reading a row."""
    sensitive, person = criteria.sensitive, criteria.person
    for name in criteria.columns:
        if name in quasi:
            raise InvalidValue(f"Column {name!r} cannot be in quasi and in sensitive or person.")
    for name in (*quasi, *criteria.columns):
        require_column(name, source.schema)
        require_flat(pl.Series(name, dtype=source.schema[name]))
    # Polars' methods find no column under such a name. One that is called * they do find.
    for name in _without(source.schema, [*sharing.drop, "*"]):
        require_flat(pl.Series(name))
    require_unit({}, person, sharing.unit)
    if measured := [name for name in sharing.drop if name in (*quasi, *sensitive)]:
        raise InvalidValue(
            f"Column {measured[0]!r} cannot be in drop and in quasi or sensitive. Name it in one."
        )


def _require_people(person: str | None, part: pl.DataFrame) -> pl.DataFrame:
    if person is not None and part[person].has_nulls():
        raise InvalidValue(
            f"Column {person!r} has nulls. Those rows may be anyone's, so they cannot "
            "count towards k. Fill them in or drop them."
        )
    return part


def _names(what: str, given: Names) -> tuple[str, ...]:
    listed = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = tuple(name for name in listed if isinstance(name, str))
    if given is not None and len(names) < len(listed):
        raise InvalidType(f"{what} takes the names of columns.")
    return tuple(dict.fromkeys(names))


def _without(schema: pl.Schema, names: Collection[str]) -> pl.Schema:
    return pl.Schema({name: dtype for name, dtype in schema.items() if name not in names})


def _repeats(table: Source, name: str) -> bool:
    """Whether a value is in several rows. A missing one is no one's, and nor is a yes or a no."""

    def of_part(part: pl.DataFrame) -> bool:
        keys = part["key"].filter(part[ROWS] > 1).head(999)
        return not (is_missing(keys) | are_answers(keys)).all()

    keys = table.read([name]).map(lambda part: part.to_series().to_frame("key"))
    return any(count_by(keys, ["key"]).each(of_part))
