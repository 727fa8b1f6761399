"""Drops the rows that may not be released: for want of consent, a person, a parent or a date.

Every doubt counts against a grant of consent.
"""

import datetime as dt
from collections.abc import Iterator

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._columns.codes import factorize, repeats_much
from tirai._columns.text import is_text, to_text
from tirai._engine.ops import map_cells
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.settling import settle_dates
from tirai._io.source import Source
from tirai._relational.links import (
    Cascade,
    ForeignKey,
    clear_dangling,
    join,
    keep_people,
    partition_by_person,
    require_one_spelling,
)
from tirai._relational.table import KEPT, PERSON, ROW_ID, Table, pick
from tirai.release._policy.model import Consent, Policy, Retention
from tirai.release._steps.dates import instants, readable_instants
from tirai.release._steps.read import open_input
from tirai.release._steps.rows import Rows

_GRANTED, _WITHDRAWN, _ID, _LOOSE_ID = "granted", "withdrawn", "id", "loose_id"
_IS_REVOKED = (pl.col(_GRANTED) <= pl.col(_WITHDRAWN)).fill_null(False)


def select_rows(
    tables: dict[str, Rows], consent: Table | None, today: dt.date, private: bool
) -> Cascade:
    """Gives the cascade, which is to be settled again whenever more rows are dropped."""
    everyone = list(tables.values())
    keys = [key for key in _foreign_keys(tables) if key.child is not key.parent]
    # Under differential privacy a key to a public table drops no row.
    keys = [key for key in keys if not private or tables[key.parent.name].table.personal]
    personal = [rows for rows in everyone if rows.table.person]
    if personal and (len(tables) > 1 or consent):
        if not private:
            require_one_spelling(personal)
        partition_by_person([*everyone, consent] if consent else everyone, keys)
        agreed = find_consenting(consent, None if private else personal[0]) if consent else None
        for rows in personal:
            rows.drop_where("nobody", pl.col(PERSON).is_null())
            if agreed is not None:
                keep_people(rows, agreed, "consent")
    cascade = Cascade(everyone, keys, within_person=private)
    cascade.drop_orphans()
    for rows in everyone:
        if rows.table.retention:
            apply_retention(rows, rows.table.retention, today, private)
    cascade.settle()
    return cascade


def clear_self_references(tables: dict[str, Rows]) -> None:
    """A key to a row of its own table becomes null where that row is not released.

    The row that holds it stays. Otherwise one withdrawal would take with it everyone whom that
    person had invited or managed, and so on down.
    """
    for key in _foreign_keys(tables):
        listed = tables[key.child.name].listed
        if key.child is key.parent and key.column in listed:
            cleared = key.child.add("cleared", clear_dangling(key, listed[key.column]))
            [listed[key.column]] = cleared.values()


def _foreign_keys(tables: dict[str, Rows]) -> Iterator[ForeignKey]:
    for rows in tables.values():
        for column, name, key in rows.table.references():
            parent = tables[name]
            is_person = not rows.table.person and parent.table.personal and not parent.table.unit
            yield ForeignKey(rows, column, parent, key, required=is_person)


def apply_retention(rows: Table, retention: Retention, today: dt.date, private: bool) -> None:
    """A row without a date cannot be shown to be within the period, so it goes too."""
    read, first = instants if private else readable_instants, retention.first_day(today)

    def judge(part: pl.DataFrame) -> pl.DataFrame:
        return (read(part.to_series()).dt.date() >= first).to_frame("recent")

    judged = rows.derive("retention", pick(rows.source, [retention.column]), judge)
    rows.drop_where("undated", pl.col(judged["recent"]).is_null())
    rows.drop_where("retention", ~pl.col(judged["recent"]))


def read_consent(
    policy: Policy, frame: Frame | None, today: dt.date
) -> tuple[Table | None, Source | None]:
    """The policy's records, if any. Under DP, also as they were read, if their times are text.

    A grant with an unreadable time counts for nothing, so such times are counted with noise.
    """
    if not (consent := policy.consent):
        if frame is not None:
            raise InvalidValue("consent= was given, and the policy has no [consent]. Add that.")
        return None, None
    given = open_input(consent, frame, "consent", policy.private)
    given = settle_dates(given.answering_to(consent.columns()), [consent.time_column])
    given = given.normalized([consent.time_column])
    given.require_columns(consent.columns())
    cells, as_read = given.read(consent.columns()), None
    if policy.private and is_text(given.schema[consent.time_column]):
        cells = cells.persist()
        as_read = Source.of(cells, cells.with_schema()[1])
    return _records(cells, consent, policy.purpose, today, policy.private), as_read


def _records(
    cells: PartitionedTable, consent: Consent, purpose: str, today: dt.date, private: bool
) -> Table:
    """The records that bear on the purpose: a person, and a time of a grant or of a withdrawal."""
    read = instants if private else readable_instants
    time, named = pl.col("time"), pl.col("purpose")
    grants = pl.col("status").is_in([word.strip().lower() for word in consent.granted])
    grants, for_this = grants.fill_null(False), named.eq_missing(purpose.strip().lower())
    # A withdrawal with no time of day lasts all that day, and one with no date for good.
    days_end = time + pl.duration(hours=24, microseconds=-1)
    all_day = pl.when(time == time.dt.truncate("1d")).then(days_end)
    times = {
        _GRANTED: pl.when(grants & for_this & (time.dt.date() <= today)).then(time),
        _WITHDRAWN: pl.when(~grants & (for_this | named.is_null())).then(
            pl.coalesce(all_day, time, pl.lit(dt.datetime.max))
        ),
    }

    def judge(part: pl.DataFrame) -> pl.DataFrame:
        who, why, status, when = map(part.get_column, consent.columns())
        judged = {"purpose": _folded(why), "status": _folded(status), "time": read(when)}
        table = pl.DataFrame({PERSON: who} | judged).select(PERSON, **times)
        return table.filter(pl.coalesce(*times).is_not_null())

    return Table("consent", map_cells(cells, judge), PERSON)


def find_consenting(records: Table, export: Table | None) -> PartitionedTable:
    """The people whose latest record is a grant. The tables must be linked.

    A withdrawal under an ID that the `export` lacks counts for all that it could be meant as.
    Without that table no other spelling is tried, and each person's answer depends on their own
    records only, as differential privacy needs.
    """
    withdrawals = _timed(records, _WITHDRAWN)
    if export:
        strays = join(withdrawals, export.read({PERSON: PERSON}), [PERSON], "anti")
        last = strays.map(_with_loose_id).columns([_LOOSE_ID, _WITHDRAWN])
        last = last.repartition([_LOOSE_ID], _latest).map(_latest).persist()
        if last.height():
            grants = _timed(records, _GRANTED).map(_with_loose_id)
            both = join(grants, last, [_LOOSE_ID], "left")
            records.drop("consent", both.map(lambda part: part.filter(_IS_REVOKED)))
    last = withdrawals.columns([PERSON, _WITHDRAWN]).map(_latest)
    both = join(_timed(records, _GRANTED), last, [PERSON], "left")
    return both.map(lambda part: part.filter(~_IS_REVOKED).select(PERSON)).persist()


def _timed(records: Table, event: str) -> PartitionedTable:
    """The grants that still count, or the withdrawals."""
    time = records.source[event]
    columns = {PERSON: PERSON, _ID: records.source[PERSON], event: time, ROW_ID: ROW_ID}
    return records.read(columns, KEPT & pl.col(time).is_not_null())


def _latest(part: pl.DataFrame) -> pl.DataFrame:
    return part.group_by(part.columns[0], maintain_order=True).max()


def _with_loose_id(part: pl.DataFrame) -> pl.DataFrame:
    """Adds the ID without what forms change: case, punctuation, leading zeros and a .0."""
    bare = _folded(part[_ID]).str.replace_all(r"\.0+$|[^\pL\pN]", "")
    return part.with_columns(bare.str.strip_chars_start("0").alias(_LOOSE_ID))


def _folded(cells: pl.Series) -> pl.Series:
    def folded(values: pl.Series) -> pl.Series:
        return to_text(values).str.strip_chars().str.to_lowercase().replace("", None)

    if cells.dtype != pl.String or not repeats_much(cells):
        return folded(cells)
    found = factorize([cells])
    return folded(cells.gather(found.first_rows)).gather(found.group_ids)
