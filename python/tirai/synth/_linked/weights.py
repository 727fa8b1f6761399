"""Weights that give each person the same say, however many rows they have."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai.synth._column import Mask
from tirai.synth._linked.features import Rows

# The weights of one person's rows sum to at most this.
PERSON = 2**20


class Weighted(NamedTuple):
    rows: Rows
    weights: NDArray[np.uint32]


def weigh(
    people: Rows, luck: Floats, counted: Mask | None = None, *, typical: int = 1, most: int = PERSON
) -> Weighted:
    """Shares out a person's weight among their `counted` rows, or `most` of those, evenly spaced.

    `people` ascends, and has the person of each row. `luck` has a number from 0 to below 1 for each
    person, which says where the spacing starts. One with fewer rows than `typical` has less weight,
    in proportion. A person's rows and weights depend on no one else's.
    """
    rows = None if counted is None else np.flatnonzero(counted)
    counts = np.bincount(people if rows is None else people[rows])
    taken = np.minimum(counts, most)
    each = PERSON * np.minimum(counts, typical) // (typical * np.maximum(taken, 1))
    picks: Rows = np.arange(taken.sum())
    if len(picks) < counts.sum():
        who = np.arange(len(counts)).repeat(taken)
        turns, own = picks - (np.cumsum(taken) - taken)[who], counts[who]
        offsets = np.minimum((luck[: len(counts)] * counts).astype(np.int64), counts - 1)
        picks = (np.cumsum(counts) - counts)[who] + (turns * own + offsets[who]) // taken[who]
    return Weighted(picks if rows is None else rows[picks], each.astype(np.uint32).repeat(taken))
