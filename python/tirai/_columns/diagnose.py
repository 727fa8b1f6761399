"""Recognizes values that are not written plainly, and names the option that reads them.

It never converts them: only the user knows what 01/02/2024 and 1,234 mean.
"""

import warnings
from collections.abc import Mapping
from typing import NoReturn

import polars as pl

from tirai._base.errors import OtherSpelling
from tirai._base.wording import option, worded
from tirai._columns.dates import DATE_LIKE, readings

# The marks between thousands, each with the characters that pass for it.
GROUP_MARKS = {",": ",", ".": r"\.", " ": "[ \u00a0\u202f]", "'": "['\u2019]"}
_DECORATED = r"[-+(\u2212]?\p{Sc}? ?\d[\d,.\uff0e]* ?[%\p{Sc}]?[-)]?"
_GROUPING_POINTS = {"decimal": ",", "thousands": "."}
_UNORDERED = worded(
    python="leave it out of ordered=", command="name it in --unordered", policy="ordered = false"
)


def matches(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.contains(f"^(?:{pattern})$")


def _mostly(text: pl.Series, pattern: str, needing: str = "") -> bool:
    """Whether all but a few words, such as n/a, match `pattern`, and one match holds `needing`."""
    if matches(text.head(999), pattern).sum() < 0.75 * len(text.head(999)):
        return False
    found = matches(text, pattern)
    return found.sum() >= 0.75 * len(text) and (found & text.str.contains(needing)).any()


def refuse_grouping_points(distinct: pl.Series) -> None:
    """No program prints 800 beside 12.500 unless the latter is 12500."""
    if (
        matches(distinct, r"-?(0|[1-9]\d{0,2}(\.\d{3})?)").all()
        and matches(distinct, r"-?[1-9]\d*").any()
        and matches(distinct, r".*\.\d\d0").any()
    ):
        refuse(distinct, "seems to have points between thousands", _GROUPING_POINTS)


def refuse_other_spelling(distinct: pl.Series) -> None:
    """Takes the distinct values of a column that is about to stay text."""
    if _mostly(distinct, DATE_LIKE):
        others = distinct.filter(
            matches(distinct, DATE_LIKE) & ~matches(distinct, r"\d{4}-\d\d-\d\d.*")
        )
        if len(others) and (choices := readings(others)):
            # A year of two digits needs its century too, which only the user knows.
            century = {"first_year": 1930} if "%y" in choices[0][0] else {}
            dates = ({"date_format": each, **century} for each in choices)
            refuse(distinct, "holds dates that are not written as 2024-12-31", *dates)
        elif len(others):
            _warn_of_categories(distinct, "its dates have no one spelling", "2024-12-31")
    elif options := _number_spellings(distinct):
        refuse(distinct, "holds numbers that are not written as 1234.5", *options)
    elif _mostly(distinct, _DECORATED, needing=r"[^-+0-9,. ]|-$"):
        _warn_of_categories(distinct, "its numbers have units or unusual signs", "-1234.5")


def _number_spellings(distinct: pl.Series) -> list[dict[str, str]]:
    """Each decimal and thousands mark that reads the column, and is needed to."""
    found = []
    for decimal in ".,":
        for thousands in (None, *(mark for mark in GROUP_MARKS if mark != decimal)):
            number = number_pattern(decimal, thousands)
            marked = GROUP_MARKS[thousands] if thousands else ","
            if _mostly(distinct, number, needing=marked):
                found.append((decimal, thousands))
    # A decimal mark alone reads less than it does with a thousands mark, and 1 234 needs neither.
    found = [(d, t) for d, t in found if t or not any(d == other and u for other, u in found)]
    needed = ((d, t) for d, t in found if d == "." or (".", t) not in found)
    return [{"decimal": d} | ({"thousands": t} if t else {}) for d, t in needed]


def number_pattern(decimal: str, thousands: str | None) -> str:
    grouped = f"|[1-9][0-9]{{0,2}}({GROUP_MARKS[thousands]}[0-9]{{3}})+" if thousands else ""
    return f"[-+]?([0-9]*{grouped})([{decimal}][0-9]+)?([eE][-+]?[0-9]+)?"


def refuse(series: pl.Series, fault: str, *choices: Mapping[str, object]) -> NoReturn:
    """Each of `choices` is a set of options of reading that would cure the `fault`."""
    which = ", whichever the file means" if len(choices) > 1 else ""
    options = " or ".join(option(**each) for each in choices)
    raise OtherSpelling(
        f"Column {series.name!r} {fault}. Pass {options}{which}. In a frame, cast the column. If "
        f"it holds codes, give it a hierarchy or, if it is sensitive, {_UNORDERED}."
    )


def _warn_of_categories(series: pl.Series, cause: str, plain: str) -> None:
    warnings.warn(
        f"Column {series.name!r} is treated as categories, as {cause}. Write them as {plain}.",
        stacklevel=4,
    )
