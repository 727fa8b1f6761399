"""`tirai scan` and `tirai release`: from a raw export to a folder to hand over."""

import datetime as dt
import json
import shlex
from pathlib import Path

import click
import polars as pl

import tirai
from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath, replacing
from tirai._io.options import Options
from tirai.cli._options import check_outputs, json_option
from tirai.cli._tables import EXISTING, NEW, TABLE, reads_tables


@click.command()
@click.argument("policy", type=EXISTING)
@click.option("--dry-run", is_flag=True, help="Check everything; spend and write nothing.")
@click.option("--pin", is_flag=True, help="Make the pinned generalizations that do not exist yet.")
@click.option(
    "--as-of",
    type=click.DateTime(["%Y-%m-%d"]),
    help="The day that retention, grants, ages and a ledger's period count from.  [default: today]",
)
def release(policy: Path, dry_run: bool, pin: bool, as_of: dt.datetime | None) -> None:
    """Carry out POLICY: write a folder to hand over, and a report for its approver.

    Exits with 2 on bad input, 3 if the budget cannot pay, and 4 if the gate fails. Then there is no
    new output.
    """
    if not dry_run and tirai.release.load(policy).output is None:
        raise click.UsageError(f'{policy} names no folder to write. Add output = "release".')
    day = as_of.date() if as_of else None
    click.echo(tirai.release.run(policy, as_of=day, pin=pin, dry_run=dry_run))


@click.command()
@reads_tables
@click.argument("more", nargs=-1, type=TABLE)
@click.option("-o", "--output", type=NEW, help="Write a starter policy for tirai release.")
@json_option
def scan(
    file: FilePath, more: tuple[FilePath, ...], reader: Options, output: Path | None, as_json: bool
) -> None:
    """Suggest the role of each column of FILE, and of MORE files that are linked to it."""
    files = [file, *more]
    check_outputs(None, files, output)
    if output and output.exists():
        raise InvalidValue(f"{output} exists, and may have been reviewed. Write to a new file.")
    tables = tirai.release.scan_tables(files, reader, output.parent if output else Path())
    closing = ["These are guesses. To turn them into a starter policy, add -o policy.toml."]
    if output:
        policy = tirai.release.Starter(tables)
        with replacing(output) as draft:
            draft.write_text(policy.toml(), "utf-8")
        steps = (f"  {step}" for step in policy.next_steps(shlex.quote(str(output))))
        closing = [*policy.notes(), f"\nWrote {output}. Review every line of it, then:", *steps]
    if as_json:
        found = (table.scan.with_columns(table=pl.lit(table.name)) for table in tables)
        click.echo(json.dumps(pl.concat(found).to_dicts()))
        if output:
            click.echo("\n".join(closing), err=True)
        return
    for path, table in zip(files, tables, strict=True):
        sampled = f", judged by {table.frame.height:,}" * (table.frame.height < table.height)
        click.echo(f"{path}: {table.height:,} rows{sampled}\n{_lines(table.scan)}\n")
    click.echo("\n".join(closing))


def _lines(found: pl.DataFrame) -> str:
    width = min(max(map(len, found["column"]), default=0), 30)
    rows = found.select("column", "role", "reason").iter_rows()
    return "\n".join(f"  {name:<{width}}  {role:<10}  {reason}" for name, role, reason in rows)
