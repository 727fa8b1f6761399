"""Singling out: some cells of a released row describe one real person, and nobody else."""

import numpy as np
from numpy.typing import NDArray

from tirai.audit._attacks.experiment import Arm
from tirai.audit._attacks.search import Rows, distinct, merge_others, nearest, take

_SETS_TRIED = 16
_ROWS_READ = 20_000


def distinguishing_sets(released: Rows, names: list[str], seed: int) -> list[list[str]]:
    """Of 1, 2, 4, ... and all columns, a set that tells many released rows apart.

    The choice reads only the release, as an attacker's would.
    """
    random = np.random.default_rng(seed)
    rows = len(released[names[0]])
    read = random.choice(rows, min(rows, _ROWS_READ), replace=False).astype(np.uint32)
    sample = take(released, read, names)
    sets = [names]
    for size in (2**power for power in range((len(names) - 1).bit_length())):
        tried = (
            [[name] for name in names]
            if size == 1
            else [random.choice(names, size, replace=False).tolist() for _ in range(_SETS_TRIED)]
        )
        sets.append(
            max(tried, key=lambda some: len(distinct([sample[n] for n in some]).first_rows))
        )
    return sets


def singled_out(arm: Arm, sets: list[list[str]]) -> NDArray[np.bool_]:
    """Both groups are counted in one population, so their sizes need not match."""
    people = arm.people[arm.targets]
    hits = np.zeros(len(people), bool)
    for names in sets:
        fitting = arm.search(names, limit=0)
        described = np.flatnonzero((fitting.ties > 0) & ~hits)
        if len(described):
            rows = fitting.answer[described]
            # A stand-in's row describes its own owner, who therefore does not count.
            fit = nearest(
                arm.columns,
                arm.known,
                take(arm.table, rows, names),
                answers=merge_others(arm.people, people[described]),
                without=None if arm.owners is None else (arm.people, arm.owners[rows]),
                limit=0,
            )
            hits[described] = (fit.answer == people[described]) & (fit.votes == fit.ties)
    return hits
