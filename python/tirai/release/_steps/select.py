"""Drops the rows that may not be released: for want of consent, a person, a parent or a date."""

import datetime as dt
from collections.abc import Iterator

import polars as pl

from tirai._relational.keys import ForeignKey, require_one_spelling
from tirai._relational.links import Cascade, clear_dangling, keep_people, partition_by_person
from tirai._relational.table import PERSON, Table, pick
from tirai.release._policy.model import Retention
from tirai.release._steps.consent import find_consenting
from tirai.release._steps.dates import instants, readable_instants
from tirai.release._steps.rows import Rows


def select_rows(
    tables: dict[str, Rows], consent: Table | None, today: dt.date, private: bool
) -> Cascade:
    """Gives the cascade, which is to be settled again whenever more rows are dropped."""
    everyone = list(tables.values())
    keys = [key for key in _foreign_keys(tables) if key.child is not key.parent]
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
            _apply_retention(rows, rows.table.retention, today, private)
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


def _apply_retention(rows: Rows, retention: Retention, today: dt.date, private: bool) -> None:
    """A row without a date cannot be shown to be within the period, so it goes too."""
    read, first = instants if private else readable_instants, retention.first_day(today)

    def judge(part: pl.DataFrame) -> pl.DataFrame:
        return (read(part.to_series()).dt.date() >= first).to_frame("recent")

    judged = rows.derive("retention", pick(rows.source, [retention.column]), judge)
    rows.drop_where("undated", pl.col(judged["recent"]).is_null())
    rows.drop_where("retention", ~pl.col(judged["recent"]))
