"""FROM and its joins, and the subqueries of IN and EXISTS, which are joins too."""

from collections.abc import Sequence
from functools import partial, reduce

import polars as pl
from sqlglot import exp

from tirai._base.errors import InvalidValue
from tirai._dp.rowwise import call, column, filtering
from tirai.queries._inputs import Inputs
from tirai.queries._relations import How, Relation, joined
from tirai.queries._sql._parse import Refused, conjuncts, refused, require_only
from tirai.queries._sql._scalars import compared
from tirai.queries._sql._scope import Counter, Field, Rows, Scope
from tirai.queries._sql._values import Value, boolean, unified

# Two values that must be equal.
Equality = tuple[Value, Value]


def no_subquery(tree: exp.Expr, _: Scope) -> None:
    if isinstance(tree, exp.Query | exp.Exists) or tree.args.get("query"):
        raise InvalidValue("A subquery cannot stand in a join's condition. Move it to WHERE.")


def join_clause(
    left: Rows,
    right: Rows,
    tree: exp.Join,
    where: Sequence[exp.Expr],
    inputs: Inputs,
    counter: Counter,
) -> Rows:
    """A join without a condition, as after a comma, takes the equalities of `where`."""
    require_only(tree, ("this", "on", "using", "side", "kind"))
    if tree.side == "FULL" or tree.kind not in ("", "INNER", "OUTER", "CROSS", "SEMI", "ANTI"):
        raise refused(tree, "The joins are INNER, LEFT, RIGHT, SEMI and ANTI. Use a LEFT JOIN.")
    if twice := {e.table.casefold() for e in left.fields} & {
        e.table.casefold() for e in right.fields
    }:
        raise refused(tree, f"Two tables are called {min(twice)!r}. Give one another name with AS.")
    scope = Scope([*left.fields, *right.fields], counter, no_subquery)
    conditions, equal = conjuncts(tree.args.get("on")), []
    for name in tree.args.get("using") or ():
        named = exp.column(name.name)
        ours, theirs = (Scope(side.fields, counter, no_subquery) for side in (left, right))
        equal.append((ours.value(named), theirs.value(named)))
        side, [repeated] = (
            (left, ours.find(named)) if tree.side == "RIGHT" else (right, theirs.find(named))
        )
        side.fields = [e._replace(shadowed=True) if e is repeated else e for e in side.fields]
    if not (conditions or equal):
        pairs = (each for each in where if isinstance(each, exp.EQ))
        sides = ((each, [each.this, each.expression]) for each in pairs)
        conditions = [
            e for e, both in sides if all(isinstance(c, exp.Column) and scope.find(c) for c in both)
        ]

    try:
        if tree.kind in ("SEMI", "ANTI"):
            found = mark(left, right, conditions, equal, scope, inputs).node
            left.keep(found if tree.kind == "SEMI" else call("Not", found))
            return left
        kept, optional = (right, left) if tree.side == "RIGHT" else (left, right)
        how: How = "left" if tree.side else "inner"
        relation = join(kept, optional, how, conditions, equal, scope, inputs)
    except InvalidValue as error:
        raise error if isinstance(error, Refused) else refused(tree, str(error)) from None
    if tree.side:
        optional.fields = [each._replace(value=partial(_or_null, each)) for each in optional.fields]
    return Rows(relation, left.fields + right.fields, left.noisy or right.noisy)


def _or_null(field: Field) -> Value:
    value = field.value()
    if value.keys is None or None in value.keys:
        return value
    return value._replace(keys=[*value.keys, None])


def mark(
    left: Rows,
    right: Rows,
    conditions: Sequence[exp.Expr],
    equal: Sequence[Equality],
    scope: Scope,
    inputs: Inputs,
) -> Value:
    """Gives `left` a column that says whether each row has a match."""
    name = scope.counter.name()
    left.relation = join(left, right, "mark", conditions, equal, scope, inputs, name)
    left.noisy |= right.noisy
    return Value(column(name, left.relation.schema), (0, 1), [False, True])


def join(
    left: Rows,
    right: Rows,
    how: How,
    conditions: Sequence[exp.Expr],
    equal: Sequence[Equality],
    scope: Scope,
    inputs: Inputs,
    name: str = "",
) -> Relation:
    """Equalities between the sides are the keys. Any other condition is tested on each match."""
    if any(a.noisy and b.relation.private for a, b in ((left, right), (right, left))):
        raise InvalidValue(
            "Private rows cannot meet a noisy answer in one query. Ask for the answer first, and "
            "write its numbers into a second query."
        )

    def is_of(side: Rows, value: Value) -> bool:
        return bool(value.node.reads) and value.node.reads <= side.relation.schema.keys()

    on, others, pairs = [], [], list(equal)
    for each in conditions:
        if isinstance(each, exp.EQ):
            pairs.append((scope.value(each.this), scope.value(each.expression)))
        else:
            others.append(scope.value(each))
    for pair in pairs:
        ours, theirs = pair if is_of(left, pair[0]) else pair[::-1]
        if not (is_of(left, ours) and is_of(right, theirs)):
            others.append(Value(compared("Eq", *pair)))
            continue
        nodes = [ours.node, theirs.node]
        if ours.dtype != theirs.dtype and pl.Datetime in (ours.dtype, theirs.dtype):
            nodes = unified(nodes)
        stored = left.store(nodes[0], scope.counter.name())
        on.append((stored, right.store(nodes[1], scope.counter.name())))
    inputs.require_one_person(left.relation, right.relation, on)

    tests = []
    for other in others:
        if is_of(right, other):
            right.keep(other.node)
        else:
            tests.append(boolean(other.node))
    test = reduce(partial(call, "And"), tests) if tests else None
    if how != "inner" or test is None:
        return joined(left.relation, right.relation, on, how, inputs.person, test, name)
    return joined(left.relation, right.relation, on, how, inputs.person).then(filtering([test]))
