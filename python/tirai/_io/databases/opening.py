"""Opens a database for reading."""

from importlib import import_module
from typing import Any

from tirai._base.errors import FileError
from tirai._base.files import FilePath
from tirai._io.databases.address import Address, address_of
from tirai._io.databases.database import Database


def open_database(
    url: FilePath | Address, *, private: bool = False, exact: bool = False
) -> Database:
    """It stays open until it is closed, or until nothing refers to it or to one of its sources.

    `Database` explains the arguments.
    """
    address = address_of(url)
    if address.path and not address.path.is_file():
        raise FileError(f"Cannot read {address}: there is no file {address.path}.")
    database: Database = engine_module(address, "reading").Reader(address, private, exact)
    return database


def engine_module(address: Address, name: str) -> Any:
    """An engine is imported at its first use, since its driver may not be installed."""
    return import_module(f"{__package__}._{address.engine}.{name}")
