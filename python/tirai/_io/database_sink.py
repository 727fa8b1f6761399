"""Writes a table into a database."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from tirai._base.files import FilePath
from tirai._engine.table import PartitionedTable
from tirai._io.databases.address import Address
from tirai._io.databases.target import check_table, check_target, declared_columns, writing
from tirai._io.layout import Written
from tirai._io.opening import collect, open_table
from tirai._io.options import Input
from tirai._io.sink import Sink


@dataclass(frozen=True, repr=False, kw_only=True)
class DatabaseSink(Sink):
    """A table of a database. Its `path` is the URL of the database."""

    address: Address
    table: str
    # The tables that are read.
    inputs: tuple[Address, ...] = ()

    @property
    def paths(self) -> list[str]:
        return [str(self.address.path)] if self.address.path else []

    def require_fit(
        self, schema: pl.Schema, relabelled: Collection[str] = (), rows: int = 0
    ) -> None:
        check_table(self.address, self.table, schema)

    @contextmanager
    def _writing(
        self, parts: PartitionedTable, schema: pl.Schema, labels: Collection[str]
    ) -> Iterator[tuple[FilePath, Written]]:
        with writing(self.address, self.inputs) as target:
            target.add(self.table, schema, parts, declared_columns(self.inputs))
            yield self.path, []

    @property
    def _has_types(self) -> bool:
        return True

    @property
    def _ending(self) -> str:
        return ""

    def _scan(self, schema: pl.Schema, files: Written) -> pl.LazyFrame:
        written = Input(replace(self.address, table=self.table).url)
        return pl.defer(partial(collect, written), schema=lambda: open_table(written).schema)

    def require_free(self) -> None:
        check_target(self.address, self.inputs)
