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
from tirai._io.databases.address import address_of, is_database
from tirai._io.formats.text_file import ending_of
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai._relational.tables import source_of
from tirai.cli._options import check_outputs, escape_option, partition_option
from tirai.cli._tables import EXISTING, NEW, NEW_TABLE, TABLE, reads_tables
from tirai.synth import (
    METHODS,
    MOST_ROWS,
    LinkedModel,
    Model,
    fit_for_copy,
    fit_linked,
    ledger_files,
    open_destination,
    voted_types,
    write_sample,
)

_SCHEMA_VERSION = 1


@click.command()
@reads_tables
@click.argument("more", nargs=-1, type=TABLE, metavar="[MORE]...")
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
    "--rows",
    type=click.IntRange(0, MOST_ROWS),
    help="Of linked tables and histories, the people.  [default: a noisy count of FILE's]",
)
@click.option(
    "--person",
    help="The column that says whose a row is, or TABLE.COLUMN. In one table it needs --max-rows "
    "or --order.",
)
@click.option(
    "--max-rows",
    multiple=True,
    metavar="N",
    help="How many of each person's rows to use, or TABLE=N.",
)
@click.option(
    "--foreign-key",
    "foreign_keys",
    multiple=True,
    metavar="CHILD=PARENT",
    help="Such as visits.patient=patients.id. Commas join the columns of a composite key.",
)
@click.option("--order", multiple=True, help="The column of time of a history, or TABLE.COLUMN.")
@click.option("--public", multiple=True, metavar="TABLE", help="A look-up table of no one's data.")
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
    more: tuple[FilePath, ...],
    reader: Options,
    path: str,
    partition_by: list[str],
    escape_formulas: bool,
    schema_file: Path | None,
    rows: int | None,
    save: Path | None,
    ledger: Path | None,
    foreign_keys: tuple[str, ...],
    order: tuple[str, ...],
    public: tuple[str, ...],
    max_rows: tuple[str, ...],
    **options: Any,
) -> None:
    """Write a differentially private synthetic copy of FILE.

    With MORE files, or a whole database, the tables are linked, and their copies go to a new folder
    or a database. A table is named like its file, without the ending.

    Exits with 2 on bad input, and with 3 if the ledger cannot pay.
    """
    budget, files = tirai.Budget.open(ledger) if ledger else None, [file, *more]
    output = tirai.Output(path, partition_by=partition_by, escape_formulas=escape_formulas)
    check_outputs(output, [*files, schema_file, *ledger_files(budget)], save)
    is_whole = _is_whole_database(file, reader) and "." in (options["person"] or "")
    is_linked = bool(more or foreign_keys or public or is_whole)
    options |= _read_schema(schema_file, is_linked) if schema_file else {}
    options["max_rows"] = _limits(max_rows, is_linked)
    model: Model | LinkedModel
    if is_linked:
        keys = {"person": options.pop("person"), "public": public}
        tables = _link(files, reader, foreign_keys, order, keys)
        endings = {} if is_whole else dict(zip(tables, map(_ending, files), strict=True))
        model = linked = fit_linked(tables, rows, output, budget, None, options, endings)
        rows = linked.people if rows is None else rows
        for name in (n for n in tables if source_of(tables, n).origin.untyped and n not in public):
            declared = list(options.get("schema", {}).get(name, ()))
            _note_types(voted_types(linked, name), declared, f"{name}.")
    else:
        if len(order) > 1:
            raise InvalidValue("One table has one --order.")
        table = open_table(file, reader, private=True)
        model, rows = fit_for_copy(
            table, rows, output, budget, order=next(iter(order), None), **options
        )
        if table.origin.untyped:
            [dtypes] = model.schema.values() if isinstance(model, LinkedModel) else [model.schema]
            _note_types(dtypes, [*options.get("schema", ()), options["person"]])
    if save:
        model.save(save)
    try:
        if is_linked:
            write_sample(linked, rows, open_destination(output, linked.schema, tables, endings))
        else:
            model.sample(rows, output=output)
    except tirai.TiraiError:
        kept = f" The model in {save} can still be sampled." if save else ""
        click.echo(f"The fit has spent epsilon={model.epsilon:g}.{kept}", err=True)
        raise
    account = "No ledger was charged, and running this again spends as much again."
    if budget is not None:
        account = f"That was charged to {ledger}, which has epsilon={budget.remaining:g} left."
    what = "people with their rows" if isinstance(model, LinkedModel) else "rows"
    click.echo(
        f"Wrote {rows:,} synthetic {what} to {path}, with epsilon={model.epsilon:g} and "
        f"delta={model.delta:g} for each {model.unit}. {account}"
    )
    if output.escaped:
        counts = ", ".join(f"{count:,} in {name!r}" for name, count in output.escaped.items())
        click.echo(
            f"Cells that a spreadsheet would run were given a leading apostrophe: {counts}. "
            "--no-escape-formulas writes them as they are."
        )


def _is_whole_database(file: FilePath, reader: Options) -> bool:
    if not is_database(file):
        return False
    return not (reader.table or reader.query or address_of(file).table or address_of(file).query)


def _ending(file: FilePath) -> str:
    """That of a table's copy: text stays in its format, and all else becomes Parquet."""
    ending = ending_of(Path(file))
    return ending if ending in (".csv", ".tsv", ".jsonl") else ".parquet"


def _link(
    files: list[FilePath],
    reader: Options,
    foreign_keys: tuple[str, ...],
    order: tuple[str, ...],
    keys: dict[str, Any],
) -> tirai.Tables:
    if keys["person"] is None:
        raise InvalidValue("Say whose the rows of linked tables are, as in --person users.id.")
    if not all(each.count("=") == 1 for each in foreign_keys):
        raise InvalidValue("Write --foreign-key as CHILD=PARENT, such as orders.user=users.id.")
    if not all("." in each for each in order):
        raise InvalidValue("For linked tables, write --order as TABLE.COLUMN.")
    keys["foreign_keys"] = [[end.split(",") for end in each.split("=")] for each in foreign_keys]
    if len(files) == 1 and _is_whole_database(files[0], reader):
        return tirai.Tables.open(
            files[0], order=dict(each.rsplit(".", 1) for each in order), **keys
        )
    names = [Path(file).name.partition(".")[0] for file in files]
    if len(set(names)) < len(names):
        raise InvalidValue("Two files have the same name before their endings. Rename one.")
    frames = {
        name: open_table(file, reader, private=name not in keys["public"])
        for name, file in zip(names, files, strict=True)
    }
    return tirai.Tables(frames, order=dict(each.split(".", 1) for each in order), **keys)


def _limits(given: tuple[str, ...], is_linked: bool) -> dict[str, int] | int | None:
    pairs = [each.rpartition("=")[::2] for each in given]
    is_one = len(pairs) == 1 and not pairs[0][0]
    by_table = is_linked and all(table for table, _ in pairs)
    if not all(number.isdecimal() for _, number in pairs) or (pairs and not (is_one or by_table)):
        raise InvalidValue("Give --max-rows one whole number or, for linked tables, TABLE=N.")
    return int(pairs[0][1]) if is_one else {table: int(n) for table, n in pairs} or None


def _note_types(dtypes: pl.Schema, declared: list[str], table: str = "") -> None:
    voted: dict[str, list[str]] = {}
    for name, dtype in dtypes.items():
        if name not in declared:
            voted.setdefault(str(dtype.base_type()), []).append(table + name)
        elif dtype != pl.String:
            click.echo(
                f"Note: {table + name!r} is read as {dtype}. Other cells are null.", err=True
            )
    if voted:
        chosen = "; ".join(f"{kind} for {listing(names, 5)}" for kind, names in voted.items())
        click.echo(f"Note: a noisy vote chose the undeclared types: {chosen}.", err=True)


def _read_schema(path: Path, by_table: bool = False) -> dict[str, Any]:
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
    if by_table and not all(isinstance(facts, dict) for facts in columns.values()):
        raise InvalidValue(f"In {path}, the columns of linked tables go under [columns.TABLE].")
    for facts in columns.values() if by_table else [columns]:
        for name, fact in facts.items():
            if isinstance(fact, dict):
                if set(fact) != {"low", "high"}:
                    raise InvalidValue(
                        f"In {path}, {name!r} needs {{ low = ..., high = ... }} or a list."
                    )
                facts[name] = tirai.Bounds(**fact)
    return {"schema": columns, "follows": follows, **document}
