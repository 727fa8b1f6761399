"""What is said when Polars cannot give the rows."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import polars as pl

from tirai._base.errors import FileError, InvalidType, TiraiError, Unreadable
from tirai._base.redaction import CANNOT_READ, POLARS_ERRORS, plain_cause, redact_errors
from tirai._io.streams import PRIVATE_ROWS, watching

_CANNOT_RUN = (
    "Polars could not give the columns ({kind}). If a file of the frame is damaged, replace it. "
    "Otherwise collect the frame yourself to see why."
)


@contextmanager
def planning() -> Iterator[None]:
    """For finding the types of a plan. That reads no row, so Polars may say what is wrong."""
    try:
        yield
    except TiraiError:
        raise
    except (*POLARS_ERRORS, OSError) as error:
        # Without the tags by which tirai tells columns apart.
        cause = re.sub(r"#+\d+\.\d+\.", "", plain_cause(error))
        raise Unreadable(f"Polars could not give the columns: {cause}.") from error


@contextmanager
def running(plan: pl.LazyFrame | None = None) -> Iterator[None]:
    """For reading the rows of the caller's own frame. The streams of its `plan` are watched."""
    watch = nullcontext() if plan is None else watching(plan)
    with redact_errors(_CANNOT_RUN, Unreadable, also=(OSError,)), watch:
        yield


def converting() -> AbstractContextManager[None]:
    """For taking over the table of another library."""
    return redact_errors(
        "The table cannot be converted to Arrow. Give each column one type, such as by "
        "astype('string') on a pandas column of mixed objects. If it is a stream, check that "
        "it can be read to its end.",
        InvalidType,
        also=(TypeError, ValueError),
    )


@contextmanager
def before_the_charge() -> Iterator[None]:
    """For reading private rows. An error quotes no cell, and says that nothing was spent."""
    token = PRIVATE_ROWS.set(True)
    try:
        with redact_errors(f"{CANNOT_READ} Nothing was spent.", also=(OSError,)):
            yield
    except FileError as error:
        error.add_note("Nothing was spent.")
        raise
    finally:
        PRIVATE_ROWS.reset(token)
