"""Arrow's IPC file format, which is also Feather's."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from tirai._engine.pipe import pipe
from tirai._engine.table import PartitionedTable
from tirai._io.formats.header import pick
from tirai._io.options import Options


def read(path: Path, _options: Options, columns: Collection[str] | None) -> pl.DataFrame:
    return pick(path, pl.scan_ipc(path, glob=False), columns)


def write(parts: PartitionedTable, path: Path) -> None:
    pipe(parts, lambda rows: rows.sink_ipc(path))
