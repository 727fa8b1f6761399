"""The INT96 times in Parquet from Spark, Hive and Impala, which span the years 1 to 9999.

Polars reads them as nanoseconds, and turns each outside 1677 to 2262 into 2262-04-11. Asked for
microseconds, it reads every year.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from tirai._base.errors import FileError
from tirai._columns.frames import map_dtype

Scan = Callable[..., pl.LazyFrame]

_NANOSECONDS = pl.Datetime("ns")
# What Polars gives for a time that nanoseconds cannot count.
_SATURATED = [-(2**63), 2**63 - 1]
# A table has one writer as a rule, so this many of its footers speak for all.
_FOOTERS = 8


def scan_keeping_times(name: str, files: Sequence[str], private: bool) -> Scan:
    """`polars.scan_parquet` of `files`, with their times as they are stored. It takes more options.

    INT96 is read in microseconds, unless it has finer digits. If `private`, those are cut off, so
    that no cell decides on a type or an error.
    """
    plain = _scan(files)
    schema = plain.collect_schema()
    names = [column for column, dtype in schema.items() if _coarser(dtype) != dtype]
    spread = {files[at * (len(files) - 1) // (_FOOTERS - 1)] for at in range(_FOOTERS)}
    footers = {file: pl.read_parquet_metadata(file) for file in spread if names}
    # Arrow's own schema names a unit that holds every time of the file.
    unsure = [file for file, footer in footers.items() if "ARROW:schema" not in footer]
    if unsure and not private:
        names = [n for n in names if any(_is_int96(file, n, schema[n]) for file in unsure)]
        # Spark has only microseconds, which spares a pass.
        if not all(any("org.apache.spark" in key for key in keys) for keys in footers.values()):
            names = [column for column in names if not _needs_nanoseconds(name, plain, column)]
    if not (unsure and names):
        return partial(_scan, files)
    asked = dict(schema) | {n: map_dtype(_coarser(schema[n]), _as_entries) for n in names}
    # Some files of a folder may hold plain nanoseconds.
    casts = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")

    def scan(**options: Any) -> pl.LazyFrame:
        table = _scan(files, schema=asked, cast_options=casts, **options)
        maps = {n: _coarser(schema[n]) for n in names if _coarser(schema[n]) != asked[n]}
        return table.cast(pl.Schema(maps)) if maps else table

    return scan


def _scan(files: Sequence[str], **options: Any) -> pl.LazyFrame:
    # By default Polars filters as it decodes, and then passes over some damaged pages.
    usual: dict[str, Any] = {"glob": False, "parallel": "row_groups", "hive_partitioning": False}
    return pl.scan_parquet(list(files), **usual | options)


def _coarser(dtype: pl.DataType) -> pl.DataType:
    """With microseconds for nanoseconds, at any depth. INT96 has no time zone."""
    return map_dtype(dtype, lambda each: pl.Datetime("us") if each == _NANOSECONDS else each)


def _as_entries(dtype: Any) -> Any:
    """Polars reads a map's times in the unit that is asked for only if it is asked for a list."""
    if not isinstance(dtype, pl.Map):
        return dtype
    return pl.List(pl.Struct({"key": dtype.key, "value": dtype.value}))


def _is_int96(file: str, column: str, dtype: pl.DataType) -> bool:
    """Polars shows no physical type, but only INT96 can be read in another unit without a cast."""
    coarser = map_dtype(_coarser(dtype), _as_entries)
    asked = _scan([file], schema={column: coarser}, extra_columns="ignore")
    try:
        return not asked.head(1).collect().is_empty()
    except pl.exceptions.SchemaError:
        return False


def _needs_nanoseconds(name: str, table: pl.LazyFrame, column: str) -> bool:
    """Takes a pass over the column, and refuses one that neither unit can hold."""
    schema, fine, far = table.collect_schema(), False, False
    for times in _times(pl.nth(schema.names().index(column)), schema[column]):
        count = pl.col("count")
        saturated = count.is_in(_SATURATED)
        found = table.select(count=times.to_physical()).select(
            fine=((count % 1000 != 0) & ~saturated).any(), far=saturated.any()
        )
        signs = found.collect(engine="streaming").row(0)
        fine, far = fine or signs[0], far or signs[1]
    if fine and far:
        raise FileError(
            f"Column {column!r} of {name} has INT96 times with nanoseconds, and others outside the "
            "years 1677 to 2262. No type holds both. Export it in microseconds."
        )
    return fine


def _times(cells: pl.Expr, dtype: Any) -> Iterator[pl.Expr]:
    """Each flat column of nanoseconds in `cells`."""
    if isinstance(dtype, pl.Struct):
        for at, field in enumerate(dtype.fields):
            yield from _times(cells.struct[at], field.dtype)
    elif isinstance(dtype, pl.Map):
        yield from _times(cells.map.entries(), _as_entries(dtype))
    elif isinstance(dtype, pl.List | pl.Array):
        yield from _times(cells.explode(empty_as_null=True), dtype.inner)
    elif dtype == _NANOSECONDS:
        yield cells
