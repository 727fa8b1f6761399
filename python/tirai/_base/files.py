"""Files that are written whole or not at all, and tirai's versioned JSON documents."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from tirai._base.atomic import FilePath as FilePath
from tirai._base.atomic import committing
from tirai._base.errors import FileError, InvalidValue, TiraiError
from tirai._base.redaction import POLARS_ERRORS

Parsed = TypeVar("Parsed")
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@contextmanager
def replacing(path: FilePath, *, private: bool = False) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` only if the block succeeds."""
    with committing() as drafts:
        yield drafts.file(path, private=private)


def read_text(path: FilePath) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidValue(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error


def sha256(path: FilePath) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error


def require_outside_release(path: FilePath, what: str) -> None:
    """Refuses to make a secret in a folder that is handed over, which its report marks."""
    for folder in filter(_is_release, Path(path).resolve().parents):
        raise InvalidValue(
            f"{path} lies in {folder}, which is a release and is handed over. Keep the {what} "
            "in another folder."
        )


def _is_release(folder: Path) -> bool:
    with suppress(OSError, LookupError, RecursionError, TypeError, ValueError):
        if (path := folder / "report.json").is_file():
            report = json.loads(path.read_bytes())
            has_tables = any((folder / table["file"]).exists() for table in report["tables"])
            return has_tables and report["format"] == "tirai recipient report"
    return False


def write_document(
    path: FilePath, kind: str, version: int, content: dict[str, Any], *, private: bool = False
) -> None:
    with replacing(path, private=private) as draft:
        draft.write_text(json.dumps({"format": f"tirai {kind}", "version": version} | content))


def read_document(
    path: FilePath, kind: str, version: int, parse: Callable[[Any], Parsed]
) -> Parsed:
    """`parse` has to read every version from 1 to that one."""
    text = read_text(path)
    try:
        document = json.loads(text)
        if document["format"] != f"tirai {kind}":
            raise ValueError("its format differs")
        if document["version"] in range(1, version + 1):
            return parse(document)
    except (*_DAMAGE, TiraiError, *POLARS_ERRORS) as error:
        raise InvalidValue(
            f"{path} is not a tirai {kind}, or it is damaged. Save it again."
        ) from error
    raise InvalidValue(
        f"{path} has format version {document['version']}, and this tirai reads {version}. "
        "Upgrade tirai."
    )
