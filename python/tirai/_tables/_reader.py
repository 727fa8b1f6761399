"""Reads a table in any format, as its options say that it is written."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import polars as pl

from tirai._errors import FileError, InvalidValue, TiraiError
from tirai._files import FilePath
from tirai._folders import is_parquet, is_uri
from tirai._parts import Source, as_source
from tirai._tables._formats import format_of
from tirai._tables._header import chosen
from tirai._tables._options import Options
from tirai._tables._spelling import plain_dates, plain_numbers

MOST_CELL_BYTES = 2**20
Table = TypeVar("Table", bound=pl.DataFrame | Source)


@dataclass(frozen=True)
class Reader(Options):
    def open(
        self, path: FilePath, columns: Collection[str] | None = None, *, private: bool = False
    ) -> pl.DataFrame | Source:
        """Parquet, which may be a folder or a cloud URI, is only opened. Any other file is read."""
        if not is_parquet(path):
            return self.read(path, columns, private=private)
        source = as_source(path)
        chosen(Path(path), list(source.schema), columns)

        def checked(part: pl.DataFrame) -> pl.DataFrame:
            _require_small_cells(path, part, numbered=False)
            return self._with_nulls(part)

        return source.map_cells(checked)

    def read(
        self, path: FilePath, columns: Collection[str] | None = None, *, private: bool = False
    ) -> pl.DataFrame:
        """`columns`, or all, in the file's order. Only Parquet and Arrow give more than text.

        What a row reads as depends on no other row. Beyond the header, the only thing that decides
        whether this raises is whether the file is well formed and within the limits.
        """
        if is_uri(path) or Path(path).is_dir():
            source = as_source(self.open(path, columns))
            wanted = (name for name in source.schema if columns is None or name in columns)
            return source.read(wanted).collect()
        path = Path(path)
        form = format_of(path)
        try:
            table = form.read(path, self, columns)
        except TiraiError:
            raise
        except OSError as error:
            cause = error.strerror or f"it is missing, or is not {form.description}"
            raise FileError(f"Cannot read {path}: {cause}.") from None
        except UnicodeError:
            raise FileError(f"{path} is not {self.encoding} text. Pass its --encoding.") from None
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            # Polars' own message may quote a cell.
            raise FileError(f"Cannot read {path}: it is not {form.description}.") from None
        _require_small_cells(path, table, numbered=True)
        return self._with_nulls(table)

    def respelled(self, table: Table, names: Collection[str]) -> Table:
        """Rewrites the numbers and dates of the columns `names`, which a job uses as such."""
        if not (names and (self.date_format or self.thousands or self.decimal == ",")):
            return table

        def respell(part: pl.DataFrame) -> pl.DataFrame:
            cells = (
                pl.selectors.by_name(names, require_all=False) & pl.selectors.string()
            ).as_expr()
            if self.date_format:
                part = part.with_columns(plain_dates(cells, self.date_format))
            if self.thousands or self.decimal == ",":
                part = part.with_columns(plain_numbers(cells, self.decimal or ".", self.thousands))
            return part

        return cast(
            Table, respell(table) if isinstance(table, pl.DataFrame) else table.map_cells(respell)
        )

    def _with_nulls(self, table: pl.DataFrame) -> pl.DataFrame:
        if not self.null:
            return table
        return table.with_columns(pl.selectors.string().as_expr().replace(list(self.null), None))


def _require_small_cells(path: FilePath, table: pl.DataFrame, numbered: bool) -> None:
    sizes = table.lazy().select(
        pl.selectors.string().str.len_bytes().max(), pl.selectors.binary().bin.size().max()
    )
    for size in sizes.collect():
        if (size.item() or 0) > MOST_CELL_BYTES:
            row = table.get_column(size.name).cast(pl.Binary).bin.size().arg_max() or 0
            which = f"Row {row + 1:,}" if numbered else "A row"
            raise InvalidValue(
                f"{which} of {path} has a cell of over {MOST_CELL_BYTES:,} bytes, the "
                f"limit, in column {size.name!r}. Shorten it, or export without that column."
            )
