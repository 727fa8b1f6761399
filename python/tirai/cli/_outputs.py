"""The options and checks of what a command writes."""

from collections.abc import Sequence
from pathlib import Path

import click

from tirai._errors import FileError, InvalidValue
from tirai._files import FilePath
from tirai._folders import is_uri
from tirai._tables import Output, Target
from tirai.cli._tables import names

partition_option = click.option(
    "--partition-by",
    multiple=True,
    callback=names,
    help="Columns that name Hive partitions in the output folder.",
)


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
