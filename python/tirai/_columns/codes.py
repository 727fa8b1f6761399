"""Dense integer codes for the distinct rows of columns, from the cores."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import polars as pl

from tirai import _core
from tirai._base.arrays import Amounts, Array, Codes, Indices, Mask, np

_LOGICAL = (pl.Categorical, pl.Enum, pl.Date, pl.Datetime, pl.Duration, pl.Time, pl.Decimal)


def physical(columns: Iterable[pl.Series]) -> list[pl.Series]:
    """The columns as the cores take them. Exporting a Categorical itself would recode it."""
    return [(s.to_physical() if isinstance(s.dtype, _LOGICAL) else s).alias("") for s in columns]


class Factorized(NamedTuple):
    """The distinct rows of some columns, numbered in order of first appearance."""

    group_ids: Codes
    first_rows: Codes
    sizes: Codes

    def firsts(self) -> Mask:
        """Whether each row is the first of its class."""
        return marking(self.first_rows, len(self.group_ids))

    def sum(self, amounts: Array) -> Amounts:
        """For each class, exactly."""
        sums = np.zeros(len(self.first_rows), np.uint64)
        np.add.at(sums, self.group_ids, amounts.astype(np.uint64, copy=False))
        return sums


def marking(rows: Indices, height: int) -> Mask:
    mask = np.zeros(height, bool)
    mask[rows] = True
    return mask


def factorize(columns: Iterable[pl.Series]) -> Factorized:
    return Factorized(*_core.classes(physical(columns)))


def distinct_values(cells: pl.Series) -> pl.Series:
    """In order of first appearance. It writes no code for each row, as `factorize` does."""
    return cells.gather(_core.tally(physical([cells]))[0])


def index_of(known: Iterable[pl.Series], rows: Iterable[pl.Series]) -> Codes:
    """Where each of `rows` is among the `known` ones, which differ, or else the number of those."""
    pairs = list(zip(known, rows, strict=True))
    count = len(pairs[0][0])
    found = factorize(pl.concat(pair, rechunk=False) for pair in pairs).group_ids[count:]
    return np.minimum(found, np.uint32(count))


def repeats_much(column: pl.Series) -> bool:
    """Whether it pays to work on the distinct values alone. Decides speed, never a result."""
    spread = column.gather_every(len(column) // 16_384 + 1)
    return spread.n_unique() < 0.9 * len(spread)


def ranks(series: pl.Series, null: int | None = None) -> tuple[Codes, pl.Series]:
    """Each cell's position among the sorted distinct values, and those values.

    Null sorts last, or is left out of the values and gets the code `null`.
    """
    found = factorize([series])
    values = series.gather(found.first_rows)
    order = values.arg_sort(nulls_last=True).to_numpy()
    positions = np.empty(len(order), np.uint32)
    positions[order] = np.arange(len(order))
    if null is not None and values.has_nulls():
        positions[order[-1]], order = null, order[:-1]
    return positions[found.group_ids], values.gather(order)


def by_value(cells: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change` of each cell on its own, which is done once for each value where that pays."""
    if not repeats_much(cells):
        return change(cells)
    found = factorize([cells])
    return change(cells.gather(found.first_rows)).gather(found.group_ids)
