"""Writes Parquet, from columns that may be narrower than the types that the file declares."""

import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tirai._columns.codes import distinct_values
from tirai._columns.frames import frame_from_series
from tirai._columns.sanitize import compact_nested
from tirai._engine.create import from_frame
from tirai._engine.narrow import categories, widen
from tirai._engine.pipe import pipe
from tirai._engine.sizes import in_order
from tirai._engine.table import PartitionedTable

# Each row group repeats all levels of an Enum.
_MOST_LEVELS = 2**13


def write(
    parts: PartitionedTable,
    path: Path | str,
    schema: Mapping[str, pl.DataType] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """The file has the types of `schema`, for the columns that are in it.

    Parquet stores an Enum just as it stores a String, and Polars writes one in a third of the time.
    So the codes of a table in memory are written as an Enum, which the file declares as text.
    """
    types = dict(schema or {})
    texts = {name: dtype for name, dtype in types.items() if dtype == pl.String}
    if (whole := parts.collect_if_small()) is not None and texts:
        jobs = (partial(_as_enum, cells) if cells.name in texts else cells.clone for cells in whole)
        parts = from_frame(frame_from_series(in_order(jobs)))
    else:
        parts = parts.map(lambda part: widen(part, texts))

    def sink(rows: pl.LazyFrame) -> None:
        given = rows.collect_schema()
        declared = {name: types.get(name, dtype) for name, dtype in given.items()}
        narrow = [(at, name) for at, name in enumerate(given) if given[name] != declared[name]]
        casts = [pl.nth(at).cast(declared[name]) for at, name in narrow if given[name] != pl.Enum]
        rows.with_columns(casts).sink_parquet(
            path,
            # Higher levels of Zstandard search dictionary codes and tokens in vain.
            compression_level=1,
            metadata=_declaring(declared) if len(casts) < len(narrow) else None,
            storage_options=storage_options,
        )

    pipe(parts.map(compact_nested), sink)


def _as_enum(cells: pl.Series) -> pl.Series:
    """The file lists the levels, so those are just the values that occur, and are sorted."""
    if (values := categories(cells)) is None or len(values) > _MOST_LEVELS:
        return widen(cells.to_frame(), {cells.name: pl.String()}).to_series()
    levels = pl.Enum(distinct_values(cells).drop_nulls().cast(pl.String).sort())
    return values.cast(levels, strict=False).gather(cells.to_physical())


def _declaring(schema: dict[str, pl.DataType]) -> dict[str, str]:
    """The metadata by which readers know the types of a file's columns."""
    pl.DataFrame(schema=schema).write_parquet(empty := io.BytesIO())
    return pl.read_parquet_metadata(empty.getvalue())
