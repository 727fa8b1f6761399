"""Parquet."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from tirai._engine.pipe import pipe
from tirai._engine.table import PartitionedTable
from tirai._io.formats.header import pick
from tirai._io.int96 import scan_keeping_times
from tirai._io.lakehouse import require_plain_files
from tirai._io.options import Options


def read(path: Path, options: Options, columns: Collection[str] | None) -> pl.DataFrame:
    name, files = str(path), [path.absolute().as_posix()]
    require_plain_files(name, files)
    # Nothing is filtered here, so Polars may choose how to share out the work.
    return pick(path, scan_keeping_times(name, files, options.private)(parallel="auto"), columns)


def write(parts: PartitionedTable, path: Path) -> None:
    pipe(parts, lambda rows: rows.sink_parquet(path))
