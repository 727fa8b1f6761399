"""A table rolled up to its distinct rows. Measures and searches read these, never the rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._arguments import require_column
from tirai._errors import InvalidType, InvalidValue
from tirai._frames import classes, is_ordered, ranks
from tirai._text import interpret

NO_ROWS = "The table has no rows, so it has no k. Check the file or the filter that made it."
NULL = 2**32 - 1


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

    def measure(
        self, class_of_entry: NDArray[np.uint32], c: float
    ) -> tuple[NDArray[np.uint32], list[Worst]]:
        sizes, worst = self.entries.measure(class_of_entry, c)
        return sizes, [Worst(*each) for each in worst]


def roll_up(
    quasi: list[pl.Series],
    sensitive: list[pl.Series],
    person: list[pl.Series],
    ordered: list[str],
) -> Rollup:
    """`person` is one column or none. `ordered` names the sensitive columns that lie on a line."""
    if quasi[0].is_empty():
        raise InvalidValue(NO_ROWS)
    found = classes([*quasi, *sensitive, *person])

    def of_entries(series: pl.Series) -> pl.Series:
        return series if len(found.leaders) == len(series) else series.gather(found.leaders)

    coded = [
        (code_sensitive(of_entries(series), series.name in ordered), series.name in ordered)
        for series in sensitive
    ]
    people = classes([of_entries(person[0])]).of_row if person else None
    entries = _core.Entries(found.sizes, people, coded)
    return Rollup(found.of_row, found.sizes, [of_entries(series) for series in quasi], entries)


def ordered_names(sensitive: list[pl.Series], ordered: Iterable[str] | None) -> list[str]:
    if ordered is None:
        return [series.name for series in sensitive if is_ordered(series.dtype)]
    if not isinstance(ordered, Iterable):
        raise InvalidType("ordered takes the names of sensitive columns.")
    names = [ordered] if isinstance(ordered, str) else list(ordered)
    for name in names:
        require_column(name, [series.name for series in sensitive])
    return names


def code_sensitive(series: pl.Series, ordered: bool) -> NDArray[np.uint32]:
    return ranks(interpret(series) if ordered else series, NULL)[0]
