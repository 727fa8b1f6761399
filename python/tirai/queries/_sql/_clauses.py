"""The clauses of one SELECT, with its stars, positions and aliases written out."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from tirai.queries._sql._aggregates import aggregates_in, is_aggregate
from tirai.queries._sql._parse import bare, conjuncts, refused, require_only, require_shallow
from tirai.queries._sql._scope import Scope


class Clauses(NamedTuple):
    """`items` are the selected expressions by name. `keys` is `None` unless rows are aggregated."""

    items: list[tuple[str, exp.Expr]]
    where: list[exp.Expr]
    keys: list[exp.Expr] | None
    having: list[exp.Expr]
    order: list[tuple[exp.Expr, bool, bool]]
    distinct: bool


def clauses_of(tree: exp.Select, scope: Scope) -> Clauses:
    aliases: dict[str, exp.Expr] = {}
    items: list[tuple[str, exp.Expr]] = []

    def written_out(part: exp.Expr, grouped: bool = False) -> exp.Expr:
        """A column wins over an alias, except over that of an aggregate once rows are `grouped`."""

        def substitute(each: exp.Expr) -> exp.Expr:
            if not isinstance(each, exp.Column) or each.table or each.find_ancestor(exp.Query):
                return each
            if (meant := aliases.get(each.name.casefold())) is None:
                return each
            outside = not any(map(is_aggregate, _ancestors(each)))
            if scope.find(each) and not (grouped and outside and any(aggregates_in(meant))):
                return each
            scope.counter.count(sum(1 for _ in meant.walk()))
            return exp.Paren(this=meant.copy())

        require_shallow(found := part.transform(substitute))
        return found

    def picked(part: exp.Expr) -> exp.Expr | None:
        """The item at a position."""
        if not (isinstance(part, exp.Literal) and part.is_int):
            return None
        if not (len(part.name) < 9 and 1 <= int(part.name) <= len(items)):
            raise refused(part, f"A position runs from 1 to {len(items)}, the selected columns.")
        return items[int(part.name) - 1][1]

    for item in tree.expressions:
        if item.is_star and isinstance(item, exp.Star | exp.Column):
            items += _starred(item, scope)
            continue
        found = written_out(item).unalias()
        items.append((_name(item, scope), found))
        if isinstance(item, exp.Alias):
            aliases[item.alias.casefold()] = found

    def condition(clause: str) -> list[exp.Expr]:
        given = tree.args.get(clause)
        return conjuncts(given and written_out(given.this, clause == "having"))

    order = []
    for each in tree.args["order"].expressions if tree.args.get("order") else ():
        require_only(each, ("this", "desc", "nulls_first"))
        part, how = each.this, (bool(each.args.get("desc")), bool(each.args.get("nulls_first")))
        if isinstance(part, exp.Var) and part.name.upper() == "ALL":
            order += [(item, *how) for _, item in items]
            continue
        is_name = isinstance(part, exp.Column) and not part.table
        named = [
            item for name, item in items if is_name and name.casefold() == part.name.casefold()
        ]
        order.append((picked(part) or (named[0] if named else written_out(part, True)), *how))

    group, having, distinct = tree.args.get("group"), condition("having"), tree.args.get("distinct")
    plain = [item for _, item in items if not any(aggregates_in(item))]
    keys: list[exp.Expr] | None = None
    if distinct:
        require_only(distinct, ())
    if group:
        require_only(group, ("expressions", "all"))
        keys = [picked(e) or written_out(e) for e in group.expressions] or plain
    elif having or len(plain) < len(items) or any(any(aggregates_in(e)) for e, *_ in order):
        keys = []
    elif distinct:
        keys, distinct = plain, None
    return Clauses(items, condition("where"), keys, having, order, bool(distinct))


def _ancestors(tree: exp.Expr) -> Sequence[exp.Expr]:
    return [tree.parent, *_ancestors(tree.parent)] if tree.parent else []


def _starred(star: exp.Expr, scope: Scope) -> list[tuple[str, exp.Expr]]:
    table = star.table.casefold() if isinstance(star, exp.Column) else ""
    require_only(star.this if table else star, ())
    fields = [e for e in scope.fields if (e.table.casefold() == table if table else not e.shadowed)]
    if not fields:
        raise refused(star, "It names no table of its FROM.")
    return [(each.name, exp.column(each.name, each.table, quoted=True)) for each in fields]


def _name(item: exp.Expr, scope: Scope) -> str:
    """Without an alias, it is named much as DuckDB would."""
    if isinstance(item, exp.Alias):
        return item.alias
    if isinstance(inner := bare(item), exp.Column):
        return next((each.name for each in scope.find(inner)), inner.name)
    text = item.sql("duckdb", comments=False, normalize_functions="lower")
    return text.replace("count(*)", "count_star()")
