"""A file of text as blocks of UTF-8, however it is compressed and encoded."""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tirai._base.errors import FileError
from tirai._base.wording import option

_BLOCK_BYTES = 2**22


def ending_of(path: Path) -> str:
    """That of its format, so `.csv` for `A.CSV.gz`."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".zst")


class TextFile:
    """It can be read any number of times. A pipe cannot, so its bytes are held."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding = path, encoding
        self._held = None if path.is_file() else path.read_bytes()

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Without a byte-order mark. They end anywhere, and UTF-8 is passed on unchecked."""
        blocks = self._bytes(size or _BLOCK_BYTES)
        first, encoding = next(blocks, b""), self._encoding
        if codecs.lookup(encoding).name.startswith("utf-8"):
            # It tells UTF-8, UTF-16 and UTF-32 apart by their first four bytes.
            encoding = json.detect_encoding(first)
        if encoding in ("utf-8", "utf-8-sig"):
            yield from chain([first.removeprefix(codecs.BOM_UTF8)], blocks)
            return
        try:
            texts = codecs.iterdecode(chain([first], blocks), encoding)
            yield next(texts, "").removeprefix("\ufeff").encode()
            yield from map(str.encode, texts)
        except UnicodeError:
            hint = f"Pass its own encoding, by {option(encoding=...)}."
            raise FileError(f"{self.path} is not {encoding} text. {hint}") from None

    def _bytes(self, size: int) -> Iterator[bytes]:
        ending = self.path.suffix.lower()
        codec: Any = gzip if ending == ".gz" else _zstd() if ending == ".zst" else None
        damage = (EOFError, gzip.BadGzipFile, zlib.error, getattr(codec, "ZstdError", EOFError))
        with self.path.open("rb") if self._held is None else io.BytesIO(self._held) as file:
            try:
                yield from iter(partial((codec.open(file) if codec else file).read, size), b"")
            except damage:
                raise FileError(
                    f"Cannot read {self.path}: it is not a whole {self.path.suffix} file."
                ) from None


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd
