"""What is said of cells that are not of their column's type. It rests on noisy counts alone."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._base.errors import UnreadableCells
from tirai._base.validate import listing
from tirai._columns.declared_types import FALSE_ALARM, unreadable_share
from tirai._dp.noise import Noisy
from tirai._dp.share import BudgetShare
from tirai.synth._values import Counts

# A warning costs the user less than an error, so it needs less evidence.
_BY_CHANCE = 1e-6
# Noise alone adds to the nulls, as unreadable cells, with about this chance.
_NULL_BY_CHANCE = 1e-5
# So many cells outside the declared categories, for each that is among them.
_FAR_MORE = 4


class UnreadableCount(NamedTuple):
    """A noisy count, and the histogram that it was measured with, whose first cell is null."""

    cells: float
    histogram: Noisy


def measure_unreadable(counts: Counts, unreadable: int, share: BudgetShare) -> UnreadableCount:
    """Measures a histogram in which so many of the nulls are a cell of their own.

    A row is still in one cell, so their count costs nothing more.
    """
    counts = np.append(counts.astype(np.int64), unreadable)
    counts[0] -= unreadable
    noisy = share.measure(counts)
    rest, cells = noisy.counts[:-1], float(noisy.counts[-1])
    if cells > noisy.tail(_NULL_BY_CHANCE):
        rest[0] += cells
    return UnreadableCount(cells, noisy._replace(counts=rest))


def check_readable(
    counts: Mapping[str, UnreadableCount],
    doubts: Mapping[str, float],
    dtypes: pl.Schema,
    rows_each: int,
) -> None:
    """Raises if a column clearly has many unreadable cells beyond its doubt. Warns of fewer."""
    shares, some = {}, []
    for name, (cells, histogram) in counts.items():
        margin = rows_each + histogram.tail(FALSE_ALARM) + doubts.get(name, 0)
        shares[name] = unreadable_share(cells, float(histogram.counts[1:].sum()), margin)
        if cells > rows_each + histogram.tail(_BY_CHANCE):
            some.append(name)
    refuse_unreadable(shares, dtypes)
    if some:
        warnings.warn(
            f"A noisy count shows that some cells of {listing(some)} cannot be read as the "
            f"column's type. They are null in the copy. {_cures(some, dtypes)}",
            stacklevel=3,
        )


def refuse_unlisted(histograms: Mapping[str, Noisy], rows_each: int) -> None:
    """Raises if a column's declared categories clearly miss most of its filled cells.

    Each histogram has the nulls, the categories, and then all other values.
    """
    missed = []
    for name, noisy in histograms.items():
        listed, others = noisy.counts[1:-1], noisy.counts[-1]
        most_listed = max(listed.sum(), 0) + noisy.tail(_BY_CHANCE, max(len(listed), 1))
        if others - rows_each - noisy.tail(FALSE_ALARM) > _FAR_MORE * most_listed:
            missed.append(name)
    if missed:
        error = UnreadableCells(
            f"By a noisy count, most filled cells of {listing(missed)} are none of the "
            "declared categories. A copy would make those values up, so none was made. List the "
            "categories as the file spells them. The budget of this run is spent."
        )
        vars(error)["columns"] = {}
        raise error


def refuse_unreadable(
    shares: Mapping[str, float | None], dtypes: pl.Schema, cure: str | None = None
) -> None:
    """Raises if any column has a share. The error's `columns` has those."""
    if many := {name: share for name, share in shares.items() if share is not None}:
        faults = "; ".join(
            f"about {share:.0%} of the filled cells of {name!r} are not {_plain(dtypes[name])}"
            for name, share in many.items()
        )
        error = UnreadableCells(
            f"By a noisy count, {faults}. A copy would lack those values, so none was made. "
            f"{cure or _cures(list(many), dtypes)} The budget of this run is spent."
        )
        vars(error)["columns"] = many
        raise error


def _plain(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "numbers written like 1234.5"
    if dtype == pl.Time:
        return "times written like 23:59:00"
    return "dates written like 2024-12-31" if dtype.is_temporal() else "true or false"


def _cures(names: list[str], dtypes: pl.Schema) -> str:
    options = []
    if any(dtypes[name].is_numeric() for name in names):
        options.append("--thousands and --decimal say how numbers are written")
    if any(dtypes[name] in (pl.Date, pl.Datetime) for name in names):
        options.append("--date-format says how dates are written")
    return (
        f"The option{'s' * bool(options)} {', '.join(options)}{', and ' * bool(options)}--null "
        'names a cell that means null. Declare a column of codes as "text" in the schema.'
    )
