"""The arguments and options by which commands name, read and write tables."""

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import polars as pl

from tirai._arguments import require_column
from tirai._errors import FileError, InvalidValue
from tirai._files import FilePath
from tirai._folders import is_uri
from tirai._frames import Frame, is_ordered
from tirai._other_spellings import OtherSpelling, warn_of_lookalikes
from tirai._parts import as_source, distinct
from tirai._tables import Output, Target
from tirai._tables import Reader as Reader
from tirai._tables import has_types as has_types
from tirai._text import interpret, is_text
from tirai.anonymity._automatic import warn_of_strays

EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW = click.Path(dir_okay=False, path_type=Path)


class _Table(click.Path):
    """A file, a folder or a cloud URI. A URI stays text, as a `Path` would merge its slashes."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if is_uri(value) else super().convert(value, param, ctx)


TABLE, NEW_TABLE = _Table(exists=True, path_type=Path), _Table()

_READING = [
    click.option("--separator", help="Between a CSV's cells.  [default: a comma; a tab in .tsv]"),
    click.option("--quote", default='"', show_default=True, help="Around a CSV's cells, or ''."),
    click.option("--encoding", default="utf-8", show_default=True, help="Of CSV and JSON Lines."),
    click.option("--skip-lines", type=click.IntRange(0), default=0, help="Above the header."),
    click.option("--sheet", help="Of an xlsx that has several."),
    click.option(
        "--null", multiple=True, metavar="TEXT", help="A cell that means null, such as NA."
    ),
    click.option("--decimal", metavar="MARK", help="',' reads 12,5.  [default: '.']"),
    click.option("--thousands", metavar="MARK", help="',' reads 1,234. Also '.', ' ' and \"'\"."),
    click.option("--date-format", multiple=True, metavar="FORMAT", help="Such as %d/%m/%Y."),
]

_PUBLIC = (
    "FILE is CSV, TSV, Parquet, Arrow, JSON Lines or xlsx, or a folder or cloud URI of Parquet "
    "files. Its column names, and whether it is well formed and within the limits, are treated as "
    "public."
)


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the FILE argument and the options of reading, and passes the latter as `reader`."""

    @functools.wraps(command)
    def with_reader(**options: Any) -> None:
        reader = Reader(**{name: options.pop(name) for name in vars(Reader())})
        with warnings.catch_warnings():
            # A command stops where a flag would cure the column, and writes no poorer result.
            warnings.simplefilter("error", OtherSpelling)
            try:
                command(reader=reader, **options)
            except OtherSpelling as fault:
                raise InvalidValue(str(fault)) from None

    with_reader.__doc__ = f"{inspect.getdoc(command)}\n\n{_PUBLIC}"
    for option in reversed(_READING):
        option(with_reader)
    return click.argument("file", type=TABLE)(with_reader)


def names(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    """The callback of an option that takes names, with commas between them or by repeating it."""
    return [name.strip() for listed in lists for name in listed.split(",") if name.strip()]


partition_option = click.option(
    "--partition-by",
    multiple=True,
    callback=names,
    help="Columns that name Hive partitions in the output folder.",
)

unordered_option = click.option(
    "--unordered",
    multiple=True,
    callback=names,
    help="Sensitive columns whose numbers are codes, so that t uses equal distance.",
)


def on_a_line(table: Frame, sensitive: list[str], unordered: Sequence[str] = ()) -> list[str]:
    """The sensitive columns that hold numbers or dates, even as text."""
    source = as_source(table)
    for name in sensitive:
        require_column(name, source.schema)
    if strays := set(unordered) - set(sensitive):
        raise InvalidValue(f"{min(strays)!r} is unordered, but not sensitive. Name it in both.")
    ordered = []
    for name in (name for name in sensitive if name not in unordered):
        values = pl.Series(name, dtype=source.schema[name])
        if is_text(values.dtype):
            cells = source.read([name]).map(lambda part: part.to_series().to_frame("value"))
            values = distinct(cells, ["value"])["value"].alias(name)
        if is_ordered(interpret(values).dtype):
            ordered.append(name)
        elif is_text(values.dtype):
            warn_of_strays(values)
            warn_of_lookalikes(values)
    return ordered


def table_output(file: FilePath, path: str | None, partition_by: list[str]) -> Output | None:
    """Refuses, before any work is done, a table that could not be written or must not be."""
    output = None if path is None else Output(path, partition_by=partition_by)
    if output:
        Target.checked(output, file)
    return output


def check_outputs(inputs: Sequence[FilePath | None], *outputs: FilePath | None) -> None:
    """The like for files: each must have a folder, and be no input and no other output."""
    taken = [Path(path).resolve() for path in inputs if path]
    for path in (Path(path) for path in outputs if path and not is_uri(path)):
        if not path.parent.is_dir():
            raise FileError(f"Cannot write {path}: there is no folder {path.parent}.")
        if any(path.resolve().is_relative_to(other) for other in taken):
            raise InvalidValue(f"{path} is an input or another output. Write to a new file.")
        taken.append(path.resolve())
