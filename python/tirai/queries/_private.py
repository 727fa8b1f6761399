"""The door to private queries, on one table or on linked ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, overload

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing
from tirai._dp.rowwise import flat
from tirai._dp.unit import BoundOrAuto, check_grouped_unit
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.redaction import before_the_charge
from tirai._io.source import Source
from tirai._relational.ownership import person_links
from tirai._relational.tables import Tables, source_of, split_column
from tirai.accounting import Budget, check_budget
from tirai.queries._inputs import Inputs
from tirai.queries._private_rows import PrivateRows
from tirai.queries._relations import Relation
from tirai.queries._table import PrivateTable, Queryable


@dataclass(frozen=True, repr=False, eq=False)
class PrivateTables(Queryable, Mapping[str, PrivateTable]):
    """What `tirai.private` returns for linked tables: each private one by name, and `sql`.

    A public table is not among them. `join` and `sql` take it by its name.
    """

    _inputs: Inputs

    def __getitem__(self, name: str) -> PrivateTable:
        if name not in self:
            raise InvalidValue(f"No private table {name!r}. They are {listing(self)}.")
        return PrivateTable(PrivateRows(self._inputs, self._inputs.scan(name)), {}, None)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._inputs.sources if not self._inputs.is_public(name))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __repr__(self) -> str:
        person = self._inputs.unit.person
        return f"<PrivateTables {listing(self)}, protecting each person in {person!r}>"

    def _catalogue(self) -> tuple[Inputs, Relation | None]:
        return self._inputs, None


@overload
def private(
    frame: Tables,
    budget: Budget,
    *,
    max_groups: BoundOrAuto | None = None,
    max_rows: BoundOrAuto | None = None,
    time: str | Sequence[str] | None = None,
) -> PrivateTables: ...


@overload
def private(
    frame: Frame,
    budget: Budget,
    *,
    person: str | None = None,
    unit: Literal["row"] | None = None,
    max_groups: BoundOrAuto | None = None,
    max_rows: BoundOrAuto | None = None,
    time: str | None = None,
) -> PrivateTable: ...


def private(
    frame: Frame | Tables,
    budget: Budget,
    *,
    person: str | None = None,
    unit: Literal["row"] | None = None,
    max_groups: BoundOrAuto | None = None,
    max_rows: BoundOrAuto | None = None,
    time: str | Sequence[str] | None = None,
) -> PrivateTable | PrivateTables:
    """A view of `frame` whose only answers are differentially private, and charged to `budget`.

    Args:
        frame: A table, the path of one, or `tirai.Tables`, which names its own person. The columns
            of a file without types, such as a CSV, are text until they are cast: no type is
            guessed from private cells.
        budget: The budget that pays for every answer.
        person: Protect all rows that share this column, and not just one row. Rows where it is null
            are dropped.
        unit: "row" protects single rows although a column is named like a person's key, such as
            `patient_id`. Such a frame is refused without this or `person`.
        max_groups: The most groups that one person counts in, which only a query by group needs.
            "auto", the default for linked tables, estimates it with part of the query's epsilon.
        max_rows: The most rows of one person that count in a group, or "auto". It goes with
            `person`. Groups and rows beyond these bounds are left out at random.
        time: On `budget.on(day)`, the date or time column that says which period a row is in.
            For linked tables it is "table.column", or a list with one for each dated table.

    Returns:
        A table that can be filtered and grouped, and read only through `agg` or `sql`. For linked
        tables, a mapping of such tables that has `sql` too.

    Raises:
        InvalidValue: The unit is unclear, a column is missing or the table cannot be read.

    Examples:
        >>> visits = pl.DataFrame({"patient": np.arange(3000) % 1000})
        >>> table = tirai.private(visits, tirai.Budget(1), person="patient", max_rows=3)
        >>> answer = table.agg(tirai.count(), epsilon=1)
        >>> round(answer["count"].item(), -3), answer.guarantee.unit
        (3000, 'person')
    """
    if check_budget(budget) is None:
        raise InvalidType("private needs a tirai.Budget to charge.")
    if isinstance(frame, Tables):
        if person is not None or unit is not None:
            raise InvalidValue(
                'Linked tables name their own person: Tables(..., person="users.id").'
            )
        return PrivateTables(_linked(frame, budget, max_groups, max_rows, time))
    with before_the_charge():
        # Expressions are checked against these types, whatever is later done to `frame` in place.
        table = _prepared(open_table(frame, private=True, asked=[person, time]), [person])
    if not table.schema:
        raise InvalidValue("The frame has no columns.")
    protected = check_grouped_unit(table.schema, person, max_groups, max_rows, unit)
    times: dict[str, str] = {} if time is None else {"": time}  # type: ignore[dict-item]
    inputs = _stored(Inputs({"": table}, None, budget, protected, times))
    return PrivateTable(PrivateRows(inputs, inputs.scan("")), {}, None)


def _linked(
    tables: Tables,
    budget: Budget,
    max_groups: BoundOrAuto | None,
    max_rows: BoundOrAuto | None,
    time: str | Sequence[str] | None,
) -> Inputs:
    person_links(tables, [])
    assert tables.person, "that has refused tables without one"
    root, key = tables.person
    bounds = ["auto" if bound is None else bound for bound in (max_groups, max_rows)]
    protected = check_grouped_unit(source_of(tables, root).schema, key, *bounds, None)  # type: ignore[arg-type, call-arg]
    dated = [split_column(tables, name) for name in ([] if time is None else flat([time]))]
    if len(dict(dated)) < len(dated):
        raise InvalidValue("time= takes one column of each dated table.")
    keys = [tables.person, *((e.child, name) for e in tables.foreign_keys for name in e.columns)]
    keys += [(table, name) for table in tables for key in tables.unique[table] for name in key]
    with before_the_charge():
        sources = {
            name: _prepared(source_of(tables, name), [c for table, c in keys if table == name])
            for name in tables
        }
    protected = replace(protected, person=f"{root}.{key}")
    return _stored(Inputs(sources, tables, budget, protected, dict(dated)))


def _prepared(table: Source, keys: Sequence[str | None]) -> Source:
    # Public values are added to a Categorical's dictionary. A small one could overflow, or not.
    if small := [name for name, dtype in table.schema.items() if _is_small(dtype)]:
        table = table.with_columns([pl.selectors.by_name(small).cast(pl.String)])
    schema = table.schema
    # No query reads objects. They cannot be stored, and the size decides whether a table is.
    if objects := [name for name, dtype in schema.items() if dtype == pl.Object]:
        table = replace(table.with_columns([pl.lit(None).alias(n) for n in objects]), schema=schema)
    # The options of reading rewrite no key, since that could make one person of two.
    return table.normalized(n for n in schema if n not in keys) if table.origin.private else table


def _is_small(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical) and dtype.categories.physical() != pl.UInt32


def _stored(inputs: Inputs) -> Inputs:
    """This comes after all checks, so that a refused call leaves a stream unread."""
    with before_the_charge():
        return replace(inputs, sources={n: each.persist() for n, each in inputs.sources.items()})
