"""What a method decides: the label of each row, and whether it is kept."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from tirai._engine.ops import ROWS
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._hierarchy.levels import Level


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
    def _count_labels(self) -> dict[str, pl.DataFrame]:
        """For each relabelled column: each `value` and `label` of the kept rows, and their rows."""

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
    return labels.cast(pl.Categorical(pl.Categories.random())) if is_string else labels
