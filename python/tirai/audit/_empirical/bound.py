"""A lower bound on a mechanism's epsilon, by running it on two neighbouring inputs.

If it is (epsilon, delta)-DP, every event has `P(event | a) <= e^epsilon P(event | b) + delta`. One
event and its direction are fixed by early runs. Fresh runs then bound its two chances, each with
half the risk, so the bound holds however many events were tried.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import Number, check_int, check_probability
from tirai.audit._empirical.event import choose_event, learn_scores
from tirai.audit._empirical.runs import Runs, all_at_once, one_by_one
from tirai.audit._interval import clopper_pearson

# The most runs, and the most numbers of theirs, that are held at once for each input.
_BATCH_RUNS, _BATCH_NUMBERS = 2**19, 2**21


@dataclass(frozen=True)
class Evidence:
    """The `event` came up `hits_a` and `hits_b` times in `trials` fresh runs on each input.

    So with that `confidence`, the mechanism is not DP at this `delta` for less than `epsilon`.
    """

    epsilon: float
    delta: float
    confidence: float
    event: str
    hits_a: int
    hits_b: int
    trials: int


def lower_bound(
    mechanism: Callable[..., object],
    a: object,
    b: object,
    *,
    trials: int,
    delta: Number = 0.0,
    confidence: Number = 0.95,
    vectorized: bool = False,
) -> float:
    """A number that the mechanism's true epsilon at `delta` is at least, with that `confidence`.

    `mechanism(input)` gives one output, with fresh randomness, and is run `trials` times on each of
    the neighbours `a` and `b`. With `vectorized=True`, `mechanism(input, n)` gives n independent
    outputs as rows. A bound above the claimed epsilon refutes it. One below it proves nothing.
    """
    return distinguish(
        mechanism, a, b, trials=trials, delta=delta, confidence=confidence, vectorized=vectorized
    ).epsilon


def distinguish(
    mechanism: Callable[..., object],
    a: object,
    b: object,
    *,
    trials: int,
    delta: Number = 0.0,
    confidence: Number = 0.95,
    vectorized: bool = False,
) -> Evidence:
    """As `lower_bound`, with the event that told the inputs apart and how often it came up."""
    if not callable(mechanism):
        raise InvalidType(f"mechanism must be a function, not {type(mechanism).__name__}.")
    trials = check_int("trials", trials, 10, 10**10)
    delta = float(check_probability("delta", delta))
    if not 0 < (level := float(check_probability("confidence", confidence))) < 1:
        raise InvalidValue(f"confidence must be between 0 and 1, such as 0.95, not {confidence}.")
    done = 0

    def run(given: Any, size: int) -> Runs:
        if vectorized:
            return all_at_once(mechanism(given, size), size)
        return one_by_one(mechanism(given) for _ in range(size))

    with progress("Auditing", trials) as report:

        def run_both(size: int) -> tuple[Runs, Runs]:
            nonlocal done
            both = run(a, size), run(b, size)
            report(done := done + size)
            return both

        width = max(1, *(runs.width for runs in run_both(1)))
        batch = min(math.ceil(_BATCH_NUMBERS / width), _BATCH_RUNS)
        to_learn, to_choose = (run_both(min(trials // parts, batch)) for parts in (7, 5))
        with np.errstate(all="ignore"):
            event = choose_event(learn_scores(*to_learn), *to_choose, delta, 1 - level)

        counted, hits_a, hits_b = trials - done, 0, 0
        while done < trials:
            on_a, on_b = run_both(min(trials - done, batch))
            with np.errstate(all="ignore"):
                hits_a, hits_b = hits_a + event.hits(on_a), hits_b + event.hits(on_b)

    often, seldom = (hits_b, hits_a) if event.on_second else (hits_a, hits_b)
    least, _ = clopper_pearson(often, counted, level)
    _, most = clopper_pearson(seldom, counted, level)
    epsilon = math.log(max((least - delta) / most, 1))
    return Evidence(epsilon, delta, level, str(event), hits_a, hits_b, counted)
