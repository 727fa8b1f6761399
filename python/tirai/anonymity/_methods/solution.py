"""What a method decides: the label of each row and whether it is kept, or else what is in reach."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from tirai._base.errors import OutOfReach
from tirai._engine.ops import ROWS
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import DIVERSITIES, PrivacyCriteria
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._hierarchy.levels import Level
from tirai.anonymity._recoding import Recoding
from tirai.anonymity._risk.frequency_set import FrequencySet, Measures
from tirai.anonymity._utility import Utility, measure_utility


class ChosenLevel(NamedTuple):
    """A column's generalization level, by number and in full. Level 0 is `None`."""

    number: int
    level: Level | None
    weight: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(ABC):
    """Nothing has recounted it or screened its columns: whoever releases the rows must."""

    method: str
    criteria: PrivacyCriteria
    rows: int
    suppressed: int = 0
    loss: float
    discernibility: int
    proven_best: bool = False
    # Only a full-domain generalization has these two.
    levels: dict[str, ChosenLevel] = field(default_factory=dict)
    hierarchies: dict[str, Hierarchy] = field(default_factory=dict)
    # The labels that each quasi-identifier can have. At level 0 they are its values.
    labels: dict[str, pl.Series]
    # The quasi-identifiers that are not left as they are, and those of which one label is left.
    relabelled: list[str]
    hidden: list[str]
    # Those whose labels are ranges, which a CSV spells so that they are no dates.
    banded: list[str]

    @abstractmethod
    def relabel(
        self, rows: PartitionedTable, kept: str | None = None, categorical: bool = False
    ) -> PartitionedTable:
        """Labels the rows that were solved, which come in the same order, with any other columns.

        Suppressed rows are left out, unless `kept` names a Boolean column to add. Their labels are
        then null. No label of theirs is in a buffer. With `categorical`, the quasi-identifiers that
        end as text are Categoricals.
        """

    @abstractmethod
    def recoding(self) -> Recoding:
        """The true values and the labels of the distinct rows, from which utility is measured."""

    def utility(self, dropped: pl.DataFrame | None = None) -> Utility:
        """Also counts any rows that were `dropped` before the table was solved."""
        recoding = self.recoding()
        whole = recoding if dropped is None else recoding.with_dropped(dropped)
        return measure_utility(whole, self.criteria.k)

    @abstractmethod
    def _count_labels(self) -> dict[str, pl.DataFrame]:
        """For each relabelled column: each `value` and `label` of the kept rows, and their rows."""

    def to_screen(self) -> list[pl.Series]:
        """The labels that could still name someone. A band only looks like a phone number."""
        return [labels for name, labels in self.labels.items() if name not in self.banded]

    def column_losses(self) -> dict[str, float]:
        """The mean of (g - 1) / (m - 1), where a row's label stands for g of m released values."""
        others = (pl.len().over("label").cast(pl.UInt64) - 1).dot(ROWS)
        losses = dict.fromkeys(self.labels, 0.0)
        for name, pairs in self._count_labels().items():
            most = (self.rows - self.suppressed) * max(pairs["value"].n_unique() - 1, 1)
            losses[name] = pairs.select(others).item() / most
        return losses


def as_categorical(labels: pl.Series) -> pl.Series:
    """Text as a Categorical of its own, which later passes read several times as fast."""
    is_string = labels.dtype == pl.String
    codes = (
        pl.UInt8 if len(labels) < 2**8 - 1 else pl.UInt16 if len(labels) < 2**16 - 1 else pl.UInt32
    )
    return (
        labels.cast(pl.Categorical(pl.Categories.random(physical=codes))) if is_string else labels
    )


def measure_as_one_class(table: FrequencySet, criteria: PrivacyCriteria) -> Measures:
    """Raises if even that falls short: no class has more people, or more distinct values."""
    whole = table.regroup(["all"], lambda part: part.with_columns(all=pl.lit(0, pl.UInt8)))
    found = whole.measure(criteria.c)
    if (size := min(found.classes)) < criteria.k:
        has = f"{size:,} {'people' if criteria.person else 'rows'}"
        raise OutOfReach(
            f"k={criteria.k} is out of reach: the table has {has}. Ask for k={size} or less."
        )
    for name, worst in zip(criteria.protected, found.worst, strict=True):
        if worst.l < (criteria.l or 0):
            raise OutOfReach(
                f"l={criteria.l} is out of reach: the whole table has l={worst.l} for "
                f"{name!r}. Ask for no more."
            )
    return found


def strictest(reached: Measures, criteria: PrivacyCriteria) -> str:
    """The strictest criteria of the same kind that these classes meet."""
    parts, worst = [f"k={min(reached.classes)} or less"], reached.worst
    if criteria.l is not None:
        l = min(each[DIVERSITIES.index(criteria.diversity)] for each in worst)
        parts.append(f"l={math.floor(l)} or less")
    if criteria.t is not None:
        parts.append(f"t={math.ceil(max(each.t for each in worst) * 1000) / 1000} or more")
    return " and ".join(parts)
