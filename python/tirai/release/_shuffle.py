"""Shuffles the rows of a release, on this machine, and lays their text anew."""

import numpy as np
import polars as pl

from tirai._columns.codes import factorize
from tirai._columns.sanitize import compact_column, own_bytes
from tirai._columns.text import is_text
from tirai._engine import shuffle
from tirai._engine.table import PartitionedTable
from tirai.release._grid import Numbers, here


def shuffled(parts: PartitionedTable, shown: list[str]) -> PartitionedTable:
    """The same on every pass. The buffers of the `shown` columns hold nothing but their cells."""

    def gathered(cells: pl.Series, order: Numbers) -> pl.Series:
        if cells.name not in shown:
            return shuffle.gathered(cells, order)
        if not _has_buffers(cells):
            return compact_column(shuffle.gathered(cells, order))
        values, places = _distinct(cells)
        return values.gather(places.take(order))

    return shuffle.shuffled(here(parts), gathered)


def laid_anew(cells: pl.Series) -> pl.Series:
    """The same cells, with a buffer of text that has each value once, at a random place.

    Arrow files and pickles keep such buffers, and where each cell points. Those could show other
    rows, the order of the export, or which rows had one value before they shared a label.
    """
    return pl.Series.gather(*_distinct(cells)) if _has_buffers(cells) else cells


def _has_buffers(cells: pl.Series) -> bool:
    return is_text(cells.dtype) or cells.dtype == pl.Binary


def _distinct(cells: pl.Series) -> tuple[pl.Series, Numbers]:
    """The values in a random order, and the place of each cell among them."""
    found = factorize([cells])
    order = np.random.default_rng().permutation(len(found.first_rows))
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order))
    values = own_bytes(plain(cells.filter(found.firsts())).rechunk().gather(order))
    return values.rechunk(), places.take(found.group_ids)


def plain(cells: pl.Series) -> pl.Series:
    """The dictionary of a Categorical holds the values of other rows too."""
    return cells.cast(pl.String) if isinstance(cells.dtype, pl.Categorical) else cells
