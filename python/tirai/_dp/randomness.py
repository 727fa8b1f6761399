"""Seeds for the cores' generator: from the operating system, or from a seed in tests."""

import hashlib
import itertools
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from tirai._base.errors import InvalidValue
from tirai._base.validate import check_int
from tirai.accounting import Budget, has_ledger

RngSeeds = Iterator[bytes | None]

_WARNING = "Whoever knows the seed can remove the noise. Use seed= in tests only."
_FROM_THE_SYSTEM = itertools.repeat(None)
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def rng_seeds(seed: int | None, budget: Budget | None = None) -> RngSeeds:
    """One seed for each call of a core. `None` has the operating system make it.

    A mechanism passes the `budget` that it will charge, before it does: a ledger refuses a seed.
    """
    if seed is None:
        return _FROM_THE_SYSTEM
    seed = check_int("seed", seed, 0, 2**256)
    if has_ledger(budget):
        raise InvalidValue(
            "seed= is for tests, and a budget with a ledger is for real releases: whoever knows "
            "the seed can remove the noise. Leave seed= out. Nothing was spent."
        )
    warnings.warn(_WARNING, stacklevel=_users_stacklevel())
    return (hashlib.sha256(b"%d %d" % (seed, call)).digest() for call in itertools.count())


def _users_stacklevel() -> int:
    """The `stacklevel` at which the caller's warning points to the first line outside tirai."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    return level
