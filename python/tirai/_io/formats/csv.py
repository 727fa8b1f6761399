"""CSV and TSV. The `csv` module reads the first lines, and the compiled parser all the rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from tirai import _core
from tirai._base.errors import FileError, InvalidValue, TiraiError
from tirai._base.wording import option
from tirai._io.formats.first_line import SAMPLED_LINES, refuse_repeated_header, require_header
from tirai._io.formats.header import Line, find_header, header_names, title_hint
from tirai._io.formats.opened import MOST_ROW_BYTES, Opened, long_cell, long_row
from tirai._io.formats.stray_rows import refuse_stray_rows
from tirai._io.formats.text_file import TextFile, ending_of
from tirai._io.options import Options

_SEPARATORS = "\t;|,"
_LINE = re.compile(rb"[^\r\n]*+(?:\r{0,2}\n|\r)|[^\r\n]+")


def open_file(path: Path, options: Options, private: bool) -> Opened:
    """Reads the first lines only. If `private`, no line below the header decides anything."""
    file = TextFile(path, options.encoding)
    raw = _first_lines(file, options.skip_lines + 2 * SAMPLED_LINES)
    text = [line.decode(errors="surrogateescape") for line in raw]
    separator, top = _table_in(path, text, options, private)
    if top and re.search("[\0\udc80-\udcff]", "".join(top[0][1])):
        raise _not_text(path, top[0][0])
    names = header_names(path, top[:1] if private else top)
    # A quoted name may hold a line break.
    header = _reader(text[top[0][0] - 1 :], separator, options.quote)
    next(header)
    above = raw[: top[0][0] - 1 + header.line_num]
    if header.line_num > 1 and "".join(text[top[0][0] - 1 : len(above)]).count(options.quote) % 2:
        raise _stray_quote(path, top[0][0])
    end_of_line = above[-1][len(above[-1].rstrip(b"\r\n")) :] or b"\n"
    start = sum(map(len, above)), len(above) + 1
    table = _Table(file, options, private, separator, end_of_line, top, names, *start)
    if not options.header:
        require_header(path, top, table.first_rows, private)
    if not (options.header or private):
        refuse_stray_rows(path, names, top[1:], top[1:3], options.null)
    return Opened(pl.Schema(dict.fromkeys(names, pl.String())), table.read, table.lines, separator)


def _first_lines(file: TextFile, count: int) -> list[bytes]:
    """With their line breaks. There are fewer if they are very long."""
    head, feeds, returns = bytearray(), 0, 0
    for block in file.blocks(2**18):
        head += block
        feeds, returns = feeds + block.count(b"\n"), returns + block.count(b"\r")
        if max(feeds, returns) > count:
            break
        if len(head) > MOST_ROW_BYTES:
            if not feeds + returns:
                raise long_row(file.path, 1)
            del head[max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 :]
            break
    return [line[0] for line in islice(_LINE.finditer(head), count)]


def _table_in(
    path: Path, text: Sequence[str], options: Options, private: bool
) -> tuple[str, Sequence[Line]]:
    """The separator, and the lines from the header on."""
    given, skipped = options.separator, options.skip_lines
    if said := re.fullmatch(r'"?sep=([\t -~])"?[\r\n]+', "".join(text[skipped : skipped + 1])):
        given, skipped = given or said[1], skipped + 1
    usual = "\t" if ending_of(path) == ".tsv" else ","

    @cache
    def lines_by(separator: str) -> list[Line]:
        return list(_lines(text[skipped:], skipped + 1, separator, options.quote))

    def readings() -> Iterator[tuple[str, list[Line], int]]:
        for number, line in enumerate(text[skipped:], skipped + 1):
            separator = given or _sniff(line, options.quote) or usual
            starts = [start for start, _ in lines_by(separator)]
            if number in starts:
                yield separator, lines_by(separator), starts.index(number)
            elif number > max(starts, default=0) and line.strip(
                f"{separator}{options.quote} \t\r\n"
            ):
                if not starts:
                    raise _stray_quote(path, number)
                return

    separator, top = find_header(path, readings(), options, private) or (usual, [])
    if not (given or private) and len(top) > 1 and all(len(row) == 1 for _, row in top[1:]):
        others = [mark for mark in _SEPARATORS if mark in text[top[0][0] - 1] and mark != separator]
        if others and len(top[0][1]) > 1:
            hint = f"Pass {option(separator=others[0])}."
            raise InvalidValue(
                f"The rows of {path} have another separator than {separator!r}. {hint}"
            )
    return separator, top[:SAMPLED_LINES]


def _sniff(line: str, quote: str) -> str | None:
    """The separator of one line, or `None` if it has one cell."""
    sniffer, line = csv.Sniffer(), line[:4096].rstrip("\r\n")
    # Of several that would do, it takes the first of these. A comma in a name has a space after it.
    sniffer.preferred = sorted(
        _SEPARATORS, key=lambda mark: (line.count(f"{mark} ") - line.count(mark), -line.count(mark))
    )
    with suppress(csv.Error):
        return sniffer.sniff(line, _SEPARATORS.replace(quote or "\n", "")).delimiter
    return None


def _reader(text: Iterable[str], separator: str, quote: str) -> Any:
    return csv.reader(
        text,
        delimiter=separator,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=separator != " ",
    )


def _lines(text: Iterable[str], first: int, separator: str, quote: str) -> Iterator[Line]:
    """Those that are not empty, up to one with a cell that is too long for the `csv` module."""
    rows, number = _reader(text, separator, quote), first
    with suppress(csv.Error):
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells
            number = first + rows.line_num


@dataclass(frozen=True, repr=False)
class _Table:
    file: TextFile
    options: Options
    private: bool
    separator: str
    # That of the header.
    end_of_line: bytes
    # The header, and the first rows.
    top: Sequence[Line]
    names: list[str]
    # The byte and the line at which the rows start.
    offset: int
    first_line: int

    def read(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        places = {name: at for at, name in enumerate(self.names)}
        parser = self._parser([places[name] for name in names], numbered=False)
        yield from self._batches(parser, names)
        if not (self.options.header or self.private):
            refuse_repeated_header(self.file.path, self.top[0][1], parser.repeats)
            parse = partial(_lines, separator=self.separator, quote=self.options.quote)
            last = [line for at, row in parser.last_rows for line in parse([row], at)]
            refuse_stray_rows(self.file.path, self.names, self.top[1:], last, self.options.null)

    def lines(self) -> Iterator[pl.Series]:
        return (batch["line"] for batch in self._batches(self._parser([], numbered=True), ["line"]))

    def first_rows(self) -> pl.DataFrame:
        """All cells of the first few megabytes, unless they have a fault, which a pass names."""
        with suppress(TiraiError, ValueError):
            parser = self._parser(list(range(len(self.names))), numbered=False)
            return pl.concat(islice(self._batches(parser, self.names), 4))
        return pl.DataFrame()

    def _parser(self, places: list[int], numbered: bool) -> _core.CsvReader:
        quote = ord(self.options.quote) if self.options.quote else None
        marks = ord(self.separator), quote, self.end_of_line[-1]
        return _core.CsvReader(marks, list(self.top[0][1]), places, numbered, self.first_line)

    def _batches(self, parser: _core.CsvReader, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        skipped = self.offset
        for block in chain(self.file.blocks(), [self.end_of_line[-1:]]):
            block, skipped = block[skipped:], max(skipped - len(block), 0)
            if self.end_of_line == b"\r\r\n":
                # Windows has put a carriage return before each line feed of the text.
                block = block.replace(b"\r", b"")
            while block or parser.is_behind:
                (batches, fault), block = parser.read(block), b""
                if fault:
                    raise self._error(*fault)
                for columns in batches:
                    yield pl.DataFrame(dict(zip(names, map(pl.Series, columns), strict=True)))
        if fault := parser.finish():
            raise self._error(*fault)

    def _error(self, cause: str, line: int, place: int) -> TiraiError:
        path = self.file.path
        if cause == "extra cells":
            hint = "Name every column, and quote any cell that holds the separator."
            return FileError(
                f"Line {line:,} of {path} has more cells than the header's {len(self.names)}. "
                + (self._separator_hint() or title_hint(self.top) or hint)
            )
        if cause == "long cell":
            return long_cell(f"Line {line:,} of {path}", self.names[place])
        errors = {"stray quote": _stray_quote, "not UTF-8": _not_text, "long row": long_row}
        return errors[cause](path, line)

    def _separator_hint(self) -> str:
        """A title of one cell hides the separator, and the first row with a comma is no header."""
        for number, cells in self.top[1:2] if len(self.names) == 1 else ():
            mark = _sniff(self.separator.join(cells), self.options.quote)
            if mark not in (None, self.separator):
                cure = option(separator=mark, skip_lines=number - 1)
                return f"If the header is line {number}, pass {cure}."
        return ""


def _stray_quote(path: Path, line: int) -> TiraiError:
    return FileError(
        f"Line {line:,} of {path} has a stray quote. Quote that cell and double the quotes in it, "
        f"or pass {option(quote='')} if the file quotes no cell."
    )


def _not_text(path: Path, line: int) -> TiraiError:
    return FileError(
        f"Line {line:,} of {path} is not UTF-8 text. Pass {option(encoding=...)}, such as cp1252. "
        "If it is no CSV, give it the ending of its format, such as .parquet, .xlsx or .csv.gz."
    )
