"""`tirai anonymize`"""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import tirai
from tirai._base import charts
from tirai._base.files import FilePath, require_outside_release
from tirai._base.validate import listing
from tirai._base.wording import how_many
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai.anonymity import DIVERSITIES, KS, METHODS, METRICS
from tirai.cli._options import (
    QUASI,
    check_outputs,
    distance_options,
    escape_option,
    partition_option,
    per_column,
    person_option,
)
from tirai.cli._tables import EXISTING, NEW, NEW_TABLE, columns_option, reads_tables

_SHARING = ("person", "unit", "drop", "keep")
_WRITING = ("partition_by", "escape_formulas")
_WITH_APPLY = {"file", "apply", "path", *_WRITING, *_SHARING, *vars(Options())}


def _hierarchy(text: str) -> tirai.Hierarchy | Path:
    kind, _, terms = text.partition(":")
    if kind == "bands":
        return tirai.Hierarchy.bands(*map(float, terms.split(",")))
    if kind == "prefixes":
        return tirai.Hierarchy.prefixes(int(terms))
    if kind == "dates":
        return tirai.Hierarchy.dates(*filter(None, terms.split(",")))
    return Path(text)


@click.command()
@reads_tables
@columns_option("--quasi", QUASI)
@click.option("-k", type=int, help="The least size of a class.")
@click.option("-o", "--output", "path", type=NEW_TABLE, help="Such as out.csv, or a new folder.")
@partition_option
@escape_option
@columns_option("--sensitive", "Columns that -l and -t protect.")
@click.option("-l", type=int, help="The least diversity of a class.")
@click.option("--diversity", type=click.Choice(DIVERSITIES), default="distinct", show_default=True)
@click.option("-c", default=3.0, show_default=True, help="The constant of recursive diversity.")
@click.option("-t", type=float, help="The greatest distance of a class from the whole table.")
@distance_options
@person_option
@click.option(
    "--unit", type=click.Choice(["row"]), help="Protect rows, though a person's key repeats."
)
@columns_option("--drop", "Columns to leave out: name,email.")
@columns_option("--keep", "Identifiers to release as they are.")
@click.option("--max-suppression", default=0.0, help="The share of rows that may be dropped: 0.05.")
@click.option(
    "--method",
    "methods",
    type=click.Choice(METHODS),
    multiple=True,
    default=["optimal"],
    help="By default optimal. Repeat it to compare methods with --tradeoff.",
)
@click.option("--sample-weight", metavar="COLUMN", help="For microaggregate: keep weighted totals.")
@click.option("--metric", type=click.Choice(METRICS), default="loss", show_default=True)
@per_column(
    "--hierarchy",
    "hierarchies",
    _hierarchy,
    "WHAT",
    "An ARX file, bands:5,10,20, prefixes:5 or dates:month,year.",
)
@per_column("--weight", "weights", float, "N", "How much a column's loss counts.")
@per_column("--max-level", "max_levels", int, "N", "The highest level of a column.")
@click.option("--time-limit", default=60.0, show_default=True, help="For the search, in seconds.")
@click.option("--save", type=NEW, help="Also write the generalization, for --apply.")
@click.option("--apply", type=EXISTING, help="Use a saved generalization and its k, l and t.")
@click.option("--tradeoff", is_flag=True, help="Print the loss at several k, and at -k.")
@click.option("--chart", type=NEW, help="Draw that loss: .png, .svg or .pdf.")
def anonymize(
    file: FilePath,
    reader: Options,
    quasi: list[str],
    k: int | None,
    path: str | None,
    sensitive: list[str],
    hierarchies: dict[str, tirai.Hierarchy | Path],
    methods: tuple[str, ...],
    save: Path | None,
    apply: Path | None,
    tradeoff: bool,
    chart: Path | None,
    **options: Any,
) -> None:
    """Coarsen FILE until every row hides among k, with the least loss."""
    files = [given for given in hierarchies.values() if isinstance(given, Path)]
    writing = {name: options.pop(name) for name in _WRITING}
    output = tirai.Output(path, **writing) if path else None
    check_outputs(output, [file, apply, *files], save, chart)
    if save:
        require_outside_release(save, "generalization")
    if apply:
        context = click.get_current_context()
        given = {
            n for n in context.params if context.get_parameter_source(n) != ParameterSource.DEFAULT
        }
        if output is None or not given <= _WITH_APPLY:
            raise click.UsageError(
                "--apply needs -o, and takes its levels, k, l and t from its file."
            )
        plan, sharing = tirai.Generalization.load(apply), {name: options[name] for name in _SHARING}
        _report(plan.apply(open_table(file, reader), output=output, **sharing), path, reader)
        return

    exploring = tradeoff or chart is not None
    if not quasi or (k is None if output else save or not exploring):
        raise click.UsageError("Give --quasi, and then -k with -o, or --tradeoff.")
    if output and len(methods) > 1:
        raise click.UsageError("-o takes one --method. Compare several with --tradeoff alone.")
    if save and methods != ("optimal",):
        raise click.UsageError(
            f"The labels of {methods[0]} fit one table only. Use --save with --method optimal."
        )
    if chart:
        charts.check(chart)
    for name in hierarchies:
        if name not in quasi:
            raise click.UsageError(f"--hierarchy names {name!r}, which is not in --quasi.")
    columns = dict.fromkeys(quasi) | {
        name: tirai.Hierarchy.read_csv(given) if isinstance(given, Path) else given
        for name, given in hierarchies.items()
    }
    # It is opened once, since a pipe cannot be read again.
    table, options["sensitive"] = open_table(file, reader), sensitive or None
    if exploring:
        ks = KS if k is None else (*KS, k)
        costs = tirai.tradeoff(table, columns, ks=ks, method=methods, **options)
        click.echo(costs)
        if chart:
            costs.chart(chart)
    if k is not None and output:
        result = tirai.anonymize(table, columns, k=k, method=methods[0], output=output, **options)
        _report(result, path, reader)
        if save and result.generalization:
            result.generalization.save(save)


def _report(result: tirai.Anonymized[Any], path: str | None, reader: Options) -> None:
    said = [f"Wrote {how_many(result.risk.rows, 'row')} to {path}, in a random order."]
    if respelled := result.respelled:
        said.append(
            f"Numbers and dates are spelled plainly in {listing(respelled, len(respelled))}."
        )
    if reader.null:
        said.append("The cells that --null names are null in every column.")
    if result.escaped:
        said.append("--no-escape-formulas would write the escaped cells as they are.")
    if len(said) == 1:
        said.append("No cell outside the quasi-identifiers was changed.")
    click.echo(f"{result}\n{' '.join(said)}")
