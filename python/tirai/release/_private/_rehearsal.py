"""Asks a budget whether it would pay for some releases, all together, and charges nothing."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, cast

from tirai._base.errors import BudgetExceeded
from tirai._base.validate import listing
from tirai.accounting import Budget, Charge, LedgerTransaction


class _Stop(Exception):
    pass


class _StandIn:
    """A ledger that writes in a transaction that is already open, and stops whoever has paid."""

    def __init__(self, budget: Budget, book: LedgerTransaction) -> None:
        self.terms, self.path, self._book = budget._ledger.terms, budget._ledger.path, book

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[LedgerTransaction]:
        yield self._book
        if write:
            raise _Stop


def rehearse(
    budget: Budget, releases: Mapping[str, Callable[[Budget], object]], stored: Mapping[str, str]
) -> dict[str, Charge]:
    """Runs each release up to its charge, then rolls all charges back. Returns them.

    A mechanism checks its arguments, then pays, then reads the rows. So this raises whatever the
    arguments or the budget would, and a release of several parts is not left half paid for.
    `stored` has the names under which the ledger may already hold their answers.
    """
    charges: dict[str, Charge] = {}
    with suppress(_Stop), budget._ledger.transaction(write=True) as book:
        stand_in = copy.copy(budget)
        stand_in._ledger = cast(Any, _StandIn(budget, book))
        for name, release in releases.items():
            try:
                with suppress(_Stop):
                    release(stand_in)
            except BudgetExceeded as error:
                after = f" after {listing(charges)}" if charges else ""
                raise BudgetExceeded(
                    f"The budget cannot pay for {name!r}{after}. {error}"
                ) from None
            named = book.named(str(budget._start), stored[name]) if name in stored else None
            charges[name] = (named or book.entries()[-1]).charge
        raise _Stop
    return charges
