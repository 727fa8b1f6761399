"""Every error that tirai raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from tirai._base.wording import FRONT_END, FrontEnd, render


class TiraiError(Exception):
    """The base of every error that tirai raises."""

    def __str__(self) -> str:
        return render(super().__str__())


class InvalidValue(TiraiError, ValueError):
    """An argument has the right type and a value that cannot be used."""


class InvalidType(TiraiError, TypeError):
    """An argument, or a column, has a type that cannot be used."""


class BudgetExceeded(TiraiError):
    """A release needs more privacy budget than is left. Nothing was spent."""


class FileError(TiraiError, OSError):
    """A file cannot be read or written."""


class MissingExtra(TiraiError, ImportError):
    """An optional package is not installed."""


class OutOfReach(InvalidValue):
    """No allowed generalization meets the k, l or t that was asked for."""


class Unreadable(InvalidValue):
    """Polars failed on the caller's own frame, or on an expression for it."""


class OtherSpelling(InvalidValue):
    """Numbers or dates would be taken for categories, and an option of reading would cure that."""


class UnreadableCells(InvalidValue):
    """A noisy count shows that many cells are not of their declared type. The budget is spent."""


class InputChanged(FileError):
    """A file or frame changed while it was being read. The argument says what changed."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} changed while it was being read, so there is no result. Run again on "
            "input that holds still: a copy, or a LazyFrame that gives the same rows each time."
        )


@contextmanager
def front_end(name: FrontEnd) -> Iterator[None]:
    """Messages name options in the words of that front end, also once an error has left it."""
    token = FRONT_END.set(name)
    try:
        yield
    except TiraiError as error:
        error.args = tuple(render(each) if isinstance(each, str) else each for each in error.args)
        raise
    finally:
        FRONT_END.reset(token)
