"""Writes to a database, whole or not at all.

A target is never a database that is being read, and holds no table that tirai did not write.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from tirai._base.atomic import require_writable
from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath
from tirai._io.databases.address import Address, address_of, is_database
from tirai._io.databases.catalogue import Column
from tirai._io.databases.database import Database
from tirai._io.databases.draft import Draft, refuse_source
from tirai._io.databases.frames import table_behind
from tirai._io.databases.opening import engine_module, open_database
from tirai._io.options import Options
from tirai._io.source import Source


def check_target(url: FilePath | Address, inputs: Iterable[object] = ()) -> None:
    """Refuses, before any work is done, a target that cannot or must not be written.

    `inputs` are the URLs, paths, frames and open databases that are read.
    """
    address, sources = address_of(url), list(dict.fromkeys(databases_behind(inputs)))
    if address.query is not None:
        raise InvalidValue("A query cannot be written to. Name a table.")
    # An engine would take a file of such a name for the source's journal.
    journal_of = replace(
        address, location=re.sub(r"[-.](?:wal|shm|journal)$", "", address.location)
    )
    if any(address.is_same_file(each) or journal_of.is_same_file(each) for each in sources):
        raise refuse_source(address)
    if address.path:
        require_writable(address.path)
    _writer(address).check(address, [each for each in sources if each.engine == address.engine])


def check_table(url: FilePath | Address, name: str, schema: pl.Schema) -> None:
    """Refuses a table that could not be added to a target which `check_target` has passed."""
    _writer(address := address_of(url)).require_fit(address, name, schema)


@contextmanager
def writing(
    url: FilePath | Address, inputs: Iterable[object] = (), *, alone: bool = False
) -> Iterator[Draft]:
    """Gives a draft to `add` tables to, and commits it if the block succeeds.

    If `alone`, all that tirai wrote there before is dropped.
    """
    check_target(address := address_of(url), inputs)
    with _writer(address).begin(address, alone) as draft:
        yield draft


@contextmanager
def copying(original: Database, url: FilePath | Address) -> Iterator[Draft]:
    """Gives a draft with the structure of `original` and no row, to `load` its tables.

    If the block succeeds, the copy is finished and takes the place of any earlier one.
    """
    if (address := address_of(url)).engine != original.address.engine:
        raise InvalidValue(
            f"A copy of {original.address} needs a target of the same engine, and {address} is "
            f"not one. Give a URL that starts with {original.address.engine}://."
        )
    with writing(address, [original], alone=True) as draft:
        draft.copy_structure(original)
        yield draft
        draft.finish()


def databases_behind(inputs: Iterable[object]) -> Iterator[Address]:
    """Of the inputs that are read from a database, each with its table or query."""
    for each in inputs:
        given = each.origin.given if isinstance(each, Source) else each
        if isinstance(given, Database):
            yield given.address
        elif stored := table_behind(given):
            yield replace(stored.plain.address, table=stored.name)
        elif isinstance(given, Mapping):
            yield from databases_behind(given.values())
        elif isinstance(given, str | os.PathLike | Address) and is_database(given):
            address = address_of(given)
            options = each.origin.options if isinstance(each, Source) else each
            if isinstance(options, Options) and not (address.table or address.query):
                address = replace(address, table=options.table, query=options.query)
            yield address


def declared_columns(tables: Iterable[Address]) -> Iterator[Column]:
    """Those of each address that leads to one table or query. No row is read."""
    for address in dict.fromkeys(tables):
        with open_database(address, private=True) as database:
            if address.table or address.query or len(database.declared) == 1:
                yield from database.selected(Options()).columns.values()


def _writer(address: Address) -> type[Draft]:
    writer: type[Draft] = engine_module(address, "writing").Writer
    return writer
