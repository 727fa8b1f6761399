"""Reads a source into narrow columns, while each batch of it is still in the cache."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from tirai._base.progress import progress
from tirai._engine.create import from_partitions
from tirai._engine.narrow import TooManyValues, narrowed, numbered
from tirai._engine.table import PartitionedTable, Result
from tirai._io.source import Source


def in_batches(source: Source, names: Sequence[str]) -> PartitionedTable:
    """One pass over those columns, for `narrowed`. The partitions of a file may be very small."""
    return from_partitions(lambda: source.batches(names)) if source.rereads else source.read(names)


@progress("Reading the table")
def stored_narrow(source: Source, names: Sequence[str], narrow: Collection[str]) -> Source:
    """A copy of the columns `names`, from one pass, in which those of `narrow` are `narrowed`."""
    table = narrowed(in_batches(source, names), narrow)
    return replace(Source.of(table, table.with_schema()[1]), origin=source.origin)


@progress("Counting classes")
def compare(
    source: Source, names: Sequence[str], work: Callable[[PartitionedTable], Result]
) -> Result:
    """`work` on those columns, in which numbers may stand for the values, as in `numbered`.

    It starts again without numbers for a column that turns out to have too many values.
    """
    coded = list(names) if source.repeats else []
    while coded:
        try:
            return work(numbered(in_batches(source, names), coded))
        except TooManyValues as error:
            coded.remove(*error.args)
    return work(source.read(names))
