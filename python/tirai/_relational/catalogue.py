"""The tables of a database, and the keys that its catalogue gives them."""

from collections.abc import Collection
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath
from tirai._io.databases.catalogue import Key
from tirai._io.databases.frames import StoredTable, lazy_frame
from tirai._io.databases.opening import open_database


def read_catalogue(
    url: FilePath, exclude: Collection[str]
) -> tuple[dict[str, pl.LazyFrame], dict[str, Any]]:
    """The frames, and their keys as keywords of `Tables`. No row is read.

    A key is passed over if one of its columns is excluded, or is nested.
    """
    database = open_database(url)
    if database.address.table or database.address.query:
        raise InvalidValue("Tables.open takes a whole database. Leave out ?table= or ?query=.")
    declared = database.declared
    known = {*declared, *(f"{name}.{c}" for name in declared for c in declared[name].columns)}
    if unknown := [name for name in exclude if name not in known]:
        raise InvalidValue(f"{database.address} has no table or column {unknown[0]!r} to exclude.")
    kept = {
        name: [column for column in table.columns if f"{name}.{column}" not in exclude]
        for name, table in declared.items()
        if name not in exclude
    }
    kept = {name: columns for name, columns in kept.items() if columns}
    if not kept:
        raise InvalidValue(f"{database.address} has no table to open.")

    def usable(name: str, key: Key) -> list[str]:
        columns = declared[name].columns
        if all(c in kept.get(name, ()) and not columns[c].dtype.is_nested() for c in key):
            return [f"{name}.{column}" for column in key]
        return []

    tables = [declared[name] for name in kept]
    links = (
        (usable(table.name, key.columns), usable(key.parent, key.parent_columns))
        for table in tables
        for key in table.foreign_keys
    )
    keys = {
        "foreign_keys": list(filter(all, links)),
        "primary_keys": {t.name: key for t in tables if (key := usable(t.name, t.primary_key))},
        "unique": [key for t in tables for each in t.unique if (key := usable(t.name, each))],
    }
    private = database.for_privacy()
    return {n: lazy_frame(StoredTable(database, private, n, kept[n])) for n in kept}, keys
