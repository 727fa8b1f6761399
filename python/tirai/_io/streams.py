"""Arrow streams, which can be read only once, and then look like an empty table.

tirai records which streams it has begun to read, and refuses those whatever rows they had. One that
another program has read shows only by giving no batch at all. That is refused too, but not where
the rows are private: an empty table gives no batch either, and must not raise where one row would
not.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._io import plans

# While this is set, a stream without a batch is an empty table.
PRIVATE_ROWS = ContextVar("private", default=False)
# Only an object that gives its batches one by one has one of these.
_READING = ("read_next_batch", "read_next", "get_next", "__next__")
_HINT = "Open it again, or read it into a table first, as by polars.DataFrame(stream)."


@dataclass
class _Pass:
    """How far tirai has read."""

    begun: bool = False
    gave: bool = False
    ended: bool = False


# By the `id` of each stream that still exists.
_passes: dict[int, _Pass] = {}
_unwatchable: list[object] = []


class Stream:
    """Any object with `__arrow_c_stream__`. Opening it reads no row.

    A reader has one stream. Another object may make a new one each time, or hand out the same.
    """

    def __init__(self, source: Any) -> None:
        self._source, self._once = source, any(hasattr(type(source), name) for name in _READING)
        self._pass = _pass_of(source, self._once)
        self._require_unread()
        self._unused = [pl.scan_arrow_c_stream(source)]
        self.schema = self._unused[0].collect_schema()

    def start(self) -> pl.LazyFrame:
        """A plan for one pass over all of its rows, which is to be run within `watching`."""
        self._require_unread()
        if self._pass.gave and not self._pass.ended:
            # If it hands out one stream, the rest would pass for the whole, and so is used up.
            pl.scan_arrow_c_stream(self._source).select(pl.len()).collect(engine="streaming")
        plan = self._unused.pop() if self._unused else pl.scan_arrow_c_stream(self._source)
        for reader in _readers(plan):
            reader.shared = self._pass
        return plan

    def _require_unread(self) -> None:
        if self._once and self._pass.begun:
            raise _spent()


def scan_anew(relation: Any) -> pl.LazyFrame:
    """For an object that is known to make a new stream each time, which may well be empty."""
    plan = pl.scan_arrow_c_stream(relation)
    for reader in _readers(plan):
        reader.is_new = True
    return plan


@contextmanager
def watching(plan: pl.LazyFrame) -> Iterator[None]:
    """For running a plan. It fails if a stream that it scans turns out to have been read."""
    readers, private = _readers(plan), PRIVATE_ROWS.get()
    if any(reader.own.begun for reader in readers):
        raise _spent()
    yield
    for reader in readers:
        if reader.own.ended and not (reader.own.gave or reader.is_new):
            if reader.shared.gave:
                raise _spent()
            if not private:
                raise InvalidValue(
                    f"The stream gives no batch, as one does that has been read already. {_HINT} "
                    "Pass an empty table as a DataFrame."
                )


def is_reader(held: object) -> bool:
    """Whether it is what `polars.scan_arrow_c_stream` takes its batches from."""
    return isinstance(held, _Reader) or type(held).__name__ == "PyArrowCStreamReader"


class _Reader:
    """Takes the place of Polars' reader in a scan, and gives the same batches."""

    def __init__(self, reader: Any) -> None:
        self._reader, self.is_new = reader, False
        # Of this scan, and of all scans of the object that it comes from.
        self.own, self.shared = _Pass(), _Pass()

    def next_batch(self, columns: list[str] | None) -> Any:
        self.own.begun = self.shared.begun = True
        batch = self._reader.next_batch(columns)
        for state in (self.own, self.shared):
            state.gave, state.ended = state.gave or batch is not None, batch is None
        return batch


def _readers(plan: pl.LazyFrame) -> list[_Reader]:
    found = [cell for cell in plans.held_by_python(plan) if is_reader(cell.cell_contents)]
    for cell in found:
        if not isinstance(cell.cell_contents, _Reader):
            cell.cell_contents = _Reader(cell.cell_contents)
    return [cell.cell_contents for cell in found]


def _pass_of(source: object, once: bool) -> _Pass:
    if (key := id(source)) not in _passes:
        try:
            weakref.finalize(source, _passes.pop, key, None)
        except TypeError:
            if not once:
                return _Pass()  # It may be a whole table, which must not be kept alive.
            _unwatchable.append(source)  # So that no other object gets its `id`.
    return _passes.setdefault(key, _Pass())


def _spent() -> InvalidValue:
    return InvalidValue(f"The stream has been read already, and can be read only once. {_HINT}")
