"""Counts, with noise, the cells of text that are not of their declared type."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._columns.declared_types import FALSE_ALARM, unreadable_share
from tirai._dp.randomness import RngSeeds
from tirai._engine.ops import by_person
from tirai._engine.table import PartitionedTable
from tirai.queries._bounded_rows import Cells, sample_of
from tirai.queries._noise import Noise, Share

FLAG, PERSON = "unreadable", "person"


class Check(NamedTuple):
    """One column to check, under a `label`.

    `cells` can be read again and again, and has a row for each of its filled cells. `FLAG` says
    whether the cell is unreadable, and `PERSON` whose it is, if `by_person`. Each row must depend
    on its own unit alone. With `outlasts`, a person may still have rows here once their unit, which
    is their rows in one period, is removed.
    """

    label: str
    cells: PartitionedTable
    by_person: bool
    outlasts: bool = False


def unreadable_shares(
    checks: Sequence[Check], share: Share, keys: RngSeeds
) -> dict[str, float | None]:
    """For each label, the noisy share of unreadable cells, or `None` unless it is clearly large.

    Each check is a histogram of two counts. A person counts in it once, with a random one of their
    cells, so its sensitivity is one whatever the limits on their rows. One who outlasts their unit
    can move from one count to the other, which changes both.
    """
    noise = share.for_units(sum(1 + check.outlasts for check in checks))
    return {check.label: _measure(check, noise, keys) for check in checks}


def _measure(check: Check, noise: Noise, keys: RngSeeds) -> float | None:
    def noisy(count: int) -> int:
        return int(noise.add(np.array([count]), next(keys))[0])

    # Where no cell is unreadable, no sample has one, and the other count is all but never needed.
    counts = _counts(check, keys) if check.cells.sum(lambda part: part[FLAG].sum()) else None
    unreadable, margin = noisy(counts[1] if counts else 0), noise.rare(Fraction(FALSE_ALARM))
    if unreadable < margin:
        return None
    return unreadable_share(unreadable, noisy((counts or _counts(check, keys))[0]), margin)


def _counts(check: Check, keys: RngSeeds) -> list[int]:
    """The units whose cell is readable, and those whose cell is not."""
    if check.by_person:
        sample = sample_of(by_person(check.cells, PERSON), PERSON, (), None)
        sample.bound((1, 1), next(keys))
    else:
        sample = sample_of(check.cells, None, (), None)
    counts: list[int] = Cells(sample, FLAG, pl.Boolean()).histogram([0, 0.5, 1], True).tolist()
    return counts
