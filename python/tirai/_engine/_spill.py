"""Blocks of rows in a temporary file.

The file has no name, and only its owner could open it: the system frees it when it is closed, even
if the process is killed. It lies where `tempfile` puts things, which TMPDIR sets.
"""

import errno
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence

import polars as pl

from tirai._engine._blocks import Block, Encoding
from tirai._engine.disk import temporary_folder, using_the_disk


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
        written = ((block.height, file.write(block.data)) for block in blocks)
        self.heights, self._spans = zip(*written, strict=True)

    def read(self, names: Sequence[str], blocks: slice = slice(1)) -> pl.DataFrame:
        return self.encoding.decode(map(self._file.read, self._spans[blocks]), names)
