"""The one way in: whatever a user passes as a table becomes a `Source`."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.optional import optional
from tirai._base.redaction import POLARS_ERRORS
from tirai._base.wording import option_name
from tirai._columns.frames import select_columns
from tirai._engine import sizes
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai._io.databases.address import is_database
from tirai._io.databases.frames import table_behind
from tirai._io.folders import Files, is_parquet, is_pattern, is_uri, list_files
from tirai._io.formats.arrow import from_arrow, needs_pyarrow
from tirai._io.formats.opened import require_few_columns, require_short_cells
from tirai._io.formats.text_file import ending_of
from tirai._io.frames import Frame, is_dask, is_relation, is_stream
from tirai._io.int96 import scan_keeping_times
from tirai._io.lakehouse import is_delta, scan_delta
from tirai._io.options import CENTURY_HINT, Input, Options
from tirai._io.redaction import converting
from tirai._io.source import Origin, Partitioned, Planned, Source, Verbatim, in_memory, of_plan
from tirai._io.streams import Stream, scan_anew

_TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
# With `hold`, one Parquet file is read whole up to this many times the usual size.
_ONE_FILE = 12


def open_table(
    frame: Frame,
    options: Options | None = None,
    *,
    private: bool = False,
    columns: Collection[str] | None = None,
    asked: Iterable[object] = (),
    hold: bool = False,
) -> Source:
    """Opens a frame, a stream, a Dask DataFrame, a file, folder or pattern, a URI or a database.

    A `Source` stays open as it is. The other arguments matter only for a path.

    - `options`: how the file is written. An `Input` brings its own. Without any, Parquet is taken
      as it is stored, and is not held to the limits on columns and cells.
    - `private`: for DP. No row then decides on a type, an error or a warning.
    - `columns`: those that the caller will use. The others may be left out, to save memory.
    - `asked`: the caller's arguments that name columns. Those, and `columns`, may differ from a
      file's in letter case, and get plain values if they have an extension type.
    - `hold`: reads a single Parquet file whole, which is quicker, up to a few gigabytes.
    """
    if isinstance(frame, Input):
        options, frame = frame, frame.path
    if isinstance(frame, str | os.PathLike):
        origin = Origin(frame, options or Options(), private)
        frame = _open_path(origin, frame, options is None, list(columns or ()), hold)
    if stored := table_behind(frame):
        frame = stored.source(private)
    if not isinstance(frame, Source):
        frame = replace(_open_frame(frame), origin=Origin(frame, private=private))
    names = [*(columns or ()), *_names_in(asked)]
    return frame.answering_to(names).unwrapping(names)


def collect(
    frame: Frame,
    check: Callable[[pl.DataFrame], object] | None = None,
    *,
    private: bool = False,
    asked: Iterable[object] = (),
) -> pl.DataFrame:
    """Opens a table and reads all of it, for work that needs it in memory.

    A stream can be read only once, so `check` first gets its columns without rows, and can refuse
    the caller's arguments. It is not called for a table that is at hand or can be read again.
    """
    if isinstance(frame, pl.DataFrame):
        return frame
    table = open_table(frame, private=private, asked=asked)
    if check and not table.rereads and (is_stream(frame) or isinstance(frame, pl.LazyFrame)):
        check(pl.DataFrame(schema=table.schema))
    return table.collect()


def _names_in(arguments: Iterable[object]) -> list[str]:
    """An iterator is passed over, since it could not be read again."""
    lists = (each if isinstance(each, list | tuple | set | dict) else [each] for each in arguments)
    return [name for each in lists for name in each if isinstance(name, str)]


def _open_frame(frame: Any) -> Source:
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
            return in_memory(_converted(frame))
        if is_relation(frame):
            return Planned(pl.DataFrame(frame.limit(0)).schema, False, partial(scan_anew, frame))
        stream = Stream(frame)
        return Planned(stream.schema, False, stream.start)


def _converted(table: Any) -> pl.DataFrame:
    """Polars refuses most types that it lacks, and panics at the widest decimals."""
    is_pandas = hasattr(type(table), "reset_index")
    types = table.dtypes.to_list() if is_pandas else getattr(table, "schema", ())
    if "decimal256" not in str(types):
        with suppress(pl.exceptions.ComputeError):
            return pl.DataFrame(table)
    return from_arrow(
        optional("pyarrow", "arrow").table(table.reset_index(drop=True) if is_pandas else table)
    )


def _open_path(
    origin: Origin, path: FilePath, as_stored: bool, columns: Sequence[str], hold: bool
) -> Source:
    name, options, private = os.fspath(path), origin.options, origin.private
    if private and options.leaves_century_open:
        # Under DP the cells cannot show whether the century matters.
        raise InvalidValue(f"The date format of {path} has two-digit years. {CENTURY_HINT}")
    if is_database(path):
        from tirai._io.databases.opening import open_database

        source = replace(
            open_database(path, private=private).select(options, columns), origin=origin
        )
        return source.map_cells(options.with_nulls) if options.null else source
    if options.query is not None or options.table is not None:
        key = option_name("table" if options.query is None else "query")
        raise InvalidValue(f"{path} is not a database, so leave out {key}.")
    if not (is_parquet(path) or is_pattern(path)):
        # A command on Parquet starts sooner without the modules of all other formats.
        from tirai._io.files import open_files

        return open_files(origin, name, [name], columns)
    if is_delta(name):
        plan = scan_delta(name)
        source = Planned(plan.collect_schema(), True, plan.clone, origin=origin)
        return source if as_stored else _checked(source, path)
    root, found = listed = list_files(path)
    if found and not is_uri(path):
        is_text = all(ending_of(Path(file)) in _TEXT_ENDINGS for file in found)
        first = pl.scan_parquet(found[0], glob=False, hive_partitioning=False)
        if is_text or needs_pyarrow(first):
            from tirai._io.files import open_files

            return open_files(origin, root, found, columns, is_parquet=not is_text)
    files = Files.at(path, private=private, listed=listed)
    source = Planned(files.frame.collect_schema(), True, files.frame.clone, files, origin=origin)
    if not as_stored:
        source = _checked(_with_keys_as_text(source, files, options), path)
        if hold and Path(path).is_file():
            source = _held_if_small(source, files, Path(path))
    types = (pl.Int32, pl.Int64) if options.null else (pl.Int32, pl.Int64, pl.String)
    plain = {n: n for n, dtype in source.schema.items() if dtype in types and n not in files.keys}
    return source if is_uri(path) else source.with_verbatim(Verbatim(files, plain))


def _held_if_small(table: Source, files: Files, path: Path) -> Source:
    """Takes the table of one Parquet file, and reads it in one go if memory allows."""
    origin = table.origin

    def read(names: Sequence[str]) -> PartitionedTable:
        if not _fits_in_memory(path, names):
            return table.read(names)
        with files.reading(names):
            scan = scan_keeping_times(files.name, [path.absolute().as_posix()], origin.private)
            whole = (
                scan(parallel="auto")
                .select(pl.nth([*map(table.schema.names().index, names)]))
                .collect()
            )
        return from_frame(origin.options.with_nulls(require_short_cells(path, whole, 0)))

    return Partitioned(table.schema, True, read, origin=origin)


def _checked(table: Source, path: FilePath) -> Source:
    """Holds it to the limits, and reads the texts of the option `null` as null."""
    require_few_columns(path, len(table.schema))
    with_nulls = table.origin.options.with_nulls
    return table.map_cells(lambda part: with_nulls(require_short_cells(path, part, None)))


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
