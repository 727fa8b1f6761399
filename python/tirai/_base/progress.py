"""A progress bar for long work. It shows on a terminal only, and only after a second."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes the amount done so far.
Report = Callable[[float], object]


@contextmanager
def progress(what: str, total: float) -> Iterator[Report]:
    if sys.stderr is None or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield lambda _: None
        return
    from tqdm import tqdm

    shape = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(desc=what, total=total, delay=1, leave=False, bar_format=shape) as bar:
        yield lambda done: bar.update(min(done, total) - bar.n)
