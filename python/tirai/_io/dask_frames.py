"""Reads the partitions of a Dask DataFrame as Polars frames of one schema.

The index is left out, as it is of a pandas table.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType
from tirai._columns.frames import frame_from_series, select_columns
from tirai._columns.text import is_text
from tirai._engine.create import from_dask
from tirai._engine.table import PartitionedTable
from tirai._io.redaction import converting


def schema_of(frame: Any) -> pl.Schema:
    """From the declared types alone. Those of Python objects would depend on the cells."""
    for name, dtype in frame.dtypes.items():
        if not isinstance(name, str) or dtype == "object":
            raise InvalidType(
                f"Column {name!r} of the Dask DataFrame needs a name that is text, and a type "
                "other than object. Use rename, or astype('string')."
            )

    def declared(name: str, dtype: pl.DataType) -> pl.DataType:
        # Categories that Dask has not seen yet have no type.
        unseen = dtype == pl.Null and frame.dtypes[name] == "category"
        return pl.Categorical() if unseen or isinstance(dtype, pl.Categorical | pl.Enum) else dtype

    return pl.Schema({n: declared(n, dtype) for n, dtype in _converted(frame._meta).schema.items()})


def read(frame: Any, schema: pl.Schema, names: Sequence[str]) -> PartitionedTable:
    def as_declared(series: pl.Series) -> pl.Series:
        dtype = schema[series.name]
        if not series.count():
            return pl.Series(series.name, dtype=dtype).clear(len(series))
        same_kind = isinstance(dtype, pl.String | pl.Categorical) and is_text(series.dtype)
        if not (same_kind or series.dtype == dtype or _fits(series, dtype)):
            raise InvalidType(
                f"Dask declares the type {dtype} for {series.name!r}, and a partition has another. "
                "Correct its meta=, use astype, or read with dtype_backend='pyarrow'."
            )
        return series.cast(dtype)

    def converted(partition: Any) -> pl.DataFrame:
        return frame_from_series(map(as_declared, select_columns(_converted(partition), names)))

    return from_dask(frame[list(names)].to_delayed(), converted)


def _fits(series: pl.Series, dtype: pl.DataType) -> bool:
    """Whether a cast changes no value. One null turns a partition's integers into floats."""
    if series.dtype.is_float() and dtype.is_integer():
        # A larger ID may have been rounded, here and not in the person's other partitions.
        alike = (series.abs() < 2**53).all()
    elif isinstance(series.dtype, pl.Datetime) and isinstance(dtype, pl.Datetime):
        alike = series.dtype.time_zone == dtype.time_zone
    else:
        alike = all(each.is_integer() or each.is_float() for each in (series.dtype, dtype))
    back = series.cast(dtype, strict=False).cast(series.dtype, strict=False) if alike else None
    return back is not None and back.equals(series)


def _converted(partition: Any) -> pl.DataFrame:
    with converting():
        return pl.DataFrame(partition.reset_index(drop=True))
