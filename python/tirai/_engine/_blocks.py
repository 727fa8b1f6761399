"""The rows of a partition as blocks of Arrow IPC, to be stored or sent to other partitions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from tirai import _core
from tirai._base.arrays import np
from tirai._base.errors import InvalidType
from tirai._columns.codes import factorize, marking
from tirai._columns.frames import frame_from_series
from tirai._columns.sanitize import compact
from tirai._engine.shuffle import dealt, from_physical
from tirai._engine.table import Partitioner

# Some rows of a partition: their number and, unless there are none, their bytes.
Block = tuple[int, bytes]
# Text with so few values is stored as codes, which are quicker to move and to read back.
_MOST_VALUES, _MOST_BYTES = 2**10, 2**15
# Polars keeps a longer string in a buffer, outside its view.
_INLINE_BYTES = 12
# Unlike string views, this layout has no buffer that the rows of several blocks share.
_LAYOUT = pl.CompatLevel.oldest()


class Encoding(NamedTuple):
    """What it takes to read the blocks of one partition, beside their bytes."""

    schema: pl.Schema
    # The values of the columns that are stored as positions among them. An empty Categorical stands
    # for the categories of its type, and keeps them alive.
    dictionaries: dict[str, pl.Series]

    def decode(self, blocks: Iterable[bytes], names: Sequence[str]) -> pl.DataFrame:
        """Gives the columns `names` of the rows of those blocks."""
        places = {name: at for at, name in enumerate(self.schema)}
        wanted = None if len(names) == len(places) else sorted(places[name] for name in names)
        frames = [pl.read_ipc_stream(block, columns=wanted) for block in blocks if block]
        if not frames:
            return pl.DataFrame(schema={name: self.schema[name] for name in names})
        stored = pl.concat(frames)
        return frame_from_series(
            self._restore(name, stored.get_column(str(places[name]))).alias(name) for name in names
        )

    def _restore(self, name: str, cells: pl.Series) -> pl.Series:
        dtype, values = self.schema[name], self.dictionaries.get(name)
        if values is None or values.is_empty():
            return from_physical(cells, dtype)
        # The result shares the buffer of long values, so those of other blocks are left out of it.
        codes, has_buffer = cells.cast(pl.UInt32), isinstance(dtype, pl.String | pl.Binary)
        if has_buffer and (values.cast(pl.Binary).bin.size() > _INLINE_BYTES).any():
            absent = np.flatnonzero(~marking(codes.to_numpy(), len(values)))
            values = compact(values.clone().scatter(absent, None)) if len(absent) else values
        return values.gather(codes)


def encode(
    frame: pl.DataFrame,
    partitioner: Partitioner | None = None,
    count: int = 1,
    travels: bool = False,
) -> tuple[Encoding, Iterator[Block]]:
    """Cuts the rows into `count` blocks, within each of which they keep their order.

    The blocks are made one at a time, since fresh memory for all costs more than the copying.
    Unless the encoding `travels` to another process, a Categorical is stored as its own codes.
    """
    if pl.Object in frame.dtypes:
        raise InvalidType("A column of Python objects cannot be streamed. Cast it, or drop it.")
    encoding = Encoding(frame.schema, {})
    narrowed = (_narrow(cells, encoding.dictionaries, travels) for cells in frame)
    rows = pl.DataFrame({str(at): cells for at, cells in enumerate(narrowed)})
    if partitioner is None:
        return encoding, iter([_block(rows)])
    buckets = np.ascontiguousarray(partitioner(frame), np.uint32)
    return encoding, map(_block, dealt(rows, buckets, count))


def _block(rows: pl.DataFrame) -> Block:
    data = rows.write_ipc_stream(None, compat_level=_LAYOUT).getvalue() if rows.height else b""
    return rows.height, data


def _narrow(cells: pl.Series, dictionaries: dict[str, pl.Series], travels: bool) -> pl.Series:
    """The column in fewer bytes, where that is cheap. Adds any dictionary that it then needs."""
    if isinstance(cells.dtype, pl.Categorical) and not travels:
        dictionaries[cells.name] = cells.clear()
        return cells.to_physical()
    if isinstance(cells.dtype, pl.Enum):
        return cells.to_physical()
    is_text = isinstance(cells.dtype, pl.String | pl.Binary | pl.Categorical)
    if is_text and len(factorize([cells.head(4 * _MOST_VALUES)]).sizes) <= _MOST_VALUES:
        found = factorize([cells])
        if len(found.sizes) <= _MOST_VALUES:
            values = compact(cells.filter(found.firsts()).rechunk())
            if values.estimated_size() <= _MOST_BYTES:
                dictionaries[cells.name] = values
                return pl.Series(found.group_ids.astype(np.min_scalar_type(len(values))))
    if cells.dtype in (pl.Int32, pl.Int64, pl.UInt64):
        [narrow] = _core.Narrower(1).narrow([cells])
        return pl.Series(narrow[0]) if narrow else cells
    return cells
