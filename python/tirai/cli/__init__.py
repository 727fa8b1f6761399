"""The `tirai` command. Its flags are public; this package's Python names are not."""

import gc
import io
import os
import signal
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from tirai import BudgetExceeded, TiraiError, __version__
from tirai._base.errors import front_end
from tirai.release import GateFailed

# The module of each command. It is imported only when that command is run or listed.
_MODULES = {name: f"_{name}" for name in ("risk", "anonymize", "synth", "query", "budget", "audit")}
_MODULES |= dict.fromkeys(("scan", "key", "release", "approve", "verify"), "_release")
# Any other error of tirai's is bad input, and exits with 2.
_EXIT_CODES = {BudgetExceeded: 3, GateFailed: 4}


class _Commands(click.Group):
    """Shows tirai's errors and warnings as plain sentences."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name, click suggests the nearest of the commands that have been added.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            self.add_command(getattr(import_module(f"{__name__}.{_MODULES[name]}"), name))
        return super().get_command(ctx, cmd_name)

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


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """Share a table without exposing the people in it.

    Reads and writes CSV, TSV, Parquet, Arrow, JSON Lines and xlsx, and folders of Parquet files.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, it cannot spell most column names.
        sys.stdout.reconfigure(errors="backslashreplace")


def run() -> None:
    """Runs `main` as a whole process.

    The garbage collector is spared the modules that are loaded by now, and all that is left at the
    end. Going through those takes a tenth of the time of a short command.
    """
    # The threads of NumPy's OpenBLAS would otherwise keep a core busy while they wait for work.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    gc.freeze()
    try:
        main(prog_name="tirai")
    finally:
        gc.freeze()
