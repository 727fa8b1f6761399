"""Frames in a temporary file.

The file has no name, and only its owner could open it: the system frees it when it is closed, even
if the process is killed. It lies where `tempfile` puts things, which TMPDIR sets.
"""

import errno
import io
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.errors import FileError, InvalidType
from tirai._columns.codes import factorize, repeats_much
from tirai._columns.frames import frame_from_series
from tirai._columns.sanitize import only_rows
from tirai._engine.disk import HINT, temporary_folder
from tirai._engine.disk import require_room as require_room

_NARROW = [(pl.UInt8, 0, 2**8), (pl.Int16, -(2**15), 2**15), (pl.Int32, -(2**31), 2**31)]


class Place(NamedTuple):
    start: int
    size: int


class Cells(NamedTuple):
    """A stored column. With `values`, `cells` are positions among those."""

    dtype: pl.DataType
    cells: Place
    values: Place | None


class SpillFile:
    def __init__(self) -> None:
        folder = temporary_folder()
        with _using_the_disk():
            self._file = tempfile.TemporaryFile(prefix="tirai-", buffering=0, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock, self.size = threading.Lock(), 0

    def write(self, stored: bytes | NDArray[np.uint8]) -> int:
        """Gives where the bytes start."""
        left = memoryview(stored)  # type: ignore[arg-type]
        with self._lock, _using_the_disk():
            start = self._file.seek(self.size)
            self.size += len(left)
            while left:
                left = left[self._file.write(left) :]
        return start

    def read(self, places: Sequence[Place]) -> NDArray[np.uint8]:
        """Their bytes, end to end."""
        found = np.empty(sum(place.size for place in places), np.uint8)
        left = found.data
        with self._lock, _using_the_disk():
            for start, size in places:
                self._file.seek(start)
                while size:  # One read gives at most 2 GB.
                    if not (count := self._file.readinto(left[:size])):
                        raise OSError(errno.EIO, "It was cut short")
                    left, size = left[count:], size - count
        return found

    def put(self, frame: pl.DataFrame) -> Place:
        stored = dump(frame)
        return Place(self.write(stored), len(stored))

    def get(self, place: Place) -> pl.DataFrame:
        with self._lock, _using_the_disk():
            self._file.seek(place.start)
            stored = self._file.read(place.size)
        return load(stored if len(stored) == place.size else self.read([place]).tobytes())

    def put_columns(self, frame: pl.DataFrame) -> dict[str, Cells]:
        """Each on its own, and smaller where that is cheap."""
        return {series.name: self._put_column(series) for series in frame}

    def get_columns(self, stored: dict[str, Cells]) -> pl.DataFrame:
        return frame_from_series(
            self._get_column(cells).alias(name) for name, cells in stored.items()
        )

    def _put_column(self, series: pl.Series) -> Cells:
        dtype, values = series.dtype, None
        if isinstance(dtype, pl.String | pl.Binary) and repeats_much(series):
            found = factorize([series])
            values = self.put(only_rows(series.to_frame("values"), found.firsts()))
            series = pl.Series(found.group_ids)
        if series.dtype.is_integer() and series.count():
            ends = series.min(), series.max()
            fitting = (narrow for narrow, *span in _NARROW if all(x in range(*span) for x in ends))
            series = series.cast(next(fitting, series.dtype))
        return Cells(dtype, self.put(series.to_frame("cells")), values)

    def _get_column(self, stored: Cells) -> pl.Series:
        cells = self.get(stored.cells).to_series()
        if stored.values is None:
            return cells.cast(stored.dtype)
        return self.get(stored.values).to_series().gather(cells.cast(pl.UInt32))


def dump(frame: pl.DataFrame) -> bytes:
    if pl.Object in frame.dtypes:
        raise InvalidType("A column of Python objects cannot be streamed. Cast it, or drop it.")
    buffer = io.BytesIO()
    frame.write_ipc_stream(buffer)
    return buffer.getvalue()


def load(stored: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(stored)


@contextmanager
def _using_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"Cannot use a temporary file in {tempfile.gettempdir()}: {error.strerror}. {HINT}"
        ) from None
