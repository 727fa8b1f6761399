"""The commands that lead from a raw export to an approved folder."""

import datetime as dt
import json
import secrets
import shlex
from pathlib import Path
from typing import Any

import click
import polars as pl

import tirai
from tirai._base.errors import InvalidValue
from tirai._base.files import FilePath, replacing, require_outside_release
from tirai._base.wording import how_many
from tirai._io.databases.address import address_of, is_database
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
    """Carry out POLICY: write a folder or a database to hand over, and a report for its approver.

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
@click.option(
    "--preset",
    type=click.Choice(["staging"]),
    help="Make it the policy of a copy of the database FILE, with the same structure.",
)
@click.option("--to", metavar="URL", help="The database that the policy writes to.")
@click.option(
    "--share",
    type=click.FloatRange(0, 1, min_open=True),
    help="Of the people, for a staging copy to take.  [default: 1]",
)
@click.option("--no-model", is_flag=True, help="Let a staging copy replace free text whole.")
@json_option
def scan(
    file: FilePath,
    more: tuple[FilePath, ...],
    reader: Options,
    output: Path | None,
    preset: str | None,
    to: str | None,
    share: float | None,
    no_model: bool,
    as_json: bool,
) -> None:
    """Suggest the role of each column of FILE, and of MORE files that are linked to it.

    A database stands for all its tables.
    """
    if to is not None and not (output and is_database(to)):
        raise click.UsageError("--to takes a database, such as sqlite:///stage.db, and needs -o.")
    if preset and not (to and is_database(file) and not more and reader == Options()):
        raise click.UsageError("Use it so: tirai scan URL --preset staging --to URL -o policy.toml")
    if not preset and (share or no_model):
        raise click.UsageError("--share and --no-model go with --preset staging.")
    check_outputs(None, [file, *more], output)
    if output and output.exists():
        raise InvalidValue(f"{output} exists, and may have been reviewed. Write to a new file.")
    folder = output.parent if output else Path()
    policy: tirai.release.Starter | tirai.release.StagingStarter | None = None
    if preset and to:
        policy = tirai.release.StagingStarter(file, to, folder, share, not no_model)
        scans, texts = {table.name: table.scan for table in policy.tables}, []
    else:
        tables = tirai.release.scan_tables([file, *more], reader, folder)
        scans, texts = {table.name: table.scan for table in tables}, list(map(_described, tables))
        if output:
            written = address_of(to).relative_to(folder) if to else "release"
            policy = tirai.release.Starter(tables, written)
    closing = ["These are guesses. To turn them into a starter policy, add -o policy.toml."]
    if output and policy:
        with replacing(output) as draft:
            draft.write_text(policy.toml(), "utf-8")
        steps = (f"  {step}" for step in policy.next_steps(shlex.quote(str(output))))
        closing = [*policy.notes(), f"\nWrote {output}. Review every line of it, then:", *steps]
    if as_json:
        found = (each.with_columns(table=pl.lit(name)) for name, each in scans.items())
        click.echo(json.dumps(pl.concat(found).to_dicts()))
        if output:
            click.echo("\n".join(closing), err=True)
    else:
        click.echo("\n".join([*texts, *closing]))


def _described(table: Any) -> str:
    """Takes one of `scan_tables`."""
    place = table.name if is_database(table.path) else table.path
    sampled = f", judged by {table.frame.height:,}" * (table.frame.height < table.height)
    return f"{place}: {how_many(table.height, 'row')}{sampled}\n{_lines(table.scan)}\n"


def _lines(found: pl.DataFrame) -> str:
    width = min(max(map(len, found["column"]), default=0), 30)
    rows = found.select("column", "role", "reason").iter_rows()
    return "\n".join(f"  {name:<{width}}  {role:<10}  {reason}" for name, role, reason in rows)


@click.command()
@click.option("-o", "--output", type=NEW, help="Write it to a new file that only you can read.")
@click.option(
    "--pin",
    type=EXISTING,
    metavar="POLICY",
    help="Make no key, but write the fingerprint of POLICY's key into it.",
)
def key(output: Path | None, pin: Path | None) -> None:
    """Print a new secret key, for tokens, codes and shifted dates.

    Use it as export TIRAI_KEY=$(tirai key), and keep it: another key gives other tokens.
    """
    if pin and output:
        raise click.UsageError("Make the key with -o first, and then pin it with --pin.")
    if pin:
        click.echo(f"{pin} is pinned to the key with the fingerprint {tirai.release.pin_key(pin)}.")
        return
    new = secrets.token_bytes(32)
    if output is None:
        click.echo(new.hex())
        return
    require_outside_release(output, "key")
    if output.exists():
        raise InvalidValue(f"{output} exists, and may be a key in use. Write to a new file.")
    with replacing(output, private=True) as draft:
        draft.write_text(f"{new.hex()}\n")
    click.echo(f"Wrote a key to {output}, with the fingerprint {tirai.fingerprint(new)}.")


@click.command()
@click.argument("policy", type=EXISTING)
@click.option("--by", required=True, metavar="NAME", help="Who approves.")
def approve(policy: Path, by: str) -> None:
    """Record that you approve the last release of POLICY.

    The sign-off has your name, the time, and the SHA-256 of the policy and of each released file.
    Exits with 4 if the policy or the folder has changed since the release.
    """
    click.echo(f"Added the sign-off by {by} to {tirai.release.approve(policy, by)}")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--signoffs", type=EXISTING, help="Also require a sign-off in this file.")
def verify(folder: Path, signoffs: Path | None) -> None:
    """Check a handed-over FOLDER against its report.

    Exits with 4 if a file was changed, added or removed, and with 2 if FOLDER is not a release.
    """
    click.echo("\n".join(tirai.release.verify(folder, signoffs)))
