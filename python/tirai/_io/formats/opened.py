"""What the reader of each format gives."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import polars as pl

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath
from tirai._columns.frames import select_columns

MOST_COLUMNS = 16_384
# The parser of CSV, in Rust, has these two as well.
MOST_CELL_BYTES, MOST_ROW_BYTES = 2**20, 2**25


class Opened(NamedTuple):
    """One file. What a row reads as depends on no other row."""

    schema: pl.Schema
    # Gives those columns, of which there is at least one, in any number of batches.
    batches: Callable[[Sequence[str]], Iterable[pl.DataFrame]]
    # Gives the line on which each row starts, in any number of batches.
    lines: Callable[[], Iterable[pl.Series]] | None = None
    separator: str | None = None


def of_frame(path: FilePath, table: pl.DataFrame, lines: pl.Series | None = None) -> Opened:
    """For a format that is read whole."""
    return Opened(
        table.schema,
        lambda names: [require_short_cells(path, select_columns(table, names), 0)],
        None if lines is None else lambda: [lines],
    )


def require_few_columns(path: FilePath, count: int) -> None:
    if count > MOST_COLUMNS:
        raise InvalidValue(
            f"{path} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. Export fewer."
        )


def require_short_cells(path: FilePath, table: pl.DataFrame, before: int | None) -> pl.DataFrame:
    """Gives `table`, which has so many rows `before` it in the file, if that is known."""
    texts = [cells for cells in table if isinstance(cells.dtype, pl.String | pl.Binary)]
    for cells in texts:
        if (at := _core.first_longer(cells, MOST_CELL_BYTES)) is not None:
            row = "A row" if before is None else f"Row {before + at + 1:,}"
            raise long_cell(f"{row} of {path}", cells.name)
    return table


def long_cell(where: str, column: str) -> InvalidValue:
    return InvalidValue(
        f"{where} has a cell of over {MOST_CELL_BYTES:,} bytes, the limit, in column {column!r}. "
        "Shorten it, or export without that column."
    )


def long_row(path: FilePath, line: int) -> InvalidValue:
    return InvalidValue(
        f"Line {line:,} of {path} starts a row of over {MOST_ROW_BYTES:,} bytes, the limit. "
        "Shorten it, or close the quote that it leaves open."
    )
