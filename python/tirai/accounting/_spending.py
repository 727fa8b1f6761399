"""How mechanisms and releases charge a budget, and the answers that it stores under a name."""

import datetime as dt
import io
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from tirai._base.errors import BudgetExceeded, InvalidType, InvalidValue
from tirai._base.redaction import redact_errors
from tirai._base.validate import listing
from tirai.accounting._budget import Budget, check_budget, first_day, period_ends
from tirai.accounting._charge import NOTHING, Charge
from tirai.accounting._ledger import LedgerTransaction


class PlannedCharge(NamedTuple):
    """What a mechanism will pass to `spend` or `answer`."""

    charge: Charge
    unit: str | None
    time: str | None = None
    name: str | None = None
    query: str = ""


class Stored(NamedTuple):
    """An answer in a ledger, and when it was paid for."""

    answer: pl.DataFrame
    charged: dt.datetime


def require_affordable(budget: Budget, planned: Mapping[str, PlannedCharge]) -> dict[str, Charge]:
    """Raises what paying for all of `planned`, in turn, would raise. Nothing is spent.

    An error names the first label that cannot be paid for. Gives each label's charge, which for a
    name that the budget holds already is the one that it was paid with.
    """
    charges: dict[str, Charge] = {}
    with budget._ledger.transaction(write=True) as transaction:
        for label, each in planned.items():
            try:
                _pay(budget, transaction, each)
            except BudgetExceeded as error:
                after = f" after {listing(charges)}" if charges else ""
                raise BudgetExceeded(
                    f"The budget cannot pay for {label!r}{after}. {error}"
                ) from None
            held = transaction.named(_period(budget), each.name) if each.name else None
            charges[label] = held.charge if held else each.charge
        transaction.roll_back()
    return charges


def spend(
    budget: Budget | None, charge: Charge, unit: str | None = None, *, time: str | None = None
) -> None:
    """Charges `budget` durably, if there is one, or raises and leaves it as it was.

    `unit` is "row" or "person". It is `None` where the caller says what neighbours are, through a
    sensitivity, and so also answers for the period.

    A period's budget refuses a release with a unit unless it gives `time`: the column, with its
    time zone if it has one, by which it kept only the rows within `period_ends(budget)` before
    anything else. The first charge fixes both `unit` and `time`.
    """
    if budget is not None:
        with _payer(budget)._ledger.transaction(write=True) as transaction:
            _pay(budget, transaction, PlannedCharge(charge, unit, time))


def answer(
    budget: Budget | None,
    charge: Charge,
    unit: str | None,
    compute: Callable[[], pl.DataFrame],
    *,
    name: str | None = None,
    query: str = "",
    time: str | None = None,
) -> pl.DataFrame:
    """Charges as `spend` does, then gives what `compute` releases.

    With a `name`, which is a period's own, the answer is stored before it is returned, and a retry
    gets it free, without `compute`. `query` must then spell all that defines the release except
    the private rows, alike in every process: another text under the same name is an error.

    After a kill, a retry computes under the charge already made. Of processes that race, all get
    the first answer stored. So `compute` must show nothing itself: warn from what this returns.
    If it raises, the charge stays and a retry pays again.
    """
    if name is None:
        spend(budget, charge, unit, time=time)
        return compute()
    payer, held = _payer(budget), None
    while held is None:
        with payer._ledger.transaction(write=True) as transaction:
            number = _pay(payer, transaction, PlannedCharge(charge, unit, time, name, query))
            held = transaction.outcome(number)[1]
        if held is None:
            try:
                fresh = _dump(compute())
            except Exception:
                # An error is an outcome too. Trying again for free would select among draws.
                if (held := _settle(payer, number, None)) is None:
                    raise
            else:
                held = _settle(payer, number, fresh)
    return _load(held)


def stored(budget: Budget, name: str) -> Stored | None:
    """The answer that `budget` holds under `name`, if any. It is released, so this is free."""
    with budget._ledger.transaction(write=False) as transaction:
        entry = transaction.named(_period(budget), name)
        held = entry and transaction.outcome(entry.number)[1]
    return Stored(_load(held), entry.time) if entry and held else None


def extend(
    budget: Budget | None,
    charge: Charge,
    rows: int,
    compute: Callable[[int], pl.DataFrame],
    *,
    name: str | None,
    query: str,
) -> pl.DataFrame:
    """As `answer`, for one that grows to `rows` rows. `compute(start)` gives the new ones.

    `charge` covers all rows to come. On `budget.on(day)`, row i is of the i-th period from that
    one, and each period pays `charge` as its row is reached. A stored row is never replaced.
    """
    if budget is None and name is None:
        return compute(0)
    payer, later = _payer(budget), []
    if len(payer._periods) > 1:
        raise InvalidValue("A running total takes budget.on(day), with the day of its first value.")
    if first := next(iter(payer._periods), None):
        charge, query = replace(charge, shared=charge.epsilon), f"{query} from {first}"
    planned = PlannedCharge(charge, None, None, name, query)
    with payer._ledger.transaction(write=True) as transaction:
        number = _pay(payer, transaction, planned)
        known = _load(transaction.outcome(number)[1])
        if payer.period and first:
            # Started anew tonight, a stream would publish old values at the cost of later periods.
            if name and known.is_empty() and (taken := transaction.first_other_use(name, query)):
                raise InvalidValue(
                    f"The name {name!r} is taken for the {payer.period} of {taken}. To continue a "
                    "running total, give budget.on() the day of its first value. To start another, "
                    "choose a new name. Nothing was spent."
                )
            days = (first_day(payer.period, first, row) for row in range(known.height or 1, rows))
            later = [_pay(payer.on(day), transaction, planned) for day in days]
    if name is None:
        return compute(0)
    if known.height < rows:
        start, fresh = known.height, compute(known.height)
        with payer._ledger.transaction(write=True) as transaction:
            known = _load(transaction.outcome(number)[1])
            known = pl.concat([known, fresh.slice(known.height - start)], how="diagonal")
            transaction.settle(number, _dump(known))
            for each in later:
                transaction.settle(each, b"")  # Their rows are kept with the first period's.
    return known.head(rows)


def _payer(budget: Budget | None) -> Budget:
    if (payer := check_budget(budget)) is None:
        raise InvalidValue("name= needs a budget=, which is where the answer is kept.")
    return payer


def _period(budget: Budget) -> str:
    """The period that holds a release's name and answer. Of several, that is the last."""
    return str(budget._periods[-1]) if period_ends(budget) else ""


def _pay(budget: Budget, transaction: LedgerTransaction, planned: PlannedCharge) -> int:
    """Charges the release, unless its name has paid already. Gives the charge's number."""
    (charge, unit, time, name, query), period = planned, _period(budget)
    if period and unit and time is None:
        raise InvalidValue(
            f"This budget is for one {budget.period}, and this release does not keep to that "
            f"{budget.period}'s rows. Use tirai.private with time=, or a budget without period=. "
            "Nothing was spent."
        )
    if not isinstance(name, str | None):
        raise InvalidType(f"name must be a string, not {type(name).__name__}.")
    if name is not None and not (0 < len(name) <= 200 and name.isprintable()):
        raise InvalidValue("name must be 1 to 200 printable characters.")
    transaction.fix_scope(unit, time)
    earlier = list(map(str, budget._periods[:-1]))
    query += f" from {earlier[0]}" if earlier and name else ""

    def where(first_day: str) -> str:
        return f" for the {budget.period} of {first_day}" if first_day else ""

    if name and (entry := transaction.named(period, name)):
        cost, paid = charge + NOTHING, entry.charge  # Rounded as the ledger rounds.
        if (entry.query, paid.epsilon, paid.delta) != (query, cost.epsilon, cost.delta):
            raise InvalidValue(
                f"The name {name!r} is taken{where(period)} by another query, or by this one with "
                "other public tables, keys, epsilon or delta. Choose a new name. Nothing was spent."
            )
        if entry.state == "answered" or paid == cost:
            return entry.number
        transaction.settle(entry.number, None)  # It paid for noise that was calibrated otherwise.
    for each in (*earlier, period):
        charged = transaction.total(each)
        budget._ledger.limits.require_room(charged, charge, where(each))
        transaction.set_total(each, charged + charge)
    for each in earlier:
        transaction.add(each, None, query, charge)
    return transaction.add(period, name, query, charge)


def _settle(budget: Budget, number: int, fresh: bytes | None) -> bytes | None:
    """Each charge has one outcome that anyone sees: the first to be stored."""
    with budget._ledger.transaction(write=True) as transaction:
        state, held = transaction.outcome(number)
        if state != "charged":
            return held
        transaction.settle(number, fresh)
    return fresh


def _dump(frame: pl.DataFrame) -> bytes:
    """As Parquet, which holds the cells alone. Arrow buffers can hold cells that were dropped."""
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def _load(held: bytes | None) -> pl.DataFrame:
    damaged = "The answer stored under this name is damaged. Release it under a new name."
    with redact_errors(damaged, also=(OSError,)):
        return pl.DataFrame() if held is None else pl.read_parquet(held)
