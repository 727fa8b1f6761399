"""The tables of an open database as lazy frames, which all read its one snapshot."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import polars as pl
from polars.io.plugins import register_io_source

from tirai._io.source import Source

if TYPE_CHECKING:
    from tirai._io.databases.database import Database

_ATTRIBUTE = "_tirai_table"


class StoredTable(NamedTuple):
    """Some columns of a table, in a database that is open both ways."""

    plain: "Database"
    private: "Database"
    name: str
    columns: Sequence[str]

    def source(self, private: bool) -> Source:
        return (self.private if private else self.plain).source(self.name, self.columns)


def lazy_frame(table: StoredTable) -> pl.LazyFrame:
    """No row is read until its schema is asked for.

    The frame remembers its table, so that a private job can go by the catalogue alone.
    """

    def batches(
        names: list[str] | None, condition: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for batch in table.source(False).batches(names or table.columns):
            if rows is not None:
                batch, rows = batch.head(rows), max(rows - batch.height, 0)
            yield batch if condition is None else batch.filter(condition)
            if rows == 0:
                return

    frame = register_io_source(batches, schema=lambda: table.source(False).schema)
    setattr(frame, _ATTRIBUTE, table)
    return frame


def table_behind(frame: object) -> StoredTable | None:
    """That of a frame from `lazy_frame`. A frame that is derived from one has none."""
    return vars(frame).get(_ATTRIBUTE) if isinstance(frame, pl.LazyFrame) else None
