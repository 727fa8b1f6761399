"""The differentially private products of a release: synthetic tables and statistics.

Consent, retention and foreign keys have already run. Each decides on a person's rows from that
person's rows alone, so neighbouring exports are still neighbours here.
"""

import datetime as dt
from collections.abc import Iterator

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._engine import sizes
from tirai._engine._spill import require_room
from tirai._engine.table import InMemoryTable
from tirai._io.source import Source
from tirai.accounting import NOTHING, Budget, span
from tirai.release._errors import GateFailed
from tirai.release._grid import Grid, is_here
from tirai.release._policy import Consent, Policy
from tirai.release._private._foregone import sure_failures
from tirai.release._private._jobs import Data, NoisedJob, StatisticJob, SyntheticJob
from tirai.release._private._rehearsal import rehearse
from tirai.release._private._repeats import answer_names
from tirai.release._private._unreadable import Texts, failed
from tirai.release._products import DpOutput, Provenance
from tirai.release._selection import Rows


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


def noised(
    purpose: str,
    tables: dict[str, Rows],
    budget: Budget,
    dry_run: bool,
    now: Provenance | None = None,
    consent: tuple[Consent, Grid] | None = None,
) -> list[DpOutput]:
    """Nothing is spent unless the budget can pay for everything, and the gate can be passed.

    `now` is kept with each answer that the ledger stores. `consent` has the records as they were
    read, if their times are text. A product whose findings fail the gate is the last: those after
    it are neither made nor paid for.
    """
    texts = Texts(tables, consent, span(budget))
    jobs = list(_jobs(purpose, texts, budget, now))
    # The statistics of a table read the same rows.
    sharing = {(job.rows.name, type(job)): job for job in jobs}
    shared = {key: job.data(texts.period_times) for key, job in sharing.items()}
    data = {job.name: shared[job.rows.name, type(job)] for job in jobs}
    empty = {name: pl.DataFrame(schema=table.schema) for name, table in data.items()}

    calls = {job.name: job.charges(empty[job.name]) for job in jobs}
    stored = {j.name: j.stored_as for j in jobs if isinstance(j, StatisticJob) and j.stored_as}
    charges = rehearse(budget, {k: v for each in calls.values() for k, v in each.items()}, stored)
    _refuse_sure_failures(jobs, empty, budget)
    _require_room([(job, data[job.name]) for job in sharing.values()])

    products = []
    for job in jobs:
        made = job.dry_run(budget) if dry_run else job.run(data[job.name], budget)
        shape = next(iter(made.parts)).schema, made.parts.height()
        charge = sum((charges[name] for name in calls[job.name]), NOTHING)
        cost = float(charge.epsilon), float(charge.delta)
        asked = job.statistic if isinstance(job, StatisticJob) else None
        products.append(
            DpOutput(
                job.name, job.rows, made.parts, *shape, *cost, asked, made.repeats, made.findings
            )
        )
        if failed(made.findings):
            break
    return products


def _jobs(
    purpose: str, texts: Texts, budget: Budget, now: Provenance | None
) -> Iterator[NoisedJob]:
    for rows in texts.tables.values():
        table = rows.table
        if table.synthesize:
            declared = filter(None, (texts.declared(rows, name) for name in table.named("private")))
            yield SyntheticJob(rows.name, rows, texts.dates, table.synthesize, list(declared))
        read = {name: texts.of_statistic(rows, each) for name, each in table.statistics.items()}
        # Policies share a ledger, and none may get the answer that is stored for another.
        plain = {name: (f"{name} of {rows.name} for {purpose}", read[name]) for name in read}
        names = answer_names(budget, plain) if budget.period else {}
        for name, statistic in table.statistics.items():
            yield StatisticJob(name, rows, read[name], statistic, names.get(name), now)


def _refuse_sure_failures(
    jobs: list[NoisedJob], empty: dict[str, pl.DataFrame], budget: Budget
) -> None:
    failures = [
        f"\n  {job.name}: {failure}"
        for job in jobs
        for failure in (
            *sure_failures(job.rows.table, job.foreseen(empty[job.name], budget)),
            *failed(job.dry_run(budget).findings),
        )
    ]
    if failures:
        raise GateFailed(f"The release would fail its gate. Nothing was spent.{''.join(failures)}")


def _require_room(jobs: list[tuple[NoisedJob, Data]]) -> None:
    """A mechanism finds a full disk before its own charge, but after those of the others."""
    working, copies = 0, 0
    for job, rows in jobs:
        parts = rows.read() if isinstance(rows, Source) else InMemoryTable(pl.DataFrame())
        size = parts.sum(sizes.estimated_bytes)
        if is_here(parts):
            working = max(working, 2 * size)
        if isinstance(job, SyntheticJob):
            wanted, width = job.terms.rows, 8 * len(job.rows.table.released())
            copies += size if wanted is None else wanted * width
    if working + copies > sizes.HELD:
        require_room(working + copies)
