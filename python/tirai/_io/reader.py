"""The former way to read a file, for the callers that `open_table` has not reached."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from tirai._base.files import FilePath
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai._io.source import Origin, Source


@dataclass(frozen=True, kw_only=True)
class Reader(Options):
    def open(
        self, path: FilePath, columns: Collection[str] | None = None, *, private: bool = False
    ) -> pl.DataFrame | Source:
        table = open_table(path, self, private=private, columns=columns)
        return table if table.rereads else table.collect()

    def read(
        self, path: FilePath, columns: Collection[str] | None = None, *, private: bool = False
    ) -> pl.DataFrame:
        return open_table(path, self, private=private, columns=columns, hold=True).collect()

    def respelled(self, table: Any, names: Collection[str], *, private: bool = False) -> Any:
        if isinstance(table, pl.DataFrame):
            return super().respelled(table, names, private=private)
        if not (names and self.may_respell(private)):
            return table
        return replace(table, origin=Origin(table.origin.given, self, private)).respelled(names)
