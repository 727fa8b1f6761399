"""Runs a Polars plan batch by batch. The batches end only if the plan has run to its end."""

from collections.abc import Iterator

import polars as pl

from tirai._columns.frames import spare_name


def batches_of(plan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """At least one batch, in order.

    Where Polars panics, as on some damaged files, `collect_batches` ends as if there were no more
    rows, so a marked row is put last, and must arrive. `sink_batches` would raise, but a thread
    that waits in it after Ctrl-C makes every later query of the process fail.
    """
    mark = spare_name(plan.collect_schema())
    marked = [plan.with_columns(pl.lit(False).alias(mark)), pl.LazyFrame({mark: [True]})]
    ended, empty = False, True
    for batch in pl.concat(marked, how="diagonal").collect_batches():
        # Where it filters by a damaged page, Polars keeps every row and leaves that column short.
        if any(len(column) != batch.height for column in batch):
            raise pl.exceptions.PanicException("A column stopped before its end.")
        if batch.drop_in_place(mark).last():
            ended, batch = True, batch.head(batch.height - 1)
        if batch.height or (ended and empty):
            empty = False
            yield batch
    if not ended:
        raise pl.exceptions.PanicException("The plan stopped before its end.")
