"""A noisy histogram of what the cells of a column of text spell, and the type that it shows.

Each cell is judged on its own. A spelling counts only if it stands clear of the noise, of one
person's rows and of a few strays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._columns import codes, dates
from tirai._columns.declared_types import FALSE_ALARM, SMALL_SHARE
from tirai._columns.diagnose import GROUP_MARKS, matches, number_pattern
from tirai._columns.lexicon import MISSING
from tirai._dp.noise import Noisy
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
    # Such as 31/12/2024 and 12/31/2024, which show the order of the other dates too.
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    # Such as 20241231.
    INTEGER_OR_DATE = auto()


_WHOLE = "[-+]?(0|[1-9][0-9]{0,17})"
_SHORT = "[-+]?[1-9][0-9]{0,2}"
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_DAY, _YEAR = "(0?[1-9]|[12][0-9]|3[01])", "([0-9]{2}){1,2}"
_ANY_MONTH, _NO_MONTH = "(0?[1-9]|1[012])", "(1[3-9]|2[0-9]|3[01])"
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
    (Spelling.INTEGER_OR_DATE, dates.COMPACT_PATTERN),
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
    (Spelling.DAY_FIRST, f"{_NO_MONTH}[-/.]{_ANY_MONTH}[-/.][0-9]{{4}}([T ][0-9].*)?"),
    (Spelling.MONTH_FIRST, f"{_ANY_MONTH}[-/.]{_NO_MONTH}[-/.][0-9]{{4}}([T ][0-9].*)?"),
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
    text: pl.Series,
    options: Options,
    *,
    numeric: bool = False,
    by_value: bool = False,
    formats: Sequence[str] = (),
) -> pl.Series:
    """Rewrites the cells plainly: for numbers if `numeric`, and otherwise for any type.

    `by_value` takes 3.0 for 3. Three zeros stay, as they may be thousands. Unless the options say
    how dates are written, those with one reading are rewritten, and those in `formats`.
    """
    cells = text.cast(pl.String)
    if options.decimal == "," and not options.thousands:
        # With a fourth decimal, 1,234 is not mistaken for a 1.234 that may mean 1234.
        cells = cells.str.replace(r"^[-+]?[0-9]+,[0-9]{3}$", "${0}0")
    cells = (replace(options, date_format=()) if numeric else options).plain(cells)
    if not (numeric or options.date_format):
        sure = partial(dates.plain_where_sure, formats=(*dates.IN_ANY_COUNTRY, *formats))
        cells = codes.by_value(cells, sure)
    return cells.str.replace(r"^([-+]?[0-9]+)\.(0{0,2}|0{4,})$", "${1}") if by_value else cells


# Noise alone brings a warning, or makes a spelling count in a vote, with about this chance.
# That costs the user less than an error, so it needs less evidence.
BY_CHANCE = 1e-6
_STRAY_SHARE = 0.001

_INTEGERS = (Spelling.SHORT_INTEGER, Spelling.INTEGER, Spelling.INTEGER_OR_DATE)
_THREE_DECIMALS = (Spelling.THREE_DECIMALS, Spelling.THREE_DECIMALS_PADDED)
_FRACTIONS = (Spelling.FRACTION, *_THREE_DECIMALS)
_OTHER_DATES = (Spelling.OTHER_DATE, Spelling.DAY_FIRST, Spelling.MONTH_FIRST)
NUMBERS = (*_INTEGERS, *_FRACTIONS, Spelling.OTHER_NUMBER)
DATES = (Spelling.DATE, Spelling.TIMESTAMP, Spelling.ZONED_TIMESTAMP, *_OTHER_DATES)
BOOLEANS = (Spelling.BOOLEAN,)

Family = Sequence[Spelling]


@dataclass(frozen=True)
class Votes:
    """The noisy rows of each `Spelling`. One person has at most `max_rows` of them."""

    noisy: Noisy
    max_rows: int

    @classmethod
    def together(cls, columns: Sequence["Votes"]) -> "Votes":
        counts = np.sum([votes.noisy.counts for votes in columns], axis=0)
        sigma = math.hypot(*(votes.noisy.sigma for votes in columns))
        noisy = columns[0].noisy._replace(counts=counts, sigma=sigma)
        return cls(noisy, columns[0].max_rows * len(columns))

    def rows(self, family: Family = tuple(Spelling)) -> float:
        return float(self.noisy.counts[list(family)].sum())

    def has(self, *family: Spelling, chance: float = BY_CHANCE) -> bool:
        """Whether those spellings, together or any one of them, clearly occur."""
        strays = self.max_rows + _STRAY_SHARE * max(self.rows(), 0)
        most = max(self.rows([spelling]) for spelling in family)
        together = self.rows(family) > strays + self.noisy.tail(chance, len(family))
        return together or most > strays + self.noisy.tail(chance)

    def are_conclusive(self) -> bool:
        """Whether less noise could hardly change the type."""
        margin = self.noisy.tail(BY_CHANCE)
        text = self.rows([Spelling.WORD, Spelling.CODE])
        return margin < SMALL_SHARE * self.rows() or 10 * margin < text

    def doubt(self) -> float:
        """How many cells of another type the vote may have missed, unless it saw a misspelling."""
        if self.has(Spelling.OTHER_NUMBER) or self.has(*_OTHER_DATES):
            return 0.0
        return self.noisy.tail(BY_CHANCE) + self.noisy.tail(FALSE_ALARM)

    def leader(self, families: Sequence[Family] = (NUMBERS, DATES, BOOLEANS)) -> Family | None:
        """The commonest of the `families` that clearly occur."""
        return max((each for each in families if self.has(*each)), key=self.rows, default=None)

    def number_type(self, undecided: pl.DataType) -> pl.DataType:
        if self.has(*_FRACTIONS):
            return pl.Float64()
        if not self.has(*NUMBERS):
            return undecided
        # Integers and fractions that are clear only together are a mixture, which is not rounded.
        return pl.Int64() if self.has(*_INTEGERS) else pl.Float64()

    def are_compact_dates(self) -> bool:
        """Whether the integers are dates such as 20241231, apart from a few, such as 99999999."""
        others = [each for each in NUMBERS if each != Spelling.INTEGER_OR_DATE]
        few = SMALL_SHARE * self.rows() + self.noisy.tail(BY_CHANCE, len(others))
        dated = self.rows([Spelling.INTEGER_OR_DATE])
        return self.has(Spelling.INTEGER_OR_DATE) and self.rows(others) < min(few, dated)

    def date_formats(self) -> tuple[str, ...]:
        """Those of the one order of day and month that clearly occurs, if the other does not."""
        day_first, month_first = self.has(Spelling.DAY_FIRST), self.has(Spelling.MONTH_FIRST)
        if day_first == month_first:
            return ()
        return dates.DAY_FIRST if day_first else dates.MONTH_FIRST

    def date_type(self) -> pl.DataType:
        if self.are_compact_dates():
            return pl.Date()
        if self.has(Spelling.ZONED_TIMESTAMP):
            return pl.Datetime("us", "UTC")
        days = self.has(Spelling.DATE, *_OTHER_DATES)
        return pl.Date() if days and not self.has(Spelling.TIMESTAMP) else pl.Datetime("us")

    def share_with_thousands_points(self, suspected: bool) -> float | None:
        """No program prints 800 beside 12.500 unless the latter is 12500.

        Where such points are `suspected`, it is enough that every point may be one.
        """
        telling = (Spelling.SHORT_INTEGER, Spelling.THREE_DECIMALS_PADDED)
        told = all(self.has(each, chance=FALSE_ALARM) for each in telling)
        told |= suspected and self.has(*_THREE_DECIMALS, chance=FALSE_ALARM)
        if self.has(Spelling.FRACTION) or not told:
            return None
        grouped = max(self.rows(_THREE_DECIMALS), *(self.rows([s]) for s in _THREE_DECIMALS))
        return grouped / (grouped + max(self.rows(_INTEGERS), 0))
