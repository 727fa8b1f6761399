"""The type that an expression really makes, found by running it on made-up rows."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.redaction import POLARS_ERRORS, plain_cause

# A model that is deeper than this is replaced by a shorter one.
DEEPEST_MODEL = 8


@dataclass(frozen=True)
class Model:
    """An expression, and the columns that it `reads`, to be run on made-up rows for its type.

    Each deep part of the expression is replaced by a short one that has the same effect on
    types. So a node takes as long to check at the top of a long chain as at the bottom.
    """

    expression: pl.Expr
    reads: dict[str, pl.DataType]
    depth: int = 0

    @classmethod
    def column(cls, dtype: pl.DataType) -> "Model":
        name = uuid4().hex
        return cls(pl.col(name), {name: dtype})

    def either(self, other: "Model") -> "Model":
        """One or the other, by the row."""
        flag = Model.column(pl.Boolean())
        choice = pl.when(flag.expression).then(self.expression).otherwise(other.expression)
        return Model(
            choice, flag.reads | self.reads | other.reads, max(self.depth, other.depth) + 1
        )

    def dtype(self) -> pl.DataType:
        return infer_schema(lambda rows: rows.select(self.expression), self.reads).dtypes()[0]

    def shortened(self, dtype: pl.DataType, branches: Sequence["Model"]) -> "Model":
        """A column of the type, or one of the `branches` of a `when`, if that acts alike.

        A choice among bare literals has no type of its own, but takes the narrowest that holds
        both them and what it meets. So each candidate is made to meet the narrow types.
        """
        narrow = [pl.Int8(), pl.UInt8(), pl.Float32()] if dtype.is_numeric() else []
        met = [
            Model.column(each) for each in ([pl.Categorical()] if dtype == pl.String else narrow)
        ]

        def types(model: Model) -> list[pl.DataType]:
            return [each.dtype() for each in (model, *map(model.either, met))]

        choices = (each if each.reads else each.either(each) for each in branches)
        with suppress(InvalidValue):
            own = types(self)
            return next((m for m in (Model.column(dtype), *choices) if types(m) == own), self)
        return self


def infer_schema(
    step: Callable[[pl.LazyFrame], pl.LazyFrame], reads: Mapping[str, pl.DataType]
) -> pl.Schema:
    """Runs a step or an expression on made-up rows. Gives the types that it really makes."""
    columns = {name: made_up(dtype) for name, dtype in reads.items()}
    return evaluate(step(pl.LazyFrame(columns))).schema


def made_up(dtype: pl.DataType) -> pl.Series:
    """An ordinary value and a null."""
    if isinstance(dtype, pl.Enum):
        return pl.Series([dtype.categories.first(), None], dtype=dtype)
    if dtype == pl.Null:
        return pl.Series([None, None])
    one = pl.Series(["1", None] if isinstance(dtype, pl.Categorical | pl.Binary) else [1, None])
    return one.cast(dtype, strict=False)


def evaluate(public: pl.LazyFrame) -> pl.DataFrame:
    try:
        return public.collect(engine="in-memory")
    except POLARS_ERRORS as error:
        raise InvalidValue(f"Polars cannot run it: {plain_cause(error)}.") from None
