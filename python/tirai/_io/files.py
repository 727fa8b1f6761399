"""Opens a local file, or those of a folder or pattern, unless Polars scans them as Parquet."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from tirai._base.errors import FileError, TiraiError
from tirai._base.redaction import redact_errors
from tirai._base.wording import in_words
from tirai._columns.frames import frame_from_series
from tirai._engine import sizes
from tirai._io.folders import NULL_IN_HIVE, Stamps, hive_keys
from tirai._io.formats.opened import Opened, require_few_columns
from tirai._io.formats.registry import PARQUET, format_of, is_csv
from tirai._io.formats.text_file import is_compressed
from tirai._io.source import Origin, Source, in_memory, of_batches

# Files of up to this part of what memory may hold are read at once.
_SMALL = 1 / 16


def open_files(
    origin: Origin,
    root: str,
    files: Sequence[str],
    columns: Sequence[str],
    is_parquet: bool = False,
) -> Source:
    """`files` lie in the folder `root`, or are that one file.

    Large files of text are read again for each pass. Of any other, `columns` are read now, or all
    if there are none. Under DP only a header, and the lines above it, decide whether this raises
    or warns, and whether a file is well formed and within the limits.
    """
    options, paths = origin.options, list(map(Path, files))
    # Spark leaves a file of no bytes for a partition without rows.
    paths = [path for path in paths if paths[1:] and path.stat().st_size] or paths
    form, *others = {PARQUET} if is_parquet else set(map(format_of, paths))
    if others:
        raise FileError(f"{origin.given} holds both CSV and JSON Lines. Name one, as by *.csv.")
    # A pipe has no size or time that could hold still.
    stamps = Stamps(str(origin.given), filter(os.path.isfile, files))
    opened: dict[Path, Opened] = {}
    with stamps.unchanged():
        for path in paths:
            with _redacted(path, form.description):
                opened[path] = form.open(path, options, origin.private)
    root = Path(root).as_posix()
    keys = {path: dict(hive_keys(path.as_posix().removeprefix(root))) for path in paths}
    schema = _joint_schema(opened, keys, form.is_text and not is_csv(paths[0]))
    require_few_columns(files[0], len(schema))
    if form.is_text and not any(file.schema for file in opened.values()):
        raise FileError(f"Cannot read {origin.given}: it has no object with a key.")

    def batches(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(schema={name: schema[name] for name in names})
        with stamps.unchanged():
            for path, file in opened.items():
                stored = [name for name in names if name in file.schema]
                with _redacted(path, form.description):
                    for batch in file.batches(stored or list(file.schema)[:1]):
                        whole = batch if stored == list(names) else _with(batch, names, keys[path])
                        yield options.with_nulls(whole)

    # Semicolons mostly go with a decimal comma, whether or not an option has named them.
    if any(file.separator == ";" for file in opened.values()):
        origin = replace(origin, options=replace(options, separator=";"))
    if form.is_text:
        origin = replace(origin, untyped=True, place=partial(_places, opened))
    source = replace(of_batches(schema, batches), origin=origin)
    size = sum(path.stat().st_size for path in paths)
    if form.streams and (size > _SMALL * sizes.HELD or any(map(is_compressed, paths))):
        return source
    asked = {name.casefold() for name in columns}
    # All are listed to a user who has asked for one that is not there.
    is_known = asked <= {name.casefold() for name in schema}
    names = [name for name in schema if name.casefold() in asked or not (asked and is_known)]
    table = pl.concat(source.batches(names), rechunk=False) if names else pl.DataFrame()
    return replace(in_memory(table), origin=origin)


def _joint_schema(
    opened: dict[Path, Opened], keys: dict[Path, dict[str, str]], may_differ: bool
) -> pl.Schema:
    """The columns of the files, and then the keys of their partitions, which are text."""
    (first, model), *others = opened.items()
    for path, file in others:
        if not may_differ and dict(file.schema) != dict(model.schema):
            raise FileError(
                f"{path.name} has other columns than {first.name}. Give all the same columns."
            )
    named = {key: pl.String() for each in keys.values() for key in each}
    stored = {name: dtype for file in opened.values() for name, dtype in file.schema.items()}
    return pl.Schema({**stored, **named, **stored})


def _with(batch: pl.DataFrame, names: Sequence[str], keys: dict[str, str]) -> pl.DataFrame:
    """A column that the file lacks holds the key of its partition, or else null."""

    def repeated(name: str) -> pl.Series:
        value = None if keys.get(name) == NULL_IN_HIVE else keys.get(name)
        return pl.repeat(value, batch.height, dtype=pl.String, eager=True).alias(name)

    return frame_from_series(batch[name] if name in batch else repeated(name) for name in names)


def _places(opened: dict[Path, Opened], rows: Sequence[int]) -> str:
    """Such as "lines 2 and 62 of a.csv", for rows that are counted from 0 through all files."""
    found, before = [], 0
    for path, file in opened.items():
        numbers = []
        for lines in file.lines() if file.lines else ():
            numbers += [lines[row - before] for row in rows if 0 <= row - before < len(lines)]
            before += len(lines)
        if numbers:
            found.append(f"{in_words('line', numbers)} of {_without_keys(path)}")
    return ", and ".join(found)


@contextmanager
def _redacted(path: Path, what: str) -> Iterator[None]:
    try:
        with redact_errors(f"Cannot read {path}: it is not {what}.", FileError):
            yield
    except TiraiError as error:
        if "=" in str(path.parent):
            error.args = (error.args[0].replace(str(path), _without_keys(path)), *error.args[1:])
        raise
    except OSError as error:
        cause = error.strerror or f"it is missing, or is not {what}"
        raise FileError(f"Cannot read {_without_keys(path)}: {cause}.") from None


def _without_keys(path: Path) -> str:
    """The name of a partition is a cell."""
    return str(Path(*(re.sub("=.*", "=*", folder) for folder in path.parts[:-1]), path.name))
