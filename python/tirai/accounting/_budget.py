"""A privacy budget that holds when each release is chosen after seeing the earlier ones."""

import copy
import datetime as dt
from fractions import Fraction
from pathlib import Path

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.validate import Number, check_choice, check_positive, check_probability
from tirai.accounting._charge import BudgetLimits, Lifetime, lifetime
from tirai.accounting._ledger import FileLedger, Ledger, MemoryLedger
from tirai.accounting._steps import upward

# Each period is known by its first day.
PERIODS = ("day", "week", "month", "year")
_MOST_PERIODS = 3660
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

    A budget holds even if each release is chosen after seeing the earlier ones. A copy of it is the
    same budget.

    Args:
        epsilon: The total epsilon.
        delta: The total delta.
        composition: "sum" adds epsilons and deltas as decimals, so ten charges of 0.1 fit in 1.0.
            "zcdp" adds each release's rho instead, which fits many more small releases and needs a
            delta.
        ledger: An SQLite file to create, which processes can share. See `Budget.open`. Without one,
            the budget can be spent only in the process that made it.
        period: "day", "week", "month" or "year". Each period then has this total. See `on`.

    Raises:
        InvalidValue: An amount is out of range, or the ledger would lie in a released folder.
        FileError: The ledger exists already, or cannot be created.

    Examples:
        >>> budget = tirai.Budget(epsilon=1)
        >>> noisy = tirai.noise.laplace(120, epsilon=0.3, sensitivity=1, budget=budget)
        >>> budget.spent, budget.remaining
        (0.3, 0.7)
    """

    _ledger: Ledger
    # The first days of the periods that `on` chose.
    _periods: tuple[dt.date, ...] = ()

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
        """The budget in a ledger that exists, with the limits that it was created with.

        Args:
            ledger: The path of the ledger.

        Returns:
            A budget that charges that ledger.

        Raises:
            FileError: The ledger is missing or cannot be read.
        """
        budget = cls.__new__(cls)
        budget._ledger = FileLedger(ledger)
        return budget

    def on(self, day: dt.date | str, through: dt.date | str | None = None) -> "Budget":
        """The budget of the period that holds `day`, or of several periods. Weeks start on Monday.

        Args:
            day: A date, or text such as "2026-01-31".
            through: A day of the last period. A release then reads all periods up to that one, and
                each of them pays its whole cost.

        Returns:
            A budget that shares this one's ledger, and charges those periods.

        Raises:
            InvalidValue: The budget has no periods, a day is no date, or the periods are none
                or more than 3,660.
        """
        if self.period is None:
            raise InvalidValue("This budget has no periods. Make one with period='day', say.")
        first, last = _as_date(day), _as_date(day if through is None else through)
        periods = [first_day(self.period, first)]
        while periods[-1] < first_day(self.period, last) and len(periods) <= _MOST_PERIODS:
            periods.append(first_day(self.period, periods[-1], 1))
        if last < first or len(periods) > _MOST_PERIODS:
            raise InvalidValue(
                f"The last day must not be before the first, nor over {_MOST_PERIODS:,} periods on."
            )
        budget = copy.copy(self)
        budget._periods = tuple(periods)
        return budget

    @property
    def epsilon(self) -> float:
        """The total epsilon, or that of each period."""
        return float(self._ledger.limits.epsilon)

    @property
    def delta(self) -> float:
        """The total delta, or that of each period."""
        return float(self._ledger.limits.delta)

    @property
    def composition(self) -> str:
        """How the charges add up: "sum" or "zcdp"."""
        return self._ledger.limits.composition

    @property
    def period(self) -> str | None:
        """The length of a period, such as "day", or `None` for a single total."""
        return self._ledger.limits.period

    @property
    def unit(self) -> str | None:
        """What is protected, "row" or "person", once a release on a table has fixed it."""
        with self._ledger.transaction(write=False) as transaction:
            return transaction.scope()[0]

    @property
    def spent(self) -> float:
        """The epsilon of all releases so far. Of several periods, it is the greatest."""
        return upward(self._spent())

    @property
    def remaining(self) -> float:
        """`epsilon` less `spent`, rounded down, so that on a "sum" budget it can all be spent."""
        return max(0.0, -upward(self._spent() - self._ledger.limits.epsilon))

    def lifetime(self, delta: Number | None = None) -> Lifetime:
        """The loss of someone who is in every period. A `delta` gives a smaller epsilon.

        Args:
            delta: The delta at which to state the loss. Choose it before you look at the result.

        Returns:
            The `epsilon` and `delta` of all periods together, and the number of `periods`.
        """
        with self._ledger.transaction(write=False) as transaction:
            totals = transaction.totals()
        return lifetime(self._ledger.limits, totals.values(), delta)

    def history(self) -> pl.DataFrame:
        """Every charge, oldest first: time, period, name, epsilon, delta and state."""
        with self._ledger.transaction(write=False) as transaction:
            entries = transaction.entries()
        chosen = set(map(str, self._periods))
        rows = [
            (time, period or None, name, float(cost.epsilon), float(cost.delta), state)
            for _, time, period, name, _, cost, state in entries
            if not chosen or period in chosen
        ]
        history = pl.DataFrame(rows, _HISTORY, orient="row")
        return history.with_columns(pl.col("period").str.to_date("%Y-%m-%d"))

    def _spent(self) -> Fraction:
        with self._ledger.transaction(write=False) as transaction:
            own = [transaction.total(str(period)) for period in self._periods]
            return self._ledger.limits.most_spent(own or transaction.totals().values())

    def __repr__(self) -> str:
        limits = f"epsilon={self.epsilon}, delta={self.delta}, composition={self.composition!r}"
        if self.period:
            limits += f", period={self.period!r}"
        if self._ledger.path:
            limits += f", ledger={str(self._ledger.path)!r}"
        at_most = " at most" if self.period and len(self._periods) != 1 else ""
        when = f"{at_most} from {self._periods[0]}" if self._periods else at_most
        return f"Budget({limits}; spent {self.spent:g}{when})"


def check_budget(budget: object) -> Budget | None:
    if budget is not None and not isinstance(budget, Budget):
        raise InvalidType(f"budget must be a tirai.Budget, not {type(budget).__name__}.")
    return budget


def ledger_path(budget: Budget | None) -> Path | None:
    return None if (payer := check_budget(budget)) is None else payer._ledger.path


def period_ends(budget: Budget) -> tuple[dt.date, dt.date] | None:
    """The first day of `budget.on(...)` and the first day after it. `None` without periods."""
    if budget.period is None:
        return None
    if not budget._periods:
        raise InvalidValue(
            f"This budget has a total for each {budget.period}. Say which, with budget.on(day)."
        )
    return budget._periods[0], first_day(budget.period, budget._periods[-1], 1)


def count_periods(budget: Budget) -> int:
    """How many periods `on` chose."""
    return len(budget._periods)


def for_day(budget: Budget, day: dt.date) -> Budget:
    """The budget of `day`, unless this one has no periods or is for one period already."""
    return budget.on(day) if budget.period and not budget._periods else budget


def _as_date(day: object) -> dt.date:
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
