"""The `tirai` command. Its flags are public; this package's Python names are not."""

import io
import signal
import sys
import warnings
from contextlib import suppress
from typing import Any

import click

from tirai import BudgetExceeded, TiraiError, __version__
from tirai._base.errors import front_end
from tirai.cli._anonymize import anonymize
from tirai.cli._audit import audit
from tirai.cli._budget import budget
from tirai.cli._release import approve, key, release, scan, verify
from tirai.cli._risk import risk
from tirai.cli._synth import synth
from tirai.release import GateFailed

# Any other error of tirai's is bad input, and exits with 2.
_EXIT_CODES = {BudgetExceeded: 3, GateFailed: 4}


class _Commands(click.Group):
    """Shows tirai's errors and warnings as plain sentences."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: click.echo(
                f"Warning: {message}", err=True
            )
            # A scheduler stops a job with SIGTERM. Leaving by an exception removes any draft.
            with suppress(ValueError):  # Only the main thread can handle signals.
                usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
                ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, usual))
            try:
                with front_end("command"):
                    return super().invoke(ctx)
            except TiraiError as error:
                click.echo(f"Error: {error}", err=True)
                ctx.exit(_EXIT_CODES.get(type(error), 2))


@click.group(
    cls=_Commands,
    commands=[risk, anonymize, synth, scan, key, release, approve, verify, budget, audit],
)
@click.version_option(__version__)
def main() -> None:
    """Share a table without exposing the people in it.

    Reads and writes CSV, TSV, Parquet, Arrow, JSON Lines and xlsx, and folders of Parquet files.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, it cannot spell most column names.
        sys.stdout.reconfigure(errors="backslashreplace")
