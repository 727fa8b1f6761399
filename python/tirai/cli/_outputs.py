"""The options and checks of what a command writes."""

from collections.abc import Sequence
from pathlib import Path

import click

from tirai._base.atomic import require_writable
from tirai._base.files import FilePath
from tirai._io.origins import require_apart
from tirai._io.sink import Output, open_sink
from tirai.cli._tables import columns_option

partition_option = columns_option(
    "--partition-by", "Columns that name Hive partitions in the output folder."
)
escape_option = click.option(
    "--escape-formulas/--no-escape-formulas",
    default=True,
    help="In a CSV, put an apostrophe before text that a spreadsheet would run. On by default.",
)


def checked_output(
    output: Output | None, inputs: Sequence[FilePath | None], *files: Path | None
) -> Output | None:
    """Refuses, before any work is done, an `output` or `files` that cannot or must not be made."""
    sink = open_sink(output, *inputs)
    require_apart(files, [*inputs, *(sink.paths if sink else ())])
    for file in filter(None, files):
        require_writable(file)
    return output


def echo_escaped(output: Output | None) -> None:
    """Says which cells of the written table were changed for the sake of spreadsheets."""
    if output and output.escaped:
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in output.escaped.items())
        click.echo(
            f"Cells that a spreadsheet would run were given a leading apostrophe: {counts}. "
            "--no-escape-formulas writes them as they are."
        )
