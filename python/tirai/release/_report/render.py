"""A report: its content, and that content as one HTML page that needs no other file."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tirai._base.atomic import Drafts, FilePath, committing
from tirai._base.errors import InvalidValue
from tirai._base.files import require_outside_release

if TYPE_CHECKING:
    from jinja2 import Template

# Why a column that the policy lists is not in the release.
BY_SAFE_HARBOR = "removed by Safe Harbor's rules"


@dataclass(frozen=True)
class Report:
    """A report of a release, as data and as a page.

    The recipient's holds no cell of any table. The approver's names the groups that suppression hit
    hardest, by values that at least k released people hold.

    Attributes:
        data: The content of the report's JSON file.
    """

    data: dict[str, Any] = field(repr=False)

    def html(self) -> str:
        """A page with no script and no link. Whatever a user wrote is escaped."""
        return pages()["approver" if self._for_approver else "recipient"].render(self.data)

    def save(self, path: FilePath) -> None:
        """Writes the page to `path`, which ends in .html, and its twin beside it as .json.

        A new approver's report can be read only by its owner.

        Args:
            path: The page's file.

        Raises:
            InvalidValue: It has another ending, or an approver's report would lie in a released
                folder.
        """
        with committing() as drafts:
            draft_report(self, Path(path), drafts)

    @property
    def _for_approver(self) -> bool:
        return bool(self.data["format"] == "tirai approver report")


@cache
def pages() -> dict[str, "Template"]:
    """The compiled templates, by their names."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("tirai.release._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format}
    templates.filters["amount"] = "{:g}".format
    names = ("approver", "recipient", "parts")
    return {name: templates.get_template(f"{name}.html") for name in names}


def draft_report(report: Report, path: Path, drafts: Drafts) -> None:
    if path.suffix != ".html":
        raise InvalidValue(f"A report's file must end in .html, and {path} does not.")
    if report._for_approver:
        require_outside_release(path, "approver's report")
    texts = {".json": json.dumps(report.data, indent=2) + "\n", ".html": report.html()}
    for ending, text in texts.items():
        draft = drafts.file(path.with_suffix(ending), private=report._for_approver)
        draft.write_text(text, "utf-8")
