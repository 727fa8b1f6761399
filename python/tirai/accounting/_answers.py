"""Charges, and the answers that are stored with them under a name."""

import datetime as dt
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai.accounting._charge import NOTHING, Charge
from tirai.accounting._ledger import Ledger, LedgerTransaction


@dataclass(frozen=True)
class Request:
    """One release, as a ledger sees it."""

    ledger: Ledger
    period: str
    charge: Charge
    unit: str | None
    time: str | None
    name: str | None
    query: str

    def __post_init__(self) -> None:
        if self.name is not None and not isinstance(self.name, str):
            raise InvalidType(f"name must be a string, not {type(self.name).__name__}.")
        if self.name is not None and not (0 < len(self.name) <= 200 and self.name.isprintable()):
            raise InvalidValue("name must be 1 to 200 printable characters.")

    def pay(self, transaction: LedgerTransaction) -> int:
        """Charges the release, unless its name has paid already. Gives the charge's number."""
        transaction.fix_scope(self.unit, self.time)
        where = f" for the {self.ledger.limits.period} of {self.period}" if self.period else ""
        if self.name is not None and (entry := transaction.named(self.period, self.name)):
            cost, paid = self.charge + NOTHING, entry.charge  # Rounded as the ledger rounds.
            if (entry.query, paid.epsilon, paid.delta) != (self.query, cost.epsilon, cost.delta):
                raise InvalidValue(
                    f"The name {self.name!r} is taken{where} by another query, or by this one at "
                    "another epsilon or delta. Choose a new name. Nothing was spent."
                )
            if entry.state == "answered" or paid == cost:
                return entry.number
            transaction.settle(
                entry.number, None
            )  # It paid for noise that was calibrated otherwise.
        charged = transaction.total(self.period)
        self.ledger.limits.require_room(charged, self.charge, where)
        transaction.set_total(self.period, charged + self.charge)
        return transaction.add(self.period, self.name, self.query, self.charge)


class Stored(NamedTuple):
    """An answer in a ledger, and when it was paid for."""

    answer: pl.DataFrame
    charged: dt.datetime


def look_up(ledger: Ledger, period: str, name: str) -> Stored | None:
    with ledger.transaction(write=False) as transaction:
        entry = transaction.named(period, name)
        answer = entry and transaction.outcome(entry.number)[1]
    return Stored(_load(answer), entry.time) if entry and answer else None


def answer_once(request: Request, compute: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    """Each charge has one outcome that anyone sees: the first to be stored."""
    while True:
        with request.ledger.transaction(write=True) as transaction:
            number = request.pay(transaction)
            stored = transaction.outcome(number)[1]
        if stored is None:
            try:
                fresh = _dump(compute())
            except Exception:
                # An error is an outcome too. Trying again for free would select among draws.
                if (stored := _settle(request.ledger, number, None)) is None:
                    raise
            else:
                stored = _settle(request.ledger, number, fresh)
        if stored is not None:
            return _load(stored)


def extend_once(
    request: Request,
    period_of: Callable[[int], str] | None,
    rows: int,
    compute: Callable[[int], pl.DataFrame],
) -> pl.DataFrame:
    """An answer that grows to `rows` rows. `compute(start)` draws the rows from `start` on.

    With `period_of`, each new row's period pays first. A row, once stored, is never replaced.
    """
    with request.ledger.transaction(write=True) as transaction:
        number = request.pay(transaction)
        known = _load(transaction.outcome(number)[1])
        later = []
        if period_of is not None:
            if known.is_empty():
                _require_own_name(request, transaction)
            periods = map(period_of, range(max(known.height, 1), rows))
            later = [replace(request, period=period).pay(transaction) for period in periods]
    if request.name is None:
        return compute(0)
    if known.height < rows:
        start, fresh = known.height, compute(known.height)
        with request.ledger.transaction(write=True) as transaction:
            known = _load(transaction.outcome(number)[1])
            known = pl.concat([known, fresh.slice(known.height - start)], how="diagonal")
            transaction.settle(number, _dump(known))
            for each in later:
                transaction.settle(each, b"")  # Their rows are kept with the first period's.
    return known.head(rows)


def _require_own_name(request: Request, transaction: LedgerTransaction) -> None:
    """Started anew from tonight, a stream would publish old values at the cost of later periods."""
    if request.name is not None and (
        first := transaction.first_other_use(request.name, request.query)
    ):
        raise InvalidValue(
            f"The name {request.name!r} is taken for the {request.ledger.limits.period} of "
            f"{first}. To continue a running total, give budget.on() the day of its first value. "
            "To start another, choose a new name. Nothing was spent."
        )


def _settle(ledger: Ledger, number: int, fresh: bytes | None) -> bytes | None:
    with ledger.transaction(write=True) as transaction:
        state, stored = transaction.outcome(number)
        if state != "charged":
            return stored
        transaction.settle(number, fresh)
    return fresh


def _dump(frame: pl.DataFrame) -> bytes:
    """As Parquet, which holds the cells alone. Arrow buffers can hold cells that were dropped."""
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def _load(stored: bytes | None) -> pl.DataFrame:
    try:
        return pl.DataFrame() if stored is None else pl.read_parquet(stored)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InvalidValue(
            "The answer stored under this name is damaged. Release it under a new name."
        ) from error
