"""The rows of a part, dealt out as bytes for other parts, and gathered there."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._frames import physical, require_flat, side_by_side
from tirai._json import from_physical
from tirai._parts._base import Address

Bytes = NDArray[np.uint8]


def deal(frame: pl.DataFrame, address: Address, count: int) -> tuple[Bytes, list[range]]:
    """`count` pieces end to end, and where each lies."""
    # The codes of a Categorical mean something else in another process.
    columns = (s.cast(pl.String) if isinstance(s.dtype, pl.Categorical) else s for s in frame)
    to = np.ascontiguousarray(address(frame), np.uint32)
    dealt, ends = _core.deal(physical(map(require_flat, columns)), to, count)
    return dealt, list(map(range, [0, *ends], ends))


def rows_in(piece: Bytes) -> int:
    return int.from_bytes(piece[:4].tobytes(), "little")


def gather(pieces: Bytes, sizes: list[int], schema: pl.Schema) -> pl.DataFrame:
    plain = [pl.Series(dtype=dtype).to_physical().dtype for dtype in schema.values()]
    kinds = [_kind(*each) for each in zip(schema.values(), plain, strict=True)]
    columns = zip(_core.gather(pieces, sizes, kinds), schema.items(), plain, strict=True)
    return side_by_side(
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
