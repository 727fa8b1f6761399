"""One private column, which is read only as counts. Those add up across a table's partitions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.codes import physical
from tirai._columns.declared_types import as_listed
from tirai._dp.domain import MOST_CATEGORIES, stored_dtype
from tirai._dp.partition_selection import Selected, select_categories, select_partitions
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai._engine.ops import ROWS, count_by, shrunk
from tirai._engine.table import PartitionedTable
from tirai.synth._column import Cells, Codes

Counts = NDArray[np.integer[Any]]
# Gives the cell of each value.
Coder = Callable[[pl.Series], Codes]

_VALUE = "value"


class Values(NamedTuple):
    """Each partition has values and, if it has been merged, the rows that each stands for."""

    table: PartitionedTable

    @classmethod
    def of(cls, table: PartitionedTable) -> "Values":
        """Takes a table of one column. If it has few values it is read once, however often it is then counted."""
        column = table.map(lambda part: part.to_series().to_frame(_VALUE))
        few = column.shrink_whole(lambda part: shrunk(part, [_VALUE]))
        return cls(column if few is None or few.height == table.known_height() else from_frame(few))

    def map(self, change: Callable[[pl.Series], pl.Series]) -> "Values":
        return Values(self.table.map(lambda p: p.with_columns(change(p[_VALUE]).alias(_VALUE))))

    def histogram(self, coder: Coder, cells: int) -> Counts:
        """The rows in each of `cells`. A value with a higher code counts in none."""

        def count(part: pl.DataFrame) -> Counts:
            rows = part[ROWS].to_numpy() if ROWS in part else None
            return _core.histogram(coder(part[_VALUE]), rows, cells)

        return self.table.sum(count)

    def common(self, counted: Callable[[pl.Series], pl.Series], share: BudgetShare) -> Selected:
        """The values that many people hold, of those that are `counted`, and their noisy counts."""
        present = self.table.map(lambda part: part.filter(counted(part[_VALUE])))
        return select_partitions(count_by(present, [_VALUE]), share, of_units=False)


def find_categories(
    column: Values, dtype: pl.DataType, declared: pl.Series | None, share: BudgetShare
) -> tuple[Cells, Coder]:
    """Takes 75% of the `share` if no categories are `declared`."""
    listed = declared
    if listed is None:
        listed = select_categories(column.table, share.take(0.75), MOST_CATEGORIES)
    values = pl.Series([None], dtype=stored_dtype(dtype))
    values = values.append(listed.drop_nulls() if listed.has_nulls() else listed).rechunk()

    def coder(series: pl.Series) -> Codes:
        cells = series.cast(values.dtype)
        codes, counts = _core.look_up(*physical([values, cells]))
        if declared is None or values.dtype != pl.String or not counts[-1]:
            return codes
        return _core.look_up(*physical([values, as_listed(cells, values)]))[0]

    return Cells(values, np.empty(0), np.empty(0)), coder
