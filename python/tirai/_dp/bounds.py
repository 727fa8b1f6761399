"""Estimates the bounds of a column privately, from a noisy histogram of its magnitudes."""

from fractions import Fraction

import numpy as np

from tirai._base.arrays import Floats, Integers
from tirai._dp.share import BudgetShare


def magnitude_edges(least: int, most: int) -> Floats:
    """Zero, and the powers of two of either sign from `2 ** least` to `2 ** most`, ascending."""
    powers = np.ldexp(1.0, np.arange(least, most + 1))
    return np.concatenate([-powers[::-1], [0], powers])


def estimate_bounds(
    counts: Integers, edges: Floats, share: BudgetShare, false_alarm: Fraction
) -> tuple[float, float] | None:
    """Zero, or the edge that covers the bulk of the values, on either side of zero.

    `counts` is the exact histogram between the `edges`, in which each unit counts once. An empty
    range stands out with a chance of `false_alarm`. Gives `None` if no range does.
    """
    noise = share.for_units()
    noisy = share.spend(noise)(counts)
    clear = np.flatnonzero(noisy >= noise.threshold(false_alarm))
    if len(clear) == 0:
        return None
    # Beside a clear count, weaker evidence of a tail will do.
    weak = np.flatnonzero(np.concatenate([[True], noisy <= noise.sigma, [True]])) - 1
    first, last = weak[weak < clear[0]].max() + 1, weak[weak > clear[-1]].min()
    return min(float(edges[first]), 0.0), max(float(edges[last]), 0.0)
