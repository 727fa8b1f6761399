"""CSV and TSV. Polars reads the cells; the `csv` module reads the header and finds faulty lines."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import polars as pl

from tirai._base.errors import FileError, InvalidValue
from tirai._base.wording import option
from tirai._io.formats.csv_writing import separator_of
from tirai._io.formats.first_line import SAMPLED_LINES, refuse_repeated_header, require_header
from tirai._io.formats.header import (
    Chosen,
    Line,
    below_header,
    chosen,
    header_names,
    title_hint,
    width,
)
from tirai._io.options import Options

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class _Text:
    path: Path
    utf8: Path | bytes
    separator: str
    quote: str
    skip_lines: int

    def open(self) -> io.TextIOWrapper:
        stream = self.utf8.open("rb") if isinstance(self.utf8, Path) else io.BytesIO(self.utf8)
        return io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape", newline="")

    def lines(self, strict: bool = False) -> Iterator[Line]:
        """The lines that are not empty, with their cells. It refuses what is not UTF-8 text."""
        with self.open() as stream:
            rows = csv.reader(
                islice(stream, self.skip_lines, None),
                delimiter=self.separator,
                quotechar=self.quote or None,
                quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                skipinitialspace=self.separator != " ",
                strict=strict,
            )
            number = self.skip_lines + 1
            try:
                for row in rows:
                    if re.search("[\udc80-\udcff]", "".join(row)):
                        raise _not_text(self.path, number)
                    if any(cells := [cell.strip() for cell in row]):
                        yield number, cells
                    number = self.skip_lines + rows.line_num + 1
            except csv.Error:
                if strict or number == self.skip_lines + 1:
                    raise _stray_quote(self.path, f"Line {number:,}") from None

    def top(self, count: int = 50) -> list[Line]:
        return list(islice(self.lines(), count))


def read(path: Path, options: Options, columns: Chosen, private: bool) -> pl.DataFrame:
    separator = options.separator or separator_of(path)
    utf8 = _as_utf8(path, options.encoding)
    text = _Text(path, utf8, separator, options.quote, options.skip_lines)
    top = text.top(SAMPLED_LINES)
    if top and "\0" in "".join(top[0][1]):
        raise _not_text(path, top[0][0])
    if top and options.separator is None and width(top[0][1]) == 1:
        _require_one_column(text, top[0][1][0], private)
    names = header_names(path, top)
    cells = _scan(text, top[0])
    if not options.header:
        require_header(path, top, cells.slice(1), private)
    try:
        wanted = chosen(path, names, columns)
    except InvalidValue:
        if hint := _hint(text):
            raise InvalidValue(f"{path} does not start with those columns. {hint}") from None
        raise
    table = None
    with suppress(pl.exceptions.PolarsError):  # Its message quotes cells, and names no line.
        table = below_header(cells, names, wanted)
    if table is None:
        raise _fault(text, len(names), len(top[0][1]))
    if not (options.header or private):
        refuse_repeated_header(path, names, table, cells.slice(1))
    return table


def _as_utf8(path: Path, encoding: str) -> Path | bytes:
    """A UTF-8 file is read in place. A pipe can be read only once."""
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        return path if path.is_file() else path.read_bytes()
    return path.read_bytes().decode(encoding).encode()


def _scan(text: _Text, header: Line) -> pl.LazyFrame:
    number, cells = header
    with text.open() as stream:
        line = next(islice(stream, number - 1, None))
    source = text.utf8
    if text.quote and text.separator + " " in line:
        # Polars takes a quote for text unless it directly follows the separator.
        mark, quote = re.escape(text.separator), re.escape(text.quote)
        padded = f"(^|{mark}) *({quote}[^{quote}]*(?:{quote}{quote}[^{quote}]*)*{quote}) *"
        source = source.read_bytes() if isinstance(source, Path) else source
        if text.quote.encode() in source:
            source = re.sub(padded.encode(), rb"\1\2", source, flags=re.MULTILINE)
    return pl.scan_csv(
        source,
        has_header=False,
        schema={str(at): pl.String for at in range(len(cells))},
        separator=text.separator,
        quote_char=text.quote or None,
        eol_char="\r" if line.endswith("\r") else "\n",
        skip_lines=number - 1,
        glob=False,
    )


def _require_one_column(text: _Text, name: str, private: bool) -> None:
    """Under DP, only a separator in the one `name` may show that the table is wider."""
    marks = [mark for mark in _SEPARATORS if mark in name and mark != text.separator]
    hint = "" if private else _hint(text)
    if private and marks:
        hint = f"Pass {option(separator=marks[0])}, or {text.separator!r} if it is one."
    if hint:
        raise InvalidValue(f"The first line of {text.path} reads as one column. {hint}")


def _hint(text: _Text) -> str:
    """The options under which the top of the file is a table, if these are not the ones."""

    def evenness(separator: str) -> tuple[int, int]:
        """How many lines have the commonest number of cells, and that number."""
        lines = replace(text, separator=separator).top()
        sizes = Counter(len(cells) for _, cells in lines if len(cells) > 1)
        fits = [(count, size) for size, count in sizes.items() if 2 * count >= len(lines)]
        return max(fits, default=(0, 0))

    marks = text.separator + _SEPARATORS.replace(text.quote or "\n", "")
    best = max(marks, key=evenness)
    title = title_hint(replace(text, separator=best).top())
    return title if best == text.separator else f"Pass {option(separator=best)}. {title}".strip()


def _fault(text: _Text, named: int, cells_in_header: int) -> FileError:
    for number, cells in text.lines(strict=True):
        if width(cells) > named or len(cells) > cells_in_header:
            hint = _hint(text) or "Name every column, and quote any cell that holds the separator."
            return FileError(
                f"Line {number:,} of {text.path} has more cells than the header's {named}. {hint}"
            )
    with text.open() as stream:
        mark, quote = re.escape(text.separator), re.escape(text.quote)
        inside = re.compile(f"(^|{mark})[^{mark}{quote}]+{quote}")
        strays = (number for number, line in enumerate(stream, 1) if inside.search(line))
        first = next(strays, None) if text.quote else None
    return _stray_quote(text.path, f"Line {first:,}" if first else "A line")


def _stray_quote(path: Path, line: str) -> FileError:
    return FileError(
        f"{line} of {path} has a stray quote. Quote that cell and double the quotes in it, or "
        f"pass {option(quote='')} if the file quotes no cell."
    )


def _not_text(path: Path, line: int) -> FileError:
    return FileError(
        f"Line {line:,} of {path} is not UTF-8 text. Pass {option(encoding=...)}, such as cp1252 "
        "or utf-16. If it is no CSV, its name must end in .parquet, .arrow, .jsonl or .xlsx."
    )
