"""What becomes of each key of a table: it is made up, copied from a parent, or looked up."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series
from tirai._columns.text import is_text
from tirai._relational.ownership import comparable, person_links
from tirai._relational.tables import Link, Tables, source_of
from tirai.synth._schema import KINDS, Schema, Surrogate

# Beside its parent's key, a column of such a name says when a row is, and so is not made up.
_TIME = re.compile(
    r"((^|[\W_])|(?<=[a-z])(?=[A-Z]))"
    r"(?i:year|quarter|season|month|week|day|date|time|timestamp|at|on)(ID)?$"
)


class LookUp(NamedTuple):
    """A key to a public table. Its `free` columns are modelled as one, under the first's name."""

    link: Link
    free: tuple[str, ...]

    def options(self, public: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
        """The distinct values that the free columns may have, under their names."""
        table = public[self.link.parent]
        keys = dict(zip(self.link.columns, self.link.keys, strict=True))
        cells = (comparable(table[keys[n]], table[keys[n]].dtype).alias(n) for n in self.free)
        found = frame_from_series(cells).drop_nulls()
        return found.filter(factorize(found).firsts())


class Keys(NamedTuple):
    """The keys of a private table. All of this follows from its declaration and types."""

    # To private tables, the furthest from the person first. A row is drawn as a child of the first
    # that is not null. Where the person's own table has many rows a person, it refers to itself.
    links: list[Link]
    look_ups: list[LookUp]
    # The columns that are made up, with their kinds.
    made: dict[str, str]
    # Those of them that count from 1 under each parent, and those that are spelled in digits alone.
    numbered: list[str]
    digits: list[str]
    # Modelled columns that must not repeat. A row that would is left out.
    distinct: list[tuple[str, ...]]
    order: str | None
    max_rows: int | None

    def modelled(self, names: Sequence[str]) -> list[str]:
        taken = {*self.made, *(column for link in self.links for column in link.columns)}
        taken.update(column for each in self.look_ups for column in each.free[1:])
        return [name for name in names if name not in taken]


def plan_keys(
    tables: Tables, schema: Mapping[str, Schema], max_rows: Mapping[str, int]
) -> dict[str, Keys]:
    """For each private table, parents first. Refuses what cannot be done, and reads no row."""
    assert tables.person
    planned, depth, (root, person) = dict[str, Keys](), dict[str, int](), tables.person
    # The columns whose values are made up, in their own table or in one above.
    invented: set[tuple[str, str]] = set()
    for name, links in person_links(tables).items():
        links = sorted(links, key=lambda link: -depth[link.parent])
        depth[name] = depth[links[0].parent] + 1 if links else 0
        if name == root and (person,) not in tables.unique[name]:
            links = [Link(name, (person,), name, (person,))]
        keys = planned[name] = _plan_table(tables, name, links, schema.get(name, {}), planned)
        planned[name] = keys._replace(max_rows=max_rows.get(name))
        invented.update((name, column) for column in keys.made)
        for link in links:
            pairs = zip(link.columns, link.keys, strict=True)
            invented.update(
                (name, c)
                for c, key in pairs
                if link.parent == name or (link.parent, key) in invented
            )
        for link, _ in keys.look_ups:
            if both := [column for column in link.columns if (name, column) in invented]:
                raise InvalidValue(
                    f"{name}.{both[0]} is a key that is made up, so it cannot refer to the public "
                    f"table {link.parent!r}. Leave that foreign key out."
                )
        for link in links:
            for column in (c for c in link.columns if (name, c) in invented):
                _require_makeable(name, column, source_of(tables, name).schema[column])
    for name, keys in planned.items():
        links = sorted(_with_implied(keys.links, planned), key=lambda link: -depth[link.parent])
        planned[name] = keys._replace(links=links)
    return planned


def _with_implied(links: list[Link], planned: Mapping[str, Keys]) -> list[Link]:
    """Adds each key that lies within a composite one, as a patient does in (patient, visit).

    It says whose a row is if the rest of the composite key is null.
    """
    found = {link.parent: link for link in links}
    for link in links:
        own = dict(zip(link.keys, link.columns, strict=True))
        for child, columns, parent, keys in planned[link.parent].links:
            if child != parent and set(columns) < set(own):
                found.setdefault(
                    parent, Link(link.child, tuple(own[c] for c in columns), parent, keys)
                )
    return list(found.values())


def _plan_table(
    tables: Tables, name: str, links: list[Link], schema: Schema, above: Mapping[str, Keys]
) -> Keys:
    assert tables.person
    source = source_of(tables, name)
    dtypes, inherited = source.schema, {column for link in links for column in link.columns}
    order = tables.order.get(name) if links and tables.order.get(name) not in inherited else None
    made = {c: kind for c, kind in schema.items() if isinstance(kind, str) and kind in KINDS}
    copied = {column for link in links if link.parent != name for column in link.columns}
    made = {column: kind for column, kind in made.items() if column not in copied}
    if not links:
        made.setdefault(tables.person[1], "key")

    fixed, look_ups = {*inherited, order}, []
    for link in tables.foreign_keys:
        if link.child == name and link.parent in tables.public:
            look_ups.append(LookUp(link, tuple(c for c in link.columns if c not in fixed)))
            fixed.update(link.columns)
            made = {c: kind for c, kind in made.items() if c not in link.columns or not links}
    for column, fact in schema.items():
        is_key = column in {*fixed, *made} and column != order
        if is_key and not (isinstance(fact, str) and fact in KINDS):
            raise InvalidValue(
                f"{name}.{column} is a key, whose values follow from the tables. Leave it out of "
                "the schema."
            )
    if order in made:
        raise InvalidValue(f"{name}.{order} gives the order, so it cannot be made up.")

    referred = {link.keys for link in tables.foreign_keys if link.parent == name}
    unique = list(tables.unique[name])
    numbered: list[str] = []
    distinct: list[tuple[str, ...]] = []
    for column in () if name in tables.primary_keys else dtypes:
        taken = column in {*fixed, *schema} or any(column in key for key in unique)
        unique += [(column,)] * (
            is_named_as_key(name, column) and not taken and _can_be_made(dtypes[column])
        )
    for key in sorted(unique, key=len):
        own = [c for c in key if c not in fixed and c not in schema and _can_be_made(dtypes[c])]
        own = [c for c in own if inherited.isdisjoint(key) or not _TIME.search(c)]
        if any(c in made and c not in numbered and c not in inherited for c in key):
            continue
        if own and (key in referred or len(set(key) - inherited) == 1 or inherited.isdisjoint(key)):
            made[own[-1]] = "key"
            parent = above.get(links[0].parent) if len(links) == 1 else None
            alone = len(links) == 1 and (parent is None or _has_one_path(parent, above))
            numbered += [own[-1]] * (alone and set(links[0].columns) <= set(key))
        elif inherited.isdisjoint(key):
            raise InvalidValue(
                f"The key {', '.join(key)} of {name!r} has no column whose values can be made up, "
                "so it cannot be kept unique. Use a key of integers or strings, and declare no "
                "values for it."
            )
        else:
            distinct.append(key)

    for column, kind in made.items():
        if kind != "key":
            Surrogate.checked(column, dtypes[column], kind)
        _require_makeable(name, column, dtypes[column])
    digits = [c for c in dtypes if source.origin.untyped or _feeds_a_number(tables, name, c)]
    return Keys(links, look_ups, made, numbered, digits, distinct, order, None)


def is_named_as_key(table: str, column: str) -> bool:
    """Whether it is called as the table's own key usually is: `id`, or `visit_id` in `visits`."""
    stems = table.casefold(), table.casefold().removesuffix("s")
    return column.casefold() in {"id", *(f"{stem}{gap}id" for stem in stems for gap in ("", "_"))}


def _has_one_path(keys: Keys, above: Mapping[str, Keys]) -> bool:
    parents = [link.parent for link in keys.links if link.parent != link.child]
    return len(parents) <= 1 and all(_has_one_path(above[each], above) for each in parents)


def _can_be_made(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or isinstance(dtype, pl.String | pl.Categorical | pl.Binary)


def _require_makeable(table: str, column: str, dtype: pl.DataType) -> None:
    if not _can_be_made(dtype):
        raise InvalidType(
            f"A made-up key cannot have the type {dtype.base_type()} of {table}.{column}. Cast it "
            "to an integer or a String."
        )


def _feeds_a_number(tables: Tables, name: str, column: str) -> bool:
    """Whether a column that is not text refers to this one."""
    children = (
        (link.child, link.columns[link.keys.index(column)])
        for link in tables.foreign_keys
        if link.parent == name and column in link.keys and name not in tables.public
    )
    return any(
        not is_text(source_of(tables, child).schema[own]) or _feeds_a_number(tables, child, own)
        for child, own in children
    )


def make_key(keys: Keys, name: str, dtype: pl.DataType, numbers: pl.Series) -> pl.Series:
    """The made-up values of the rows that have those `numbers`, which count from 1."""
    kind = keys.made.get(name, "key")
    if kind != "key":
        least, most = (cast(int, end or 1) for end in (numbers.min(), numbers.max()))
        return Surrogate(name, dtype, kind).make(least - 1, most).gather(numbers - least)
    if is_text(dtype) and name not in (*keys.digits, *keys.numbered):
        numbers = "synthetic-" + numbers.cast(pl.String)
    elif dtype == pl.Binary:
        numbers = numbers.cast(pl.String).str.zfill(16)
    return numbers.cast(dtype).alias(name)


def load_keys(entry: dict[str, Any]) -> Keys:
    keys = Keys(**entry)
    return keys._replace(
        links=list(map(load_link, keys.links)),
        look_ups=[LookUp(load_link(link), tuple(free)) for link, free in keys.look_ups],
        distinct=list(map(tuple, keys.distinct)),
    )


def load_link(entry: Sequence[Any]) -> Link:
    child, columns, parent, keys = entry
    return Link(child, tuple(columns), parent, tuple(keys))
