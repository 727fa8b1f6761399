"""Whether a synthetic table can be written, as far as that is known before anything is spent."""

import tempfile
import warnings
from pathlib import Path

import polars as pl

from tirai._errors import InvalidValue
from tirai._tables import Target
from tirai._tables._formats import write_draft
from tirai._tables._layout import manifest_path
from tirai._tables._xlsx import _MOST_ROWS as _SHEET_ROWS
from tirai.accounting._budget import Budget


def require_writable_copy(
    target: Target, dtypes: pl.Schema, rows: int | None, budget: Budget | None
) -> None:
    target.require_fit(dtypes)
    if not target.path:
        return  # The caller takes the parts, and writes them itself.
    written = {Path(target.path).resolve(), Path(manifest_path(target.path)).resolve()}
    for file in ledger_files(budget._ledger.path if budget else None):
        if file.resolve() in written:
            raise InvalidValue(f"{file} is the ledger. Write elsewhere.")
    if _is_sheet(target) and rows is not None and rows > _SHEET_ROWS:
        raise InvalidValue(f"A sheet holds at most {_SHEET_ROWS:,} rows. Write .csv or .parquet.")
    # One row of nulls shows whether the format can hold the columns' names and types.
    ending = ".parquet" if target.is_folder else Path(target.path).suffix
    with tempfile.TemporaryDirectory(prefix="tirai-") as folder:
        write_draft(pl.DataFrame(schema=dtypes).clear(1), Path(folder, f"row{ending}"), target.path)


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
