"""A noisy histogram of what the cells of a column of text spell, and the type that it shows.

A spelling counts only if it stands clear of the noise, of one person's rows and of a few strays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tirai._columns.declared_types import FALSE_ALARM, SMALL_SHARE
from tirai._dp.noise import Noisy
from tirai.synth._text_types.spellings import Spelling
from tirai.synth._text_types.unreadable import BY_CHANCE

_STRAY_SHARE = 0.001

_INTEGERS = (Spelling.SHORT_INTEGER, Spelling.INTEGER)
_THREE_DECIMALS = (Spelling.THREE_DECIMALS, Spelling.THREE_DECIMALS_PADDED)
_FRACTIONS = (Spelling.FRACTION, *_THREE_DECIMALS)
NUMBERS = (*_INTEGERS, *_FRACTIONS, Spelling.OTHER_NUMBER)
DATES = (Spelling.DATE, Spelling.TIMESTAMP, Spelling.ZONED_TIMESTAMP, Spelling.OTHER_DATE)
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
        if self.has(Spelling.OTHER_NUMBER) or self.has(Spelling.OTHER_DATE):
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

    def date_type(self) -> pl.DataType:
        if self.has(Spelling.ZONED_TIMESTAMP):
            return pl.Datetime("us", "UTC")
        days = self.has(Spelling.DATE, Spelling.OTHER_DATE)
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
