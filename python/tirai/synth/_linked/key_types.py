"""The types of a copy's keys. They are drawn in roomy types, and get their own back where they fit.

How many rows a copy has is known only after the charge, so no key's type may fail it.
"""

import operator
from collections.abc import Mapping
from functools import partial

import polars as pl

from tirai._columns.frames import frame_from_series
from tirai._dp.domain import stored_dtype
from tirai._engine.table import PartitionedTable
from tirai._relational.ownership import comparable
from tirai.synth._linked.keys import Keys

Types = Mapping[str, pl.Schema]


def roomy_types(planned: Mapping[str, Keys], given: Types) -> Types:
    """A made-up number is an Int64, and a foreign key has the type of what it refers to."""
    roomy = {name: pl.Schema(given[name]) for name in planned}
    for name, keys in planned.items():
        own = roomy[name]
        for column in (*keys.made, *(link.keys[0] for link in keys.links if link.parent == name)):
            own[column] = pl.Int64() if own[column].is_numeric() else stored_dtype(own[column])
        for link in reversed(keys.links):
            for column, key in zip(link.columns, link.keys, strict=True):
                own[column] = roomy[link.parent][key]
    return roomy


def narrow_keys(
    planned: Mapping[str, Keys], given: Types, tables: Mapping[str, PartitionedTable]
) -> dict[str, PartitionedTable]:
    """Takes the private tables in their roomy types. Keys that had one type still have one."""
    roomy, narrowed, wide = roomy_types(planned, given), {}, dict[str, set[str]]()
    for name, keys in planned.items():
        rows, own = tables[name], {c: t for c, t in given[name].items() if t != roomy[name][c]}
        wide[name] = rows.fold(partial(_outgrown, own), operator.or_) if own else set()
        for _, columns, parent, referred in keys.links:
            for column, key in zip(columns, referred, strict=True):
                if key in wide[parent] and given[parent][key] == given[name][column]:
                    wide[name].add(column)
        narrowed[name] = rows.map(partial(_cast, {c: own[c] for c in own.keys() - wide[name]}))
    return narrowed


def as_type(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A key in another type. What that cannot hold is null."""
    return cells if cells.dtype == dtype else comparable(cells, dtype).cast(dtype, strict=False)


def _outgrown(dtypes: Mapping[str, pl.DataType], part: pl.DataFrame) -> set[str]:
    def fits(cells: pl.Series, dtype: pl.DataType) -> bool:
        if isinstance(dtype, pl.Categorical):
            # A small dictionary would raise, since it holds the real keys too.
            return dtype.categories.physical() == pl.UInt32
        return as_type(as_type(cells, dtype), cells.dtype).equals(cells)

    return {name for name, dtype in dtypes.items() if not fits(part[name], dtype)}


def _cast(dtypes: Mapping[str, pl.DataType], part: pl.DataFrame) -> pl.DataFrame:
    return frame_from_series(as_type(s, dtypes.get(s.name, s.dtype)) for s in part)
