"""The tables of a policy, for queries that it does not list. What it would release is ignored."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from tirai import queries
from tirai._base.errors import InvalidValue, front_end
from tirai._base.files import FilePath
from tirai._columns.frames import frame_from_series
from tirai._dp.person_key import require_unit
from tirai._dp.unit import BoundOrAuto
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.redaction import before_the_charge
from tirai._io.settling import settle_dates
from tirai._io.source import Origin, Partitioned, Source
from tirai._relational.tables import Tables
from tirai.accounting import Budget
from tirai.release._policy.columns import AS_WRITTEN, Column
from tirai.release._policy.loading import UNDECIDED, read_policy
from tirai.release._policy.model import Policy, Table
from tirai.release._private._typed import TypedTable, declared_types
from tirai.release._steps.dates import instants
from tirai.release._steps.read import open_input, open_tables
from tirai.release._steps.rows import referred_keys
from tirai.release._steps.select import read_consent, select_rows
from tirai.release._steps.snapshot import from_one_snapshot


class Queried(NamedTuple):
    """The private tables, the declared facts of each "table.column", and the files behind them."""

    tables: queries.PrivateTable | queries.PrivateTables
    bounds: dict[str, Any]
    keys: dict[str, list[Any]]
    budget: Budget
    files: Sequence[FilePath]


class _QueriedPolicy(Policy):
    @property
    def private(self) -> bool:
        return True


@front_end("policy")
def open_for_queries(
    path: FilePath,
    days: tuple[dt.date, dt.date | None],
    max_groups: BoundOrAuto | None,
    max_rows: BoundOrAuto | None,
) -> Queried:
    """`days` are the first and last that the ledger's periods hold. Retention counts from today."""
    policy, _ = read_policy(path, _QueriedPolicy)
    budget = _open_budget(policy, days)
    with before_the_charge():
        frames, consent = from_one_snapshot(policy, {}, None)
        if policy.consent or any(table.retention for table in policy.tables.values()):
            sources = _selected(policy, frames, consent, dt.date.today())
        else:
            sources = {name: _opened(policy, name, frames) for name in policy.tables}
        sources = {name: _typed(policy, name, source) for name, source in sources.items()}
    times = {n: table.period_column for n, table in policy.tables.items() if table.period_column}
    columns = {
        f"{n}.{c}": e for n, table in policy.tables.items() for c, e in table.columns.items()
    }
    bounds = {n: (e.low, e.high) for n, e in columns.items() if type(e.low) in (int, float)}
    keys = {name: each.categories for name, each in columns.items() if each.categories}

    tables: queries.PrivateTable | queries.PrivateTables
    if any(table.person for table in policy.tables.values()):
        declared = [table.max_rows for table in policy.tables.values() if table.max_rows]
        most = "auto" if "auto" in declared or not declared else max(declared)
        limits: dict[str, Any] = {"max_groups": max_groups, "max_rows": max_rows or most}
        dated = [f"{name}.{column}" for name, column in times.items()] or None
        tables = queries.private(_linked(policy, sources), budget, time=dated, **limits)
    elif len(sources) == 1 and not (max_groups or max_rows):
        [(name, source)] = sources.items()
        tables = queries.private(source, budget, unit="row", time=times.get(name))
        # The only table answers to any name. ".column" is its column, and never an alias.
        bounds = {n.removeprefix(name): ends for n, ends in bounds.items()}
        keys = {n.removeprefix(name): values for n, values in keys.items()}
    else:
        raise InvalidValue(
            'Linked tables and contribution bounds need a person. Add person = "COLUMN" to a table.'
        )
    return Queried(tables, bounds, keys, budget, [path, *policy.inputs()])


def _open_budget(policy: Policy, days: tuple[dt.date, dt.date | None]) -> Budget:
    if policy.ledger is None:
        raise InvalidValue(
            'A query is charged to a ledger. Add ledger = "budget.db" to the policy, and create it '
            "once with: tirai budget budget.db --create --epsilon 10 --total-delta 1e-6"
        )
    if undecided := [name for name, table in policy.tables.items() if table.person == UNDECIDED]:
        raise InvalidValue(f'tables.{undecided[0]}: replace the "?" of person by its column.')
    budget = Budget.open(policy.ledger)
    if bool(budget.period) != any(table.period_column for table in policy.tables.values()):
        raise InvalidValue("period_column, which dates each row, goes with a ledger with periods.")
    return budget.on(*days) if budget.period or days[1] else budget


def _listed(table: Table) -> list[str]:
    """The columns that a query may read, beside the keys."""
    return [name for name in table.named("private", *AS_WRITTEN) if name not in table.ages()]


def _keys(policy: Policy, name: str) -> list[str]:
    table = policy.tables[name]
    own = [*table.given("person").values(), *table.foreign_keys]
    return [*own, *referred_keys(name, policy.tables.values())]


def _opened(policy: Policy, name: str, frames: Mapping[str, Frame]) -> Source:
    table, keys = policy.tables[name], _keys(policy, name)
    values = [*_listed(table), *table.given("period_column").values()]
    given = open_input(table, frames.get(name), f"tables.{name}", True)
    given = given.answering_to([*values, *keys]).unwrapping([*values, *keys])
    try:
        given.require_columns([*values, *keys])
        if not any(each.person for each in policy.tables.values()):
            require_unit(given.schema, None, table.unit)
    except InvalidValue as error:
        raise InvalidValue(f"tables.{name}: {error}") from None
    return _normalized(policy, name, given)


def _normalized(policy: Policy, name: str, source: Source) -> Source:
    """A query may use any column as a number or a date, unless it is a key or has text to match."""
    table = policy.tables[name]
    as_text = [n for n, each in table.columns.items() if str in map(type, each.categories or ())]
    values = [*_listed(table), *table.given("period_column").values()]
    values = [each for each in values if each not in _keys(policy, name) + as_text]
    return settle_dates(source, values).normalized(values)


def _selected(
    policy: Policy, frames: Mapping[str, Frame], consent: Frame | None, today: dt.date
) -> dict[str, Source]:
    """The rows that consent and retention leave, as in a release."""
    personal = {name: table for name, table in policy.tables.items() if table.personal}
    if policy.consent or len(personal) > 1:
        if lacking := [name for name, table in personal.items() if not table.person]:
            raise InvalidValue(
                f"tables.{lacking[0]}: consent and retention across tables need its person. Add "
                'person = "COLUMN".'
            )
        if len(personal) > 1 and any(table.period_column for table in personal.values()):
            raise InvalidValue(
                "Consent and retention follow links across a ledger's periods, so with several "
                "tables they need a ledger without periods."
            )

    def among_personal(table: Table) -> Table:
        links = {ours: f"{to}.{key}" for ours, to, key in table.references() if to in personal}
        kept = {
            name: Column.model_validate("private") for name in table.foreign_keys.keys() - links
        }
        return table.model_copy(update={"foreign_keys": links, "columns": kept | table.columns})

    own = policy.model_copy(update={"tables": {n: among_personal(t) for n, t in personal.items()}})
    tables = open_tables(own, {n: e for n, e in frames.items() if n in personal}, today)
    select_rows(tables, read_consent(own, consent, today)[0], today, True)
    kept = {
        name: _normalized(
            policy, name, replace(TypedTable(rows, None).kept_rows(), origin=rows.origin)
        )
        for name, rows in tables.items()
    }
    return {name: kept.get(name) or _opened(policy, name, frames) for name in policy.tables}


def _typed(policy: Policy, name: str, source: Source) -> Source:
    """Only the columns that a query may read, in the types that the policy declares."""
    table, keys = policy.tables[name], _keys(policy, name)
    types = {
        n: e for n, e in declared_types(table).items() if n in _listed(table) and n not in keys
    }
    if table.period_column:
        types[table.period_column] = instants
    shown = [each for each in source.schema if each in types or each in keys]
    if not shown:
        raise InvalidValue(f'tables.{name}: list the columns that a query may read as "private".')
    typed = partial(_with_types, types)

    def read(names: Sequence[str]) -> PartitionedTable:
        return source.read(names).map(typed)

    schema = typed(pl.DataFrame(schema={each: source.schema[each] for each in shown})).schema
    return Partitioned(schema, source.rereads, read, origin=Origin(untyped=source.origin.untyped))


def _with_types(types: Mapping[str, Any], part: pl.DataFrame) -> pl.DataFrame:
    return frame_from_series(types[s.name](s).alias(s.name) if s.name in types else s for s in part)


def _linked(policy: Policy, sources: Mapping[str, Source]) -> Tables:
    """The first `person` that is no foreign key holds the people. Any other refers to them."""
    tables = policy.tables
    links = {f"{n}.{ours}": to for n, t in tables.items() for ours, to in t.foreign_keys.items()}
    people = (f"{name}.{table.person}" for name, table in tables.items() if table.person)
    [person, *others] = sorted(people, key=links.__contains__)
    public = [name for name, table in tables.items() if not table.personal]
    links = dict.fromkeys(others, person) | links
    return Tables(sources, person=person, foreign_keys=links, public=public)
