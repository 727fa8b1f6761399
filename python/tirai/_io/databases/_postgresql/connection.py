"""Connections to PostgreSQL, and its errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from tirai._base.errors import FileError, InvalidValue, TiraiError
from tirai._base.optional import optional
from tirai._io.databases.address import Address

psycopg = optional("psycopg", "databases")

# Text must mean the same on both ends, and a long job must not be cut off. A wait for a lock is
# short, since a reader can wait behind a change that itself waits for the reader's snapshot.
SETTINGS = {
    "client_encoding": "UTF8",
    "standard_conforming_strings": "on",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "lock_timeout": "60s",
    "jit": "off",
}
_OLDEST = 13
# The classes of SQLSTATE that concern the connection, the server's means and its locks.
_OUTAGES = ("08", "28", "3D", "53", "57", "58", "55P03")


def connect(address: Address, failure: str) -> Any:
    """It begins no transaction by itself. libpq finds the password, if one is needed."""
    with reporting(failure):
        connection = psycopg.connect(
            str(address), autocommit=True, prepare_threshold=None, fallback_application_name="tirai"
        )
    if connection.info.server_version < _OLDEST * 10_000:
        connection.close()
        raise InvalidValue(f"{failure}: tirai needs PostgreSQL {_OLDEST} or later.")
    return connection


def setting(settings: dict[str, str]) -> str:
    """A statement that holds to the end of the transaction."""
    return "SELECT " + ", ".join(f"set_config('{k}', '{v}', true)" for k, v in settings.items())


def script(name: str) -> str:
    """A file of SQL beside this one."""
    return (files(__package__) / f"{name}.sql").read_text("utf-8")


@contextmanager
def reporting(failure: str, *, on_rows: bool = False) -> Iterator[None]:
    """Turns psycopg's errors into tirai's, which start with `failure`."""
    try:
        yield
    except psycopg.Error as error:
        raise fault(failure, error, on_rows) from None


def fault(failure: str, error: Any, on_rows: bool) -> TiraiError:
    """Of a statement that touches rows, only the kind of error is told, and the names in it."""
    state, said = error.sqlstate, error.diag.message_primary or str(error).partition("\n")[0]
    if state is None or state.startswith(_OUTAGES):
        hint = " Put it in PGPASSWORD or in ~/.pgpass." if "password" in said else ""
        return FileError(f"{failure}: {said.strip().rstrip('.')}.{hint}")
    if not on_rows or state == "42501":
        return InvalidValue(f"{failure}: {said.rstrip('.')}.")
    if constraint := error.diag.constraint_name:
        return InvalidValue(f"{failure}: a row breaks the constraint {constraint!r}.")
    if state == "23514":
        return InvalidValue(f"{failure}: a row fits none of its partitions.")
    copied = re.match(r"COPY .*?, line \d+, column (.*?): ", error.diag.context or "")
    column = error.diag.column_name or (copied and copied[1])
    place = f" in the column {column!r}" if column else ""
    return InvalidValue(f"{failure}: {described(state)}{place}.")


def described(state: str) -> str:
    """A SQLSTATE in words, such as "division by zero"."""
    try:
        name = psycopg.errors.lookup(state).__name__
    except KeyError:
        return f"error {state}"
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().strip("_")
