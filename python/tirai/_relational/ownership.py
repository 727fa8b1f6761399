"""Whose each row of linked tables is, for differential privacy. No cell makes anything raise.

A person's rows are those whose nearest foreign key that is not null leads to them. A row is left
out if that key finds no row or the rows of several people, or if another of its keys finds no row
of the same person. So removing a person with their rows changes nothing of any other row in use.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._columns.codes import factorize
from tirai._columns.declared_types import read_as
from tirai._columns.frames import frame_from_series, spare_name
from tirai._columns.text import is_text
from tirai._engine.joins import left_join, repartition_alike
from tirai._engine.table import PartitionedTable
from tirai._relational.tables import Link, Tables, source_of

_TWO_PEOPLE = (
    "so one row may be about two people, and could be protected as neither's. Keep the foreign key "
    "of the person whose row it is, and drop the other with its column."
)


def person_links(tables: Tables, names: Iterable[str] | None = None) -> dict[str, list[Link]]:
    """The foreign keys that lead from each private table to the person, the nearest first.

    It covers `names`, by default all private tables, and those on their way. Parents come before
    their children, and the person's own table, which has no such key, comes first.
    """
    if tables.person is None:
        raise InvalidValue('Say whose the rows are, as in Tables(..., person="users.id").')
    root = tables.person[0]
    links: dict[str, list[Link]] = {}
    waiting = [root, *(n for n in (tables if names is None else names) if n not in tables.public)]
    while waiting:
        if (name := waiting.pop(0)) not in links:
            own = (link for link in tables.foreign_keys if link.child == name)
            links[name] = [link for link in own if link.parent not in tables.public]
            waiting += [link.parent for link in links[name]]
    if astray := [name for name in links if name != root and not links[name]]:
        raise InvalidValue(
            f"No foreign key leads from {listing(astray)} to the person, "
            f"{'.'.join(tables.person)}. Add the key, or leave the table out. If it is a look-up "
            f"table that holds no one's data, declare it public, as in public={astray}."
        )
    for name, own_links in links.items():
        for at, link in enumerate(own_links):
            if link.parent == name:
                raise InvalidValue(f"{link} refers to another row of {name!r}, {_TWO_PEOPLE}")
            if twin := next((each for each in own_links[:at] if each.parent == link.parent), None):
                raise InvalidValue(
                    f"{twin} and {link} both refer to {link.parent!r}, {_TWO_PEOPLE}"
                )
    parents = {name: [link.parent for link in own] for name, own in links.items()}
    try:
        ordered = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise InvalidValue(
            f"The foreign keys of {listing(error.args[1][1:])} go round in a circle. Drop the key "
            "that leads away from the person, with its column."
        ) from None
    depth = {root: 0}
    for name in ordered[1:]:
        links[name].sort(key=lambda link: depth[link.parent])
        depth[name] = depth[links[name][0].parent] + 1
    return {name: links[name] for name in ordered}


def person_column(tables: Tables) -> str:
    """The name under which `rows_by_person` adds the person. No table has such a column."""
    return spare_name((c for name in tables for c in source_of(tables, name).schema), "person")


def rows_by_person(
    tables: Tables, columns: Mapping[str, Sequence[str]], *, together: bool = True
) -> dict[str, PartitionedTable]:
    """Reads some columns of private tables, and adds `person_column`, which is never null.

    The results are stored. If `together`, all rows of a person have the same partition number in
    all of them, so that they can be zipped. Each table is read once.
    """
    person, owned = person_column(tables), owners(tables, columns)
    kept = [
        owned[name].columns([*names, person]).map(lambda part: part.drop_nulls(person))
        for name, names in columns.items()
    ]
    stored = repartition_alike(kept, person) if together else [each.persist() for each in kept]
    return dict(zip(columns, stored, strict=True))


def owners(tables: Tables, columns: Mapping[str, Sequence[str]]) -> dict[str, PartitionedTable]:
    """All rows, with those columns and the keys, and a `person_column` that is null for nobody."""
    links, person = person_links(tables, columns), person_column(tables)
    assert tables.person
    root, key = tables.person
    dtype = source_of(tables, root).schema[key]
    owned: dict[str, PartitionedTable] = {}
    # The column of a table that holds the person's own key, which saves a look-up.
    carried = {root: key}
    for name, own in links.items():
        referred = [k for each in links.values() for e in each if e.parent == name for k in e.keys]
        names = [*columns.get(name, ()), *(c for link in own for c in link.columns), *referred]
        table = source_of(tables, name).read([*names, key] if name == root else names)
        if name == root:
            table = table.map(partial(_with_key_as_person, column=key, like=dtype, person=person))
        for at, link in enumerate(own):
            found = f"{person}{at}"
            if carried.get(link.parent) in link.keys:
                column = link.columns[link.keys.index(carried[link.parent])]
                carried |= {name: column} if at == 0 else {}
                copy = partial(_with_key_as_person, column=column, like=dtype, person=found)
                table = table.map(copy)
            else:
                table = _look_up(tables, table, owned[link.parent], link, found, own[:at])
        if own:
            table = table.map(partial(_agreed, links=own, person=person))
        owned[name] = table.persist() if referred else table
    return owned


def comparable(cells: pl.Series, like: pl.DataType) -> pl.Series:
    """A key in the spelling of the key that it refers to, so that 7 meets 7.0 and "7".

    An empty text, a NaN and a cell that the other type cannot hold become null.
    """
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
        if not like.is_float():
            cells = cells.set(cells != cells.floor(), None).cast(pl.Int64, strict=False)
    if is_text(like) or (is_text(cells.dtype) and like.is_temporal()):
        text = cells.cast(pl.String, strict=False)
        cells = text.set(text == "", None)
        return cells if is_text(like) else read_as(cells, like).cells
    return (cells.cast(pl.String) if is_text(cells.dtype) else cells).cast(like, strict=False)


def link_keys(
    part: pl.DataFrame, columns: Sequence[str], like: Sequence[pl.DataType], prefix: str
) -> pl.DataFrame:
    """One end of a foreign key, `comparable` with the other, under names that both ends share."""
    pairs = enumerate(zip(columns, like, strict=True))
    return frame_from_series(comparable(part[c], t).alias(f"{prefix}:{at}") for at, (c, t) in pairs)


def key_types(tables: Tables, link: Link) -> list[pl.DataType]:
    return [source_of(tables, link.parent).schema[key] for key in link.keys]


def is_blank(part: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """Whether a foreign key refers to nothing: as in SQL, if any of its columns is null."""
    keys = link_keys(part, columns, [part[column].dtype for column in columns], "")
    return keys.select(pl.any_horizontal(pl.all().is_null())).to_series()


def _with_key_as_person(
    part: pl.DataFrame, column: str, like: pl.DataType, person: str
) -> pl.DataFrame:
    return part.hstack([comparable(part[column], like).alias(person)])


def _look_up(
    tables: Tables,
    child: PartitionedTable,
    parent: PartitionedTable,
    link: Link,
    found: str,
    nearer: Sequence[Link],
) -> PartitionedTable:
    """Adds the person that `link` leads to. A key that people share counts among one's own rows."""
    person, like = person_column(tables), key_types(tables, link)
    on = [f"{person}:{at}" for at in range(len(like))]

    def pairs(part: pl.DataFrame) -> pl.DataFrame:
        keys = link_keys(part, link.keys, like, person)
        return keys.hstack([part[person].alias(found)]).drop_nulls(on)

    def distinct(part: pl.DataFrame) -> pl.DataFrame:
        return part.filter(factorize(part).firsts())

    def unshared(part: pl.DataFrame) -> pl.DataFrame:
        groups = factorize(part.select(on))
        return part.filter(groups.sizes[groups.group_ids] == 1)

    known = parent.map(pairs).repartition(on, distinct).map(distinct)
    keyed = child.map(lambda part: part.hstack(link_keys(part, link.columns, like, person)))
    keyed = left_join(keyed, known.map(unshared), on)
    if nearer:
        own, nearest = f"{found}:own", _nearest(nearer, person).alias(f"{person}:nearest")
        matches = known.map(lambda part: part.select(*on, pl.col(found).alias(own), nearest=found))
        matches = matches.map(lambda part: part.rename({"nearest": f"{person}:nearest"}))
        keyed = keyed.map(lambda part: part.hstack(_blanks(part, nearer, person).select(nearest)))
        keyed = left_join(keyed, matches, [*on, f"{person}:nearest"])
        keyed = keyed.map(lambda part: part.with_columns(pl.coalesce(own, found).alias(found)))
        on = [*on, own, f"{person}:nearest"]
    return keyed.map(lambda part: part.drop(on))


def _blanks(part: pl.DataFrame, links: Sequence[Link], person: str) -> pl.DataFrame:
    """For each link, the person that it leads to, and whether it is null."""
    blank = (is_blank(part, e.columns).alias(f"{person}{at}?") for at, e in enumerate(links))
    return frame_from_series([*(part[f"{person}{at}"] for at in range(len(links))), *blank])


def _nearest(links: Sequence[Link], person: str) -> pl.Expr:
    """The person of the first link that is not null."""
    first = pl.when(~pl.col(f"{person}{len(links) - 1}?")).then(f"{person}{len(links) - 1}")
    nearest: pl.Expr = first
    for at in reversed(range(len(links) - 1)):
        nearest = pl.when(f"{person}{at}?").then(nearest).otherwise(f"{person}{at}")
    return nearest


def _agreed(part: pl.DataFrame, links: Sequence[Link], person: str) -> pl.DataFrame:
    """Replaces the person of each link by the one on whom all agree that are not null."""
    found = [f"{person}{at}" for at in range(len(links))]
    if len(links) == 1 and len(links[0].columns) == 1:
        return part.rename({found[0]: person})
    nearest = _nearest(links, person)
    agree = pl.all_horizontal(pl.col(f"{each}?") | (pl.col(each) == nearest) for each in found)
    owner = _blanks(part, links, person).select(pl.when(agree).then(nearest).alias(person))
    return part.drop(found).hstack(owner)
