"""One run of a policy, and the places that it writes to, which are checked before any work."""

import datetime as dt
import json
from dataclasses import dataclass
from pathlib import Path

from tirai._base.atomic import contents, require_writable
from tirai._base.errors import FileError, InvalidValue
from tirai._base.files import require_outside_release
from tirai._base.optional import optional
from tirai._io.databases.address import address_of
from tirai._io.databases.target import check_target
from tirai._io.folders import is_uri
from tirai._io.origins import files_behind, require_apart
from tirai.accounting import Budget, ledger_path
from tirai.release._policy.model import Policy

REPORT = "report.html"


@dataclass(frozen=True)
class Job:
    policy: Policy
    as_of: dt.date
    pin: bool
    dry_run: bool

    @property
    def approval(self) -> Path | None:
        output = self.policy.folder
        return self.policy.approval or (output and Path(f"{output}-approval.html"))

    @property
    def notes(self) -> Path | None:
        """The recipient's report of a database, which has no folder to hold it."""
        if not (self.policy.target and self.approval):
            return None
        return self.approval.with_stem(f"{self.approval.stem.removesuffix('-approval')}-report")

    def check_places(self, given: list[object], budget: Budget | None) -> None:
        """Takes the policy and the frames, any of which may be a path or read one."""
        paths = [Path(name) for each in given for name in files_behind(each) if not is_uri(name)]
        pages = filter(None, [self.approval, self.notes])
        reports = [path for page in pages for path in (page, page.with_suffix(".json"))]
        vault = [self.policy.vault] if self.policy.vault else []
        ledger = [path] if (path := ledger_path(budget)) else []
        written = [*reports, *vault, *self.policy.pins().values()]
        if target := self.policy.target:
            sections = [*self.policy.tables.values(), *filter(None, [self.policy.consent])]
            check_target(target, [self.policy.source, *(each.file for each in sections), *given])
            written += filter(None, [address_of(target).path])
        _require_apart(self.policy.folder, written, [*self.policy.inputs(), *paths, *ledger])
        new_pins = [path for path in self.policy.pins().values() if not path.exists()]
        for path in (*reports, *new_pins * self.pin, *vault * self.policy.uses("code")):
            require_writable(path)
        for path in new_pins * self.pin:
            require_outside_release(path, "pin")
        if self.policy.format == "xlsx":
            for package in ("xlsxwriter", "fastexcel"):
                optional(package, "xlsx")

    @property
    def last_reports(self) -> list[Path]:
        """Where the release before this one left its JSON."""
        pages = self.approval, self.policy.folder and self.policy.folder / REPORT, self.notes
        return [page.with_suffix(".json") for page in pages if page]


def _require_apart(folder: Path | None, files: list[Path], inputs: list[Path]) -> None:
    """Refuses a release that would overwrite an input, or hand a private file to the recipient."""
    for path in (path.resolve() for path in (*inputs, *files)):
        if folder and path.is_relative_to(folder.resolve()):
            raise InvalidValue(
                f"{path} lies in the output folder {folder}, which is replaced and handed over. "
                "Give output a folder of its own."
            )
    for path in filter(None, [*files, folder]):
        if not path.parent.is_dir():
            raise FileError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path is not folder and path.is_dir():
            raise InvalidValue(f"{path} is a folder. Write elsewhere.")
    require_apart([*files, folder], inputs)
    if folder:
        require_replaceable(folder)
        require_writable(folder, folder=True)


def require_replaceable(folder: Path) -> None:
    """Only a folder that holds an earlier release, and nothing else, is ever replaced."""
    if not folder.exists():
        return
    report = (folder / REPORT).with_suffix(".json")
    try:
        present = {path.name for path in contents(folder)}
        tables = json.loads(report.read_bytes())["tables"] if present else []
        replaceable = present <= {REPORT, report.name, *(table["file"] for table in tables)}
    except (OSError, ValueError, LookupError, TypeError):
        replaceable = False
    if not replaceable:
        raise InvalidValue(
            f"{folder} holds something other than an earlier release, so it is not replaced. "
            "Move that away, or choose another output."
        )
