"""Estimates the bounds of a column privately, from a noisy histogram of its magnitudes."""

from fractions import Fraction

import numpy as np

from tirai._base.arrays import Floats, Integers
from tirai._dp.noise import Noise
from tirai._dp.share import BudgetShare

Range = tuple[float, float]

# The greatest share of the values that estimated bounds clamp on purpose.
_MOST_CLAMPED = 0.01
# Values end abruptly if their last clear range has so many times the noise, and steeply if it has
# that many times fewer than the last two. Otherwise they are taken to go on for some ranges unseen.
_ABRUPT, _STEEP, _UNSEEN = 20, 10, 2


def magnitude_edges(least: int, most: int) -> Floats:
    """Zero, and the powers of two of either sign from `2 ** least` to `2 ** most`, ascending."""
    powers = np.ldexp(1.0, np.arange(least, most + 1))
    return np.concatenate([-powers[::-1], [0], powers])


def estimate_bounds(
    counts: Integers, edges: Floats, share: BudgetShare, false_alarm: Fraction
) -> Range | None:
    """Zero, or the edge that covers the bulk of the values, on either side of zero.

    `counts` is the exact histogram between the `edges`, in which each unit counts once. An empty
    range stands out with a chance of `false_alarm`. Gives `None` if no range does.
    """
    noise = share.for_units()
    found = _occupied(share.spend(noise)(counts), noise, false_alarm)
    return found and _from_zero(edges, *found)


def estimate_two_bounds(
    counts: Integers,
    edges: Floats,
    share: BudgetShare,
    false_alarm: Fraction,
    passing: float,
    *,
    widen: bool,
) -> tuple[Range, Range] | None:
    """Bounds that about `passing` values pass on each side, and wider ones that hardly any do.

    The wider ones end with the last range that stands out, unless they are to `widen` beyond a
    tail that fades. `counts` has up to `share.total` rows a unit.
    """
    noise = share.for_rows()
    noisy = share.spend(noise)(counts)
    if not (found := _occupied(noisy, noise, false_alarm)):
        return None
    first, last = found
    passing = min(passing, _MOST_CLAMPED * noisy[first:last].sum())

    def end(inwards: Integers) -> tuple[int, int]:
        """How many ranges the bounds give up at one end, and how many the wider ones add."""
        weak = int(np.argmax(inwards >= noise.threshold(false_alarm)))
        outermost, two = inwards[weak], inwards[weak : weak + 2].sum()
        fades = widen and outermost <= _ABRUPT * noise.sigma and _STEEP * outermost >= two
        return int((inwards.cumsum() <= passing).sum()), max(_UNSEEN - weak, 0) * int(fades)

    (up, below), (down, above) = end(noisy[first:last]), end(noisy[first:last][::-1])
    wider = _from_zero(edges, max(first - below, 0), min(last + above, len(counts)))
    if edges[first] >= 0 or edges[last] <= 0:
        # Values of one sign keep a bound of zero.
        wider = (0.0, wider[1]) if edges[first] >= 0 else (wider[0], 0.0)
    return _from_zero(edges, first + up, last - down), wider


def _occupied(noisy: Integers, noise: Noise, false_alarm: Fraction) -> tuple[int, int] | None:
    """The edges around the ranges that hold values."""
    clear = np.flatnonzero(noisy >= noise.threshold(false_alarm))
    if len(clear) == 0:
        return None
    # Beside a clear count, weaker evidence of a tail will do.
    weak = np.flatnonzero(np.concatenate([[True], noisy <= noise.sigma, [True]])) - 1
    return int(weak[weak < clear[0]].max()) + 1, int(weak[weak > clear[-1]].min())


def _from_zero(edges: Floats, first: int, last: int) -> Range:
    return min(float(edges[first]), 0.0), max(float(edges[last]), 0.0)
