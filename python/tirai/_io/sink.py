"""Writes a table as one file, or as a folder of Parquet files and its manifest."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from tirai._base.atomic import committing, contents, require_writable
from tirai._base.errors import FileError, InvalidValue
from tirai._base.files import FilePath, replacing
from tirai._base.progress import progress
from tirai._base.redaction import redact_errors
from tirai._columns.text import is_text
from tirai._engine.create import from_frame
from tirai._engine.shuffle import shuffled
from tirai._engine.table import PartitionedTable
from tirai._io.exact_types import with_exact_types
from tirai._io.folders import PARQUET_ENDINGS, hive_keys, is_uri, parquet_objects
from tirai._io.formats import parquet_writing, xlsx
from tirai._io.formats.csv_writing import separator_of
from tirai._io.formats.registry import has_types, is_csv, require_storable, trim_levels, write_draft
from tirai._io.layout import Written, manifest_of, manifest_path, partitions, require_keys
from tirai._io.opening import collect, open_table
from tirai._io.options import Input
from tirai._io.source import Source

_LONGEST_FILE_NAME = 255


@dataclass(frozen=True, repr=False)
class Sink:
    """An output that has been checked as far as it can be before any work is done."""

    path: str
    is_folder: bool
    partition_by: list[str]
    options: dict[str, Any] | None
    escape_formulas: bool = True
    # That of the `Output`, which `write` fills.
    escaped: dict[str, int] = field(default_factory=dict)
    # Whether the rows come from a file without types, and so get exact ones. It is not for DP.
    from_text: bool = False

    @property
    def paths(self) -> list[str]:
        """All that it writes: the file, or the folder and its manifest."""
        return [self.path, manifest_path(self.path)] if self.is_folder else [self.path]

    @property
    def most_rows(self) -> int | None:
        """How many rows it can hold, if there is a limit."""
        return xlsx.MOST_ROWS if self._ending == ".xlsx" else None

    def require_values(self, values: pl.Series) -> None:
        """Refuses values of a column that could not be written, such as declared categories."""
        if self._ending == ".xlsx":
            xlsx.storable(values)
        elif values.name in self.partition_by:
            for folder, _ in partitions(values.to_frame(), [values.name]):
                if len(folder.encode()) - 1 > _LONGEST_FILE_NAME and not is_uri(self.path):
                    raise InvalidValue(
                        f"A category of {values.name!r} is too long to name a folder. Shorten it, "
                        "or partition by another column."
                    )

    def require_fit(
        self, schema: pl.Schema, relabelled: Collection[str] = (), rows: int = 0
    ) -> None:
        """Refuses a table of at least `rows` rows that this output cannot hold.

        The types of the columns that may yet be `relabelled` are not checked.
        """
        types = pl.Schema({n: pl.String() if n in relabelled else schema[n] for n in schema})
        require_keys(self.partition_by, types)
        require_storable(self.path, self._ending, types, rows)
        if self.partition_by and (both := set(self._keys_above) & set(schema)):
            raise InvalidValue(
                f"A folder in {self.path} would be read as the column {min(both)!r}. "
                "Write elsewhere."
            )
        if len(self.partition_by) == len(schema):
            raise InvalidValue("partition_by would leave no column in the files. Name fewer.")

    @progress("Writing the table")
    def write(
        self,
        parts: PartitionedTable,
        schema: pl.Schema,
        check: Callable[[Source], object] | None = None,
        *,
        shuffle: bool = False,
        kept: str | None = None,
        labels: Collection[str] = (),
        public_levels: bool = False,
    ) -> pl.LazyFrame:
        """All of the table appears, or none, as when `check` raises. Gives a frame that reads it.

        `parts` may have narrower types than `schema`. With `shuffle`, the rows are written in a
        random order, and `kept` is as for `shuffled`. `write_draft` explains the rest.
        """
        parts = shuffled(parts, kept) if shuffle or kept else parts
        self.require_fit(schema, rows=parts.known_height() or 0)
        if not public_levels and self._has_types:
            parts, schema = trim_levels(parts, schema)
            if self.from_text:
                parts, schema = with_exact_types(parts, schema, self.partition_by)
        stored = parts.persist_without_disk() if check else None
        # Parquet on this machine is checked from its own bytes, if that spares a spill.
        is_plain = self._ending in PARQUET_ENDINGS and not (is_uri(self.path) or self.partition_by)
        later = stored is None and is_plain
        if check and not later:
            parts = stored or (parts if shuffle else parts.persist())
            check(Source.of(parts, parts.with_schema()[1]))
        with self._writing(parts, schema, labels) as (draft, files):
            if check and later:
                check(open_table(draft))
        return self._scan(schema, files)

    @contextmanager
    def _writing(
        self, parts: PartitionedTable, schema: pl.Schema, labels: Collection[str]
    ) -> Iterator[tuple[FilePath, Written]]:
        if is_uri(self.path):
            yield self.path, self._upload(parts, schema)
        elif self.is_folder:
            with committing() as drafts:
                # The folder appears first. A mounted one may have no room for a manifest beside it.
                beside = manifest_path(self.path)
                manifest = drafts.file(beside) if self._has_manifest else None
                draft = drafts.folder(self.path, lambda _: self.require_free())
                files = self._write_parts(parts, schema, str(draft))
                if manifest:
                    manifest.write_text(manifest_of(files, self.partition_by) + "\n", "utf-8")
                yield draft, files
        else:
            with replacing(self.path) as draft:
                escaped = write_draft(
                    parts,
                    draft,
                    self.path,
                    schema,
                    labels=labels,
                    escape_formulas=self.escape_formulas,
                    public_levels=True,
                )
                yield draft, []
            self.escaped.clear()
            self.escaped.update(escaped)

    def _upload(self, parts: PartitionedTable, schema: pl.Schema) -> Written:
        """An object appears whole or not at all. A folder is whole once it has its manifest."""
        if not self.is_folder:
            with self._in_the_cloud():
                parquet_writing.write(parts, self.path, schema, self.options)
            return []
        files = self._write_parts(parts, schema, self.path)
        with self._in_the_cloud():
            pl.DataFrame({"text": [manifest_of(files, self.partition_by)]}).write_csv(
                manifest_path(self.path),
                include_header=False,
                quote_style="never",
                storage_options=self.options,
            )
        return files

    def _write_parts(self, parts: PartitionedTable, schema: pl.Schema, folder: str) -> Written:
        return parts.map_numbered(partial(self._write_part, folder, schema)).collect().rows()

    def _write_part(
        self, folder: str, schema: pl.Schema, number: int, part: pl.DataFrame
    ) -> pl.DataFrame:
        """A second try writes the same files again."""
        files: Written = []
        for place, rows in partitions(part, self.partition_by):
            if not rows.height and (number or self.partition_by):
                continue
            files.append((name := f"{place}part-{number:06}.parquet", rows.height))
            table = from_frame(rows)
            if is_uri(folder):
                with self._in_the_cloud():
                    parquet_writing.write(table, f"{folder}/{name}", schema, self.options)
            elif Path(folder).is_dir():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                write_draft(table, Path(folder, name), self.path, schema, public_levels=True)
            else:
                raise FileError(
                    f"A worker cannot see {self.path}. Write to storage that all share."
                )
        return pl.DataFrame(files, {"path": pl.String, "rows": pl.Int64}, orient="row")

    @property
    def _has_types(self) -> bool:
        return self.is_folder or has_types(self.path)

    @property
    def _has_manifest(self) -> bool:
        return self.is_folder and (is_uri(self.path) or os.access(Path(self.path).parent, os.W_OK))

    @property
    def _ending(self) -> str:
        """That of its files."""
        return ".parquet" if self.is_folder else Path(self.path).suffix.lower()

    @property
    def _keys_above(self) -> dict[str, pl.DataType]:
        return {key: pl.String() for key, _ in hive_keys(f"{self.path}/file")}

    def _scan(self, schema: pl.Schema, files: Written) -> pl.LazyFrame:
        if self._ending not in PARQUET_ENDINGS:
            return _scan_file(self.path, schema)
        if self.is_folder and not files:
            return pl.LazyFrame(schema=schema)
        # Polars takes an empty key for null unless it is read as a String.
        coded = [name for name in self.partition_by if is_text(schema[name])]
        keys = {name: pl.String() if name in coded else schema[name] for name in self.partition_by}
        table = pl.scan_parquet(
            [f"{self.path}/{name}" for name, _ in files] or self.path,
            glob=False,
            hive_partitioning=bool(keys),
            hive_schema=self._keys_above | keys if keys else None,
            storage_options=self.options,
        )
        if not keys:
            return table
        return table.select(pl.selectors.by_name(schema)).with_columns(
            pl.selectors.by_name(name).cast(schema[name]) for name in coded
        )

    def require_free(self) -> None:
        """A folder is never added to or replaced: old files would pass for part of the table."""
        taken = False
        if not is_uri(self.path):
            place = Path(self.path)
            if not (taken := self.is_folder and os.path.isfile(place)):  # noqa: PTH113
                require_writable(place, folder=self.is_folder)
                taken = self.is_folder and place.exists() and bool(contents(place))
            if self._has_manifest:
                require_writable(manifest_path(self.path))
        elif self.is_folder:
            with self._in_the_cloud():
                found = parquet_objects(f"{self.path}/**/*.parquet", self.options)
                taken = not found.head(1).collect().is_empty()
        if taken:
            raise InvalidValue(
                f"{self.path} is not an empty folder. Remove it, or write elsewhere."
            )

    def _in_the_cloud(self) -> AbstractContextManager[None]:
        return redact_errors(
            f"Cannot write {self.path} ({{kind}}). Check the address and the credentials. Files "
            "there without a manifest are not a whole table: remove them.",
            FileError,
            also=(OSError,),
        )


def _scan_file(path: str, schema: pl.Schema) -> pl.LazyFrame:
    """A file that was just written, in any format but Parquet."""
    types = schema if has_types(path) else dict.fromkeys(schema, pl.String())
    if not is_csv(path):
        read = partial(collect, Input(path, header=True))
        return pl.defer(read, schema=types, validate_schema=False)
    # The reader of inputs would tidy the cells.
    mark = separator_of(Path(path))
    return pl.scan_csv(
        path, separator=mark, schema=types, has_header=False, skip_rows=1, glob=False
    )
