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
_KEY, _OWN = "tirai:key", "tirai:own:"
# A text may name whoever is this many references away: a message's conversation has a recipient.
_REACH = 2

# Gives one pass over some columns of a table.
Reader = Callable[[Copied, Sequence[str]], PartitionedTable]


class People:
    """A row that leads to nobody counts as a person. Without a key, all such rows are one."""

    def __init__(self, read: Reader, key: bytes, domain: str) -> None:
        self._read, self._key, self._domain = read, key, domain

    def read(
        self, table: Copied, names: Iterable[str], known: bool = False, reach: int = _REACH
    ) -> PartitionedTable:
        """Those columns and `WHO`. If `known`, also the columns of `identifiers_of` the table."""
        owner, own = table.owner, list(table.identifiers) if known else []
        telling = _telling(table, reach) if known else {}
        links = list(dict.fromkeys([*filter(None, [owner]), *telling]))
        wanted = [*names, *table.identity, *own, *(name for to in links for name in to.columns)]
        parts = self._read(table, list(dict.fromkeys(wanted or table.columns)))
        if own:
            parts = parts.map(lambda part: part.hstack([part[n].alias(_OWN + n) for n in own]))
        for link in links:
            passed = {tag: _through(link, tag) for tag in telling.get(link, ())}
            parts = self._with_parent(parts, link, passed, _further(link, reach))
        return parts.map(partial(self._with_own, table))

    def of_table(self, table: Copied) -> int:
        """The `WHO` of a table as a whole."""
        return int(self._numbers(table, pl.Series(["every row"]))[0])

    def _with_parent(
        self, parts: PartitionedTable, link: Link, known: dict[str, str], reach: int
    ) -> PartitionedTable:
        """Adds the parent's `known` identifiers under their new names, and an owner's `WHO`."""
        parent = link.parent
        if not (known or parent.owner) and link.keys == parent.identity:
            numbers = partial(self._numbers, parent)
            return parts.map(lambda part: part.hstack([numbers(as_one_key(part, link.columns))]))
        ends = [link.child.declared.columns[name].dtype for name in link.columns]
        ends += [parent.declared.columns[name].dtype for name in link.keys]
        dtype = pl.Int64 if len(ends) == 2 and all(end.is_integer() for end in ends) else pl.String
        passed = [_KEY, *known, *[WHO] * (link is link.child.owner)]

        def keyed(columns: Key, part: pl.DataFrame) -> pl.DataFrame:
            return part.hstack([as_one_key(part, columns).cast(dtype).alias(_KEY)])

        theirs = self.read(parent, link.keys, bool(known), reach).map(partial(keyed, link.keys))
        theirs = theirs.map(
            lambda part: select_columns(part, passed).drop_nulls(_KEY).rename(known)
        )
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


def identifiers_of(table: Copied, reach: int = _REACH) -> dict[str, str]:
    """The kind of each column with an identifier of a row, or of someone whom it refers to."""
    found = {_OWN + name: kind for name, kind in table.identifiers.items()}
    for link, theirs in _telling(table, reach).items():
        found |= {_through(link, tag): kind for tag, kind in theirs.items()}
    return found


def _telling(table: Copied, reach: int) -> dict[Link, dict[str, str]]:
    """The links that lead to identifiers. That to its owner is followed however far it goes."""
    links = (link for link in table.links if reach or link is table.owner)
    found = {link: identifiers_of(link.parent, _further(link, reach)) for link in links}
    return {link: theirs for link, theirs in found.items() if theirs}


def _further(link: Link, reach: int) -> int:
    return 0 if link.parent.terms.person else max(reach - 1, 0)


def _through(link: Link, tag: str) -> str:
    return f"{tag} by {link.child.links.index(link)}"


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
