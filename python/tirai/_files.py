"""Files that are written whole or not at all, and tirai's versioned JSON documents."""

import json
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from tirai._errors import FileError, InvalidValue, TiraiError

FilePath = str | os.PathLike[str]
Parsed = TypeVar("Parsed")


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` only if the block succeeds."""
    target = Path(path)
    draft = target.parent / f".tirai-{secrets.token_hex(8)}{target.suffix}"
    try:
        draft.touch()
        yield draft
        draft.replace(target)
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def replacing_folder(folder: Path, require_replaceable: Callable[[Path], None]) -> Iterator[Path]:
    """Gives a folder to fill, which takes the place of `folder` only if the block succeeds.

    Until then only its owner can enter it. A reader finds the old folder, the new one or, for an
    instant, none: never a mixture.
    """
    target = folder.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".tirai-", dir=target.parent) as hidden:
            draft, earlier = Path(hidden, "new"), Path(hidden, "old")
            draft.mkdir()
            try:
                yield draft
            except BaseException:
                # A worker that is still at it must not add a file while the rest is removed.
                draft.rename(Path(hidden, "failed"))
                raise
            require_replaceable(target)
            try:
                if target.exists():
                    target.rename(earlier)
                draft.rename(target)
            finally:
                if earlier.exists() and not target.exists():
                    earlier.rename(target)
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"Cannot write {folder}: {error.strerror or error}.") from error


def read_text(path: FilePath) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidValue(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error


def write_document(path: FilePath, kind: str, version: int, content: dict[str, Any]) -> None:
    with replacing(path) as draft:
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
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        TiraiError,
        pl.exceptions.PolarsError,
    ) as error:
        raise InvalidValue(
            f"{path} is not a tirai {kind}, or it is damaged. Save it again."
        ) from error
    raise InvalidValue(
        f"{path} has format version {document['version']}, and this tirai reads {version}. "
        "Upgrade tirai."
    )
