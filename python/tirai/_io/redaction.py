"""What is said when Polars cannot give the rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from tirai._base.errors import FileError, InvalidValue, TiraiError, Unreadable
from tirai._io.frames import without_panic
from tirai._io.streams import reading_private_rows


@contextmanager
def planning() -> Iterator[None]:
    """A fault in the caller's own plan is told from one in the code that reads its batches."""
    try:
        with without_panic():
            yield
    except TiraiError:
        raise
    except (pl.exceptions.PolarsError, OSError) as error:
        # Without the tags by which tirai tells columns apart.
        cause = re.sub(r"#+\d+\.\d+\.", "", str(error).partition("\n")[0])
        raise Unreadable(f"Polars could not give the columns: {cause}") from error


@contextmanager
def before_the_charge() -> Iterator[None]:
    """For reading private rows. What Polars says may quote a cell, so only its kind is kept."""
    try:
        with planning(), reading_private_rows():
            yield
    except Unreadable as error:
        kind = type(error.__cause__ or error).__name__
        raise InvalidValue(
            f"Polars could not read the frame ({kind}). Collect it yourself to see why. "
            "Nothing was spent."
        ) from None
    except FileError as error:
        error.add_note("Nothing was spent.")
        raise
