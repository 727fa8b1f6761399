"""What a method made of each value, in the one form from which utility is measured."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Codes
from tirai._columns.codes import factorize
from tirai._columns.text import is_text
from tirai._engine.ops import ROWS
from tirai._engine.table import PartitionedTable
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy

KEPT = "kept"


class RecodedColumn(NamedTuple):
    """A quasi-identifier whose values are in an order in which each label stands for one run."""

    # The distinct values of the input. A value's code is its position here.
    values: pl.Series
    # The columns of the entries that hold the code of the true value, and the label's number.
    value_key: str
    label_key: str
    # The place of each value in that order, and the first and last place of each label.
    places: Codes
    first: Codes
    last: Codes


class Recoding(NamedTuple):
    """The `entries` have the columns' keys and `ROWS`, and can be read again.

    They also have `KEPT` if any rows are dropped, and the frequency set's person if there is one.
    """

    columns: list[RecodedColumn]
    entries: PartitionedTable

    def with_dropped(self, rows: pl.DataFrame) -> "Recoding":
        """Also counts the quasi-identifiers of some `rows` that were dropped beforehand."""
        columns, codes = [], {}
        for column in self.columns:
            known = len(column.values)
            cells = pl.concat([column.values, rows[column.values.name]])
            found = factorize([cells])
            values, codes[column.value_key] = cells[found.first_rows], found.group_ids[known:]
            places = np.append(column.places, np.arange(known, len(values), dtype=np.uint32))
            is_blank = (column.last - column.first == known - 1) & (known > 1)
            last = np.where(is_blank, np.uint32(len(values) - 1), column.last)
            columns.append(column._replace(values=values, places=places, last=last))
        added = pl.DataFrame(codes).with_columns(
            **{ROWS: pl.lit(1, pl.UInt64), KEPT: pl.lit(False)}
        )

        def extend(number: int, part: pl.DataFrame) -> pl.DataFrame:
            part = part if KEPT in part else part.with_columns(**{KEPT: True})
            both = pl.concat([part, added.clear() if number else added], how="diagonal")
            # The label of a dropped row is never looked at.
            return both.fill_null(0)

        return Recoding(columns, self.entries.map_numbered(extend))


def runs_of(
    encoded: EncodedHierarchy, *, by_value: bool = False
) -> tuple[Codes, list[tuple[Codes, Codes]]]:
    """The place of each value and, for each level, the first and last place of each group.

    Codes depend on how the table was read. With `by_value` the places do not, since the groups
    then follow one another by their least values.
    """
    keys: list[NDArray[np.integer]] = list(encoded.groups)
    if by_value:
        values = encoded.labels[0]
        ranked = (values.cast(pl.String) if is_text(values.dtype) else values).arg_sort().to_numpy()
        keys = [np.unique(each[ranked], return_index=True)[1][each] for each in keys]
    order = np.lexsort(keys)
    places, runs = np.argsort(order).astype(np.uint32), []
    for groups in encoded.groups:
        _, first, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        runs.append((first.astype(np.uint32), (first + sizes - 1).astype(np.uint32)))
    return places, runs
