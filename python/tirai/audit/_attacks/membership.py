"""Tells members from others by a threshold on a score."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_confidence, check_int, check_probability
from tirai.audit._attacks.attack import Attack, compare

Scores = NDArray[np.floating[Any]] | NDArray[np.uint32]


def membership_from_scores(
    members: ArrayLike,
    control: ArrayLike,
    *,
    delta: Number = 0.0,
    confidence: Number = 0.95,
    seed: int = 0,
) -> Attack:
    """Guesses who a model was trained on from one score a person, such as its loss on their row.

    `members` are the scores of people that it was trained on, and `control` those of others from
    the same population. Either high or low scores may point to members.
    """
    scores = _checked("members", members), _checked("control", control)
    delta, confidence = (
        float(check_probability("delta", delta)),
        float(check_confidence(confidence)),
    )
    attack = by_threshold(*scores, [], confidence, check_int("seed", seed, 0), either_way=True)
    return with_epsilon(attack, delta)


def by_threshold(
    members: Scores,
    others: Scores,
    columns: list[str],
    confidence: float,
    seed: int,
    *,
    either_way: bool = False,
    held_out: bool = True,
) -> Attack:
    """Low scores point to members. Half of each group picks the threshold; the rest is scored."""
    (training, test), (training_others, test_others) = (
        np.split(np.random.default_rng(seed).permutation(each), [len(each) // 2])
        for each in (members, others)
    )
    cuts = np.unique(np.concatenate([training, training_others, [-np.inf]]))
    under, others_under = (
        np.searchsorted(np.sort(each), cuts, side="right") / max(len(each), 1)
        for each in (training, training_others)
    )
    # The gap in standard errors, which also finds a leak of only a few people.
    pooled = (under + others_under) / 2
    gaps = (under - others_under) / np.sqrt(pooled * (1 - pooled) + 1 / len(members))
    best = (np.abs(gaps) if either_way else gaps).argmax()
    flagged = [
        (each <= cuts[best]) == (gaps[best] >= 0 or not either_way) for each in (test, test_others)
    ]
    return compare("membership", columns, flagged[0], flagged[1], confidence, held_out=held_out)


def with_epsilon(attack: Attack, delta: float) -> Attack:
    """(ε, δ)-DP keeps each rate, and its complement, under e^ε times the other's, plus δ."""
    found, mistaken = attack.interval[0], attack.control_interval[1]
    ratio = max((found - delta) / mistaken, (1 - mistaken - delta) / (1 - found), 1)
    return replace(attack, epsilon=math.log(ratio))


def _checked(name: str, scores: ArrayLike) -> Scores:
    try:
        array = np.asarray(scores, np.float64)
    except (TypeError, ValueError):
        raise InvalidType(f"{name} must be numbers: a list, an array or a Series.") from None
    if array.ndim != 1 or len(array) < 2 or np.isnan(array).any():
        raise InvalidValue(
            f"{name} must have one score a person, at least two, and no NaN or null."
        )
    return array
