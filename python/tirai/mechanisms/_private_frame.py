"""What a release promises, for whom, and the answer that says so."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, TypeVar

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import Number, check_int, check_positive, check_probability
from tirai._columns.frames import require_flat
from tirai._dp.calibrate import _sensitivity
from tirai._dp.inputs import collect_private, column_type
from tirai._dp.randomness import RngSeeds, rng_seeds
from tirai.accounting import Budget, checked
from tirai.synth import limit_rows

Value = TypeVar("Value")


@dataclass(frozen=True)
class Answer(Generic[Value]):
    """A `value` that is (epsilon, delta)-DP for adding or removing one `unit`, row or person."""

    value: Value
    epsilon: float
    delta: float
    unit: str


@dataclass(frozen=True)
class Unit:
    """What neighbouring tables differ by: at most `rows` of the rows that `limit` keeps."""

    person: str | None
    rows: int

    @classmethod
    def of(cls, schema: pl.Schema, person: str | None, max_rows: int | None) -> "Unit":
        if person is None and max_rows is None:
            return cls(None, 1)
        if person is None or max_rows is None:
            raise InvalidValue(
                "Give person= and max_rows= together: the noise is sized for that many rows each."
            )
        dtype = column_type(person, schema)
        require_flat(pl.Series(person, dtype=dtype))
        return cls(person, check_int("max_rows", max_rows, 1, 10**6))

    @property
    def name(self) -> str:
        return "row" if self.person is None else "person"

    def read(self, table: pl.DataFrame | pl.LazyFrame, columns: list[str]) -> pl.DataFrame:
        """Those columns and the person's."""
        names = table.collect_schema().names()
        wanted = [at for at, name in enumerate(names) if name in columns or name == self.person]
        return collect_private(table.lazy().select(pl.nth(wanted)))

    def limit(self, data: pl.DataFrame, keys: RngSeeds) -> pl.DataFrame:
        return data if self.person is None else limit_rows(data, self.person, self.rows, next(keys))


def checked_epsilon(epsilon: Number) -> Fraction:
    cost = check_positive("epsilon", epsilon)
    if not Fraction(1, 10**6) <= cost <= 10**12:
        raise InvalidValue(f"These mechanisms take an epsilon from 1e-6 to 1e12, not {epsilon}.")
    return cost


def checked_delta(delta: Number | None, budget: Budget | None) -> Fraction:
    """By default 1e-9, or 0 on a budget that has no delta."""
    if delta is not None:
        return check_probability("delta", delta)
    payer = checked(budget)
    return Fraction(0) if payer is not None and payer.delta == 0 else Fraction(1, 10**9)


def checked_sensitivity(sensitivity: Number) -> Fraction:
    if not 1e-100 <= float(check_positive("sensitivity", sensitivity)) <= 1e100:
        raise InvalidValue(f"sensitivity must be from 1e-100 to 1e100, not {sensitivity}.")
    return _sensitivity(sensitivity)


def keys_for(seed: int | None, budget: Budget | None) -> RngSeeds:
    """`rng_seeds`, called from the depth at which its warning points to the user's line."""
    return rng_seeds(seed, budget)
