"""Numbers the distinct keys of some tables alike, without holding either keys or numbers.

A set of people or keys is then a mask with a byte for each, and so is a set of rows.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np
import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.codes import factorize
from tirai._columns.frames import require_flat
from tirai._columns.sanitize import only_rows
from tirai._columns.text import is_text
from tirai._engine.table import InMemoryTable, PartitionedTable
from tirai.release._grid import Grid, Mask, Numbers, here, is_here

MOST_ROWS = 2**32 - 2
NUMBER, KEY = "number", "key"
# The position of a row among those of all the tables, and of the first row with its key.
_AT, _FIRST = "at", "first"


@dataclass(frozen=True, eq=False)
class Numbered:
    """For each row, a number below `count`. A null key has 0."""

    grid: Grid
    count: int

    def __iter__(self) -> Iterator[tuple[slice, Numbers]]:
        spans = itertools.starmap(slice, itertools.pairwise(self.grid.starts))
        return zip(spans, (part.to_series().to_numpy() for part in self._parts), strict=True)

    @cached_property
    def _parts(self) -> PartitionedTable:
        """The masks are on this machine, so a cluster sends its numbers, once."""
        parts = self.grid.read()
        return parts if is_here(parts) else here(parts).persist()

    def named(self, name: str) -> Grid:
        return self.grid.named({name: NUMBER})

    def marks(self, where: Mask | None = None) -> Mask:
        """For each number, whether one of the rows `where` has it."""
        found = np.zeros(self.count, bool)
        for span, numbers in self:
            found[numbers if where is None else numbers[where[span]]] = True
        return found

    def known(self, where: Mask | None = None) -> Mask:
        """As `marks`, but never 0, which is nobody."""
        found = self.marks(where)
        found[0] = False
        return found

    def rows(self, marks: Mask) -> Mask:
        """For each row, whether its number is marked."""
        found = np.empty(self.grid.height, bool)
        for span, numbers in self:
            found[span] = marks.take(numbers)
        return found

    def nulls(self) -> Mask:
        return np.concatenate([numbers == 0 for _, numbers in self])

    def repeats(self, where: Mask | None = None) -> bool:
        rows = self.grid.height if where is None else np.count_nonzero(where)
        return bool(np.count_nonzero(self.marks(where)) < rows)


def as_keys(*columns: Grid) -> list[Grid]:
    """Each single column as `KEY`, spelt so that 7 meets "7", and with "" as null."""
    types = []
    for name, dtype in (item for each in columns for item in each.schema.items()):
        types.append(require_flat(pl.Series(name, dtype=dtype)).dtype)
        if not (dtype.is_integer() or is_text(dtype) or dtype in (pl.Binary, pl.Null)):
            raise InvalidType(
                f"The key {name!r} has the type {dtype}. Cast it to an integer or a string."
            )
    keys = [each.named({KEY: each.names[0]}) for each in columns]
    if len(set(types)) == 1 and not is_text(types[0]):
        return keys
    spelt = pl.col(KEY).cast(pl.String, strict=False).replace("", None)
    return [each.mapped(lambda part: part.select(spelt)) for each in keys]


def numbered(keys: Sequence[Grid]) -> list[Numbered]:
    """In order of first appearance. The tables have the same columns, with names of our own."""
    return _numbered(keys)[0]


def coded(column: Grid) -> Grid:
    """A single column as positions among its distinct values, which are held."""
    [name] = column.names
    [found], distinct = _numbered([column.named({KEY: name})])
    return found.named(name).standing_for({name: distinct()[KEY].alias(name)})


def _numbered(keys: Sequence[Grid]) -> tuple[list[Numbered], Callable[[], pl.DataFrame]]:
    """Also gives the means to fetch the key of each number."""
    tables, null = [each.read() for each in keys], pl.DataFrame(schema=keys[0].schema).clear(1)
    offsets = list(itertools.accumulate((each.height for each in keys), initial=1))
    if offsets[-1] > MOST_ROWS:
        raise InvalidValue(f"Linked tables may have {MOST_ROWS:,} rows in all. Release fewer.")

    def stored(numbers: Sequence[PartitionedTable], count: int) -> list[Numbered]:
        # Few values take few bytes, through every later pass.
        dtype = pl.Series(np.zeros(0, np.min_scalar_type(count))).dtype
        kept = (each.map(lambda part: part.cast(dtype)).persist() for each in numbers)
        pairs = zip(keys, kept, strict=True)
        return [Numbered(grid.aligned(each, {NUMBER: dtype}), count) for grid, each in pairs]

    if all(each.whole is not None for each in tables):
        whole = pl.concat([null, *(each.collect() for each in tables)], rechunk=False)
        found = factorize(whole)
        spans = (found.group_ids[start:end] for start, end in itertools.pairwise(offsets))
        numbers: list[PartitionedTable] = [
            InMemoryTable(pl.DataFrame({NUMBER: each})) for each in spans
        ]
        return stored(numbers, len(found.sizes)), lambda: only_rows(whole, found.firsts())

    # Each part sends each of its keys once, so that a common key crowds no part.
    starts = [np.add(each.starts, offset) for each, offset in zip(keys, offsets, strict=False)]
    sent = [t.map_numbered(partial(_leaders, s)) for t, s in zip(tables, starts, strict=True)]
    sent.append(InMemoryTable(_leaders(np.zeros(1, np.uint32), 0, null)))
    sent.sort(key=lambda parts: parts.whole is not None)
    met = reduce(lambda a, b: a.chain(b), sent).repartition(null.columns).map(_with_first)
    answers = met.columns([_AT, _FIRST]).persist()
    count, rank = _ranking(answers, offsets[-1])

    def numbers_of(table: PartitionedTable, own: Numbers) -> PartitionedTable:
        later = pl.col(_AT).is_between(own[0], own[-1], "left") & (pl.col(_AT) != pl.col(_FIRST))
        back = answers.map(lambda part: part.filter(later)).shuffle(
            lambda part: np.searchsorted(own, part[_AT].to_numpy(), "right") - 1, len(own) - 1
        )
        return table.map_numbered(partial(_led, own)).zip(back, partial(_ranked, rank))

    def distinct() -> pl.DataFrame:
        firsts = met.map(lambda part: only_rows(part, part[_AT] == part[_FIRST]))
        return firsts.collect().sort(_AT).drop(_AT, _FIRST)

    return stored(list(map(numbers_of, tables, starts)), count), distinct


def _leaders(starts: Numbers, number: int, part: pl.DataFrame) -> pl.DataFrame:
    found = factorize(part)
    distinct = part if len(found.first_rows) == part.height else only_rows(part, found.firsts())
    return distinct.with_columns(pl.Series(_AT, found.first_rows + np.uint32(starts[number])))


def _with_first(part: pl.DataFrame) -> pl.DataFrame:
    found = factorize(part.drop(_AT))
    least = np.full(len(found.first_rows), MOST_ROWS, np.uint32)
    np.minimum.at(least, found.group_ids, part[_AT].to_numpy())
    return part.with_columns(pl.Series(_FIRST, least.take(found.group_ids)))


def _ranking(answers: PartitionedTable, rows: int) -> tuple[int, Callable[[Numbers], Numbers]]:
    """The number of keys, and how many first appear before a position, from a bit for each row."""
    is_first = np.zeros(rows + -rows % 32, bool)
    for part in answers.columns([_FIRST]):
        is_first[part[_FIRST].to_numpy()] = True
    words = np.packbits(is_first, bitorder="little").view("<u4")
    through = np.cumsum(np.bitwise_count(words), dtype=np.uint32)

    def rank(at: Numbers) -> Numbers:
        word = at >> 5
        ranks: Numbers = through.take(word) - np.bitwise_count(words.take(word) >> (at & 31))
        return ranks

    return int(through[-1]), rank


def _led(starts: Numbers, number: int, part: pl.DataFrame) -> pl.DataFrame:
    """For each row, the position of the first in this part that has its key."""
    found = factorize(part)
    return pl.DataFrame({_AT: (found.first_rows + np.uint32(starts[number])).take(found.group_ids)})


def _ranked(
    rank: Callable[[Numbers], Numbers], led: pl.DataFrame, earlier: pl.DataFrame
) -> pl.DataFrame:
    at = led[_AT].to_numpy()
    start, first = at[:1], at.copy()
    first[earlier[_AT].to_numpy() - start] = earlier[_FIRST].to_numpy()
    return pl.DataFrame({NUMBER: rank(first).take(at - start)})
