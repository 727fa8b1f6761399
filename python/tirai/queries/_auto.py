"""Buys the limits and bounds that a user left as "auto"."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np

from tirai import _core
from tirai._dp.randomness import RngSeeds
from tirai.queries._bounded_rows import Cells, Sample
from tirai.queries._noise import Share, cautious_count
from tirai.queries._plan import Plan
from tirai.queries._statistics import Range

MOST_LIMIT = 2**20
_CANDIDATES = np.unique(np.round(2 ** np.arange(0, 20.1, 0.25)).astype(np.int64))
# Scores count people in this many parts.
_PARTS = 1024
# A limit's prior falls as this power of it: steeply where many people can outweigh that.
_LEAST_THRIFT, _MOST_THRIFT, _THRIFT_A_PERSON = 2.5, 16, 0.04
# The typical error of a count that shares its table with a mean.
_NOISE_IN_SCALES = 2
# The shares of people that a limit aims to cut: at most, and where the groups cannot be counted.
_MOST_CUT, _CUT_OF_PRIVATE_GROUPS = Fraction(1, 4), Fraction(1, 20)


def choose_limits(sample: Sample, plan: Plan, keys: RngSeeds) -> tuple[int, int]:
    """`max_groups` and `max_rows`.

    Raising a limit by one adds noise to every group, and pays only while it gives back more rows
    than that noise comes to. So a limit should cut about that many people.
    """
    max_groups, max_rows = plan.max_groups, plan.max_rows
    if max_groups != "auto" and max_rows != "auto":
        return max_groups, max_rows
    their_groups, their_rows = sample.contributions()
    groups = None if plan.selecting else sample.groups

    def choose(needs: Counter[int], most: int, other_limit: int) -> int:
        if groups is None:
            cut = _CUT_OF_PRIVATE_GROUPS * needs.total()
        else:
            noise = _NOISE_IN_SCALES * groups * other_limit / plan.for_a_measurement
            cut = min(noise, _MOST_CUT * needs.total())
        return choose_limit(needs, most, cut, plan.for_a_limit, keys)

    if max_groups == "auto":
        max_groups = choose(their_groups, min(groups or MOST_LIMIT, MOST_LIMIT), 1)
    if max_rows == "auto":
        max_rows = choose(their_rows, MOST_LIMIT, max_groups)
    return max_groups, max_rows


def choose_limit(
    needs: Counter[int], most: int, cut: Fraction, epsilon: Fraction, keys: RngSeeds
) -> int:
    """A small limit, up to `most`, that not many more than `cut` people pass.

    `needs` has, for each size, the people who need a limit of that size.

    Each one more makes a limit e^epsilon times less likely. If a new person raises `cut` by c, from
    0 to 1, every excess changes by -c to 1 - c. That is a range of one, so this is epsilon-DP.
    """
    size, epsilon = cautious_count(needs.total(), epsilon / 10, next(keys)), epsilon * 9 / 10
    thrift = min(_LEAST_THRIFT + _THRIFT_A_PERSON * epsilon * size, _MOST_THRIFT)
    limits = np.append(_CANDIDATES[most > _CANDIDATES], most)
    sizes, people = (np.array(list(each), np.int64) for each in (needs, needs.values()))
    passing = (sizes > limits[:, None]) @ people
    excess = np.maximum(_PARTS * passing - math.floor(_PARTS * cut), 0)
    prior = np.round(thrift * np.log(limits) * _PARTS / float(epsilon)).astype(np.int64)
    return int(limits[_core.select(-excess - prior, epsilon / _PARTS, next(keys))])


def choose_bounds(column: Cells, share: Share, key: bytes | None) -> Range | None:
    """Zero, or the power of two that covers the bulk of the values, on either side of zero.

    They are read from a noisy histogram of magnitudes, and are `None` if no count stands out in
    it. The sample must hold at most one row of each unit.
    """
    powers = np.ldexp(1.0, np.arange(-40 if column.read_as.is_float() else 0, 70))
    edges = np.concatenate([-powers[::-1], [0], powers])
    noise = share.for_units()
    counts = noise.add(column.histogram(edges.tolist(), True), key)
    clear = np.flatnonzero(counts >= noise.rare(Fraction(1, 10_000 * len(counts))))
    if len(clear) == 0:
        return None
    # Beside a clear count, weaker evidence of a tail will do.
    weak = np.flatnonzero(np.concatenate([[True], counts <= noise.sigma, [True]])) - 1
    first = weak[weak < clear[0]].max() + 1
    last = weak[weak > clear[-1]].min()
    return min(float(edges[first]), 0.0), max(float(edges[last]), 0.0)
