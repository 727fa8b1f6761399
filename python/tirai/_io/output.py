"""The one way out: whatever a user names as an output becomes a `Sink`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, overload

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._base.optional import optional
from tirai._base.validate import check_choice
from tirai._io.database_sink import DatabaseSink
from tirai._io.databases.address import address_of, is_database
from tirai._io.databases.target import databases_behind
from tirai._io.folders import PARQUET_ENDINGS, is_uri, refuse_local_uri
from tirai._io.formats.registry import ENDINGS
from tirai._io.origins import require_apart
from tirai._io.sink import Sink


@dataclass(frozen=True)
class Output:
    """A file, folder, cloud URI or database to write to, where a bare path does not say enough.

    Attributes:
        path: A file in any format that tirai writes, a folder, a cloud URI of Parquet, or a
            database.
        table: The table to write in a database. By default it is named like the database.
        partition_by: The columns that name Hive partitions in a folder.
        storage_options: Polars' options for a cloud URI. By default they come from the environment.
        escape_formulas: Whether, in a CSV or TSV, text that a spreadsheet would run gets a leading
            apostrophe.
        escaped: Once a table is written, the number of such cells in each column that has any.

    Examples:
        >>> people = pl.DataFrame({"age": [31, 38, 62, 67], "year": [2024, 2025] * 2})
        >>> output = tirai.Output("shared", partition_by="year")
        >>> tirai.anonymize(people, "age", k=2, output=output).frame.collect().height
        4
    """

    path: FilePath
    _: KW_ONLY
    table: str | None = None
    partition_by: str | Sequence[str] = ()
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    escape_formulas: bool = True
    escaped: dict[str, int] = field(default_factory=dict, init=False, repr=False, compare=False)


Where = FilePath | Output


@overload
def open_sink(target: None, *inputs: object) -> None: ...
@overload
def open_sink(target: Where | Sink, *inputs: object) -> Sink: ...
def open_sink(target: Where | Sink | None, *inputs: object) -> Sink | None:
    """Refuses, before any work is done, an output that could not be written or must not be.

    `inputs` are the frames and paths that it must not replace or join. `None` gives `None`.
    """
    if target is None:
        return None
    sink = target if isinstance(target, Sink) else _sink_at(target)
    if isinstance(sink, DatabaseSink):
        sink = replace(sink, inputs=(*sink.inputs, *databases_behind(inputs)))
    require_apart(sink.paths, inputs)
    if sink is not target:
        sink.require_free()
    return sink


def _sink_at(target: Where) -> Sink:
    output = target if isinstance(target, Output) else Output(target)
    if not isinstance(output.path, str | os.PathLike):
        raise InvalidType(f"output must be a path or a tirai.Output, not {type(target).__name__}.")
    by, name = output.partition_by, os.fspath(output.path)
    if is_database(name):
        address = address_of(name)
        if by:
            raise InvalidValue("A table of a database has no folders. Leave out partition_by.")
        table = address.table or output.table or address.name
        return DatabaseSink(str(address), False, [], None, address=address, table=table)
    if output.table is not None:
        raise InvalidValue(f"{name} is not a database, so leave out table.")
    refuse_local_uri(name)
    keys = list(dict.fromkeys([by] if isinstance(by, str) else by))
    ending = Path(name).suffix.lower()
    is_folder = bool(keys) or not ending or name.endswith(("/", os.sep))
    # A folder may be named like a Parquet file, as Spark's are, but not like a file of text.
    if ending in PARQUET_ENDINGS or ending not in ENDINGS:
        is_folder = is_folder or os.path.isdir(name)  # noqa: PTH112
    if not is_folder:
        check_choice("The output's ending", ending, PARQUET_ENDINGS if is_uri(name) else ENDINGS)
    if ending == ".xlsx" and not is_folder:
        optional("xlsxwriter", "xlsx")
    options = None if output.storage_options is None else dict(output.storage_options)
    path = name.rstrip("/") if is_uri(name) else str(Path(name).absolute())
    return Sink(path, is_folder, keys, options, output.escape_formulas, output.escaped)
