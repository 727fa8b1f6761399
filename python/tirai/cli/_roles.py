"""The options that give columns their roles, for `tirai risk` and `tirai anonymize`."""

import functools
from typing import Any

import click

from tirai._base.errors import InvalidValue
from tirai.cli._tables import Command, columns_option

QUASI = "Columns that an outsider could know: age,zip,sex."
person_option = click.option(
    "--person", help="The column that says whose a row is. Classes then count people."
)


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
