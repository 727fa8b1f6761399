"""Checks of plain arguments, with errors that name the cure."""

import math
from collections.abc import Collection, Iterable
from decimal import Decimal
from difflib import get_close_matches
from fractions import Fraction
from numbers import Integral, Real

from tirai._base.errors import InvalidType, InvalidValue

Number = float | Fraction | Decimal


def check_number(name: str, value: object) -> Fraction:
    """Reads a finite number as the decimal that it prints as, so that 0.1 is one tenth."""
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise InvalidType(f"{name} must be a number, not {type(value).__name__}.")
    try:
        fits = math.isfinite(value) and (float(value) != 0 or value == 0)
    except (OverflowError, ValueError):
        fits = False
    if not fits:
        raise InvalidValue(f"{name} must be a finite number that a float can hold, not {value}.")
    return Fraction(str(value))


def check_positive(name: str, value: object) -> Fraction:
    number = check_number(name, value)
    if number <= 0:
        raise InvalidValue(f"{name} must be greater than 0, not {value}.")
    return number


def check_probability(name: str, value: object) -> Fraction:
    """A number from 0 up to, but without, 1."""
    number = check_number(name, value)
    if not 0 <= number < 1:
        raise InvalidValue(f"{name} must be at least 0 and less than 1, not {value}.")
    return number


def check_range(name: str, value: object, least: float, most: float) -> Fraction:
    """A number from `least` to `most`, which are read as `check_number` reads it."""
    number = check_number(name, value)
    if not Fraction(str(least)) <= number <= Fraction(str(most)):
        raise InvalidValue(f"{name} must be from {least:g} to {most:g}, not {value}.")
    return number


def check_confidence(value: object) -> Fraction:
    if not 0.5 <= (number := check_number("confidence", value)) <= 1 - 1e-12:
        raise InvalidValue(f"confidence must be at least 0.5 and less than 1, not {value}.")
    return number


def check_int(name: str, value: object, least: int, most: int = 2**32 - 2) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InvalidType(f"{name} must be an integer, not {type(value).__name__}.")
    if not least <= int(value) <= most:
        raise InvalidValue(f"{name} must be from {least} to {most:,}, not {value}.")
    return int(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidValue(f"{name} must be one of {listing(choices)}, not {value!r}.")
    return value


def require_column(name: object, columns: Collection[str]) -> None:
    if name not in columns:
        by_spelling = {column.casefold(): column for column in columns}
        close = get_close_matches(str(name).casefold(), by_spelling, n=1)
        hint = (
            f"Did you mean {by_spelling[close[0]]!r}?"
            if close
            else f"The columns are {listing(columns) or 'none'}."
        )
        raise InvalidValue(f"No column {name!r}. {hint}")


def listing(names: Iterable[object], most: int = 12) -> str:
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
