"""A progress bar for long work. It shows on a terminal only, and only after a second."""

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
# Takes the amount done so far.
Report = Callable[[float], object]

_DELAY, _REFRESH = 1.0, 0.1


@contextmanager
def progress(what: str, total: float | None = None) -> Iterator[Report]:
    """Without a `total`, only the time is shown. A thread draws it, so it runs between reports."""
    if sys.stderr is None or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda _: None
        return
    done, finished = 0.0, threading.Event()

    def report(amount: float) -> None:
        nonlocal done
        done = amount

    def draw() -> None:
        if finished.wait(_DELAY):
            return
        from tqdm import tqdm

        shape = "{desc} {percentage:3.0f}%|{bar}| {elapsed}" if total else "{desc} {elapsed}"
        with tqdm(desc=what, total=total, leave=False, bar_format=shape) as bar:
            bar.start_t -= _DELAY
            while not finished.is_set():
                bar.n = min(done, total or 0)
                bar.refresh()
                finished.wait(_REFRESH)

    drawer = threading.Thread(target=draw, name="tirai-progress", daemon=True)
    drawer.start()
    try:
        yield report
    finally:
        finished.set()
        drawer.join()


def tracked(what: str, items: Collection[Item]) -> Iterator[Item]:
    """The `items`, under a bar that shows how many of them are done."""
    with progress(what, len(items)) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)
