"""JSON Lines: an object on each line."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from pathlib import Path

import polars as pl

from tirai._base.errors import FileError
from tirai._base.wording import option
from tirai._engine.table import PartitionedTable
from tirai._io.formats.opened import (
    MOST_ROW_BYTES,
    Opened,
    long_row,
    require_few_columns,
    require_short_cells,
)
from tirai._io.formats.text_file import TextFile
from tirai._io.options import Options

# Short rows under many keys take far more room than their text.
_MOST_BATCH_CELLS = 2**22
# A float holds any 15 digits, and Polars reads an integer of up to 38 exactly.
_LONG_NUMBER = r"[:,\[]\s*-?[0-9]([0-9.]{16,}|[0-9.]*[eE][-+]?[0-9]{3,})"
_TEXT_OR_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*"|(-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,4})?)')


def open_file(path: Path, options: Options, _private: bool) -> Opened:
    """Values become text, as a CSV's cells are, so that no row decides the type of another.

    It takes a pass to find the keys, since the last row may bring a new one.
    """
    file, keys = TextFile(path, options.encoding), dict[str, pl.DataType]()
    for lines in _lines(file):
        keys |= dict.fromkeys(_keys(path, lines), pl.String())
        require_few_columns(path, len(keys))

    def batches(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        before = 0
        for lines in _lines(file):
            if not names:
                yield pl.DataFrame(height=lines.height)
                continue
            for some in lines.iter_slices(_MOST_BATCH_CELLS // len(names)):
                batch = pl.read_ndjson(_joined(some["text"]), schema={n: keys[n] for n in names})
                yield require_short_cells(path, batch, before)
                before += batch.height

    return Opened(pl.Schema(keys), batches, lambda: (lines["number"] for lines in _lines(file)))


def _keys(path: Path, lines: pl.DataFrame) -> list[str]:
    """Polars is far quicker, but needs one type for all values of a key, which no row may veto."""
    with suppress(pl.exceptions.PolarsError):
        scan = pl.scan_ndjson(_joined(lines["text"]), infer_schema_length=None)
        return scan.collect_schema().names()
    keys: list[str] = []
    for number, text in lines.iter_rows():
        try:
            keys += json.loads(text, parse_int=str).keys()
        except (ValueError, AttributeError, RecursionError):
            raise FileError(
                f"Cannot read {path}: it is not JSON Lines, as line {number:,} is not one object."
            ) from None
    return keys


def _lines(file: TextFile) -> Iterator[pl.DataFrame]:
    """The `number` and the `text` of the lines that are not blank, a block at a time."""
    rest, first = b"", 1
    for block in chain(file.blocks(), [b"\n"]):
        text, end, rest = (rest + block).rpartition(b"\n")
        if end:
            try:
                lines = (
                    pl.Series("text", [text.decode()]).str.split("\n").explode(empty_as_null=False)
                )
            except UnicodeError:
                hint = f"Pass its own encoding, by {option(encoding=...)}."
                raise FileError(f"{file.path} is not UTF-8 text. {hint}") from None
            numbered = lines.to_frame().with_row_index("number", first)
            if (filled := numbered.filter(lines.str.contains(r"\S"))).height:
                yield filled
            first += len(lines)
        if len(rest) > MOST_ROW_BYTES:
            raise long_row(file.path, first)


def _joined(lines: pl.Series) -> bytes:
    joined: bytes = _with_exact_numbers(lines).str.join("\n").cast(pl.Binary).item()
    return joined


def _with_exact_numbers(lines: pl.Series) -> pl.Series:
    """Puts quotes around each number that Polars would round to a float, or refuse."""
    long = (
        lines.to_frame("line")
        .with_row_index("row")
        .filter(pl.col("line").str.contains(_LONG_NUMBER))
        .select("row", number=pl.col("line").str.extract_all(_LONG_NUMBER))
        .explode("number", empty_as_null=False)
        .with_columns(pl.col("number").str.strip_chars_start(":,[ \t"))
    )
    number = pl.col("number")
    exact = number.str.contains(r"^-?[0-9]{1,38}$") | (
        number.cast(pl.Float64, strict=False).cast(pl.String).eq_missing(number)
    )
    rows = long.filter(~exact)["row"].unique().sort()
    if rows.is_empty():
        return lines
    quoted = [_TEXT_OR_NUMBER.sub(_quoted_if_inexact, line) for line in lines.gather(rows)]
    return lines.clone().scatter(rows, quoted)


def _quoted_if_inexact(found: re.Match[str]) -> str:
    number = found[1]
    if not number or re.fullmatch(r"-?[0-9]{1,38}", number):
        return found[0]
    return number if Decimal(repr(float(number))) == Decimal(number) else f'"{number}"'


def write(parts: PartitionedTable, path: Path) -> None:
    """JSON has no NaN or infinity, so a column with one becomes text, and gains no nulls."""

    def unbounded(part: pl.DataFrame) -> set[str]:
        return {s.name for s in part if s.dtype.is_float() and not s.is_finite().all()}

    parts = parts.persist()
    names = parts.fold(unbounded, lambda these, those: these | those)
    with path.open("wb") as file:
        for part in parts:
            part.with_columns(part[name].cast(pl.String) for name in names).write_ndjson(file)
