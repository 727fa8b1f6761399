"""The columns that an argument names, by name, selector or expression."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import require_column
from tirai._columns.frames import require_flat, spare_name
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.source import Source

Columns = str | pl.Expr | Iterable[str | pl.Expr]


@dataclass(frozen=True)
class Roles:
    """For each role, its flat columns: what the user calls them, and what `source` does."""

    source: Source
    names: list[list[str]]
    tags: list[list[str]]

    @classmethod
    def of(cls, frame: Frame, roles: Mapping[str, Columns | None]) -> "Roles":
        """A role of `None` has no column."""
        source = open_table(frame, columns=plain_names(*roles.values()))
        # Prefixes keep apart two expressions on one column, and tell the roles apart afterwards.
        mark = spare_name(source.schema)
        wanted = [_expressions(role, each, source.schema) for role, each in roles.items()]
        tagged = {
            f"{mark}{role}.{index}.": expression
            for role, expressions in enumerate(wanted)
            for index, expression in enumerate(expressions)
        }
        plain = {
            tag: each.meta.output_name() for tag, each in tagged.items() if each.meta.is_column()
        }
        if len(plain) == len(tagged) and all(name in source.schema for name in plain.values()):
            source = source.with_copies({tag + name: name for tag, name in plain.items()})
        else:
            source = source.with_columns([each.name.prefix(tag) for tag, each in tagged.items()])
        found = cls(source, [[] for _ in roles], [[] for _ in roles])
        for tag, dtype in source.schema.items():
            if tag.startswith(mark):
                role, _, name = tag.removeprefix(mark).split(".", 2)
                found.names[int(role)].append(require_flat(pl.Series(name, dtype=dtype)).name)
                found.tags[int(role)].append(tag)
        for (role, columns), chosen in zip(roles.items(), found.names, strict=True):
            if columns is not None and not chosen:
                raise InvalidValue(f"{role} selects no column. Name at least one.")
        return found

    def read(self) -> PartitionedTable:
        """One pass over the columns, under their tags."""
        return self.source.read(tag for tags in self.tags for tag in tags)

    def empty(self) -> list[list[pl.Series]]:
        """The columns of each role, without rows."""
        return self.split(pl.DataFrame(schema=self.source.schema))

    def split(self, table: pl.DataFrame) -> list[list[pl.Series]]:
        """The columns of each role, under the user's names."""
        return [
            [table.get_column(tag).alias(name) for tag, name in zip(tags, names, strict=True)]
            for tags, names in zip(self.tags, self.names, strict=True)
        ]


def select(frame: Frame, **roles: Columns | None) -> list[list[pl.Series]]:
    """The columns of each role, in memory."""
    found = Roles.of(frame, roles)
    return found.split(found.read().collect()) if any(found.tags) else found.empty()


def plain_names(*columns: object) -> list[str] | None:
    """The names in these arguments, or `None` if an expression may use any column."""
    lists = (each if isinstance(each, list | tuple | dict) else [each] for each in columns)
    names: list[Any] = [name for each in lists for name in each if name is not None]
    return names if names and all(isinstance(name, str) for name in names) else None


def computes(columns: object) -> bool:
    """Whether any of `columns` is an expression that does more than pick columns."""
    listed = columns if isinstance(columns, Iterable) else [columns]
    return any(isinstance(each, pl.Expr) and not each.meta.is_column_selection() for each in listed)


def _expressions(role: str, columns: object, schema: pl.Schema) -> list[pl.Expr]:
    if columns is None and role != "quasi":
        return []
    if isinstance(columns, str | pl.Expr) or not isinstance(columns, Iterable):
        columns = [columns]
    expressions = []
    for column in columns:
        if isinstance(column, str):
            require_column(column, schema)
            column = pl.col(require_flat(pl.Series(column, dtype=schema[column])).name)
        elif not isinstance(column, pl.Expr):
            raise InvalidType(
                f"{role} takes column names and Polars expressions, not {type(column).__name__}."
            )
        expressions.append(column)
    return expressions
