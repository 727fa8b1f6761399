"""Takes the rows that consent, retention and a share of the people leave, with all that they need.

Only the tables that can lose rows are stored for this. The others still stream from the source.
"""

import datetime as dt
from collections.abc import Sequence

import polars as pl

from tirai._engine.table import PartitionedTable
from tirai._relational.links import (
    Cascade,
    ForeignKey,
    clear_dangling,
    keep_people,
    partition_by_person,
    restore_referred,
)
from tirai._relational.table import KEPT, Table, pick
from tirai.release._staging.layout import Copied, Link
from tirai.release._staging.people import WHO, People, Reader, as_one_key
from tirai.release._steps.select import apply_retention, find_consenting


class Selection:
    def __init__(
        self,
        tables: Sequence[Copied],
        whole: Reader,
        people: People,
        consent: Table | None,
        today: dt.date,
    ) -> None:
        self._whole = whole
        # The table of the people whom the consent records are about.
        self.consenting = next(each for each in tables if each.terms.person) if consent else None
        self._rows = {
            table: Table(table.name, people.read(table, table.declared.columns), table.terms.person)
            for table in self._losing_rows(tables)
        }
        links = (link for table in self._rows for link in (*table.links, *table.polymorphic))
        keys = {link: self._as_key(link) for link in links if link.parent in self._rows}
        needed = [key for link, key in keys.items() if not link.is_optional]
        if consent and self.consenting:
            self._apply_consent(consent, self.consenting, keys)
        for table, rows in self._rows.items():
            if table.terms.retention:
                apply_retention(rows, table.terms.retention, today, private=False)
            if not self._picks_people(table) and any(map(self._picks_people, table.about)):
                self._drop_nobodys(table, keys)
        Cascade(list(self._rows.values()), needed, within_person=False).settle()
        for table, rows in self._rows.items():
            if (share := share_of(table)) < 1:
                rows.drop_where("share", pl.col(rows.source[WHO]) >= int(share * 2**60))
        if typed := [key for link, key in keys.items() if link.when and not link.child.terms.share]:
            owners = [key for link, key in keys.items() if link is link.child.owner]
            Cascade(list(self._rows.values()), typed + owners, False, "share").settle()
        restore_referred(needed, "share")
        for link, key in keys.items():
            if link.is_optional and key.parent.dropped:
                source, name = key.child.source, link.columns[0]
                [source[name]] = key.child.add(
                    "cleared", clear_dangling(key, source[name])
                ).values()

    def read(self, table: Copied, names: Sequence[str]) -> PartitionedTable:
        """One pass over those columns of the rows that are copied."""
        if (rows := self._rows.get(table)) is None:
            return self._whole(table, names)
        return rows.read(pick(rows.source, names), KEPT)

    def dropped(self, table: Copied) -> dict[str, int]:
        """The rows that are left out for each reason."""
        return self._rows[table].dropped if table in self._rows else {}

    def _losing_rows(self, tables: Sequence[Copied]) -> list[Copied]:
        """Those that the policy cuts, and all that refer to them."""
        found = {t for t in tables if t.terms.retention or share_of(t) < 1 or t is self.consenting}
        links = [link for table in tables for link in (*table.links, *table.polymorphic)]
        while more := {link.child for link in links if link.parent in found} - found:
            found |= more
        return [table for table in tables if table in found]

    def _as_key(self, link: Link) -> ForeignKey:
        def end(table: Copied, columns: tuple[str, ...]) -> tuple[Table, str]:
            rows, dtype = self._rows[table], table.declared.columns[columns[0]].dtype
            if len(columns) == 1 and (dtype.is_integer() or dtype == pl.String):
                return rows, columns[0]
            name, cells = f"tirai:{columns}", pick(rows.source, columns)
            rows.source |= rows.derive(
                "one", cells, lambda p: as_one_key(p, columns).to_frame(name)
            )
            return rows, name

        rows, name = end(link.child, link.columns)
        if link.when:
            types, value = link.when
            cells = {"key": rows.source[name], "type": rows.source[types]}
            name = f"tirai:{name, link.when}"
            typed = pl.when(pl.col("type").cast(pl.String) == value).then("key").alias(name)
            rows.source |= rows.derive("typed", cells, lambda part: part.select(typed))
        return ForeignKey(rows, name, *end(link.parent, link.keys))

    def _picks_people(self, table: Copied) -> bool:
        return share_of(table) < 1 or self.consenting in table.lineage

    def _drop_nobodys(self, table: Copied, keys: dict[Link, ForeignKey]) -> None:
        """A polymorphic key of an unknown type, or to a deleted row, may be about anyone."""
        rows = self._rows[table]
        for column, by_type in table.terms.polymorphic_keys.items():
            for types, known in by_type.items():
                is_known = pl.col(rows.source[types]).cast(pl.String).is_in(list(known))
                rows.drop_where(
                    "nobody", ~is_known.fill_null(pl.col(rows.source[column]).is_null())
                )
        typed = [keys[link] for link in table.polymorphic if link in keys]
        Cascade([rows], typed, within_person=False).drop_orphans()

    def _apply_consent(self, records: Table, people: Copied, keys: dict[Link, ForeignKey]) -> None:
        """A row that could be one of theirs, and does not say whose, has nobody's consent."""
        rows = self._rows[people]
        partition_by_person([rows, records])
        keep_people(rows, find_consenting(records, rows), "consent")
        for link, key in keys.items():
            if link is link.child.owner and people in link.parent.lineage:
                key.child.drop_where("nobody", pl.col(key.ends()[0]).is_null())


def share_of(table: Copied) -> float:
    """The share that the policy takes of its people, or of those whom it belongs to."""
    return min(1 if each.terms.share is None else each.terms.share for each in table.lineage)
