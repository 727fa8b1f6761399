"""Recognizes the folders of Delta Lake, Iceberg, Hudi and Spark's streaming sink.

Each keeps Parquet files whose rows were updated, deleted or never committed, and only its log says
which are live. Read as plain Parquet, a person would count several times, or return from erasure.
"""

import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from tirai._base.errors import FileError
from tirai._base.optional import optional
from tirai._base.redaction import redact_errors


class _Format(NamedTuple):
    name: str
    # The folder of the log, in the table's own.
    log: str
    hint: str
    # If the log's folder has an everyday name: a glob, and a pattern, of the files that prove it.
    glob: str = "*"
    proof: str = ""


_EXPORT = "Export its current rows to a plain folder"
_ICEBERG_FILE = r"(v\d+|\d{5,}(-.*)?)(\.gz)?\.metadata\.json(\.gz)?"
_STREAM = _Format("a Spark streaming", "_spark_metadata", f"{_EXPORT} with Spark")
_DELTA = _Format("a Delta Lake", "_delta_log", "Give the table's own folder, which has that log")
_FORMATS = (
    _DELTA,
    _Format("a Hudi", ".hoodie", _EXPORT),
    _Format(
        "an Iceberg",
        "metadata",
        f"{_EXPORT}, or in Python give polars.scan_iceberg of it",
        "[v0-9]*.metadata.json*",
        _ICEBERG_FILE,
    ),
    _STREAM,
)
_REQUESTS_AT_ONCE = 16


def is_delta(name: str) -> bool:
    """Whether a path or URI is the folder of a Delta Lake table."""
    if "://" not in name:
        return _has_log(Path(name, _DELTA.log), _DELTA)
    may_be = not re.search(r"(?i)^(https?|file)://|[*?[]|\.(parquet|pq)$", name)
    return may_be and _has_log_objects(name.rstrip("/"), _DELTA)


def scan_delta(name: str) -> pl.LazyFrame:
    """The rows that its log now says are current. Later versions do not change the plan."""
    delta = optional("deltalake", "delta")
    faults = (OSError, delta.exceptions.DeltaError)
    fault = f"Cannot read the Delta Lake table {name} ({{kind}}). Check that its log is whole."
    with redact_errors(fault, FileError, also=faults):
        table = delta.DeltaTable(name if "://" in name else Path(name).absolute())
        plan = pl.scan_delta(table.table_uri, version=table.version())
        plan.collect_schema()
    return plan


def require_plain_files(name: str, files: Sequence[str]) -> None:
    """Refuses local files that lie at any depth in such a table, also by way of a link."""
    # A table's own folders may be links, so a path counts as it is spelled and as it leads.
    places = {file.rpartition("/")[0] + "/" for file in files}
    spelled = {Path(os.path.normpath(place)) for place in places}
    real = {Path(place).resolve() for place in places}
    real |= {file.resolve().parent for file in map(Path, files) if file.is_symlink()}
    for folder in {each for place in real | spelled for each in (place, *place.parents)}:
        for form in _FORMATS:
            if _has_log(folder / form.log, form) and not (
                form is _STREAM and _all_committed(folder, files)
            ):
                raise _refusal(name, form)


def _has_log(log: Path, form: _Format) -> bool:
    with suppress(PermissionError):
        proofs = (re.fullmatch(form.proof, file.name) for file in log.glob(form.glob))
        return log.is_dir() and (not form.proof or any(proofs))
    return False


def _all_committed(table: Path, files: Sequence[str]) -> bool:
    """A stream only adds files, so its folder is plain unless a failed batch has left some."""
    batches = (table / _STREAM.log).glob("[0-9]*")
    log = "".join(batch.read_text("utf-8", "replace") for batch in batches)
    committed = {unquote(each) for each in re.findall(r'"path"\s*:\s*"(?:[^"]*/)?([^"/]+)"', log)}
    return committed.issuperset(map(os.path.basename, files))


def require_plain_objects(name: str, root: str, objects: Sequence[str]) -> None:
    """The same for the objects of a URI, which lie under `root`. A web server lists nothing."""
    if not objects or name.startswith(("http://", "https://")):
        return
    # Partitions are many and alike, so those of the first object stand for the others.
    folders = set(_folders_above(objects[0])) | {
        folder
        for place in {each.rpartition("/")[0] for each in objects}
        for folder in _folders_above(f"{place}/")
        if len(folder) <= len(root) or "=" not in folder.rpartition("/")[2]
    }
    places = [(folder, form) for folder in sorted(folders) for form in _FORMATS]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE, "tirai") as pool:
        found = list(pool.map(lambda place: _has_log_objects(*place), places))
    for (_, form), has_log in zip(places, found, strict=True):
        if has_log:
            raise _refusal(name, form)


def _folders_above(uri: str) -> Iterable[str]:
    """From the bucket down."""
    return (uri[:at] for at in range(uri.index("://") + len("://"), len(uri)) if uri[at] == "/")


def _has_log_objects(folder: str, form: _Format) -> bool:
    """Credentials may cover only the table's own prefix, so a refusal to list means no log."""
    lines = pl.scan_lines(f"{folder}/{form.log}/{form.glob}", include_file_paths="uri")
    with suppress(OSError, pl.exceptions.PolarsError):
        found = lines.select("uri").head(1).collect().to_series()
        return any(re.fullmatch(form.proof or ".*", uri.rpartition("/")[2]) for uri in found)
    return False


def _refusal(name: str, form: _Format) -> FileError:
    return FileError(
        f"{name} has files of {form.name} table, and only that table's {form.log} says which are "
        f"current. As plain Parquet, replaced and deleted rows would count. {form.hint}."
    )
