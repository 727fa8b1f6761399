"""Shuffles the rows of a release, on this machine, and lays their text anew."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.codes import factorize
from tirai._columns.sanitize import compact
from tirai._columns.text import is_text
from tirai._engine import shuffle
from tirai._engine.table import PartitionedTable


def shuffled(parts: PartitionedTable, shown: list[str]) -> PartitionedTable:
    """The same on every pass. The buffers of the `shown` columns hold nothing but their cells."""

    def gather(cells: pl.Series, order: NDArray[np.uint32]) -> pl.Series:
        if cells.name not in shown:
            return shuffle.gathered(cells, order)
        if not (is_text(cells.dtype) or cells.dtype == pl.Binary):
            return compact(shuffle.gathered(cells, order))
        values, places = _dictionary(cells)
        return values.gather(places.gather(order))

    return shuffle.shuffled(parts.to_local(), gather)


def _dictionary(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each value once, at a random place of a new buffer, and the place of each cell.

    Arrow files and pickles keep such buffers, and where each cell points. Those could show other
    rows, the order of the export, or which rows had one value before they shared a label.
    """
    found = factorize([cells])
    order = pl.Series(np.random.default_rng().permutation(len(found.first_rows)))
    values = compact(without_dictionary(cells.filter(found.firsts())).rechunk().gather(order))
    return values.rechunk(), order.arg_sort().shrink_dtype().gather(found.group_ids)


def without_dictionary(cells: pl.Series) -> pl.Series:
    """The dictionary of a Categorical holds the values of other rows too."""
    return cells.cast(pl.String) if isinstance(cells.dtype, pl.Categorical) else cells
