"""Opens a file in any format, a folder or a cloud URI, as the options say that it is written."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from tirai._base.errors import FileError, InvalidValue, TiraiError
from tirai._base.files import FilePath
from tirai._base.redaction import POLARS_ERRORS, redact_errors
from tirai._base.wording import option
from tirai._columns.frames import select_columns
from tirai._engine import sizes
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai._io.folders import Files, Stamps, is_parquet
from tirai._io.formats.header import chosen
from tirai._io.formats.registry import format_of
from tirai._io.options import Options
from tirai._io.planned import Planned, in_memory
from tirai._io.source import Partitioned, Source
from tirai._io.spelling import CENTURY_HINT

MOST_CELL_BYTES = 2**20
# With `hold`, one Parquet file is read whole up to this many times the usual size.
_ONE_FILE = 12


def open_path(
    path: FilePath,
    options: Options | None,
    columns: Collection[str] | None,
    private: bool,
    hold: bool,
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
                whole = _read(Path(path), options, names, private)
            return from_frame(select_columns(whole, names))
        return table.read(names).map(lambda part: _checked(path, part, options, numbered=False))

    return Partitioned(pl.Schema(schema), True, read)


def _read(
    path: Path, options: Options, columns: Collection[str] | None, private: bool
) -> pl.DataFrame:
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
