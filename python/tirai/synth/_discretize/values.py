"""One private column, which is read only as counts. Those add up across a table's partitions."""

import operator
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
from tirai._engine.ops import ROWS, cached, condense, count_by
from tirai._engine.table import PartitionedTable
from tirai.synth._column import Cells, Codes

Counts = NDArray[np.integer[Any]]
# Gives the cell of each value.
Coder = Callable[[pl.Series], Codes]
# Gives a code for each row of a partition, from its number and its frame.
PartitionCoder = Callable[[int, pl.DataFrame], Codes]

_VALUE = "value"


class Values(NamedTuple):
    """Each partition has values and, if it has been merged, the rows that each stands for."""

    table: PartitionedTable

    @classmethod
    def of(cls, table: PartitionedTable, name: str) -> "Values":
        """A column of few values is read once, however often it is then counted."""
        column = table.columns([name]).map(lambda part: part.to_series().to_frame(_VALUE))
        return cls(condense(column, [_VALUE]))

    def map(self, change: Callable[[pl.Series], pl.Series]) -> "Values":
        return Values(self.table.map(lambda p: p.with_columns(change(p[_VALUE]).alias(_VALUE))))

    def histogram(self, coder: Coder, cells: int) -> Counts:
        """The rows in each of `cells`. A value whose code is `cells` counts in none."""
        return self.table.sum(lambda part: _count(part, coder(part[_VALUE]), cells + 1))[:cells]

    def encode(
        self, table: PartitionedTable, name: str, coder: Coder, cells: int
    ) -> tuple[Counts, PartitionCoder]:
        """The `histogram`, and the cell of each row of the `table` that the values are from."""
        code = cached(table, lambda _, part: coder(part.get_column(name)))

        def count(number: int, part: pl.DataFrame) -> Counts:
            merged = ROWS in part.columns
            codes = coder(part[_VALUE]) if merged else code(number, part.to_series().to_frame(name))
            return _count(part, codes, cells)

        return self.table.fold_numbered(count, operator.add), code

    def common(self, counted: Callable[[pl.Series], pl.Series], share: BudgetShare) -> Selected:
        """The values that many people hold, of those that are `counted`, and their noisy counts."""
        present = self.table.map(lambda part: part.filter(counted(part[_VALUE])))
        return select_partitions(count_by(present, [_VALUE]), share, of_units=False)


def _count(part: pl.DataFrame, codes: Codes, cells: int) -> Counts:
    if ROWS not in part.columns:
        return np.bincount(codes, minlength=cells)
    # Whole numbers under 2^53 add up exactly as floats.
    return np.bincount(codes, part[ROWS].to_numpy(), cells).astype(np.int64)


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
