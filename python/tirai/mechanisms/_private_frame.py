"""A private frame, whose rows are given only for a charge, and the answer that is made of them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, TypeVar

import polars as pl

from tirai._base.progress import progress
from tirai._dp.contributions import bound_contributions
from tirai._dp.randomness import RngSeeds
from tirai._dp.rowwise import column_type
from tirai._dp.unit import check_unit
from tirai._engine.create import from_frame
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.redaction import before_the_charge
from tirai.accounting import Budget, Charge, spend

Value = TypeVar("Value")


@dataclass(frozen=True)
class Answer(Generic[Value]):
    """A `value` that is (epsilon, delta)-DP for adding or removing one `unit`, row or person."""

    value: Value
    epsilon: float
    delta: float
    unit: str


class PrivateFrame:
    """A mechanism plans with the `schema` and the `unit`, and then pays for the rows."""

    def __init__(self, frame: Frame, person: str | None, max_rows: int | None) -> None:
        with before_the_charge():
            self._table = open_table(frame, private=True)
        self.schema = self._table.schema
        self.unit = check_unit(self.schema, person, max_rows, stop_at_key=False)
        self._text: set[str] = set()

    def read_as_numbers(self, columns: Collection[str]) -> None:
        """Parses those columns of a file without types, such as a CSV. Other text becomes null.

        The caller names them, so no type is guessed from a private cell.
        """
        for name in columns:
            column_type(name, self.schema)
        if self._table.origin.untyped:
            self._text = {name for name in columns if self.schema[name] == pl.String}
            self._table = self._table.normalized(self._text - {self.unit.person})
            self.schema = pl.Schema({**self.schema, **dict.fromkeys(self._text, pl.Float64())})

    def pay_for_rows(
        self, columns: Collection[str], charge: Charge, budget: Budget | None, seeds: RngSeeds
    ) -> pl.DataFrame:
        """Those columns and the person's, with each person's contribution bounded.

        They are loaded before the charge, so that a frame that cannot be read costs nothing.
        """
        names = [name for name in self.schema if name in columns or name == self.unit.person]
        with before_the_charge(), progress("Reading the table"):
            rows = self._table.read(names).collect()
        spend(budget, charge, self.unit.name)
        with progress("Bounding contributions"):
            rows = bound_contributions(from_frame(rows), self.unit, seeds).collect()
        return rows.with_columns(
            pl.col(name).str.strip_chars().cast(pl.Float64, strict=False) for name in self._text
        )
