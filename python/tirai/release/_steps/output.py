"""The output folder: checked before any work, filled out of sight, and put in place in one step."""

import json
from pathlib import Path

from tirai._base.atomic import contents, require_writable
from tirai._base.errors import FileError, InvalidValue
from tirai._io.origins import require_apart

REPORT = "report.html"


def check_places(folder: Path | None, files: list[Path], inputs: list[Path]) -> None:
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
