"""Writes the tables out of sight, passes them through the gate, and puts them in place."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tirai._base.atomic import committing
from tirai.anonymity import Generalization
from tirai.release._checks.gate import Disclosures, Verdict, gate
from tirai.release._job import Job
from tirai.release._report.content import ReportFacts, for_recipient
from tirai.release._report.render import Report, draft_report
from tirai.release._result import Release, ReleasedTables
from tirai.release._steps.output import REPORT, require_replaceable
from tirai.release._steps.products import OutputTable
from tirai.release._steps.write import File, as_written, digest, file_name, write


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
        draft = drafts.folder(output, require_replaceable) if output else None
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
    released = ReleasedTables({product.name: product.parts for product in products})
    return Release(released, approver, recipient, output, approval)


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
