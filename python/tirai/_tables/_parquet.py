"""Parquet."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from tirai._folders import Files
from tirai._parts import Parts
from tirai._tables._header import pick
from tirai._tables._options import Options
from tirai._tables._pipe import pipe


def read(path: Path, options: Options, columns: Collection[str] | None) -> pl.DataFrame:
    return pick(path, Files.at(path, private=options.private).frame, columns)


def write(parts: Parts, path: Path) -> None:
    pipe(parts, lambda rows: rows.sink_parquet(path))
