"""The kinds of frame that a user may pass."""

from typing import Any, Protocol

import polars as pl

from tirai._base.files import FilePath
from tirai._io.source import Source


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class DaskFrame(Protocol):
    def __dask_graph__(self) -> Any: ...
    def compute(self) -> Any: ...


Frame = pl.DataFrame | pl.LazyFrame | ArrowStream | DaskFrame | FilePath | Source


def is_dask(frame: object) -> bool:
    return (
        hasattr(type(frame), "__dask_graph__")
        and hasattr(type(frame), "columns")
        and getattr(frame, "ndim", 2) == 2
    )


def is_relation(frame: object) -> bool:
    """Whether it is DuckDB's, which runs its query anew for each stream."""
    return type(frame).__name__ == "DuckDBPyRelation"


def is_stream(frame: object) -> bool:
    """Whether it gives Arrow batches, and is no table in memory, which would know its shape."""
    in_memory = isinstance(frame, pl.DataFrame | pl.LazyFrame | pl.Series) or any(
        hasattr(type(frame), name) for name in ("nbytes", "memory_usage")
    )
    return hasattr(frame, "__arrow_c_stream__") and not in_memory
