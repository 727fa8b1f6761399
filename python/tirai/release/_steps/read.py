"""Opens the tables of a policy, and minimizes each to the columns that it lists."""

import datetime as dt
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from tirai._base.errors import FileError, InvalidType, InvalidValue
from tirai._base.validate import listing
from tirai._columns.frames import frame_from_series, require_flat, select_columns
from tirai._dp.person_key import person_keys, require_unit
from tirai._engine import sizes
from tirai._engine.narrow import narrowed
from tirai._io.formats.text_file import is_compressed
from tirai._io.frames import Frame
from tirai._io.narrow import in_batches
from tirai._io.opening import open_table
from tirai._io.settling import refuse_strays, settle_dates
from tirai._io.source import Source, require_unchanged, sampled_rows
from tirai._relational.table import pick
from tirai.anonymity import DatePart
from tirai.identity import scan
from tirai.release._errors import GateFailed
from tirai.release._policy import model
from tirai.release._policy.columns import REPLACED, Column
from tirai.release._policy.model import Policy, Table
from tirai.release._steps import safe_harbor
from tirai.release._steps.dates import readable_instants
from tirai.release._steps.rows import Rows, as_spelled, referred_keys
from tirai.release._steps.treatments import add_age, coarse_amounts

# A scan judges a table by a fixed sample of so many rows.
SCANNED = 10_000
# A table that is one file is held in up to this many times the usual memory, which is quicker.
_ONE_FILE = 8

Change = Callable[[pl.Series], pl.Series]
# What becomes of each cell of a listed column, or `None` if it stays as it is.
Changes = dict[str, Change | None]
_DATE_PARTS: Changes = {
    "year": lambda cells: readable_instants(cells).dt.year(),
    "month": lambda cells: DatePart("month").label(readable_instants(cells)),
}


def open_input(section: model.Source, frame: Frame | None, where: str, private: bool) -> Source:
    """Opens `frame` or else the file of the policy's `section`, which is called `where`."""
    if (given := section.file if frame is None else frame) is None:
        raise InvalidValue(f'Give {where} a file = "PATH" in the policy or, from Python, a frame.')
    try:
        return open_table(given, section.read_options(), private=private, hold=private)
    except (FileError, InvalidValue) as error:
        raise type(error)(f"{where}: {error}") from None


def open_tables(policy: Policy, frames: Mapping[str, Frame], today: dt.date) -> dict[str, Rows]:
    if unknown := [name for name in frames if name not in policy.tables]:
        raise InvalidValue(
            f"The policy has no table {unknown[0]!r}, only {listing(policy.tables)}."
        )
    tables: dict[str, Rows] = {}
    for name, table in policy.tables.items():
        given = open_input(table, frames.get(name), f"tables.{name}", policy.private)
        try:
            tables[name] = _rows(policy, name, given, today, tables)
        except (InvalidValue, InvalidType) as error:
            raise type(error)(f"tables.{name}: {error}") from error.__cause__
    if not policy.private and not any(rows.listed for rows in tables.values()):
        raise InvalidValue("Safe Harbor removes every column that the policy lists. List others.")
    return tables


def _rows(policy: Policy, name: str, given: Source, today: dt.date, above: dict[str, Rows]) -> Rows:
    """All that the release will read of the table is stored here, from one pass."""
    table = policy.tables[name]
    wanted = _needed(policy, name)
    given = given.answering_to([*table.columns, *wanted]).unwrapping(wanted)
    # Whether one of these repeats says whether to count rows is to count people.
    counted = table.personal and (table.private or table.named("quasi"))
    has_unit = table.person or table.unit or name in policy.linked
    keys = person_keys(given.schema) if counted and not has_unit else []
    needed, suspects = wanted + keys, {key: given.schema[key] for key in keys}
    values = [*_used_as_values(table), *_dates_of_ages(policy, name)]
    # Safe Harbor cuts back the dates of any column.
    cut_back = [column for column in table.released() if column not in table.key_columns()]
    given = settle_dates(given, values + cut_back if policy.preset else values).normalized(values)
    given.require_columns(needed)
    if taken := [column for column in table.ages() if column in given.schema]:
        raise InvalidValue(f"The table has a column {taken[0]!r} already. Give the age a new name.")
    if not given.schema:
        raise InvalidValue("The table has no columns.")
    # A tag can stand anywhere in lists and structs.
    tagged = {column for column in table.named("redact") if table.columns[column].using == "tag"}
    for column in (column for column in needed if column not in tagged):
        require_flat(pl.Series(column, dtype=given.schema[column]))
    if policy.private:
        require_unit(suspects, None, None)
        rows = _store(policy, name, given, needed)
        rows.listed, rows.origin = pick(rows.source, table.released()), given.origin
        return rows
    rows, sample = _store_and_scan(policy, name, given, needed)
    require_unit(suspects, None, None, partial(_repeats, rows))
    rows.from_text = given.origin.untyped
    # Under Safe Harbor, an age such as 90+ is no fault.
    if coarsened := [
        c for c in table.named("quasi") if c in values and c in rows.source and not policy.preset
    ]:
        stored = rows.read(pick(rows.source, coarsened))
        schema = pl.Schema({column: given.schema[column] for column in coarsened})
        refuse_strays(replace(Source.of(stored, schema), origin=given.origin), coarsened)
    kinds = rows.kinds
    for column in table.ages():
        add_age(rows, column, above)
        kinds[column] = "age"
    sample = _sample(rows) if table.ages() else sample
    changes = _minimized(policy, table, kinds, today, as_spelled(table, sample))
    steps = [column for column, change in changes.items() if change]
    # Only the scan has told which columns Safe Harbor reads as dates and ages.
    late = [column for column in steps if column not in _used_as_values(table)]
    late = [column for column in late if kinds[column] not in ("postcode", "zip_area")]
    if late and table.read.model_fields_set:
        normalize = partial(table.read_options().normalized, names=late)
        rows.source |= rows.derive("source", pick(rows.source, late), normalize)
    rows.listed = pick(rows.source, changes)

    def changed(part: pl.DataFrame) -> pl.DataFrame:
        done = apply_changes(changes, part)
        return safe_harbor.pool_the_oldest(done, kinds, today) if policy.preset else done

    if steps:
        rows.listed |= rows.derive("listed", pick(rows.source, steps), changed)
    return rows


def _used_as_values(table: Table) -> list[str]:
    """The columns that the policy uses as numbers or dates. No option rewrites any other."""
    measured = any(section.t is not None for section in table.thresholds())

    def is_value(column: Column) -> bool:
        if column.coarsens:
            return True
        if column.action == "quasi":
            return bool(table.anonymize) and not column.given("prefixes", "hierarchy")
        if column.action == "sensitive":
            return measured and column.ordered is not False
        declared = column.categories or list(column.given("low").values())
        return column.action in ("year", "month", "shift") or not all(
            isinstance(each, str) for each in declared
        )

    dated = [table.retention.column] if table.retention else []
    names = [name for name, column in table.columns.items() if is_value(column)]
    names += [*dated, *table.given("period_column").values()]
    return [name for name in names if name not in table.key_columns()]


def _repeats(rows: Rows, name: str) -> bool:
    present = pl.col(rows.source[name]).is_not_null()
    return rows.count_distinct(rows.source[name], present) < rows.count(present)


def _needed(policy: Policy, name: str) -> list[str]:
    table = policy.tables[name]
    referred = referred_keys(name, policy.tables.values())
    dated = [table.retention.column] if table.retention else []
    named = table.given("person", "period_column").values()
    listed = [column for column in table.released() if column not in table.ages()]
    return [*listed, *table.foreign_keys, *referred, *dated, *named, *_dates_of_ages(policy, name)]


def _dates_of_ages(policy: Policy, name: str) -> list[str]:
    """The events and the births in this table from which any table's ages are made."""
    table, every = policy.tables[name], policy.tables.values()
    births = (str(each.columns[age].born).partition(".") for each in every for age in each.ages())
    events = (str(table.columns[age].at) for age in table.ages())
    return [*events, *(column for owner, _, column in births if owner == name)]


def _store(policy: Policy, name: str, given: Source, wanted: Collection[str]) -> Rows:
    """Stores those columns or, if there are none, the first."""
    table = policy.tables[name]
    names = [column for column in given.schema if column in wanted] or list(given.schema)[:1]
    if policy.private:
        return Rows(name, table, list(given.schema), given.read(names))
    # Keys must keep the types of those that they meet, and pseudonyms are made of the given cells.
    keys = {*table.key_columns(), *referred_keys(name, policy.tables.values())}
    keys |= {*table.named("mask", "shift", *REPLACED)}
    room = _ONE_FILE if _is_small_file(given) else 1
    narrow = [column for column in names if column not in keys]
    parts = narrowed(in_batches(given, names, narrow), narrow, room)
    rows = Rows(name, table, list(given.schema), parts)
    types = {stored: given.schema[column] for column, stored in rows.source.items()}
    rows.wide = {stored: dtype for stored, dtype in types.items() if dtype != rows.schema[stored]}
    return rows


def _is_small_file(given: Source) -> bool:
    """Whether the table is one file on this machine, of a size that is likely to fit in memory."""
    path = given.origin.given
    if not (isinstance(path, str | os.PathLike) and Path(path).is_file()):
        return False
    # An archive may hold many times its size.
    most = _ONE_FILE * sizes.HELD // (32 if is_compressed(Path(path)) else 2)
    return Path(path).stat().st_size <= most


def _store_and_scan(
    policy: Policy, name: str, given: Source, needed: list[str]
) -> tuple[Rows, pl.DataFrame]:
    """Also gives the sample. Of large files, a dropped column is stored only if it is a secret."""
    table, is_path = policy.tables[name], isinstance(given.origin.given, str | os.PathLike)
    if not (is_path and given.rereads) or _is_small_file(given) or set(needed) == set(given.schema):
        rows = _store(policy, name, given, given.schema)
        sample = _sample(rows)
        rows.kinds = _kinds(policy, table, sample)
        return rows, sample
    sample, height = given.sample(SCANNED)
    kinds = _kinds(policy, table, sample)
    flat = (column for column, dtype in given.schema.items() if not dtype.is_nested())
    rows = _store(policy, name, given, {*needed, *(c for c in flat if kinds[c] != "other")})
    require_unchanged(rows.height == height)
    require_unchanged(_sample(rows).equals(select_columns(sample, rows.source)))
    rows.kinds = kinds
    return rows, sample


def _sample(rows: Rows) -> pl.DataFrame:
    """The rows that `Source.sample` would give."""
    return rows.take_at(rows.source, sampled_rows(rows.height, SCANNED).nonzero()[0])


def _kinds(policy: Policy, table: Table, sample: pl.DataFrame) -> dict[str, str]:
    """From the same rows each night. The gate reads every row."""
    declared = {name: column.holds for name, column in table.columns.items() if column.holds}
    ids = [ours for ours, parent, key in table.references() if key == policy.tables[parent].person]
    person = dict.fromkeys([*ids, *table.given("person").values()], "key")
    scanned = dict(scan(as_spelled(table, sample)).select("column", "kind").iter_rows())
    return scanned | declared | person


def _minimized(
    policy: Policy, table: Table, kinds: dict[str, str], today: dt.date, sample: pl.DataFrame
) -> Changes:
    """Under Safe Harbor it corrects `kinds` from the `sample` that they were scanned in."""
    changes: Changes = {}
    ruled = safe_harbor.rules(table, kinds, today, sample) if policy.preset else {}
    for name in table.released():
        action = table.columns[name].action
        if not (policy.preset and action in safe_harbor.ACTIONS):
            changes[name] = _DATE_PARTS.get(action)
        elif name in ruled:
            changes[name] = ruled[name]
        if name in changes and table.columns[name].coarsens:
            changes[name] = partial(_coarsened, table.columns[name], changes[name])
    for name in set(table.named("quasi", "sensitive")) - set(changes):
        raise InvalidValue(
            f"Safe Harbor removes {name!r}, so it cannot be a {table.columns[name].action} column. "
            "Drop it or, if the scan is wrong about it, give its kind."
        )
    if lost := [name for name in table.gate.must_keep if name not in changes]:
        raise GateFailed(
            f"Safe Harbor removes {lost[0]!r}, which gate.must_keep names. If the scan is wrong "
            "about it, give its kind."
        )
    return changes


def _coarsened(column: Column, rule: Change | None, cells: pl.Series) -> pl.Series:
    """Safe Harbor's `rule` has the last word."""
    coarse = coarse_amounts(column, cells).alias(cells.name)
    return rule(coarse) if rule else coarse


def apply_changes(changes: Mapping[str, Change | None], part: pl.DataFrame) -> pl.DataFrame:
    steps = ((cells, changes.get(cells.name) or pl.Series.clone) for cells in part)
    return frame_from_series(step(cells).alias(cells.name) for cells, step in steps)
