"""Lets unfinished files be removed, and a last step be finished, when a signal stops the process.

Python handles signals only in the main thread, so in any other these blocks change nothing.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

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
