"""Which sensitive columns a command measures by ordered distance."""

from collections.abc import Callable, Sequence

import click

from tirai._base.errors import InvalidValue
from tirai._base.validate import require_column
from tirai._io.source import Source
from tirai.anonymity import ordered_columns
from tirai.cli._tables import Reader, names


def distance_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --ordered and --unordered."""
    helps = {
        "--unordered": "Sensitive columns of codes, for which t uses equal distance. Whole numbers "
        "and text get it anyway.",
        "--ordered": "Sensitive columns of amounts, for which t uses ordered distance. Dates and "
        "numbers with fractions get it anyway.",
    }
    for flag, text in helps.items():
        command = click.option(flag, multiple=True, callback=names, help=text)(command)
    return command


def ordinal_columns(
    reader: Reader,
    table: Source,
    sensitive: list[str],
    ordered: Sequence[str],
    unordered: Sequence[str],
) -> list[str]:
    """Those that the flags name, and those whose values decide so once they are respelled."""
    for name in sensitive:
        require_column(name, table.schema)
    if strays := {*ordered, *unordered} - set(sensitive):
        raise InvalidValue(f"{min(strays)!r} has a distance, but is not in --sensitive. Add it.")
    if both := set(ordered) & set(unordered):
        raise InvalidValue(f"{min(both)!r} is in --ordered and in --unordered. Name it in one.")
    declared = dict.fromkeys(ordered, True) | dict.fromkeys(unordered, False)
    return ordered_columns(reader.respelled(table, sensitive), sensitive, declared)
