"""Arrow's IPC file format, which is also Feather's."""

import io
from collections.abc import Collection
from pathlib import Path

import polars as pl

from tirai._parts import Parts
from tirai._tables._header import pick
from tirai._tables._options import Options
from tirai._tables._pipe import pipe


def read(path: Path, _options: Options, columns: Collection[str] | None) -> pl.DataFrame:
    return pick(path, pl.scan_ipc(path, glob=False), columns)


def write(parts: Parts, path: Path) -> None:
    pipe(parts.map(_only_values), lambda rows: rows.sink_ipc(path))


def _only_values(table: pl.DataFrame) -> pl.DataFrame:
    """An Arrow file holds buffers whole: with the text of dropped rows, and the values under nulls.

    Parquet holds only values, so passing through it leaves those behind, at any depth of nesting.
    """
    values = io.BytesIO()
    table.write_parquet(values, compression="uncompressed", statistics=False)
    values.seek(0)
    return pl.read_parquet(values)
