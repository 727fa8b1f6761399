"""Plans the synthetic tables of a release, and the check of the dates that decide their rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cache, partial

import polars as pl

from tirai import synth
from tirai._base.errors import UnreadableCells
from tirai._base.validate import check_positive
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai.accounting import Budget, Charge, PlannedCharge, spend
from tirai.release._errors import GateFailed
from tirai.release._policy.model import Policy, Synthesize, Table
from tirai.release._private._job import Job, Outcome, unit_of
from tirai.release._private._linked import check_joins, plan_together
from tirai.release._private._typed import (
    Check,
    Finding,
    TextColumn,
    TypedTable,
    count_unreadable,
    failed,
    findings_of,
)

# The share of a synthetic table's epsilon that counts unreadable dates of consent and retention.
_FOR_DATES = Fraction(1, 20)


def plan_synthetic(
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
        **unit_of(table),
        **arguments,
    )

    def run() -> Outcome:
        with _checking(name, dates, for_dates, budget, typed.declared) as findings:
            rows = synth.sample_partitioned(synth.execute(plan, source, budget), terms.rows)
            return Outcome(rows.columns(table.released()).persist(), findings)

    charges = {f"the dates of {name}": for_dates} if dates else {}
    charges[name] = PlannedCharge(plan.charge, unit)
    return Job(name, typed.rows, source, terms, charges, run, None, _listed(table, terms))


def plan_linked(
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
