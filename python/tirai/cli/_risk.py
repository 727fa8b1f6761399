"""`tirai risk`"""

import json
from dataclasses import asdict
from typing import Any

import click

import tirai
from tirai._base.files import FilePath
from tirai._io.options import Options
from tirai.cli._options import QUASI, distance_options, json_option, person_option
from tirai.cli._tables import TABLE, columns_option, reads_tables


@click.command()
@reads_tables
@columns_option("--quasi", QUASI, required=True)
@columns_option("--sensitive", "Columns to measure l and t of.")
@distance_options
@person_option
@click.option("--population", type=TABLE, help="The table that FILE was drawn from.")
@click.option("--threshold", default=5, show_default=True, help="Smaller classes are at risk.")
@click.option("-c", default=3.0, show_default=True, help="The constant of recursive l-diversity.")
@click.option("--riskiest", default=0, metavar="N", help="List the numbers of the N riskiest rows.")
@click.option(
    "--singling-out",
    default=0,
    metavar="N",
    help="List the smallest sets of up to N columns that single someone out.",
)
@json_option
def risk(
    file: FilePath,
    reader: Options,
    sensitive: list[str],
    population: FilePath | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure how easily the people in FILE can be singled out."""
    found = tirai.risk(
        tirai.Input(file, **vars(reader)),
        sensitive=sensitive or None,
        population=tirai.Input(population, **vars(reader)) if population else None,
        **options,
    )
    click.echo(json.dumps(asdict(found)) if as_json else found)
