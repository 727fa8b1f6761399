"""Reads a table in any format, as its options say that it is written."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import polars as pl

from tirai._base.errors import FileError, InvalidValue, TiraiError
from tirai._base.files import FilePath
from tirai._columns.frames import frame_from_series
from tirai._columns.text import is_text
from tirai._io.folders import Files, is_parquet, is_uri
from tirai._io.formats.header import chosen
from tirai._io.formats.registry import format_of
from tirai._io.opening import as_source
from tirai._io.options import Options, PrivateOptions
from tirai._io.source import Source
from tirai._io.spelling import (
    CENTURY_CURE,
    plain_dates,
    plain_numbers,
    refuse_unclear_points,
    require_one_century,
)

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
        self._check_options(path, private)
        source = self._with_keys_as_text(Files.at(path, private=private))
        chosen(Path(path), list(source.schema), columns)

        def checked(part: pl.DataFrame) -> pl.DataFrame:
            _require_small_cells(path, part, numbered=False)
            return self._with_nulls(part)

        return source.map_cells(checked)

    def read(
        self, path: FilePath, columns: Collection[str] | None = None, *, private: bool = False
    ) -> pl.DataFrame:
        """`columns`, or all, in the file's order. Only Parquet and Arrow give more than text.

        What a row reads as depends on no other row. If `private`, only the first line decides
        whether this raises or warns, and whether the file is well formed and within the limits.
        """
        if is_uri(path) or Path(path).is_dir():
            source = as_source(self.open(path, columns, private=private))
            wanted = (name for name in source.schema if columns is None or name in columns)
            return source.read(wanted).collect()
        self._check_options(path := Path(path), private)
        form = format_of(path)
        try:
            table = form.read(path, PrivateOptions(**vars(self)) if private else self, columns)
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

    def respelled(self, table: Table, names: Collection[str], *, private: bool = False) -> Table:
        """Rewrites the numbers and dates of the columns `names`, which a job uses as such.

        Unless `private`, it refuses a column whose century or decimal mark the options leave open.
        """
        if not (names and (self._respells or (self._leaves_points_open and not private))):
            return table

        def respell(cells: pl.Series) -> pl.Series:
            if cells.name not in names or cells.dtype not in (pl.String, pl.Categorical):
                return cells
            text = cells.cast(pl.String)
            if self.leaves_century_open and not private:
                require_one_century(text, self.date_format)
            if self._leaves_points_open and not private:
                refuse_unclear_points(text)
            return self._plain(text).cast(cells.dtype)

        def respell_part(part: pl.DataFrame) -> pl.DataFrame:
            return frame_from_series(map(respell, part))

        if isinstance(table, pl.DataFrame):
            return cast(Table, respell_part(table))
        return cast(Table, table.map_cells(respell_part))

    @property
    def _respells(self) -> bool:
        return bool(self.date_format or self.thousands or self.decimal == ",")

    @property
    def _leaves_points_open(self) -> bool:
        """Whether 1.234 could mean 1234. Semicolons mostly go with a decimal comma."""
        commas = self.decimal == "," or (self.separator == ";" and self.decimal is None)
        return commas and self.thousands is None

    def _plain(self, text: pl.Series) -> pl.Series:
        plain, cells = text.to_frame("cells"), pl.col("cells")
        if self.date_format:
            plain = plain.select(cells=plain_dates(cells, self.date_format, self.first_year))
        if self.thousands or self.decimal == ",":
            plain = plain.select(cells=plain_numbers(cells, self.decimal or ".", self.thousands))
        return plain.to_series().alias(text.name)

    def _check_options(self, path: FilePath, private: bool) -> None:
        """Under DP the cells cannot show whether what the options leave open matters."""
        if private and self.leaves_century_open:
            raise InvalidValue(f"The date format of {path} has two-digit years. {CENTURY_CURE}")

    def _with_keys_as_text(self, files: Files) -> Source:
        """A partition's key is text in a folder's name, so the options hold for it too.

        One that they would change, as %Y%m%d does 20240115, is not taken for a number or a date.
        """
        source = as_source(files)

        def is_changed(texts: list[str]) -> bool:
            text = pl.Series(texts, dtype=pl.String)
            return not (set(texts).isdisjoint(self.null) and self._plain(text).equals(text))

        keys = {key for key, texts in files.keys.items() if is_changed(texts)}
        places = [at for at, name in enumerate(source.schema) if name in keys]
        return source.with_columns([pl.nth(places).cast(pl.String)]) if places else source

    def _with_nulls(self, table: pl.DataFrame) -> pl.DataFrame:
        if not self.null:
            return table

        def without_nulls(cells: pl.Series) -> pl.Series:
            if not is_text(cells.dtype):
                return cells
            meant = cells.alias("").cast(pl.String).is_in(list(self.null)).fill_null(False)
            return cells.zip_with(~meant, cells.clear(1)) if meant.any() else cells

        return frame_from_series(map(without_nulls, table))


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
