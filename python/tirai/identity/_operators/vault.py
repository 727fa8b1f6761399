"""Short random codes, which derive from nothing about the person, in the place of IDs.

The mapping lies in a file: a header, then a Parquet table that is encrypted and authenticated.
The header is the line `tirai vault 1`, the key's fingerprint in 16 digits, and a 12-byte nonce.
"""

import hashlib
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import date
from decimal import Decimal
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.atomic import sync
from tirai._base.errors import FileError, InvalidType, InvalidValue
from tirai._base.files import FilePath, require_outside_release
from tirai._base.redaction import redact_errors
from tirai._base.validate import check_int, listing
from tirai._columns.sanitize import compact
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai._io.select import Columns
from tirai.identity._operators.columns import chosen, replaced
from tirai.identity._operators.keys import derive, fingerprint, require_domain
from tirai.identity._operators.tokens import spell_ids

Id = str | int | Decimal | date

# An erased person's entry stays, with a null ID, so that their code is never given to another.
_ENTRIES = pl.Schema({"domain": pl.String, "id": pl.String, "code": pl.String})
_MOST_DIGITS = 18
# Codes grow a digit before a quarter of them are taken, so few draws are wasted.
_ROOM = 4
_VERSION = 1
_HEADER = re.compile(rb"tirai vault (\d{1,9})\n(?:([0-9a-f]{16})(.{12}))?", re.DOTALL)


class Vault:
    """An encrypted file that maps IDs to short random codes, such as P-042.

    The file is made when the first codes are given out, and is not made again if it is lost. Any
    number of threads and processes may share it. With `dry_run=True`, changes last only as long as
    this object and nothing is written.

    Args:
        path: The vault's file.
        key: The secret key, as `tirai.read_key` gives it.
        dry_run: Whether to keep all changes in memory.

    Raises:
        InvalidValue: The file is no vault, has another key, or would lie in a released folder.
        FileError: The vault was made before, and is now missing.

    Examples:
        >>> vault = tirai.Vault("codes.vault", key=bytes(range(32)))
        >>> coded = vault.pseudonymize(pl.DataFrame({"id": [7]}), "id", domain="patient")
        >>> vault.lookup(coded["id"].item(), domain="patient")
        '7'
    """

    def __init__(self, path: FilePath, *, key: bytes, dry_run: bool = False) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InvalidType(f"path must be a file's path, not {type(path).__name__}.")
        # Two links to one vault must share one lock.
        self._file = _VaultFile(Path(path).resolve(), key)
        self._dry_run = dry_run
        self._unsaved: pl.DataFrame | None = None

    def __repr__(self) -> str:
        return f"Vault({str(self._file.path)!r})"

    def pseudonymize(
        self, frame: Frame, columns: Columns, *, domain: str, prefix: str = "P-", digits: int = 3
    ) -> pl.DataFrame:
        """Replaces each ID in `columns` by its code in `domain`. Null and empty IDs become null.

        An ID keeps its code for as long as it is in the vault. A new one gets `prefix` and at
        least `digits` random digits, which are on the disk before this returns.

        Args:
            frame: A table, or the path of one.
            columns: The columns to replace, as names or Polars expressions.
            domain: What the IDs are for, such as "patient". Different domains cannot be linked.
            prefix: What each code of the domain begins with.
            digits: The least number of digits of a new code.

        Returns:
            The table, with codes in those columns.

        Raises:
            InvalidValue: The domain's codes have another prefix, or the vault is damaged.
            InvalidType: A column has a type that is no ID, such as floats.
        """
        require_domain(domain)
        least_digits = check_int("digits", digits, 1, _MOST_DIGITS)
        if not isinstance(prefix, str) or not re.fullmatch(r"[^\W\d][\w-]{0,30}(?<!\d)", prefix):
            raise InvalidValue(
                "prefix must be a short word that starts with a letter and does not end in a "
                f"digit, such as 'P-', not {prefix!r}."
            )
        table = collect(frame, asked=[columns])
        ids = [_as_text(column) for column in chosen(table, columns)]
        with self._locked():
            entries = self._entries(may_be_new=True)
            known = entries.filter(pl.col("domain") == domain)
            _require_prefix(known["code"], prefix, domain)
            coded = [(column, _codes_of(column, known)) for column in ids]
            unknown = pl.concat([i.filter(c.is_null() & (i != "")).alias("id") for i, c in coded])
            if len(unknown):
                new = unknown.unique().to_frame()
                codes = draw_codes(new.height, known["code"], prefix, least_digits)
                new = new.select(domain=pl.lit(domain), id="id", code=codes)
                self._save(pl.concat([entries, new]))
                coded = [(i, c.fill_null(_codes_of(i, new))) for i, c in coded]
        return replaced(table, (compact(codes) for _, codes in coded))

    def mapping(self, *, domain: str) -> pl.DataFrame:
        """Every `id`, as text, and its `code`. It is as secret as the key.

        Args:
            domain: What the IDs are for, such as "patient". Different domains cannot be linked.

        Returns:
            A frame that is sorted by code.

        Raises:
            InvalidValue: The vault has no such domain.
        """
        entries = self._entries()
        held = entries.filter(_within(entries, domain)).drop("domain").drop_nulls().sort("code")
        return pl.DataFrame([compact(column) for column in held])

    def lookup(self, code: str, *, domain: str) -> str | None:
        """The ID, as text, that has this code. `None` if there is none, or it was erased.

        Args:
            code: A code such as "P-042".
            domain: What the IDs are for, such as "patient". Different domains cannot be linked.

        Raises:
            InvalidValue: The vault has no such domain.
        """
        if not isinstance(code, str):
            raise InvalidType(f"code must be a string such as 'P-042', not {type(code).__name__}.")
        entries = self._entries()
        found = entries.filter(_within(entries, domain), pl.col("code") == code)
        return next(iter(found["id"]), None)

    def erase(self, id: Id, *, domain: str) -> str | None:
        """Forgets one person, and returns the code that they had, or `None` if they had none.

        The code is never given out again. If the ID comes back in a table, it gets a new one.

        Args:
            id: The person's ID, as it was in the table.
            domain: What the IDs are for, such as "patient". Different domains cannot be linked.

        Raises:
            InvalidValue: The vault has no such domain.
        """
        text = _one_as_text(id)
        if not self._dry_run and not self._file.path.exists():
            self._entries()  # It raises, before the lock leaves a file of its own.
        with self._locked():
            entries = self._entries()
            theirs = _within(entries, domain) & pl.col("id").eq_missing(text)
            code: str | None = next(iter(entries.filter(theirs)["code"]), None)
            if code is not None:
                self._save(entries.with_columns(id=pl.when(~theirs).then("id")))
        return code

    def _stamps(self, counts: Mapping[str, int | None]) -> dict[str, dict[str, Any]]:
        """What identifies the first so many codes of each domain, or all. No erasure changes it."""
        entries, stamps = self._entries(may_be_new=True), {}
        for domain, count in counts.items():
            codes = entries.filter(domain=domain)["code"][:count]
            digest = hashlib.sha256(codes.tail(1000).str.join(" ").item().encode()).hexdigest()
            stamps[domain] = {"codes": len(codes), "digest": digest[:16]}
        return stamps

    def _locked(self) -> AbstractContextManager[None]:
        return nullcontext() if self._dry_run else self._file.locked()

    def _entries(self, may_be_new: bool = False) -> pl.DataFrame:
        entries = self._file.read() if self._unsaved is None else self._unsaved
        if entries is None and not may_be_new:
            raise FileError(f"There is no vault at {self._file.path}. Check the path.")
        return _ENTRIES.to_frame() if entries is None else entries

    def _save(self, entries: pl.DataFrame) -> None:
        if self._dry_run:
            self._unsaved = entries
        else:
            self._file.write(entries)


def _as_text(ids: pl.Series) -> pl.Series:
    with redact_errors(f"Column {ids.name!r} holds bytes that are not UTF-8. Encode them as hex."):
        return spell_ids(ids).cast(pl.String)


def _one_as_text(id: object) -> str:
    if isinstance(id, bool) or not isinstance(id, Id | Integral):
        raise InvalidType(f"id must be a string or an integer, not {type(id).__name__}.")
    if isinstance(id, Integral):
        return str(id)
    if not isinstance(id, Decimal) or id.is_finite():
        with suppress(RuntimeError, UnicodeEncodeError):
            return str(_as_text(pl.Series("id", [id])).item())
    raise InvalidValue("No column can hold this id. Give it as the text that `mapping` shows.")


def _codes_of(ids: pl.Series, entries: pl.DataFrame) -> pl.Series:
    joined = ids.to_frame("id").join(entries, on="id", how="left", maintain_order="left")
    return joined["code"].alias(ids.name)


def _within(entries: pl.DataFrame, domain: str) -> pl.Expr:
    """A misspelt domain must not pass for one in which the person is already erased."""
    if not (entries["domain"] == require_domain(domain)).any():
        known = listing(entries["domain"].unique().sort())
        raise InvalidValue(f"The vault has no domain {domain!r}. It has {known}.")
    return pl.col("domain") == domain


def _require_prefix(codes: pl.Series, prefix: str, domain: str) -> None:
    if len(codes) and (used := codes[0].rstrip("0123456789")) != prefix:
        raise InvalidValue(
            f"The codes of domain {domain!r} begin with {used!r}, not {prefix!r}. Use that prefix, "
            "or another domain."
        )


def draw_codes(count: int, taken: pl.Series, prefix: str, least_digits: int) -> pl.Series:
    """`count` distinct codes that are not `taken`. Every such sequence is equally likely."""
    digits = max(least_digits, len(str(_ROOM * (count + len(taken)) - 1)))
    space = 10**digits
    codes = pl.Series("code", dtype=pl.String)
    while missing := count - len(codes):
        words = np.frombuffer(secrets.token_bytes(8 * (missing + missing // 8 + 16)), np.uint64)
        # Words beyond the last whole multiple of `space` would favour the low codes.
        numbers = pl.Series("code", words[words < 2**64 // space * space] % space)
        drawn = (prefix + numbers.cast(pl.String).str.zfill(digits)).alias("code")
        free = drawn.filter(~drawn.is_in(taken.implode()))
        codes = codes.append(free).unique(maintain_order=True).head(count)
    return codes


class _VaultFile:
    def __init__(self, path: Path, key: bytes) -> None:
        """Raises unless the file is absent, or its header is that of a vault with this key."""
        self.path = path
        self._key, self._fingerprint = derive(key, "vault"), fingerprint(key)
        if (start := self._bytes(64)) is not None:
            self._header(start)
        else:
            require_outside_release(path, "vault")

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
