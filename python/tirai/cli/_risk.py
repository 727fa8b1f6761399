"""`tirai risk`"""

import json
from dataclasses import asdict
from typing import Any

import click

import tirai
from tirai._files import FilePath
from tirai.cli._sensitive import on_a_line, unordered_option
from tirai.cli._tables import TABLE, Reader, names, reads_tables


@click.command()
@reads_tables
@click.option(
    "--quasi",
    required=True,
    multiple=True,
    callback=names,
    help="Columns that an outsider could know: age,zip,sex.",
)
@click.option("--sensitive", multiple=True, callback=names, help="Columns to measure l and t of.")
@unordered_option
@click.option("--person", help="The column that says whose a row is. Classes then count people.")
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
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def risk(
    file: FilePath,
    reader: Reader,
    quasi: list[str],
    sensitive: list[str],
    unordered: list[str],
    person: str | None,
    population: FilePath | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure how easily the people in FILE can be singled out."""
    table = reader.open(file, [*quasi, *sensitive, *filter(None, [person])])
    found = tirai.risk(
        table,
        quasi,
        sensitive=sensitive or None,
        ordered=on_a_line(table, sensitive, unordered),
        person=person,
        population=None if population is None else reader.open(population, quasi),
        **options,
    )
    click.echo(json.dumps(asdict(found)) if as_json else found)
