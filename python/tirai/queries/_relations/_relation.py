"""Rows that are made from tables by steps, and what is publicly known of them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from tirai._base.errors import InvalidValue, TiraiError
from tirai._base.redaction import redact_errors
from tirai._columns.frames import frame_from_series, select_columns
from tirai._dp.rowwise import Step, infer_schema
from tirai._engine.table import PartitionedTable

# The column that says whose a row is. It is in no schema, so no query can read or replace it. It is
# the same for all rows where there are no people.
PERSON = "\x1fperson"
# The most tables, joins and groupings in one query.
MOST_PARTS = 64

# A table, and a column of it that is declared as a key.
Key = tuple[str, str]

_POLARS_FAILED = (
    "Polars failed on an expression that tirai allows. The charge stands. Please report the "
    "expression."
)


class Origin(ABC):
    """What a relation's rows are made from, before its steps."""

    @abstractmethod
    def inputs(self, wanted: Collection[str]) -> list[tuple["Relation", set[str]]]:
        """The relations that it reads, and the columns that it needs of each to make `wanted`."""

    @abstractmethod
    def combine(self, tables: Sequence[PartitionedTable], wanted: set[str]) -> PartitionedTable:
        """Takes the rows of its `inputs`. The result has at least `wanted` and `PERSON`."""

    @abstractmethod
    def text(self) -> list[str]: ...


@dataclass(frozen=True)
class Scan:
    """A table by name. The only table of `tirai.private(frame)` has none."""

    table: str


@dataclass(frozen=True, repr=False, eq=False)
class Relation:
    """`schema` is that after the `steps`.

    Attributes:
        keys: For each column, the declared keys whose values it holds.
        optional: The columns that a left join may have filled with nulls.
        private: False for rows that are made of public tables or noisy answers alone.
        single: Whether nobody has more than one row.
        dated: Whether every row needs a row that a ledger's periods divide.
        level: How many foreign keys its rows are from the person. It decides speed alone.
        parts: Its tables, joins and groupings, each as often as it is used.
    """

    origin: Origin | Scan
    schema: pl.Schema
    steps: tuple[Step, ...] = ()
    keys: Mapping[str, frozenset[Key]] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    private: bool = True
    single: bool = False
    dated: bool = False
    level: int = 0
    parts: int = 1

    def __post_init__(self) -> None:
        if PERSON in self.schema:
            raise InvalidValue(f"The name {PERSON!r} is tirai's own. Give the column another.")
        if self.parts > MOST_PARTS:
            raise InvalidValue(
                f"A query may have {MOST_PARTS} tables, joins and groupings in all, where one that "
                "is used twice counts twice. Ask several smaller queries."
            )

    def then(self, step: Step) -> "Relation":
        made = infer_schema(step.apply, {name: self.schema[name] for name in step.reads})
        schema = pl.Schema({**self.schema, **{name: made[name] for name in step.writes}})
        known = {name: name for name in schema if name not in step.writes} | dict(step.copies)
        return replace(self._knowing(known), schema=schema, steps=(*self.steps, step))

    def renamed(self, names: Mapping[str, str]) -> "Relation":
        """Only some columns. Takes, for each new name, the present one."""
        schema = pl.Schema({new: self.schema[old] for new, old in names.items()})
        origin = _Renamed(self, names)
        if isinstance(self.origin, _Renamed) and not self.steps:
            first = self.origin
            origin = _Renamed(first.source, {new: first.names[old] for new, old in names.items()})
        return replace(self._knowing(names), origin=origin, schema=schema, steps=())

    def keys_in(self, names: Iterable[str]) -> frozenset[Key]:
        """The declared keys that those columns hold in every row."""
        sure = (name for name in names if name not in self.optional)
        return frozenset().union(*(self.keys.get(name, ()) for name in sure))

    def needs(self, wanted: Collection[str]) -> dict[str, set[str]]:
        """The columns that each table must give for the `wanted` ones."""
        _, first = self._needed(wanted)
        if isinstance(self.origin, Scan):
            return {self.origin.table: first}
        found: dict[str, set[str]] = {}
        for relation, names in self.origin.inputs(first):
            for table, columns in relation.needs(names).items():
                found.setdefault(table, set()).update(columns)
        return found

    def evaluate(
        self, tables: Mapping[str, PartitionedTable], wanted: Collection[str]
    ) -> PartitionedTable:
        """The `wanted` columns and `PERSON`. Private `tables` are partitioned alike, by person."""
        steps, first = self._needed(wanted)
        if isinstance(self.origin, Scan):
            rows = tables[self.origin.table]
        else:
            inputs = [each.evaluate(tables, names) for each, names in self.origin.inputs(first)]
            rows = self.origin.combine(inputs, first)
        return rows.map(partial(_apply, steps, [*sorted(first), PERSON], [*sorted(wanted), PERSON]))

    def text(self) -> list[str]:
        """All that defines its rows but the tables' own. Ledgers hold it, so it must not change."""
        if not isinstance(self.origin, Scan):
            start = self.origin.text()
        else:
            start = [f"table({self.origin.table!r})"] if self.origin.table else []
        return [*start, *(step.text() for step in self.steps)]

    def _knowing(self, names: Mapping[str, str]) -> "Relation":
        """What is known of each present column passes to its new name."""
        keys = {new: self.keys[old] for new, old in names.items() if old in self.keys}
        optional = frozenset(new for new, old in names.items() if old in self.optional)
        return replace(self, keys=keys, optional=optional)

    def _needed(self, wanted: Collection[str]) -> tuple[list[Step], set[str]]:
        """The steps that bear on `wanted`, and the columns that they start from."""
        steps, names = [], set(wanted)
        for step in reversed(self.steps):
            if step.drops_rows or not names.isdisjoint(step.writes):
                steps.append(step)
                names = names.difference(step.writes).union(step.reads)
        return steps[::-1], names


def _apply(
    steps: Sequence[Step], first: list[str], last: list[str], part: pl.DataFrame
) -> pl.DataFrame:
    if not steps:
        return select_columns(part, last)
    plan = select_columns(part, first).lazy()
    for step in steps:
        plan = step.apply(plan)
    with redact_errors(_POLARS_FAILED, TiraiError):
        return plan.select(pl.selectors.by_name(last)).collect(engine="in-memory")


@dataclass(frozen=True, repr=False, eq=False)
class _Renamed(Origin):
    source: Relation
    names: Mapping[str, str]

    def inputs(self, wanted: Collection[str]) -> list[tuple[Relation, set[str]]]:
        return [(self.source, {self.names[name] for name in wanted})]

    def combine(self, tables: Sequence[PartitionedTable], wanted: set[str]) -> PartitionedTable:
        names = {name: self.names[name] for name in wanted} | {PERSON: PERSON}
        return tables[0].map(
            lambda part: frame_from_series(part[old].alias(new) for new, old in names.items())
        )

    def text(self) -> list[str]:
        return [*self.source.text(), f"select({dict(self.names)})"]
