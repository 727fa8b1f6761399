"""Arrow files, and through PyArrow any table with a type that Polars lacks.

Such a column keeps its values in the nearest type that Polars has. A time with an offset for its
zone is in UTC, and a decimal of over 38 digits, an interval or a union is text.
"""

import os
import re
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import polars as pl

from tirai._base.errors import FileError
from tirai._base.optional import optional
from tirai._base.redaction import redact_errors
from tirai._columns.frames import frame_from_series
from tirai._io.formats.opened import Opened, require_short_cells
from tirai._io.options import Options

_MOST_DIGITS = 38
_STDERR = Lock()


def open_file(path: Path, _options: Options, _private: bool) -> Opened:
    if needs_pyarrow(table := pl.scan_ipc(path, glob=False)):
        return _through_pyarrow(path, "ipc", ())
    places = {name: at for at, name in enumerate(table.collect_schema())}

    def batches(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield require_short_cells(
            path, table.select(pl.nth([places[n] for n in names])).collect(), 0
        )

    return Opened(table.collect_schema(), batches)


def open_parquet(path: Path, _options: Options, _private: bool) -> Opened:
    parquet, datasets = (optional(f"pyarrow.{name}", "arrow") for name in ("parquet", "dataset"))
    with _reading(path):
        columns = parquet.read_metadata(path).schema
        intervals = [each.path for each in columns if each.converted_type == "INTERVAL"]
    form = datasets.ParquetFileFormat(coerce_int96_timestamp_unit="us")
    return _through_pyarrow(path, form, intervals)


def needs_pyarrow(scan: pl.LazyFrame) -> bool:
    """Whether Polars cannot tell the types of a local file, or PyArrow is there to read more."""
    try:
        with _without_stderr():
            schema = scan.collect_schema()
    except pl.exceptions.PanicException:
        return True
    except (OSError, pl.exceptions.PolarsError):
        return False  # Reading it says why.
    return any(map(_is_wide, schema.dtypes())) and find_spec("pyarrow") is not None


def from_arrow(table: Any, intervals: Collection[str] = ()) -> pl.DataFrame:
    """Takes a table or batch of PyArrow's, and the columns that hold Parquet's intervals."""
    pa = optional("pyarrow", "arrow")

    def converted(name: str, cells: Any) -> pl.Series:
        if name in intervals or pa.types.is_interval(cells.type):
            return pl.Series(name, list(map(_interval, cells.to_pylist())), pl.String)
        with suppress(pa.ArrowException, pl.exceptions.PolarsError):
            return pl.Series(cells.cast(_nearest(pa, cells.type))).alias(name)
        texts = [each if each is None else str(each) for each in cells.to_pylist()]
        return pl.Series(name, texts, pl.String)

    return frame_from_series(map(converted, table.column_names, table.columns))


def _through_pyarrow(path: Path, form: Any, intervals: Collection[str]) -> Opened:
    datasets = optional("pyarrow.dataset", "arrow")
    with _reading(path):
        table = datasets.dataset(path, format=form)

    def batches(names: Sequence[str]) -> Iterator[pl.DataFrame]:
        columns = {name: datasets.field(name) for name in names}
        with _reading(path):
            for batch in table.to_batches(columns=columns, batch_readahead=2):
                yield require_short_cells(path, from_arrow(batch, intervals), None)

    pa = optional("pyarrow", "arrow")
    empty = pa.table({each.name: pa.nulls(0, each.type) for each in table.schema})
    return Opened(from_arrow(empty, intervals).schema, batches)


def _nearest(pa: Any, kind: Any) -> Any:
    def field(each: Any) -> Any:
        return each.with_type(_nearest(pa, each.type))

    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return kind if kind.tz.endswith("00") else pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal256(kind):
        is_wide = kind.precision > _MOST_DIGITS
        return pa.string() if is_wide else pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_struct(kind):
        return pa.struct(list(map(field, kind)))
    if pa.types.is_map(kind):
        return pa.map_(field(kind.key_field), field(kind.item_field))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(field(kind.value_field))
    return kind


def _interval(value: Any) -> str | None:
    """As ISO 8601 writes it. Parquet counts milliseconds, and Arrow nanoseconds."""
    if value is None:
        return None
    months, days, ticks = struct.unpack("<3I", value) if isinstance(value, bytes) else value
    seconds = Decimal(ticks).scaleb(-3 if isinstance(value, bytes) else -9).normalize()
    return f"P{months}M{days}DT{seconds:f}S"


def _is_wide(dtype: Any) -> bool:
    found = re.findall(r"Decimal\(precision=(\d+)", str(dtype))
    return any(int(digits) > _MOST_DIGITS for digits in found)


def _reading(path: Path) -> AbstractContextManager[None]:
    faults = (optional("pyarrow", "arrow").ArrowException, OSError, ValueError)
    return redact_errors(f"Cannot read {path}: it is not a whole file.", FileError, also=faults)


@contextmanager
def _without_stderr() -> Iterator[None]:
    """Rust prints a panic before Python can catch it."""
    with _STDERR, ExitStack() as undo:
        with suppress(OSError):  # A process need not have that stream.
            undo.callback(os.close, usual := os.dup(2))
            undo.callback(os.dup2, usual, 2)
            os.dup2(undo.enter_context(Path(os.devnull).open("wb")).fileno(), 2)
        yield
