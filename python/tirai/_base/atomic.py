"""Files and folders that are written out of sight, and then appear together or not at all.

When a signal stops the process, unfinished files are removed and a last step is finished. Python
handles signals only in the main thread, so that holds for no other.
"""

import errno
import os
import shutil
import signal
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from tirai._base.errors import FileError

FilePath = str | os.PathLike[str]
_HIDDEN = ".tirai-"
# Those that end a process by default and can be caught, apart from the faults of a crash.
_NAMES = "INT TERM HUP QUIT BREAK ALRM USR1 USR2 PIPE XCPU XFSZ VTALRM PROF POLL PWR STKFLT ABRT"
_STOPPING = [
    *(getattr(signal, name) for each in _NAMES.split() if hasattr(signal, name := f"SIG{each}")),
    *range(getattr(signal, "SIGRTMIN", 0), getattr(signal, "SIGRTMAX", -1) + 1),
]

_Handler = Callable[[int, FrameType | None], object]
_clean_ups: list[Callable[[], object]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_clean_ups.clear)


@dataclass(frozen=True)
class _Draft:
    """`path` takes the place of `target`. It lies in `hidden`, which only its owner can enter."""

    name: FilePath
    target: Path
    hidden: Path
    path: Path
    require_replaceable: Callable[[Path], None] | None


@dataclass
class Drafts:
    """What `committing` gives. The drafts are put in place from the last to the first."""

    _drafts: list[_Draft] = field(default_factory=list)
    # A signal discards drafts from the main thread, while another may be putting them in place.
    _lock: AbstractContextManager[object] = field(default_factory=threading.Lock)

    def file(self, path: FilePath, *, private: bool = False) -> Path:
        """An empty file with the ending of `path`. A new `private` one is for its owner alone."""
        draft = self._add(path, f"new{Path(path).suffix}", None)
        with _writing(path):
            draft.touch(0o600 if private else 0o666)
        return draft

    def folder(self, path: FilePath, require_replaceable: Callable[[Path], None]) -> Path:
        """An empty folder. `require_replaceable` is called just before it is put in place."""
        draft = self._add(path, "new", require_replaceable)
        with _writing(path):
            draft.mkdir()
        return draft

    def _add(self, name: FilePath, own: str, check: Callable[[Path], None] | None) -> Path:
        require_writable(name, folder=check is not None)
        target = Path(name).resolve()
        with _writing(name), uninterrupted():
            hidden = _hidden_folder(target)
            self._drafts.append(_Draft(name, target, hidden, hidden / own, check))
        return hidden / own

    def _commit(self) -> None:
        for draft in self._drafts:
            with _writing(draft.name):
                if draft.require_replaceable:
                    draft.require_replaceable(draft.target)
                for path in [*draft.path.rglob("*"), draft.path]:
                    sync(path)
                    _keep_permissions(draft.target / path.relative_to(draft.path), path)
        with uninterrupted(), self._lock:
            with ExitStack() as undo:
                for draft in reversed(self._drafts):
                    with _writing(draft.name):
                        for old, new in _moves(draft, last=draft is self._drafts[0]):
                            # Only a file can take the place of another in one step.
                            (old.replace if new.exists() else old.rename)(new)
                            undo.callback(new.rename, old)
                undo.pop_all()
            for draft in self._drafts:
                with _writing(draft.name):
                    sync(draft.hidden.parent)

    def _discard(self) -> None:
        with uninterrupted(), self._lock:
            for draft in self._drafts:
                if (draft.hidden / "old").exists() and not draft.target.exists():
                    continue  # It could not be moved back, and there is no other copy.
                with suppress(OSError):
                    # A worker that is still at it must not add a file while the rest is removed.
                    draft.path.rename(draft.hidden / "failed")
                shutil.rmtree(draft.hidden, ignore_errors=True)


@contextmanager
def committing() -> Iterator[Drafts]:
    """If the block succeeds, its drafts are synced to the disk and all take their places.

    Otherwise none does, and none is left behind. That holds for any signal that can be caught: one
    that arrives while they are being put in place waits until they are. A reader finds the old
    folder, the new one or, for an instant, none. What is replaced keeps its permissions.
    """
    drafts = Drafts()
    with before_dying(drafts._discard):
        try:
            yield drafts
            drafts._commit()
        except OSError:
            with _writing(drafts._drafts[-1].name) if drafts._drafts else nullcontext():
                raise
        finally:
            drafts._discard()


def require_writable(path: FilePath, *, folder: bool = False) -> None:
    """Refuses a file or folder that is sure not to be put in place, before any work is done."""
    with _writing(path):
        target = Path(path).resolve()
        if not target.parent.is_dir():
            raise FileError(f"Cannot write {path}: there is no folder {target.parent}.")
        if target.exists() and not (target.is_dir() if folder else target.is_file()):
            kind = "folder" if folder else "plain file"
            raise FileError(f"Cannot write {path}: it is not a {kind}. Write elsewhere.")
        if not folder and os.path.ismount(target):
            raise FileError(f"Cannot replace {path}, which is mounted. Mount its folder instead.")
        if target.is_dir() and not os.access(target, os.W_OK):
            raise FileError(f"Cannot write {path}: it is read-only.")
        if not (_is_fixed(target) or os.access(target.parent, os.W_OK)):
            raise FileError(f"Cannot write {path}: the folder above it is read-only.")
        # Some file systems grant access, to root above all, and then refuse to write.
        with uninterrupted():
            _hidden_folder(target).rmdir()


def contents(folder: Path) -> list[Path]:
    """What a folder holds, apart from drafts and what every new Linux volume comes with."""
    names = (path for path in folder.iterdir() if not path.name.startswith(_HIDDEN))
    return [path for path in names if path.name != "lost+found"]


def sync(path: Path) -> None:
    """Returns once a file's bytes, or a folder's names, are on the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems have nothing to sync a folder by.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def _hidden_folder(target: Path) -> Path:
    """A new one, from which a rename can reach `target`."""
    return Path(
        tempfile.mkdtemp(prefix=_HIDDEN, dir=target if _is_fixed(target) else target.parent)
    )


def _is_fixed(target: Path) -> bool:
    """Whether it is a folder that cannot be renamed, such as a container's volume."""
    if not target.is_dir():
        return False
    try:
        # Neither name exists. Only this error tells a bind mount from a folder on the same disk.
        (target / _HIDDEN).rename(target.parent / _HIDDEN)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return True
    return os.path.ismount(target) or not os.access(target.parent, os.W_OK)


def _moves(draft: _Draft, last: bool) -> Iterator[tuple[Path, Path]]:
    """The renames that put a draft in place. What it replaces is kept until all have been made."""
    target, earlier = draft.target, draft.hidden / "old"
    if draft.hidden.parent == target:
        # The folder stays, and its files are exchanged. A reader finds the JSON only beside all.
        def order(path: Path) -> bool:
            return path.suffix == ".json"

        earlier.mkdir()
        # A draft that a killed run left there must not be handed over with the folder.
        stale = (path for path in target.glob(f"{_HIDDEN}*") if path != draft.hidden)
        leaving = sorted([*contents(target), *stale], key=order, reverse=True)
        yield from ((path, earlier / path.name) for path in leaving)
        yield from ((path, target / path.name) for path in sorted(draft.path.iterdir(), key=order))
        return
    if target.exists() and (target.is_dir() or not last):
        yield target, earlier
    yield draft.path, target


def _keep_permissions(old: Path, new: Path) -> None:
    """The mode, the access control list and, as far as this user may give them, the owners."""
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    status = old.stat()
    if hasattr(os, "chown"):
        for owner in (status.st_uid, -1):
            with suppress(OSError):
                os.chown(new, owner, status.st_gid)
    shutil.copystat(old, new)
    os.utime(new)
    if new.stat().st_gid != status.st_gid:
        new.chmod(status.st_mode & ~stat.S_IRWXG)


@contextmanager
def _writing(name: FilePath) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"Cannot write {name}: {error.strerror or error}.") from error


@contextmanager
def before_dying(clean_up: Callable[[], object]) -> Iterator[None]:
    """Runs `clean_up` if a signal ends the process during the block.

    A signal that the program handles or ignores is left alone. If its handler raises, as that of
    Ctrl-C does, the block ends by that exception.
    """
    _clean_ups.append(clean_up)
    try:
        with _handling(_die, lambda handler: handler == signal.SIG_DFL):
            yield
    finally:
        if clean_up in _clean_ups:
            _clean_ups.remove(clean_up)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that arrives during the block takes effect after it."""
    arrived: list[int] = []
    try:
        with _handling(
            lambda number, _: arrived.append(number),
            lambda handler: handler not in (signal.SIG_IGN, None),
        ):
            yield
    finally:
        for number in dict.fromkeys(arrived):
            signal.raise_signal(number)


def _die(number: int, _: FrameType | None) -> None:
    try:
        while _clean_ups:
            _clean_ups[-1]()
            _clean_ups.pop()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        # The first process of a container is not ended by the default action.
        os._exit(128 + number)


@contextmanager
def _handling(handler: _Handler, replaces: Callable[[Any], bool]) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _STOPPING:
                if replaces(usual := signal.getsignal(number)):
                    restore.callback(signal.signal, number, usual)
                    signal.signal(number, handler)
        yield
