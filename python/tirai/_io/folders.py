"""The files that a folder, a pattern or a cloud URI names, and the table of such Parquet files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from tirai._base.errors import FileError, InputChanged
from tirai._base.files import FilePath
from tirai._base.redaction import POLARS_ERRORS, redact_errors
from tirai._columns.text import parse
from tirai._io.int96 import Scan, scan_keeping_times
from tirai._io.lakehouse import require_plain_files, require_plain_objects

# Spark, Hive and Dask start the names of drafts and of metadata with these.
_HIDDEN = (".", "_")
PARQUET_ENDINGS = (".parquet", ".pq")
NULL_IN_HIVE = "__HIVE_DEFAULT_PARTITION__"
# The folder that a table starts from, and its files.
Listed = tuple[str, list[str]]
_KEY_TYPES = (pl.Int64(), pl.Float64(), pl.Date(), pl.Datetime("us"))


def is_uri(path: FilePath) -> bool:
    return isinstance(path, str) and re.match(r"[a-z][a-z0-9]+://", path) is not None


def refuse_local_uri(name: str) -> None:
    """As a URI it would escape the checks of a local path: for links, changes and overwriting."""
    if name.startswith("file://"):
        raise FileError(f"{name} is on this machine. Give its plain path, without file://.")


def is_parquet(path: FilePath) -> bool:
    """Whether it names Parquet: as a URI, a folder, or by its ending."""
    return is_uri(path) or Path(path).is_dir() or Path(path).suffix.lower() in PARQUET_ENDINGS


class Stamps:
    """The sizes and times of local files, which show whether any has changed since."""

    def __init__(self, what: str, files: Iterable[str]) -> None:
        self._what, self._stamps = what, {file: _stamp(file) for file in files}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Fails a pass over the files if one changed, which may also be why it cannot be read."""
        self._require_unchanged()
        try:
            yield
        except FileError:
            self._require_unchanged()
            raise
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if any(_stamp(file) != stamp for file, stamp in self._stamps.items()):
            raise InputChanged(self._what)


@dataclass(frozen=True)
class Files:
    """Parquet files, which are listed once. `keys` has the values of each partition key."""

    name: str
    frame: pl.LazyFrame
    stamps: Stamps
    keys: dict[str, list[str]]
    paths: list[str]

    @classmethod
    def at(cls, path: FilePath, *, private: bool = False, listed: Listed | None = None) -> "Files":
        """If `private`, no cell of a file decides on a type or an error."""
        name, (root, found) = os.fspath(path), listed or list_files(path)
        with _reading(name):
            if not found:
                raise FileError(f"{name} holds no Parquet file, and no CSV.")
            # The error names no file, since the name of a partition is a cell.
            stamps = Stamps(f"A file of {name}", () if is_uri(name) else found)
            folders = {file.removeprefix(root).rpartition("/")[0] for file in found}
            nested = any("=" in folder for folder in folders)
            if nested and any("*" in folder for folder in folders):
                raise FileError(f"Polars misreads a partition of {name} with a *. Spell that %2A.")
            scan = scan_keeping_times(name, found, private)
            keys = _key_values(found) if nested else {}
            frame = _partitioned(root, found, keys, scan) if nested else scan()
            frame.collect_schema()
        return cls(name, frame, stamps, keys, found)

    @contextmanager
    def reading(self, names: Sequence[str] = ()) -> Iterator[None]:
        """For a pass over the columns `names`. If just some of them are at fault, it names one."""
        with self.stamps.unchanged():
            try:
                with _reading(self.name):
                    yield
            except FileError:
                schema = self.frame.collect_schema().names()
                fails = cache(lambda name: _fails(self.frame.select(pl.nth(schema.index(name)))))
                faulty = next(
                    filter(fails, [name for name in names if name in schema] or schema), None
                )
                if faulty is None or all(map(fails, schema)):
                    raise
                raise FileError(
                    f"Cannot read the column {faulty!r} of {self.name}: it is damaged, or Polars "
                    "cannot decode how it is stored. Drop it, or export it again."
                ) from None


def _fails(column: pl.LazyFrame) -> bool:
    with suppress(OSError, *POLARS_ERRORS):
        column.head(1).collect()
        return False
    return True


def list_files(path: FilePath) -> Listed:
    """The files of a folder, a pattern or a URI, or the one that `path` names."""
    refuse_local_uri(name := os.fspath(path))
    with _reading(name):
        root, found = _objects(name) if is_uri(name) else _local(Path(name))
    return root, sorted(found)


def is_pattern(path: FilePath) -> bool:
    """Whether it is a local pattern, such as `2024/*.csv`, and no file has that very name."""
    return not is_uri(path) and glob.has_magic(os.fspath(path)) and not os.path.lexists(path)


def parquet_objects(pattern: str, options: dict[str, Any] | None = None) -> pl.LazyFrame:
    """For each row of the objects that match, the URI of its object. No column is read."""
    return pl.scan_parquet(
        pattern,
        schema={},
        extra_columns="ignore",
        hive_partitioning=False,
        hidden_file_prefix=_HIDDEN,
        include_file_paths="uri",
        storage_options=options,
    )


def hive_keys(file: str) -> list[tuple[str, str]]:
    """The key and value of each folder that Polars takes for a partition: any in the whole path."""
    named = (folder.split("=") for folder in Path(file).parts[:-1])
    return [(each[0], unquote(each[1])) for each in named if len(each) == 2]


def _key_values(files: list[str]) -> dict[str, list[str]]:
    """The distinct texts of each key, without null."""
    values: dict[str, set[str]] = {}
    for key, value in (pair for file in files for pair in hive_keys(file)):
        values.setdefault(key, set()).add(value)
    return {key: list(own - {NULL_IN_HIVE}) for key, own in values.items()}


def _partitioned(
    root: str, files: list[str], values: dict[str, list[str]], scan: Scan
) -> pl.LazyFrame:
    """Folders above the table's own neither add a column nor replace one."""
    plain = scan()
    declared = plain.collect_schema()
    keys = {key: _key_type(values[key], declared.get(key)) for key in dict(hive_keys(files[0]))}
    frame = scan(hive_partitioning=True, hive_schema=keys)
    above = set(keys) - {key for key, _ in hive_keys(files[0].removeprefix(root))}
    if above and set(declared) >= set(keys) - above:
        return plain
    if both := above & set(declared):
        raise FileError(
            f"A folder in {root} would be read as the column {min(both)!r}. Move the table, or "
            "give it as polars.scan_parquet of its folder."
        )
    return frame.drop(pl.selectors.by_name(above)) if above else frame


def _key_type(texts: list[str], declared: pl.DataType | None) -> pl.DataType:
    """The type that the files declare, or else one that writes each value back as it is spelled.

    Any other key stays text: 038.9 is no number, and nothing says which day 01-02-2026 is.
    """
    if declared is not None or not texts:
        return declared or pl.String()
    spelled = pl.Series(texts)
    lowered = spelled.str.to_lowercase()
    if lowered.is_in(["true", "false"]).all() and lowered.is_unique().all():
        return pl.Boolean()
    exact = (each for each in _KEY_TYPES if parse(spelled, each).cast(pl.String).equals(spelled))
    return next(exact, pl.String())


def _objects(uri: str) -> Listed:
    """The folder that a URI starts from, and its objects."""
    name, fixed = uri, re.split(r"[*?[]", uri)[0]
    if fixed == uri and not uri.lower().endswith(PARQUET_ENDINGS):
        fixed = uri = uri.rstrip("/") + "/"

    def listed(pattern: str) -> Listed:
        found = parquet_objects(pattern).unique().collect().to_series().sort().to_list()
        root = uri if found == [uri] else fixed.rpartition("/")[0]
        found = [file for file in found if not _is_hidden(file.removeprefix(root))]
        require_plain_objects(name, root, found)
        return root, found

    try:
        return listed(uri)
    except pl.exceptions.PolarsError:
        # What is no Parquet may be a table's log, which the Parquet files alone lead to.
        if uri.endswith(("/", "*")):
            with suppress(pl.exceptions.PolarsError):
                listed(uri.rstrip("*").rpartition("/")[0] + "/**/*.parquet")
        raise


def _local(path: Path) -> Listed:
    root = path.absolute().as_posix()
    if is_pattern(path):
        matched = map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207
        root = re.split(r"[*?[]", str(path))[0].rpartition(os.sep)[0] or "."
        root = Path(root).absolute().as_posix()
        named = (file.absolute().as_posix() for file in matched if file.is_file())
        # A link, or a pattern with two **, may lead to one file twice.
        once = {
            _identity(Path(name)): name for name in named if not _is_hidden(name.removeprefix(root))
        }
        require_plain_files(str(path), list(once.values()))
        return root, list(once.values())
    if not path.is_dir():
        require_plain_files(str(path), [root])
        return root, [root]

    def fail(error: OSError) -> None:
        raise error

    found, seen = [], {_identity(path)}
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not _is_hidden(f"{name}/")]
        files = [name for name in names if not _is_hidden(name)]
        for name in folders + files:
            if (real := _identity(Path(folder, name))) in seen:
                raise FileError(
                    f"A link in {path} leads to rows that it holds already, and each would count "
                    "twice. Remove the link, or start its name with _."
                )
            seen.add(real)
        found += [Path(folder, name).as_posix() for name in files]
    require_plain_files(str(path), found)
    return root, found


def _identity(path: Path) -> str | tuple[int, int]:
    """Inodes tell only hard links apart, as some mounts make them up."""
    if path.is_file() and (status := path.stat()).st_nlink > 1:
        return status.st_dev, status.st_ino
    return os.path.realpath(path)


def _is_hidden(below: str) -> bool:
    """Takes a path from the table's folder. The key of a partition may start in any way."""
    *folders, name = below.split("/")
    return any(each.startswith(_HIDDEN) for each in (name, *(f for f in folders if "=" not in f)))


def _stamp(file: str) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := Path(file).stat()).st_size, status.st_mtime_ns
    return None


def _reading(name: str) -> AbstractContextManager[None]:
    if is_uri(name):
        cause = "check the address and the credentials, and that it names whole Parquet files"
    elif Path(name).is_dir():
        cause = "it must hold only whole Parquet files, all with the same columns and types"
    else:
        cause = "it is missing, or is not a whole Parquet file"
    return redact_errors(f"Cannot read {name}: {cause}.", FileError, also=(OSError,))
