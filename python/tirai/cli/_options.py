"""The options that several commands share: the roles of columns, and what is written."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tirai._base.atomic import require_writable
from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath
from tirai.cli._tables import Command, by_column, columns_option

if TYPE_CHECKING:
    from tirai._io.output import Output
    from tirai._io.sink import Sink

partition_option = columns_option(
    "--partition-by", "Columns that name Hive partitions in the output folder."
)
escape_option = click.option(
    "--escape-formulas/--no-escape-formulas",
    default=True,
    help="In a CSV, put an apostrophe before text that a spreadsheet would run. On by default.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
QUASI = "Columns that an outsider could know: age,zip,sex."
person_option = click.option(
    "--person", help="The column that says whose a row is. Classes then count people."
)


def per_column(
    flag: str, name: str, convert: Callable[[str], object], value: str, text: str
) -> Callable[[Command], Command]:
    """An option that is given once for each column, as COLUMN=VALUE."""
    callback = by_column(convert)
    return click.option(
        flag, name, multiple=True, callback=callback, metavar=f"COLUMN={value}", help=text
    )


def check_outputs(
    output: "Output | None", inputs: Sequence[FilePath | None], *files: Path | None
) -> "Sink | None":
    """Refuses, before any work is done, an `output` or `files` that cannot or must not be made."""
    # A command that writes nothing starts sooner without these.
    from tirai._io.origins import require_apart
    from tirai._io.output import open_sink

    sink = open_sink(output, *inputs)
    require_apart(files, [*inputs, *(sink.paths if sink else ())])
    for file in filter(None, files):
        require_writable(file)
    return sink


def distance_options(command: Command) -> Command:
    """Adds --ordered and --unordered, and passes both as `ordered`: a bool for each column."""

    @columns_option(
        "--ordered",
        "Sensitive columns of amounts, for which t uses ordered distance. Dates and numbers with "
        "fractions get it anyway.",
    )
    @columns_option(
        "--unordered",
        "Sensitive columns of codes, for which t uses equal distance. Whole numbers and text get "
        "it anyway.",
    )
    @functools.wraps(command)
    def with_distances(ordered: list[str], unordered: list[str], **options: Any) -> None:
        if strays := {*ordered, *unordered} - set(options["sensitive"]):
            raise InvalidValue(
                f"{min(strays)!r} has a distance, but is not in --sensitive. Add it."
            )
        if both := set(ordered) & set(unordered):
            raise InvalidValue(f"{min(both)!r} is in --ordered and in --unordered. Name it in one.")
        command(ordered=dict.fromkeys(ordered, True) | dict.fromkeys(unordered, False), **options)

    return with_distances
