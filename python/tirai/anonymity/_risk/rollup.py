"""A table rolled up to its distinct rows. Measures and searches read these, never the rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._columns.codes import factorize
from tirai.anonymity._risk.sensitive import code_sensitive

NO_ROWS = "The table has no rows, so it has no k. Check the file or the filter that made it."


class Worst(NamedTuple):
    """The least l of each kind, and the greatest t, of one sensitive column."""

    l: int
    entropy_l: float
    recursive_l: int
    t: float


@dataclass(frozen=True)
class Rollup:
    """An entry is a distinct combination of quasi-identifiers, sensitive values and person."""

    entry_of_row: NDArray[np.uint32]
    rows: NDArray[np.uint32]
    # The value of each entry in each quasi-identifier.
    quasi: list[pl.Series]
    entries: _core.Entries
    # For each sensitive column, whether its t uses ordered distance.
    ordered: list[bool]

    def measure(
        self, class_of_entry: NDArray[np.uint32], c: float
    ) -> tuple[NDArray[np.uint32], list[Worst]]:
        sizes, worst = self.entries.measure(class_of_entry, c)
        return sizes, [Worst(*each) for each in worst]


def roll_up(
    quasi: list[pl.Series],
    sensitive: list[pl.Series],
    person: list[pl.Series],
    ordered: Mapping[str, bool],
) -> Rollup:
    """`person` is one column or none. `ordered` has the distances that are declared."""
    if quasi[0].is_empty():
        raise InvalidValue(NO_ROWS)
    found = factorize([*quasi, *sensitive, *person])

    def of_entries(series: pl.Series) -> pl.Series:
        return series if len(found.first_rows) == len(series) else series.gather(found.first_rows)

    coded = [code_sensitive(of_entries(series), ordered.get(series.name)) for series in sensitive]
    people = factorize([of_entries(person[0])]).group_ids if person else None
    entries = _core.Entries(found.sizes, people, coded)
    values = [of_entries(series) for series in quasi]
    return Rollup(found.group_ids, found.sizes, values, entries, [by for _, by in coded])
