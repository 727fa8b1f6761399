"""What the declarations say of the types of a table of text, such as a CSV. No row is read."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tirai._columns.declared_types import declared_type
from tirai._columns.text import is_text
from tirai._dp.domain import Bounds
from tirai._io.formats.first_line import require_some_column
from tirai._io.options import Options
from tirai.synth._constraints import one_or_many
from tirai.synth._schema import Declared


@dataclass(frozen=True)
class TextTypes:
    """What is known of the types before the charge. A vote settles the rest after it."""

    # A column that is voted on has the type that it gets if the vote shows nothing.
    dtypes: pl.Schema
    # The columns that are text in the table, and are not, or may not be, in the copy.
    parsed: list[str]
    # Those that hold numbers: with their bounds, if those are declared.
    numbers: dict[str, Bounds | None]
    # Those of which nothing is known, and groups that are ordered and so share a type.
    unknown: list[str]
    ordered: list[list[str]]
    options: Options
    partition_by: Collection[str]


def plan_types(
    dtypes: pl.Schema,
    declared: Declared,
    options: Options,
    vote: bool,
    partition_by: Collection[str],
) -> TextTypes:
    """Arguments that make no sense are passed over, and are refused by their own checks."""
    require_some_column([*map(str, declared.schema), *partition_by], dtypes)
    text = [name for name, dtype in dtypes.items() if is_text(dtype) and dtype != pl.Enum]
    dtypes, unknown = pl.Schema(dtypes), []
    numbers: dict[str, Bounds | None] = {}
    for name in text:
        given, ruled_out = declared.schema.get(name), _ruled_out(name, declared.impossible)
        if given is None and not vote:
            continue
        if isinstance(given, Bounds):
            dtype = declared_type([given.low, given.high, *ruled_out])
        else:
            dtype = declared_type(ruled_out if given is None else one_or_many(given))
        if given is None and dtype == pl.Null:
            unknown.append(name)
            dtypes[name] = pl.Int64()
        elif not is_text(dtype) and dtype != pl.Null:
            dtypes[name] = dtype
            if dtype.is_numeric() and isinstance(given, Bounds | None):
                numbers[name] = given

    ordered = []
    for group in _connected(declared.orderings, dtypes):
        members = [name for name in group if name in unknown]
        unknown = [name for name in unknown if name not in group]
        known = next((dtypes[name] for name in group if name not in members), None)
        if known is None:
            ordered.append(members)
        elif known.is_numeric():
            numbers |= dict.fromkeys(members)
        elif known in (pl.Date, pl.Datetime, pl.Time):
            dtypes.update(dict.fromkeys(members, known))
    parsed = [name for name in text if not is_text(dtypes[name])]
    return TextTypes(dtypes, parsed, numbers, unknown, ordered, options, partition_by)


def _ruled_out(name: str, impossible: Sequence[Mapping[str, Any]]) -> list[Any]:
    """A value that is declared impossible for a column shows the column's type."""
    entries = (entry for entry in impossible if isinstance(entry, Mapping) and name in entry)
    return [value for entry in entries for value in one_or_many(entry[name])]


def _connected(orderings: Sequence[Iterable[str]], names: Collection[str]) -> list[list[str]]:
    """The groups of columns that orderings connect."""
    groups: list[list[str]] = []
    for chain in orderings:
        listed = chain if isinstance(chain, list | tuple) else ()
        group = [name for name in names if name in listed]
        linked = [other for other in groups if set(other) & set(group)]
        groups = [other for other in groups if other not in linked]
        if group:
            groups.append(list(dict.fromkeys(group + [n for other in linked for n in other])))
    return groups
