"""Counts, with noise, the cells of text that are not of the type that a release reads them as.

Such a cell becomes null, or drops its row, and no cell may raise an error. So the gate fails where
a noisy count shows that they are many.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._base.arrays import Integers
from tirai._columns.declared_types import FALSE_ALARM, may_be_thousands, unreadable_share
from tirai._dp.contributions import bound_contributions
from tirai._dp.share import BudgetShare
from tirai._dp.unit import PrivacyUnit
from tirai._engine.table import PartitionedTable
from tirai.release._policy.model import Source

# A sentence for the gate, and whether it passes.
Finding = tuple[str, bool]


@dataclass(frozen=True)
class TextColumn:
    """The column `name` of the policy's `section`, which is at `where`. It is read as `dtype`."""

    where: str
    section: Source
    name: str
    dtype: pl.DataType
    # A cell such as 1.234 counts as unreadable if 1234 is at most this.
    doubtful_up_to: float = 0

    @property
    def label(self) -> str:
        return f"{self.where}: {self.name}"

    @property
    def reading(self) -> str:
        """All that the policy says of how to read it."""
        return f"{self.dtype} {self.section.read.model_dump_json(exclude_none=True)}"

    def flags(self, text: pl.Series, typed: pl.Series) -> pl.Series:
        """Whether each cell is unreadable, or null where it is null or blank."""
        text, missing = text.cast(pl.String), typed.is_null()
        if self.doubtful_up_to >= 1000:
            missing |= may_be_thousands(text, typed, self.doubtful_up_to)
        if not missing.any():
            return missing
        return missing.set(missing & text.str.strip_chars().eq("").fill_null(True), None)

    def finding(self, share: float | None) -> Finding:
        noun, hint = _wording(self.dtype)
        if share is None:
            text = f"A noisy count does not show many cells of {self.name!r} that are not {noun}."
            return text, True
        doubt = (
            ' That includes cells such as 1.234, which may mean 1234, until read has decimal = "." '
            'or decimal = ",", thousands = ".".'
        )
        return (
            f"By a noisy count, about {share:.0%} of the filled cells of {self.name!r} are not "
            f"{noun}. Say in {self.where} {hint}what means null, as read = "
            '{ null = "NA" }.' + doubt * (self.doubtful_up_to >= 1000),
            False,
        )


class Check(NamedTuple):
    """A `column` whose `TextColumn.flags` are the column `flag` of the stored `rows`.

    Each flag must depend on its own unit alone. With `outlasts`, a person may still have flags once
    their unit, which is their rows in one period, is removed.
    """

    column: TextColumn
    rows: PartitionedTable
    flag: str
    person: str | None
    outlasts: bool = False


def count_unreadable(checks: Sequence[Check], share: BudgetShare) -> dict[str, float | None]:
    """For each label, the noisy share of unreadable cells, or `None` unless it is clearly large.

    Each check is a histogram of two counts. A person counts in it once, with a random one of their
    cells, so its sensitivity is one whatever the bounds on their rows. One who outlasts their unit
    can move from one count to the other, which changes both.
    """
    noise = share.for_units(sum(1 + check.outlasts for check in checks))
    add_noise, margin = share.spend(noise), noise.threshold(Fraction(FALSE_ALARM))

    def measure(rows: PartitionedTable, flag: str, person: str | None) -> float | None:
        def counts() -> Integers:
            """The units whose cell is readable, and those whose cell is not."""
            filled = rows.columns([flag] if person is None else [flag, person])
            filled = filled.map(lambda part: part.filter(part[flag].is_not_null()))
            sample = bound_contributions(filled, PrivacyUnit(person, 1, 1), share.seeds)
            return sample.sum(lambda part: np.array([(~part[flag]).sum(), part[flag].sum()]))

        # If no cell is unreadable, no sample has one, and the other count is all but never needed.
        exact = counts() if rows.columns([flag]).sum(lambda part: part[flag].sum()) else None
        [unreadable] = add_noise(np.array([0]) if exact is None else exact[1:]).tolist()
        if unreadable < margin:
            return None
        [readable] = add_noise((counts() if exact is None else exact)[:1]).tolist()
        return unreadable_share(unreadable, readable, margin)

    return {column.label: measure(rows, flag, person) for column, rows, flag, person, _ in checks}


def findings_of(checks: Iterable[Check], shares: Mapping[str, float | None]) -> tuple[Finding, ...]:
    columns = (check.column for check in checks)
    return tuple(each.finding(shares[each.label]) for each in columns if each.label in shares)


def failed(findings: Iterable[Finding]) -> list[str]:
    return [sentence for sentence, passed in findings if not passed]


def _wording(dtype: pl.DataType) -> tuple[str, str]:
    """What the cells should be, and the option of reading that can make them so."""
    spelled = "how they are spelled, such as read = {{ {} }}, or "
    if dtype.is_numeric():
        noun = "whole numbers like 1234" if dtype.is_integer() else "numbers like 1234.5"
        return noun, spelled.format('thousands = "," } or read = { decimal = ","')
    if dtype in (pl.Date, pl.Datetime):
        return "dates like 2024-12-31", spelled.format('date_format = "%d/%m/%Y"')
    noun = "true or false" if dtype == pl.Boolean else "times like 23:59:00"
    return noun, "its categories as text, or "
