"""What the names in a query stand for, and what the caller has declared of them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

import polars as pl
from sqlglot import exp

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing
from tirai._base.wording import worded
from tirai._dp.rowwise import Node, call, column, computing, filtering
from tirai.queries._keys import PublicKeys, as_table, key_values
from tirai.queries._relations import Relation
from tirai.queries._sql._numbers import MONOTONE
from tirai.queries._sql._parse import Refused, refused, shown
from tirai.queries._sql._scalars import translate
from tirai.queries._sql._values import Value, boolean, is_decimal
from tirai.queries._statistics import check_range

MOST_EXPRESSIONS = 3000
_OF_A_POLICY = (
    ' A query reads only the keys, and the columns that the policy makes "private", "keep", '
    '"sensitive" or "quasi".'
)


class Field(NamedTuple):
    """The column `name` of the table that a query calls `table`. `value` is made when it is used.

    One that is `shadowed` by USING answers only to its full name.
    """

    table: str
    name: str
    value: Callable[[], Value]
    shadowed: bool = False


@dataclass
class Rows:
    """A relation, and the names that a query has for its columns. It may be a `noisy` answer."""

    relation: Relation
    fields: list[Field]
    noisy: bool = False

    def store(self, node: Node, name: str) -> str:
        """The column that holds `node`. It gets that name unless it is a column already."""
        if node.operand.column is not None:
            return node.operand.column
        self.relation = self.relation.then(computing({name: node}))
        return name

    def keep(self, condition: Node) -> None:
        self.relation = self.relation.then(filtering([boolean(condition)]))


def _plain(name: str) -> str:
    return re.sub(r'[\s"]', "", name).casefold()


class Facts:
    """The caller's bounds and keys. Their names ignore case, spaces and quotes.

    A name that the query does not have is ignored, so that queries can share them.
    """

    def __init__(
        self, bounds: Mapping[str, Any] | None, keys: PublicKeys | None, columns: Iterable[str]
    ) -> None:
        self._columns = set(map(_plain, columns))
        if not isinstance(bounds, Mapping | None):
            raise InvalidType('bounds go by name, such as {"amount": (0, 100)}.')
        self._bounds = {_plain(str(name)): check_range(e) for name, e in (bounds or {}).items()}
        self.table = None if keys is None or isinstance(keys, Mapping) else as_table(keys)
        # The values of the only key, if they were given as a plain list.
        self.only = None if isinstance(keys, Mapping) or self.table is not None else keys
        listed = keys.items() if isinstance(keys, Mapping) else ()
        self._keys = {_plain(str(name)): key_values(name, each).to_list() for name, each in listed}

    def of(self, value: Value, *names: str, bounds: bool = True) -> Value:
        """`value` with what is declared under the first of those names that has anything."""
        plain = [_plain(name) for name in names]
        if bounds and (found := [name for name in plain if name in self._bounds]):
            value = value._replace(bounds=self._bounds[found[0]])
        if found := [name for name in plain if name in self._keys]:
            value = value._replace(keys=self._keys[found[0]], listed=True)
        return value

    def of_alias(self, value: Value, alias: str) -> Value:
        """Bounds under the name of a table's column are that column's, and not those of its sum."""
        return self.of(value, alias, bounds=_plain(alias) not in self._columns)

    def column_of(self, names: Iterable[str]) -> str | None:
        """The column of the table of keys that has one of those names."""
        columns = {
            _plain(name): name for name in ([] if self.table is None else self.table.columns)
        }
        return next((columns[name] for name in map(_plain, names) if name in columns), None)


def names_of(tree: exp.Expr) -> list[str]:
    """The names under which something may be declared of an expression."""
    unqualified = tree.transform(
        lambda e: exp.Column(this=e.this) if isinstance(e, exp.Column) else e
    )
    return [each.sql("duckdb", comments=False) for each in (tree, unqualified)]


@dataclass
class Counter:
    """Numbers the columns that a query makes, and stops one that grows as it is written out."""

    columns: int = 0
    expressions: int = 0

    def name(self) -> str:
        self.columns += 1
        return f"#{self.columns}"

    def count(self, expressions: int = 1) -> None:
        self.expressions += expressions
        if self.expressions > MOST_EXPRESSIONS:
            raise Refused(
                f"A query may have {MOST_EXPRESSIONS:,} expressions, once its aliases and WITH "
                "tables are written out. Ask several smaller queries."
            )


@dataclass
class Scope:
    """Translates expressions over `fields`, and then over those of the `outer` query.

    `special` may give the value of an aggregate, a key or a subquery, or else `None`.
    """

    fields: Sequence[Field]
    counter: Counter
    special: Callable[[exp.Expr, "Scope"], Value | None]
    outer: Sequence[Field] = ()
    _known: dict[int, tuple[exp.Expr, Value]] = field(default_factory=dict)

    def value(self, tree: exp.Expr) -> Value:
        if id(tree) not in self._known:
            self.counter.count()
            try:
                found = self.special(tree, self) or self._translate(tree)
            except Refused:
                raise
            except (InvalidValue, InvalidType) as error:
                raise refused(
                    tree, re.sub(r"'#\d+\.?([^']*)' \((\w+)\)", r"\2", str(error))
                ) from None
            self._known[id(tree)] = tree, found
        return self._known[id(tree)][1]

    def find(self, tree: exp.Column) -> list[Field]:
        """The fields that a name may stand for. Case matters only where it tells two apart."""
        table, name = tree.table.casefold(), tree.name.casefold()
        for fields in (self.fields, self.outer):
            found = [each for each in fields if each.name.casefold() == name]
            found = [e for e in found if (e.table.casefold() == table if table else not e.shadowed)]
            if len({each.table for each in found}) == 1:
                found = [each for each in found if each.name == tree.name] or found
            if found:
                return found
        return []

    def _translate(self, tree: exp.Expr) -> Value:
        if isinstance(tree, exp.Column) and not tree.is_star:
            return self._column(tree)
        return self._with_ends(tree, translate(tree, self.value))

    def _column(self, tree: exp.Column) -> Value:
        found = self.find(tree) if not tree.db else []
        if len(found) == 1:
            return found[0].value()
        if found:
            full = " or ".join(f"{each.table}.{each.name}" for each in found)
            raise Refused(f"The column {tree.name!r} is ambiguous. Write {full}.")
        raise Refused(_no_column(tree, [*self.fields, *self.outer]))

    def _with_ends(self, tree: exp.Expr, found: Value) -> Value:
        """A statistic keeps its interval when it is rounded, scaled or shifted by constants."""
        parts = [self._known[id(e)] for e in tree.iter_expressions() if id(e) in self._known]
        varying = [(part, value) for part, value in parts if value.node.reads]
        if len(varying) != 1 or not varying[0][1].ends or not found.dtype.is_numeric():
            return found
        [(part, value)] = varying
        is_scaled = isinstance(tree, exp.Div | exp.Cast) and part is tree.this
        if not (is_scaled or isinstance(tree, MONOTONE)):
            return found

        def at(end: Node) -> Node:
            return translate(tree, lambda e: Value(end) if e is part else self.value(e)).node

        ends = [at(end) for end in value.ends or ()]
        return found._replace(ends=(call("MinHorizontal", *ends), call("MaxHorizontal", *ends)))


def _no_column(tree: exp.Column, fields: Sequence[Field]) -> str:
    tables = list(dict.fromkeys(each.table for each in fields))
    if tree.table and tree.table.casefold() not in map(str.casefold, tables):
        return f"`{shown(tree)}` names no table of its FROM. Those are {listing(tables)}."
    # No name is listed, since the first row of a file may have passed for its header.
    names = {each.name.casefold(): each.name for each in fields}
    close = get_close_matches(tree.name.casefold(), names, n=1)
    hint = f"Did you mean {names[close[0]]!r}?" if close else "Put text in 'single quotes'."
    hint += worded(python="", command=_OF_A_POLICY, policy=_OF_A_POLICY)
    return f"No column `{shown(tree)}` in {listing(tables)}. {hint}"


def stored(value: Value, name: str, schema: pl.Schema, ends: Sequence[str] = ()) -> Value:
    """The same value, now that columns hold it and the `ends` of its interval."""
    low_high = [column(end, schema) for end in ends]
    return value._replace(
        node=column(name, schema),
        decimal=is_decimal([value]),
        ends=(low_high[0], low_high[1]) if ends else None,
    )
