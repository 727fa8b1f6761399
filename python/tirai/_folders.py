"""A table named by a path: a Parquet file, a folder of them, or a cloud URI."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tirai._errors import FileError, InputChanged, TiraiError
from tirai._files import FilePath

# Spark, Hive and Dask start the names of drafts and of metadata with these.
_HIDDEN = (".", "_")
PARQUET_ENDINGS = (".parquet", ".pq")


def is_uri(path: FilePath) -> bool:
    return isinstance(path, str) and re.match(r"[a-z][a-z0-9]+://", path) is not None


def is_parquet(path: FilePath) -> bool:
    """Whether it names Parquet: as a URI, a folder, or by its ending."""
    return is_uri(path) or Path(path).is_dir() or Path(path).suffix.lower() in PARQUET_ENDINGS


@dataclass(frozen=True)
class Files:
    """The files are listed once. `stamps` has the size and time of each local one."""

    name: str
    frame: pl.LazyFrame
    stamps: dict[Path, tuple[int, int] | None]

    @classmethod
    def at(cls, path: FilePath) -> "Files":
        name = os.fspath(path)
        with _reading(name):
            if is_uri(name):
                found, frame = [], pl.scan_parquet(name, hidden_file_prefix=_HIDDEN)
            else:
                found = _listed(Path(name))
                nested = any("=" in str(file.relative_to(name).parent) for file in found)
                frame = pl.scan_parquet(found, glob=False, hive_partitioning=nested)
            stamps = {file: _stamp(file) for file in found}
            frame.collect_schema()  # Polars keeps the list that it makes for this.
        return cls(name, frame, stamps)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Fails a pass over files that have changed since they were listed."""
        self._require_unchanged()
        try:
            with _reading(self.name):
                yield
        except FileError:
            self._require_unchanged()
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        for file, stamp in self.stamps.items():
            if _stamp(file) != stamp:
                # The name of a partition is a cell.
                raise InputChanged(f"A file of {self.name}")


def _listed(path: Path) -> list[Path]:
    if not is_parquet(path):
        raise FileError(
            f"{path} is not a folder, or a .parquet file. Give any other file as a frame, such as "
            "by polars.scan_csv."
        )
    if not path.is_dir():
        return [path]

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for folder, folders, names in os.walk(path, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or not name.startswith(_HIDDEN)]
        found += [Path(folder, name) for name in names if not name.startswith(_HIDDEN)]
    if not found:
        raise FileError(f"The folder {path} holds no Parquet file.")
    return sorted(found)


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """What Polars says may quote a cell."""
    try:
        yield
    except TiraiError:
        raise
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        if is_uri(name):
            cause = "check the address and the credentials, and that it names whole Parquet files"
        elif Path(name).is_dir():
            cause = "it must hold only whole Parquet files, all with the same columns and types"
        else:
            cause = "it is missing, or is not a whole Parquet file"
        raise FileError(f"Cannot read {name}: {cause}.") from None
