"""The maximal information coefficient of every pair of columns."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._base.validate import check_positive
from tirai._columns.codes import factorize, ranks
from tirai._columns.frames import is_ordered, require_flat
from tirai._io.frames import Frame
from tirai._io.opening import collect

_MISSING = 2**32 - 1


def mic(frame: Frame, *, alpha: float = 0.6, c: float = 15) -> pl.DataFrame:
    """The MIC of every pair of columns, by Reshef et al.'s ApproxMaxMI. Exact, and not private.

    Grids have up to `n ** alpha` cells, and `c` candidate cuts for each of their columns. A pair
    with a number or a date leaves out the rows where that is null or NaN. Other columns are
    unordered categories, null among them, and their spelling does not matter.
    """
    exponent, clumps = float(check_positive("alpha", alpha)), float(check_positive("c", c))
    table = collect(frame)
    if "column" in table.columns:
        raise InvalidValue("The result names its first column 'column'. Rename the frame's.")
    if table.height < 2:
        raise InvalidValue(f"MIC needs at least 2 rows, and the table has {table.height}.")
    variables = [_variable(require_flat(series)) for series in table]
    matrix = np.reshape(_core.mic_matrix(variables, exponent, clumps), (table.width, table.width))
    return pl.DataFrame({"column": table.columns} | dict(zip(table.columns, matrix, strict=True)))


def _variable(series: pl.Series) -> tuple[NDArray[np.uint32], bool]:
    if not is_ordered(series.dtype):
        return factorize([series]).group_ids, False
    return ranks(series.fill_nan(None) if series.dtype.is_float() else series, _MISSING)[0], True
