"""The one way in: whatever a user passes as a table becomes a `Source`."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.errors import FileError, InvalidType, InvalidValue, TiraiError
from tirai._base.files import FilePath
from tirai._base.redaction import POLARS_ERRORS, redact_errors
from tirai._base.wording import option
from tirai._columns.frames import select_columns
from tirai._engine import sizes
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai._io.folders import Files, Stamps, is_parquet
from tirai._io.formats.header import Chosen, chosen
from tirai._io.formats.registry import format_of, has_types
from tirai._io.frames import Frame, is_dask, is_relation, is_stream
from tirai._io.options import CENTURY_HINT, Input, Options
from tirai._io.redaction import converting
from tirai._io.source import Origin, Partitioned, Planned, Source, in_memory, of_plan
from tirai._io.streams import Stream, scan_anew

MOST_CELL_BYTES = 2**20
# With `hold`, one Parquet file is read whole up to this many times the usual size.
_ONE_FILE = 12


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
    return replace(_open_path(frame, options, columns, private, hold), origin=origin)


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


def _open_path(
    path: FilePath, options: Options | None, columns: Chosen, private: bool, hold: bool
) -> Source:
    """Parquet, which may be a folder or a cloud URI, is only opened. Any other file is read."""
    if private and options and options.leaves_century_open:
        # Under DP the cells cannot show whether the century matters.
        raise InvalidValue(f"The date format of {path} has two-digit years. {CENTURY_HINT}")
    if not is_parquet(path):
        # A pipe has no size or time that could hold still.
        with Stamps(name := os.fspath(path), filter(os.path.isfile, [name])).unchanged():
            return in_memory(_read(Path(path), options or Options(), columns, private))
    files = Files.at(path, private=private)
    source = Planned(files.frame.collect_schema(), True, files.frame.clone, files)
    if options is None:
        return source
    table, names = _with_keys_as_text(source, files, options), list(source.schema)
    schema = {names[at]: table.schema[names[at]] for at in chosen(Path(path), names, columns)}

    def read(names: Sequence[str]) -> PartitionedTable:
        if hold and Path(path).is_file() and _fits_in_memory(Path(path), names):
            with files.reading():
                return from_frame(select_columns(_read(Path(path), options, names, private), names))
        return table.read(names).map(lambda part: _checked(path, part, options, numbered=False))

    return Partitioned(pl.Schema(schema), True, read)


def _read(path: Path, options: Options, columns: Chosen, private: bool) -> pl.DataFrame:
    """`columns`, or all, in the file's order. Only Parquet and Arrow give more than text.

    What a row reads as depends on no other row. If `private`, only the first line decides
    whether this raises or warns, and whether the file is well formed and within the limits.
    """
    form = format_of(path)
    try:
        with redact_errors(f"Cannot read {path}: it is not {form.description}.", FileError):
            table = form.read(path, options, columns, private)
    except TiraiError:
        raise
    except OSError as error:
        cause = error.strerror or f"it is missing, or is not {form.description}"
        raise FileError(f"Cannot read {path}: {cause}.") from None
    except UnicodeError:
        hint = f"Pass its own encoding, by {option(encoding=...)}."
        raise FileError(f"{path} is not {options.encoding} text. {hint}") from None
    return _checked(path, table, options, numbered=True)


def _with_keys_as_text(source: Source, files: Files, options: Options) -> Source:
    """A partition's key is text in a folder's name, so the options hold for it too.

    One that they would change, as %Y%m%d does 20240115, is not taken for a number or a date.
    """

    def is_changed(texts: list[str]) -> bool:
        text = pl.Series(texts, dtype=pl.String)
        return not (set(texts).isdisjoint(options.null) and options.plain(text).equals(text))

    keys = {key for key, texts in files.keys.items() if is_changed(texts)}
    places = [at for at, name in enumerate(source.schema) if name in keys]
    return source.with_columns([pl.nth(places).cast(pl.String)]) if places else source


def _fits_in_memory(path: Path, names: Sequence[str]) -> bool:
    if path.stat().st_size > _ONE_FILE * sizes.HELD:
        return False
    file = pl.scan_parquet(path, glob=False)
    try:
        rows, top = file.select(pl.len()).collect().item(), file.head(1000).collect()
    except (OSError, *POLARS_ERRORS):
        return False  # Reading it says why, and quotes no cell.
    each = sizes.estimated_bytes(select_columns(top, names))
    return bool(rows * each <= _ONE_FILE * sizes.HELD * top.height)


def _checked(path: FilePath, table: pl.DataFrame, options: Options, numbered: bool) -> pl.DataFrame:
    """Refuses a cell that is too large, and reads the texts of `options.null` as null."""
    longest = table.lazy().select(
        pl.selectors.string().str.len_bytes().max(), pl.selectors.binary().bin.size().max()
    )
    for size in longest.collect():
        if (size.item() or 0) > MOST_CELL_BYTES:
            row = table.get_column(size.name).cast(pl.Binary).bin.size().arg_max() or 0
            which = f"Row {row + 1:,}" if numbered else "A row"
            raise InvalidValue(
                f"{which} of {path} has a cell of over {MOST_CELL_BYTES:,} bytes, the "
                f"limit, in column {size.name!r}. Shorten it, or export without that column."
            )
    return options.with_nulls(table)
