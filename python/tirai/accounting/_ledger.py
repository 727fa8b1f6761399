"""Where charges are kept: SQLite tables, in a file that processes share or in one's memory."""

import datetime as dt
import os
import secrets
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from tirai._base.atomic import sync
from tirai._base.errors import FileError, InvalidType, InvalidValue, TiraiError
from tirai._base.files import FilePath, require_outside_release
from tirai.accounting._charge import NOTHING, BudgetLimits, Charge

_APPLICATION_ID = int.from_bytes(b"tira")
_VERSION = 1
_PATIENCE = 60  # seconds to wait for another writer
_DAMAGE = (ArithmeticError, AttributeError, TypeError, ValueError)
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
        self._run, self.roll_back = connection.execute, connection.rollback

    def start(self, limits: BudgetLimits) -> None:
        self._run(f"PRAGMA application_id = {_APPLICATION_ID}")
        self._run(f"PRAGMA user_version = {_VERSION}")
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

    def named(self, period: str, name: str) -> Entry | None:
        """The charge that holds this name. One whose release failed has given it up."""
        found = self.entries("WHERE period = ? AND name = ? AND state != 'failed'", period, name)
        return found[0] if found else None

    def first_other_use(self, name: str, query: str) -> str | None:
        """The first period in which another query holds this name."""
        [(period,)] = self._run(
            "SELECT min(period) FROM charges WHERE name = ? AND query != ? AND state != 'failed'",
            (name, query),
        )
        return None if period is None else str(period)

    def entries(self, clause: str = "ORDER BY number", *values: str) -> list[Entry]:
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


class FileLedger:
    """Each transaction opens the file anew, so threads, forks and pickles share nothing else."""

    def __init__(self, path: FilePath) -> None:
        self.path = _absolute(path)
        with self._connected("BEGIN") as transaction:
            self._identity, self.limits = transaction.limits()

    @classmethod
    def create(cls, path: FilePath, limits: BudgetLimits) -> "FileLedger":
        target = _absolute(path)
        if os.path.lexists(target) or os.path.lexists(f"{target}-journal"):
            raise FileError(
                f"The ledger {target} exists, or its journal does. To spend what is left of it, "
                "use tirai.Budget.open."
            )
        require_outside_release(target, "ledger")
        # A hard link makes the file appear whole, unless the name has been taken meanwhile.
        draft = target.parent / f".tirai-{secrets.token_hex(8)}"
        try:
            with ExitStack() as cleanup:
                draft.touch()
                cleanup.callback(draft.unlink)
                with _transaction(draft, "BEGIN IMMEDIATE") as transaction:
                    transaction.start(limits)
                target.hardlink_to(draft)
            sync(target.parent)
        except OSError as error:
            reason = error.strerror or error
            raise FileError(f"Cannot create the ledger {target}: {reason}.") from error
        return cls(target)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[LedgerTransaction]:
        """A writer excludes all others from its first read, and is on disk when the block ends."""
        with self._connected("BEGIN IMMEDIATE" if write else "BEGIN") as transaction:
            if transaction.limits()[0] != self._identity:
                raise FileError(
                    f"{self.path} is no longer the ledger that this budget was opened on. Put "
                    "that ledger back, or open this one with tirai.Budget.open."
                )
            yield transaction

    @contextmanager
    def _connected(self, begin: str) -> Iterator[LedgerTransaction]:
        if not os.path.lexists(self.path):
            raise FileError(
                f"There is no ledger at {self.path}. Check the path. Only for a new budget, "
                "create it with `tirai budget LEDGER --create --epsilon 10` or "
                "tirai.Budget(epsilon, ledger=...)."
            )
        with _transaction(self.path, begin) as transaction:
            application, version = transaction.format()
            if application != _APPLICATION_ID:
                raise _damaged(self.path)
            if version != _VERSION:
                raise InvalidValue(
                    f"{self.path} has format version {version}, and this tirai reads {_VERSION}. "
                    "Upgrade tirai."
                )
            yield transaction


class MemoryLedger:
    """A copy is the same ledger. In another process it can be read, and not written."""

    path = None

    def __init__(self, limits: BudgetLimits) -> None:
        self.limits = limits
        self._process: int | None = os.getpid()
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        with self.transaction(write=True) as transaction:
            transaction.start(limits)
            self._identity = transaction.limits()[0]
        _LIVE[self._identity] = self

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[LedgerTransaction]:
        # Checked before the lock is taken, as a fork may have copied it while it was held.
        if self._process != os.getpid():
            if write:
                raise TiraiError(
                    "This budget cannot be spent here: it lives in the memory of another process, "
                    "or no longer exists. Give it a ledger=, which processes can share. Nothing "
                    "was spent."
                )
            yield LedgerTransaction(self._connection)
            return
        with self._lock, self._connection:
            self._connection.execute("BEGIN")
            yield LedgerTransaction(self._connection)

    def __reduce__(self) -> tuple[object, ...]:
        with self.transaction(write=False) as transaction:
            return _find, (self._identity, self.limits, transaction.totals())


Ledger = FileLedger | MemoryLedger
_LIVE: "weakref.WeakValueDictionary[str, MemoryLedger]" = weakref.WeakValueDictionary()


def _find(identity: str, limits: BudgetLimits, totals: dict[str, Charge]) -> MemoryLedger:
    """The ledger that was copied or pickled, or else a record of its totals."""
    ledger = _LIVE.get(identity)
    if ledger is None:
        ledger = MemoryLedger(limits)
        with ledger.transaction(write=True) as transaction:
            for period, total in totals.items():
                transaction.set_total(period, total)
        # Sent back to where the original lives, the record is the original again.
        del _LIVE[ledger._identity]
        ledger._identity, ledger._process = identity, None
    return ledger


@contextmanager
def _transaction(path: Path, begin: str) -> Iterator[LedgerTransaction]:
    try:
        # mode=rw never creates a file.
        connection = sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=_PATIENCE, uri=True)
        with closing(connection), connection:
            # A commit is the journal's deletion, and only EXTRA waits for that to reach the disk.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute(begin)
            yield LedgerTransaction(connection)
    except TiraiError:
        raise
    except sqlite3.OperationalError as error:
        raise FileError(f"Cannot use the ledger {path}: {error}. Nothing was released.") from error
    except (sqlite3.Error, *_DAMAGE) as error:
        raise _damaged(path) from error


def _damaged(path: Path) -> InvalidValue:
    return InvalidValue(f"{path} is not a tirai ledger, or it is damaged. Check the path.")


def _absolute(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InvalidType(f"ledger must be a path, not {type(path).__name__}.")
    if str(path) in ("", ":memory:") or "\0" in str(path):
        raise InvalidValue(f"ledger must name a file, not {path!r}. For memory, leave it out.")
    return Path(path).absolute()
