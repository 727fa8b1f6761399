"""What a database says of its own tables, in the same terms for every engine."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

Kind = Literal[
    "integer",
    "decimal",
    "float",
    "boolean",
    "text",
    "date",
    "timestamp",
    "time",
    "interval",
    "uuid",
    "json",
    "binary",
    "enum",
    "array",
    "other",
]
Key = tuple[str, ...]

_TOKEN = re.compile(
    r"""(?s)'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^]]*]|--[^\n]*|/\*.*?\*/|[\w$]+|\S"""
)


@dataclass(frozen=True)
class Reading:
    """One way to read a column: the SQL that gives cells which can be cast to `dtype`."""

    dtype: pl.DataType
    sql: str
    # The SQL that is true of a cell which `dtype` cannot hold, if there can be one.
    misfit: str | None = None
    # Whether the text spells each cell's storage class too, as SQLite's mixed columns need.
    tagged: bool = False


@dataclass(frozen=True)
class Column:
    name: str
    # As it was declared, and as the engine stores it: the two differ for a domain.
    sql_type: str
    base_type: str
    kind: Kind
    # In order of preference. An open database keeps only the first that fits every cell.
    readings: tuple[Reading, ...] = field(repr=False)
    nullable: bool = True
    # The most characters that it holds.
    length: int | None = None
    default: str | None = None
    # Whether the engine computes it from other columns, and whether it numbers new rows.
    generated: bool = False
    serial: bool = False

    @property
    def dtype(self) -> pl.DataType:
        return self.readings[0].dtype


@dataclass(frozen=True)
class ForeignKey:
    columns: Key
    parent: str
    parent_columns: Key


@dataclass(frozen=True)
class Check:
    name: str
    sql: str
    columns: Key


@dataclass(frozen=True)
class Table:
    name: str
    # Its quoted name, and what stands after FROM to read its rows, always in one order.
    sql_name: str = field(repr=False)
    rows_from: str = field(repr=False)
    columns: dict[str, Column]
    primary_key: Key = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    # The other keys, which hold for every row and on the plain columns.
    unique: tuple[Key, ...] = ()
    # The columns that a partial index, an index on expressions or an exclusion keeps apart.
    distinct: tuple[Key, ...] = ()
    checks: tuple[Check, ...] = ()
    # Whether it holds its rows, unlike a view or a query, which may give others each time.
    stored: bool = True

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: column.dtype for name, column in self.columns.items()})

    @property
    def loaded(self) -> list[Column]:
        """The columns that a new row needs values for."""
        return [column for column in self.columns.values() if not column.generated]


@dataclass(frozen=True)
class Statement:
    # Such as "index orders_by_day".
    what: str
    sql: str
    # Whether it waits until the rows are loaded.
    late: bool = False


@dataclass(frozen=True)
class Structure:
    """All that a copy gets from the catalogue, and the names of what it does not get."""

    statements: list[Statement]
    left_out: list[str]


def quoted(*names: str) -> str:
    """A name in SQL, perhaps with that of its schema before it."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def literal(text: str) -> str:
    """Text in standard SQL, for the statements that take no parameter."""
    return "'" + text.replace("'", "''") + "'"


def tokens(sql: str) -> Iterator[re.Match[str]]:
    """Its words, quoted names, texts and marks, without the comments."""
    return (token for token in _TOKEN.finditer(sql) if not token[0].startswith(("--", "/*")))


def unquoted(token: str) -> str:
    if token[0] in '"`':
        return token[1:-1].replace(token[0] * 2, token[0])
    return token[1:-1] if token[0] == "[" else token


def mentioned(sql: str, columns: Collection[str]) -> Key:
    """The columns that some SQL names, in an engine that ignores the case of names."""
    words = {unquoted(token[0]).lower() for token in tokens(sql)}
    return tuple(name for name in columns if name.lower() in words)


def table_name(schema: str, name: str, usual: str) -> str:
    """What tirai calls a table. A dot within a name is quoted, so that no two names are alike."""
    parts = [name] if schema == usual else [schema, name]
    return ".".join(quoted(part) if "." in part else part for part in parts)


def split_name(name: str, usual: str) -> tuple[str, str]:
    """The schema and the table that `table_name` spells."""
    part = r'"(?:[^"]|"")*\.(?:[^"]|"")*"|[^.]+'
    found = re.fullmatch(f"(?:({part})\\.)?({part})", name)
    parts = found.groups(usual) if found else (usual, quoted(name))
    schema, table = (unquoted(each) if "." in each or not found else each for each in parts)
    return schema, table


def parents_first(tables: Mapping[str, Table]) -> list[str]:
    """Their names. A cycle is cut at the table that comes first."""
    order: dict[str, None] = {}
    seen = set()
    for first in tables:
        path = [first]
        while path:
            seen.add(path[-1])
            parents = (key.parent for key in tables[path[-1]].foreign_keys)
            waiting = next((p for p in parents if p in tables and p not in seen), None)
            if waiting is None:
                order[path.pop()] = None
            else:
                path.append(waiting)
    return list(order)
