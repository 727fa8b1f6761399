"""Tells the people in the data from a control group, by an attack's success or by a score."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tirai._base.display import ShownAsText
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_confidence, check_int, check_probability
from tirai.audit._interval import clopper_pearson

# For each person, whether the attack succeeds, or the chance that it does.
Chances = NDArray[np.bool_] | NDArray[np.float64]


@dataclass(frozen=True)
class Attack(ShownAsText):
    """Shares of the people attacked. It holds no cell, but it is exact and not private.

    `excess` is `rate - control_rate`, and the release `leaks` if its whole interval is above 0.
    Without a control group there is no verdict, and `leaks` is `None`.
    `epsilon`, for membership only, is the least that the two rates' intervals allow.
    """

    name: str
    columns: list[str]
    rate: float
    interval: list[float]
    trials: int
    control_rate: float
    control_interval: list[float]
    control_trials: int
    excess: float
    excess_interval: list[float]
    leaks: bool | None
    confidence: float
    summary: str
    epsilon: float | None = None

    def __str__(self) -> str:
        return f"{self.name}: {self.summary}"


def compare(
    name: str,
    columns: list[str],
    members: Chances,
    others: Chances,
    confidence: float,
    *,
    held_out: bool = True,
) -> Attack:
    """`others` are a control group if they were `held_out`. A stand-in supports no verdict."""
    rate, control_rate = (float(each.sum()) / max(len(each), 1) for each in (members, others))
    interval, control_interval = (_interval(each, confidence) for each in (members, others))
    # Four ends share the risk, so the two groups need not be independent.
    wide, control_wide = (_interval(each, (1 + confidence) / 2) for each in (members, others))
    low, high = wide[0] - control_wide[1], wide[1] - control_wide[0]
    if not held_out:
        verdict = "Whether that is a leak is unknown without a control group."
    elif low > 0:
        verdict = f"The release leaks: the excess is {low:.1%} to {high:.1%}."
    else:
        verdict = f"No leak was found: the excess is at most {max(high, 0):.1%}."
    baseline = "of the control group" if held_out else "of them with other people's real rows"
    summary = (
        f"Succeeds for {rate:.1%} of the people in the data, and for {control_rate:.1%} "
        f"{baseline}. {verdict}"
    )
    return Attack(
        name,
        columns,
        *(rate, interval, len(members)),
        *(control_rate, control_interval, len(others)),
        *(rate - control_rate, [low, high], low > 0 if held_out else None),
        confidence,
        summary,
    )


def _interval(chances: Chances, confidence: float) -> list[float]:
    """A chance varies less than the coin that it stands for, so it is counted as that coin."""
    hits, trials = math.fsum(chances), len(chances)
    return [
        clopper_pearson(math.floor(hits), trials, confidence)[0],
        clopper_pearson(math.ceil(hits), trials, confidence)[1],
    ]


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

    Either high or low scores may point to members.

    Args:
        members: The scores of people that it was trained on.
        control: The scores of others from the same population.
        delta: The delta at which the attack's success is turned into an epsilon.
        confidence: The confidence of the intervals.
        seed: Picks the half of the people on whom the threshold is chosen.

    Returns:
        The attack's success on both groups.

    Raises:
        InvalidValue: An argument is out of range.

    Examples:
        >>> tirai.audit.membership_from_scores(np.zeros(500), np.ones(500)).leaks
        True
    """
    scores = _checked("members", members), _checked("control", control)
    delta, seed = float(check_probability("delta", delta)), check_int("seed", seed, 0)
    confidence = float(check_confidence(confidence))
    return by_threshold(*scores, [], confidence, seed, delta, either_way=True)


def by_threshold(
    members: Scores,
    others: Scores,
    columns: list[str],
    confidence: float,
    seed: int,
    delta: float | None,
    either_way: bool = False,
) -> Attack:
    """Low scores point to members. Half of each group picks the threshold; the rest is scored.

    Without a `delta` the others are only a stand-in, which supports no verdict and no epsilon.
    """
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
    low_points = gaps[best] >= 0 or not either_way
    hits, errors = ((each <= cuts[best]) == low_points for each in (test, test_others))
    attack = compare("membership", columns, hits, errors, confidence, held_out=delta is not None)
    if delta is None:
        return attack
    # (ε, δ)-DP keeps each rate, and its complement, under e^ε times the other's, plus δ.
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
