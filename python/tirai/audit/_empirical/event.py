"""Chooses the event that promises the highest bound: a score, a threshold and a direction."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai.audit._empirical.runs import Runs
from tirai.audit._empirical.scores import Score

# Thresholds are tried at this many even ranks, and as many again towards each end.
_RANKS = 100


class Event(NamedTuple):
    """`sign * score >= threshold`, which seemed likelier on the first input unless `on_second`."""

    score: Score
    sign: int
    threshold: float
    on_second: bool

    def hits(self, runs: Runs) -> int:
        return int(np.count_nonzero(self.sign * self.score.of(runs) >= self.threshold))

    def __str__(self) -> str:
        return f"{self.score.name} {'>=' if self.sign > 0 else '<='} {self.sign * self.threshold!r}"


def choose_event(scores: Iterable[Score], a: Runs, b: Runs, delta: float, alpha: float) -> Event:
    """The best by a bound on these runs, which is stricter than `alpha` as many events compete."""
    strictness = -NormalDist().inv_cdf(alpha / 2) + 1
    best = -math.inf, Event(Score("0", lambda runs: np.zeros(runs.size)), 1, 0.0, False)
    for score in scores:
        x, y = (np.sort(values[~np.isnan(values)]) for values in (score.of(a), score.of(b)))
        cuts = np.union1d(_spaced(x), _spaced(y))
        if not len(cuts):
            continue
        # By input, then by whether the event is above or below the cut.
        hits = np.array(
            [[len(s) - np.searchsorted(s, cuts), np.searchsorted(s, cuts, "right")] for s in (x, y)]
        )
        promise = _promise(hits, a.size, delta, strictness)
        second, below, at = np.unravel_index(promise.argmax(), promise.shape)
        if promise.max() > best[0]:
            sign = -1 if below else 1
            threshold = _midway(sign * np.concatenate([x, y]), sign * float(cuts[at]))
            best = promise.max(), Event(score, sign, threshold, bool(second))
    return best[1]


def _midway(seen: Floats, cut: float) -> float:
    """The same event on these runs, with room on both sides for fresh ones."""
    below = float(seen.max(initial=-math.inf, where=seen < cut))
    middle = below / 2 + cut / 2
    return middle if below < middle < cut else cut


def _spaced(ordered: Floats) -> Floats:
    if len(ordered) <= 3 * _RANKS:
        return ordered
    ends = (len(ordered) ** np.linspace(0, 1, _RANKS, endpoint=False)).astype(int)
    even = np.arange(_RANKS) * len(ordered) // _RANKS
    return ordered[np.concatenate([ends - 1, -ends, even]).astype(np.intp)]


def _promise(hits: NDArray[Any], trials: int, delta: float, z: float) -> Floats:
    """A bound on the ratio of an event's chances or, under 1, how nearly its intervals part.

    They are Wilson's, which are near enough to Clopper-Pearson's to rank events.
    """
    middle, half = hits + z * z / 2, z * np.sqrt(hits * (1 - hits / trials) + z * z / 4)
    excess = middle - delta * (trials + z * z)
    ratio = (excess - half) / (middle + half)[::-1]
    promise: Floats = np.where(ratio > 1, ratio, (excess - middle[::-1]) / (half + half[::-1]))
    return promise
