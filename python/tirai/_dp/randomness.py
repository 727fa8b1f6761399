"""Seeds for the cores' generator: from the operating system, or from a seed in tests."""

import hashlib
import itertools
from collections.abc import Iterator

from tirai._base.errors import InvalidValue
from tirai._base.validate import check_int
from tirai._base.warn import warn
from tirai.accounting import Budget, ledger_path

RngSeeds = Iterator[bytes | None]

_WARNING = "Whoever knows the seed can remove the noise. Use seed= in tests only."
_FROM_THE_SYSTEM = itertools.repeat(None)


def rng_seeds(seed: int | None, budget: Budget | None = None) -> RngSeeds:
    """One seed for each call of a core. `None` has the operating system make it.

    A mechanism passes the `budget` that it will charge, before it does: a ledger refuses a seed.
    """
    if seed is None:
        return _FROM_THE_SYSTEM
    seed = check_int("seed", seed, 0, 2**256)
    if ledger_path(budget) is not None:
        raise InvalidValue(
            "seed= is for tests, and a budget with a ledger is for real releases: whoever knows "
            "the seed can remove the noise. Leave seed= out. Nothing was spent."
        )
    warn(_WARNING)
    return (hashlib.sha256(b"%d %d" % (seed, call)).digest() for call in itertools.count())
