"""The one way in: whatever a user passes as a table becomes a `Source`."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType
from tirai._io.files import open_path
from tirai._io.formats.registry import has_types
from tirai._io.frames import Frame, is_dask, is_relation, is_stream
from tirai._io.options import Input, Options
from tirai._io.planned import Planned, in_memory, of_plan
from tirai._io.redaction import converting
from tirai._io.source import Origin, Partitioned, Source
from tirai._io.streams import Stream, scan_anew


def open_table(
    frame: Frame,
    options: Options | None = None,
    *,
    private: bool = False,
    columns: Collection[str] | None = None,
    hold: bool = False,
) -> Source:
    """Opens a frame, a stream, a Dask DataFrame, a file, a folder or a cloud URI.

    A `Source` is given back as it is. The other arguments matter only for a path.

    - `options`: how the file is written. An `Input` brings its own. Without any, Parquet is taken
      as it is stored, and is not held to the limits on columns and cells.
    - `private`: for DP. No row then decides on a type, an error or a warning.
    - `columns`: those that the caller will use. The others may be left out, to save memory.
    - `hold`: reads a single Parquet file whole, which is quicker, up to a few gigabytes.
    """
    if isinstance(frame, Source):
        return frame
    if isinstance(frame, Input):
        options, frame = frame, frame.path
    if not isinstance(frame, str | os.PathLike):
        return replace(_open_frame(frame), origin=Origin(frame, private=private))
    origin = Origin(frame, options or Options(), private, untyped=not has_types(frame))
    return replace(open_path(frame, options, columns, private, hold), origin=origin)


def collect(
    frame: Frame, check: Callable[[pl.DataFrame], object] | None = None, *, private: bool = False
) -> pl.DataFrame:
    """Opens a table and reads all of it, for work that needs it in memory.

    A stream can be read only once, so `check` first gets its columns without rows, and can refuse
    the caller's arguments. It is not called for a table that is at hand or can be read again.
    """
    if isinstance(frame, pl.DataFrame):
        return frame
    table = open_table(frame, private=private)
    if check and not table.rereads and (is_stream(frame) or isinstance(frame, pl.LazyFrame)):
        check(pl.DataFrame(schema=table.schema))
    return table.collect()


def _open_frame(frame: Any) -> Source:
    """Another kind of source, such as a database, gets a case here that gives a `Partitioned`."""
    if isinstance(frame, pl.DataFrame):
        return in_memory(frame)
    if isinstance(frame, pl.LazyFrame):
        return of_plan(frame)
    if is_dask(frame):
        from tirai._io import dask_frames

        schema = dask_frames.schema_of(frame)
        return Partitioned(schema, False, partial(dask_frames.read, frame, schema))
    if isinstance(frame, pl.Series) or not hasattr(frame, "__arrow_c_stream__"):
        raise InvalidType(
            "frame must be a Polars DataFrame or LazyFrame, a Dask DataFrame, a table with an "
            "Arrow stream (pandas, PyArrow, DuckDB) or the path of a file or folder, not "
            f"{type(frame).__name__}."
        )
    with converting():
        if not is_stream(frame):
            return in_memory(pl.DataFrame(frame))
        if is_relation(frame):
            return Planned(pl.DataFrame(frame.limit(0)).schema, False, partial(scan_anew, frame))
        stream = Stream(frame)
        return Planned(stream.schema, False, stream.start)
