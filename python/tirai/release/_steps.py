"""A release from top to bottom: minimize, consent, protect, pseudonymize, gate, publish."""

import datetime as dt
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tirai._base.atomic import committing, require_writable
from tirai._base.errors import InvalidValue
from tirai._base.optional import optional
from tirai._io.folders import is_uri
from tirai._io.frames import Frame
from tirai._io.origins import files_behind
from tirai._io.redaction import before_the_charge
from tirai._io.source import Source
from tirai.accounting import Budget
from tirai.identity import Vault
from tirai.release import _output, _sources
from tirai.release._anonymity import Generalized, anonymize_all, load_pins
from tirai.release._attacks import attack, hold_out
from tirai.release._consent import Records
from tirai.release._documents import Facts, for_approver, for_recipient
from tirai.release._earlier_codes import require_same_vault, stamps_of
from tirai.release._gate import Disclosures, Verdict, gate
from tirai.release._giveaways import find_giveaways
from tirai.release._key_copies import find_key_copies
from tirai.release._links import Links, clear_self_references
from tirai.release._on_demand import on_demand
from tirai.release._policy import Policy
from tirai.release._private import InputTable, make_products, open_budget
from tirai.release._products import OutputTable, Shuffled
from tirai.release._pseudonyms import Pseudonyms, pinned_key
from tirai.release._report import Report, draft_report
from tirai.release._run import Release
from tirai.release._selection import Rows, apply_retention
from tirai.release._table_files import File, as_written, digest, file_name, write


@dataclass(frozen=True)
class Job:
    policy: Policy
    as_of: dt.date
    pin: bool
    dry_run: bool

    @property
    def approval(self) -> Path | None:
        output = self.policy.output
        return self.policy.approval or (output and Path(f"{output}-approval.html"))

    def check_places(self, given: list[object], budget: Budget | None) -> None:
        """Takes the policy and the frames, any of which may be a path or read one."""
        paths = [Path(name) for each in given for name in files_behind(each) if not is_uri(name)]
        reports = [self.approval, self.approval.with_suffix(".json")] if self.approval else []
        vault = [self.policy.vault] if self.policy.vault else []
        ledger = [budget._ledger.path] if budget and budget._ledger.path else []
        written = [*reports, *vault, *self.policy.pins().values()]
        _output.check_places(self.policy.output, written, [*self.policy.inputs(), *paths, *ledger])
        new_pins = [path for path in self.policy.pins().values() if not path.exists()]
        for path in (*reports, *new_pins * self.pin, *vault * self.policy.uses("code")):
            require_writable(path)
        if self.policy.format == "xlsx":
            for package in ("xlsxwriter", "fastexcel"):
                optional(package, "xlsx")

    @property
    def last_reports(self) -> list[Path]:
        """Where the release before this one left its JSON."""
        pages = self.approval, self.policy.output and self.policy.output / _output.REPORT
        return [page.with_suffix(".json") for page in pages if page]


def carry_out(
    job: Job,
    frames: Mapping[str, Frame],
    consent: Frame | None,
    key: bytes | None,
    budget: Budget | None,
) -> Release:
    policy = job.policy
    key, pins = pinned_key(policy, key), load_pins(policy, job.pin)
    require_same_vault(policy, key, job.last_reports)
    budget = open_budget(policy, budget, job.as_of)

    with before_the_charge() if policy.private else _sources.quoting_no_cell():
        tables = _sources.open_tables(policy, frames, job.as_of)
        links, records = _select(job, tables, consent)
    groups = hold_out(tables, links, policy.attacks.hold_out) if policy.attacks else {}
    coarsened = anonymize_all(tables, links, pins)
    products: list[OutputTable]
    found, vault = Disclosures([], []), None
    if budget is not None:
        times = records and records.as_read
        as_read = Source.of(times.read(), times.schema) if times else None
        given = list(map(_for_dp, tables.values()))
        products = [*make_products(policy, given, as_read, budget, job.as_of, job.dry_run)]
    else:
        products, found, vault = _real_rows(job, tables, coarsened, key)

    output, approval = (None, None) if job.dry_run else (policy.output, job.approval)
    with committing() as drafts:
        draft = drafts.folder(output, _output.require_replaceable) if output else None
        verdict, written = _write_and_gate(job, products, draft, found)
        facts = Facts(policy, job.as_of, job.dry_run, products, verdict, written)
        recipient = Report(for_recipient(facts))
        attacks = list(attack(products, groups))
        stamps = stamps_of(policy, vault)
        approver = Report(for_approver(facts, tables, found.giveaways, attacks, budget, stamps))
        if draft:
            recipient.save(draft / _output.REPORT)
        if approval:
            draft_report(approver, approval, drafts)
        # These appear first: no release may be out whose levels are not on record.
        for name, path in policy.pins().items():
            levels = coarsened[name].generalization
            if levels and name not in pins and not job.dry_run:
                levels.save(drafts.file(path, private=True))
    released = on_demand({product.name: product.parts for product in products})
    return Release(released, approver, recipient, output, approval)


def _for_dp(rows: Rows) -> InputTable:
    kept, starts, mask = rows.source.spare("kept"), rows.source.starts, rows.kept
    parts = rows.source.read().map_numbered(
        lambda at, part: part.hstack([pl.Series(kept, mask[starts[at] : starts[at + 1]])])
    )
    schema = pl.Schema({**rows.source.schema, kept: pl.Boolean()})
    return InputTable(rows.name, rows.table, Source.of(parts, schema), kept, rows)


def _real_rows(
    job: Job, tables: dict[str, Rows], coarsened: dict[str, Generalized], key: bytes
) -> tuple[list[OutputTable], Disclosures, Vault | None]:
    for rows in tables.values():
        clear_self_references(rows)
    drafts = [Shuffled(r, coarsened.get(r.name)) for r in tables.values() if r.listed.names]
    pseudonyms = Pseudonyms.of(job.policy, key, dry_run=True)
    real = [each.product(pseudonyms) for each in drafts]
    found = Disclosures(find_giveaways(real, tables), find_key_copies(real, tables))
    if job.policy.uses("code") and not job.dry_run:
        # The vault keeps every code that it gives, so it is asked only once the gate is passed.
        gate(job.policy, [*real], {}, found)
        pseudonyms = Pseudonyms.of(job.policy, key, dry_run=False)
        real = [each.product(pseudonyms) for each in drafts]
    return [*real], found, pseudonyms.vault


def _select(
    job: Job, tables: dict[str, Rows], consent: Frame | None
) -> tuple[Links, Records | None]:
    policy, records = job.policy, None
    if policy.consent:
        given = _sources.opened(policy.consent, consent, "consent", policy.private)
        given = given.respelled([policy.consent.time_column])
        records = Records.read(given, policy.consent, policy.purpose, job.as_of, policy.private)
    elif consent is not None:
        raise InvalidValue("consent= was given, and the policy has no [consent]. Add that table.")
    links = Links(tables, records, policy.private)
    for rows in tables.values():
        if rows.table.retention:
            apply_retention(rows, rows.table.retention, job.as_of, policy.private)
    links.settle()
    return links, records


def _write_and_gate(
    job: Job, products: list[OutputTable], draft: Path | None, found: Disclosures
) -> tuple[Verdict, dict[str, File]]:
    if job.dry_run and job.policy.private:
        return Verdict([], {}), {}
    if draft is None:
        return gate(job.policy, products, {}, found), {}
    paths = {each.name: draft / file_name(job.policy, each) for each in products}
    escaped = {each.name: write(job.policy, each, paths[each.name]) for each in products}
    with ThreadPoolExecutor(1) as pool:
        digests = {name: pool.submit(digest, path) for name, path in paths.items()}
        written = {each.name: as_written(each, paths[each.name]) for each in products}
        verdict = gate(job.policy, products, written, found)
        return verdict, {n: File(paths[n].name, digests[n].result(), escaped[n]) for n in paths}
