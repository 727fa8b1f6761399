"""The public facts that a user declares about columns, checked against their types."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_choice, require_column
from tirai._columns.frames import is_ordered
from tirai._columns.text import is_text
from tirai._dp.domain import MOST_CATEGORIES, Bounds, typed_values
from tirai.synth import _points
from tirai.synth._surrogates import KINDS, Surrogate

# Declares that a column's cells are text, whatever they spell. Its categories are learned.
TEXT = "text"

Schema = Mapping[str, Iterable[Any] | Bounds | str]


@dataclass(frozen=True)
class Categories:
    """`values` is `None` where they are to be learned."""

    values: pl.Series | None

    @property
    def declared(self) -> bool:
        return self.values is not None


@dataclass(frozen=True)
class Range:
    """Physical limits: the user's if `declared`, and otherwise only those of the type."""

    limits: _points.Limits
    declared: bool


ColumnDomain = Categories | Range | Surrogate


class Declared(NamedTuple):
    """The public facts as the user gave them, in a form that can be read again and again."""

    schema: Schema
    orderings: list[Iterable[str]]
    impossible: list[Mapping[str, Any]]


def with_person(schema: Schema | None, person: str | None) -> Schema:
    """The schema, in which the person is a made-up key."""
    if not isinstance(schema, Mapping | None):
        raise InvalidType("schema must be a dict from column names to categories or Bounds.")
    declared = {n: list(f) if isinstance(f, Iterator) else f for n, f in (schema or {}).items()}
    if person is None:
        return declared
    if not isinstance(given := declared.setdefault(person, "key"), str) or given == TEXT:
        raise InvalidValue(f"The person column {person!r} is made up. Leave it out of schema=.")
    return declared


def column_domains(dtypes: pl.Schema, schema: Schema, pure: bool) -> dict[str, ColumnDomain]:
    """What is known of each column without reading it."""
    for name in schema:
        require_column(name, dtypes)
    return {
        name: _declared(name, dtype, schema[name], pure)
        if name in schema
        else _implied(name, dtype, pure)
        for name, dtype in dtypes.items()
    }


def _declared(name: str, dtype: pl.DataType, given: object, pure: bool) -> ColumnDomain:
    if isinstance(given, str):
        if check_choice(f"schema[{name!r}], as a string,", given, (*KINDS, TEXT)) != TEXT:
            return Surrogate.checked(name, dtype, given)
        if not is_text(dtype):
            raise InvalidType(f"Column {name!r} has the type {dtype}, not text. Cast it to String.")
        return _implied(name, dtype, pure)
    if isinstance(given, Bounds):
        if not is_ordered(dtype):
            raise InvalidType(f"Column {name!r} has the type {dtype}. Declare its categories.")
        low, high = typed_values(name, [given.low, given.high], dtype).to_physical()
        least, most = _points.limits(dtype)
        if not (math.isfinite(low) and math.isfinite(high) and low <= most and least <= high):
            raise InvalidValue(f"The bounds of {name!r} must be finite and fit its type.")
        return Range((max(low, least), min(high, most)), declared=True)
    if not isinstance(given, Iterable) or isinstance(given, Mapping | bytes):
        raise InvalidType(
            f"schema[{name!r}] must be a list of categories, tirai.Bounds(low, high), "
            f"'text', 'key', 'name' or 'email', not {type(given).__name__}."
        )
    listed = typed_values(name, given, dtype).unique(maintain_order=True)
    pair = isinstance(given, tuple) and is_ordered(dtype) and listed.count() == len(listed) == 2
    if pair and listed.to_physical()[1] - listed.to_physical()[0] > 1:
        raise InvalidValue(
            f"schema[{name!r}] could be a range or two categories. Write tirai.Bounds(low, high), "
            "or a list."
        )
    return _listed(name, listed)


def _implied(name: str, dtype: pl.DataType, pure: bool) -> ColumnDomain:
    if is_ordered(dtype):
        return Range(_points.limits(dtype), declared=False)
    if dtype in (pl.Null, pl.Enum([])):
        return Categories(pl.Series([None], dtype=dtype))
    if isinstance(dtype, pl.Enum):
        return _listed(name, dtype.categories.cast(dtype))
    if dtype == pl.Boolean:
        return Categories(pl.Series([False, True]))
    if not isinstance(dtype, pl.String | pl.Categorical | pl.Binary):
        raise InvalidType(
            f"Column {name!r} has the type {dtype}. Cast it to a plain one, or drop it."
        )
    if pure:
        raise InvalidValue(
            f"With delta=0, the categories of {name!r} must be declared: any rule that learns "
            "strings from the data has some chance of showing one person's. List them in "
            "schema=, cast the column to an Enum, or allow a delta such as 1e-9."
        )
    return Categories(None)


def _listed(name: str, values: pl.Series) -> Categories:
    if not 1 <= len(values) <= MOST_CATEGORIES:
        raise InvalidValue(
            f"Column {name!r} needs from 1 to {MOST_CATEGORIES:,} categories, and has "
            f"{len(values):,}. For numbers, declare tirai.Bounds(low, high)."
        )
    return Categories(values)
