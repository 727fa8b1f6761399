"""Plans each differentially private product: a statistic, or a synthetic table."""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import polars as pl

from tirai import queries, synth
from tirai._base.errors import UnreadableCells
from tirai._base.validate import check_positive
from tirai._columns.declared_types import declared_type
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai._io.options import Options
from tirai._io.source import Source
from tirai.accounting import Budget, Charge, PlannedCharge, spend
from tirai.release._errors import GateFailed
from tirai.release._policy.model import Statistic, Synthesize, Table
from tirai.release._private._repeats import answer_names, context
from tirai.release._private._typed import TypedTable
from tirai.release._private._unreadable import Check, Finding, count_unreadable, failed, findings_of
from tirai.release._steps.products import Provenance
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


def plan_jobs(
    typed: TypedTable, dates: Sequence[Check], budget: Budget, purpose: str, now: Provenance
) -> Iterator[Job]:
    """The jobs of one table. A ledger with periods repeats a period's first answers, free."""
    if terms := typed.rows.table.synthesize:
        yield _plan_synthetic(typed, terms, dates, budget)
    statistics = typed.rows.table.statistics
    checks = {name: typed.checks_of(statistic, dates) for name, statistic in statistics.items()}
    # Policies share a ledger, and none may get the answer that is stored for another.
    contexts = {f"{n} of {typed.rows.name} for {purpose}": context(now, checks[n]) for n in checks}
    names = answer_names(budget, contexts) if budget.period else [None] * len(checks)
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
        context=context(now, checks),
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
    """The `dates` are checked under a charge of their own, so that a failure costs only that."""
    name, table, source = typed.rows.name, typed.rows.table, typed.for_synthesis()
    epsilon, unit = check_positive("epsilon", terms.epsilon), "person" if table.person else "row"
    for_dates = Charge.pure(epsilon * _FOR_DATES * bool(dates))
    arguments = terms.given(*Synthesize.model_fields)
    arguments["epsilon"] = epsilon - for_dates.epsilon
    facts = {column: table.columns[column].declared_domain() for column in table.released()}
    # The cells are in their plain spelling by now. Only what their points mean may be open.
    options = table.read_options()
    decimal = options.decimal if options.points_may_group else "."
    plan = synth.plan(
        source.schema,
        schema={column: fact for column, fact in facts.items() if fact is not None},
        budget=budget,
        text=Options(separator=";" if options.separator == ";" else None, decimal=decimal),
        vote=False,
        **_unit(table),
        **arguments,
    )

    def run() -> Outcome:
        findings: tuple[Finding, ...] = ()
        if dates:
            spend(budget, for_dates, unit)
            share = BudgetShare.of(for_dates, 1, rng_seeds(None))
            findings = findings_of(dates, count_unreadable(dates, share))
        if not failed(findings):
            try:
                rows = synth.sample_partitioned(synth.execute(plan, source, budget), terms.rows)
                return Outcome(rows.columns(table.released()).persist(), findings)
            except UnreadableCells as error:
                shares = vars(error)["columns"]
                found = [c.finding(shares[n]) for n, c in typed.declared.items() if n in shares]
                findings = tuple(found or [(str(error), False)])
        failures = "".join(f"\n  {name}: {sentence}" for sentence in failed(findings))
        raise GateFailed(
            "The release failed its gate, so there is none. The budget that it cost stays spent."
            + failures
        )

    charges = {f"the dates of {name}": PlannedCharge(for_dates, unit)} if dates else {}
    charges[name] = PlannedCharge(plan.charge, unit)
    listed = {column: table.columns[column].categories for column in table.named("private")}
    shown = [pl.Series(column, each, strict=False) for column, each in listed.items() if each]
    return Job(name, typed.rows, source, terms, charges, run, None, shown * (terms.rows != 0))


def _unit(table: Table) -> dict[str, Any]:
    """A person's key among the source's columns has stopped the release before this."""
    return table.given("person", "max_rows") if table.person else {"unit": "row"}
