"""Keeps the cells of a table out of errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from tirai._base.errors import InvalidValue, TiraiError, Unreadable

# A panic is no `Exception`, so few programs would catch it.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
CANNOT_READ = "Polars could not read the frame ({kind}). Collect it yourself to see why."


@contextmanager
def redact_errors(
    message: str = CANNOT_READ,
    error: type[TiraiError] = InvalidValue,
    *,
    also: tuple[type[Exception], ...] = (),
) -> Iterator[None]:
    """Raises `error(message)` in the place of any error of Polars, whose text may quote a cell.

    `{kind}` in the message becomes the name of the replaced error's type. The types in `also` are
    replaced too. tirai's own errors pass, except for an `Unreadable` that is an `error`, since it
    may quote what Polars said of a plan.
    """
    caught: tuple[type[BaseException], ...] = (Unreadable, *POLARS_ERRORS, *also)
    try:
        yield
    except caught as fault:
        is_reworded = isinstance(fault, Unreadable) and isinstance(fault, error)
        if isinstance(fault, TiraiError) and not is_reworded:
            raise
        first = fault.__context__ if is_reworded else None
        raise error(message.replace("{kind}", type(first or fault).__name__)) from None
