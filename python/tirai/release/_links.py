"""The people and foreign keys that tie tables together."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._base.errors import InvalidValue
from tirai._columns.text import is_text
from tirai.release._consent import Records
from tirai.release._grid import Grid, Mask, Numbers
from tirai.release._numbering import KEY, NUMBER, Numbered, as_keys, numbered
from tirai.release._selection import Rows


class _ForeignKey(NamedTuple):
    child: Rows
    ours: Numbered
    parent: Rows
    theirs: Numbered


class Links:
    """Gives each linked table its `people`, and drops rows without a person, consent or parent."""

    def __init__(self, tables: dict[str, Rows], consent: Records | None, private: bool) -> None:
        personal = [rows for rows in tables.values() if rows.table.person]
        if personal and (len(tables) > 1 or consent):
            ids = [rows.source.select([rows.table.person or ""]) for rows in personal]
            if not private:
                _require_one_spelling(personal, ids)
            numbers = numbered(as_keys(*ids, *([consent.ids] if consent else [])))
            agreed = (
                consent.agreed(numbers[-1], None if private else numbers[0]) if consent else None
            )
            for rows, people in zip(personal, numbers, strict=False):
                rows.people = people
                rows.keep(~people.nulls(), "nobody")
                if agreed is not None:
                    rows.keep(people.rows(agreed), "consent")
        self._keys = [
            _foreign_key(rows, column, tables[parent], key, private)
            for rows in tables.values()
            for column, parent, key in rows.table.references()
            if parent != rows.name
        ]
        for rows in tables.values():
            own = [key for key in self._keys if key.child is rows and key.parent.people]
            if rows.table.personal and own and not rows.table.person:
                rows.people = _inherited(own)
        self._personal = [(rows, rows.people) for rows in tables.values() if rows.people]

    def settle(self) -> None:
        """Drops rows that refer to a dropped row, and everywhere whoever has left one table."""
        while sum(map(_follow_key, self._keys)) + self._follow_people():
            pass

    def _follow_people(self) -> int:
        if len(self._personal) < 2:
            return 0
        stays = np.ones(self._personal[0][1].count, bool)
        for rows, people in self._personal:
            stays &= people.marks(rows.kept) | ~people.known()
        return sum(rows.keep(people.rows(stays), "linked") for rows, people in self._personal)


def _require_one_spelling(tables: list[Rows], ids: list[Grid]) -> None:
    """One null makes pandas write 7 as 7.0, which is then another person than 7."""
    as_floats: dict[bool, Rows] = {}
    for rows, column in zip(tables, ids, strict=True):
        top = next(iter(column.read())).to_series().head(1000).drop_nulls()
        if len(top) and (is_text(top.dtype) or top.dtype.is_integer()):
            as_floats[top.cast(pl.String).str.contains(r"^\d+\.0$").all()] = rows
    if len(as_floats) > 1:
        odd, plain = as_floats[True], as_floats[False]
        raise InvalidValue(
            f"The IDs of {odd.name}.{odd.table.person} end in .0, and those of {plain.name} do "
            "not, so no person would match. Export them as whole numbers."
        )


def clear_self_references(rows: Rows) -> None:
    """A key to a row of its own table becomes null where that row is not released.

    The row that holds it stays. Otherwise one withdrawal would take with it everyone whom that
    person had invited or managed, and so on down.
    """
    for column, parent, key in rows.table.references():
        if parent == rows.name and column in rows.listed.names:
            ours, theirs = numbered(as_keys(*(rows.source.select([n]) for n in (column, key))))
            both = rows.listed.named({KEY: column}) | ours.grid
            cleared = both.mapped(partial(_cleared, theirs.known(rows.kept)), keep=True)
            rows.listed |= cleared.named({column: KEY})


def _cleared(released: Mask, part: pl.DataFrame) -> pl.DataFrame:
    stays = pl.lit(pl.Series(released)).gather(pl.col(NUMBER))
    return part.select(pl.when(stays).then(KEY))


def _foreign_key(child: Rows, column: str, parent: Rows, key: str, private: bool) -> _ForeignKey:
    ends = as_keys(child.source.select([column]), parent.source.select([key]))
    if private:
        # A row may only depend on rows of its own person, or the sensitivity would be wrong.
        ends = list(map(_with_person, ends, (child, parent)))
    ours, theirs = numbered(ends)
    if child.table.person is None and parent.table.personal and not parent.table.unit:
        child.keep(~ours.nulls(), "nobody")
    exists = theirs.marks()
    exists[0] = True
    child.keep(ours.rows(exists), "orphan")
    return _ForeignKey(child, ours, parent, theirs)


def _with_person(keys: Grid, rows: Rows) -> Grid:
    """A null key is null whoever has it."""
    assert rows.people, "the policy of a private release gives every table a person"
    person = pl.when(pl.col(KEY).is_not_null()).then(NUMBER).alias(NUMBER)
    return (keys | rows.people.grid).mapped(lambda part: part.with_columns(person))


def _follow_key(key: _ForeignKey) -> int:
    child, ours, parent, theirs = key
    stays = theirs.marks(parent.kept)
    if not child.table.person and (people := parent.people):
        # A row under a key that people share, such as a household, may be about any one.
        left = ~parent.kept & ~people.rows(people.known(parent.kept))
        stays &= ~theirs.marks(left)
    stays[0] = True
    return child.keep(ours.rows(stays), "linked")


def _inherited(keys: list[_ForeignKey]) -> Numbered:
    """The person that all foreign keys of a row lead to, or 0 if they lead to several."""
    leading = [(key, key.parent.people) for key in keys if key.parent.people]
    owners = [_owners(key.theirs, people) for key, people in leading]
    numbers = leading[0][0].ours.named("0")
    for at, (key, _) in enumerate(leading):
        numbers |= key.ours.named(str(at))

    def person(part: pl.DataFrame) -> pl.DataFrame:
        found = [owner[ours.to_numpy()] for owner, ours in zip(owners, part, strict=True)]
        return pl.DataFrame({NUMBER: found[0] * np.equal(found, found[0]).all(axis=0)})

    return Numbered(numbers.mapped(person, keep=True), leading[0][1].count)


def _owners(keys: Numbered, people: Numbered) -> Numbers:
    """The person of each key, or 0 if it has several."""
    owner = np.zeros(keys.count, np.uint32)
    for (_, key), (_, person) in zip(keys, people, strict=True):
        owner[key] = person
    for (_, key), (_, person) in zip(keys, people, strict=True):
        owner[key[owner[key] != person]] = 0
    owner[0] = 0
    return owner
