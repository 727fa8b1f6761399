"""Bounds what one person adds to a table."""

import secrets

import numpy as np
import polars as pl

from tirai._columns.codes import factorize, within_class
from tirai._engine.ops import by_person
from tirai._engine.table import PartitionedTable, partition_seed


def limit_people(
    table: PartitionedTable, person: str, max_rows: int, seed: bytes | None
) -> PartitionedTable:
    """`limit_rows` of a table in parts, with the same choice whenever a part is made again."""
    key = seed or secrets.token_bytes(32)
    return by_person(table, person).map_numbered(
        lambda number, part: limit_rows(part, person, max_rows, partition_seed(key, number))
    )


def limit_rows(frame: pl.DataFrame, person: str, max_rows: int, seed: bytes | None) -> pl.DataFrame:
    """Keeps up to `max_rows` of each person's rows, at random. A row of no person is dropped.

    Each person's choice is independent of everyone else's rows, so removing a person removes at
    most `max_rows` rows and changes no other. The generator need not be secret for that.
    """
    people = frame.get_column(person)
    random = np.random.default_rng(None if seed is None else int.from_bytes(seed))
    order = random.permutation(np.flatnonzero(people.is_not_null().to_numpy()))
    return frame[order[within_class(factorize([people]).group_ids[order]) < max_rows]]
