"""Checks the arguments of a synthesis of linked tables. Nothing here reads a private row."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue, TiraiError
from tirai._base.validate import Number, check_int, listing, require_column
from tirai._base.wording import worded
from tirai._columns.frames import is_ordered, require_flat
from tirai._dp.domain import MOST_CATEGORIES, Bounds
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.unit import MOST_CONTRIBUTIONS
from tirai._io.options import Options
from tirai._relational.ownership import person_links
from tirai._relational.tables import Tables, source_of, split_column
from tirai.accounting import Budget, Charge
from tirai.synth import _points
from tirai.synth._linked.keys import Keys, plan_keys
from tirai.synth._schema import Categories, Declared, Range, Schema, column_domains, with_person
from tirai.synth._text_types.reading import TextTypes, plan_types

# A table and one of its columns.
Place = tuple[str, str]

_MOST_COLUMNS = 500
_AS_ORDER = worded(
    python="Cast it to a date, a time or a number.",
    command="Declare its bounds in the file of --schema, as dates, times or numbers.",
    policy="Give it a low and a high, as dates, times or numbers.",
)


class TablePlan(NamedTuple):
    """`dtypes` and `schema` are of the modelled columns, where a look-up is a number."""

    keys: Keys
    dtypes: pl.Schema
    schema: Schema
    text: TextTypes | None

    def domains(self, dtypes: pl.Schema, pure: bool) -> dict[str, Categories | Range]:
        found = column_domains(dtypes, self.schema, pure)
        domains = {
            name: each for name, each in found.items() if isinstance(each, Categories | Range)
        }
        order = self.keys.order
        if order and not is_ordered(dtypes[order]):
            raise InvalidType(f"The order {order!r} has the type {dtypes[order]}. {_AS_ORDER}")
        if order and isinstance(domains[order], Categories):
            raise InvalidValue(f"For the order {order!r}, declare bounds and not a list.")
        return domains


@dataclass(frozen=True)
class LinkedPlan:
    """A synthesis whose arguments are checked. `execute_linked` charges `charge` once a person."""

    charge: Charge
    tables: Tables
    # Parents come first.
    private: dict[str, TablePlan]
    public: dict[str, pl.DataFrame]
    orderings: list[tuple[Place, Place]]
    # How many people will be sampled, if that is known.
    people: int | None

    def dtypes(self, name: str, learned: Mapping[str, pl.DataType] | None = None) -> pl.Schema:
        """The types of a table's copy, as far as they are known."""
        given = source_of(self.tables, name).schema
        if name in self.public:
            return given
        table = self.private[name]
        looked_up = {column for each in table.keys.look_ups for column in each.free}
        own = {c: t for c, t in (learned or table.dtypes).items() if c not in looked_up}
        return pl.Schema({**given, **own})


def plan_linked(
    tables: Tables,
    *,
    epsilon: Number,
    delta: Number | None = None,
    schema: Mapping[str, Schema] | None = None,
    max_rows: Mapping[str, int] | int | None = None,
    orderings: Iterable[Iterable[str]] = (),
    budget: Budget | None = None,
    people: int | None = None,
    text: Mapping[str, Options] | None = None,
) -> LinkedPlan:
    """`text` says how some tables spell their declared types. Their other text then stays text."""
    privacy, names = PrivacyParameters.checked(epsilon, delta, budget), list(person_links(tables))
    if max_rows is not None and not isinstance(max_rows, Mapping):
        max_rows = dict.fromkeys(names, max_rows)
    limits = {
        name: check_int(f"max_rows for {name!r}", most, 1, MOST_CONTRIBUTIONS)
        for name, most in _by_table("max_rows", max_rows, names, '{"visits": 20}').items()
    }
    facts = _by_table("schema", schema, names, '{"visits": {"cost": tirai.Bounds(0, 500)}}')
    facts = {name: with_person(each, None) for name, each in facts.items()}
    for name, each in facts.items():
        for column in each:
            require_column(column, source_of(tables, name).schema)
    public = {name: source_of(tables, name).collect() for name in tables.public}
    pairs = _pairs(tables, orderings)
    private = {}
    for name, keys in plan_keys(tables, facts, limits).items():
        try:
            ordered: list[Iterable[str]] = [[a[1], b[1]] for a, b in pairs if a[0] == b[0] == name]
            declared = Declared(facts.get(name, {}), ordered, [])
            private[name] = _plan_table(
                tables, name, keys, declared, public, (text or {}).get(name)
            )
            private[name].domains(private[name].dtypes, privacy.delta == 0)
        except TiraiError as error:
            if len(tables) > 1:
                error.args = (f"In the table {name!r}: {error.args[0]}",)
            raise
    for pair in pairs:
        _require_comparable(pair, private)
    return LinkedPlan(privacy.divisible_charge, tables, private, public, pairs, people)


def _by_table(name: str, given: object, tables: list[str], example: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InvalidType(f"For linked tables, {name} goes by table, such as {example}.")
    if unknown := [table for table in given or () if table not in tables]:
        raise InvalidValue(
            f"For linked tables, {name} goes by table, such as {example}, and {unknown[0]!r} is "
            f"not a private table. Those are {listing(tables)}."
        )
    return given or {}


def _plan_table(
    tables: Tables,
    name: str,
    keys: Keys,
    declared: Declared,
    public: Mapping[str, pl.DataFrame],
    text: Options | None,
) -> TablePlan:
    source = source_of(tables, name)
    if len(source.schema) > _MOST_COLUMNS:
        raise InvalidValue(f"Synthesis takes {_MOST_COLUMNS} columns, not {len(source.schema)}.")
    for column, dtype in source.schema.items():
        require_flat(pl.Series(column, dtype=dtype))
    dtypes = pl.Schema(
        {column: source.schema[column] for column in keys.modelled(source.schema.names())}
    )
    schema = {column: fact for column, fact in declared.schema.items() if column in dtypes}
    for each in (each for each in keys.look_ups if each.free):
        if not (count := each.options(public).height):
            raise InvalidValue(f"{each.link} refers to {each.link.parent!r}, which has no keys.")
        numbers = list(range(count)) if count <= MOST_CATEGORIES else Bounds(0, count - 1)
        dtypes[each.free[0]], schema[each.free[0]] = pl.Int64(), numbers
    types = None
    if text or source.origin.untyped:
        # A column that is in an ordering is read as numbers or dates.
        chains = [*declared.orderings, *([name] * 2 for name in filter(None, [keys.order]))]
        types = plan_types(
            dtypes, Declared(schema, chains, []), text or source.origin.options, not text, ()
        )
    return TablePlan(keys, types.dtypes if types else dtypes, schema, types)


def _pairs(tables: Tables, orderings: Iterable[Iterable[str]]) -> list[tuple[Place, Place]]:
    pairs: list[tuple[Place, Place]] = []
    for chain in orderings:
        if not isinstance(chain, list | tuple) or len(chain) < 2:
            raise InvalidType('orderings takes tuples, such as [("users.joined", "orders.day")].')
        pairs += itertools.combinations([split_column(tables, name) for name in chain], 2)
    return pairs


def _require_comparable(pair: tuple[Place, Place], private: Mapping[str, TablePlan]) -> None:
    def leads(child: str, parent: str) -> bool:
        links = (link for link in private[child].keys.links[:1] if link.parent != child)
        return child == parent or any(leads(link.parent, parent) for link in links)

    named, types = " and ".join(".".join(place) for place in pair), []
    for table, column in pair:
        own = private.get(table)
        looked_up = own and any(column in each.free for each in own.keys.look_ups)
        if (
            own is None
            or looked_up
            or column not in own.dtypes
            or isinstance(own.schema.get(column), list | tuple)
        ):
            raise InvalidValue(
                f"The ordering of {named} needs columns of private tables that are no keys, and "
                "have no list of values."
            )
        types += [] if own.text and column in own.text.parsed else [own.dtypes[column]]
    if not all(map(is_ordered, types)) or (len(types) == 2 and not _points.conversion(*types)):
        raise InvalidValue(f"The ordering of {named} needs two numbers, or two dates or times.")
    if not (leads(pair[0][0], pair[1][0]) or leads(pair[1][0], pair[0][0])):
        raise InvalidValue(f"The ordering of {named} needs one table, or one below the other.")
