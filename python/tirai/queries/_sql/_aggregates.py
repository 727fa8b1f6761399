"""SQL's aggregates: exact ones of each person's own rows, and noisy ones of everybody's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl
from sqlglot import exp

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.text import is_text
from tirai._dp.domain import stored_dtype
from tirai._dp.rowwise import Node, call, column, literal
from tirai.queries import _statistics as statistics
from tirai.queries._groups import PrivateGroups, require_max_groups
from tirai.queries._inputs import Inputs
from tirai.queries._keys import public_keys
from tirai.queries._private_rows import PrivateRows
from tirai.queries._relations import Aggregates, Relation, Scan, aggregated
from tirai.queries._sql import _values as to
from tirai.queries._sql._numbers import rounded
from tirai.queries._sql._parse import Refused, refused, require_only, shown
from tirai.queries._sql._scalars import only_if
from tirai.queries._sql._scope import Counter, Facts, Rows, Scope, names_of, stored
from tirai.queries._sql._values import Value, constant, literal_of
from tirai.queries._statistics import Statistic

# The name under which the noisy answer is a table. No query can spell it.
NOISY = "\0answer"
# The keys that a query or the types show are used if they make at most so many groups.
_MOST_INFERRED = 1000
_FUNCTIONS: dict[Any, str] = {
    **{exp.Count: "count", exp.CountIf: "count_if", exp.ApproxDistinct: "count_distinct"},
    **{exp.Sum: "sum", exp.Avg: "mean", "mean": "mean", exp.Median: "median"},
    **{exp.Variance: "var", exp.VariancePop: "var_pop", exp.StddevPop: "std_pop"},
    **{exp.Stddev: "std", exp.StddevSamp: "std", exp.Min: "min", exp.Max: "max"},
    **{exp.PercentileCont: "interpolated", exp.PercentileDisc: "quantile"},
    **{exp.Quantile: "quantile", exp.ApproxQuantile: "quantile"},
    **{exp.LogicalOr: "any", exp.LogicalAnd: "all"},
}
_PER_PERSON = "It may be used in a subquery that groups by the person."
_NOT_NOISY = {
    "min": f"It is one person's value. Use QUANTILE_CONT(x, 0.01). {_PER_PERSON}",
    "max": f"It is one person's value. Use QUANTILE_CONT(x, 0.99). {_PER_PERSON}",
    **dict.fromkeys(["any", "all"], f"One person can decide it. Use COUNT_IF. {_PER_PERSON}"),
}


class Aggregate(NamedTuple):
    """A `function` of the `values` that are not null, or of rows. `label` is for the guarantee."""

    tree: exp.Expr
    function: str
    values: Value | None
    q: float
    label: str


class GroupKey(NamedTuple):
    """`names` are those under which its values may be declared."""

    value: Value
    names: list[str]


def is_aggregate(tree: exp.Expr) -> bool:
    is_mean = isinstance(tree, exp.Anonymous) and tree.name.lower() == "mean"
    return is_mean or isinstance(tree, exp.AggFunc | exp.Filter | exp.WithinGroup)


def aggregates_in(tree: exp.Expr) -> Iterator[exp.Expr]:
    """The outermost ones, and none of a subquery's."""

    def is_apart(each: exp.Expr) -> bool:
        return is_aggregate(each) or isinstance(each, exp.Query | exp.Window)

    return filter(is_aggregate, tree.dfs(prune=is_apart))


def read_aggregate(whole: exp.Expr, scope: Scope, facts: Facts) -> Aggregate:
    tree, condition, order = whole, None, None
    if isinstance(tree, exp.Filter):
        tree, condition = tree.this, to.boolean(scope.value(tree.expression.this).node)
    if isinstance(tree, exp.WithinGroup):
        tree, [order, *_] = tree.this, tree.expression.expressions
    function = _FUNCTIONS.get(tree.name.lower() if isinstance(tree, exp.Anonymous) else type(tree))
    arguments = [*([order.this] if order else []), *tree.iter_expressions()]
    if len(arguments) == 1 and isinstance(arguments[0], exp.Distinct) and function == "count":
        function, arguments = "count_distinct", arguments[0].expressions
    is_quantile = function in ("quantile", "interpolated")
    if function == "count" and not (arguments and not isinstance(arguments[0], exp.Star)):
        rows = None if condition is None else Value(only_if(condition, literal(True)))
        return Aggregate(whole, function, rows, 0.5, "rows")
    if not function or len(arguments) != 1 + is_quantile or isinstance(arguments[0], exp.Distinct):
        raise refused(
            whole,
            "The aggregates are COUNT, COUNT(DISTINCT x), COUNT_IF, SUM, AVG, VARIANCE, STDDEV, "
            "MEDIAN, QUANTILE_CONT(x, q) and QUANTILE_DISC(x, q), each of one value.",
        )
    require_only(tree, ("this", "expression", "expressions", "quantile", "big_int"))
    if order and order.args.get("desc"):
        raise refused(whole, "Order it upwards, and take one less the share.")
    values = scope.value(arguments[0])
    # A column has had what is declared of it since it was read or made.
    if not isinstance(arguments[0], exp.Column):
        values = facts.of(values, *names_of(arguments[0]))
    if values.bounds is None and isinstance(whole.parent, exp.Alias):
        values = facts.of_alias(values, whole.parent.alias)
    try:
        q = literal_of(scope.value(arguments[1]), (int, float)) if is_quantile else 0.5
        node = _as_argument(function, values.node)
    except Refused:
        raise
    except (InvalidValue, InvalidType) as error:
        raise refused(whole, str(error)) from None
    if function == "count_if":
        values = values._replace(bounds=(0, 1))
    node = node if condition is None else only_if(condition, node)
    function = "sum" if function == "count_if" else function
    return Aggregate(whole, function, values._replace(node=node), q, shown(arguments[0]))


def _as_argument(function: str, node: Node) -> Node:
    if function in ("count_if", "any", "all"):
        return to.boolean(node)
    if function in ("count", "count_distinct"):
        return node
    if function in ("min", "max"):
        return to.text(node) if isinstance(node.dtype, pl.Categorical) else node
    return node if node.dtype.is_integer() or node.dtype.is_float() else to.number(node)


def group_exactly(
    rows: Rows, keys: Sequence[str], asked: Sequence[Aggregate], counter: Counter, single: bool
) -> tuple[Relation, list[Value]]:
    """For each person, or of a public table."""
    found, results = Aggregates(f"{counter.name()}."), []
    for tree, function, values, *_ in asked:
        if function in ("quantile", "interpolated"):
            raise refused(tree, "Of one person's rows, use MIN, MEDIAN or MAX.")
        values = values or constant(True)
        untyped = values.untyped and function in ("min", "max")
        node = found.add(f"{function}_untyped" if untyped else function, values.node)
        if function == "sum":
            node = only_if(call("Gt", found.add("count", values.node), literal(0)), node)
        within = function in ("mean", "median", "min", "max")
        results.append(Value(node, values.bounds if within else None, untyped=untyped))
    return aggregated(rows.relation, keys, found, single), results


class NoisyQuery(NamedTuple):
    """What is to be asked, and its answer, with the value of each key and aggregate there."""

    groups: PrivateGroups
    statistics: list[Statistic]
    answer: Rows
    keys: list[Value]
    results: list[Value]


def group_with_noise(
    rows: Rows,
    keys: Sequence[GroupKey],
    asked: Sequence[Aggregate],
    inputs: Inputs,
    facts: Facts,
    counter: Counter,
) -> NoisyQuery:
    labels = [counter.name() for _ in keys]
    public, inferred = _public_keys(dict(zip(labels, keys, strict=True)), facts, rows)
    wanted = _Wanted(rows, inputs, counter)
    wanted.columns |= {
        n: rows.store(key.value.node, n) for n, key in zip(labels, keys, strict=True)
    }
    readings = [wanted.add(each) for each in asked]
    size = wanted.size() if public is not None or not asked else None

    source = PrivateRows(inputs, rows.relation.renamed(wanted.columns))
    if keys:
        require_max_groups(source)
    types = {label: stored_dtype(source.schema[label]) for label in labels}
    for statistic in wanted.statistics.values():
        whole = statistic._kind in ("count", "people", "distinct", "values")
        types |= dict.fromkeys(_with_ends(statistic._name), pl.Int64() if whole else pl.Float64())
    schema = pl.Schema(types)
    answer = Rows(Relation(Scan(NOISY), schema, private=False), [], noisy=True)
    if size and keys:
        answer.keep(call("Not", _is_certainly_below(size, 1, schema)))
        # A null is a key only in case the column has any, so it must show that it has.
        for label in inferred:
            occurs = call("Gt", column(f"{size}_low", schema), literal(0))
            answer.keep(call("Or", call("IsNotNull", column(label, schema)), occurs))
    groups = PrivateGroups(source, {label: label for label in labels}, public)
    return NoisyQuery(
        groups,
        list(wanted.statistics.values()),
        answer,
        [stored(key.value, label, schema) for label, key in zip(labels, keys, strict=True)],
        [_result(each, *names, schema) for each, names in zip(asked, readings, strict=True)],
    )


def _with_ends(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def _public_keys(
    keys: Mapping[str, GroupKey], facts: Facts, rows: Rows
) -> tuple[pl.DataFrame | None, list[str]]:
    """The groups, if all their keys are known, and the keys whose values were not listed."""
    types = {label: key.value.dtype for label, key in keys.items()}
    if not keys:
        return None, []
    if facts.table is not None:
        names = {label: facts.column_of(key.names) for label, key in keys.items()}
        if lacking := [keys[label].names[0] for label, name in names.items() if name is None]:
            raise InvalidValue(f"The table of keys has no column {lacking[0]!r}. Add it.")
        table = pl.DataFrame({label: facts.table[name or ""] for label, name in names.items()})
        return _matching(table, types, keys), []
    if facts.only is not None:
        return _matching(facts.only, types, keys), []
    values = {label: key.value.keys for label, key in keys.items()}
    inferred = [label for label, key in keys.items() if not key.value.listed]
    known = all(values.values())
    if known and math.prod(len(values[label] or ()) for label in inferred) <= _MOST_INFERRED:
        return _matching(values, types, keys), inferred
    for label in keys.keys() - inferred:
        listed = _matching({label: values[label]}, {label: types[label]}, keys).to_series()
        node = keys[label].value.node
        if is_text(node.dtype):
            node, listed = to.text(node), listed.cast(pl.String)
        rows.keep(call("IsIn", node, literal(listed.implode()), nulls_equal=True))
    return None, []


def _matching(
    given: Any, types: Mapping[str, pl.DataType], keys: Mapping[str, GroupKey]
) -> pl.DataFrame:
    """As `public_keys`, whose errors would have the columns' numbers for their names."""
    try:
        found = public_keys(given, types)
    except (InvalidValue, InvalidType) as error:
        message = str(error)
        for label, key in keys.items():
            message = message.replace(repr(label), repr(key.names[0]))
        raise type(error)(message) from None
    assert found is not None, "keys were given"
    return found


class _Wanted:
    """The statistics that the aggregates need, and the `columns` that those read, by label."""

    def __init__(self, rows: Rows, inputs: Inputs, counter: Counter) -> None:
        self._rows, self._inputs, self._counter = rows, inputs, counter
        self._labels: dict[str, str] = {}
        self.columns: dict[str, str] = {}
        self.statistics: dict[Statistic, Statistic] = {}

    def add(self, asked: Aggregate) -> tuple[str, str | None]:
        """The names of its statistic, and of the count of its values if that can make it null."""
        tree, function, values, q, label = asked
        if function in _NOT_NOISY:
            raise refused(tree, _NOT_NOISY[function])
        if values is None or (function == "count" and self._is_never_null(values.node)):
            return self._name(statistics.count()), None
        if function == "count":
            filled = self._label(call("IsNotNull", values.node), f"COUNT({label})")
            return self._name(statistics.sum(filled, bounds=(0, 1))), None
        if function == "count_distinct" and self._is_person(values.node):
            return self._name(statistics.count_people()), None
        name = self._label(values.node, label)
        if function == "count_distinct":
            return self._name(statistics.count_distinct(name)), None
        low, high = values.bounds or (0, 0)
        bounds: Any = (min(low, 0), max(high, 1)) if low == high else (low, high)
        bounds = bounds if values.bounds else "auto"
        if function in ("median", "quantile", "interpolated"):
            if not 0 < q < 1:
                raise refused(tree, "Its share must lie between 0 and 1, such as 0.99.")
            found = statistics.quantile(name, q, bounds=bounds)
            found = replace(found, _between=function != "quantile")
        else:
            make = {"sum": statistics.sum, "mean": statistics.mean}.get(
                function, statistics.variance
            )
            found = make(name, bounds=bounds)
        return self._name(found), self._name(Statistic("values", "", name, found._bounds))

    def size(self) -> str:
        """The name of a count that is zero for an empty group."""
        kinds = {each._kind: each._name for each in self.statistics.values()}
        found = kinds.get("count") or kinds.get("people")
        return found or self._name(replace(statistics.count(), _incidental=True))

    def _is_person(self, node: Node) -> bool:
        name = node.operand.column
        return name is not None and self._inputs.person in self._rows.relation.keys_in([name])

    def _is_never_null(self, node: Node) -> bool:
        known = node.operand.constant
        return self._is_person(node) or (known is not None and not known.has_nulls())

    def _label(self, node: Node, label: str) -> str:
        if node.text not in self._labels:
            while label in self.columns or label == "*" or label.endswith("$"):
                label += "'"
            self.columns[label] = self._rows.store(node, self._counter.name())
            self._labels[node.text] = label
        return self._labels[node.text]

    def _name(self, statistic: Statistic) -> str:
        unnamed = statistic.alias("")
        return self.statistics.setdefault(unnamed, statistic.alias(self._counter.name()))._name


def _is_certainly_below(name: str, least: int, schema: pl.Schema) -> Node:
    """Whether a count has so little noise that its interval is one number, and that is less."""
    low, high = (column(f"{name}_{end}", schema) for end in ("low", "high"))
    return call("And", call("Eq", low, high), call("Lt", high, literal(least)))


def _result(asked: Aggregate, name: str, count: str | None, schema: pl.Schema) -> Value:
    """As in SQL, it is null where there are too few values, if the noise lets that be known."""
    function = asked.function
    summed = asked.values.dtype if asked.values and function == "sum" else pl.Null()
    is_whole = function == "count" or summed.is_integer() or summed == pl.Boolean

    def finished(name: str) -> Node:
        node = column(name, schema)
        if is_whole and node.dtype.is_float():
            node = to.cast(rounded(node), pl.Int64)
        if count is None:
            return node
        if is_sample := function in ("var", "std"):
            values = to.double(call("MaxHorizontal", column(count, schema), literal(2)))
            factor = call("TrueDivide", values, call("Minus", values, literal(1)))
            node = call("Multiply", node, factor)
        node = call("Sqrt", node) if function.startswith("std") else node
        return only_if(call("Not", _is_certainly_below(count, 1 + is_sample, schema)), node)

    value, low, high = map(finished, _with_ends(name))
    return Value(value, ends=(low, high))
