"""Exact aggregates of each person's own rows, which an outer query then reads through noise.

A result must not depend on anyone else's rows, even in its last bit: a later comparison could turn
that bit into a different answer for everyone. The order in which Polars adds floats does depend on
them, so floats are added here in the order of the person's rows.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType
from tirai._columns.codes import Factorized, factorize
from tirai._columns.declared_types import read_as
from tirai._columns.frames import canonical, frame_from_series, select_columns
from tirai._dp.rowwise import Node, column, computing
from tirai._engine.table import PartitionedTable
from tirai.queries._relations._relation import PERSON, Origin, Relation

_OF_NUMBERS = ("sum", "mean", "median", "var", "std", "var_pop", "std_pop")
_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


@dataclass
class Aggregates:
    """Gathers the aggregates that an expression asks for. Their names start with `prefix`."""

    prefix: str
    asked: dict[str, tuple[str, Node]] = field(default_factory=dict)

    def add(self, function: str, values: Node) -> Node:
        """Gives the column of its results."""
        dtype = values.dtype
        numbers = dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)
        if function in _OF_NUMBERS and not numbers:
            raise InvalidType(f"`{function}` needs numbers, not {dtype}. Cast them first.")
        if function in ("any", "all") and dtype != pl.Boolean:
            raise InvalidType(f"`{function}` needs Booleans, not {dtype}. Compare the values.")
        if function in ("min", "max") and isinstance(dtype, pl.Categorical):
            raise InvalidType(f"`{function}` needs an order. Cast the Categorical to String.")
        self.asked[name := f"{self.prefix}{len(self.asked)}"] = function, values
        nobody = pl.Series(dtype=dtype)
        result = _aggregate(function, nobody, factorize([pl.Series(dtype=pl.Int8)])).dtype
        return column(name, pl.Schema({name: result}))


def aggregated(rows: Relation, by: Sequence[str], aggregates: Aggregates, single: bool) -> Relation:
    """One row for each person and value of `by`. It is `single` if `by` divides nobody's rows."""
    asked = aggregates.asked
    if asked:
        rows = rows.then(computing({name: values for name, (_, values) in asked.items()}))
    functions = {name: function for name, (function, _) in asked.items()}
    types = {name: rows.schema[name] for name in [*by, *functions]}
    schema = _group(by, functions, pl.DataFrame(schema=types | {PERSON: pl.Int8})).drop(PERSON)
    return Relation(
        _Aggregation(rows, by, functions),
        schema.schema,
        keys={name: rows.keys[name] for name in by if name in rows.keys},
        optional=rows.optional.intersection(by),
        private=rows.private,
        single=rows.private and (single or rows.single),
        dated=rows.dated,
        level=0 if single else rows.level,
        parts=rows.parts + 1,
    )


@dataclass(frozen=True, repr=False, eq=False)
class _Aggregation(Origin):
    """Each of the `functions` replaces the column of its name."""

    source: Relation
    by: Sequence[str]
    functions: Mapping[str, str]

    def inputs(self, wanted: Collection[str]) -> list[tuple[Relation, set[str]]]:
        return [(self.source, {*self.by, *wanted})]

    def combine(self, tables: Sequence[PartitionedTable], wanted: set[str]) -> PartitionedTable:
        functions = {name: each for name, each in self.functions.items() if name in wanted}
        return tables[0].map(partial(_group, self.by, functions))

    def text(self) -> list[str]:
        return [*self.source.text(), f"per_person({list(self.by)}, {dict(self.functions)})"]


def _group(by: Sequence[str], functions: Mapping[str, str], part: pl.DataFrame) -> pl.DataFrame:
    keys = select_columns(part, [*by, PERSON])
    groups = factorize(keys)
    results = (_aggregate(each, part[name], groups).alias(name) for name, each in functions.items())
    return frame_from_series([*keys[groups.first_rows], *results])


def _aggregate(function: str, cells: pl.Series, groups: Factorized) -> pl.Series:
    """One value for each group, in their order. Nulls are left out, but of `n_unique`."""

    def exactly(values: pl.Series, aggregate: pl.Expr) -> pl.Series:
        rows = pl.DataFrame({"group": groups.group_ids, "x": values})
        return rows.group_by("group", maintain_order=True).agg(aggregate)["x"]

    x = pl.col("x")
    match function:
        case "count":
            counts = _sum(cells.is_not_null().to_numpy(), groups) if cells.has_nulls() else None
            return pl.Series(groups.sizes if counts is None else counts).cast(pl.Int64)
        case "n_unique" | "count_distinct":
            values = x if function == "n_unique" else x.drop_nulls()
            return exactly(canonical(cells), values.n_unique()).cast(pl.Int64)
        case "min" | "max" | "any" | "all":
            ordered = canonical(cells).fill_nan(None) if cells.dtype.is_float() else cells
            return exactly(ordered, getattr(x, function)())
        case "min_untyped" | "max_untyped":
            # Text that is a number is ordered as one, and before any other text.
            both = pl.DataFrame({"number": read_as(cells, pl.Float64()).cells, "text": cells})
            order = both.select(pl.arg_sort_by("number", "text", nulls_last=True)).to_series()
            ranks = order.arg_sort().set(cells.is_null(), None)
            return cells.gather(order.gather(exactly(ranks, getattr(x, function[:3])())))
        case "sum" if cells.dtype in (*_INTEGERS, pl.Boolean):
            return exactly(cells.cast(pl.Int128), x.sum()).cast(pl.Int64, strict=False)
        case "median":
            ordered = canonical(cells.cast(pl.Float64)).fill_nan(None)
            low, high = (exactly(ordered, x.quantile(0.5, end)) for end in ("lower", "higher"))
            return low * 0.5 + high * 0.5
    with np.errstate(all="ignore"):
        return _of_floats(function, cells.cast(pl.Float64), groups)


def _of_floats(function: str, cells: pl.Series, groups: Factorized) -> pl.Series:
    total = _sum(cells.fill_null(0).to_numpy(), groups)
    if function == "sum":
        return pl.Series(total)
    count = _sum(cells.is_not_null().to_numpy(), groups)
    result = total / count
    if function != "mean":
        gaps = pl.Series(cells.to_numpy() - result[groups.group_ids]).set(cells.is_null(), 0)
        count = count - (not function.endswith("_pop"))
        result = _sum(np.square(gaps.to_numpy()), groups) / count
    result = np.sqrt(result) if function.startswith("std") else result
    return pl.Series(result).set(pl.Series(count <= 0), None)


def _sum(values: Floats, groups: Factorized) -> Floats:
    """NumPy adds them one by one, in order."""
    return np.bincount(groups.group_ids, values, len(groups.sizes)).astype(np.float64, copy=False)
