"""The file of each released table: written, read back as it is, and tied to the reports."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl
from polars.io.plugins import register_io_source

from tirai._base.atomic import sync
from tirai._base.files import sha256
from tirai._base.optional import optional
from tirai._base.progress import progress
from tirai._engine import sizes
from tirai._io.databases.address import is_database
from tirai._io.databases.draft import Draft
from tirai._io.databases.target import declared_columns
from tirai._io.exact_types import with_exact_types
from tirai._io.formats.registry import has_types, write_draft
from tirai._io.opening import open_table
from tirai._io.source import Source
from tirai.release._policy.model import Policy
from tirai.release._steps.products import DpOutput, Microdata, OutputTable
from tirai.release._steps.snapshot import address_in


class File(NamedTuple):
    name: str
    # It ties a signed report to these bytes.
    sha256: str
    # For each column of a CSV, the cells that a spreadsheet would have run.
    escaped: dict[str, int]


def file_name(policy: Policy, product: OutputTable) -> str:
    source = product.rows.table.file
    usual = "parquet" if source is None or is_database(source) or has_types(source) else "csv"
    return f"{product.name}.{policy.format or usual}"


@progress("Writing a table")
def write(policy: Policy, product: OutputTable, path: Path) -> dict[str, int]:
    """Gives the escaped cells of each column."""
    generalized = product.generalized if isinstance(product, Microdata) else None
    parts, schema = product.parts, product.schema
    if isinstance(product, Microdata) and product.rows.from_text and has_types(path):
        parts, schema = with_exact_types(parts, schema)
    return write_draft(
        *(parts, path, path.name, schema),
        labels=generalized.banded if generalized else (),
        escape_formulas=policy.escape_formulas,
        public_levels=isinstance(product, DpOutput),
    )


@progress("Writing a table")
def add_table(policy: Policy, product: OutputTable, target: Draft) -> None:
    """A column from a database gets back such a type as UUID, which Polars holds as text."""
    parts, schema = product.parts, product.schema
    if isinstance(product, Microdata) and product.rows.from_text:
        parts, schema = with_exact_types(parts, schema)
    is_real = isinstance(product, Microdata) and not product.rows.from_text
    read = address_in(policy, product.rows.table, product.rows.name) if is_real else None
    target.add(product.name, schema, parts, declared_columns([read] if read else []))


def as_written(product: OutputTable, path: Path) -> Source:
    """Not by the reader of inputs, which tidies cells and so could merge classes."""
    if has_types(path):
        # Text that got an exact type is checked as that text.
        file, given = open_table(path), product.schema
        typed = [at for at, n in enumerate(file.schema) if given[n] == pl.String != file.schema[n]]
        return file.with_columns([pl.nth(typed).cast(pl.String)]) if typed else file
    if path.suffix == ".csv":
        return open_table(_scan_csv(path, list(product.schema)))
    book = optional("fastexcel", "xlsx").read_excel(path)
    cells = pl.DataFrame(book.load_sheet(0, header_row=None, dtypes="string"))[1:]
    cells.columns = list(product.schema)
    # A sheet does not record the empty rows at its end.
    return open_table(cells.vstack(cells.clear(max(product.height - cells.height, 0))))


def _scan_csv(path: Path, names: list[str]) -> pl.LazyFrame:
    """Polars' own scan maps the file into memory, where all of it would stay."""
    schema = dict.fromkeys(names, pl.String())

    def batches(columns: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
        with path.open("rb") as file:
            header = _whole_rows(file, 0)
            while rows := _whole_rows(file, sizes.PART // 16):
                batch = pl.scan_csv(header + rows, infer_schema=False, new_columns=names)
                yield batch.select(pl.nth([*map(names.index, columns or names)])).collect()

    return register_io_source(batches, schema=schema)


def _whole_rows(file: BinaryIO, least: int) -> bytes:
    """Every quote that is written is one of a pair, so a row ends only after an even number."""
    pieces = [file.read(least) + file.readline()]
    is_open = pieces[0].count(b'"') % 2
    while is_open and (line := file.readline()):
        pieces.append(line)
        is_open ^= line.count(b'"') % 2
    return b"".join(pieces)


def digest(path: Path) -> str:
    """Also syncs the file, while the gate reads it, so that the commit need not wait for that."""
    sync(path)
    return sha256(path)
