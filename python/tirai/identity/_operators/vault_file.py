"""The vault on disk: a header, then a Parquet table that is encrypted and authenticated.

The header is the line `tirai vault 1`, the key's fingerprint in 16 digits, and a 12-byte nonce.
"""

import io
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from tirai import _core
from tirai._base.atomic import sync
from tirai._base.errors import FileError, InvalidValue
from tirai.identity._operators.keys import derive, fingerprint

_VERSION = 1
_HEADER = re.compile(rb"tirai vault (\d{1,9})\n(?:([0-9a-f]{16})(.{12}))?", re.DOTALL)


class VaultFile:
    def __init__(self, path: Path, key: bytes) -> None:
        self.path = path
        self._key, self._fingerprint = derive(key, "vault"), fingerprint(key)

    def check(self) -> None:
        """Raises unless the file is absent, or its header is that of a vault with this key."""
        if (start := self._bytes(64)) is not None:
            self._header(start)

    def read(self) -> pl.DataFrame | None:
        """Needs no lock: a writer replaces the file whole. `None` if there is no file."""
        content = self._bytes(-1)
        if content is None:
            return None
        header = self._header(content)
        plain = _core.unseal(self._key, header[-12:], header, content[len(header) :])
        if plain is None:
            raise InvalidValue(f"{self.path} is damaged or was altered. Restore it from a backup.")
        return pl.read_parquet(plain)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other writers out. The system lifts the lock of a process that dies."""
        from filelock import FileLock

        try:
            # The lock would make a mistyped folder.
            self.path.parent.stat()
            with FileLock(self._beside("lock")):
                # What a crash left must not outlive an erasure, even one that writes nothing.
                self._beside("draft").unlink(missing_ok=True)
                yield
        except OSError as error:
            if isinstance(error, FileError):
                raise
            raise FileError(f"Cannot write {self.path}: {error.strerror or error}.") from error

    def write(self, entries: pl.DataFrame) -> None:
        """Under the lock. On return the entries are on the disk; before, the old ones are."""
        plain = io.BytesIO()
        entries.write_parquet(plain, compression="uncompressed", statistics=False)
        nonce = secrets.token_bytes(12)
        header = f"tirai vault {_VERSION}\n{self._fingerprint}".encode() + nonce
        draft = self._beside("draft")
        try:
            draft.touch(0o600, exist_ok=False)
            with draft.open("wb") as out:
                out.write(header)
                out.write(_core.seal(self._key, nonce, header, plain.getvalue()))
                out.flush()
                os.fsync(out.fileno())
            if self.path.exists():
                shutil.copymode(self.path, draft)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        sync(self.path.parent)
        self._beside("made").touch()

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{suffix}")

    def _bytes(self, count: int) -> bytes | None:
        try:
            with self.path.open("rb") as source:
                return source.read(count)
        except FileNotFoundError:
            # Another writer may have made both since.
            if (mark := self._beside("made")).exists() and not self.path.exists():
                raise FileError(
                    f"There was a vault at {self.path}, and it is gone. A new one would give its "
                    f"codes to other people. Put it back or, to start anew, delete {mark}."
                ) from None
            return None
        except OSError as error:
            raise FileError(f"Cannot read {self.path}: {error.strerror}.") from error

    def _header(self, content: bytes) -> bytes:
        header = _HEADER.match(content)
        if header and int(header[1]) != _VERSION:
            raise InvalidValue(
                f"{self.path} has format version {int(header[1])}, and this tirai reads "
                f"{_VERSION}. Upgrade tirai."
            )
        if not header or not header[2]:
            raise InvalidValue(f"{self.path} is not a tirai vault. Give the vault another path.")
        if header[2].decode() != self._fingerprint:
            raise InvalidValue(
                f"{self.path} opens with the key of fingerprint {header[2].decode()}, and this "
                f"key's is {self._fingerprint}. Use the vault's own key."
            )
        return header[0]
