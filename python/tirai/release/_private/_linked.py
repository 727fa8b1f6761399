"""The synthetic tables of a policy that are linked, and so are fitted and paid for as one."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

import polars as pl

from tirai import synth
from tirai._base.wording import how_many
from tirai._engine.joins import join
from tirai._engine.table import PartitionedTable
from tirai._relational.ownership import link_keys
from tirai._relational.tables import Link, Tables
from tirai.accounting import Budget
from tirai.release._policy.model import Policy
from tirai.release._private._typed import Finding, TypedTable
from tirai.release._steps.rows import referred_keys


def plan_together(
    policy: Policy, typed: Mapping[str, TypedTable], epsilon: Fraction, budget: Budget
) -> synth.LinkedPlan:
    """The first of the policy's linked tables holds the people."""
    terms = {name: each for name in policy.linked if (each := policy.tables[name].synthesize)}
    tables = {name: policy.tables[name] for name in (*terms, *policy.public)}
    root = next(iter(terms))
    person = f"{root}.{tables[root].person}"
    keys, frames = [], {}
    for name, table in tables.items():
        own = {ours: f"{to}.{key}" for ours, to, key in table.references() if to in tables}
        if table.person and name != root:
            own.setdefault(table.person, person)
        keys += [(f"{name}.{ours}", theirs) for ours, theirs in own.items()]
        frames[name] = typed[name].for_synthesis([*own, *referred_keys(name, tables.values())])
    order = {name: each.order for name, each in terms.items() if each.order}
    linked = Tables(frames, person=person, foreign_keys=keys, order=order, public=policy.public)
    deltas = [Fraction(str(each.delta)) for each in terms.values() if each.delta is not None]
    orderings = [
        [column if column not in frames[name].schema else f"{name}.{column}" for column in chain]
        for name, each in terms.items()
        for chain in each.orderings or ()
    ]
    return synth.plan_linked(
        linked,
        epsilon=epsilon,
        delta=sum(deltas) if deltas else None,
        schema={name: typed[name].declared_domains() for name in terms},
        max_rows={n: most for n in terms if isinstance(most := tables[n].max_rows, int)},
        orderings=orderings,
        budget=budget,
        people=terms[root].rows,
        text={name: typed[name].plain_options() for name in terms},
    )


def check_joins(
    links: tuple[Link, ...], released: Mapping[str, PartitionedTable], name: str
) -> Iterator[Finding]:
    """Joins the rows that are about to be handed over, by each of a table's released keys."""
    for link in (link for link in links if link.child == name):
        child, parent = released[name], released[link.parent]
        ours, theirs = (next(iter(each)).schema for each in (child, parent))
        if not (ours.keys() >= set(link.columns) and theirs.keys() >= set(link.keys)):
            continue
        like = [theirs[key] for key in link.keys]
        known, own = _keys(parent, link.keys, like), _keys(child, link.columns, like)
        on = next(iter(known)).columns
        orphans = join(own.map(pl.DataFrame.drop_nulls), known, on, "anti").height()
        found = (
            f"{how_many(orphans, 'row')} of {link} would join"
            if orphans
            else f"All of {link} joins"
        )
        yield f"{found} to {'no' if orphans else 'a'} row of {link.parent}.", not orphans


def _keys(
    rows: PartitionedTable, names: tuple[str, ...], like: list[pl.DataType]
) -> PartitionedTable:
    return rows.columns(names).map(lambda part: link_keys(part, names, like, "key"))
