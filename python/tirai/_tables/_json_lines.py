"""JSON Lines: an object on each line."""

import codecs
from collections.abc import Collection
from pathlib import Path

import polars as pl

from tirai._parts import Parts
from tirai._tables._header import pick
from tirai._tables._options import Options


def read(path: Path, options: Options, columns: Collection[str] | None) -> pl.DataFrame:
    """Values become text, as a CSV's cells are, so that no row decides the type of another."""
    text = path.read_bytes().decode(options.encoding).encode().removeprefix(codecs.BOM_UTF8)
    keys = pl.scan_ndjson(text, infer_schema_length=None).collect_schema().names()
    return pick(path, pl.scan_ndjson(text, schema=dict.fromkeys(keys, pl.String)), columns)


def write(parts: Parts, path: Path) -> None:
    """JSON has no NaN or infinity, so a column with one becomes text, and gains no nulls."""

    def unbounded(part: pl.DataFrame) -> set[str]:
        return {s.name for s in part if s.dtype.is_float() and not s.is_finite().all()}

    parts = parts.keep()
    names = parts.fold(unbounded, lambda these, those: these | those)
    with path.open("wb") as file:
        for part in parts:
            part.with_columns(part[name].cast(pl.String) for name in names).write_ndjson(file)
