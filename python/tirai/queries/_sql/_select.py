"""Turns a SELECT into a relation. One of its levels aggregates private rows, with noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import polars as pl
from sqlglot import exp

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._columns.text import is_text
from tirai._dp.rowwise import Step, call, column, literal
from tirai.queries._inputs import Inputs
from tirai.queries._relations import MOST_PARTS, Relation
from tirai.queries._sql._aggregates import (
    GroupKey,
    NoisyQuery,
    aggregates_in,
    group_exactly,
    group_with_noise,
    is_aggregate,
    read_aggregate,
)
from tirai.queries._sql._clauses import Clauses, clauses_of
from tirai.queries._sql._from import join_clause, mark, no_subquery
from tirai.queries._sql._parse import Refused, bare, conjuncts, refused, require_only
from tirai.queries._sql._scalars import listed, only_if
from tirai.queries._sql._scope import Counter, Facts, Field, Rows, Scope, names_of, stored
from tirai.queries._sql._values import Value, spelled_number, text

# Each table of a WITH, and the tables that its own text can name.
Named = Mapping[str, tuple[exp.CTE, "Named"]]

_FILTERING = ("expressions", "from_", "joins", "where")
_CLAUSES = (*_FILTERING, "with_", "group", "having", "order", "limit", "offset", "distinct")
# The most distinct values of a public column that serve as keys.
_MOST_PUBLIC_KEYS = 1000


@dataclass
class Compiler:
    """`only` is the rows that any name stands for, if there are no tables by name."""

    inputs: Inputs
    only: Relation | None
    facts: Facts
    counter: Counter = field(default_factory=Counter)
    noisy: NoisyQuery | None = None
    _selects: int = 0
    _called: str | None = None

    def select(self, tree: exp.Expr, named: Named) -> Rows:
        tree = _unwrapped(tree)
        require_only(tree, _CLAUSES)
        if given := tree.args.get("with_"):
            require_only(given, ("expressions",))
            for each in given.expressions:
                named = {**named, each.alias.casefold(): (each, named)}
        rows = self._from(tree, named)
        scope = Scope(rows.fields, self.counter, partial(self._subquery, rows, named))
        clauses = clauses_of(tree, scope)
        for condition in clauses.where:
            rows.keep(scope.value(condition).node)
        if clauses.keys is not None:
            rows, scope = self._grouped(rows, scope, clauses, named)
        for condition in clauses.having:
            rows.keep(scope.value(condition).node)

        fields = [self._field(rows, scope, name, item) for name, item in clauses.items]
        order = [
            (self._column(rows, key), *how)
            for each, *how in clauses.order
            for key in _sort_keys(scope.value(each))
        ]
        if clauses.distinct:
            raise refused(tree, "DISTINCT does not go with GROUP BY. Group by fewer columns.")
        cut = [self._count(tree.args.get(name)) for name in ("offset", "limit")]
        if not rows.relation.private:
            rows.relation = rows.relation.then(_ordering(order, cut[0] or 0, cut[1]))
        elif cut != [None, None]:
            raise refused(
                tree, "Which rows a LIMIT keeps depends on everyone. Put it on the noisy result."
            )
        return Rows(rows.relation, fields, rows.noisy)

    def _from(self, tree: exp.Select, named: Named) -> Rows:
        self._selects += 1
        if self._selects > MOST_PARTS // 2:
            raise Refused(
                f"A query may have {MOST_PARTS // 2} SELECTs, where a WITH table that is used "
                "twice counts twice. Ask several smaller queries."
            )
        if not tree.args.get("from_"):
            raise refused(tree, "It needs FROM and a table.")
        rows = self._table(tree.args["from_"].this, named)
        where = conjuncts(tree.args["where"].this) if tree.args.get("where") else []
        for each in tree.args.get("joins") or ():
            right = self._table(each.this, named)
            rows = join_clause(rows, right, each, where, self.inputs, self.counter)
        return rows

    def _table(self, tree: exp.Expr, named: Named) -> Rows:
        is_name = isinstance(tree, exp.Table) and isinstance(tree.this, exp.Identifier)
        if not (is_name or isinstance(tree, exp.Subquery)):
            raise refused(tree, "FROM takes the names of tables, and subqueries.")
        require_only(tree, ("this", "alias"))
        alias = tree.alias or (tree.name if is_name else self.counter.name())
        if not is_name:
            rows = self.select(tree.this, named)
        elif tree.name.casefold() in named:
            definition, visible = named[tree.name.casefold()]
            rows = _with_names(self.select(definition.this, visible), definition)
        else:
            rows = self._scan(tree, alias)
        rows.fields = [each._replace(table=alias) for each in _with_names(rows, tree).fields]
        return rows

    def _scan(self, tree: exp.Expr, alias: str) -> Rows:
        tables = [name for name in self.inputs.sources if name.casefold() == tree.name.casefold()]
        table = tree.name if tree.name in tables or not tables else tables[0]
        if self.only is not None and (self._called or table.casefold()) == table.casefold():
            relation, self._called = self.only, table.casefold()
        elif tables and self.inputs.tables is not None:
            relation = self.inputs.scan(table)
        elif self.inputs.tables is None:
            raise refused(tree, "There is only one table. Link several with tirai.Tables.")
        else:
            raise refused(tree, f"The tables are {listing(self.inputs.sources)}.")
        prefix = self.counter.name()
        from_text = any(self.inputs.sources[each].origin.untyped for each in relation.needs([]))
        renamed = relation.renamed({f"{prefix}.{name}": name for name in relation.schema})

        def value(name: str) -> Value:
            column(name, relation.schema)  # Its refusal has the name that the user knows.
            node = column(f"{prefix}.{name}", renamed.schema)
            keys = _levels(node.dtype) if relation.private else self._public_values(table, name)
            untyped = from_text and node.dtype == pl.String
            found = Value(node, (0, 1) if node.dtype == pl.Boolean else None, keys, untyped=untyped)
            return self.facts.of(found, f"{alias}.{name}", name, f"{table}.{name}", f".{name}")

        return Rows(renamed, [Field("", n, cache(partial(value, n))) for n in relation.schema])

    def _public_values(self, table: str, name: str) -> list[object] | None:
        values = self.inputs.sources[table].read([name]).collect().to_series().unique()
        return values.sort().to_list() if len(values) <= _MOST_PUBLIC_KEYS else None

    def _subquery(self, rows: Rows, named: Named, tree: exp.Expr, outer: Scope) -> Value | None:
        """The value of IN or EXISTS, each of which adds a column to `rows`."""
        _refuse_other_rows(tree)
        inner = tree.this if isinstance(tree, exp.Exists) else tree.args.get("query")
        if inner is None:
            return None
        inner, is_in = _unwrapped(inner), isinstance(tree, exp.In)
        ours = outer.value(tree.this) if is_in else None
        is_plain = not any(
            value for name, value in inner.args.items() if name not in (*_FILTERING, "distinct")
        )
        items = [bare(each) for each in inner.expressions]
        conditions = conjuncts(inner.args["where"].this) if inner.args.get("where") else []
        if is_plain and not any(any(aggregates_in(each)) for each in items):
            # Its conditions may name columns of the outer query.
            right = self._from(inner, named)
            scope = Scope(
                right.fields, self.counter, partial(self._subquery, right, named), outer.fields
            )
            theirs = [scope.value(each) for each in items] if is_in else []
        else:
            right, conditions = self.select(inner, named), []
            scope = Scope(right.fields, self.counter, no_subquery)
            theirs = [each.value() for each in right.fields]
        if ours is None:
            return mark(rows, right, conditions, [], scope, self.inputs)
        if len(theirs) != 1:
            raise InvalidValue("Its subquery must select one column.")
        found = mark(rows, right, conditions, [(ours, theirs[0])], scope, self.inputs)
        return Value(only_if(call("IsNotNull", ours.node), found.node), (0, 1), [False, True, None])

    def _grouped(
        self, rows: Rows, scope: Scope, clauses: Clauses, named: Named
    ) -> tuple[Rows, Scope]:
        """The groups, and the scope of what is selected from them."""
        parts = [*(e for _, e in clauses.items), *clauses.having, *(e for e, *_ in clauses.order)]
        trees = list({id(each): each for part in parts for each in aggregates_in(part)}.values())
        asked = [read_aggregate(each, scope, self.facts) for each in trees]
        keys = {
            k.value.node.text: k for k in (self._key(e, scope, clauses) for e in clauses.keys or ())
        }
        if rows.noisy:
            raise refused(
                trees[0] if trees else parts[0],
                "It would aggregate a noisy answer, which may lack small groups. Aggregate the "
                "private rows themselves, or group the inner query by the person.",
            )
        columns = [key.value.node.operand.column for key in keys.values()]
        held = rows.relation.keys_in(name for name in columns if name is not None)
        if rows.relation.private and not self.inputs.names_a_person(held):
            if self.noisy:
                raise Refused(
                    "A query can aggregate everyone's rows only once. Ask two queries, or use "
                    "FILTER (WHERE ...) to have several aggregates in one SELECT."
                )
            self.noisy = group_with_noise(
                rows, [*keys.values()], asked, self.inputs, self.facts, self.counter
            )
            _, _, groups, values, results = self.noisy
        else:
            by = [self._column(rows, key.value) for key in keys.values()]
            single = all(self.inputs.person in rows.relation.keys_in([name]) for name in by)
            relation, results = group_exactly(rows, by, asked, self.counter, single)
            groups = Rows(relation, [])
            values = [
                stored(k.value, n, relation.schema) for k, n in zip(keys.values(), by, strict=True)
            ]
        of_key = dict(zip(keys, values, strict=True))
        of_tree = dict(zip(map(id, trees), results, strict=True))

        def special(tree: exp.Expr, own: Scope) -> Value | None:
            if id(tree) in of_tree:
                return of_tree[id(tree)]
            if (not any(aggregates_in(tree)) and not tree.find(exp.Query)) or tree in (
                clauses.keys or ()
            ):
                value = scope.value(tree)
                if value.node.text in of_key or not value.node.reads:
                    return of_key.get(value.node.text, value)
                if isinstance(tree, exp.Column):
                    raise InvalidValue("Add it to GROUP BY, or put it in an aggregate.")
            return self._subquery(groups, named, tree, own)

        return groups, Scope([], self.counter, special)

    def _key(self, tree: exp.Expr, scope: Scope, clauses: Clauses) -> GroupKey:
        value = scope.value(tree := bare(tree))
        own = names_of(tree)
        names = [name for name, item in clauses.items if bare(item) == tree] + own
        if not value.listed:
            value = value._replace(keys=_admitted(tree, value, clauses.where) or value.keys)
        is_new = not isinstance(tree, exp.Column)
        declared = [name for name in names if is_new or name.casefold() != tree.name.casefold()]
        return GroupKey(self.facts.of(value, *declared, bounds=False), names)

    def _field(self, rows: Rows, scope: Scope, name: str, tree: exp.Expr) -> Field:
        """A selected column. A plain one is not looked at unless it is used."""
        found = scope.find(tree) if isinstance(tree, exp.Column) else []
        if len(found) == 1 and found[0].name == name:
            return found[0]._replace(shadowed=False)
        value = scope.value(tree)
        own, *ends = (
            rows.store(node, self.counter.name()) for node in (value.node, *(value.ends or ()))
        )
        value = stored(value, own, rows.relation.schema, ends)
        value = self.facts.of_alias(value, name)
        return Field("", name, lambda: value)

    def _column(self, rows: Rows, value: Value) -> str:
        return rows.store(value.node, self.counter.name())

    def _count(self, tree: exp.Expr | None) -> int | None:
        """Of LIMIT or OFFSET."""
        if tree is None:
            return None
        if isinstance(tree, exp.Fetch):
            raise refused(tree, "Write it as LIMIT.")
        require_only(tree, ("expression",))
        given = bare(tree.expression)
        if not (isinstance(given, exp.Literal) and given.is_int and len(given.name) < 10):
            raise refused(tree, "It takes a whole number, of up to nine digits.")
        return int(given.name)


def _unwrapped(tree: exp.Expr) -> exp.Select:
    while isinstance(tree, exp.Subquery):
        require_only(tree, ("this",))
        tree = tree.this
    if not isinstance(tree, exp.Select):
        raise refused(
            tree, "Each query and subquery is one SELECT. For a UNION, ask one query for each part."
        )
    return tree


def _refuse_other_rows(tree: exp.Expr) -> None:
    if isinstance(tree, exp.Window):
        raise InvalidValue(
            "A window looks at other rows. Use a subquery that groups by the person, or compute it "
            "from the answer."
        )
    if isinstance(tree, exp.Query):
        raise InvalidValue(
            "A subquery goes in FROM, IN or EXISTS. Group it by the person and LEFT JOIN it, or "
            "ask for its value in a query of its own."
        )
    if is_aggregate(tree):
        raise InvalidValue(
            "An aggregate cannot stand here. Use HAVING, or a subquery that groups by the person."
        )


def _with_names(rows: Rows, tree: exp.Expr) -> Rows:
    """With the names that follow a table's alias, if any do."""
    names = tree.alias_column_names
    if len(names) > len(rows.fields):
        raise refused(tree, "It names more columns than it has.")
    rows.fields[: len(names)] = [
        e._replace(name=n) for e, n in zip(rows.fields, names, strict=False)
    ]
    return rows


def _levels(dtype: pl.DataType) -> list[object] | None:
    if isinstance(dtype, pl.Enum):
        return [*dtype.categories, None]
    return [False, True, None] if dtype == pl.Boolean else None


def _admitted(key: exp.Expr, value: Value, where: Sequence[exp.Expr]) -> list[object] | None:
    """The only values that WHERE lets a key have, if it lists them."""
    for each in (
        each for each in where if isinstance(each, exp.Predicate) and bare(each.this) == key
    ):
        found = None
        if isinstance(each, exp.In | exp.EQ) and not each.args.get("query"):
            found = listed(
                exp.In(expressions=[e.copy() for e in each.expressions or [each.expression]])
            )
        elif isinstance(each, exp.Between):
            ends = listed(exp.In(expressions=[each.args[end].copy() for end in ("low", "high")]))
            is_short = ends and isinstance(ends[0], int) and ends[1] - ends[0] < _MOST_PUBLIC_KEYS
            found = list(range(ends[0], ends[1] + 1)) if ends and is_short else None
        if found and (
            is_text(value.dtype) if isinstance(found[0], str) else value.dtype.is_integer()
        ):
            fitting = pl.Series(found).cast(value.dtype, strict=False).drop_nulls()
            return fitting.unique(maintain_order=True).to_list()
    return None


def _sort_keys(value: Value) -> list[Value]:
    if value.untyped:
        # Text that is no number comes after those that are, and a null stays one.
        others = only_if(call("IsNotNull", value.node), literal(math.inf))
        return [Value(call("Coalesce", spelled_number(value.node), others)), value]
    return [Value(text(value.node)) if isinstance(value.dtype, pl.Categorical) else value]


def _ordering(order: Sequence[Sequence[object]], offset: int, limit: int | None) -> Step:
    """Takes each column, whether it descends, and whether its nulls come first."""
    names = [str(name) for name, _, _ in order]
    descending, last = [bool(each[1]) for each in order], [not each[2] for each in order]

    def apply(rows: pl.LazyFrame) -> pl.LazyFrame:
        if names:
            rows = rows.sort(names, descending=descending, nulls_last=last, maintain_order=True)
        return rows.slice(offset, limit)

    return Step(apply, names, [], lambda: f"order({order}, {offset}, {limit})", True)
