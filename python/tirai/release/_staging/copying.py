"""A staging copy from top to bottom: lay out, select, measure, and then treat, check and load.

Each table streams from the source to the target in batches.
"""

from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from tirai._base.atomic import committing
from tirai._base.errors import InvalidType, InvalidValue, MissingExtra
from tirai._base.progress import progress
from tirai._columns.frames import frame_from_series
from tirai._engine.create import from_frame
from tirai._engine.shuffle import shuffled
from tirai._engine.table import PartitionedTable
from tirai._io.databases.database import Database
from tirai._io.databases.opening import open_database
from tirai._io.databases.target import copying
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai._io.options import Input
from tirai._io.source import Partitioned
from tirai.anonymity import Risk, risk
from tirai.identity import days_of
from tirai.release._job import Job
from tirai.release._policy.columns import AS_WRITTEN, Column
from tirai.release._policy.model import Policy, Shift
from tirai.release._report.render import Report, draft_report
from tirai.release._result import Release, ReleasedTables
from tirai.release._staging import gate, report
from tirai.release._staging.dates import Offsets, whose
from tirai.release._staging.layout import Copied, in_batches, lay_out
from tirai.release._staging.names import Names, names_people
from tirai.release._staging.people import WHO, People, identifiers_of
from tirai.release._staging.selection import Selection
from tirai.release._staging.treating import Treatments, in_order
from tirai.release._steps.redaction import FILLER, Redaction
from tirai.release._steps.replace import Replacements
from tirai.release._steps.select import read_consent
from tirai.release._steps.snapshot import address_in, table_of
from tirai.release._steps.source_values import KINDS_SOUGHT, SourceValues


def copy_database(job: Job, key: bytes, consent: Frame | None, origin: dict[str, Any]) -> Release:
    """The target and the reports appear together. `origin` is added to the approver's report."""
    policy = _as_far_as_installed(job.policy, key)
    url, approval = (None, None) if job.dry_run else (policy.target, job.approval)
    with open_database(str(policy.source), exact=True) as database, committing() as drafts:
        copy = _Copy(job, policy, database, key, consent)
        checks = [gate.check_structure(database.structure, copy.source)]
        outcomes = list(map(copy.measure, copy.tables))
        with copying(database, url) if url else nullcontext() as target:
            for table, height, _, found in outcomes:
                with progress(f"Copying {table.name}"), closing(copy.batches(table)) as rows:
                    taken = (
                        target.load(table.declared.name, rows) if target else sum(map(len, rows))
                    )
                wrong = f"Of {height:,} rows, {taken:,} were copied."
                gate.fail_on(table.name, [wrong] if taken != height else [])
                checks += gate.passed(table, height, found, loaded=bool(target))
            facts = report.CopyFacts(
                *(policy, job.as_of, job.dry_run, outcomes, checks),
                *(copy.selection.consenting, copy.offsets.limited, database.structure.left_out),
            )
            recipient = Report(report.for_recipient(facts))
            approver = Report(report.for_approver(facts) | origin)
            for page, path in ((approver, approval), (recipient, url and job.notes)):
                if path:
                    draft_report(page, path, drafts)
    written = {t.name: Input(url, table=t.declared.name) for t in copy.tables} if url else {}
    tables = ReleasedTables({name: partial(collect, each) for name, each in written.items()})
    return Release(tables, approver, recipient, url, approval)


class _Copy:
    """Making it reads all that must be known before the first row is treated."""

    def __init__(
        self, job: Job, policy: Policy, database: Database, key: bytes, consent: Frame | None
    ) -> None:
        self.tables = list(lay_out(policy, database).values())
        shift = policy.shift or Shift(domain=policy.fake.domain)

        def whole(table: Copied, names: Sequence[str]) -> PartitionedTable:
            return in_batches(database, table.declared.name, names)

        with progress("Reading the source's identifiers"):
            self.source = SourceValues(
                (whole(t, names) for t in self.tables if (names := _sought(t))),
                (whole(t, names) for t in self.tables if (names := _mentioning(t))),
            )
            self.names = Names(database, {t.declared.name: _naming(t) for t in self.tables})
            replacements = Replacements(policy.fake, key, self.source, Redaction.of(policy, key))
            replacements.keep_apart(
                (f"{table.name}.{name}", column, whole(table, [name]))
                for table in self.tables
                for name, column in table.columns.items()
                if column.distinct and not any(name in link.columns for link in table.links)
            )
        with progress("Selecting rows"):
            if consent is None and (terms := policy.consent) and not terms.file:
                address = address_in(policy, terms, "consent")
                consent = table_of(database, address, terms) if address else None
            records, _ = read_consent(policy, consent, job.as_of)
            everyone = People(whole, key, shift.domain)
            self.selection = Selection(self.tables, whole, everyone, records, job.as_of)
            self.people = People(self.selection.read, key, shift.domain)
            self.offsets = Offsets(shift.max_days)
            self.offsets.find_limits(self.tables, self.people)
        self._treatments = Treatments(replacements, self.offsets, self.source, self.names)

    def measure(self, table: Copied) -> report.Outcome:
        dropped = self.selection.dropped(table)
        height = table.height - sum(dropped.values())
        found = self._risk(table) if height and report.quasi_identifiers(table) else None
        gate.check_terms(table, height, found)
        return report.Outcome(table, height, dropped, found)

    def batches(self, table: Copied) -> Generator[pl.DataFrame]:
        """Treated, checked and shuffled, since the place of a row would show its old key."""
        columns = table.columns
        redacts = any(column.is_redacted for column in columns.values())
        own = identifiers_of(table) if redacts else table.identifiers

        def finished(part: pl.DataFrame) -> pl.DataFrame:
            known = [(kind, part[name]) for name, kind in own.items() if name in part]
            treated = self._treated(table, columns, part, known)
            gate.check_batch(table, part, treated, known, self.source, self.names)
            treated = in_order(columns, treated)
            return shuffled(from_frame(treated)).collect() if table.terms.personal else treated

        if redacts or table.terms.named("shift"):
            parts = self.people.read(table, columns, known=redacts)
        else:
            parts = self.selection.read(table, list(columns))
        yield from parts.map(finished)

    def _treated(
        self,
        table: Copied,
        columns: dict[str, Column],
        part: pl.DataFrame,
        known: Sequence[tuple[str, pl.Series]] = (),
    ) -> pl.DataFrame:
        def of_column(name: str, column: Column) -> pl.Series:
            who = whose(self.people, table, column, part) if column.action == "shift" else None
            try:
                return self._treatments.of_column(name, column, part, who, known)
            except (InvalidValue, InvalidType) as error:
                raise type(error)(f"tables.{table.name}.columns.{name}: {error}") from None

        return frame_from_series(of_column(name, column) for name, column in columns.items())

    def _risk(self, table: Copied) -> Risk:
        """Of the quasi-identifiers as they are copied."""
        columns = {name: table.columns[name] for name in report.quasi_identifiers(table)}
        person = WHO if table.owner or table.terms.person else None
        if table.terms.person and table.identity == table.declared.primary_key:
            person = None

        def shown(part: pl.DataFrame) -> pl.DataFrame:
            cells = self._treated(table, columns, part)
            found = (
                days_of(s).cast(pl.Date).dt.year() if columns[s.name].action == "shift" else s
                for s in cells
            )
            tagged = (each.alias(str(at)) for at, each in enumerate(found))
            return frame_from_series([*tagged, *([part[WHO]] if person else [])])

        parts, schema = self.people.read(table, columns).map(shown).persist().with_schema()
        quasi = [name for name in schema if name != WHO]
        found = risk(Partitioned(schema, False, parts.columns), quasi, person=person)
        return replace(found, unit="person") if table.terms.person else found


def _sought(table: Copied) -> list[str]:
    """The columns of e-mail addresses, phones, cards and national IDs."""
    return [
        name
        for name, column in table.columns.items()
        if {table.kind(name), column.holds} & {*KINDS_SOUGHT} - {*column.allow}
    ]


def _naming(table: Copied) -> list[str]:
    """The columns of people's names."""
    return [
        name
        for name, declared in table.declared.columns.items()
        if table.terms.personal
        and (table.kind(name), declared.kind) == ("name", "text")
        and names_people(name, bool(table.terms.person))
    ]


def _mentioning(table: Copied) -> list[str]:
    """The other texts that are not kept, in which someone's number may stand."""
    return [
        name
        for name, column in table.columns.items()
        if column.action not in (*AS_WRITTEN, "key", "fake", "shift")
        and gate.can_spell(table.declared.columns[name].dtype)
        and table.declared.columns[name].kind != "binary"
        and table.kind(name) not in (*KINDS_SOUGHT, "secret", "hash")
    ]


def _as_far_as_installed(policy: Policy, key: bytes) -> Policy:
    """Without the `text` extra, what was to be redacted is replaced whole."""
    try:
        Redaction.of(policy, key)
    except MissingExtra:
        whole = {"action": "overwrite", "using": "tag"}

        def without_model(column: Column) -> Column:
            if column.action == "redact":
                return column.model_copy(update=whole | {"value": FILLER[: column.max_length]})
            return column.model_copy(update={"redact": []})

        tables = {
            name: table.model_copy(
                update={"columns": {n: without_model(c) for n, c in table.columns.items()}}
            )
            for name, table in policy.tables.items()
        }
        return policy.model_copy(update={"tables": tables})
    return policy
