"""A table of the source as the staging starter sees it: its catalogue entry, and a sample."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from tirai._io.databases import catalogue
from tirai._io.databases.catalogue import Key
from tirai._io.databases.database import Database
from tirai._relational.nouns import Rank, is_named_as_key, noun
from tirai.identity import KINDS, Profile, scan
from tirai.release._staging.layout import in_batches
from tirai.release._starter._draft import Treatment
from tirai.release._steps.read import SCANNED
from tirai.release._steps.source_values import as_one_text


class Values(Profile):
    """Some cells under a name, and the scan's kind for them: a column, or a field of JSON."""

    def __init__(self, cells: pl.Series, kind: str) -> None:
        super().__init__(flattened(cells))
        self.name, self.kind, self.role = cells.name, kind, KINDS[kind].role
        self.words, self.noun = set(self.heading.words), noun(self.name)
        self.is_list = cells.dtype.is_nested()
        self.is_named_as_key = is_named_as_key(self.name)

    @property
    def usual(self) -> float:
        """The median size of its numbers."""
        return float(self.numbers.abs().to_frame().median().item() or 0)

    @property
    def shared_start(self) -> str:
        """What all its values start with."""
        return str(os.path.commonprefix(self.text.to_list()))  # noqa: RUF071


class Field(Values):
    def __init__(self, table: "Sampled", name: str, kind: str, reason: str) -> None:
        self.cells = table.frame.get_column(name)
        super().__init__(self.cells, kind)
        self.table, self.reason = table, reason
        self.declared = table.declared.columns[name]
        self.checks = [check for check in table.declared.checks if name in check.columns]
        # Of a polymorphic key, the key that it holds for each value of its type column.
        self.keys_by_type: dict[str, Field] = {}
        # What may become of it, the best first. The policy gets the first.
        self.choices: list[Treatment] = []

    @property
    def place(self) -> str:
        """As a policy refers to it."""
        return f"{self.table.name}.{self.name}"

    @property
    def is_trait(self) -> bool:
        """Whether it is a quasi-identifier or a sensitive fact of a person's."""
        is_one = self.role in ("quasi", "sensitive") and self.kind not in ("date", "year")
        return is_one and self.table.personal and not self.is_list

    @property
    def keys(self) -> list[Key]:
        """The unique keys and indexes that it is part of."""
        table = self.table.declared
        return [
            key for key in (table.primary_key, *table.unique, *table.distinct) if self.name in key
        ]

    @property
    def is_unique(self) -> bool:
        """Whether a key may depend on it to tell rows apart."""
        primary = set(self.table.declared.primary_key)
        return any(self.name in primary or not (primary and primary <= {*key}) for key in self.keys)

    @property
    def max_length(self) -> int | None:
        """By its type, or by a check such as `length(name) <= 40`."""
        named = rf"length\W*{re.escape(self.name)}\b[^<>=]*?"
        limit = rf"(?i){named}(?:(<=?)|\bbetween\s+\d+\s+and)\s*(\d+)"
        found = (each for check in self.checks for each in re.findall(limit, check.sql))
        lengths = [int(number) - (sign == "<") for sign, number in found]
        return min(filter(None, [self.declared.length, *lengths]), default=None)

    def batches(self) -> Iterator[pl.Series]:
        """All its cells."""
        if self.table.frame.height == self.table.height:
            return iter([self.cells])
        parts = in_batches(self.table.database, self.table.declared.name, [self.name])
        return (part.to_series() for part in parts.in_turn())


@dataclass(frozen=True)
class Reference:
    columns: tuple[Field, ...]
    keys: tuple[Field, ...]
    # Whether the catalogue has it. The others were found by their names and values.
    is_declared: bool = True

    @property
    def parent(self) -> "Sampled":
        return self.keys[0].table

    @property
    def is_audit(self) -> bool:
        """Whether it says who did something to a row, and not whose the row is."""
        return any(column.noun == "by" or "by" in column.words for column in self.columns)


class Sampled:
    def __init__(self, name: str, database: Database, declared: catalogue.Table) -> None:
        """`name` is what the policy calls it."""
        self.name, self.database, self.declared = name, database, declared
        self.frame, self.height = database.sample(declared.name, SCANNED)
        self.scan = scan(self.frame)
        found = self.scan.select("column", "kind", "reason").iter_rows()
        self.fields = {each[0]: Field(self, *each) for each in found}
        self.bare_name = declared.name.rpartition(".")[2]
        self.noun = noun(self.bare_name)
        self.references: list[Reference] = []

        self.personal = False
        # Of a table of people, how likely they are to be those whom the database is about.
        self.rank = Rank.NOBODY
        self.owner: Reference | None = None
        # Whether it is about nobody, and nothing in it is anyone's.
        self.is_lookup = False

    @cached_property
    def key(self) -> Field | None:
        """The one column that tells its rows apart, also where no primary key is declared."""
        primary = [self.fields[name] for name in self.declared.primary_key]
        own = (f for f in self.fields.values() if f.is_named_as_key and f.noun in ("", self.noun))
        return next((f for f in primary or own if len(primary) == 1 or _never_repeats(f)), None)

    @property
    def root(self) -> "Sampled":
        return self.owner.parent.root if self.owner else self

    def is_reference(self, field: Field) -> bool:
        return any(field in reference.columns for reference in self.references)


def _never_repeats(field: Field) -> bool:
    is_key = field.declared.kind in ("integer", "uuid", "text")
    return is_key and (field.declared.serial or field.cells.n_unique() == len(field.cells))


def flattened(cells: pl.Series) -> pl.Series:
    """The elements of lists, and any other nested cell as text."""
    while isinstance(cells.dtype, pl.List | pl.Array):
        cells = cells.alias("").explode().alias(cells.name)
    return as_one_text(cells).alias(cells.name) if cells.dtype.is_nested() else cells
