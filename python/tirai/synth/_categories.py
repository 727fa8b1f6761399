"""The cells of a column of categories, and their noisy counts."""

import numpy as np
import polars as pl

from tirai import _core
from tirai._columns.codes import physical
from tirai._columns.declared_types import as_listed
from tirai._columns.sanitize import own_bytes
from tirai._dp.share import BudgetShare
from tirai.synth._column import Cells, Codes
from tirai.synth._schema import MOST_CATEGORIES, stored
from tirai.synth._values import Counts, Histogram, Values


def measure_categories(
    column: Values, dtype: pl.DataType, declared: pl.Series | None, allowance: BudgetShare
) -> Histogram:
    listed = common_categories(column, allowance.take(0.75)) if declared is None else declared
    values = pl.Series([None], dtype=stored(dtype))
    values = values.append(listed.drop_nulls() if listed.has_nulls() else listed).rechunk()

    def coder(series: pl.Series) -> tuple[Codes, Counts]:
        cells = series.cast(values.dtype)
        codes, counts = _core.look_up(*physical([values, cells]))
        if declared is None or values.dtype != pl.String or not counts[-1]:
            return codes, counts
        return _core.look_up(*physical([values, as_listed(cells, values)]))

    return column.measure(Cells(values, np.empty(0), np.empty(0)), coder, allowance)


def common_categories(
    column: Values, allowance: BudgetShare, most: int = MOST_CATEGORIES
) -> pl.Series:
    """The values that many people hold. They are sorted, as their order in the table is private."""
    values, noisy = column.common(pl.Series.is_not_null, allowance)
    table = pl.DataFrame({"value": values.cast(stored(values.dtype)), "count": noisy})
    kept = table.sort("count", "value", descending=True).head(most)["value"].sort()
    return own_bytes(kept)
