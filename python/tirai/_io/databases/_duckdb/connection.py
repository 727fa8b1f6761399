"""Connections to DuckDB, and its errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tirai._base.errors import FileError, InvalidValue
from tirai._base.optional import optional

duckdb = optional("duckdb", "databases")
arrow = optional("pyarrow", "databases")

# Leaves out the system's catalogue and the temporary one.
OWN = "database_name = current_database()"


def connect(path: Path, failure: str, *, read_only: bool) -> Any:
    with reporting(failure):
        try:
            connection = duckdb.connect(path, read_only=read_only)
        except duckdb.ConnectionException:
            raise FileError(f"{failure}: this program has it open. Close it first.") from None
        # It would otherwise download whatever extension a view or a query names.
        connection.execute("SET autoinstall_known_extensions = false")
    return connection


@contextmanager
def reporting(failure: str, *, on_rows: bool = False) -> Iterator[None]:
    """Turns DuckDB's errors into tirai's, which start with `failure`."""
    try:
        yield
    except (duckdb.Error, arrow.ArrowException, OSError) as error:
        said = str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException):
            raise FileError(f"{failure}: {said}.") from None
        if on_rows:
            # Only the kind of error is told, since the rest may quote a cell.
            kinds = r"(?i)(?:NOT NULL|CHECK|primary key|unique|foreign key) constraint"
            broken = (
                re.search(kinds, said) if isinstance(error, duckdb.ConstraintException) else None
            )
            said = f"a row breaks a {broken[0]}" if broken else "DuckDB failed on a cell"
        raise InvalidValue(f"{failure}: {said}.") from None
