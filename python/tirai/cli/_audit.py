"""`tirai audit`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from tirai._base.errors import FileError, InvalidValue
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai.anonymity import Hierarchy
from tirai.audit import exposure
from tirai.cli._options import QUASI, json_option, per_column
from tirai.cli._tables import TABLE, columns_option, reads_tables


@click.command()
@reads_tables
@click.argument("released", type=TABLE)
@click.option(
    "--control",
    type=TABLE,
    help="People like those in FILE, kept out of the release. Without them there is no verdict.",
)
@columns_option("--quasi", f"{QUASI}  [default: as `tirai scan` suggests]")
@columns_option("--sensitive", "Columns to infer.  [default: as `tirai scan` suggests]")
@columns_option("--columns", "All that the attacks may use.  [default: all]")
@click.option("--person", help="The column of FILE that says whose a row is.")
@click.option("--key", help="A column of both files that tells whether a link is right.")
@per_column(
    "--hierarchy", "hierarchies", Hierarchy.read_csv, "FILE", "The ARX file of RELEASED's labels."
)
@click.option("--delta", default=0.0, help="At which membership is turned into an epsilon.")
@click.option("--trials", default=5000, show_default=True, help="People attacked in each group.")
@click.option("--confidence", default=0.95, show_default=True, help="Of the intervals.")
@click.option("--seed", default=0, show_default=True, help="Picks the people attacked.")
@click.option(
    "--read-alike",
    is_flag=True,
    help="Read RELEASED with the options of FILE, and not as tirai writes its tables.",
)
@json_option
def audit(
    file: Path,
    released: Path,
    reader: Options,
    control: Path | None,
    read_alike: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Attack the people in FILE with the table RELEASED, and measure what it gives away."""
    real = open_table(file, reader)
    try:
        published = open_table(released, reader if read_alike else Options(header=reader.header))
    except (FileError, InvalidValue) as error:
        if read_alike or "--" not in str(error):
            raise
        raise type(error)(f"{error} Such options apply to it only with --read-alike.") from None
    given = {name: value for name, value in options.items() if value != []}
    others = None if control is None else open_table(control, reader)
    found = exposure(real, published, others, **given)
    click.echo(json.dumps(asdict(found)) if as_json else found)
