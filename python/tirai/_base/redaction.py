"""Keeps the cells of a table, and the inner workings of Polars, out of errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from tirai._base.errors import InvalidValue, TiraiError, Unreadable

# A panic is no `Exception`, so few programs would catch it.
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
CANNOT_READ = "Polars could not read the frame ({kind}). Collect it yourself to see why."
# What is said of an error whose own text cannot be shown.
_KINDS: dict[type[BaseException], str] = {
    pl.exceptions.ColumnNotFoundError: "a column is missing",
    pl.exceptions.DuplicateError: "two columns have one name",
    pl.exceptions.InvalidOperationError: "an operation does not fit a column's type or values",
    pl.exceptions.SchemaError: "the types of its columns do not agree",
    pl.exceptions.ShapeError: "its columns differ in length",
    pl.exceptions.NoDataError: "it has no data",
    FileNotFoundError: "a file is missing",
    OSError: "a file or connection failed",
}
_PLAINLY = {
    r'unable to find column (".*?"); valid columns: \[(.*)\].*': r"there is no column \1 among \2",
    r" \(lhs: .*\); try an explicit cast first": ". Cast a column first",
    r"(?: in)? column 'operand \d+'| \(os error \d+\)|\bdtypes? |\.$": "",
    r"^regex error.*": "the pattern is not a valid regular expression",
    r"\bdyn (?:int|float)\b": "a number",
    # A word in quotes is the name of a column.
    r"(?<![\w\"'])`?str`?(?![\w\"'.])": "String",
    r"(?<![\w\"'])i(8|16|32|64|128)(?![\w\"'])": r"Int\1",
    r"(?<![\w\"'])u(8|16|32|64|128)(?![\w\"'])": r"UInt\1",
    r"(?<![\w\"'])f(16|32|64)(?![\w\"'])": r"Float\1",
}


def plain_cause(error: BaseException) -> str:
    """What Polars says of a plan that read no private row, with types spelled as in Python."""
    cause = str(error).partition("\n")[0]
    for pattern, plain in _PLAINLY.items():
        cause = re.sub(pattern, plain, cause)
    return cause


@contextmanager
def redact_errors(
    message: str = CANNOT_READ,
    error: type[TiraiError] = InvalidValue,
    *,
    also: tuple[type[Exception], ...] = (),
) -> Iterator[None]:
    """Raises `error(message)` in the place of any error of Polars, whose text may quote a cell.

    `{kind}` in the message becomes a few words on the kind of error. The types in `also` are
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
        first = (fault.__context__ if is_reworded else None) or fault
        kinds = (words for kind, words in _KINDS.items() if isinstance(first, kind))
        kind = next(kinds, "a value could not be read or computed")
        raise error(message.replace("{kind}", kind)) from None
