"""The kinds of frame that a user may pass, and how each is brought into memory."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, cast

import polars as pl

from tirai._base.errors import InvalidType, TiraiError, Unreadable
from tirai._base.files import FilePath
from tirai._io.streams import Stream, scans_stream, watching


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class DaskFrame(Protocol):
    def __dask_graph__(self) -> Any: ...
    def compute(self) -> Any: ...


class Opened(ABC):
    """A table that tirai has opened itself, and passes on as a frame."""

    @abstractmethod
    def collect(self) -> pl.DataFrame: ...


Frame = pl.DataFrame | pl.LazyFrame | ArrowStream | DaskFrame | FilePath | Opened
Check = Callable[[pl.DataFrame], object]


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


@contextmanager
def converting() -> Iterator[None]:
    try:
        yield
    except TiraiError:
        raise
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        # The cause would quote a cell.
        raise InvalidType(
            "The table cannot be converted to Arrow. Give each column one type, such as by "
            "astype('string') on a pandas column of mixed objects. If it is a stream, check that "
            "it can be read to its end."
        ) from None


@contextmanager
def without_panic() -> Iterator[None]:
    """For running the caller's own plan. A panic is no `Exception`, so few programs catch it."""
    try:
        yield
    except pl.exceptions.PanicException as error:
        raise Unreadable(
            "Polars broke down on the frame. If one of its files is damaged, replace it."
        ) from error


def as_polars(frame: Frame, check: Check | None = None) -> pl.DataFrame | pl.LazyFrame:
    """For work that needs the table in memory.

    A stream can be read only once, so `check` first gets its columns without rows, and can refuse
    the caller's arguments. It is not called for any other frame.
    """
    if isinstance(frame, pl.LazyFrame) and scans_stream(frame) and check:
        check(pl.DataFrame(schema=frame.collect_schema()))
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    if isinstance(frame, Opened | str | os.PathLike) or is_dask(frame):
        from tirai._io.opening import as_source

        return as_source(frame).collect()
    if isinstance(frame, pl.Series) or not hasattr(frame, "__arrow_c_stream__"):
        raise InvalidType(
            "frame must be a Polars DataFrame or LazyFrame, a Dask DataFrame, a table with an "
            "Arrow stream (pandas, PyArrow, DuckDB) or the path of Parquet files, not "
            f"{type(frame).__name__}."
        )
    with converting():
        if not is_stream(frame) or is_relation(frame):
            return pl.DataFrame(cast(ArrowStream, frame))
        stream = Stream(frame)
    if check:
        check(pl.DataFrame(schema=stream.schema))
    with converting(), watching(plan := stream.start()):
        return plan.collect()


def collect(frame: Frame, check: Check | None = None) -> pl.DataFrame:
    table = as_polars(frame, check)
    if isinstance(table, pl.DataFrame):
        return table
    with without_panic(), watching(table):
        return table.collect()
