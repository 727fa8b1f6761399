"""A release from top to bottom: read, select, protect, pseudonymize, check, publish.

Synthesis, queries, attacks and staging are imported only by a release that uses them.
"""

import datetime as dt
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tirai._base.atomic import committing
from tirai._base.errors import InvalidType, InvalidValue, front_end
from tirai._base.files import FilePath, sha256
from tirai._base.progress import progress
from tirai._base.redaction import redact_errors
from tirai._io.databases.target import writing
from tirai._io.frames import Frame
from tirai._io.redaction import before_the_charge
from tirai.accounting import Budget, check_budget
from tirai.anonymity import Generalization
from tirai.release._checks.attacks import attack, hold_out
from tirai.release._checks.gate import Disclosures, Verdict, gate
from tirai.release._checks.key_copies import find_key_copies
from tirai.release._checks.proxies import find_proxies
from tirai.release._job import REPORT, Job, require_replaceable
from tirai.release._policy.loading import load
from tirai.release._report.content import ReportFacts, for_approver, for_recipient
from tirai.release._report.render import Report, draft_report, pages
from tirai.release._result import Release, ReleasedTables
from tirai.release._steps.anonymize import Generalized, anonymize_all, load_pins
from tirai.release._steps.products import OutputTable, Shuffled
from tirai.release._steps.pseudonymize import Pseudonyms, Stamps, pinned_key, require_same_vault
from tirai.release._steps.read import open_tables
from tirai.release._steps.replace import replace_cells
from tirai.release._steps.rows import Rows
from tirai.release._steps.select import clear_self_references, read_consent, select_rows
from tirai.release._steps.snapshot import from_one_snapshot
from tirai.release._steps.write import File, add_table, as_written, digest, file_name, write


@front_end("policy")
def run(
    policy: FilePath | Mapping[str, Any],
    frames: Mapping[str, Frame] | None = None,
    *,
    consent: Frame | None = None,
    key: bytes | None = None,
    budget: Budget | None = None,
    as_of: dt.date | None = None,
    pin: bool = False,
    dry_run: bool = False,
) -> Release:
    """Carries out a policy.

    Tables and reports are written if the policy has an `output`, all of them or none.

    Args:
        policy: The path of a TOML file, or a dict of the same shape.
        frames: Tables by name, in the place of the policy's files. A frame may be lazy, Dask's or a
            path, and need not fit in memory.
        consent: The consent records, in the place of their file.
        key: The key, in the place of the policy's. Its fingerprint is still checked.
        budget: The budget, in the place of the policy's ledger.
        as_of: The day that retention, grants, ages and a ledger's period count from. By default,
            today.
        pin: Whether to make the pinned generalizations that do not exist yet.
        dry_run: Whether to spend and write nothing. Differentially private tables then come back
            empty.

    Returns:
        The released tables, and the two reports.

    Raises:
        GateFailed: The data falls short of the policy.
        BudgetExceeded: The budget cannot pay for the whole release. Nothing was spent.
        InvalidValue: The policy, a table or the key cannot be used.

    Examples:
        >>> table = {"anonymize": {"k": 2}, "columns": {"age": "quasi"}}
        >>> policy = {"version": 1, "purpose": "research", "tables": {"people": table}}
        >>> people = pl.DataFrame({"age": [31, 38, 62, 67], "name": list("ABCD")})
        >>> print(tirai.release.run(policy, {"people": people}))
        people: 4 of 4 rows, 1 of 2 columns, k = 2 (was 1)
          0.0% of the quasi-identifiers' cells are exact, and 50.0% of their entropy is lost.
    """
    if as_of is not None and type(as_of) is not dt.date:
        raise InvalidType(f"as_of must be a datetime.date, not {type(as_of).__name__}.")
    job = Job(load(policy), as_of or dt.date.today(), pin, dry_run)
    if not isinstance(frames := {} if frames is None else frames, Mapping):
        raise InvalidType('frames must be a dict from tables to frames, such as {"people": frame}.')
    job.check_places([policy, consent, *frames.values()], check_budget(budget))

    # By this, `tirai approve` knows that the policy has not been edited since.
    origin = {"policy_sha256": None if isinstance(policy, Mapping) else sha256(policy)}
    rules, today = job.policy, job.as_of
    key, pins = pinned_key(rules, key), load_pins(rules, job.pin)
    if rules.preset == "staging":
        if frames:
            raise InvalidValue("A staging copy reads all of its source. Leave out frames.")
        from tirai.release._staging.copying import copy_database

        with redact_errors():
            return copy_database(job, key, consent, origin)
    require_same_vault(rules, key, job.last_reports)
    if rules.private or budget is not None:
        from tirai.release._private import make_products, open_budget

        budget = open_budget(rules, budget, today)

    with (
        before_the_charge() if rules.private else redact_errors(),
        progress("Reading and selecting rows"),
    ):
        frames, consent = from_one_snapshot(rules, frames, consent)
        tables = open_tables(rules, frames, today)
        records, times = read_consent(rules, consent, today)
        cascade = select_rows(tables, records, today, rules.private)
    members = hold_out(tables, cascade, rules.attacks.hold_out) if rules.attacks else {}
    generalized = anonymize_all(tables, cascade, pins)
    products: list[OutputTable]
    if budget is None:
        products, found, stamps = _make_microdata(job, tables, generalized, key)
    else:
        products = [*make_products(rules, tables.values(), times, budget, today, job.dry_run)]
        found, stamps = Disclosures([], []), None

    @progress("Making the reports")
    def report(facts: ReportFacts) -> Report:
        attacks = list(attack(products, members))
        return Report(for_approver(facts, tables, found.proxies, attacks, budget, stamps) | origin)

    new_pins = {
        path: levels
        for name, path in rules.pins().items()
        if name not in pins and (levels := generalized[name].generalization)
    }
    return publish(job, products, found, new_pins, report)


@progress("Shuffling rows, and comparing columns")
def _make_microdata(
    job: Job, tables: dict[str, Rows], generalized: dict[str, Generalized], key: bytes
) -> tuple[list[OutputTable], Disclosures, Stamps | None]:
    replace_cells(job.policy, tables, key)
    clear_self_references(tables)
    drafts = [Shuffled(rows, generalized.get(name)) for name, rows in tables.items() if rows.listed]
    pseudonyms = Pseudonyms(job.policy, key, dry_run=True)
    real = [each.product(pseudonyms) for each in drafts]
    found = Disclosures(find_proxies(real, tables), find_key_copies(real, tables))
    if job.policy.uses("code") and not job.dry_run:
        # The vault keeps every code that it gives, so it is asked only once the gate is passed.
        gate(job.policy, [*real], {}, found)
        pseudonyms = Pseudonyms(job.policy, key, dry_run=False)
        real = [each.product(pseudonyms) for each in drafts]
    return [*real], found, pseudonyms.stamps()


def publish(
    job: Job,
    products: list[OutputTable],
    found: Disclosures,
    new_pins: dict[Path, Generalization],
    for_approver: Callable[[ReportFacts], Report],
) -> Release:
    """The folder, the approver's report and the new pins appear together, or none of them does."""
    output, approval = (None, None) if job.dry_run else (job.policy.output, job.approval)
    with committing() as drafts:
        draft = drafts.folder(output, require_replaceable) if isinstance(output, Path) else None
        verdict, written = _write_and_gate(job, products, draft, found)
        facts = ReportFacts(job.policy, job.as_of, job.dry_run, products, verdict, written)
        recipient, approver = Report(for_recipient(facts)), for_approver(facts)
        if draft:
            recipient.save(draft / REPORT)
        if approval:
            draft_report(approver, approval, drafts)
        # These appear first: no release may be out whose levels are not on record.
        for path, levels in () if job.dry_run else new_pins.items():
            levels.save(drafts.file(path, private=True))
        if isinstance(output, str) and job.notes:
            draft_report(recipient, job.notes, drafts)
            with writing(output, alone=True) as target:
                for product in products:
                    add_table(job.policy, product, target)
    released = ReleasedTables({product.name: product.collect for product in products})
    return Release(released, approver, recipient, output, approval)


def _write_and_gate(
    job: Job, products: list[OutputTable], draft: Path | None, found: Disclosures
) -> tuple[Verdict, dict[str, File]]:
    if job.dry_run and job.policy.private:
        return Verdict([], {}), {}
    if draft is None:
        return gate(job.policy, products, {}, found), {}
    paths = {each.name: draft / file_name(job.policy, each) for each in products}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pages)  # The reports will need them, and writing leaves the interpreter idle.
        escaped = {each.name: write(job.policy, each, paths[each.name]) for each in products}
        digests = {name: pool.submit(digest, path) for name, path in paths.items()}
        written = {each.name: as_written(each, paths[each.name]) for each in products}
        verdict = gate(job.policy, products, written, found)
        return verdict, {n: File(paths[n].name, digests[n].result(), escaped[n]) for n in paths}
