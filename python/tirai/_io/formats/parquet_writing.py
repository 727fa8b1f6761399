"""Writes Parquet, from columns that may be narrower than the types that the file declares."""

import io
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tirai import _core
from tirai._columns.codes import distinct_values, physical
from tirai._columns.frames import frame_from_series
from tirai._columns.sanitize import compact_nested
from tirai._engine.create import from_frame
from tirai._engine.narrow import categories, widen
from tirai._engine.pipe import pipe
from tirai._engine.sizes import in_order
from tirai._engine.table import PartitionedTable
from tirai._io.formats.blocks import write_blocks

# The types that the cores write. Parquet stores each as the physical values that Polars holds.
_PLAIN = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Date, pl.Datetime, pl.Duration, pl.Time),
    *(pl.Boolean, pl.String, pl.Binary),
)
# They make the row groups of so many rows at a time.
_ROWS = 2**20
# Each row group repeats all levels of an Enum.
_MOST_LEVELS = 2**13


def write(
    parts: PartitionedTable,
    path: Path | str,
    schema: Mapping[str, pl.DataType] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """The file has the types of `schema`, for the columns that are in it."""
    types = dict(schema or {})
    if isinstance(path, Path) and types:
        parts, given = parts.with_schema()
        declared = {name: types.get(name, dtype) for name, dtype in given.items()}
        if declared != dict(given) and all(isinstance(t, _PLAIN) for t in declared.values()):
            _write_from_codes(parts, path, declared)
            return
    _write_by_polars(parts, path, types, storage_options)


def _write_from_codes(parts: PartitionedTable, path: Path, schema: dict[str, pl.DataType]) -> None:
    """The cores make the pages of narrow columns without widening them."""
    writer = _core.ParquetWriter(_without_rows(schema))

    def as_given(cells: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        dtype = schema[cells.name]
        if dtype == pl.String and (values := categories(cells)) is not None:
            return cells.to_physical(), values
        is_narrow = cells.dtype in (pl.Int8, pl.Int16, pl.Int32) and dtype in (pl.Int32, pl.Int64)
        return physical([cells if is_narrow else cells.cast(dtype)])[0], None

    def block(columns: list[tuple[pl.Series, pl.Series | None]], start: int) -> memoryview:
        return writer.write([(cells.slice(start, _ROWS), values) for cells, values in columns]).data

    def jobs() -> Iterator[Callable[[], memoryview]]:
        for part in parts:
            columns = list(map(as_given, part))
            yield from (partial(block, columns, start) for start in range(0, part.height, _ROWS))

    with path.open("wb") as file:
        # One thread makes the blocks, since the writer takes them in order.
        write_blocks(file, in_order(jobs(), threads=1))
        file.write(writer.finish())


def _write_by_polars(
    parts: PartitionedTable,
    path: Path | str,
    types: dict[str, pl.DataType],
    storage_options: dict[str, Any] | None,
) -> None:
    """For any type, and any place.

    Parquet stores an Enum just as it stores a String, and Polars writes one in a third of the time.
    So the codes of a table in memory are written as an Enum, which the file declares as text.
    """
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
    return pl.read_parquet_metadata(_without_rows(schema))


def _without_rows(schema: dict[str, pl.DataType]) -> bytes:
    pl.DataFrame(schema=schema).write_parquet(empty := io.BytesIO())
    return empty.getvalue()
