"""Runs a Polars plan batch by batch. The batches end only if the plan has run to its end."""

import atexit
from collections.abc import Generator
from queue import SimpleQueue
from threading import Event, Semaphore, Thread

import polars as pl


def batches_of(plan: pl.LazyFrame) -> Generator[pl.DataFrame]:
    """At least one batch, in order.

    `collect_batches` will not do: where Polars panics, as on some damaged files, it ends as if
    there were no more rows. `sink_batches` raises.
    """
    # None follows the last batch.
    given: SimpleQueue[pl.DataFrame | BaseException | None] = SimpleQueue()
    room, over = Semaphore(1), Event()

    def hand_over(batch: pl.DataFrame) -> bool:
        if not over.is_set():
            given.put(batch)
            room.acquire()
        return over.is_set()

    def stop() -> None:
        over.set()
        room.release()

    def leave() -> None:
        """Python must neither wait for a reader that has gone, nor end while Polars calls it."""
        stop()
        thread.join()

    def run() -> None:
        atexit.register(leave)
        try:
            plan.sink_batches(hand_over, engine="streaming")
            given.put(InterruptedError() if over.is_set() else None)
        except BaseException as error:
            given.put(error)
        finally:
            atexit.unregister(leave)

    thread, empty = Thread(target=run, name="tirai-source", daemon=True), True
    try:
        thread.start()
        while (message := given.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            room.release()
            empty = False
            yield message
    finally:
        stop()
    if empty:
        yield pl.DataFrame(schema=plan.collect_schema())
