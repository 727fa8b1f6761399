"""`tirai release`"""

import datetime as dt
from pathlib import Path

import click

import tirai
from tirai.cli._tables import EXISTING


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
