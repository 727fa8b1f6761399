"""Reads a private table of text as the types that are declared or voted on."""

from typing import NamedTuple

import polars as pl

from tirai._base.validate import listing
from tirai._base.warn import warn
from tirai._base.wording import option, render
from tirai._columns.declared_types import read_as
from tirai._columns.frames import frame_from_series, spare_name
from tirai._columns.text import is_text
from tirai._dp.share import BudgetShare
from tirai._engine.table import PartitionedTable
from tirai.synth._text_types.election import Election
from tirai.synth._text_types.planned import TextTypes
from tirai.synth._text_types.spellings import Spelling, normalize, says_missing


class TypedTable(NamedTuple):
    """A private table with its types."""

    table: PartitionedTable
    dtypes: pl.Schema
    # The exact, private count of unreadable cells in each column that was text.
    unreadable: dict[str, int]
    # So many may be due to a vote that noise misled, and are no fault of the table.
    doubts: dict[str, float]


def read_types(
    types: TextTypes, table: PartitionedTable, columns: int, share: BudgetShare
) -> TypedTable:
    """Takes as much of the `share` as the votes need, in a table of so many columns."""
    dtypes, votes = Election(types, table, columns, share).run()
    voted = {name: each for name, each in votes.items() if types.numbers.get(name) is None}
    typed = {name: dtypes[name] for name in types.parsed if not is_text(dtypes[name])}
    rounded, prefix, options = {*types.numbers, *voted}, spare_name(dtypes), types.options

    def read(part: pl.DataFrame) -> pl.DataFrame:
        found = {series.name: series for series in part}
        for name, dtype in typed.items():
            text = found[name]
            plain = normalize(text, options, numeric=dtype.is_numeric())
            found[name], failed = read_as(plain, dtype, rounding=name in rounded)
            if name in voted and failed.any():
                failed &= ~says_missing(text).fill_null(False)
            found[prefix + name] = failed.alias(prefix + name)
        return frame_from_series(found.values())

    table = table.map(read).persist()
    counts = {n: table.columns([prefix + n]).sum(lambda part: part.sum().item()) for n in typed}
    if worded := [n for n, each in voted.items() if n in typed and each.has(Spelling.MISSING)]:
        warn(
            f"Cells of {listing(worded)} such as NA or unknown are null in the copy. Say so with "
            f'{render(option(null=...))}, or declare the column as "text" to keep them.'
        )
    return TypedTable(table, dtypes, counts, {name: votes[name].doubt() for name in types.unknown})
