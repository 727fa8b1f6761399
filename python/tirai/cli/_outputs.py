"""The options and checks of what a command writes."""

from collections.abc import Sequence
from pathlib import Path

import click

from tirai._base.atomic import require_writable
from tirai._base.errors import FileError, InvalidValue
from tirai._base.files import FilePath
from tirai._io.folders import is_uri
from tirai._io.origins import overlaps, require_apart
from tirai._io.sink import Output, Target, open_sink
from tirai.cli._tables import names

partition_option = click.option(
    "--partition-by",
    multiple=True,
    callback=names,
    help="Columns that name Hive partitions in the output folder.",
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


def table_output(
    file: FilePath, path: str | None, partition_by: list[str], escape_formulas: bool = True
) -> Output | None:
    """Refuses, before any work is done, a table that could not be written or must not be."""
    if path is None:
        return None
    output = Output(path, partition_by=partition_by, escape_formulas=escape_formulas)
    Target.checked(output, file)
    return output


def echo_escaped(output: Output | None) -> None:
    """Says which cells of the written table were changed for the sake of spreadsheets."""
    if output and output.escaped:
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in output.escaped.items())
        click.echo(
            f"Cells that a spreadsheet would run were given a leading apostrophe: {counts}. "
            "--no-escape-formulas writes them as they are."
        )


def check_outputs(inputs: Sequence[FilePath | None], *outputs: FilePath | None) -> None:
    """The like for files: each must be writable, and be no input and no other output."""
    taken = [path for path in inputs if path]
    for path in (path for path in outputs if path and not is_uri(path)):
        if not Path(path).parent.is_dir():
            raise FileError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
        if overlaps(path, taken):
            raise InvalidValue(f"{path} is an input or another output. Write to a new file.")
        if not Path(path).is_dir():
            require_writable(path)
        taken.append(path)
