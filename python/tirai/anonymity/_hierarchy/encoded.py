"""A hierarchy applied to one column: the groups and labels of its values at every level."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Codes
from tirai._columns.codes import factorize
from tirai._io.source import Source
from tirai.anonymity._hierarchy.automatic import choose_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of
from tirai.anonymity._hierarchy.levels import Level, Lookup, NotInHierarchy, typed_for


@dataclass(frozen=True)
class EncodedHierarchy:
    """A value's code is its position among the distinct values, which are the labels of level 0."""

    hierarchy: Hierarchy
    # The rows that have each value.
    rows: NDArray[np.uint64]
    # For each level, the group of each distinct value, and the label of each group.
    groups: list[Codes]
    labels: list[pl.Series]

    @property
    def name(self) -> str:
        return self.labels[0].name

    def representatives(self, level: int) -> Codes:
        """For each value, the first one in its group at that level."""
        found = factorize([pl.Series(self.groups[level])])
        return found.first_rows[found.group_ids]

    def spreads(self, level: int) -> Codes:
        """For each value, the number of other values in its group at that level."""
        found = factorize([pl.Series(self.groups[level])])
        return (found.sizes - 1)[found.group_ids]

    def level(self, number: int) -> Level | None:
        return levels_of(self.hierarchy)[number - 1] if number else None


def encode_hierarchy(
    values: pl.Series, rows: NDArray[np.uint64], hierarchy: Hierarchy | None, k: int
) -> EncodedHierarchy:
    """Takes a column's distinct values and their rows. Chooses a hierarchy where there is none."""
    hierarchy = hierarchy or choose_hierarchy(values, rows.astype(np.float64), k)
    groups, labels = [np.arange(len(values), dtype=np.uint32)], [values]
    members = typed_for(levels_of(hierarchy), values)
    # Levels are nested, so one member of each group is enough to label the next level.
    for level in levels_of(hierarchy):
        named = level.label(members)
        merged = factorize([named])
        groups.append(merged.group_ids[groups[-1]])
        labels.append(named.gather(merged.first_rows).alias(values.name))
        members = members.gather(merged.first_rows)
    return EncodedHierarchy(hierarchy, rows, groups, labels)


@contextmanager
def naming_the_row(table: Source, quasi: Mapping[str, Hierarchy | None]) -> Iterator[None]:
    """Adds the first row of `table` at fault to the error for a value without a line."""
    try:
        yield
    except NotInHierarchy as error:
        name, count = error.args
        hierarchy = quasi[name]
        if not hierarchy or not isinstance(level := levels_of(hierarchy)[0], Lookup):
            raise
        parts, before = table.read([name]), 0
        for height, rows in parts.each(
            lambda part: (len(part), level.lacks(part.to_series()).arg_true().head(1).to_list())
        ):
            if rows:
                raise NotInHierarchy(name, count, before + rows[0]) from None
            before += height
        raise
