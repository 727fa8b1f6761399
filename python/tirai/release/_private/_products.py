"""Plans every product of a release, asks the budget about them all at once, and makes them.

A ledger with periods keeps the answers, so that a second run in a period gets them free.
"""

import datetime as dt
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cache, partial
from typing import Any, NamedTuple

import polars as pl

from tirai import queries, synth
from tirai._base.errors import InvalidValue, UnreadableCells
from tirai._base.validate import check_positive
from tirai._base.wording import how_many
from tirai._columns.declared_types import declared_type
from tirai._columns.text import is_text
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._engine import sizes
from tirai._engine.create import from_frame
from tirai._engine.disk import require_room
from tirai._engine.table import PartitionedTable
from tirai._io.opening import open_table
from tirai._io.redaction import before_the_charge
from tirai._io.source import Source
from tirai.accounting import (
    NOTHING,
    Budget,
    Charge,
    PlannedCharge,
    for_day,
    period_ends,
    require_affordable,
    spend,
)
from tirai.identity import KINDS, KINDS_IN_TEXT, find_in_parts
from tirai.release._errors import GateFailed
from tirai.release._policy.model import Policy, Statistic, Synthesize, Table
from tirai.release._policy.wording import selection
from tirai.release._private._linked import check_joins, plan_together
from tirai.release._private._typed import (
    Check,
    Finding,
    TextColumn,
    TypedTable,
    consent_check,
    count_unreadable,
    failed,
    findings_of,
)
from tirai.release._steps.products import DpOutput, Provenance
from tirai.release._steps.rows import Rows

# The share of a synthetic table's epsilon that counts unreadable dates of consent and retention.
_FOR_DATES = Fraction(1, 20)


class Outcome(NamedTuple):
    """A product's rows, what the gate is to add, and the run that it repeats, if any."""

    parts: PartitionedTable = from_frame(pl.DataFrame())
    findings: tuple[Finding, ...] = ()
    repeats: Provenance | None = None


class Job(NamedTuple):
    """The plan of the product `name` of a table. `run` reads `source`, and pays the `charges`."""

    name: str
    rows: Rows
    source: Source
    terms: Statistic | Synthesize
    charges: dict[str, PlannedCharge]
    run: Callable[[], Outcome]
    # What is public beforehand: its number of rows, if known, and the values of some columns.
    height: int | None
    values: list[pl.Series]
    # All but the figures of the answer that the ledger holds, if it holds one.
    dry_run: Outcome = Outcome()
    # The linked tables, this among them, that one run makes and that share the `charges`.
    together: tuple[str, ...] = ()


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
        jobs = list(_plan_linked(policy, typed, dates, budget)) if policy.linked else []
        jobs += [job for each in typed for job in _plan_jobs(each, dates, budget, policy, now)]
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


def _plan_jobs(
    typed: TypedTable, dates: Sequence[Check], budget: Budget, policy: Policy, now: Provenance
) -> Iterator[Job]:
    """The jobs of one table. A ledger with periods repeats a period's first answers, free."""
    purpose = policy.purpose
    if (terms := typed.rows.table.synthesize) and typed.rows.name not in policy.linked:
        yield _plan_synthetic(typed, terms, dates, budget)
    statistics = typed.rows.table.statistics
    checks = {name: typed.checks_of(statistic, dates) for name, statistic in statistics.items()}
    # Policies share a ledger, and none may get the answer that is stored for another.
    contexts = {f"{n} of {typed.rows.name} for {purpose}": _context(now, checks[n]) for n in checks}
    names = _ledger_names(budget, contexts) if budget.period else [None] * len(checks)
    for name, stored_as in zip(statistics, names, strict=True):
        yield _plan_statistic(name, typed, checks[name], budget, stored_as, now)


def _plan_statistic(
    name: str,
    typed: TypedTable,
    checks: list[Check],
    budget: Budget,
    stored_as: str | None,
    now: Provenance,
) -> Job:
    table, source = typed.rows.table, typed.for_statistics
    terms, columns = table.statistics[name], table.columns
    max_groups = (terms.max_groups or 1) if table.person else None
    rows = queries.private(
        source, budget, max_groups=max_groups, time=table.period_column, **_unit(table)
    )
    by = {column: columns[column].categories or [] for column in terms.group_by}
    groups = rows.group_by(*by, keys=by if all(by.values()) else None) if by else rows
    measures = [queries.count()] * terms.count + [queries.count_people()] * terms.people
    for measure, column in terms.measured():
        measures.append(getattr(queries, measure)(column, bounds=columns[column].declared_domain()))
    plan = queries.plan(
        groups,
        measures,
        terms.epsilon,
        terms.delta,
        name=stored_as,
        check=(lambda share: count_unreadable(checks, share)) if checks else None,
        context=_context(now, checks),
    )

    def run() -> Outcome:
        answer, metadata = queries.execute(plan)
        cells = (_whole_if_declared(c, typed) if c.name in by else c for c in answer)
        parts = from_frame(pl.DataFrame(list(cells)))
        if answer.repeated:
            return _repeat(metadata, checks)._replace(parts=parts)
        return Outcome(parts, findings_of(checks, metadata.checked))

    height = None if plan.selecting else 1 if plan.keys is None else plan.keys.height
    keys = [] if plan.keys is None else list(plan.keys)
    first = stored_as and queries.stored_metadata(budget, stored_as)
    dry_run = _repeat(first, checks) if first else Outcome()
    charges = {name: plan.planned_charge}
    return Job(name, typed.rows, source, terms, charges, run, height, keys, dry_run)


def _repeat(first: queries.AnswerMetadata, checks: list[Check]) -> Outcome:
    """Of an answer that does not say which run made it, only the day is known."""
    repeats = Provenance(first.computed.astimezone().date(), [])
    if day := first.context.get("as_of"):
        repeats = Provenance(dt.date.fromisoformat(day), first.context["selection"])
    again = (
        f" This repeats the count of {repeats.as_of}. If the file has been corrected since, "
        "rename the statistic to count and pay again."
    )
    found = findings_of(checks, first.checked)
    found = tuple((text if passed else text + again, passed) for text, passed in found)
    return Outcome(findings=found, repeats=repeats)


def _whole_if_declared(keys: pl.Series, typed: TypedTable) -> pl.Series:
    """Text between whole bounds is read with its fractions. Groups without any are integers."""
    declared = declared_type(typed.rows.table.columns[keys.name].declared_values())
    was_float = typed.source.schema[keys.name].is_float()
    if was_float or not (keys.dtype.is_float() and declared.is_integer()):
        return keys
    whole = keys.cast(declared, strict=False)
    return whole if whole.cast(keys.dtype).equals(keys) else keys


def _plan_synthetic(
    typed: TypedTable, terms: Synthesize, dates: Sequence[Check], budget: Budget
) -> Job:
    name, table, source = typed.rows.name, typed.rows.table, typed.for_synthesis()
    epsilon, unit = check_positive("epsilon", terms.epsilon), "person" if table.person else "row"
    for_dates = PlannedCharge(Charge.pure(epsilon * _FOR_DATES * bool(dates)), unit)
    arguments = terms.given(*Synthesize.model_fields)
    arguments["epsilon"] = epsilon - for_dates.charge.epsilon
    plan = synth.plan(
        source.schema,
        schema=typed.declared_domains(),
        budget=budget,
        text=typed.plain_options(),
        vote=False,
        **_unit(table),
        **arguments,
    )

    def run() -> Outcome:
        with _checking(name, dates, for_dates, budget, typed.declared) as findings:
            rows = synth.sample_partitioned(synth.execute(plan, source, budget), terms.rows)
            return Outcome(rows.columns(table.released()).persist(), findings)

    charges = {f"the dates of {name}": for_dates} if dates else {}
    charges[name] = PlannedCharge(plan.charge, unit)
    return Job(name, typed.rows, source, terms, charges, run, None, _listed(table, terms))


def _plan_linked(
    policy: Policy, tables: Sequence[TypedTable], dates: Sequence[Check], budget: Budget
) -> Iterator[Job]:
    """A job for each linked or public table. The first to run makes them all."""
    typed, together = {each.rows.name: each for each in tables}, tuple(policy.linked)
    terms = [each for name in together if (each := policy.tables[name].synthesize)]
    epsilon = sum((Fraction(str(each.epsilon or 0)) for each in terms), Fraction())
    for_dates = PlannedCharge(Charge.pure(epsilon * _FOR_DATES * bool(dates)), "person")
    plan = plan_together(policy, typed, epsilon - for_dates.charge.epsilon, budget)
    label, columns = " and ".join(together), {n: policy.tables[n].released() for n in plan.tables}

    @cache
    def run_all() -> dict[str, Outcome]:
        with _checking(label, dates, for_dates, budget, {}) as findings:
            made = synth.sample_tables(synth.execute_linked(plan, budget), plan.people)
        made = {name: rows.columns(columns[name]) for name, rows in made.items() if columns[name]}
        links = tuple(link for link in plan.tables.foreign_keys if link.parent in made)
        return {
            name: Outcome(
                rows, (*findings * (name == next(iter(made))), *check_joins(links, made, name))
            )
            for name, rows in made.items()
        }

    charges = {f"the dates of {label}": for_dates} if dates else {}
    charges[label] = PlannedCharge(plan.charge, "person")
    together = tuple(name for name in together if columns[name])
    for name in filter(columns.get, plan.tables):
        rows, is_paid = typed[name].rows, name in together
        run = partial(lambda name: run_all()[name], name)
        facts = plan.tables[name], terms[0], charges if is_paid else {}, run
        yield Job(
            name, rows, *facts, None, _listed(rows.table, terms[0]), together=together * is_paid
        )


def _listed(table: Table, terms: Synthesize) -> list[pl.Series]:
    """The declared categories that a synthetic table may show."""
    listed = {column: table.columns[column].categories for column in table.named("private")}
    shown = [pl.Series(column, each, strict=False) for column, each in listed.items() if each]
    return shown * (terms.rows != 0)


@contextmanager
def _checking(
    name: str,
    dates: Sequence[Check],
    for_dates: PlannedCharge,
    budget: Budget,
    declared: Mapping[str, TextColumn],
) -> Iterator[tuple[Finding, ...]]:
    """Fails the gate where the `dates`, or the text that a synthesis then reads, are unreadable.

    The dates are checked under a charge of their own, so that a failure costs only that.
    """
    findings: tuple[Finding, ...] = ()
    if dates:
        spend(budget, for_dates.charge, for_dates.unit)
        share = BudgetShare.of(for_dates.charge, 1, rng_seeds(None))
        findings = findings_of(dates, count_unreadable(dates, share))
    if not failed(findings):
        try:
            yield findings
            return
        except UnreadableCells as error:
            shares = vars(error)["columns"]
            found = [each.finding(shares[n]) for n, each in declared.items() if n in shares]
            findings = tuple(found or [(str(error), False)])
    failures = "".join(f"\n  {name}: {sentence}" for sentence in failed(findings))
    raise GateFailed(
        "The release failed its gate, so there is none. The budget that it cost stays spent."
        + failures
    )


def _unit(table: Table) -> dict[str, Any]:
    """A person's key among the source's columns has stopped the release before this."""
    return table.given("person", "max_rows") if table.person else {"unit": "row"}


def _context(now: Provenance, checks: Sequence[Check]) -> dict[str, Any]:
    """What is kept with an answer. All of it comes from the policy and the day."""
    readings = {check.column.label: check.column.reading for check in checks}
    return {"as_of": now.as_of.isoformat(), "selection": list(now.selection), "readings": readings}


def _ledger_names(budget: Budget, contexts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The name in the ledger of each statistic, given its plain name there and its `context`.

    An answer that failed the gate for unreadable cells is repeated like any other. But once the
    policy reads that column in another way, every answer that read it the old way is passed over,
    and its statistic is drawn and paid for again under the next name.
    """
    earlier = {plain: _stored(budget, plain) for plain in contexts}
    failed = {
        (label, reading)
        for answer in itertools.chain(*earlier.values())
        for label, reading in _readings(answer.context)
        if answer.checked[label] is not None
    }
    names = []
    for plain, now in contexts.items():
        abandoned = failed - _readings(now)
        usable = [abandoned.isdisjoint(_readings(answer.context)) for answer in earlier[plain]]
        names.append(_numbered(plain, [*usable, True].index(True)))
    return names


def _stored(budget: Budget, plain: str) -> list[queries.AnswerMetadata]:
    found: list[queries.AnswerMetadata] = []
    while answer := queries.stored_metadata(budget, _numbered(plain, len(found))):
        found.append(answer)
    return found


def _readings(context: Mapping[str, Any]) -> set[tuple[str, str]]:
    return set(context.get("readings", {}).items())


def _numbered(plain: str, number: int) -> str:
    return f"{plain}, reading {number + 1}" if number else plain
