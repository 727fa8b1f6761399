"""Connections to SQLite, and its errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tirai._base.errors import FileError, InvalidValue

# The seconds that it waits for another program's lock.
_PATIENCE = 10
# The text of these is about the file or the schema. Any other may quote a cell.
_PLAIN = ("BUSY", "CANTOPEN", "CORRUPT", "FULL", "IOERR", "LOCKED", "NOTADB", "PERM", "READONLY")


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """It begins no transaction by itself, and any thread may use it."""
    return sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        timeout=_PATIENCE,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )


@contextmanager
def reporting(failure: str, *, on_rows: bool = False) -> Iterator[None]:
    """Turns SQLite's errors into tirai's, which start with `failure`."""
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if code.startswith(_PLAIN):
            raise FileError(f"{failure}: {error}.") from None
        if on_rows and not code.startswith("CONSTRAINT"):
            is_encoding = str(error).startswith("Could not decode")
            cause = "a cell is not UTF-8 text" if is_encoding else "SQLite failed on a cell"
            raise InvalidValue(f"{failure}: {cause}.") from None
        raise InvalidValue(f"{failure}: {error}.") from None
