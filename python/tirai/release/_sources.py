"""Opens the tables of a policy, and minimizes each to the columns that it lists."""

import datetime as dt
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl

from tirai._base.errors import FileError, InputChanged, InvalidType, InvalidValue, Unreadable
from tirai._base.validate import listing
from tirai._columns.frames import require_flat, select_columns
from tirai._dp.person_key import person_keys
from tirai._io.frames import Frame
from tirai.identity import scan
from tirai.release._columns import Column
from tirai.release._grid import Grid
from tirai.release._inputs import Input, scanned
from tirai.release._minimize import Changes, changed, minimized
from tirai.release._numbering import KEY, MOST_ROWS, numbered
from tirai.release._policy import Policy, Source, Table
from tirai.release._private import declared_types
from tirai.release._selection import Rows, as_spelled


def opened(source: Source, frame: Frame | None, where: str, private: bool) -> Input:
    if (given := source.file if frame is None else frame) is None:
        raise InvalidValue(f'Give {where} a file = "PATH" in the policy or, from Python, a frame.')
    try:
        return Input.of(given, source.reader(), private)
    except (FileError, InvalidValue) as error:
        raise type(error)(in_policy_terms(error, where)) from None


@contextmanager
def quoting_no_cell() -> Iterator[None]:
    """What Polars says of a caller's frame may quote one, and a release's errors end up in logs."""
    try:
        yield
    except Unreadable as error:
        kind = type(error.__cause__ or error).__name__
        raise InvalidValue(
            f"Polars could not read a frame ({kind}). Collect it yourself to see why."
        ) from None


def in_policy_terms(error: Exception, where: str) -> str:
    flags = f" In a policy, flags are keys of {where}.read: read = {{ skip_lines = 1 }}."
    return f"{error}{flags * (' --' in str(error))}"


def open_tables(policy: Policy, frames: Mapping[str, Frame], today: dt.date) -> dict[str, Rows]:
    if unknown := [name for name in frames if name not in policy.tables]:
        raise InvalidValue(
            f"The policy has no table {unknown[0]!r}, only {listing(policy.tables)}."
        )
    tables = {}
    for name, table in policy.tables.items():
        given = opened(table, frames.get(name), f"tables.{name}", policy.private)
        try:
            tables[name] = _rows(policy, name, given, today)
        except (InvalidValue, InvalidType) as error:
            raise type(error)(f"tables.{name}: {error}") from error.__cause__
    if not policy.private and not any(rows.listed.names for rows in tables.values()):
        raise InvalidValue("Safe Harbor removes every column that the policy lists. List others.")
    return tables


def _rows(policy: Policy, name: str, given: Input, today: dt.date) -> Rows:
    """All that the release will read of the table is stored here, from one pass."""
    table = policy.tables[name]
    # Whether one of these repeats says whether to count rows is to count people.
    counted = table.personal and (table.private or table.named("quasi"))
    suspects = person_keys(given.schema) if counted and not (table.person or table.unit) else []
    needed = _needed(policy, name) + suspects
    given = given.respelled(_used_as_values(table))
    given.require_columns(needed)
    for column in needed:
        require_flat(pl.Series(column, dtype=given.schema[column]))
    kinds: dict[str, str] = {}
    changes: Changes
    if policy.private:
        _require_person(suspects)
        source, changes = given.stored(needed), {**declared_types(table)}
    else:
        source, sample, kinds = _scanned(policy, table, given, needed)
        _require_person([key for key in suspects if _repeats(source.named({KEY: key}))])
        changes = minimized(policy, table, kinds, today, as_spelled(table, sample))
        # Only the scan has told which columns Safe Harbor reads as dates and ages.
        late = [c for c, change in changes.items() if change and c not in _used_as_values(table)]
        late = [column for column in late if kinds[column] not in ("postcode", "zip_area")]
        if late and table.read.model_fields_set:
            respell = partial(table.reader().respelled, names=late)
            source |= source.select(late).mapped(respell, keep=True)
    if source.height > MOST_ROWS:
        raise InvalidValue(f"A table may have {MOST_ROWS:,} rows. Release fewer at a time.")

    listed = source.select(changes)
    if steps := [column for column, change in changes.items() if change]:
        change = partial(changed, policy, changes, kinds, today)
        listed |= listed.select(steps).mapped(change, keep=True)
    kept = np.ones(source.height, bool)
    return Rows(name, table, list(given.schema), source, listed, kinds, kept)


def _used_as_values(table: Table) -> list[str]:
    """The columns that the policy uses as numbers or dates. No option rewrites any other."""
    measured = any(section.t is not None for section in table.thresholds())

    def is_value(column: Column) -> bool:
        if column.word == "quasi":
            return bool(table.anonymize) and not column.given("prefixes", "hierarchy")
        if column.word == "sensitive":
            return measured and column.ordered is not False
        declared = column.categories or list(column.given("low").values())
        return column.word in ("year", "month", "shift") or not all(
            isinstance(each, str) for each in declared
        )

    dated = [table.retention.column] if table.retention else []
    names = [name for name, column in table.columns.items() if is_value(column)]
    return [
        n
        for n in (*names, *dated, *table.given("period_column").values())
        if n not in table.key_columns()
    ]


def _require_person(keys: list[str]) -> None:
    if keys:
        raise InvalidValue(
            f"it has a column that is named like a person's key ({listing(keys)}), so one person "
            f'may have many rows. To protect people, add person = "{keys[0]}". If you do mean to '
            'protect single rows, add unit = "row".'
        )


def _repeats(keys: Grid) -> bool:
    [found] = numbered([keys])
    return found.repeats(~found.nulls())


def _needed(policy: Policy, name: str) -> list[str]:
    table = policy.tables[name]
    referred = [
        key
        for other in policy.tables.values()
        for _, parent, key in other.references()
        if parent == name
    ]
    dated = [table.retention.column] if table.retention else []
    named = table.given("person", "period_column").values()
    return [*table.released(), *table.foreign_keys, *referred, *dated, *named]


def _scanned(
    policy: Policy, table: Table, given: Input, needed: list[str]
) -> tuple[Grid, pl.DataFrame, dict[str, str]]:
    """Of large files, a dropped column is stored only if it has something to give away."""
    parts = given.read(given.schema)
    if parts.whole is not None or given.path is None or set(needed) == set(given.schema):
        source = Grid.of(parts, given.schema)
        sample = source.take(scanned(source.height))
        return source, sample, _kinds(policy, table, sample)
    sample, height = given.sample(parts)
    kinds = _kinds(policy, table, sample)
    flat = (name for name, dtype in given.schema.items() if not dtype.is_nested())
    source = given.stored([*needed, *(name for name in flat if kinds[name] != "other")])
    if source.height != height or not source.take(scanned(height)).equals(
        select_columns(sample, source.names)
    ):
        raise InputChanged("The table")
    return source, sample, kinds


def _kinds(policy: Policy, table: Table, sample: pl.DataFrame) -> dict[str, str]:
    """From the same rows each night. The gate reads every row."""
    declared = {name: column.kind for name, column in table.columns.items() if column.kind}
    ids = [ours for ours, parent, key in table.references() if key == policy.tables[parent].person]
    person = dict.fromkeys([*ids, *table.given("person").values()], "key")
    return (
        dict(scan(as_spelled(table, sample)).select("column", "kind").iter_rows())
        | declared
        | person
    )
