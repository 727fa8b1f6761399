"""Which sensitive columns a command measures by ordered distance."""

from collections.abc import Sequence

import click
import polars as pl

from tirai._arguments import require_column
from tirai._errors import InvalidValue
from tirai._frames import Frame, is_ordered
from tirai._other_spellings import warn_of_lookalikes
from tirai._parts import as_source, distinct
from tirai._text import interpret, is_text
from tirai.anonymity._automatic import warn_of_strays
from tirai.cli._tables import names

unordered_option = click.option(
    "--unordered",
    multiple=True,
    callback=names,
    help="Sensitive columns whose numbers are codes, so that t uses equal distance.",
)


def on_a_line(table: Frame, sensitive: list[str], unordered: Sequence[str] = ()) -> list[str]:
    """The sensitive columns that hold numbers or dates, even as text."""
    source = as_source(table)
    for name in sensitive:
        require_column(name, source.schema)
    if strays := set(unordered) - set(sensitive):
        raise InvalidValue(f"{min(strays)!r} is unordered, but not sensitive. Name it in both.")
    ordered = []
    for name in (name for name in sensitive if name not in unordered):
        values = pl.Series(name, dtype=source.schema[name])
        if is_text(values.dtype):
            cells = source.read([name]).map(lambda part: part.to_series().to_frame("value"))
            values = distinct(cells, ["value"])["value"].alias(name)
        if is_ordered(interpret(values).dtype):
            ordered.append(name)
        elif is_text(values.dtype):
            warn_of_strays(values)
            warn_of_lookalikes(values)
    return ordered
