"""`tirai budget`"""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import polars as pl

import tirai
from tirai.accounting import PERIODS
from tirai.cli._options import json_option


@click.command()
@click.argument("ledger", type=click.Path(path_type=Path))
@click.option("--on", "day", metavar="DATE", help="Show only the period that holds this day.")
@click.option("--delta", type=float, help="The delta at which to state the lifetime loss.")
@json_option
@click.option("--create", is_flag=True, help="Make LEDGER, which must not exist, on these terms:")
@click.option("--epsilon", type=float, help="The total epsilon.")
@click.option("--total-delta", type=float, help="The total delta.  [default: 0]")
@click.option(
    "--composition", type=click.Choice(["sum", "zcdp"]), help="Of the charges.  [default: sum]"
)
@click.option("--period", type=click.Choice(list(PERIODS)), help="Each has the totals anew.")
def budget(
    ledger: Path, day: str | None, delta: float | None, as_json: bool, create: bool, **terms: Any
) -> None:
    """Show every charge in LEDGER, and what is left. Or create it."""
    given = {name.removeprefix("total_"): x for name, x in terms.items() if x is not None}
    if create and (day is not None or delta is not None):
        raise click.UsageError(
            "--on and --delta choose what to show. A new ledger's delta is --total-delta."
        )
    if create and "epsilon" not in given:
        raise click.UsageError("--create needs the total, such as --epsilon 10.")
    if given and not create:
        raise click.UsageError("A ledger's terms never change. For a new one, add --create.")
    if create:
        tirai.Budget(**given, ledger=ledger)
    opened = tirai.Budget.open(ledger)
    shown = opened if day is None else opened.on(day)
    history, lifetime = shown.history(), opened.lifetime(delta)
    if as_json:
        fields = ("epsilon", "delta", "composition", "period", "unit", "spent", "remaining")
        summary = {field: getattr(shown, field) for field in fields}
        finite = {key: x if math.isfinite(x) else None for key, x in asdict(lifetime).items()}
        details = {"lifetime": finite, "history": history.to_dicts()}
        click.echo(json.dumps(summary | details, default=lambda time: time.isoformat()))
        return

    click.echo(_table(history if shown.period else history.drop("period")))
    each = f" each {shown.period}" if shown.period else ""
    where = f" in the {shown.period} that spent most" if shown.period and day is None else ""
    lines = {
        "budget": f"epsilon {shown.epsilon:g}, delta {shown.delta:g}{each} ({shown.composition})",
        "unit": f"one {shown.unit}{each}" if shown.unit else "not fixed yet",
        "spent": f"epsilon {shown.spent:g}{where}",
        "remaining": f"epsilon {shown.remaining:g}",
    }
    if shown.period or delta is not None:
        lines["lifetime"] = str(lifetime)
    click.echo("\n" + "\n".join(f"{label:<11}{text}" for label, text in lines.items()))


def _table(history: pl.DataFrame) -> str:
    if history.is_empty():
        return "No charges."
    text = history.with_columns(pl.col("time").dt.strftime("%Y-%m-%d %H:%M:%SZ")).cast(pl.String)
    columns = [pl.Series([column.name]).append(column.fill_null("-")) for column in text]
    padded = [column.str.pad_end(max(column.str.len_chars())) for column in columns]
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))
