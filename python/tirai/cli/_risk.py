"""`tirai risk`"""

import json
from dataclasses import asdict
from typing import Any

import click

import tirai
from tirai._base.files import FilePath
from tirai._io.opening import as_source
from tirai.cli._respelling import to_respell
from tirai.cli._sensitive import distance_options, ordinal_columns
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
@distance_options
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
    ordered: list[str],
    unordered: list[str],
    person: str | None,
    population: FilePath | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure how easily the people in FILE can be singled out."""
    table = reader.open(file, [*quasi, *sensitive, *filter(None, [person])])
    source = as_source(table)
    ordered = ordinal_columns(reader, source, sensitive, ordered, unordered)
    # A quasi-identifier is only compared, so its spelling matters only beside another table's.
    compared = dict.fromkeys(quasi if population else ())
    crowd = None
    if population is not None:
        crowd = reader.open(population, quasi)
        crowd = reader.respelled(crowd, to_respell(reader, as_source(crowd), compared, []))
    found = tirai.risk(
        reader.respelled(table, to_respell(reader, source, compared, ordered)),
        quasi,
        sensitive=sensitive or None,
        ordered=ordered,
        person=person,
        population=crowd,
        **options,
    )
    click.echo(json.dumps(asdict(found)) if as_json else found)
