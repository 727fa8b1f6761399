"""Chooses the type of a column of text from a noisy histogram of what its cells spell.

A spelling counts only if it stands clear of the noise, of one person's rows and of a few strays.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._columns.declared_types import FALSE_ALARM, SMALL_SHARE
from tirai._dp.noise import Noisy
from tirai._dp.share import BudgetShare
from tirai._engine.ops import ROWS, shrunk
from tirai._engine.table import PartitionedTable
from tirai.synth._spellings import Spelling, count_spellings
from tirai.synth._values import Values

# The shares of the budget if every column is counted, counted again, or searched for categories.
FIRST_COUNT, SECOND_COUNT, SEARCH = 0.01, 0.08, 0.2
# Noise alone makes a spelling count with about this chance.
_BY_CHANCE = 1e-6
_STRAY_SHARE = 0.001

_INTEGERS = (Spelling.SHORT_INTEGER, Spelling.INTEGER)
_THREE_DECIMALS = (Spelling.THREE_DECIMALS, Spelling.THREE_DECIMALS_PADDED)
_FRACTIONS = (Spelling.FRACTION, *_THREE_DECIMALS)
NUMBERS = (*_INTEGERS, *_FRACTIONS, Spelling.OTHER_NUMBER)
DATES = (Spelling.DATE, Spelling.TIMESTAMP, Spelling.ZONED_TIMESTAMP, Spelling.OTHER_DATE)
_BOOLEANS = (Spelling.BOOLEAN,)

Family = Sequence[Spelling]
Respell = Callable[[pl.Series], pl.Series]


@dataclass(frozen=True)
class Votes:
    """The noisy rows of each `Spelling`. One person has at most `rows_each` of them."""

    noisy: Noisy
    rows_each: int

    @classmethod
    def together(cls, columns: Sequence["Votes"]) -> "Votes":
        counts = np.sum([votes.noisy.counts for votes in columns], axis=0)
        sigma = math.hypot(*(votes.noisy.sigma for votes in columns))
        noisy = columns[0].noisy._replace(counts=counts, sigma=sigma)
        return cls(noisy, columns[0].rows_each * len(columns))

    def rows(self, family: Family = tuple(Spelling)) -> float:
        return float(self.noisy.counts[list(family)].sum())

    def has(self, *family: Spelling, chance: float = _BY_CHANCE) -> bool:
        """Whether those spellings, together or any one of them, clearly occur."""
        strays = self.rows_each + _STRAY_SHARE * max(self.rows(), 0)
        most = max(self.rows([spelling]) for spelling in family)
        together = self.rows(family) > strays + self.noisy.tail(chance, len(family))
        return together or most > strays + self.noisy.tail(chance)

    def are_conclusive(self) -> bool:
        """Whether less noise could hardly change the type."""
        margin = self.noisy.tail(_BY_CHANCE)
        text = self.rows([Spelling.WORD, Spelling.CODE])
        return margin < SMALL_SHARE * self.rows() or 10 * margin < text

    def doubt(self) -> float:
        """How many cells of another type the vote may have missed, unless it saw a misspelling."""
        if self.has(Spelling.OTHER_NUMBER) or self.has(Spelling.OTHER_DATE):
            return 0.0
        return self.noisy.tail(_BY_CHANCE) + self.noisy.tail(FALSE_ALARM)

    def leader(self, families: Sequence[Family] = (NUMBERS, DATES, _BOOLEANS)) -> Family | None:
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
        only_days = self.has(Spelling.DATE, Spelling.OTHER_DATE) and not self.has(
            Spelling.TIMESTAMP
        )
        return pl.Date() if only_days else pl.Datetime("us")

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


class Ballot(NamedTuple):
    """One private column, and how its cells are rewritten before they are counted."""

    table: PartitionedTable
    name: str
    respell: Respell

    def poll(self, first: BudgetShare, second: Callable[[], BudgetShare]) -> Votes:
        """Takes the `second` allowance only where the first leaves doubt."""
        name, respell = self.name, self.respell

        def counted(part: pl.DataFrame) -> np.ndarray:
            distinct = shrunk(part.to_series().to_frame("text"), ["text"])
            return count_spellings(respell(distinct["text"]), distinct[ROWS])

        counts = self.table.columns([name]).sum(counted)
        votes = Votes(first.measure(counts), first.rows)
        return votes if votes.are_conclusive() else Votes(second().measure(counts), first.rows)

    def elect(self, votes: Votes, search: Callable[[], BudgetShare]) -> pl.DataType | None:
        """The type of a column of which nothing is declared, or `None` if nothing is clear."""
        if votes.has(Spelling.CODE):
            return pl.String()
        if (leader := votes.leader()) is None:
            return pl.String() if votes.has(Spelling.WORD) else None
        others = [each for each in Spelling if each not in (*leader, Spelling.MISSING)]
        mixed = any(map(votes.has, others))
        if leader == _BOOLEANS:
            return pl.String() if mixed else pl.Boolean()
        if mixed and self._holds_categories(votes, leader, others, search()):
            return pl.String()
        return votes.number_type(pl.Int64()) if leader == NUMBERS else votes.date_type()

    def _holds_categories(
        self, votes: Votes, leader: Family, others: Family, allowance: BudgetShare
    ) -> bool:
        """For a column of numbers or dates and other text, which its common values decide.

        1, 2, 3 and 4+ are categories, and so are ticket numbers of which many have letters. Incomes
        among which some say "refused" are numbers: as text, they would be too rare to learn.
        """
        if allowance.pure:
            return votes.rows(others) > votes.rows(leader)
        # Up to about ten categories could lie just under the threshold for common values.
        unseen = 10 * 7 * allowance.sigma()
        keys, noisy = Values.of(self.table, self.name).common(pl.Series.is_not_null, allowance)
        values, rows = keys.to_series(), pl.Series(noisy, dtype=pl.Int64)
        common = count_spellings(self.respell(values), rows)
        # Many rows are zero in most measurements.
        zeros = float(rows.filter(values.cast(pl.String).cast(pl.Float64, strict=False) == 0).sum())
        rare = votes.rows(leader) - common[list(leader)].sum()
        if rare < max(0.25 * (votes.rows(leader) - zeros), unseen):
            return True
        rare_text = votes.rows(others) - common[list(others)].sum()
        return bool(rare_text > 0.1 * votes.rows(leader))
