"""The formats by their endings, and writing in any of them."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tirai._base.errors import FileError, InvalidType
from tirai._base.files import FilePath
from tirai._base.redaction import POLARS_ERRORS
from tirai._columns.sanitize import (
    Levels,
    compact,
    compact_nested,
    enum_levels,
    has_enum,
    is_flat,
    leaves,
    recode,
    with_levels,
)
from tirai._columns.text import to_text, unwrapped
from tirai._engine.create import from_frame
from tirai._engine.narrow import widen
from tirai._engine.pipe import pipe
from tirai._engine.table import PartitionedTable
from tirai._io.folders import is_parquet
from tirai._io.formats import arrow, csv, csv_writing, json_lines, parquet_writing, survey, xlsx
from tirai._io.formats.opened import Opened
from tirai._io.formats.text_file import ending_of
from tirai._io.options import Options


class Format(NamedTuple):
    # Takes whether the rows are private.
    open: Callable[[Path, Options, bool], Opened]
    write: Callable[[PartitionedTable, Path], object]
    description: str
    # Whether it declares no types, and whether it can be read in parts.
    is_text: bool = False
    streams: bool = False


_CSV = Format(csv.open_file, csv_writing.write, "CSV", is_text=True, streams=True)
# It is opened here only if Polars cannot read its types.
PARQUET = Format(
    arrow.open_parquet,
    parquet_writing.write,
    "a whole Parquet file",
    streams=True,
)
_ARROW = Format(
    arrow.open_file,
    lambda parts, path: pipe(parts, lambda rows: rows.sink_ipc(path)),
    "a whole Arrow file (an Arrow stream is not one)",
)
_JSON_LINES = Format(
    json_lines.open_file,
    json_lines.write,
    "JSON Lines, with one object on each line",
    is_text=True,
    streams=True,
)
_SURVEY = Format(survey.open_file, survey.write, "a whole file of Stata, SPSS or SAS")
_FORMATS = {
    ".csv": _CSV,
    ".tsv": _CSV,
    ".parquet": PARQUET,
    ".pq": PARQUET,
    ".arrow": _ARROW,
    ".feather": _ARROW,
    ".ipc": _ARROW,
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".xlsx": Format(xlsx.open_file, xlsx.write, "an xlsx workbook", is_text=True),
    ".dta": _SURVEY,
    ".sav": _SURVEY,
}
# Those that can be written.
ENDINGS = tuple(_FORMATS)
_READABLE = {**_FORMATS, ".json": _JSON_LINES, **dict.fromkeys(survey.READERS, _SURVEY)}


def format_of(path: Path) -> Format:
    return _READABLE.get(ending_of(path), _CSV)


def has_types(path: FilePath) -> bool:
    """Whether it is Parquet or Arrow, which hold every type as it is."""
    return is_parquet(path) or format_of(Path(path)) is _ARROW


def is_csv(path: FilePath) -> bool:
    return format_of(Path(path)) is _CSV


def require_storable(name: FilePath, ending: str, schema: pl.Schema, rows: int) -> None:
    """Refuses a table of at least `rows` rows that files with that `ending` cannot hold."""
    if ending == ".xlsx":
        xlsx.require_size(rows, len(schema))
    if _FORMATS.get(ending) is _SURVEY:
        survey.require_names(schema.names(), ending)
    for column, dtype in schema.items():
        if dtype == pl.Object:
            raise InvalidType(f"Column {column!r} holds Python objects. Cast it, or drop it.")
    # Every format holds every flat type. The others are tried on a row of nulls.
    if others := {column: dtype for column, dtype in schema.items() if not is_flat(dtype)}:
        with tempfile.TemporaryDirectory(prefix="tirai-") as folder:
            trial = pl.DataFrame(schema=others).clear(1)
            write_draft(from_frame(trial), Path(folder, f"trial{ending}"), name)


def write_draft(
    parts: PartitionedTable,
    draft: Path,
    name: FilePath,
    schema: Mapping[str, pl.DataType] | None = None,
    *,
    labels: Collection[str] = (),
    escape_formulas: bool = True,
    public_levels: bool = False,
) -> dict[str, int]:
    """Writes a file that holds nothing but the cells. Gives the escaped cells of each column.

    - `name`: what errors call the file.
    - `schema`: the types that the file is to have, where `parts` have narrow ones.
    - `labels`: the columns of tirai's own labels, whose bands a CSV spells as `8 to 15`.
    - `escape_formulas`: whether text that a spreadsheet would run gets an apostrophe in a CSV.
    - `public_levels`: whether an Enum keeps the levels that no row has.
    """
    form = format_of(draft)
    try:
        if has_types(draft) and not public_levels:
            parts = trim_levels(*parts.with_schema())[0]
            schema = {name: dtype for name, dtype in (schema or {}).items() if not has_enum(dtype)}
        if form is PARQUET:
            parquet_writing.write(parts, draft, schema)
            return {}
        if form is not _CSV:
            parts = parts.map(lambda part: widen(part, schema or {}))
        if form is not _ARROW:
            parts = parts.map(lambda p: p.with_columns(_as_text(s, Path(name), form) for s in p))
        if form is _CSV:
            return csv_writing.write(parts, draft, labels, escape_formulas)
        form.write(parts.map(compact) if form is _ARROW else parts, draft)
        return {}
    except POLARS_ERRORS as error:
        # Polars' own message may quote a cell.
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise FileError(f"Cannot write {name}: {os.strerror(int(code[1]))}.") from None
        hint = "Cast or drop that column" if has_types(draft) else "Write .parquet"
        raise InvalidType(f"{name} cannot hold a column's type. {hint}.") from None


def _as_text(series: pl.Series, path: Path, form: Format) -> pl.Series:
    series = unwrapped(series)
    if series.dtype.is_nested() and form != _JSON_LINES:
        raise InvalidType(f"{path} cannot hold the nested column {series.name!r}. Write .parquet.")
    if series.dtype.is_nested() and any(s.dtype == pl.Binary for s in leaves(series.clear())):
        raise InvalidType(f"{path} cannot hold the bytes in {series.name!r}. Write .parquet.")
    return to_text(series) if series.dtype in (pl.Binary, pl.Duration) else series


def trim_levels(
    parts: PartitionedTable, schema: Mapping[str, pl.DataType]
) -> tuple[PartitionedTable, pl.Schema]:
    """Gives each Enum the levels that occur in any partition. A table that has one is stored."""
    names = [name for name, dtype in schema.items() if has_enum(dtype)]
    if not names:
        return parts, pl.Schema(schema)

    def merged(ours: Levels, theirs: Levels) -> Levels:
        return {name: list(map(set.union, ours[name], theirs[name])) for name in ours}

    parts = parts.persist()
    trimmed = with_levels(schema, parts.columns(names).fold(enum_levels, merged))
    changed = {name: trimmed[name] for name in names}
    return parts.map(lambda part: recode(compact_nested(part), changed)), trimmed
