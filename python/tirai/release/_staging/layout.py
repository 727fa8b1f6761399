"""Lays a staging policy over its database's catalogue, and refuses one that no longer fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._engine import sizes
from tirai._engine.create import from_partitions
from tirai._engine.table import PartitionedTable
from tirai._io.databases import catalogue
from tirai._io.databases.catalogue import Key
from tirai._io.databases.database import Database
from tirai.identity import known_columns, scan
from tirai.release._policy import model
from tirai.release._policy.columns import AS_WRITTEN, Column
from tirai.release._policy.model import Policy
from tirai.release._steps.read import SCANNED

_REVIEW = "or write a new policy with `tirai scan`, and review it."


@dataclass(frozen=True, eq=False)
class Link:
    """A foreign key, of the catalogue or of the policy."""

    child: "Copied"
    columns: Key
    parent: "Copied"
    keys: Key
    # Of a polymorphic key, the type column and its value in the rows that refer to this parent.
    when: tuple[str, str] | None = None

    @property
    def is_optional(self) -> bool:
        """Whether a row can do without the row that it refers to."""
        table, [first, *others] = self.child.declared, self.columns
        is_bound = first in table.primary_key or any(first in each.columns for each in table.checks)
        is_free = table.columns[first].nullable and not (others or is_bound or self.when)
        return is_free and self is not self.child.owner


@dataclass(eq=False)
class Copied:
    """A table, as the policy and the catalogue describe it."""

    name: str
    terms: model.Table
    declared: catalogue.Table
    height: int
    # What a scan takes each column for, and those with a row's own identifiers.
    scanned: dict[str, str]
    identifiers: dict[str, str]
    links: list[Link] = field(default_factory=list)
    polymorphic: list[Link] = field(default_factory=list)
    # The link that leads to each row's person.
    owner: Link | None = None

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Those that are loaded. The database computes the others."""
        found = {each.name: self.terms.columns[each.name] for each in self.declared.loaded}
        of_json = (name for name in found if self.declared.columns[name].kind == "json")
        return found | {name: found[name].model_copy(update={"as_json": True}) for name in of_json}

    @property
    def identity(self) -> Key:
        """The columns that say whose a row is, if it belongs to no other row."""
        return (self.terms.person,) if self.terms.person else self.declared.primary_key

    @property
    def lineage(self) -> list["Copied"]:
        """Itself, the table that it belongs to, and so on up."""
        return [self, *(self.owner.parent.lineage if self.owner else ())]

    @property
    def about(self) -> set["Copied"]:
        """Its lineage, and the tables that polymorphic keys lead to from there."""
        found = {*self.lineage}
        while more := {a for t in found for to in t.polymorphic for a in to.parent.lineage} - found:
            found |= more
        return found

    def kind(self, name: str) -> str:
        """Only of a column that is kept can the policy say that the scan is wrong."""
        column = self.terms.columns[name]
        return (column.action in AS_WRITTEN and column.kind) or self.scanned[name]


def lay_out(policy: Policy, database: Database) -> dict[str, Copied]:
    named = {name: terms.read_options().table or name for name, terms in policy.tables.items()}
    if new := [name for name in database.declared if name not in named.values()]:
        raise InvalidValue(
            f"The source has tables that the policy does not know: {listing(new)}. Add them, "
            + _REVIEW
        )
    for name, real in named.items():
        if real not in database.declared or list(named.values()).count(real) > 1:
            raise InvalidValue(
                f"tables.{name}: the source has no table {real!r}, or the policy has it twice. "
                "Remove it."
            )
        if fault := next(_of_columns(policy.tables[name], database.declared[real]), None):
            raise InvalidValue(f"tables.{name}: {fault}")
    tables = {name: _scanned(name, policy.tables[name], database, named[name]) for name in named}
    for table in tables.values():
        _link(table, tables)
    for table in tables.values():
        if fault := next(_of_links(table), None):
            raise InvalidValue(f"tables.{table.name}: {fault}")
    return tables


def _of_columns(terms: model.Table, declared: catalogue.Table) -> Iterator[str]:
    if new := [name for name in declared.columns if name not in terms.columns]:
        yield (
            f"the source has columns that the policy does not know: {listing(new)}. Say what "
            f'becomes of each, such as "null", {_REVIEW}'
        )
    for name, column in terms.columns.items():
        if name not in declared.columns:
            yield f"the source has no column {name!r}. Remove it."
        elif declared.columns[name].generated != (column.action == "generated"):
            yield f'{name!r} must be "generated" if the database computes it, and only then.'
        elif column.action == "null" and not declared.columns[name].nullable:
            yield f'{name!r} cannot be null. Use "overwrite" or "fake".'


def _scanned(name: str, terms: model.Table, database: Database, table: str) -> Copied:
    sample, height = database.sample(table, SCANNED)
    kinds = kinds_of(sample)
    own = known_columns(sample, kinds) if terms.personal else {}
    own = {name: kind for name, kind in own.items() if terms.columns[name].action not in AS_WRITTEN}
    return Copied(name, terms, database.table(table), height, kinds, own)


def in_batches(database: Database, table: str, names: Sequence[str]) -> PartitionedTable:
    """One pass over those columns, in partitions so small that several fit beside their copies."""
    source = database.source(table)
    return from_partitions(lambda: sizes.joined(source.batches(names), sizes.PART // 4))


def kinds_of(sample: pl.DataFrame) -> dict[str, str]:
    return dict(scan(sample).select("column", "kind").iter_rows())


def _link(table: Copied, tables: dict[str, Copied]) -> None:
    by_name = {each.declared.name: each for each in tables.values()}
    table.links = [
        Link(table, key.columns, by_name[key.parent], key.parent_columns)
        for key in table.declared.foreign_keys
        if key.parent in by_name
    ]
    table.links += (Link(table, (c,), tables[p], (k,)) for c, p, k in table.terms.references())
    typed = table.terms.typed_references()
    table.polymorphic = [Link(table, (c,), tables[p], (k,), when) for c, p, k, when in typed]
    if named := table.terms.belongs_to:
        columns = (named,) if isinstance(named, str) else tuple(named)
        owner = next((link for link in table.links if link.columns == columns), None)
        if owner is None or table in owner.parent.lineage:
            raise InvalidValue(
                f"tables.{table.name}: belongs_to must name a foreign key that does not lead back "
                "to this table."
            )
        table.owner = owner


def _of_links(table: Copied) -> Iterator[str]:
    for link in table.links:
        for name, key in zip(link.columns, link.keys, strict=True):
            ours, theirs = table.terms.columns[name], link.parent.terms.columns[key]
            actions = {ours.action, theirs.action}
            is_free = ours.action == "null" or "generated" in actions or actions <= {*AS_WRITTEN}
            if not is_free and ours.replacement != theirs.replacement:
                yield f"{name!r} and {link.parent.name}.{key} would not join. Treat them alike."
