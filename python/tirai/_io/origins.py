"""The files behind a frame, which no output may replace or join."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath
from tirai._io import plans
from tirai._io.databases.address import address_of, is_database
from tirai._io.folders import is_uri
from tirai._io.frames import is_dask, is_relation, is_stream
from tirai._io.source import Source
from tirai._io.streams import is_reader

_PATTERN = re.compile(r"[*?[]")
# Text in a query or among a function's arguments is taken for a file only if it has an ending.
_FILE = re.compile(r"[^\0\n]{0,4096}[^/.]\.\w{2,8}\*?")
_SQL_NAME = re.compile(r"""'((?:[^']|'')*)'|"((?:[^"]|"")*)"|(\w+\.\w+)""")
_VIEWS = "count(*), (select list([view_name, sql]) from duckdb_views() where not internal)"


def files_behind(frame: object) -> list[str]:
    """The files, folders, patterns and URIs that `frame` reads, as far as they can be known.

    No row is read. A table in memory has none. A stream does not say where it comes from, so the
    files that this process has open for reading stand for it.
    """
    names = (name.removeprefix("file://") for name in _names(frame))
    return list(dict.fromkeys(each for name in names for each in (name, *_matches(name))))


def require_apart(outputs: Iterable[FilePath | None], inputs: Iterable[object]) -> None:
    """Refuses an output that would replace or join an input, or an earlier one of `outputs`.

    An input is a path or any frame. `None` is passed over in both.
    """
    taken = [file for each in inputs for file in files_behind(each)]
    for path in filter(None, outputs):
        if overlaps(path, taken):
            raise InvalidValue(
                f"{path} is an input or another output, or lies in the folder of an input. "
                "Write elsewhere."
            )
        taken.append(os.fspath(path))


def overlaps(output: FilePath, inputs: Iterable[FilePath]) -> bool:
    """Whether `output` is one of the inputs, by any link, or would be read as a part of one."""
    name, others = os.fspath(output), [os.fspath(each) for each in inputs]
    if is_uri(name):
        return any(_is_part(name, each) for each in filter(is_uri, others))
    # Both where the name stands and where it leads, if it is a link.
    place = Path(name).absolute()
    places = {os.path.realpath(place), str(Path(os.path.realpath(place.parent), place.name))}
    entries = (each for other in others if not is_uri(other) for each in (other, *_links_in(other)))
    return any(
        _same(name, entry) or any(_is_part(p, os.path.realpath(entry)) for p in places)
        for entry in entries
    )


def _names(frame: Any) -> Iterator[str]:
    if isinstance(frame, Source):
        yield from _names(frame.origin.given)
    elif is_database(frame):
        yield str((address := address_of(frame)).path or address)
    elif isinstance(frame, str | os.PathLike):
        yield os.fspath(frame)
    elif isinstance(frame, pl.LazyFrame):
        yield from _of_plan(frame)
    elif is_dask(frame):
        for step in frame.expr.walk():
            if type(step).__name__.startswith("ReadParquet"):
                paths = step.operand("path")
                yield from map(os.fspath, paths if isinstance(paths, list | tuple) else [paths])
            elif not step.dependencies():
                yield from _mentioned(step.operands)
    elif is_relation(frame):
        yield from _of_relation(frame)
    elif is_stream(frame):
        yield from _open_files()
    elif type(frame).__module__.startswith("pyarrow"):
        yield from getattr(frame, "files", ())
        for child in getattr(frame, "children", ()):
            yield from _names(child)


def _of_plan(plan: pl.LazyFrame) -> Iterator[str]:
    steps = plans.steps(plan)
    if scans := re.findall(r"SCAN \[(.+?)(, \.\.\. \d+ other sources?)?\]$", steps, re.MULTILINE):
        yield from plans.scanned_files(plan)
        given = plans.scanned_names(plan)
        yield from given or ()
        for first, more in scans if given is None else ():
            yield first
            if more and f"Ipc SCAN [{first}" in steps:
                # The others are not known, so all files like the first stand for them.
                like = f"{glob.escape(os.path.dirname(first) or '.')}/*{Path(first).suffix}"  # noqa: PTH120
                yield from _matches(like)
        if "SCAN [open-file" in steps:
            yield from _open_files()
    for held in (cell.cell_contents for cell in plans.held_by_python(plan)):
        yield from _open_files() if is_reader(held) else _mentioned(held)


def _mentioned(held: Any, depth: int = 8) -> Iterator[str]:
    """The files among the arguments of a function that reads, such as a task of Dask."""
    inside: Iterable[object] = ()
    if isinstance(held, str | os.PathLike):
        name = os.fspath(held)
        if isinstance(name, str) and _FILE.fullmatch(name) and _exists(name):
            yield name
    elif isinstance(held, Mapping):
        inside = held.values()
    elif isinstance(held, list | tuple):
        inside = held
    elif isinstance(held, FunctionType | partial):
        inside = (cell.cell_contents for cell in plans.captured(held))
    elif type(held).__module__.startswith(("dask.", "fsspec.")) and not is_dask(held):
        # A Delayed makes up any attribute, so it is asked only for its graph.
        keys = ["dask"] if hasattr(type(held), "dask") else ["path", "args", "kwargs", "value"]
        inside = (getattr(held, key, None) for key in keys)
    elif not is_stream(held) or is_relation(held):
        yield from _names(held)
    # A longer list holds rows, and not the names of files.
    for each in itertools.islice(inside, 100_000 if depth else 0):
        yield from _mentioned(each, depth - 1)


def _of_relation(relation: Any) -> Iterator[str]:
    """Those that its query names, or a view that the query uses."""
    queries: list[str] = []
    with suppress(Exception):  # DuckDB cannot spell every relation, and its errors are its own.
        queries.append(relation.sql_query())
        views = dict(relation.limit(0).aggregate(_VIEWS).fetchall()[0][1] or ())
        for query in queries:
            used = [v for v in views if re.search(rf"(?i)(?<!\w){re.escape(v)}(?!\w)", query)]
            queries += map(views.pop, used)
    for query in queries:
        for text, quoted, bare in _SQL_NAME.findall(query):
            name = text.replace("''", "'") or quoted.replace('""', '"') or bare
            if (_FILE.fullmatch(name) or name.endswith("/*")) and _exists(name):
                yield name
        # It also reads a folder, or a file without an ending.
        yield from re.findall(r"(?i)(?:read_\w+|parquet_scan)\(\[?'([^']+)'", query)


def _open_files() -> Iterator[str]:
    """Linux lists them, each with the mode in which it is open."""
    for link in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if link.is_file() and not link.lstat().st_mode & 0o200:
                yield str(link.readlink())


def _exists(name: str) -> bool:
    return is_uri(name) or os.path.exists(name) or any(_matches(name))  # noqa: PTH110


def _matches(name: str) -> Iterator[str]:
    """Polars, Dask and DuckDB all expand `~` and patterns."""
    if not is_uri(name) and (name.startswith("~") or _PATTERN.search(name)):
        yield from glob.iglob(os.path.expanduser(name), recursive=True)  # noqa: PTH111, PTH207


def _links_in(folder: str) -> Iterator[str]:
    """What a folder holds that also has a name outside it."""
    for root, folders, files in os.walk(folder):
        for path in (Path(root, name) for name in (*folders, *files)):
            with suppress(OSError):
                if path.is_symlink() or (path.is_file() and path.stat().st_nlink > 1):
                    yield str(path)


def _is_part(path: str, other: str) -> bool:
    """Whether it is `other`, lies in it, or fits its pattern, where one star stays in a folder."""
    if f"{path}/".replace(os.sep, "/").startswith(other.replace(os.sep, "/").rstrip("/") + "/"):
        return True
    as_deep = "**" in other or path.count("/") == other.count("/")
    return as_deep and fnmatchcase(path, other.replace("**/", "*"))


def _same(path: str, other: str) -> bool:
    """By a hard link, a second mount or a disk that ignores case. Some mounts have no inodes."""
    with suppress(OSError, ValueError):
        return Path(path).samefile(other) and Path(path).stat().st_ino != 0
    return False
