"""What an attack achieved against the people in the data, and against the control group."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tirai._base.display import ShownAsText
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
