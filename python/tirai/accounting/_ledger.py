"""Where charges are kept: an SQLite file that processes share, or one process's memory."""

import os
import secrets
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tirai._base.errors import FileError, InvalidType, InvalidValue, TiraiError
from tirai._base.files import FilePath
from tirai.accounting._charge import BudgetLimits, Charge
from tirai.accounting._transaction import APPLICATION_ID, VERSION, LedgerTransaction

_PATIENCE = 60  # seconds to wait for another writer
_DAMAGE = (ArithmeticError, AttributeError, TypeError, ValueError)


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
        with _creating(target) as draft, _transaction(draft, "BEGIN IMMEDIATE") as transaction:
            transaction.start(limits)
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
            if application != APPLICATION_ID:
                raise _damaged(self.path)
            if version != VERSION:
                raise InvalidValue(
                    f"{self.path} has format version {version}, and this tirai reads {VERSION}. "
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


@contextmanager
def _creating(target: Path) -> Iterator[Path]:
    """Gives a file to write, which then appears whole as `target`, unless that name is taken."""
    draft = target.parent / f".tirai-{secrets.token_hex(8)}"
    try:
        draft.touch()
        try:
            yield draft
            target.hardlink_to(draft)
        finally:
            draft.unlink()
        if os.name == "posix":
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        raise FileError(f"Cannot create the ledger {target}: {error.strerror or error}.") from error


def _damaged(path: Path) -> InvalidValue:
    return InvalidValue(f"{path} is not a tirai ledger, or it is damaged. Check the path.")


def _absolute(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InvalidType(f"ledger must be a path, not {type(path).__name__}.")
    if str(path) in ("", ":memory:") or "\0" in str(path):
        raise InvalidValue(f"ledger must name a file, not {path!r}. For memory, leave it out.")
    return Path(path).absolute()
