"""Excel workbooks. Cells are read as text, and text is never written as a formula."""

import datetime as dt
import io
import re
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.errors import FileError, InvalidValue
from tirai._base.optional import optional
from tirai._base.validate import check_choice, listing
from tirai._base.wording import option, option_name
from tirai._columns.frames import frame_from_series
from tirai._columns.text import to_text
from tirai._engine.table import PartitionedTable
from tirai._io.formats.first_line import SAMPLED_LINES, refuse_repeated_header, require_header
from tirai._io.formats.header import (
    Line,
    find_header,
    header_names,
    title_hint,
)
from tirai._io.formats.opened import MOST_COLUMNS, Opened, of_frame
from tirai._io.formats.stray_rows import refuse_stray_rows
from tirai._io.options import Options

MOST_ROWS = 1_048_575
_MOST_CHARACTERS = 32_767
_PADDED = r"0{2,}(\\?-0+)*"


def open_file(path: Path, options: Options, private: bool) -> Opened:
    excel = optional("fastexcel", "xlsx")
    try:
        book = excel.read_excel(path)
        sheets = book.sheet_names
        if options.sheet is None and len(sheets) != 1:
            raise InvalidValue(
                f"{path} has the sheets {listing(sheets)}. Pass {option(sheet=...)}."
            )
        sheet = check_choice(option_name("sheet"), options.sheet or sheets[0], sheets)
        cells = _with_zeros(_cells(book, sheet), path, sheet)
    except (excel.FastExcelError, zipfile.BadZipFile):
        raise FileError(
            f"Cannot read {path}: it is not a whole xlsx workbook, or it has a password."
        ) from None
    return _table(path, cells, options, private)


def _table(path: Path, cells: pl.DataFrame, options: Options, private: bool) -> Opened:
    """The rows of a sheet's `cells` that lie below its header, and are not empty."""
    cells = cells.select(pl.all().str.strip_chars(" ").replace("", None))
    is_filled = pl.any_horizontal(False, pl.all().is_not_null())
    numbers = cells.select(is_filled).to_series().arg_true() + 1
    numbers = numbers.filter(numbers > options.skip_lines)

    def lines(some: pl.Series) -> list[Line]:
        return [(at, [(cell or "").strip() for cell in cells.row(at - 1)]) for at in some]

    first = lines(numbers.head(2 * SAMPLED_LINES))
    readings = ((None, first, at) for at in range(len(first)))
    top = (find_header(path, readings, options, private) or (None, []))[1][:SAMPLED_LINES]
    names = header_names(path, top[:1] if private else top)
    numbers = numbers.filter(numbers > top[0][0])
    table = cells[numbers - 1]
    if not options.header:
        require_header(path, top, lambda: table, private)
    if any(column.count() for column in table.get_columns()[len(names) :]):
        hint = title_hint(top) or "Name every column."
        raise InvalidValue(f"{path} has cells to the right of the header's {len(names)}. {hint}")
    if not (options.header or private):
        repeats = pl.all_horizontal(pl.nth(at) == name for at, name in enumerate(top[0][1]) if name)
        refuse_repeated_header(path, top[0][1], table.select(repeats.sum()).item())
        for suspects in (top[1:3], lines(numbers.tail(3))):
            refuse_stray_rows(path, names, top[1:], suspects, options.null)
    columns = (column.alias(name) for column, name in zip(table, names, strict=False))
    return of_frame(path, frame_from_series(columns), numbers)


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    """fastexcel's text rounds numbers to nine decimals, and pads dates and times to timestamps."""
    text, numbers = (
        pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))
        for dtype in ("string", "float")
    )
    return text.with_columns(
        pl.when(cells.cast(pl.Float64, strict=False).ne(exact) & exact.is_not_nan())
        .then(exact.cast(pl.String))
        .otherwise(cells)
        .str.replace(r"^1899-12-31 (\d\d:\d\d:\d\d)$|^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}${2}")
        .alias(cells.name)
        for cells, exact in zip(text, numbers, strict=True)
    )


def _with_zeros(cells: pl.DataFrame, path: Path, sheet: str) -> pl.DataFrame:
    """Excel stores the postcode 02180 as 2180 in the format 00000, which fastexcel does not see."""
    with zipfile.ZipFile(path) as archive:
        styles = [archive.read(name) for name in archive.namelist() if name.endswith("styles.xml")]
    if not re.search(f'formatCode="{_PADDED}"'.encode(), b"".join(styles)):
        return cells
    workbook = optional("openpyxl", "xlsx").load_workbook(path, read_only=True, data_only=True)
    with closing(workbook):
        workbook[sheet].reset_dimensions()
        filled = (c for row in workbook[sheet].rows for c in row if c.value is not None)
        formats = pl.DataFrame(
            ((c.row - 1, c.column, c.number_format if c.data_type == "n" else "") for c in filled),
            {"row": pl.UInt32, "column": pl.Int64, "format": pl.String},
            orient="row",
        )
    # fastexcel starts at the first column that holds something.
    formats = formats.with_columns(pl.col("column") - pl.col("column").min())
    padded = formats.filter(pl.col("format").str.contains(f"^{_PADDED}$"))
    for (column, shape), places in padded.group_by("column", "format"):
        sizes = [part.count("0") for part in shape.split("-")]
        groups = "".join(rf"(\d{{{size}}})" for size in sizes)
        hyphens = "-".join(f"${{{at + 1}}}" for at in range(len(sizes)))
        series = cells.to_series(column).clone()
        shown = (
            series.gather(places["row"]).str.zfill(sum(sizes)).str.replace(f"^{groups}$", hyphens)
        )
        cells = cells.with_columns(series.scatter(places["row"], shown))
    return cells


def require_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise InvalidValue(
            f"A sheet holds at most {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns. "
            "Write .csv or .parquet."
        )


def write(parts: PartitionedTable, path: Path) -> None:
    table = pl.DataFrame()
    for part in parts:
        table = table.vstack(part) if table.width else part
        require_size(table.height, table.width)
    columns = [storable(series) for series in table]
    # In memory, it leaves no temporary file of cells behind.
    with optional("xlsxwriter", "xlsx").Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        # No setting keeps {=...} from becoming an array formula.
        sheet.add_write_handler(str, type(sheet).write_string)
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        for at, series in enumerate(columns):
            sheet.write_string(0, at, series.name)
            sheet.write_column(1, at, series.to_list(), day if series.dtype == pl.Date else None)
    path.write_bytes(file.getbuffer())


def storable(series: pl.Series) -> pl.Series:
    """A column that Excel would change becomes text: it keeps 15 digits, and days from 1900 on."""
    if series.dtype.is_integer() or series.dtype == pl.Float64:
        numbers = series.cast(pl.Float64)
        if (numbers.abs() < 1e15).all() and (numbers.round_sig_figs(15) == numbers).all():
            return series
    if series.dtype == pl.Date and series.is_between(dt.date(1900, 3, 1), dt.date.max).all():
        return series
    text = series if series.dtype == pl.Boolean else to_text(series)
    if text.dtype == pl.String and text.str.len_chars().gt(_MOST_CHARACTERS).any():
        raise InvalidValue(
            f"Column {series.name!r} has a cell of over {_MOST_CHARACTERS:,} characters, which a "
            "sheet cannot hold. Write .csv or .parquet."
        )
    return text
