"""Plans the statistics of a release.

A ledger with periods keeps the answers, so that a second run in a period gets them free.
"""

import datetime as dt
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from tirai import queries
from tirai._columns.declared_types import declared_type
from tirai._engine.create import from_frame
from tirai.accounting import Budget
from tirai.release._private._job import Job, Outcome, unit_of
from tirai.release._private._typed import Check, TypedTable, count_unreadable, findings_of
from tirai.release._steps.products import Provenance


def plan_statistics(
    typed: TypedTable, dates: Sequence[Check], budget: Budget, purpose: str, now: Provenance
) -> Iterator[Job]:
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
        source, budget, max_groups=max_groups, time=table.period_column, **unit_of(table)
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
