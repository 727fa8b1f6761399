"""The differentially private products of a release: synthetic tables and statistics.

Consent, retention and foreign keys have already run. Each decides on a person's rows from that
person's rows alone, so neighbouring exports are still neighbours here.
"""

import datetime as dt
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from tirai import queries
from tirai._errors import InvalidValue
from tirai._frames import Frame
from tirai._parts import Held, Parts, Source, Streamed, _sizes
from tirai._parts._spool import require_room
from tirai._tables._unwritten import UNWRITTEN
from tirai.accounting._budget import Budget
from tirai.release._dates import instants
from tirai.release._grid import is_here
from tirai.release._policy import Policy, Statistic, Synthesize, Table
from tirai.release._products import Noised
from tirai.release._rehearsal import rehearse
from tirai.release._selection import Rows
from tirai.synth._fit import synthesize

Mechanism = Callable[[Frame, Budget], Parts]


def open_budget(policy: Policy, given: Budget | None, day: dt.date) -> Budget | None:
    """`None` for a release of real rows."""
    if not policy.private:
        if given is not None:
            raise InvalidValue("Only synthesize and statistics spend a budget. Leave budget= out.")
        return None
    budget = given or (Budget.open(policy.ledger) if policy.ledger else None)
    if budget is None:
        raise InvalidValue(
            'A differentially private release is charged to a ledger. Add ledger = "budget.db", '
            "and create it once with: tirai budget budget.db --create --epsilon 10"
        )
    for name, table in policy.tables.items():
        if table.private and bool(budget.period) != bool(table.period_column):
            raise InvalidValue(
                f"tables.{name}: period_column, which dates each row, goes with a ledger that has "
                "periods, and such a ledger pays for statistics only. Nothing was spent."
            )
    return budget.on(day) if budget.period and budget._start is None else budget


def noised(purpose: str, tables: dict[str, Rows], budget: Budget, dry_run: bool) -> list[Noised]:
    """Nothing is spent unless the budget can pay for everything."""
    jobs: dict[str, tuple[Rows, Statistic | None, Mechanism]] = {}
    stored: dict[str, str] = {}
    for rows in tables.values():
        if rows.table.synthesize:
            jobs[rows.name] = rows, None, partial(_synthetic, rows.table, rows.table.synthesize)
        for name, statistic in rows.table.statistics.items():
            # Policies share a ledger, and none may get the answer that is stored for another.
            stored[name] = f"{name} of {rows.name} for {purpose}"
            jobs[name] = rows, statistic, partial(_answer, rows.table, stored[name], statistic)
    data = {rows.name: _protected(rows) for rows in tables.values() if rows.table.private}
    empty = {name: pl.DataFrame(schema=table.schema) for name, table in data.items()}
    charges = rehearse(
        budget,
        {name: partial(job, empty[rows.name]) for name, (rows, _, job) in jobs.items()},
        stored,
    )
    _require_room([tables[name].table for name in data], list(data.values()))
    products = []
    for name, (rows, asked, job) in jobs.items():
        parts = Held(pl.DataFrame()) if dry_run else job(data[rows.name], budget)
        shape = next(iter(parts)).schema, parts.height()
        cost = float(charges[name].epsilon), float(charges[name].delta)
        products.append(Noised(name, rows, parts, *shape, *cost, asked))
    return products


def _protected(rows: Rows) -> pl.DataFrame | Source:
    """The listed columns, with the person and the period that the mechanisms go by."""
    table = rows.listed | rows.source.select(rows.table.given("person").values())
    if dated := rows.table.period_column:
        table |= rows.source.select([dated]).mapped(
            lambda part: instants(part.to_series()).to_frame(dated), keep=True
        )
    if not table.names:
        table = rows.source.select(rows.source.names[:1]).mapped(
            lambda part: pl.repeat(True, part.height, eager=True).to_frame("row")
        )
    return table.source(rows.kept)


def _require_room(tables: list[Table], data: list[pl.DataFrame | Source]) -> None:
    """A mechanism finds a full disk before its own charge, but after those of the others."""
    working, copies = 0, 0
    for table, rows in zip(tables, data, strict=True):
        parts = rows.read() if isinstance(rows, Source) else Held(pl.DataFrame())
        size = parts.sum(_sizes.weight)
        if is_here(parts):
            working = max(working, 2 * size)
        if (terms := table.synthesize) is not None:
            copies += size if terms.rows is None else terms.rows * 8 * len(table.released())
    if working + copies > _sizes.HELD:
        require_room(working + copies)


def _synthetic(table: Table, terms: Synthesize, data: Frame, budget: Budget) -> Parts:
    facts = {name: table.columns[name].fact() for name in table.released()}
    batches: Any = synthesize(
        data,
        schema={name: fact for name, fact in facts.items() if fact is not None},
        budget=budget,
        output=UNWRITTEN,
        **table.given("person", "max_rows"),
        **terms.given(*Synthesize.model_fields),
    )
    return Streamed.once(iter(batches.columns(table.released()))).keep()


def _answer(table: Table, name: str, statistic: Statistic, data: Frame, budget: Budget) -> Parts:
    measures = [queries.count()] * statistic.count + [queries.count_people()] * statistic.people
    for measure, column in statistic.measured():
        measures.append(getattr(queries, measure)(column, bounds=table.columns[column].fact()))
    private = queries.private(
        data,
        budget,
        person=table.person,
        unit=None if table.person else "row",
        max_groups=(statistic.max_groups or 1) if table.person else None,
        max_rows=table.max_rows,
        time=table.period_column,
    )
    keys = {column: table.columns[column].categories or [] for column in statistic.group_by}
    groups = private.group_by(*keys, keys=keys if all(keys.values()) else None) if keys else private
    # Under a name, a second run in one period gets the first one's answer, free.
    answer = groups.agg(
        measures,
        epsilon=statistic.epsilon,
        delta=statistic.delta,
        name=name if budget.period else None,
    )
    return Held(pl.DataFrame(answer.get_columns()))
