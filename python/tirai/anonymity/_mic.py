"""The maximal information coefficient of every pair of columns."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import check_positive
from tirai._columns.codes import factorize, ranks
from tirai._columns.frames import is_ordered, require_flat
from tirai._io.frames import Frame
from tirai._io.opening import collect

_MISSING = 2**32 - 1
_SAMPLE = 2**16


def mic(frame: Frame, *, alpha: float = 0.6, c: float = 15) -> pl.DataFrame:
    """The MIC of every pair of columns, by Reshef et al.'s ApproxMaxMI. Exact, and not private.

    Grids have up to `n ** alpha` cells, and `c` candidate cuts for each of their columns. A pair
    with a number or a date leaves out the rows where that is null or NaN. Other columns are
    unordered categories, null among them, and their spelling does not matter.

    Args:
        frame: Any table, or its path. It is loaded.
        alpha: The exponent that limits the size of a grid.
        c: The candidate cuts for each column of a grid.

    Returns:
        The coefficient of each pair, from 0 to 1.

    Raises:
        InvalidValue: An argument is out of range, or a pair would need too much memory.
    """
    exponent, clumps = float(check_positive("alpha", alpha)), float(check_positive("c", c))
    table = collect(frame)
    if "column" in table.columns:
        raise InvalidValue("The result names its first column 'column'. Rename the frame's.")
    if table.height < 2:
        raise InvalidValue(f"MIC needs at least 2 rows, and the table has {table.height}.")
    # A sample has no more values than its column, so what it rules out is refused before ranking.
    sample = table.gather_every(max(table.height // _SAMPLE, 1)).head(_SAMPLE)
    sizes = (len(factorize([require_flat(series)]).first_rows) for series in sample)
    # NaN and null are no values of an ordered column.
    _core.mic_require_room(table.height, max(max(sizes, default=0) - 2, 0), exponent, clumps)
    with progress("Measuring dependence", 1) as report:
        scores = _core.mic_matrix([_variable(series) for series in table], exponent, clumps, report)
    matrix = np.reshape(scores, (table.width, table.width))
    return pl.DataFrame({"column": table.columns} | dict(zip(table.columns, matrix, strict=True)))


def _variable(series: pl.Series) -> tuple[NDArray[np.uint32], bool]:
    if not is_ordered(series.dtype):
        return factorize([series]).group_ids, False
    return ranks(series.fill_nan(None) if series.dtype.is_float() else series, _MISSING)[0], True
