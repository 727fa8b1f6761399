"""One run of a policy, and the places that it writes to, which are checked before any work."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path

from tirai._base.atomic import require_writable
from tirai._base.optional import optional
from tirai._io.folders import is_uri
from tirai._io.origins import files_behind
from tirai.accounting import Budget, ledger_path
from tirai.release._policy.model import Policy
from tirai.release._steps.output import REPORT, check_places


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
        ledger = [path] if (path := ledger_path(budget)) else []
        written = [*reports, *vault, *self.policy.pins().values()]
        check_places(self.policy.output, written, [*self.policy.inputs(), *paths, *ledger])
        new_pins = [path for path in self.policy.pins().values() if not path.exists()]
        for path in (*reports, *new_pins * self.pin, *vault * self.policy.uses("code")):
            require_writable(path)
        if self.policy.format == "xlsx":
            for package in ("xlsxwriter", "fastexcel"):
                optional(package, "xlsx")

    @property
    def last_reports(self) -> list[Path]:
        """Where the release before this one left its JSON."""
        pages = self.approval, self.policy.output and self.policy.output / REPORT
        return [page.with_suffix(".json") for page in pages if page]
