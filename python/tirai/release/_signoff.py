"""Checks a released folder against its report, and keeps the record of who approved it."""

import datetime as dt
import json
from pathlib import Path
from typing import Any

from tirai._base.atomic import require_writable
from tirai._base.errors import InvalidValue
from tirai._base.files import read_document, read_text, replacing, sha256
from tirai.release._errors import GateFailed
from tirai.release._job import REPORT, Job
from tirai.release._policy.loading import load
from tirai.release._report.content import VERSION as REPORT_VERSION
from tirai.release._report.render import Report

_FORMAT, _VERSION = "tirai sign-off", 1
_TWIN = Path(REPORT).with_suffix(".json").name
_RUN_AGAIN = "Run the release again, and review that."

# The SHA-256 of each file of a folder, by name.
Hashes = dict[str, str]


def verify(folder: Path, signoffs: Path | None) -> list[str]:
    """Says what was checked. Raises `GateFailed` unless the folder is what its report describes.

    Whoever changes a table can change the report too. Only `signoffs` that came by another way
    show that nobody did.
    """
    report, hashes = _checked(folder)
    names = ", ".join(table["file"] for table in report["tables"])
    said = [f"{folder} matches its report: {names}, and nothing else."]
    if signoffs is None:
        said.append("To check the report itself, pass the approver's file as --signoffs.")
    elif found := [each for each in _read_signoffs(signoffs) if each["files"] == hashes]:
        said += (f"Approved by {each['by']} at {each['at']}." for each in found)
    else:
        raise GateFailed(f"No sign-off in {signoffs} is for the files that are now in {folder}.")
    return said


def approve(policy: Path, by: str) -> Path:
    """Adds a sign-off of the policy's last release to the file that it returns."""
    if not by.strip() or not by.isprintable():
        raise InvalidValue("--by takes the name of whoever approves, on one line.")
    job = Job(load(policy), dt.date.today(), pin=False, dry_run=False)
    folder, approval = job.policy.folder, job.approval
    if job.policy.target:
        raise InvalidValue(f"A sign-off is for the files of a folder, and {policy} writes none.")
    if not (folder and approval and folder.is_dir()):
        raise InvalidValue(f"{policy} has no release to approve. Run tirai release first.")
    report, hashes = _checked(folder)
    reviewed = read_document(approval.with_suffix(".json"), "approver report", REPORT_VERSION, dict)
    if any(reviewed.get(name) != value for name, value in report.items() if name != "format"):
        raise GateFailed(f"{approval} describes another release than {folder}. {_RUN_AGAIN}")
    if reviewed.get("policy_sha256") != (policy_hash := sha256(policy)):
        raise GateFailed(f"{folder} is not known to come from {policy} as it now is. {_RUN_AGAIN}")
    signoff = {
        "format": _FORMAT,
        "version": _VERSION,
        "by": by.strip(),
        "at": dt.datetime.now(dt.UTC).strftime("%Y-%m-%d %H:%M:%SZ"),
        "purpose": report["purpose"],
        "as_of": report["as_of"],
        "policy": policy.name,
        "policy_sha256": policy_hash,
        "files": hashes,
    }
    _append(path := approval.with_suffix(".signoffs.jsonl"), signoff)
    return path


def _checked(folder: Path) -> tuple[dict[str, Any], Hashes]:
    """The folder's report and hashes. Only files that lie in it are read, whatever that names."""
    if not (folder / _TWIN).is_file():
        raise InvalidValue(f"{folder} has no {_TWIN}. Give the folder that tirai release wrote.")
    report, listed = read_document(folder / _TWIN, "recipient report", REPORT_VERSION, _with_hashes)
    present = {path.name: path for path in sorted(folder.iterdir()) if not _is_of_volume(path)}
    expected = [*listed, REPORT, _TWIN]
    hashes = {name: sha256(present[name]) for name in expected if _is_plain(present.get(name))}
    faults = [f"{name!r} is missing, or is not a file." for name in expected if name not in hashes]
    faults += [f"{name!r} is not in the report." for name in present if name not in expected]
    changed = (name for name in listed if name in hashes and hashes[name] != listed[name])
    faults += [f"{name!r} was changed." for name in changed]
    if REPORT in hashes and not _shows(folder / REPORT, report):
        faults.append(f"{REPORT!r} does not say what {_TWIN!r} says.")
    if faults:
        raise GateFailed("\n  ".join([f"{folder} does not match its report:", *faults]))
    return report, hashes


def _with_hashes(report: dict[str, Any]) -> tuple[dict[str, Any], Hashes]:
    listed = {table["file"]: table["sha256"] for table in report["tables"]}
    if not listed or not all(isinstance(each, str) for each in (*listed, *listed.values())):
        raise ValueError("it names no files")
    return report, listed


def _is_plain(path: Path | None) -> bool:
    return path is not None and path.is_file() and not path.is_symlink()


def _is_of_volume(path: Path) -> bool:
    """Every new Linux volume comes with this folder, in which there is nothing to see."""
    is_folder = path.is_dir() and not path.is_symlink()
    return path.name == "lost+found" and is_folder and not any(path.glob("*"))


def _shows(page: Path, report: dict[str, Any]) -> bool:
    """People read the page, so it is drawn again, whichever version of tirai the report names.

    A change to the template must therefore leave the page of a stored report as it was.
    """
    from jinja2 import TemplateError

    try:
        return Report(report).html() == page.read_text("utf-8")
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError):
        return False


def _read_signoffs(path: Path) -> list[dict[str, Any]]:
    signoffs = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            signoff = json.loads(line)
            is_one = signoff["format"] == _FORMAT and {"version", "by", "at", "files"} <= {*signoff}
        except (LookupError, RecursionError, TypeError, ValueError):
            is_one = False
        if not is_one:
            raise InvalidValue(f"Line {number} of {path} is not a sign-off. Restore the file.")
        if signoff["version"] != _VERSION:
            raise InvalidValue(
                f"{path} has format version {signoff['version']}, and this tirai reads {_VERSION}. "
                "Upgrade tirai."
            )
        signoffs.append(signoff)
    return signoffs


def _append(path: Path, signoff: dict[str, Any]) -> None:
    """Two approvers at once take turns, and the file is replaced whole, so no sign-off is lost."""
    from filelock import FileLock

    require_writable(path)
    with FileLock(path.with_name(f".{path.name}.lock")), replacing(path) as draft:
        signoffs = [*(_read_signoffs(path) if path.exists() else ()), signoff]
        draft.write_text("".join(f"{json.dumps(each)}\n" for each in signoffs), "utf-8")
