"""Leaves out the levels of an Enum that no row of a partitioned table has."""

from collections.abc import Mapping

import polars as pl

from tirai._columns.sanitize import (
    Levels,
    compact_nested,
    enum_levels,
    has_enum,
    recode,
    with_levels,
)
from tirai._engine.table import PartitionedTable


def trim_levels(
    parts: PartitionedTable, schema: Mapping[str, pl.DataType]
) -> tuple[PartitionedTable, pl.Schema]:
    """Gives each Enum the levels that occur in any partition. A table that has one is stored."""
    names = [name for name, dtype in schema.items() if has_enum(dtype)]
    if not names:
        return parts, pl.Schema(schema)

    def merged(ours: Levels, theirs: Levels) -> Levels:
        return {name: list(map(set.union, ours[name], theirs[name])) for name in ours}

    parts = parts.persist()
    trimmed = with_levels(schema, parts.columns(names).fold(enum_levels, merged))
    changed = {name: trimmed[name] for name in names}
    return parts.map(lambda part: recode(compact_nested(part), changed)), trimmed
