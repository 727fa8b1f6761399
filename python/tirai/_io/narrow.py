"""Reads a source into narrow columns, while each batch of it is still in the cache."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from tirai._base.errors import FileError, Unreadable
from tirai._base.progress import progress
from tirai._columns.frames import select_columns
from tirai._engine.create import from_partitions
from tirai._engine.narrow import TooManyValues, narrowed, numbered
from tirai._engine.table import PartitionedTable, Result
from tirai._io.formats.parquet_codes import NarrowColumns
from tirai._io.source import Planned, Source


def in_batches(
    source: Source, names: Sequence[str], narrow: Collection[str] = (), keeps_values: bool = True
) -> PartitionedTable:
    """One pass over those columns, for `narrowed` or, unless it `keeps_values`, for `numbered`.

    The partitions of a file may be very small. Any of the columns `narrow` may be so already.
    """
    if not source.rereads:
        return source.read(names)

    def batches() -> Iterator[pl.DataFrame]:
        files, stored = source.verbatim or (None, {})
        wanted = {name: stored[name] for name in names if name in narrow and name in stored}
        if not (files and wanted and (own := NarrowColumns(files, wanted, keeps_values)).names):
            return source.batches(names)
        if not (others := [name for name in names if name not in own.names]):
            return own.batches()
        return (select_columns(batch, names) for batch in own.beside(source.batches(others)))

    return from_partitions(batches)


@progress("Reading the table")
def stored_narrow(source: Source, names: Sequence[str], narrow: Collection[str]) -> Source:
    """A copy of the columns `names`, from one pass, in which those of `narrow` are `narrowed`."""
    table = narrowed(in_batches(source, names, narrow), narrow)
    return replace(Source.of(table, table.with_schema()[1]), origin=source.origin)


@progress("Counting classes")
def compare(
    source: Source, names: Sequence[str], work: Callable[[PartitionedTable], Result]
) -> Result:
    """`work` on those columns, in which numbers may stand for the values, as in `numbered`.

    It starts again without numbers for a column that turns out to have too many values.
    """
    texts = [name for name in names if source.schema[name] == pl.String]
    if texts and isinstance(source, Planned) and source.verbatim is None and source.repeats:
        # A lasting fault of another kind than too many values comes back in the next pass.
        with suppress(FileError, Unreadable):
            return work(_from_dictionaries(source, names, texts))
    coded = list(names) if source.repeats else []
    while coded:
        try:
            return work(numbered(in_batches(source, names, coded, keeps_values=False), coded))
        except TooManyValues as error:
            coded.remove(*error.args)
    return work(source.read(names))


def _from_dictionaries(source: Source, names: Sequence[str], texts: list[str]) -> PartitionedTable:
    """Within a plan, Parquet's dictionaries become codes without becoming strings first.

    Codes of 16 bits bound the memory: the pass fails at a column's 65,536th value.
    """

    def coded(name: str) -> pl.Expr:
        codes = pl.Categorical(pl.Categories.random(physical=pl.UInt16))
        return pl.nth(source.schema.names().index(name)).cast(codes)

    table = source.with_columns(list(map(coded, texts))).read(names)
    return table.map(lambda part: part.with_columns(part[name].to_physical() for name in texts))
