"""A report: its content, and that content as one HTML page that needs no other file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tirai._errors import InvalidValue
from tirai._files import FilePath, replacing


@dataclass(frozen=True)
class Report:
    """`data` is the content of the JSON twin. Neither form holds a cell of any table."""

    data: dict[str, Any] = field(repr=False)

    def html(self) -> str:
        """A page with no script and no link. Whatever a user wrote is escaped."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        templates = Environment(
            loader=PackageLoader("tirai.release"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format}
        templates.filters["amount"] = "{:g}".format
        page = "approver" if self.data["format"] == "tirai approver report" else "recipient"
        return templates.get_template(f"{page}.html").render(self.data)

    def save(self, path: FilePath) -> None:
        """Writes the page to `path`, which ends in .html, and its twin beside it as .json."""
        with saving(self, Path(path)):
            pass


@contextmanager
def saving(report: Report, path: Path) -> Iterator[None]:
    """Both files appear when the block has succeeded, the twin last."""
    if path.suffix != ".html":
        raise InvalidValue(f"A report's file must end in .html, and {path} does not.")
    with replacing(path.with_suffix(".json")) as twin, replacing(path) as page:
        page.write_text(report.html(), "utf-8")
        twin.write_text(json.dumps(report.data, indent=2) + "\n", "utf-8")
        yield
