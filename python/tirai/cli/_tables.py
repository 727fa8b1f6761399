"""The arguments and options by which commands name, read and write tables."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import click

from tirai._base.errors import TiraiError
from tirai._io.databases.address import address_of, is_database
from tirai._io.folders import is_parquet, is_pattern, is_uri
from tirai._io.opening import open_table
from tirai._io.options import Options

Command = Callable[..., None]
EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW = click.Path(dir_okay=False, path_type=Path)


class _Table(click.Path):
    """A file, folder, pattern, URI or database. A URI stays text, as `Path` merges slashes."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if is_database(value):
            address_of(value)  # It refuses a password, before any message can show it.
            return value
        return value if is_uri(value) or is_pattern(value) else super().convert(value, param, ctx)


TABLE, NEW_TABLE = _Table(exists=True, path_type=Path), _Table()

_READING = [
    click.option("--separator", help="Between a CSV's cells.  [default: as in the header]"),
    click.option("--quote", default='"', show_default=True, help="Around a CSV's cells, or ''."),
    click.option("--encoding", default="utf-8", show_default=True, help="Of CSV and JSON Lines."),
    click.option("--skip-lines", type=click.IntRange(0), default=0, help="Above the header."),
    click.option(
        "--header", is_flag=True, help="The first line is one, though it looks like a row."
    ),
    click.option("--sheet", help="Of an xlsx that has several."),
    click.option("--table", metavar="NAME", help="Of a database that has several."),
    click.option("--query", metavar="SQL", help="A SELECT whose result to read from a database."),
    click.option(
        "--null", multiple=True, metavar="TEXT", help="A cell that means null, such as NA."
    ),
    click.option("--decimal", metavar="MARK", help="',' reads 12,5.  [default: '.']"),
    click.option("--thousands", metavar="MARK", help="',' reads 1,234. Also '.', ' ' and \"'\"."),
    click.option(
        "--date-format",
        multiple=True,
        metavar="FORMAT",
        help="Such as %d/%m/%Y, or excel for 45657.",
    ),
    click.option(
        "--first-year", type=int, metavar="YEAR", help="%y lies in the hundred years from this one."
    ),
]

_PUBLIC = (
    "FILE is CSV, TSV or JSON Lines (also as .gz or .zst), Parquet, Arrow, xlsx, Stata, SPSS or "
    "SAS; a folder or pattern of CSV or Parquet; a Delta Lake table; a cloud URI; or a database "
    "of SQLite, DuckDB or PostgreSQL. Its column names, and whether it is well formed and within "
    "the limits, are treated as public."
)


def reads_tables(command: Command) -> Command:
    """Adds the FILE argument and the options of reading, and passes the latter as `reader`."""

    @functools.wraps(command)
    def with_reader(**options: Any) -> None:
        reader = Options(**{name: options.pop(name) for name in vars(Options())})
        command(reader=reader, **_with_whole_names(options, reader))

    with_reader.__doc__ = f"{inspect.getdoc(command)}\n\n{_PUBLIC}"
    for option in reversed(_READING):
        option(with_reader)
    return click.argument("file", type=TABLE)(with_reader)


class _Names(list[str]):
    """The names in the values of an option, which commas separate unless a column has them."""

    def __init__(self, given: Sequence[str], columns: Collection[str] = ()) -> None:
        self.given, known = given, {name.casefold() for name in columns}
        for parts in (listed.split(",") for listed in given):
            while parts:
                runs = (",".join(parts[:end]) for end in range(min(len(parts), 16), 0, -1))
                name = next((run for run in runs if run.strip().casefold() in known), parts[0])
                self.extend(filter(None, [name.strip()]))
                del parts[: name.count(",") + 1]


def names(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    """The callback of an option that takes names, with commas between them or by repeating it."""
    return _Names(lists)


def _with_whole_names(options: dict[str, Any], reader: Options) -> dict[str, Any]:
    """Looks at the header where that is quick, or where a space hints at a name with a comma."""
    lists = {key: each.given for key, each in options.items() if isinstance(each, _Names)}
    text, file = "\n".join(chain(*lists.values())), options["file"]
    columns: Collection[str] = ()
    with suppress(TiraiError, OSError):  # The job itself says what is wrong with the file.
        if "," in text and not (is_database(file) or is_parquet(file)) and Path(file).is_file():
            columns = _header_if_csv(Path(file), reader)
        if ", " in text and not (columns or Path(file).is_fifo()):
            columns = open_table(file, reader, private=True).schema
    return options | {key: list(_Names(given, columns)) for key, given in lists.items()}


def _header_if_csv(file: Path, reader: Options) -> Collection[str]:
    from tirai._io.formats import csv, registry

    return csv.open_file(file, reader, private=True).schema if registry.is_csv(file) else ()


def columns_option(flag: str, text: str, **more: Any) -> Callable[[Command], Command]:
    """An option that takes the names of columns."""
    return click.option(flag, multiple=True, callback=names, help=text, **more)


def by_column(convert: Callable[[str], object]) -> Callable[..., dict[str, object]]:
    """The callback of an option that takes COLUMN=VALUE."""

    def callback(_context: object, _option: object, pairs: tuple[str, ...]) -> dict[str, object]:
        if not all("=" in pair for pair in pairs):
            raise click.BadParameter("write it as COLUMN=VALUE.")
        try:
            return {name: convert(text) for name, text in (pair.split("=", 1) for pair in pairs)}
        except (ValueError, ArithmeticError) as error:
            raise click.BadParameter(str(error)) from error

    return callback
