"""Reads the partitions of a Dask DataFrame as Polars frames of one schema.

The index is left out, as it is of a pandas table.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from tirai._errors import InvalidType
from tirai._frames import collect, only, side_by_side
from tirai._parts._base import Parts
from tirai._parts._cluster import Clustered
from tirai._text import is_text


def schema_of(frame: Any) -> pl.Schema:
    """From the declared types alone. Those of Python objects would depend on the cells."""
    for name, dtype in frame.dtypes.items():
        if not isinstance(name, str) or dtype == "object":
            raise InvalidType(
                f"Column {name!r} of the Dask DataFrame needs a name that is text, and a type "
                "other than object. Use rename, or astype('string')."
            )
    declared = _converted(frame._meta).schema
    return pl.Schema(
        {
            name: pl.Categorical() if isinstance(dtype, pl.Categorical | pl.Enum) else dtype
            for name, dtype in declared.items()
        }
    )


def read(frame: Any, schema: pl.Schema, names: Sequence[str]) -> Parts:
    def as_declared(series: pl.Series) -> pl.Series:
        dtype = schema[series.name]
        same_kind = isinstance(dtype, pl.String | pl.Categorical) and is_text(series.dtype)
        if not (same_kind or series.dtype in (dtype, pl.Null) or series.is_empty()):
            raise InvalidType(
                f"Dask declares the type {dtype} for {series.name!r}, and a partition has another. "
                "Correct its meta=, or use astype."
            )
        return series.cast(dtype)

    def converted(_: int, partition: Any) -> pl.DataFrame:
        return side_by_side(map(as_declared, only(_converted(partition), names)))

    return Clustered(frame[list(names)].to_delayed(), converted)


def _converted(partition: Any) -> pl.DataFrame:
    return collect(partition.reset_index(drop=True))
