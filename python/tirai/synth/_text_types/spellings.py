"""Sorts the cells of a column of text by what they spell. Each cell is judged on its own."""

from dataclasses import replace
from enum import IntEnum, auto

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns.diagnose import GROUP_MARKS, matches, number_pattern
from tirai._columns.lexicon import MISSING
from tirai._io.options import Options


class Spelling(IntEnum):
    WORD = 0
    # Such as NA.
    MISSING = auto()
    # Digits with a leading zero, or too many for a number.
    CODE = auto()
    BOOLEAN = auto()
    # From 1 to 999, which need no mark between thousands.
    SHORT_INTEGER = auto()
    INTEGER = auto()
    FRACTION = auto()
    # Such as 12.345 and 12.500, whose point may stand between thousands.
    THREE_DECIMALS = auto()
    THREE_DECIMALS_PADDED = auto()
    OTHER_NUMBER = auto()
    DATE = auto()
    TIMESTAMP = auto()
    ZONED_TIMESTAMP = auto()
    OTHER_DATE = auto()


_WHOLE = "[-+]?(0|[1-9][0-9]{0,17})"
_SHORT = "[-+]?[1-9][0-9]{0,2}"
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_DAY, _YEAR = "(0?[1-9]|[12][0-9]|3[01])", "([0-9]{2}){1,2}"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_OTHER_DATE = (
    f"({_DAY}[-/.]{_DAY}[-/.]{_YEAR}|[0-9]{{4}}[-/.]{_DAY}[-/.]{_DAY}"
    f"|{_DAY}[- ]?{_MONTH}[- ]?{_YEAR}|{_MONTH} {_DAY},? [0-9]{{4}})([T ][0-9].*)?"
)
_OTHER_NUMBER = "|".join(
    number_pattern(decimal, mark) for decimal in ".," for mark in GROUP_MARKS if mark != decimal
)
# The first pattern that a cell matches says what it spells. A blank cell spells nothing.
_PATTERNS = [
    (Spelling.SHORT_INTEGER, _SHORT),
    (Spelling.INTEGER, _WHOLE),
    (Spelling.THREE_DECIMALS_PADDED, _SHORT + r"\.[0-9]{2}0"),
    (Spelling.THREE_DECIMALS, _SHORT + r"\.[0-9]{3}"),
    (
        Spelling.FRACTION,
        rf"({_WHOLE}(\.[0-9]*)?|[-+]?\.[0-9]+)([eE][-+]?[0-9]+)?|NaN|[-+]?(inf|Infinity)",
    ),
    (Spelling.DATE, _DATE),
    (Spelling.TIMESTAMP, _DATE + _CLOCK),
    (Spelling.ZONED_TIMESTAMP, _DATE + _CLOCK + "(Z|[-+][0-9]{2}(:?[0-9]{2})?)"),
    (Spelling.BOOLEAN, "(?i:true|false)"),
    (Spelling.MISSING, f"(?i:{'|'.join(map(pl.escape_regex, sorted(MISSING)))})"),
    (Spelling.CODE, r"[-+]?[0-9]+(\.[0-9]*)?"),
    (Spelling.OTHER_DATE, _OTHER_DATE),
    (Spelling.OTHER_NUMBER, f"[-+]?[0-9]*,[0-9]+|{_OTHER_NUMBER}"),
]
_ANY = "|".join(f"(?:{pattern})" for _, pattern in _PATTERNS)


def count_spellings(text: pl.Series, rows: pl.Series) -> NDArray[np.int64]:
    """The rows of each `Spelling`, where each cell of `text` stands for so many `rows`."""
    cells = pl.DataFrame({"text": text.cast(pl.String).str.strip_chars(), "rows": rows})
    cells = cells.filter(pl.col("text") != "")
    counts, filled = np.zeros(len(Spelling), np.int64), int(cells["rows"].sum())
    cells = cells.filter(matches(cells["text"], _ANY))
    for spelling, pattern in _PATTERNS:
        if (found := matches(cells["text"], pattern)).any():
            counts[spelling] = cells["rows"].filter(found).sum()
            cells = cells.filter(~found)
    counts[Spelling.WORD] = filled - counts.sum()
    return counts


def says_missing(text: pl.Series) -> pl.Series:
    return matches(text.cast(pl.String).str.strip_chars(), dict(_PATTERNS)[Spelling.MISSING])


def normalize(
    text: pl.Series, options: Options, *, numeric: bool = False, by_value: bool = False
) -> pl.Series:
    """Rewrites the cells plainly: for numbers if `numeric`, and otherwise for any type.

    `by_value` takes 3.0 for 3. Three zeros stay, as they may be thousands.
    """
    cells = text.cast(pl.String)
    if options.decimal == "," and not options.thousands:
        # With a fourth decimal, 1,234 is not mistaken for a 1.234 that may mean 1234.
        cells = cells.str.replace(r"^[-+]?[0-9]+,[0-9]{3}$", "${0}0")
    cells = (replace(options, date_format=()) if numeric else options).plain(cells)
    return cells.str.replace(r"^([-+]?[0-9]+)\.(0{0,2}|0{4,})$", "${1}") if by_value else cells
