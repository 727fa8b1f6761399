"""The rows of a part, dealt out as bytes for other parts, and gathered there."""

import itertools
import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.serialize import from_physical
from tirai._columns.codes import physical
from tirai._columns.frames import frame_from_series, select_columns
from tirai._engine._spill import dump, load
from tirai._engine.table import Partitioner, stacked

Bytes = NDArray[np.uint8]


def scatter(frame: pl.DataFrame, address: Partitioner, count: int) -> tuple[Bytes, list[range]]:
    """`count` pieces end to end, and where each lies.

    The core packs the flat columns. Any others follow in each piece as Arrow, and then its length.
    """
    to = np.ascontiguousarray(address(frame), np.uint32)
    flat = [cells for cells in frame if _is_packed(cells.dtype)]
    # The codes of a Categorical mean something else in another process.
    columns = [s.cast(pl.String) if isinstance(s.dtype, pl.Categorical) else s for s in flat]
    # A piece counts its rows by its first column.
    dealt, ends = _core.deal(physical(columns or [pl.Series(to)]), to, count)
    spans = list(map(range, [0, *ends], ends))
    if len(flat) == frame.width:
        return dealt, spans
    order, pieces, start = pl.Series(to).arg_sort(), [], 0
    nested = frame_from_series(s.rechunk() for s in frame if not _is_packed(s.dtype))
    for span in spans:
        piece = dealt[span.start : span.stop]
        rows = order.slice(start, rows_in(piece)).sort()
        tail = dump(nested[rows]) if len(rows) else b""
        pieces.append(b"".join([piece.data, tail, len(tail).to_bytes(8)]))
        start += len(rows)
    ends = list(itertools.accumulate(map(len, pieces)))
    return np.frombuffer(b"".join(pieces), np.uint8), list(map(range, [0, *ends], ends))


def rows_in(piece: Bytes) -> int:
    return int.from_bytes(piece[:4].tobytes(), "little")


def gather(pieces: Bytes, sizes: list[int], schema: pl.Schema) -> pl.DataFrame:
    flat = pl.Schema({name: dtype for name, dtype in schema.items() if _is_packed(dtype)})
    if len(flat) == len(schema):
        return _unpacked(pieces, sizes, schema)
    heads, tails = [], [pl.DataFrame(schema={n: t for n, t in schema.items() if n not in flat})]
    for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=0)):
        cut = end - 8 - int.from_bytes(pieces[end - 8 : end].tobytes())
        heads.append(pieces[start:cut])
        if tail := pieces[cut : end - 8].tobytes():
            tails.append(load(tail))
    columns = [*stacked(tails)]
    if flat:
        columns.extend(_unpacked(np.concatenate([pieces[:0], *heads]), [*map(len, heads)], flat))
    return select_columns(frame_from_series(columns), schema)


def _is_packed(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or isinstance(dtype, pl.Object | pl.BaseExtension))


def _unpacked(pieces: Bytes, sizes: list[int], schema: pl.Schema) -> pl.DataFrame:
    plain = [pl.Series(dtype=dtype).to_physical().dtype for dtype in schema.values()]
    kinds = [_kind(*each) for each in zip(schema.values(), plain, strict=True)]
    columns = zip(_core.gather(pieces, sizes, kinds), schema.items(), plain, strict=True)
    return frame_from_series(
        _restored(pl.Series(cells), dtype, bits).alias(name)
        for cells, (name, dtype), bits in columns
    )


def _kind(dtype: pl.DataType, plain: pl.DataType) -> str:
    if isinstance(dtype, pl.String | pl.Categorical):
        return "text"
    if dtype == pl.Binary:
        return "bytes"
    return "8" if plain in (pl.Boolean, pl.Null) else re.sub(r"\D", "", str(plain))


def _restored(cells: pl.Series, dtype: pl.DataType, plain: pl.DataType) -> pl.Series:
    if dtype == pl.Null:
        return pl.Series(dtype=dtype).clear(len(cells))
    if isinstance(dtype, pl.String | pl.Binary | pl.Categorical | pl.Boolean):
        return cells.cast(dtype)
    if isinstance(dtype, pl.Enum):
        return dtype.categories.cast(dtype).gather(cells)
    numbers = cells.to_physical().reinterpret(dtype=plain)
    return numbers if plain == dtype else from_physical(numbers, dtype)
