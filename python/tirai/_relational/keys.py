"""Foreign keys: how their two ends are compared, and the person that they lead to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.frames import require_flat
from tirai._columns.text import is_text
from tirai._engine.joins import left_join
from tirai._engine.table import PartitionedTable
from tirai._relational.table import PERSON, Table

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
    child = keys[0].child
    people = _person_through(keys[0])
    for key in keys[1:]:
        people = people.zip(_person_through(key), _where_equal)
    child.person = child.add("inherited", people)[PERSON]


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


def _where_equal(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    return ours.select(pl.when(pl.col(PERSON) == theirs[PERSON]).then(PERSON))
