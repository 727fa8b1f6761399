"""The Clopper-Pearson interval of a chance, from the binomial distribution itself."""

import math

import numpy as np


def clopper_pearson(hits: int, trials: int, confidence: float) -> tuple[float, float]:
    """An interval that holds the true chance with at least that confidence, whatever it is.

    Each end is wrong with chance at most `(1 - confidence) / 2`. No trials give `(0, 1)`.
    """
    alpha = (1 - confidence) / 2
    return _lowest(hits, trials, alpha), 1 - _lowest(trials - hits, trials, alpha)


def _lowest(hits: int, trials: int, alpha: float) -> float:
    """The chance at which `hits` or more have probability `alpha`, under 1/2, rounded down."""
    if hits == 0:
        return 0.0
    # Below hits / trials the tail's terms fall like a Gaussian's, or faster. The rest are lost
    # in the margin, which also covers the rounding of lgamma.
    counts = np.arange(hits, min(trials, hits + 10 * math.isqrt(hits) + 60))
    log_ways = np.append(0, np.cumsum(np.log((trials - counts) / (counts + 1))))
    further = np.arange(len(log_ways))
    log_all = math.lgamma(trials + 1)
    log_first = log_all - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    allowed = math.log(alpha) - 1e-12 - 1e-14 * log_all

    low, high = 0.0, hits / trials
    for _ in range(50):
        chance = (low + high) / 2
        log_hit, log_miss = math.log(chance), math.log1p(-chance)
        terms = np.exp(np.maximum(log_ways + further * (log_hit - log_miss), -700))
        log_tail = log_first + hits * log_hit + (trials - hits) * log_miss + math.log(terms.sum())
        low, high = (chance, high) if log_tail <= allowed else (low, chance)
    return low
