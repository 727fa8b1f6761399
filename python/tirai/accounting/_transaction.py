"""The tables of a ledger, and what one transaction can do with them."""

import datetime as dt
import secrets
import sqlite3
from fractions import Fraction
from typing import NamedTuple

from tirai._base.errors import InvalidValue
from tirai.accounting._charge import NOTHING, BudgetLimits, Charge

APPLICATION_ID = int.from_bytes(b"tira")
VERSION = 1
# Amounts are exact fractions as text. `period` is a first day, or '' where there are no periods.
_TABLES = (
    "budget (identity TEXT, epsilon TEXT, delta TEXT, composition TEXT, period TEXT, "
    "unit TEXT, time_column TEXT)",
    "totals (period TEXT PRIMARY KEY, charge TEXT)",
    "charges (number INTEGER PRIMARY KEY, time TEXT, period TEXT, name TEXT, query TEXT, "
    "charge TEXT, state TEXT, answer BLOB)",
)


class Entry(NamedTuple):
    """A charge. `state` is "charged", then for a named release "answered" or "failed"."""

    number: int
    time: dt.datetime
    period: str
    name: str | None
    query: str
    charge: Charge
    state: str


class LedgerTransaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def start(self, limits: BudgetLimits) -> None:
        self._run(f"PRAGMA application_id = {APPLICATION_ID}")
        self._run(f"PRAGMA user_version = {VERSION}")
        for table in _TABLES:
            self._run(f"CREATE TABLE {table}")
        self._run("CREATE INDEX names ON charges (period, name) WHERE name IS NOT NULL")
        amounts = (str(limits.epsilon), str(limits.delta))
        self._run(
            "INSERT INTO budget VALUES (?, ?, ?, ?, ?, NULL, NULL)",
            (secrets.token_hex(16), *amounts, limits.composition, limits.period),
        )

    def format(self) -> tuple[int, int]:
        marks = self._run("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        return marks[0], marks[1]

    def limits(self) -> tuple[str, BudgetLimits]:
        """A random identity, which tells this ledger from a later one at its path, and limits."""
        [(identity, epsilon, delta, *rest)] = self._run(
            "SELECT identity, epsilon, delta, composition, period FROM budget"
        )
        return identity, BudgetLimits(Fraction(epsilon), Fraction(delta), *rest)

    def scope(self) -> tuple[str | None, str | None]:
        """The unit and the time column, once a charge has fixed them."""
        [(unit, time)] = self._run("SELECT unit, time_column FROM budget")
        return unit, time

    def fix_scope(self, unit: str | None, time: str | None) -> None:
        fixed_unit, fixed_time = self.scope()
        if unit and fixed_unit and unit != fixed_unit:
            raise InvalidValue(
                f"This budget protects each {fixed_unit}, and this release each {unit}. Give "
                "all releases on a budget the same person=. Nothing was spent."
            )
        if time is not None and fixed_time is not None and time != fixed_time:
            raise InvalidValue(
                f"This budget puts rows in periods by {fixed_time!r}, and this release by "
                f"{time!r}, so one row could count in two periods. Give all releases on a budget "
                "the same time=. Nothing was spent."
            )
        self._run(
            "UPDATE budget SET unit = coalesce(unit, ?), time_column = coalesce(time_column, ?)",
            (unit, time),
        )

    def total(self, period: str) -> Charge:
        found = self._run("SELECT charge FROM totals WHERE period = ?", (period,)).fetchone()
        return _load(found[0]) if found else NOTHING

    def totals(self) -> dict[str, Charge]:
        rows = self._run("SELECT period, charge FROM totals ORDER BY period")
        return {period: _load(charge) for period, charge in rows}

    def set_total(self, period: str, total: Charge) -> None:
        self._run("INSERT OR REPLACE INTO totals VALUES (?, ?)", (period, _dump(total)))

    def add(self, period: str, name: str | None, query: str, charge: Charge) -> int:
        now = dt.datetime.now(dt.UTC).isoformat()
        [(number,)] = self._run("SELECT coalesce(max(number), 0) + 1 FROM charges")
        self._run(
            "INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, 'charged', NULL)",
            (number, now, period, name, query, _dump(charge + NOTHING)),
        )
        return int(number)

    def entries(self) -> list[Entry]:
        return self._entries("ORDER BY number")

    def named(self, period: str, name: str) -> Entry | None:
        """The charge that holds this name. One whose release failed has given it up."""
        found = self._entries("WHERE period = ? AND name = ? AND state != 'failed'", period, name)
        return found[0] if found else None

    def first_other_use(self, name: str, query: str) -> str | None:
        """The first period in which another query holds this name."""
        [(period,)] = self._run(
            "SELECT min(period) FROM charges WHERE name = ? AND query != ? AND state != 'failed'",
            (name, query),
        )
        return None if period is None else str(period)

    def _entries(self, clause: str, *values: str) -> list[Entry]:
        rows = self._run(
            f"SELECT number, time, period, name, query, charge, state FROM charges {clause}", values
        )
        return [
            Entry(number, dt.datetime.fromisoformat(time), period, name, query, _load(cost), state)
            for number, time, period, name, query, cost, state in rows
        ]

    def outcome(self, number: int) -> tuple[str, bytes | None]:
        [(state, answer)] = self._run(
            "SELECT state, answer FROM charges WHERE number = ?", (number,)
        )
        return state, answer

    def settle(self, number: int, answer: bytes | None) -> None:
        self._run(
            "UPDATE charges SET state = ?, answer = ? WHERE number = ?",
            ("failed" if answer is None else "answered", answer, number),
        )


def _dump(charge: Charge) -> str:
    return " ".join(map(str, charge))


def _load(text: str) -> Charge:
    return Charge(*map(Fraction, text.split()))
