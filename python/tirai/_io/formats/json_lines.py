"""JSON Lines: an object on each line."""

import codecs
import re
from decimal import Decimal
from pathlib import Path

import polars as pl

from tirai._engine.table import PartitionedTable
from tirai._io.formats.header import Chosen, pick
from tirai._io.options import Options

# A float holds any 15 digits, and Polars reads an integer of up to 38 exactly.
_LONG_NUMBER = r"[:,\[]\s*-?[0-9][0-9.]{16,}"
_TEXT_OR_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*"|(-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]{1,4})?)')


def read(path: Path, options: Options, columns: Chosen, _private: bool) -> pl.DataFrame:
    """Values become text, as a CSV's cells are, so that no row decides the type of another."""
    text = path.read_bytes().decode(options.encoding).encode().removeprefix(codecs.BOM_UTF8)
    text = _with_exact_numbers(text)
    keys = pl.scan_ndjson(text, infer_schema_length=None).collect_schema().names()
    return pick(path, pl.scan_ndjson(text, schema=dict.fromkeys(keys, pl.String)), columns)


def _with_exact_numbers(text: bytes) -> bytes:
    """Puts quotes around each number that Polars would round to a float, or refuse."""
    lines = pl.read_lines(text).to_series() if text else pl.Series(dtype=pl.String)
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
        return text
    quoted = [_TEXT_OR_NUMBER.sub(_quoted_if_inexact, line) for line in lines.gather(rows)]
    return str(lines.scatter(rows, quoted).str.join("\n").item()).encode()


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
