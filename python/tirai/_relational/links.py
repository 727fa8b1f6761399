"""Tables that are linked by their people and foreign keys, and the rows that follow a dropped one.

The tables are partitioned by person once, all in the same way. A join on the person then stays
within a partition. Only a key that crosses people needs the engine to move rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.codes import factorize
from tirai._columns.frames import require_flat
from tirai._columns.text import is_text
from tirai._engine import joins
from tirai._engine.joins import How, left_join
from tirai._engine.table import PartitionedTable
from tirai._relational.table import DROP_REASON, KEPT, PERSON, ROW_ID, Columns, Table

KEY = "key"


@dataclass(frozen=True)
class ForeignKey:
    """Each row of `child` refers to the rows of `parent` whose `key` is in its `column`.

    If it is `required`, a row that refers to none is nobody's.
    """

    child: Table
    column: str
    parent: Table
    key: str
    required: bool = False

    @property
    def is_person(self) -> bool:
        """Whether both ends are the columns that say whose a row is."""
        return (self.column, self.key) == (self.child.person_column, self.parent.person_column)

    def ends(self) -> list[str]:
        """The stored names of `column` and `key`, in one spelling."""
        return spell_alike([(self.child, self.column), (self.parent, self.key)])


def spell_alike(columns: Sequence[tuple[Table, str]]) -> list[str]:
    """The stored names of some key columns, spelled so that 7 meets "7", and with "" as null."""
    types = {_key_type(table, name) for table, name in columns}
    if len(types) == 1 and not any(is_text(each) or each == pl.Null for each in types):
        return [table.source[name] for table, name in columns]
    as_text = pl.first().cast(pl.String, strict=False).replace("", None)
    for table, name in columns:
        if f"{KEY}:{name}" not in table.schema:
            table.derive(KEY, {name: table.source[name]}, lambda part: part.select(as_text))
    return [f"{KEY}:{name}" for _, name in columns]


def _key_type(table: Table, name: str) -> pl.DataType:
    dtype = require_flat(pl.Series(name, dtype=table.schema[table.source[name]])).dtype
    if not (dtype.is_integer() or is_text(dtype) or dtype in (pl.Binary, pl.Null)):
        raise InvalidType(
            f"The key {name!r} has the type {dtype}. Cast it to an integer or a string."
        )
    return dtype


def require_one_spelling(tables: Sequence[Table]) -> None:
    """One null makes pandas write 7 as 7.0, which is then another person than 7."""
    as_floats: dict[bool, Table] = {}
    for table, person in ((each, each.person) for each in tables if each.person):
        top = next(table.read({PERSON: person}).in_turn())[PERSON].head(1000).drop_nulls()
        if len(top) and (is_text(top.dtype) or top.dtype.is_integer()):
            as_floats[top.cast(pl.String).str.contains(r"^\d+\.0$").all()] = table
    if len(as_floats) > 1:
        odd, plain = as_floats[True], as_floats[False]
        raise InvalidValue(
            f"The IDs of {odd.name}.{odd.person_column} end in .0, and those of {plain.name} do "
            "not, so no person would match. Export them as whole numbers."
        )


def inherit_person(keys: Sequence[ForeignKey]) -> None:
    """Gives each row of the keys' child the person that all of them lead to, or else nobody."""

    def where_equal(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
        return ours.select(pl.when(pl.col(PERSON) == theirs[PERSON]).then(PERSON))

    people = reduce(lambda a, b: a.zip(b, where_equal), map(_person_through, keys))
    keys[0].child.person = keys[0].child.add("inherited", people)[PERSON]


def _person_through(key: ForeignKey) -> PartitionedTable:
    """A key that several people share, as a household's is, leads to none of them."""
    assert key.parent.person, "only a table with a person can pass it on"
    ours, theirs = key.ends()
    pairs = key.parent.read({KEY: theirs, PERSON: key.parent.person}, pl.col(theirs).is_not_null())
    if not key.parent.is_unique(theirs):
        unique = partial(pl.DataFrame.unique, maintain_order=True)
        pairs = pairs.repartition([KEY], unique).map(unique)
        pairs = pairs.map(lambda part: part.filter(pl.col(KEY).is_unique()))
    return left_join(key.child.read({KEY: ours}), pairs, [KEY]).columns([PERSON])


def partition_by_person(tables: Sequence[Table], keys: Sequence[ForeignKey] = ()) -> None:
    """Links the tables that have a person, or whose `keys` lead to one. Parents come first.

    All rows of one person then have the same partition number, in all of those tables.
    """
    named = [(table, table.person_column) for table in tables if table.person_column]
    for (table, _), stored in zip(named, spell_alike(named), strict=True):
        table.person = stored
    for table in tables:
        leading = [key for key in keys if key.child is table and key.parent.person]
        if leading and not table.person:
            inherit_person(leading)
    linked = {table: table.person for table in tables if table.person}
    everything = [
        table.read({name: name for name in table.schema} | {PERSON: person})
        for table, person in linked.items()
    ]
    for table, parts in zip(linked, joins.repartition_alike(everything, PERSON), strict=True):
        # Many passes follow, each over a few columns, and buckets hold all columns in small blocks.
        table.store(parts.columns(list(table.schema)).map(pl.DataFrame.clone))
        table.is_linked = True
    people = [table.read({PERSON: person}) for table, person in linked.items()]
    if not all(table.schema[person].is_integer() for table, person in linked.items()):
        people = _numbered(people)
    for table, column in zip(linked, people, strict=True):
        table.store(column)


def _numbered(people: list[PartitionedTable]) -> list[PartitionedTable]:
    """Numbers stand for the IDs of tables that are partitioned alike, as they are joined sooner."""

    def number(partition: int, ids: pl.DataFrame) -> pl.DataFrame:
        numbers = pl.Series(PERSON, factorize(ids).group_ids, pl.Int64) + (partition << 32)
        return numbers.set(ids[PERSON].is_null(), None).to_frame()

    def of_table(starts: list[int], heights: list[int]) -> PartitionedTable:
        return numbered.map_numbered(lambda at, part: part.slice(starts[at], heights[at]))

    numbered = reduce(_stacked, people).map_numbered(number).persist()
    heights = np.array([table.heights() for table in people])
    return list(map(of_table, (heights.cumsum(0) - heights).tolist(), heights.tolist()))


def _stacked(upper: PartitionedTable, lower: PartitionedTable) -> PartitionedTable:
    return upper.zip(lower, pl.DataFrame.vstack)


def join(
    left: PartitionedTable, right: PartitionedTable, on: Sequence[str], how: How
) -> PartitionedTable:
    """Joins what was read from linked tables, and keeps the partitions and order of `left`."""
    if PERSON in on:
        return left.zip(right, partial(joins.join_frames, on=on, how=how))
    return joins.join(left, right, on, how)


def keep_people(table: Table, people: PartitionedTable, reason: str) -> None:
    """Drops the rows of all but `people`, who were read from a table that it is linked to."""
    table.drop(reason, join(_kept_rows(table, {PERSON: PERSON}), people, [PERSON], "anti"))


class Cascade:
    """Drops the rows that refer to a dropped row, and everywhere whoever has left one table.

    With `within_person`, a foreign key matches only the rows of the same person, so that no row
    depends on anyone else's. Differential privacy needs that, or its sensitivity would be wrong.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        keys: Sequence[ForeignKey],
        within_person: bool,
        reason: str = "linked",
    ) -> None:
        self._keys, self._within_person, self._reason = keys, within_person, reason
        self._linked = [table for table in tables if table.is_linked]
        # The rows that each table had left when it was last followed, by key and by person.
        self._by_key = {table: table.height for table in tables}
        self._by_person = {table: table.height for table in self._linked}

    def drop_orphans(self) -> None:
        """Drops the rows that refer to a row which was never there."""
        for key in self._keys:
            ours, theirs = self._ends(key)
            is_null = pl.col(ours.get(KEY, PERSON)).is_null()
            if key.required:
                key.child.drop_where("nobody", is_null)
            referring = _kept_rows(key.child, ours, ~is_null)
            key.child.drop("orphan", join(referring, key.parent.read(theirs), list(ours), "anti"))

    def settle(self) -> None:
        """Follows the rows that were dropped since the last call, until no more follow."""
        while changed := _shrunk(self._by_key):
            self._by_key |= {table: table.kept_count for table in changed}
            for key in self._keys:
                # A key to the person goes with the person.
                if key.parent in changed and not key.is_person:
                    self._follow_key(key)
            if len(self._linked) > 1 and (changed := _shrunk(self._by_person)):
                self._follow_people(changed)
                self._by_person = {table: table.kept_count for table in self._linked}

    def _ends(self, key: ForeignKey) -> tuple[Columns, Columns]:
        """The columns of the child and of the parent that must be equal."""
        if key.is_person:
            return {PERSON: PERSON}, {PERSON: PERSON}
        ours, theirs = key.ends()
        person = {PERSON: PERSON} if self._within_person else {}
        return {KEY: ours} | person, {KEY: theirs} | person

    def _follow_key(self, key: ForeignKey) -> None:
        child, parent = key.child, key.parent
        ours, theirs = self._ends(key)
        gone = [_without_kept_row(parent, theirs, list(theirs))]
        if parent.is_linked and not (child.person_column or parent.is_unique(theirs[KEY])):
            # A row under a key that people share, such as a household, may be about any one.
            gone.append(_without_kept_row(parent, {**theirs, PERSON: PERSON}, [PERSON]))
        for keys in gone:
            child.drop(self._reason, join(_kept_rows(child, ours), keys, list(ours), "semi"))

    def _follow_people(self, changed: list[Table]) -> None:
        person = {PERSON: PERSON}
        each_table = (_without_kept_row(table, person, [PERSON]) for table in changed)
        gone = reduce(_stacked, each_table).persist()
        for table in self._linked:
            table.drop(self._reason, join(_kept_rows(table, person), gone, [PERSON], "semi"))


def restore_referred(keys: Sequence[ForeignKey], reason: str) -> None:
    """Of the rows that were dropped for `reason`, keeps all that a kept row leads to by `keys`."""
    followed: dict[ForeignKey, int] = {}
    while stale := [key for key in keys if followed.get(key) != key.child.kept_count]:
        key = stale[0]
        followed[key] = key.child.kept_count
        if reason in key.parent.dropped:
            ours, theirs = key.ends()
            dropped = key.parent.read({KEY: theirs, ROW_ID: ROW_ID}, pl.col(DROP_REASON) == reason)
            referring = key.child.read({KEY: ours}, KEPT)
            key.parent.restore(reason, join(dropped, referring, [KEY], "semi"))


def clear_dangling(key: ForeignKey, column: str) -> PartitionedTable:
    """The child's stored `column`, with null in each row that refers to no kept row."""
    ours, theirs = key.ends()
    known = key.parent.read({KEY: theirs}, KEPT)
    dangling = join(key.child.read({KEY: ours, ROW_ID: ROW_ID}), known, [KEY], "anti")
    return key.child.overwrite(column, dangling, pl.lit(None))


def _shrunk(heights: dict[Table, int]) -> list[Table]:
    return [table for table, height in heights.items() if table.kept_count < height]


def _kept_rows(table: Table, columns: Columns, *conditions: pl.Expr) -> PartitionedTable:
    return table.read({**columns, ROW_ID: ROW_ID}, pl.all_horizontal(KEPT, *conditions))


def _without_kept_row(table: Table, columns: Columns, on: list[str]) -> PartitionedTable:
    """The dropped rows that agree in `on` with no kept one. Only they, the fewer, are hashed."""
    dropped = table.read(columns, ~KEPT)
    if table.is_unique(columns[on[0]]):
        return dropped
    return join(dropped, join(table.read(columns, KEPT), dropped, on, "semi"), on, "anti")
