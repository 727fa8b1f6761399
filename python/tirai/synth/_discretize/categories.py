"""The cells of a column of categories."""

import numpy as np
import polars as pl

from tirai import _core
from tirai._columns.codes import physical
from tirai._columns.declared_types import as_listed
from tirai._dp.domain import MOST_CATEGORIES, stored_dtype
from tirai._dp.partition_selection import select_categories
from tirai._dp.share import BudgetShare
from tirai.synth._column import Cells, Codes
from tirai.synth._discretize.values import Coder, Values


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
