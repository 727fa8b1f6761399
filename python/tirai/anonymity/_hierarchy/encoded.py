"""A hierarchy applied to one column: the groups and labels of its values at every level."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.codes import factorize
from tirai._io.frames import Frame
from tirai._io.opening import as_source
from tirai.anonymity._hierarchy.automatic import choose_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of
from tirai.anonymity._hierarchy.levels import (
    Cuts,
    DatePart,
    Lookup,
    NotInHierarchy,
    Width,
    typed_for,
)

Numbers = NDArray[np.uint32]


@dataclass(frozen=True)
class EncodedHierarchy:
    hierarchy: Hierarchy
    # The distinct value that each entry has.
    codes: Numbers
    # For each level, the group of each distinct value, and the label of each group.
    groups: list[Numbers]
    labels: list[pl.Series]

    def first_values(self, level: int) -> Numbers:
        """A value of each group at that level."""
        return factorize([pl.Series(self.groups[level])]).first_rows

    def has_bands(self, level: int) -> bool:
        """Whether labels at that level can be ranges, which a spreadsheet would take for dates."""
        levels = levels_of(self.hierarchy)
        return level > 0 and isinstance(levels[level - 1], Width | Cuts | DatePart | Lookup)


def encode_hierarchy(
    series: pl.Series, rows: NDArray[Any], hierarchy: Hierarchy | None, k: int
) -> EncodedHierarchy:
    """Takes each entry's value and rows. Chooses a hierarchy where there is none."""
    found = factorize([series])
    values = series.gather(found.first_rows)
    if hierarchy is None:
        hierarchy = choose_hierarchy(
            values, np.bincount(found.group_ids, rows).astype(np.float64), k
        )
    groups, labels = [np.arange(len(values), dtype=np.uint32)], [values]
    members = typed_for(levels_of(hierarchy), values)
    # Levels are nested, so one member of each group is enough to label the next level.
    for level in levels_of(hierarchy):
        named = level.label(members)
        merged = factorize([named])
        groups.append(merged.group_ids[groups[-1]])
        labels.append(named.gather(merged.first_rows))
        members = members.gather(merged.first_rows)
    return EncodedHierarchy(hierarchy, found.group_ids, groups, labels)


@contextmanager
def naming_the_row(table: Frame | None, quasi: Mapping[str, Hierarchy | None]) -> Iterator[None]:
    """Adds the first row of `table` at fault to the error for a value without a line."""
    try:
        yield
    except NotInHierarchy as error:
        name, count = error.args
        hierarchy = quasi[name]
        if (
            table is None
            or not hierarchy
            or not isinstance(level := levels_of(hierarchy)[0], Lookup)
        ):
            raise
        parts, before = as_source(table).read([name]), 0
        for height, rows in parts.each(
            lambda part: (len(part), level.lacks(part.to_series()).arg_true().head(1).to_list())
        ):
            if rows:
                raise NotInHierarchy(name, count, before + rows[0]) from None
            before += height
        raise
