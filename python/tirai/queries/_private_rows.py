"""The private rows that a query aggregates."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._dp.rowwise import Step
from tirai._dp.unit import BoundOrAuto, PrivacyUnit
from tirai._engine.create import from_partitions
from tirai._engine.table import PartitionedTable
from tirai._io.redaction import before_the_charge
from tirai.accounting import Budget
from tirai.queries._inputs import Inputs
from tirai.queries._relations import PERSON, Relation, TooLarge

# Sums in fixed point must stay within 64 bits.
_MOST_ROWS = 2**32 - 2
_BYTES_TO_COUNT_A_GROUP = 24


@dataclass(frozen=True, repr=False, eq=False)
class PrivateRows:
    inputs: Inputs
    relation: Relation

    @property
    def budget(self) -> Budget:
        return self.inputs.budget

    @property
    def unit(self) -> PrivacyUnit[BoundOrAuto]:
        return self.inputs.unit

    @property
    def schema(self) -> pl.Schema:
        return self.relation.schema

    def then(self, step: Step) -> "PrivateRows":
        return replace(self, relation=self.relation.then(step))

    def is_person(self, name: str) -> bool:
        """Whether that column names the person of every row."""
        return self.inputs.person in self.relation.keys_in([name])

    def read(self, wanted: Collection[str], selecting: bool) -> dict[str, PartitionedTable]:
        """The tables, in the columns that it takes to make `wanted`. It precedes the charge."""
        with before_the_charge():
            tables = self.inputs.read(self.relation.needs(wanted))
            for parts in tables.values():
                if parts.height() > _MOST_ROWS:
                    raise InvalidValue(
                        f"A query takes at most {_MOST_ROWS:,} rows. Filter the frame."
                    )
                if selecting:
                    parts.require_room(_BYTES_TO_COUNT_A_GROUP)
        return tables

    def transform(
        self, tables: Mapping[str, PartitionedTable], wanted: Collection[str]
    ) -> PartitionedTable:
        """The `wanted` columns and `PERSON`, from what was `read`.

        Where a join would not fit in memory, each pass makes it for some people at a time.
        """
        divided, turns = dict(tables), 1
        while True:
            try:
                rows = self.relation.evaluate(divided, wanted)
                if self.relation.parts > 2:
                    rows.height()  # A join on disk shows its size only in a pass.
                return rows
            except TooLarge as large:
                turns *= large.args[0]
                private = (name for name in tables if not self.inputs.is_public(name))
                divided |= {name: _in_turns(tables[name], turns) for name in private}


def _in_turns(table: PartitionedTable, turns: int) -> PartitionedTable:
    def pieces() -> Iterator[pl.DataFrame]:
        for part in table:
            turn = part[PERSON].hash() % turns
            yield from (part.filter(turn == number) for number in range(turns))

    return from_partitions(pieces)
