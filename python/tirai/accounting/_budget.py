"""A privacy budget that holds when each release is chosen after seeing the earlier ones."""

import copy
import datetime as dt
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tirai._base.errors import BudgetExceeded, InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.validate import Number, check_choice, check_positive, check_probability, listing
from tirai.accounting._answers import Request, Stored, answer_once, extend_once, look_up
from tirai.accounting._charge import BudgetLimits, Charge, Lifetime, lifetime
from tirai.accounting._ledger import FileLedger, Ledger, MemoryLedger
from tirai.accounting._steps import upward

# Each period is known by its first day.
PERIODS = ("day", "week", "month", "year")
_HISTORY = {
    "time": pl.Datetime("us", "UTC"),
    "period": pl.String(),
    "name": pl.String(),
    "epsilon": pl.Float64(),
    "delta": pl.Float64(),
    "state": pl.String(),
}


class Budget:
    """A total (epsilon, delta) that mechanisms charge before they release anything.

    - `composition`: "sum" adds epsilons and deltas as decimals, so ten charges of 0.1 fit in 1.0.
      "zcdp" adds each release's rho instead, which fits many more small releases and needs a delta.
    - `ledger`: an SQLite file to create, which processes can share. See `Budget.open`. Without
      one, the budget can be spent only in the process that made it.
    - `period`: "day", "week", "month" or "year". Each period then has this total. See `on`.

    A copy of a budget is the same budget.
    """

    _ledger: Ledger
    _start: dt.date | None = None

    def __init__(
        self,
        epsilon: Number,
        delta: Number = 0.0,
        *,
        composition: str = "sum",
        ledger: FilePath | None = None,
        period: str | None = None,
    ) -> None:
        limits = BudgetLimits(
            check_positive("epsilon", epsilon),
            check_probability("delta", delta),
            check_choice("composition", composition, ("sum", "zcdp")),
            None if period is None else check_choice("period", period, PERIODS),
        )
        if composition == "zcdp" and limits.delta == 0:
            raise InvalidValue("composition='zcdp' needs a delta above 0, such as 1e-9.")
        self._ledger = MemoryLedger(limits) if ledger is None else FileLedger.create(ledger, limits)

    @classmethod
    def open(cls, ledger: FilePath) -> "Budget":
        """The budget in a ledger that exists, with the limits that it was created with."""
        budget = cls.__new__(cls)
        budget._ledger = FileLedger(ledger)
        return budget

    def on(self, day: dt.date | str) -> "Budget":
        """The budget of the period that holds `day`. Weeks start on Monday."""
        if self.period is None:
            raise InvalidValue("This budget has no periods. Make one with period='day', say.")
        budget = copy.copy(self)
        budget._start = first_day(self.period, as_date(day))
        return budget

    @property
    def epsilon(self) -> float:
        return float(self._ledger.limits.epsilon)

    @property
    def delta(self) -> float:
        return float(self._ledger.limits.delta)

    @property
    def composition(self) -> str:
        return self._ledger.limits.composition

    @property
    def period(self) -> str | None:
        return self._ledger.limits.period

    @property
    def unit(self) -> str | None:
        """What is protected, "row" or "person", once a release on a table has fixed it."""
        with self._ledger.transaction(write=False) as transaction:
            return transaction.scope()[0]

    @property
    def spent(self) -> float:
        """The epsilon of all releases so far. Before `on`, that of the period that spent most."""
        return upward(self._spent())

    @property
    def remaining(self) -> float:
        """`epsilon` less `spent`, rounded down, so that on a "sum" budget it can all be spent."""
        return max(0.0, -upward(self._spent() - self._ledger.limits.epsilon))

    def lifetime(self, delta: Number | None = None) -> Lifetime:
        """The loss of someone who is in every period. A `delta` gives a smaller epsilon."""
        with self._ledger.transaction(write=False) as transaction:
            totals = transaction.totals()
        return lifetime(self._ledger.limits, totals.values(), delta)

    def history(self) -> pl.DataFrame:
        """Every charge, oldest first: time, period, name, epsilon, delta and state."""
        with self._ledger.transaction(write=False) as transaction:
            entries = transaction.entries()
        rows = [
            (time, period or None, name, float(cost.epsilon), float(cost.delta), state)
            for _, time, period, name, _, cost, state in entries
            if self._start is None or period == str(self._start)
        ]
        history = pl.DataFrame(rows, _HISTORY, orient="row")
        return history.with_columns(pl.col("period").str.to_date("%Y-%m-%d"))

    def _spent(self) -> Fraction:
        with self._ledger.transaction(write=False) as transaction:
            totals = (
                [transaction.total(str(self._start))]
                if self._start
                else transaction.totals().values()
            )
        return self._ledger.limits.most_spent(totals)

    def __repr__(self) -> str:
        limits = f"epsilon={self.epsilon}, delta={self.delta}, composition={self.composition!r}"
        if self.period:
            limits += f", period={self.period!r}"
        if self._ledger.path:
            limits += f", ledger={str(self._ledger.path)!r}"
        when = f" from {self._start}" if self._start else " at most" if self.period else ""
        return f"Budget({limits}; spent {self.spent:g}{when})"


def check_budget(budget: object) -> Budget | None:
    if budget is not None and not isinstance(budget, Budget):
        raise InvalidType(f"budget must be a tirai.Budget, not {type(budget).__name__}.")
    return budget


def ledger_path(budget: Budget | None) -> Path | None:
    return None if (payer := check_budget(budget)) is None else payer._ledger.path


def period_ends(budget: Budget) -> tuple[dt.date, dt.date] | None:
    """The first day of `budget.on(day)` and the first day after it. `None` without periods."""
    if budget.period is None:
        return None
    if budget._start is None:
        raise InvalidValue(
            f"This budget has a total for each {budget.period}. Say which, with budget.on(day)."
        )
    return budget._start, first_day(budget.period, budget._start, 1)


def for_day(budget: Budget, day: dt.date) -> Budget:
    """The budget of `day`, unless this one has no periods or is for one period already."""
    return budget.on(day) if budget.period and budget._start is None else budget


class PlannedCharge(NamedTuple):
    """What a mechanism will pass to `spend` or `answer`."""

    charge: Charge
    unit: str | None
    time: str | None = None
    name: str | None = None
    query: str = ""


class _RollBack(Exception):
    pass


def require_affordable(budget: Budget, planned: Mapping[str, PlannedCharge]) -> dict[str, Charge]:
    """Raises what paying for all of `planned`, in turn, would raise. Nothing is spent.

    An error names the first label that cannot be paid for. Gives each label's charge, which for a
    name that the budget holds already is the one that it was paid with.
    """
    charges: dict[str, Charge] = {}
    with suppress(_RollBack), budget._ledger.transaction(write=True) as transaction:
        for label, each in planned.items():
            request = _request(budget, *each)
            try:
                request.pay(transaction)
            except BudgetExceeded as error:
                after = f" after {listing(charges)}" if charges else ""
                raise BudgetExceeded(
                    f"The budget cannot pay for {label!r}{after}. {error}"
                ) from None
            held = transaction.named(request.period, each.name) if each.name else None
            charges[label] = held.charge if held else each.charge
        raise _RollBack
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
    if budget is not None and (payer := check_budget(budget)) is not None:
        request = _request(payer, charge, unit, time, None, "")
        with request.ledger.transaction(write=True) as transaction:
            request.pay(transaction)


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
    return answer_once(_request(_keeper(budget), charge, unit, time, name, query), compute)


def stored(budget: Budget, name: str) -> Stored | None:
    """The answer that `budget` holds under `name`, if any. It is released, so this is free."""
    days = period_ends(budget)
    return look_up(budget._ledger, str(days[0]) if days else "", name)


def extend(
    budget: Budget | None,
    charge: Charge,
    rows: int,
    compute: Callable[[int], pl.DataFrame],
    *,
    name: str | None,
    query: str,
) -> pl.DataFrame:
    """As `answer`, for one that gains rows over time. `compute(start)` gives the new ones.

    `charge` covers all rows to come. On `budget.on(day)`, row i is of the i-th period from that
    one, and each period pays `charge` as its row is reached.
    """
    if budget is None and name is None:
        return compute(0)
    payer = _keeper(budget)
    period, start = payer.period, payer._start
    if period is None or start is None:
        request = _request(payer, charge, None, None, name, query)
        return extend_once(request, None, rows, compute)
    shared = replace(charge, shared=charge.epsilon)
    request = _request(payer, shared, None, None, name, f"{query} from {start}")
    return extend_once(request, lambda row: str(first_day(period, start, row)), rows, compute)


def _keeper(budget: Budget | None) -> Budget:
    if (payer := check_budget(budget)) is None:
        raise InvalidValue("name= needs a budget=, which is where the answer is kept.")
    return payer


def _request(
    budget: Budget, charge: Charge, unit: str | None, time: str | None, name: str | None, query: str
) -> Request:
    days = period_ends(budget)
    if days and unit and time is None:
        raise InvalidValue(
            f"This budget is for one {budget.period}, and this release does not keep to that "
            f"{budget.period}'s rows. Use tirai.private with time=, or a budget without period=. "
            "Nothing was spent."
        )
    return Request(budget._ledger, str(days[0]) if days else "", charge, unit, time, name, query)


def as_date(day: object) -> dt.date:
    if isinstance(day, str):
        try:
            return dt.date.fromisoformat(day)
        except ValueError:
            raise InvalidValue(f"{day!r} is not a date. Write it as 2026-01-31.") from None
    if not isinstance(day, dt.date):
        raise InvalidType(f"day must be a date, not {type(day).__name__}.")
    return dt.date(day.year, day.month, day.day)


def first_day(period: str, day: dt.date, later: int = 0) -> dt.date:
    """The start of the period that holds `day`, or of the one that many periods later."""
    try:
        if period == "day":
            return day + dt.timedelta(later)
        if period == "week":
            return day + dt.timedelta(7 * later - day.weekday())
        if period == "month":
            years, month = divmod(day.month - 1 + later, 12)
            return dt.date(day.year + years, month + 1, 1)
        return dt.date(day.year + later, 1, 1)
    except (OverflowError, ValueError):
        raise InvalidValue("A period must end before the year 9999 does.") from None
