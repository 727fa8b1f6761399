"""The folder of the temporary files, and the room in it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from tirai._base.errors import FileError

_HINT = "Free some space there, or set TMPDIR to a folder on a larger disk."


def require_room(size: int) -> None:
    """Raises unless the folder can take that many bytes more."""
    if shutil.disk_usage(folder := temporary_folder()).free < size:
        raise FileError(
            f"This needs up to {size / 1e9:.1f} GB more for temporary files in {folder}. {_HINT}"
        )


def temporary_folder() -> str:
    """`tempfile` would pass over a TMPDIR that it cannot use, and put raw rows on another disk."""
    if (chosen := os.environ.get("TMPDIR")) and not os.access(f"{chosen}/.", os.W_OK):
        raise FileError(f"TMPDIR is {chosen}, which is not a folder that you can write. Make it.")
    return tempfile.gettempdir()


@contextmanager
def using_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"Cannot use a temporary file in {tempfile.gettempdir()}: {error.strerror}. {_HINT}"
        ) from None
