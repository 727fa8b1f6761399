"""Whether a synthetic table can be written, as far as that is known before anything is spent."""

import warnings
from pathlib import Path

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._io.folders import is_uri
from tirai._io.formats.xlsx import _MOST_ROWS as _SHEET_ROWS
from tirai._io.formats.xlsx import _storable
from tirai._io.layout import manifest_path, partitions
from tirai._io.sink import Target
from tirai.accounting import Budget
from tirai.synth._schema import Schema

_LONGEST_FILE_NAME = 255


def require_writable_copy(
    target: Target, dtypes: pl.Schema, schema: Schema, rows: int | None, budget: Budget | None
) -> None:
    target.require_fit(dtypes, rows=rows or 0)
    written = {Path(target.path).resolve(), Path(manifest_path(target.path)).resolve()}
    for file in ledger_files(budget._ledger.path if budget else None):
        if file.resolve() in written:
            raise InvalidValue(f"{file} is the ledger. Write elsewhere.")
    for name, fact in schema.items():
        if isinstance(fact, list) and (_is_sheet(target) or name in target.partition_by):
            texts = [value for value in fact if isinstance(value, str)]
            _require_storable(target, pl.Series(name, texts, pl.String))


def _require_storable(target: Target, categories: pl.Series) -> None:
    if _is_sheet(target):
        _storable(categories)
        return
    for folder, _ in partitions(categories.to_frame(), [categories.name]):
        if len(folder.removesuffix("/").encode()) > _LONGEST_FILE_NAME and not is_uri(target.path):
            raise InvalidValue(
                f"A category of {categories.name!r} is too long to name a folder. Shorten it, or "
                "partition by another column."
            )


def ledger_files(ledger: Path | None) -> list[Path]:
    """A ledger, and the files that SQLite keeps beside it."""
    return [Path(f"{ledger}{ending}") for ending in ("", "-journal", "-wal", "-shm") if ledger]


def rows_that_fit(target: Target | None, rows: int) -> int:
    """The noisy count of `rows` is known only once it is paid for, and so is cut to a sheet."""
    if target is None or not _is_sheet(target) or rows <= _SHEET_ROWS:
        return rows
    warnings.warn(
        f"Of about {rows:,} rows, the copy has the {_SHEET_ROWS:,} that a sheet holds.",
        stacklevel=4,
    )
    return _SHEET_ROWS


def _is_sheet(target: Target) -> bool:
    return not target.is_folder and Path(target.path).suffix.lower() == ".xlsx"
