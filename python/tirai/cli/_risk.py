"""`tirai risk`"""

import json
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import tirai
from tirai._base import charts
from tirai._base.files import FilePath
from tirai._engine.create import from_frame
from tirai._io.options import Options
from tirai.cli._options import QUASI, check_outputs, distance_options, json_option, person_option
from tirai.cli._tables import NEW, NEW_TABLE, TABLE, columns_option, reads_tables


def _table_or_number(context: click.Context, option: click.Parameter, given: str | None) -> Any:
    if given and re.fullmatch(r"\d+(_\d+)*(\.\d+)?(e\d+)?", given) and not Path(given).exists():
        return float(given)
    return None if given is None else TABLE.convert(given, option, context)


def _fields(result: Any) -> dict[str, Any]:
    """Unlike `asdict`, this does not copy the size of every class."""
    return {each.name: getattr(result, each.name) for each in fields(result)}


@click.command()
@reads_tables
@columns_option("--quasi", QUASI, required=True)
@columns_option("--sensitive", "Columns to measure l and t of.")
@distance_options
@person_option
@click.option(
    "--population",
    callback=_table_or_number,
    metavar="FILE|N",
    help="The table that FILE was drawn from, or the number of its people.",
)
@click.option("--sample-weight", help="The column with the people that each row stands for.")
@click.option("--household", help="The column that says who lives together.")
@click.option("--by-row", type=NEW_TABLE, help="Write each row's risk and SUDA score to this file.")
@click.option("--chart", type=NEW, help="Draw the class sizes: .png, .svg or .pdf.")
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
    population: FilePath | float | None,
    by_row: str | None,
    chart: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure how easily the people in FILE can be singled out."""
    size, table = (population, None) if isinstance(population, float) else (None, population)
    output = tirai.Output(by_row) if by_row else None
    sink = check_outputs(output, [file, table], chart) if output or chart else None
    if chart:
        charts.check(chart)
    found = tirai.risk(
        tirai.Input(file, **vars(reader)),
        sensitive=sensitive or None,
        population=tirai.Input(table, **vars(reader)) if table else size,
        by_row=output is not None,
        **options,
    )
    if sink and (rows := found.by_row) is not None:
        sink.write(from_frame(rows), rows.schema)
    if chart:
        found.chart(chart)
    click.echo(json.dumps(found, default=_fields) if as_json else found)
