"""`tirai synth`"""

import tomllib
from pathlib import Path
from typing import Any

import click
import polars as pl

import tirai
from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath, read_text
from tirai._base.validate import listing
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai.cli._options import check_outputs, escape_option, partition_option
from tirai.cli._tables import EXISTING, NEW, NEW_TABLE, reads_tables
from tirai.synth import METHODS, MOST_ROWS, fit_for_copy, ledger_files

_SCHEMA_VERSION = 1


@click.command()
@reads_tables
@click.option("--epsilon", required=True, type=float, help="The privacy loss. Smaller is safer.")
@click.option(
    "-o",
    "--output",
    "path",
    required=True,
    type=NEW_TABLE,
    help="Such as out.csv, or a new folder.",
)
@partition_option
@escape_option
@click.option("--delta", type=float, help="0 gives pure epsilon-DP.  [default: 1e-9]")
@click.option("--schema", "schema_file", type=EXISTING, help="Public facts about columns, in TOML.")
@click.option("--method", type=click.Choice(METHODS), default="auto", show_default=True)
@click.option(
    "--rows", type=click.IntRange(0, MOST_ROWS), help="[default: a noisy count of FILE's]"
)
@click.option("--person", help="The column that says whose a row is. Needs --max-rows.")
@click.option("--max-rows", type=int, help="How many of each person's rows to use.")
@click.option(
    "--unit",
    type=click.Choice(["row"]),
    help="Protect single rows, though a column is named like a person's key.",
)
@click.option("--target", help="A column that the copy should be good at predicting.")
@click.option("--save", type=NEW, help="Also write the model, for tirai.synth.load.")
@click.option("--ledger", type=EXISTING, help="A budget to charge. See tirai budget.")
def synth(
    file: FilePath,
    reader: Options,
    path: str,
    partition_by: list[str],
    escape_formulas: bool,
    schema_file: Path | None,
    rows: int | None,
    save: Path | None,
    ledger: Path | None,
    **options: Any,
) -> None:
    """Write a differentially private synthetic copy of FILE.

    Exits with 2 on bad input, and with 3 if the ledger cannot pay.
    """
    budget = tirai.Budget.open(ledger) if ledger else None
    output = tirai.Output(path, partition_by=partition_by, escape_formulas=escape_formulas)
    check_outputs(output, [file, schema_file, *ledger_files(budget)], save)
    options |= _read_schema(schema_file) if schema_file else {}
    table = open_table(file, reader, private=True)
    model, rows = fit_for_copy(table, rows, output, budget, **options)
    if table.origin.untyped:
        _note_types(model.schema, [*options.get("schema", ()), options["person"]])
    if save:
        model.save(save)
    try:
        model.sample(rows, output=output)
    except tirai.TiraiError:
        kept = f" The model in {save} can still be sampled." if save else ""
        click.echo(f"The fit has spent epsilon={model.epsilon:g}.{kept}", err=True)
        raise
    account = "No ledger was charged, and running this again spends as much again."
    if budget is not None:
        account = f"That was charged to {ledger}, which has epsilon={budget.remaining:g} left."
    click.echo(
        f"Wrote {rows:,} synthetic rows to {path}, with epsilon={model.epsilon:g} and "
        f"delta={model.delta:g} for each {model.unit}. {account}"
    )
    if output.escaped:
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in output.escaped.items())
        click.echo(
            f"Cells that a spreadsheet would run were given a leading apostrophe: {counts}. "
            "--no-escape-formulas writes them as they are."
        )


def _note_types(dtypes: pl.Schema, declared: list[str]) -> None:
    voted: dict[str, list[str]] = {}
    for name, dtype in dtypes.items():
        if name not in declared:
            voted.setdefault(str(dtype.base_type()), []).append(name)
        elif dtype != pl.String:
            click.echo(f"Note: {name!r} is read as {dtype}. Other cells are null.", err=True)
    if voted:
        chosen = "; ".join(f"{kind} for {listing(names, 5)}" for kind, names in voted.items())
        click.echo(f"Note: a noisy vote chose the undeclared types: {chosen}.", err=True)


def _read_schema(path: Path) -> dict[str, Any]:
    """Gives the arguments `schema`, `follows`, `orderings` and `impossible`."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InvalidValue(f"{path} is not TOML: {error}.") from None
    if document.pop("version", None) != _SCHEMA_VERSION:
        raise InvalidValue(
            f"{path} must start with version = {_SCHEMA_VERSION}, the one that this tirai reads."
        )
    columns, follows = document.pop("columns", {}), document.pop("follows", {})
    if (
        not isinstance(columns, dict)
        or set(document) - {"orderings", "impossible"}
        or not all(isinstance(rule, list) for rule in document.values())
    ):
        raise InvalidValue(
            f"{path} may only have version, the lists orderings and impossible, [columns] "
            "and [follows]."
        )
    for name, fact in columns.items():
        if isinstance(fact, dict):
            if set(fact) != {"low", "high"}:
                raise InvalidValue(
                    f"In {path}, {name!r} needs {{ low = ..., high = ... }} or a list."
                )
            columns[name] = tirai.Bounds(**fact)
    return {"schema": columns, "follows": follows, **document}
