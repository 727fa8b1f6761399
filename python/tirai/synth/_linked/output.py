"""Where the tables of a copy are written: all in one new folder, or all in one database."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from tirai._base.atomic import committing
from tirai._base.errors import InvalidValue
from tirai._base.progress import tracked
from tirai._engine.table import PartitionedTable
from tirai._io.databases.address import address_of, is_database
from tirai._io.databases.target import check_table, check_target, writing
from tirai._io.folders import is_uri
from tirai._io.formats.registry import require_storable, write_draft
from tirai._io.frames import Frame
from tirai._io.options import Input
from tirai._io.output import Output, Where, open_sink
from tirai._io.sink import Sink


@dataclass(frozen=True)
class Destination:
    """`files` has the name of each table's file, unless `sink` is a database."""

    sink: Sink
    files: dict[str, str]

    def write(self, tables: Mapping[str, PartitionedTable]) -> dict[str, Frame]:
        """All tables appear, or none. Gives what reads them."""
        path, dtypes = self.sink.path, {n: rows.with_schema()[1] for n, rows in tables.items()}
        if not self.files:
            with writing(path, [], alone=True) as target:
                for name in tracked("Writing the tables", tables):
                    target.add(name, dtypes[name], tables[name])
            return {name: Input(replace(address_of(path), table=name).url) for name in tables}
        with committing() as drafts:
            folder = drafts.folder(path, self._require_free)
            for name in tracked("Writing the tables", tables):
                escaped = write_draft(
                    tables[name],
                    folder / self.files[name],
                    Path(path, self.files[name]),
                    dtypes[name],
                    escape_formulas=self.sink.escape_formulas,
                    public_levels=True,
                )
                self.sink.escaped.update({f"{name}.{c}": count for c, count in escaped.items()})
        files = {name: Path(path, file) for name, file in self.files.items()}
        return {
            n: pl.scan_parquet(f, glob=False) if f.suffix == ".parquet" else f
            for n, f in files.items()
        }

    def _require_free(self, _: Path) -> None:
        open_sink(self.sink.path + os.sep)


def open_destination(
    output: Where,
    dtypes: Mapping[str, pl.Schema],
    inputs: Mapping[str, Frame] | None = None,
    endings: Mapping[str, str] | None = None,
) -> Destination:
    """Refuses what could not be written. A file is Parquet, unless it has one of the `endings`."""
    sources = list((inputs or {}).values())
    if is_database(path := output.path if isinstance(output, Output) else output):
        check_target(os.fspath(path), sources)
        for name, each in dtypes.items():
            check_table(path, name, each)
        return Destination(Sink(os.fspath(path), False, [], None), {})
    sink = open_sink(output, *sources)
    if not sink.is_folder or sink.partition_by or is_uri(sink.path):
        raise InvalidValue(
            "Linked tables are written to a new folder on this machine, without partitions, or to "
            "a database. Give a path without an ending, such as copy/."
        )
    files = {name: name + (endings or {}).get(name, ".parquet") for name in dtypes}
    for name, file in files.items():
        if (
            Path(file).name != file
            or "\0" in file
            or sum(f.casefold() == file.casefold() for f in files.values()) > 1
        ):
            raise InvalidValue(f"The table {name!r} cannot name a file of its own. Rename it.")
        require_storable(Path(sink.path, file), Path(file).suffix, dtypes[name], 0)
    return Destination(sink, files)
