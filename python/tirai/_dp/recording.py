"""Lets an audit see every draw of noise, and take a neighbouring table along the same path.

A recording holds the exact statistics, and a replay adds no fresh noise. So nothing in the package
starts one: the only switch is the `recording` context, which is not exported.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar, cast

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Draw:
    """One call of a sampler. docs/assurance/guarantees.md lists the mechanisms and `details`.

    `sensitivity` is what the caller states of `exact`, and `scale` is what the sampler was given.
    For Gaussian noise both are squared. Draws that have the same `measurement` are pieces of one
    release: the sensitivity covers all of them together, and they are paid for once.
    """

    mechanism: str
    sensitivity: Fraction
    scale: Fraction
    exact: Any
    outcome: Any
    measurement: object
    details: dict[str, Any]


# The draws so far, and those to replay. All threads share them, as Polars draws on its own.
_tape: tuple[list[Draw], Sequence[Draw] | None] | None = None


@contextmanager
def recording(replay: Sequence[Draw] | None = None) -> Iterator[list[Draw]]:
    """Collects the draws made within it. Each gives the outcome of its match in `replay`."""
    global _tape
    if _tape is not None:
        raise RuntimeError("Draws are being recorded already.")
    _tape = [], replay
    try:
        yield _tape[0]
    finally:
        _tape = None


def is_recording() -> bool:
    return _tape is not None


def record(
    outcome: Outcome,
    mechanism: str,
    sensitivity: Fraction,
    scale: Fraction,
    exact: object,
    /,
    measurement: object = None,
    **details: object,
) -> Outcome:
    """Gives the outcome to use, which is this one except in a replay."""
    if _tape is None:
        return outcome
    draws, replay = _tape
    if replay is not None:
        at = len(draws)
        if at >= len(replay) or replay[at].mechanism != mechanism:
            raise RuntimeError(f"Draw {at} ({mechanism}) is not in the recording that is replayed.")
        outcome = cast(Outcome, deepcopy(replay[at].outcome))
    # Callers may change their arrays in place.
    seen = deepcopy(exact), deepcopy(outcome)
    draws.append(Draw(mechanism, sensitivity, scale, *seen, measurement or object(), details))
    return outcome
