"""Blocks of rows in temporary files, and the room for those.

A file has no name, and only its owner could open it: the system frees it when it is closed, even
if the process is killed. It lies where `tempfile` puts things, which TMPDIR sets.
"""

import errno
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from tirai._base.errors import FileError
from tirai._engine._blocks import Block, Encoding

_HINT = "Free some space there, or set TMPDIR to a folder on a larger disk."


def require_room(size: int) -> None:
    """Raises unless the folder can take that many bytes more."""
    if shutil.disk_usage(folder := temporary_folder()).free < size:
        raise FileError(
            f"This needs up to {size / 1e9:.1f} GB more for temporary files in {folder}. {_HINT}"
        )


def temporary_folder() -> str:
    """`tempfile` would pass over a TMPDIR that it cannot use, and put raw rows on another disk."""
    if (chosen := os.environ.get("TMPDIR")) and not os.access(f"{chosen}/.", os.W_OK):
        raise FileError(f"TMPDIR is {chosen}, which is not a folder that you can write. Make it.")
    return tempfile.gettempdir()


@contextmanager
def using_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"Cannot use a temporary file in {tempfile.gettempdir()}: {error.strerror}. {_HINT}"
        ) from None


class SpillFile:
    def __init__(self) -> None:
        folder = temporary_folder()
        with using_the_disk():
            self._file = tempfile.TemporaryFile(prefix="tirai-", buffering=0, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock, self.size = threading.Lock(), 0

    def write(self, data: bytes) -> tuple[int, int]:
        """Appends the bytes, and gives where they start and end."""
        left = memoryview(data)
        with self._lock, using_the_disk():
            start = self._file.seek(self.size)
            self.size += len(data)
            while left:
                left = left[self._file.write(left) :]
        return start, start + len(data)

    def read(self, span: tuple[int, int]) -> bytes:
        """The bytes from a start to an end."""
        (start, end), chunks = span, []
        with self._lock, using_the_disk():
            self._file.seek(start)
            while start < end:  # One read gives at most 2 GB.
                chunks.append(self._file.read(end - start))
                if not chunks[-1]:
                    raise OSError(errno.EIO, "It was cut short")
                start += len(chunks[-1])
        return b"".join(chunks)


class Spilled:
    """The blocks of one partition, of which nothing but their places stays in memory."""

    def __init__(self, file: SpillFile, encoding: Encoding, blocks: Iterable[Block]) -> None:
        self._file, self.encoding = file, encoding
        written = ((height, file.write(data)) for height, data in blocks)
        self.heights, self._spans = zip(*written, strict=True)

    def read(self, names: Sequence[str], blocks: slice = slice(1)) -> pl.DataFrame:
        return self.encoding.decode(map(self._file.read, self._spans[blocks]), names)
