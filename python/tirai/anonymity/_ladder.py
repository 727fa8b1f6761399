"""A hierarchy applied to one column: the groups and labels of its values at every level."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._frames import classes
from tirai.anonymity._automatic import choose_hierarchy
from tirai.anonymity._hierarchy import Hierarchy, levels_of
from tirai.anonymity._levels import typed_for

Numbers = NDArray[np.uint32]


@dataclass(frozen=True)
class Ladder:
    hierarchy: Hierarchy
    # The distinct value that each entry has.
    codes: Numbers
    # For each level, the group of each distinct value, and the label of each group.
    groups: list[Numbers]
    labels: list[pl.Series]

    def first_values(self, level: int) -> Numbers:
        """A value of each group at that level."""
        return classes([pl.Series(self.groups[level])]).leaders


def climb(series: pl.Series, rows: NDArray[Any], hierarchy: Hierarchy | None, k: int) -> Ladder:
    """Takes each entry's value and rows. Chooses a hierarchy where there is none."""
    found = classes([series])
    values = series.gather(found.leaders)
    if hierarchy is None:
        hierarchy = choose_hierarchy(values, np.bincount(found.of_row, rows).astype(np.float64), k)
    groups, labels = [np.arange(len(values), dtype=np.uint32)], [values]
    members = typed_for(levels_of(hierarchy), values)
    # Levels are nested, so one member of each group is enough to label the next level.
    for level in levels_of(hierarchy):
        named = level.label(members)
        merged = classes([named])
        groups.append(merged.of_row[groups[-1]])
        labels.append(named.gather(merged.leaders))
        members = members.gather(merged.leaders)
    return Ladder(hierarchy, found.of_row, groups, labels)
