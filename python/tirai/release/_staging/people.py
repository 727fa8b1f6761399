"""Reads a table together with the person of each row, whom its foreign keys may lead to."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import polars as pl

from tirai._columns.codes import factorize
from tirai._columns.frames import select_columns
from tirai._columns.text import is_text, to_text
from tirai._engine.joins import left_join
from tirai._engine.table import PartitionedTable
from tirai._io.databases.catalogue import Key
from tirai.identity import Tokens
from tirai.release._staging.layout import Copied, Link

# A secret number below 2^60 for each person, which decides their offset and their place in a share.
WHO = "tirai:who"
_KEY = "tirai:key"

# Gives one pass over some columns of a table.
Reader = Callable[[Copied, Sequence[str]], PartitionedTable]


class People:
    """A row that leads to nobody counts as a person. Without a key, all such rows are one."""

    def __init__(self, read: Reader, key: bytes, domain: str) -> None:
        self._read, self._key, self._domain = read, key, domain

    def read(self, table: Copied, names: Iterable[str], known: bool = False) -> PartitionedTable:
        """Those columns and `WHO`. If `known`, also the columns of `identifiers_of` the table."""
        link, own = table.owner, list(table.identifiers) if known else []
        wanted = [*names, *table.identity, *own, *(link.columns if link else ())]
        parts = self._read(table, list(dict.fromkeys(wanted or table.columns)))
        if own:
            parts = parts.map(
                lambda part: part.hstack([part[n].alias(_tag(table, n)) for n in own])
            )
        if link:
            parts = self._with_owner(parts, link, known and bool(identifiers_of(link.parent)))
        return parts.map(partial(self._with_own, table))

    def of_table(self, table: Copied) -> int:
        """The `WHO` of a table as a whole."""
        return int(self._numbers(table, pl.Series(["every row"]))[0])

    def _with_owner(self, parts: PartitionedTable, link: Link, known: bool) -> PartitionedTable:
        parent = link.parent
        if not (known or parent.owner) and link.keys == parent.identity:
            numbers = partial(self._numbers, parent)
            return parts.map(lambda part: part.hstack([numbers(as_one_key(part, link.columns))]))
        ends = [link.child.declared.columns[name].dtype for name in link.columns]
        ends += [parent.declared.columns[name].dtype for name in link.keys]
        dtype = pl.Int64 if len(ends) == 2 and all(end.is_integer() for end in ends) else pl.String
        passed = [WHO, *(identifiers_of(parent) if known else ())]

        def keyed(columns: Key, part: pl.DataFrame) -> pl.DataFrame:
            return part.hstack([as_one_key(part, columns).cast(dtype).alias(_KEY)])

        theirs = self.read(parent, link.keys, known).map(partial(keyed, link.keys))
        theirs = theirs.map(lambda part: select_columns(part, [_KEY, *passed]).drop_nulls(_KEY))
        joined = left_join(parts.map(partial(keyed, link.columns)), theirs, [_KEY])
        return joined.map(lambda part: part.drop(_KEY))

    def _with_own(self, table: Copied, part: pl.DataFrame) -> pl.DataFrame:
        who = part.get_column(WHO, default=None)
        if who is None:
            who = pl.Series(WHO, dtype=pl.Int64).extend_constant(None, part.height)
        if who.has_nulls() and table.identity:
            rows = who.is_null().arg_true()
            own = as_one_key(select_columns(part, table.identity)[rows], table.identity)
            who = who.clone().scatter(rows, self._numbers(table, own))
        return part.with_columns(who.fill_null(self.of_table(table)))

    def _numbers(self, table: Copied, ids: pl.Series) -> pl.Series:
        distinct = factorize([ids])
        tokens = Tokens(self._key, "shift", f"{self._domain}: {table.name}")
        numbers = tokens(ids.gather(distinct.first_rows)).str.head(15).str.to_integer(base=16)
        return numbers.gather(distinct.group_ids).alias(WHO)


def identifiers_of(table: Copied) -> dict[str, str]:
    """The kind of each column with an identifier of a row, or of a row that it belongs to."""
    return {
        _tag(each, name): kind for each in table.lineage for name, kind in each.identifiers.items()
    }


def as_one_key(part: pl.DataFrame, columns: Key) -> pl.Series:
    """Integers or text that stand for those columns, with null where one of them is null."""
    first, *others = (part.get_column(name) for name in columns)
    if not others and (first.dtype.is_integer() or is_text(first.dtype)):
        return first
    texts = (
        cells.bin.encode("hex") if cells.dtype == pl.Binary else to_text(cells)
        for cells in (first, *others)
    )
    return pl.select(pl.concat_str(texts, separator="\x1f")).to_series()


def _tag(table: Copied, name: str) -> str:
    return f"tirai:{table.name}.{name}"
