"""Plans every product of a release, asks the budget about them all at once, and makes them."""

import datetime as dt
from collections.abc import Iterable, Iterator

from tirai._base.errors import InvalidValue
from tirai._base.wording import how_many
from tirai._columns.text import is_text
from tirai._engine import sizes
from tirai._engine.disk import require_room
from tirai._io.opening import open_table
from tirai._io.redaction import before_the_charge
from tirai._io.source import Source
from tirai.accounting import NOTHING, Budget, for_day, period_ends, require_affordable
from tirai.identity import KINDS, KINDS_IN_TEXT, find_in_parts
from tirai.release._errors import GateFailed
from tirai.release._policy.model import Policy, Statistic, Synthesize
from tirai.release._policy.wording import selection
from tirai.release._private._job import Job
from tirai.release._private._statistics import plan_statistics
from tirai.release._private._synthetic import plan_linked, plan_synthetic
from tirai.release._private._typed import TypedTable, consent_check, failed
from tirai.release._steps.products import DpOutput, Provenance
from tirai.release._steps.rows import Rows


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
    return for_day(budget, day)


def make_products(
    policy: Policy,
    tables: Iterable[Rows],
    consent_times: Source | None,
    budget: Budget,
    as_of: dt.date,
    dry_run: bool,
) -> list[DpOutput]:
    """Nothing is spent unless the budget can pay for everything, and the gate can be passed.

    `consent_times` has the records of consent as they were read, if their times are text. A product
    whose findings fail the gate is the last: those after it are neither made nor paid for.
    """
    now = Provenance(as_of, selection(policy))
    with before_the_charge():
        typed = [TypedTable(rows, period_ends(budget)) for rows in tables]
        # The dates of any table can decide which rows every product gets.
        dates = [check for table in typed for check in table.date_checks()]
        if policy.consent and consent_times is not None:
            dates.append(consent_check(policy.consent, consent_times))
        jobs = list(plan_linked(policy, typed, dates, budget)) if policy.linked else []
        for each in typed:
            if (terms := each.rows.table.synthesize) and each.rows.name not in policy.linked:
                jobs.append(plan_synthetic(each, terms, dates, budget))
            jobs += plan_statistics(each, dates, budget, policy.purpose, now)
    charges = require_affordable(budget, {k: v for job in jobs for k, v in job.charges.items()})
    if failures := [f"\n  {job.name}: {each}" for job in jobs for each in _sure_failures(job)]:
        raise GateFailed(f"The release would fail its gate. Nothing was spent.{''.join(failures)}")
    _require_room(jobs)

    products = []
    for job in jobs:
        parts, findings, repeats = job.dry_run if dry_run else job.run()
        shape = next(iter(parts)).schema, parts.height()
        charge = sum((charges[label] for label in job.charges), NOTHING)
        cost = float(charge.epsilon), float(charge.delta)
        statistic = job.terms if isinstance(job.terms, Statistic) else None
        products.append(
            DpOutput(
                job.name, job.rows, parts, *shape, *cost, statistic, repeats, findings, job.together
            )
        )
        if failed(findings):
            break
    return products


def _sure_failures(job: Job) -> Iterator[str]:
    """The checks of the gate that the product would fail whatever its noise."""
    table = job.rows.table
    if job.height is not None and job.height < (least := table.gate.min_rows or 0):
        rows = how_many(job.height, "row")
        yield f"It would have {rows}, and gate.min_rows is {least:,}. Lower that."
    kinds = [kind for kind in KINDS_IN_TEXT if kind != "date"]
    for values in (each for each in job.values if is_text(each.dtype)):
        for name, kind, _ in find_in_parts(open_table(values.to_frame()), [values.name], kinds):
            if kind not in table.columns[name].allow:
                yield (
                    f"The categories of {name!r} hold {KINDS[kind].noun}. Remove those or, if that "
                    f'is harmless, give it allow = ["{kind}"].'
                )
    yield from failed(job.dry_run.findings)


def _require_room(jobs: list[Job]) -> None:
    """A mechanism finds a full disk before its own charge, but after those of the others."""
    working, copies = 0, 0
    # The statistics of a table read the same rows.
    for job in {id(job.source): job for job in jobs}.values():
        rows = job.source.read()
        working = max(working, rows.disk_needed())
        if isinstance(job.terms, Synthesize):
            wanted, width = job.terms.rows, 8 * len(job.rows.table.released())
            copies += rows.sum(sizes.estimated_bytes) if wanted is None else wanted * width
    if working + copies > sizes.HELD:
        require_room(working + copies)
