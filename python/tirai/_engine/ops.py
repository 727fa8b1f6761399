"""Counts that are merged across partitions. A table in memory skips the work of moving rows.

The distinct rows of a table are called its entries.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl

from tirai import _core
from tirai._base.arrays import Array, Codes, Integers, np
from tirai._base.errors import InputChanged, InvalidValue
from tirai._columns.codes import factorize, index_of, marking, physical
from tirai._columns.frames import frame_from_series, select_columns
from tirai._columns.sanitize import compact, only_rows
from tirai._engine import sizes
from tirai._engine._memory import InMemoryTable
from tirai._engine.create import from_frame
from tirai._engine.table import Change, PartitionedTable, Result

# The amount that counts rows. Callers give their columns names of their own making.
ROWS = "rows"
_SAMPLE = 2**13


def aggregate(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """One row for each distinct key, with the sum of every other column as an amount.

    A frame of nothing but keys gains the amount `ROWS`. Sums wrap around at 2^64.
    """
    table = select_columns(frame, keys)
    if frame.width == len(keys):
        first_rows, sizes = _core.tally(physical(table))
        sums = [pl.Series(ROWS, sizes, pl.UInt64)]
    else:
        found, amounts = factorize(table), (series for series in frame if series.name not in keys)
        first_rows = found.first_rows
        sums = [pl.Series(each.name, found.sum(each.to_numpy())) for each in amounts]
    if len(first_rows) < frame.height:
        table = only_rows(table, marking(first_rows, frame.height))
    return table.hstack(sums)


def shrunk(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """As `aggregate`, unless a sample shows that few rows would merge."""
    if frame.height <= 16 * _SAMPLE or _repeats(select_columns(frame, keys)):
        return aggregate(frame, keys)
    ones = pl.repeat(1, frame.height, dtype=pl.UInt64, eager=True).alias(ROWS)
    amounts = [ones] if frame.width == len(keys) else frame.drop(keys)
    return select_columns(frame, keys).hstack(amounts)


def _repeats(table: pl.DataFrame) -> bool:
    def shows(sample: pl.DataFrame) -> bool:
        # About this many repeat if there are half as many keys as rows.
        return _SAMPLE - len(factorize(sample).sizes) >= _SAMPLE**2 / (2 * table.height)

    if shows(table.head(_SAMPLE)):
        return True
    # Rows that were merged before differ from those near them. The sample is the same on each try.
    return shows(table[np.sort(np.random.default_rng(0).choice(table.height, _SAMPLE, False))])


def colocate(table: PartitionedTable, keys: Sequence[str], by: Sequence[str]) -> PartitionedTable:
    """Brings the rows that are equal in `by`, which is some of `keys`, into one partition.

    Rows that have to move may be merged on the way, as by `aggregate`. A partition that comes
    without an amount has one row for each row of the table.
    """
    if isinstance(table, InMemoryTable):
        return table
    shrink = partial(shrunk, keys=keys)
    return table.map(shrink).repartition(by, shrink)


def count_by(parts: PartitionedTable, keys: Sequence[str]) -> PartitionedTable:
    """The whole table `aggregate`."""
    return colocate(parts, keys, keys).map(partial(aggregate, keys=keys))


def distinct(parts: PartitionedTable, keys: Sequence[str]) -> pl.DataFrame:
    """A `count_by` that must fit in memory."""
    return count_by(parts, keys).collect()


def by_person(table: PartitionedTable, person: str) -> PartitionedTable:
    """Brings all rows of a person into one partition. Rows of nobody count nowhere, and may go."""
    if isinstance(table, InMemoryTable):
        return table
    return table.map(lambda part: part.filter(part[person].is_not_null())).repartition([person])


def map_cells(table: PartitionedTable, change: Change) -> PartitionedTable:
    """`table.map`, for a `change` whose errors count the cells that it cannot use."""

    def changed(part: pl.DataFrame) -> pl.DataFrame:
        try:
            return change(part)
        except InvalidValue as error:
            raise InvalidValue(f"{error} Only one batch of the rows was counted.") from None

    return table.map(change if isinstance(table, InMemoryTable) else changed)


def select_by_count(
    table: PartitionedTable, amount: str, noisy_or_zero: Callable[[Integers], Array]
) -> tuple[pl.DataFrame, Array]:
    """The rows of a tally for whose `amount` `noisy_or_zero` gives no zero, and what it gives.

    That function draws noise, so it runs here, and once for each row. It is sent only how many rows
    of each partition have each amount: those are interchangeable, and the partitions then say which
    were meant.
    """
    if isinstance(table, InMemoryTable):
        noisy = noisy_or_zero(table.frame[amount].to_numpy().astype(np.int64))
        return only_rows(table.frame, noisy != 0), noisy[noisy != 0]

    passed, found = [], []
    for amounts, rows in table.each(lambda part: np.unique_counts(part[amount].to_numpy())):
        ascending = np.repeat(amounts, rows).astype(np.int64)
        noisy = noisy_or_zero(ascending)
        at = np.flatnonzero(noisy)
        passed.append((at, ascending[at], len(ascending)))
        found.append(noisy[at])

    def fetched(number: int, part: pl.DataFrame) -> pl.DataFrame:
        (at, amounts, height), own = passed[number], part[amount].to_numpy()
        order = np.argsort(own, kind="stable") if len(at) else at
        if len(own) != height or (own[order[at]] != amounts).any():
            raise InputChanged("The table")
        return frame_from_series(map(compact, part[order[at]]))

    return table.map_numbered(fetched).collect(), np.concatenate(found)


def cached(
    table: PartitionedTable, prepare: Callable[[int, pl.DataFrame], Result]
) -> Callable[[int, pl.DataFrame], Result]:
    """`prepare`, for use on each pass over `table`. For a table in memory it runs once, now."""
    if not isinstance(table, InMemoryTable):
        return prepare
    prepared = prepare(0, table.frame)
    return lambda _number, _part: prepared


def merge_counts(counts: PartitionedTable, keys: Sequence[str]) -> PartitionedTable:
    """As `count_by`, where no partition holds a key twice. A single one is left as it is."""
    return counts if isinstance(counts, InMemoryTable) else count_by(counts, keys)


def portable_column(table: PartitionedTable, name: str) -> Callable[[pl.DataFrame], pl.Series]:
    """Gets a column of a partition, or numbers for it, whose codes are alike on every pass.

    Those of a Categorical differ between processes, which only a table in memory never leaves.
    """
    stays = isinstance(table, InMemoryTable)

    def column(part: pl.DataFrame) -> pl.Series:
        cells = part.get_column(name)
        if stays or not isinstance(cells.dtype, pl.Categorical):
            return cells
        return pl.Series(factorize([cells]).group_ids).set(cells.is_null(), None)

    return column


def count_entries(
    table: PartitionedTable, keys: Sequence[str], by: Sequence[str]
) -> tuple[PartitionedTable, Codes | None]:
    """As `colocate`, but always with `ROWS`. A table in memory also gives the entry of each row."""
    if not isinstance(table, InMemoryTable):
        return colocate(table, keys, by), None
    frame = table.frame
    found = factorize(frame)
    entries = frame if len(found.first_rows) == frame.height else frame[found.first_rows]
    return from_frame(entries.hstack([pl.Series(ROWS, found.sizes, pl.UInt64)])), found.group_ids


def colocate_combined(
    table: PartitionedTable, combine: Change, keys: Sequence[str], by: Sequence[str]
) -> PartitionedTable:
    """`colocate`, after a combiner that makes the rows fit to be merged, if they have to move."""
    return table if isinstance(table, InMemoryTable) else colocate(table.map(combine), keys, by)


def dictionary_encode(
    entries: PartitionedTable, names: Sequence[str]
) -> tuple[PartitionedTable, dict[str, pl.DataFrame]]:
    """Replaces columns by codes. Also gives, for each, the value and the `ROWS` of each code."""
    if not isinstance(entries, InMemoryTable):
        known = {name: distinct(entries.columns([name, ROWS]), [name]) for name in names}
        values = [each.to_series() for each in known.values()]
        return entries.map(lambda p: p.with_columns(_codes(v, p[v.name]) for v in values)), known
    frame, known, rows = entries.frame, {}, entries.frame[ROWS].to_numpy()
    for name in names:
        found = factorize([frame[name]])
        known[name] = pl.DataFrame({name: frame[name][found.first_rows], ROWS: found.sum(rows)})
        frame = frame.with_columns(pl.Series(name, found.group_ids))
    return from_frame(frame), known


def persist_merged(entries: PartitionedTable, keys: Sequence[str]) -> PartitionedTable:
    """Stores entries in the least room. Those in memory stay as they are, and keep their places."""
    if isinstance(entries, InMemoryTable):
        return entries
    return entries.map(lambda part: aggregate(part, keys)).persist()


def collect_codes(entries: PartitionedTable) -> pl.DataFrame | None:
    """Stored entries of numbers, if they may be brought together for one piece of work."""
    if isinstance(entries, InMemoryTable) or entries.sum(sizes.estimated_bytes) <= 2 * sizes.HELD:
        return entries.collect()
    return None


def zip_entries(
    rows: PartitionedTable,
    entries: PartitionedTable,
    entry_of_row: Codes | None,
    dictionaries: Mapping[str, pl.Series],
    mark: Callable[[PartitionedTable], PartitionedTable],
    combine: Callable[[pl.DataFrame, pl.DataFrame, Codes], pl.DataFrame],
) -> PartitionedTable:
    """Calls `combine` with each partition of `rows`, its entries, and the entry of each row.

    `count_entries` made the next two arguments of the same rows. `dictionaries` has the values of
    the columns that were encoded since, named as in `rows`. `combine` gets those columns and what
    `mark` adds, which keeps the order and all other columns. `entries` were marked already.
    No key may start with "_".
    """
    if entry_of_row is not None and isinstance(rows, InMemoryTable):
        return from_frame(combine(rows.frame, entries.collect(), entry_of_row))

    def encode(part: pl.DataFrame) -> pl.DataFrame:
        codes = [_codes(known, part[known.name]).alias(key) for key, known in dictionaries.items()]
        return frame_from_series([*(cells.alias(f"_{cells.name}") for cells in part), *codes])

    def split(both: pl.DataFrame) -> pl.DataFrame:
        part = frame_from_series(s.alias(s.name[1:]) for s in both if s.name.startswith("_"))
        return combine(part, both, np.arange(both.height, dtype=np.uint32))

    return mark(rows.map(encode)).map(split)


def _codes(known: pl.Series, cells: pl.Series) -> pl.Series:
    found = index_of([known], [cells])
    if np.any(found == len(known)):
        raise InputChanged("The table")
    return pl.Series(cells.name, found)
