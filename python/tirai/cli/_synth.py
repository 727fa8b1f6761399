"""`tirai synth`"""

import datetime as dt
import tomllib
from pathlib import Path
from typing import Any

import click
import polars as pl

import tirai
from tirai._arguments import listing
from tirai._errors import InvalidValue
from tirai._files import FilePath, read_text
from tirai._tables import Target
from tirai._text import interpret, parse
from tirai.cli._outputs import check_outputs, partition_option, table_output
from tirai.cli._tables import EXISTING, NEW, NEW_TABLE, Reader, has_types, reads_tables
from tirai.synth._fit import METHODS
from tirai.synth._invented import MOST_ROWS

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
def synth(
    file: FilePath,
    reader: Reader,
    path: str,
    partition_by: list[str],
    schema_file: Path | None,
    rows: int | None,
    save: Path | None,
    **options: Any,
) -> None:
    """Write a differentially private synthetic copy of FILE."""
    check_outputs([file, schema_file], path, save)
    output = table_output(file, path, partition_by)
    declared = _read_schema(schema_file) if schema_file else {}
    table = reader.open(file)
    if isinstance(table, pl.DataFrame) and not has_types(file):
        table = _typed(table, declared["columns"] if declared else {}, options["person"])
    Target.checked(output or path).require_fit(table.schema)
    model = tirai.synth.fit(
        table, **declared.pop("rules", {}), schema=declared.get("columns"), **options
    )
    if save:
        model.save(save)
    rows = model.rows if rows is None else rows
    model.sample(rows, output=output)
    click.echo(
        f"Wrote {rows:,} synthetic rows to {path}, with epsilon={model.epsilon:g} and "
        f"delta={model.delta:g} for each {model.unit}. Running this again spends as much again."
    )


def _read_schema(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InvalidValue(f"{path} is not TOML: {error}.") from None
    if document.pop("version", None) != _SCHEMA_VERSION:
        raise InvalidValue(
            f"{path} must start with version = {_SCHEMA_VERSION}, the one that this tirai reads."
        )
    columns = document.pop("columns", {})
    if (
        not isinstance(columns, dict)
        or set(document) - {"orderings", "impossible"}
        or not all(isinstance(rule, list) for rule in document.values())
    ):
        raise InvalidValue(
            f"{path} may only have version, the lists orderings and impossible, and [columns]."
        )
    for name, fact in columns.items():
        if isinstance(fact, dict):
            if set(fact) != {"low", "high"}:
                raise InvalidValue(
                    f"In {path}, {name!r} needs {{ low = ..., high = ... }} or a list."
                )
            columns[name] = tirai.Bounds(**fact)
    return {"columns": columns, "rules": document}


def _typed(table: pl.DataFrame, schema: dict[str, Any], person: str | None) -> pl.DataFrame:
    """A declared column gets the type of what is declared. The others' types are guessed."""
    columns, guessed = [], []
    for text in table:
        fact = schema.get(text.name, "key" if text.name == person else None)
        if fact is None:
            guessed.append(text.name)
        values = [fact.low, fact.high] if isinstance(fact, tirai.Bounds) else fact
        if (
            isinstance(values, list)
            and values
            and all(isinstance(v, int | float | dt.date | dt.time) for v in values)
        ):
            dtype = pl.Series(values, strict=False).dtype
            text = _nearest(text, dtype) if isinstance(fact, tirai.Bounds) else parse(text, dtype)
            click.echo(f"Note: {text.name!r} is read as {dtype}. Other cells are null.", err=True)
        columns.append(interpret(text) if fact is None else text)
    if guessed:
        click.echo(
            f"Note: the types of {listing(guessed, 5)} are guessed from the cells, and the guesses "
            "are treated as public. To avoid that, use --schema or a Parquet file.",
            err=True,
        )
    return pl.DataFrame(columns)


def _nearest(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Between whole bounds, 272.80 is 273. Between dates, a timestamp is its day."""
    if dtype.is_integer():
        return parse(text, dtype).fill_null(
            parse(text, pl.Float64()).round().cast(dtype, strict=False)
        )
    return parse(text.str.slice(0, 10) if dtype == pl.Date else text, dtype)
