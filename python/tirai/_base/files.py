"""Files that are written whole or not at all, and tirai's versioned JSON documents."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


def write_document(
    path: FilePath, kind: str, version: int, content: dict[str, Any], *, private: bool = False
) -> None:
    with replacing(path, private=private) as draft:
        draft.write_text(json.dumps({"format": f"tirai {kind}", "version": version} | content))


def read_document(
    path: FilePath, kind: str, version: int, parse: Callable[[Any], Parsed]
) -> Parsed:
    text = read_text(path)
    try:
        document = json.loads(text)
        if document["format"] != f"tirai {kind}":
            raise ValueError("its format differs")
        if document["version"] == version:
            return parse(document)
    except (*_DAMAGE, TiraiError, *POLARS_ERRORS) as error:
        raise InvalidValue(
            f"{path} is not a tirai {kind}, or it is damaged. Save it again."
        ) from error
    raise InvalidValue(
        f"{path} has format version {document['version']}, and this tirai reads {version}. "
        "Upgrade tirai."
    )
