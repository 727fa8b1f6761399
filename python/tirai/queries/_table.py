"""A table that can be transformed freely, and read only through noise."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.optional import optional
from tirai._base.validate import Number
from tirai._columns.frames import spare_name
from tirai._dp import rowwise
from tirai._dp.rowwise import by_name, flat_type, from_polars
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai._io.redaction import before_the_charge
from tirai.queries._answer import QueryAnswer
from tirai.queries._frame_joins import join_tables
from tirai.queries._groups import PrivateGroups, require_max_groups, with_column
from tirai.queries._inputs import Inputs
from tirai.queries._keys import PublicKeys, public_keys
from tirai.queries._private_rows import PrivateRows
from tirai.queries._relations import Aggregates, Relation, aggregated
from tirai.queries._statistics import Declared

Columns = str | pl.Expr | Iterable[str | pl.Expr]


class Queryable(ABC):
    @abstractmethod
    def _catalogue(self) -> tuple[Inputs, Relation | None]:
        """The tables, and the rows that any other name stands for."""

    def sql(
        self,
        query: str,
        *,
        epsilon: Number,
        delta: Number | None = None,
        bounds: Mapping[str, Declared] | None = None,
        keys: PublicKeys | None = None,
        confidence: Number = 0.95,
        name: str | None = None,
        seed: int | None = None,
    ) -> QueryAnswer:
        """Answers a SELECT in DuckDB's dialect, with noise. It needs the `sql` extra.

        The text is parsed, and never handed to a database. A single private table answers to any
        name, such as `data`.

        Args:
            query: One SELECT that aggregates private rows.
            epsilon: The privacy loss of the whole query.
            delta: By default 1e-9 where groups are selected, and otherwise 0.
            bounds: The public `(low, high)` of each "column", "table.column", expression or alias
                that is aggregated. Any others are derived from those, or estimated with part of
                epsilon.
            keys: The public groups, as for `group_by`. A dict or a table names them as `bounds`
                does. Without keys, the groups of many units are selected, which needs a delta.
            confidence: The confidence of each interval.
            name: Stores the answer with its charge, so that a retry is free.
            seed: For tests only. Whoever knows it can remove the noise.

        Returns:
            The selected columns under their aliases, and then the interval of each statistic as
            `ALIAS_low` and `ALIAS_high`. It also carries its guarantee.

        Raises:
            BudgetExceeded: The budget cannot pay. Nothing was spent.
            InvalidValue: The query is not supported. The error says why, and nothing was spent.

        Examples:
            >>> table = tirai.private(pl.DataFrame({"age": np.arange(9000) % 90}), tirai.Budget(1))
            >>> answer = table.sql("SELECT COUNT(*) AS n FROM data WHERE age < 10", epsilon=1)
            >>> round(answer["n"].item(), -2), answer.columns
            (1000, ['n', 'n_low', 'n_high'])
        """
        optional("sqlglot", "sql")
        sql = import_module("tirai.queries._sql")
        terms = sql.Terms(epsilon, delta, confidence, name, seed)
        answer: QueryAnswer = sql.answer(query, *self._catalogue(), bounds, keys, terms)
        return answer


class PrivateTable(PrivateGroups, Queryable):
    """What `tirai.private` returns. Its `agg` and `accuracy` take all rows as one group."""

    @property
    def schema(self) -> pl.Schema:
        """Names and types are public."""
        return pl.Schema(self._source.schema)

    def filter(self, *conditions: pl.Expr | Iterable[pl.Expr], **equal: object) -> "PrivateTable":
        """Keeps the rows where all conditions hold. Each must look at one row at a time.

        Args:
            *conditions: Boolean expressions.
            **equal: Columns, and the values that they must have.

        Returns:
            A new private table. Nothing is read or spent.

        Raises:
            InvalidValue: An expression could fail on a private value, or looks at other rows.
        """
        return self._then(rowwise.filtering(rowwise.conditions(conditions, equal, self.schema)))

    def with_columns(
        self, *columns: pl.Expr | Iterable[pl.Expr], **named: object
    ) -> "PrivateTable":
        """Adds or replaces columns, but not the person's. Each must look at one row at a time.

        Args:
            *columns: Expressions, each of which gives the column of its name.
            **named: Expressions or constants, under the names of their keywords.

        Returns:
            A new private table. Nothing is read or spent.

        Raises:
            InvalidValue: An expression could fail on a private value, or looks at other rows.
        """
        return self._then(rowwise.computing(self._parsed(columns, named)))

    def select(self, *columns: Columns, **named: object) -> "PrivateTable":
        """Keeps only these columns. Each row stays its person's, even without their column.

        Args:
            *columns: Names, or expressions that look at one row at a time.
            **named: Expressions or constants, under the names of their keywords.

        Returns:
            A new private table. Nothing is read or spent.

        Raises:
            InvalidValue: An expression could fail on a private value, or looks at other rows.
        """
        nodes = self._parsed(columns, named)
        made = {name: node for name, node in nodes.items() if node.operand.column != name}
        rows = self._then(rowwise.computing(made)) if made else self
        return self._of(rows._source.relation.renamed({name: name for name in nodes}))

    def per_person(
        self, *aggregates: Columns, by: Columns = (), **named: pl.Expr
    ) -> "PrivateTable":
        """Aggregates each person's own rows exactly, for a private query over the results.

        Args:
            *aggregates: Expressions of `pl.len()`, and of `sum`, `mean`, `median`, `min`, `max`,
                `std`, `var`, `count`, `n_unique`, `any` and `all`, which may follow a `filter`.
            by: Columns or expressions that divide a person's rows further.
            **named: Such expressions, under the names of their keywords.

        Returns:
            A private table of the person's column, `by` and the aggregates, with one row for each
            person and value of `by`. Nothing is read or spent.

        Raises:
            InvalidValue: The table has no person, or an expression is not allowed.

        Examples:
            >>> orders = pl.DataFrame({"user": np.arange(30_000) % 10_000, "total": 5.0})
            >>> table = tirai.private(orders, tirai.Budget(1), person="user", max_rows=3)
            >>> users = table.per_person(spend=pl.col("total").sum())
            >>> round(users.agg(tirai.mean("spend", bounds=(0, 100)), epsilon=1)[0, 0])
            15
        """
        source, asked = self._source, Aggregates(spare_name(self.schema, "aggregate"))
        if source.unit.person is None:
            raise InvalidValue("per_person needs tirai.private(..., person=).")
        nodes = {
            n: from_polars(e, self.schema, asked.add) for n, e in by_name(aggregates, named).items()
        }
        keyed, keys = self._keyed([by], {})
        keys = {name: name for name in self.schema if source.is_person(name)} | keys
        if stray := {name for node in nodes.values() for name in node.reads} - {*asked.asked}:
            raise InvalidValue(
                f"per_person makes one value of many rows, and {min(stray)!r} is not aggregated. "
                "Aggregate it, as with .sum() or .max(), or give it as by=."
            )
        if clashes := keys.keys() & nodes:
            raise InvalidValue(f"{min(clashes)!r} is a key of per_person too. Use .alias().")
        single = all(map(keyed.is_person, keys.values()))
        rows = aggregated(keyed.relation, list(keys.values()), asked, single)
        rows = rows.renamed(keys | {name: name for name in asked.asked})
        rows = rows.then(rowwise.computing(nodes)) if nodes else rows
        return self._of(rows.renamed({name: name for name in [*keys, *nodes]}))

    def join(
        self,
        public: "Frame | PrivateTable",
        on: str | Sequence[str] | None = None,
        how: str = "inner",
        *,
        left_on: str | Sequence[str] | None = None,
        right_on: str | Sequence[str] | None = None,
        suffix: str = "_right",
    ) -> "PrivateTable":
        """Joins another of the same private tables, or a public table.

        A private row meets only rows of its own person, so the keys must be a declared key or the
        person. Contributions are bounded after the join.

        Args:
            public: A private table from the same call of `tirai.private`, the name of one of the
                linked tables, or a frame or path that needs no protection and has unique keys.
            on: The key columns, if they have the same names in both tables. Linked tables are by
                default joined along their foreign keys, or else on the person.
            how: "inner", "left", "semi" or "anti".
            left_on: The key columns of this table.
            right_on: Those of the other table.
            suffix: Ends the name of a linked table's column that this table has too.

        Returns:
            A new private table. Nothing is spent.

        Raises:
            InvalidValue: A key is missing, could match rows of two people, or repeats in a frame.
        """
        if on is not None and (left_on is not None or right_on is not None):
            raise InvalidValue("join takes on=, or left_on= and right_on=, but not both.")
        sides = [on if own is None else own for own in (left_on, right_on)]
        left, right = (rowwise.flat([] if names is None else [names]) for names in sides)
        other = self._linked(public)
        if sides.count(None) == 1 or (other is None and None in sides):
            raise InvalidValue("join needs on=, or both left_on= and right_on=.")
        for name in left:
            flat_type(name, self.schema)
        if other is not None:
            return self._of(join_tables(self._source, other, left, right, how, suffix))
        with before_the_charge():
            frame = collect(public)  # type: ignore[arg-type]
            return self._then(rowwise.joining(frame, left, right, how, self.schema))

    def group_by(
        self, *by: Columns, keys: PublicKeys | None = None, **named: pl.Expr
    ) -> PrivateGroups:
        """Divides the rows into groups, each of which gets its own answer.

        Args:
            *by: Columns by name, or expressions that look at one row at a time.
            keys: The public groups: a table or its path, a list for one column, or a dict of each
                column's values, which are combined. Each gets an answer, and other rows are
                dropped. Enums and Booleans give their own. Without keys, the groups of many units
                are selected, which needs a delta.
            **named: Expressions, under the names of their keywords.

        Returns:
            The groups, whose `agg` and `top_k` give the answers.

        Raises:
            InvalidValue: A column is missing, or the table has a `person` and no `max_groups`.
        """
        source, names = self._keyed(by, named)
        if not names:
            raise InvalidValue("group_by takes one or more columns.")
        require_max_groups(source)
        dtypes = {label: source.schema[name] for label, name in names.items()}
        with before_the_charge():
            return PrivateGroups(source, names, public_keys(keys, dtypes))

    def _catalogue(self) -> tuple[Inputs, Relation | None]:
        return self._source.inputs, self._source.relation

    def _parsed(self, given: Iterable[Any], named: Mapping[str, Any]) -> dict[str, rowwise.Node]:
        return {name: from_polars(e, self.schema) for name, e in by_name(given, named).items()}

    def _keyed(
        self, given: Iterable[Any], named: Mapping[str, Any]
    ) -> tuple[PrivateRows, dict[str, str]]:
        """Rows with a column for each key, and its name there. No column is replaced."""
        for name in (each for each in rowwise.flat(given) if isinstance(each, str)):
            flat_type(name, self.schema)
        source, names = self._source, {}
        for label, node in self._parsed(given, named).items():
            if node.operand.column is None:
                source, names[label] = with_column(source, label, node)
            else:
                names[label] = node.operand.column
        return source, names

    def _linked(self, other: object) -> Relation | None:
        """The rows that `other` is or names, unless it is a public frame or a path."""
        inputs = self._source.inputs
        if isinstance(other, str) and inputs.tables is not None and other in inputs.tables:
            return inputs.scan(other)
        if not isinstance(other, PrivateGroups):
            return None
        if not isinstance(other, PrivateTable) or other._source.inputs is not inputs:
            raise InvalidType(
                "Only a public table, or one from the same call of tirai.private, can be joined. "
                "Link the tables with tirai.Tables, and pass that to tirai.private."
            )
        return other._source.relation

    def _then(self, step: rowwise.Step) -> "PrivateTable":
        if (person := self._source.unit.person) in step.writes:
            raise InvalidValue(
                f"The column {person!r} says whose each row is, and cannot be overwritten."
            )
        return replace(self, _source=self._source.then(step))

    def _of(self, relation: Relation) -> "PrivateTable":
        return replace(self, _source=replace(self._source, relation=relation))
