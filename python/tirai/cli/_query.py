"""`tirai query`"""

import datetime as dt
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import polars as pl

import tirai
from tirai._engine.create import from_frame
from tirai._io.output import open_sink
from tirai.cli._options import json_option, per_column
from tirai.cli._tables import EXISTING, NEW

_DAY = click.DateTime(["%Y-%m-%d"])


def _bound(text: str) -> int | str:
    return text if text == "auto" else int(text)


def _range(text: str) -> tuple[float, float]:
    if text.count(":") != 1:
        raise ValueError("write it as COLUMN=LOW:HIGH.")
    low, high = map(float, text.split(":"))
    return low, high


@click.command()
@click.argument("sql")
@click.option("--policy", type=EXISTING, required=True, help="It names the tables and the ledger.")
@click.option("--epsilon", type=float, required=True, help="The privacy loss of this query.")
@click.option("--delta", type=float, help="[default: 1e-9 where groups are selected, or else 0]")
@per_column("--bounds", "bounds", _range, "LOW:HIGH", "Public bounds of a column or an alias.")
@click.option(
    "--max-groups",
    type=_bound,
    metavar="N|auto",
    help="The most groups that one person counts in.  [default: auto]",
)
@click.option(
    "--max-rows",
    type=_bound,
    metavar="N|auto",
    help="The most rows of one person in a group.  [default: the policy's, or else auto]",
)
@click.option("--on", "day", type=_DAY, help="A day of the ledger's period.  [default: today]")
@click.option("--through", type=_DAY, help="A day of the last period, to read and charge several.")
@click.option("--name", help="Store the answer under this name, so that a retry is free.")
@click.option("-o", "--output", type=NEW, help="Write the answer to this file.")
@json_option
def query(
    sql: str,
    policy: Path,
    bounds: dict[str, Any],
    max_groups: Any,
    max_rows: Any,
    day: dt.datetime | None,
    through: dt.datetime | None,
    output: Path | None,
    as_json: bool,
    **terms: Any,
) -> None:
    """Answer SQL about the tables of a policy, with differential privacy.

    The policy gives the person, the keys, and the bounds and categories of the columns. Exits with
    2 if the query is refused, and 3 if the budget cannot pay. Then nothing is spent.
    """
    days = day.date() if day else dt.date.today(), through and through.date()
    opened = tirai.release.open_for_queries(policy, days, max_groups, max_rows)
    if day and not opened.budget.period:
        raise click.UsageError("--on needs a ledger with periods. Choose the days with WHERE.")
    sink = open_sink(output, *opened.files)
    # The bounds of a "column" on the command line replace the policy's of each "table.column".
    given = {name.casefold() for name in bounds}
    declared = {
        n: e for n, e in opened.bounds.items() if n.split(".", 1)[-1].casefold() not in given
    }
    answer = opened.tables.sql(sql, bounds=declared | bounds, keys=opened.keys, **terms)
    cells = pl.DataFrame(answer)
    if as_json:
        found = {"rows": cells.to_dicts(), "guarantee": asdict(answer.guarantee)}
        click.echo(json.dumps(found | {"repeated": answer.repeated}, default=str))
    else:
        whole = pl.Config(
            tbl_rows=20 if sink else -1, tbl_cols=-1, tbl_width_chars=-1, fmt_str_lengths=80
        )
        with whole:
            click.echo(answer)
    # It is shown first, so that a file that cannot be written loses nothing that was paid for.
    if sink:
        sink.write(from_frame(cells), cells.schema)
