"""The tables behind a query: whose their rows are, which period they are in, and reading them."""

import datetime as dt
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing
from tirai._columns.frames import select_columns
from tirai._dp.rowwise import Node, call, column, digest_rows, within
from tirai._dp.unit import BoundOrAuto, PrivacyUnit
from tirai._engine.ops import by_person
from tirai._engine.table import PartitionedTable
from tirai._io.source import Source
from tirai._relational.ownership import person_column, person_links, rows_by_person
from tirai._relational.tables import Link, Tables, declaration_of
from tirai.accounting import Budget, count_periods, period_ends
from tirai.queries._relations import PERSON, Key, Relation, Scan


@dataclass(frozen=True, repr=False, eq=False)
class Inputs:
    """The `sources` by name. `tables` links them, or else there is one, whose name is empty.

    `times` has the column of each table that says which period of the budget a row is in.
    """

    sources: Mapping[str, Source]
    tables: Tables | None
    budget: Budget
    unit: PrivacyUnit[BoundOrAuto]
    times: Mapping[str, str]

    def __post_init__(self) -> None:
        if self.days is None and self.times:
            raise InvalidValue(
                "time= needs a budget with periods: Budget(..., period='day').on(day)."
            )
        if self.days is not None and not self.times:
            raise InvalidValue(
                f"This budget is for one {self.budget.period}. Give time=, the column that dates "
                "each row."
            )
        for name in self.times:
            self._time(name)
            if self.is_public(name):
                raise InvalidValue(
                    f"{name!r} is public, so it is in no period. Drop it from time=."
                )
            if dated := sorted(self._dated_parents(name)):
                raise InvalidValue(
                    f"The rows of {name!r} lead to their person through {listing(dated)}, so they "
                    f"are in the period of those rows. Drop {name!r} from time=."
                )

    @property
    def days(self) -> tuple[dt.date, dt.date] | None:
        """The first day of the budget's periods, and the first day after them."""
        return period_ends(self.budget)

    @property
    def person(self) -> Key | None:
        if self.tables is not None:
            return self.tables.person
        return None if self.unit.person is None else ("", self.unit.person)

    def scan(self, name: str) -> Relation:
        schema = self.sources[name].schema
        keys = {each: found for each in schema if (found := self._keys_held(name, each))}
        if self.is_public(name):
            return Relation(Scan(name), schema, keys=keys, private=False)
        level = len(self._links(name)) - 1
        primary = () if self.tables is None else self.tables.primary_keys.get(name, ())
        single = len(primary) == 1 and self.person in keys[primary[0]]
        dated = self._is_dated(name)
        return Relation(Scan(name), schema, keys=keys, single=single, dated=dated, level=level)

    def names_a_person(self, keys: Collection[Key]) -> bool:
        """Whether rows that agree in these keys are of one person."""
        return self.person in keys or any(set(key) <= set(keys) for key in self.private_keys())

    def require_one_person(
        self, left: Relation, right: Relation, on: Collection[tuple[str, str]]
    ) -> None:
        """Refuses a join of private rows that is meant to match rows of different people."""
        held = [left.keys.get(a, frozenset()) & right.keys.get(b, frozenset()) for a, b in on]
        if not (left.private and right.private) or self.names_a_person(set().union(*held)):
            return
        if self.person is None:
            raise InvalidValue("Only the rows of one person can be joined. Give person=.")
        links = () if self.tables is None else self.tables.foreign_keys
        ends = [(e, ".".join([e.parent, e.keys[0]])) for e in links if len(e.keys) == 1]
        examples = [f"{link} = {key}" for link, key in ends if not self.is_public(link.parent)]
        keys = f", or along a foreign key such as {examples[0]}" if examples else ""
        raise InvalidValue(
            "That join could match the rows of two people, and one person could then change any "
            f"number of rows. Join on the person, {self.unit.person!r}{keys}. Further conditions "
            "can be added to that."
        )

    def private_keys(self) -> list[list[Key]]:
        """The declared keys of the private tables. Each has one or more columns."""
        unique = {} if self.tables is None else self.tables.unique
        private = ((name, keys) for name, keys in unique.items() if not self.is_public(name))
        return [[(name, each) for each in key] for name, keys in private for key in keys]

    def undated(self, names: Collection[str]) -> list[str]:
        """Those of the private tables whose rows bear on every period."""
        private = (name for name in sorted(names) if not self.is_public(name))
        return [name for name in private if self.times and not self._is_dated(name)]

    def outlasts(self, relation: Relation) -> bool:
        """Whether a person may still have rows in it once their rows of one period are removed."""
        private = [name for name in relation.needs([]) if not self.is_public(name)]
        reads_a_period = any(name in self.times or self._dated_parents(name) for name in private)
        return reads_a_period and (count_periods(self.budget) > 1 or not relation.dated)

    def time_scope(self) -> str | None:
        """The time columns and their zones, which together decide the period of a row."""

        def scope(name: str) -> str:
            time = f"{name}.{self.times[name]}" if len(self.times) > 1 else self.times[name]
            zone = getattr(self._time(name).dtype, "time_zone", None)
            return f"{time} in {zone}" if zone else time

        return ", ".join(map(scope, sorted(self.times))) or None

    def text(self, needs: Mapping[str, set[str]]) -> Iterator[str]:
        """Whose the rows of those tables are, and the public cells among them. Ledgers hold it."""
        found = {} if self.tables is None else person_links(self.tables, needs)
        if links := sorted(tuple(link) for own in found.values() for link in own):
            yield f"linked({links})"
        for name in sorted(filter(self.is_public, needs)):
            cells = self._read(name, sorted(needs[name]), None).collect()
            yield f"public({name!r}, {digest_rows(cells, cells.columns)})"

    def read(self, needs: Mapping[str, set[str]]) -> dict[str, PartitionedTable]:
        """Those columns and `PERSON`, in the budget's periods. Private tables are stored by person.

        A query's steps are not part of this plan. Polars would move a filter ahead of the caller's
        own expressions, and whether those fail would then depend on it.
        """
        names = {table: sorted(columns) for table, columns in needs.items()}
        private = {table: each for table, each in names.items() if not self.is_public(table)}
        found = {table: self._read(table, names[table], None) for table in names.keys() - private}
        if self.tables is None:
            return {table: self._read(table, names[table], self.unit.person) for table in names}
        sources = {name: self._in_period(name) for name in self.sources}
        tables = Tables(sources, **declaration_of(self.tables))
        person = person_column(tables)
        for table, rows in rows_by_person(tables, private).items() if private else ():
            found[table] = rows.map(partial(_with_person, private[table], person))
        return found

    def _read(self, table: str, names: list[str], person: str | None) -> PartitionedTable:
        source = self._in_period(table)
        # Only the column itself shows a damaged page, for which Polars skips the filter.
        needed = {*names, person, self.times.get(table)}
        rows = source.read(
            [name for name in source.schema if name in needed] or [*source.schema][:1]
        )
        rows = rows.map(partial(_with_person, [name for name in names if name != person], person))
        if person is None:
            return rows.persist()
        copy = [pl.col(PERSON).alias(person)] if person in names else []
        return by_person(rows, PERSON).map(lambda part: part.with_columns(copy))

    def _in_period(self, name: str) -> Source:
        if name not in self.times or self.days is None:
            return self.sources[name]
        time = self._time(name)
        return self.sources[name].filter(within(time.run, time.dtype, self.days))

    def _time(self, name: str) -> Node:
        time = column(self.times[name], self.sources[name].schema)
        if self.sources[name].origin.untyped and time.dtype == pl.String:
            return call("Read", time, dtype=pl.Datetime("us"))
        if time.dtype not in (pl.Date, pl.Datetime):
            raise InvalidType(
                f"time= takes a Date or Datetime column, and {self.times[name]!r} is {time.dtype}."
            )
        return time

    def is_public(self, name: str) -> bool:
        return self.tables is not None and name in self.tables.public

    def _links(self, name: str) -> dict[str, list[Link]]:
        return {name: []} if self.tables is None else person_links(self.tables, [name])

    def _keys_held(self, table: str, name: str) -> frozenset[Key]:
        """The key that a column is, and those that it refers to, directly or through others."""
        links = () if self.tables is None else self.tables.foreign_keys
        held, waiting = set[Key](), [(table, name)]
        while waiting:
            held.add(key := waiting.pop())
            ends = (e for e in links if e.child == key[0] and key[1] in e.columns)
            waiting += {(e.parent, e.keys[e.columns.index(key[1])]) for e in ends} - held
        unique = () if self.tables is None else self.tables.unique[table]
        is_key = (table, name) == self.person or any(name in key for key in unique)
        return frozenset(held if is_key else held - {(table, name)})

    def _looked_up(self, name: str) -> list[str]:
        """The parents whose rows say whose a row is. A key that holds the person needs none."""

        def holds_the_person(table: str, columns: Collection[str]) -> bool:
            own = self._links(table)[table]
            if not own:
                return self.person is not None and self.person[1] in columns
            pairs = zip(own[0].columns, own[0].keys, strict=True)
            return holds_the_person(own[0].parent, [key for ours, key in pairs if ours in columns])

        links = self._links(name)[name]
        return [link.parent for link in links if not holds_the_person(link.parent, link.keys)]

    def _dated_parents(self, name: str) -> set[str]:
        parents = self._looked_up(name)
        return {e for e in parents if e in self.times}.union(*map(self._dated_parents, parents))

    def _is_dated(self, name: str) -> bool:
        """A table that reaches its people only through dated rows is in the periods of those."""
        if name in self.times or not self.times:
            return name in self.times
        parents = self._looked_up(name)
        return 0 < len(parents) == len(self._links(name)[name]) and all(
            map(self._is_dated, parents)
        )


def _with_person(names: list[str], person: str | None, part: pl.DataFrame) -> pl.DataFrame:
    people = pl.repeat(False, part.height, eager=True) if person is None else part[person]
    return people.to_frame(PERSON).hstack(select_columns(part, names).get_columns())
