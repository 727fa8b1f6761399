"""The public facts that a user declares about columns, and the columns that are made up."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_choice, listing, require_column
from tirai._columns.frames import is_ordered
from tirai._columns.text import is_text
from tirai._dp.domain import MOST_CATEGORIES, Bounds, typed_values
from tirai.identity import numbered_emails, numbered_names
from tirai.synth import _points

KINDS = ("key", "name", "email")
# There are more made-up names than this.
MOST_ROWS = 2**36 - 1


@dataclass(frozen=True)
class Surrogate:
    """Keys, names or e-mail addresses made from row numbers. All differ, and none is null."""

    name: str
    dtype: pl.DataType
    kind: str

    @classmethod
    def checked(cls, name: str, dtype: pl.DataType, kind: str) -> "Surrogate":
        text = isinstance(dtype, pl.String | pl.Categorical)
        if not (text or (kind == "key" and dtype.is_integer())):
            raise InvalidType(
                f"A made-up {kind} cannot have the type {dtype} of {name!r}. Cast it to String."
            )
        return cls(name, dtype, kind)

    @property
    def most_rows(self) -> int:
        return int(_points.limits(self.dtype)[1]) if self.dtype.is_integer() else MOST_ROWS

    def check(self, rows: int) -> None:
        if rows > self.most_rows:
            raise InvalidValue(
                f"The key {self.name!r} has the type {self.dtype}, which cannot number "
                f"{rows:,} rows. Ask for fewer, or fit on a wider type."
            )

    def make(self, start: int, end: int) -> pl.Series:
        """The values of the rows from `start` up to `end`."""
        numbers = pl.int_range(start + 1, end + 1, eager=True)
        if self.dtype.is_integer():
            return numbers.cast(self.dtype).alias(self.name)
        if self.kind == "key":
            return ("synthetic-" + numbers.cast(pl.String)).cast(self.dtype).alias(self.name)
        made = numbered_names(numbers) if self.kind == "name" else numbered_emails(numbers)
        return made.cast(self.dtype).alias(self.name)


# Declares that a column's cells are text, whatever they spell. Its categories are learned.
TEXT = "text"

Schema = Mapping[str, Iterable[Any] | Bounds | str]
Follows = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class Categories:
    """`values` is `None` where they are to be learned, unless they have been `learned` already."""

    values: pl.Series | None
    learned: bool = False

    @property
    def declared(self) -> bool:
        return self.values is not None and not self.learned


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
    follows: Follows | None = None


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


def check_follows(follows: Follows | None, names: Collection[str]) -> dict[str, list[str]]:
    """For each column that is declared to follow others, those others."""
    shape = 'follows takes a dict such as {"stop": "start", "total": ["net", "tax"]}.'
    if not isinstance(follows, Mapping | None):
        raise InvalidType(shape)
    checked = {}
    for name, given in (follows or {}).items():
        sources: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
        if not sources or not all(isinstance(each, str) for each in sources):
            raise InvalidType(shape)
        for each in (name, *sources):
            require_column(each, names)
        checked[name] = list(dict.fromkeys(sources))
    try:
        TopologicalSorter(checked).prepare()
    except CycleError as error:
        circle = listing(error.args[1][1:])
        raise InvalidValue(f"follows goes in a circle through {circle}. Leave one out.") from None
    return checked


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
