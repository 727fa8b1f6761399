"""A table as it is given: a frame, a file, a folder or a cloud URI."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from tirai._base.errors import InputChanged, InvalidValue
from tirai._base.files import FilePath
from tirai._base.validate import require_column
from tirai._engine import sizes
from tirai._engine.table import InMemoryTable, PartitionedTable
from tirai._io.formats.first_line import require_some_column
from tirai._io.formats.registry import has_types
from tirai._io.frames import Frame
from tirai._io.opening import as_source
from tirai._io.reader import Reader
from tirai._io.source import Source
from tirai.release._grid import Grid, Mask, detached

SCANNED = 10_000
# One Parquet file is read whole up to this many times the usual size, which is quicker.
_ONE_FILE = 12


@dataclass(frozen=True, repr=False)
class Input:
    _source: Source
    # Of Parquet, which has only been opened.
    path: FilePath | None
    _reader: Reader
    _private: bool = False
    _is_untyped_file: bool = False
    _respelled: frozenset[str] = frozenset()

    @classmethod
    def of(cls, given: Frame, reader: Reader, private: bool = False) -> "Input":
        """`reader` describes a file, so it leaves a frame alone. Under DP, pass `private`."""
        if not isinstance(given, str | os.PathLike):
            return cls(as_source(given), None, Reader(), private)
        table = reader.open(given, private=private)
        path = given if isinstance(table, Source) else None
        return cls(as_source(table), path, reader, private, not has_types(given))

    def respelled(self, names: Iterable[str]) -> "Input":
        """The same table, with the numbers and dates of `names` in their plain spelling.

        A column is rewritten once however often it is named. A name that it lacks is ignored.
        """
        return replace(self, _respelled=self._respelled.union(names))

    @property
    def schema(self) -> pl.Schema:
        return self._source.schema

    def require_columns(self, names: Sequence[str]) -> None:
        """Refuses a name that the table lacks, without listing the cells of a doubtful header."""
        if self._private and self._is_untyped_file:
            require_some_column(names, self.schema)
        for name in names:
            require_column(name, self.schema)

    def read(self, names: Iterable[str]) -> PartitionedTable:
        """One pass over those columns or, without any, over the first."""
        names = self._ordered(names)
        if self.path and Path(self.path).is_file() and self._fits(Path(self.path), names):
            table = self._reader.read(self.path, names, private=self._private)
            return InMemoryTable(
                self._reader.respelled(table, self._respelled, private=self._private)
            )
        source = self._reader.respelled(self._source, self._respelled, private=self._private)
        return source.read(names)

    def stored(self, names: Iterable[str]) -> Grid:
        schema = {name: self.schema[name] for name in self._ordered(names)}
        return Grid.of(self.read(schema), schema)

    def _ordered(self, names: Iterable[str]) -> list[str]:
        if not (wanted := set(names) or set(list(self.schema)[:1])):
            raise InvalidValue("The table has no columns.")
        return [name for name in self.schema if name in wanted]

    def _fits(self, path: Path, names: list[str]) -> bool:
        if path.stat().st_size > _ONE_FILE * sizes.HELD:
            return False
        file = pl.scan_parquet(path, glob=False)
        try:
            rows, top = file.select(pl.len()).collect().item(), file.head(1000).collect()
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return False  # Reading it says why, and quotes no cell.
        each = sizes.estimated_bytes(pl.DataFrame({name: top.get_column(name) for name in names}))
        return bool(rows * each <= _ONE_FILE * sizes.HELD * top.height)

    def sample(self, parts: PartitionedTable) -> tuple[pl.DataFrame, int]:
        """The `scanned` rows of a pass over files, and the number of all its rows."""
        height = self._source.read(list(self.schema)[:1]).height()
        wanted, found, start = scanned(height), [], 0
        for part in parts:
            if start + part.height > height:
                raise InputChanged("The table")
            found.append(detached(part.filter(wanted[start : start + part.height])))
            start += part.height
        if start != height:
            raise InputChanged("The table")
        return pl.concat(found), height


def scanned(height: int) -> Mask:
    """The rows that a scan judges a table by: the same each night."""
    wanted = np.zeros(height, bool)
    wanted[np.random.default_rng(0).choice(height, min(height, SCANNED), False)] = True
    return wanted
