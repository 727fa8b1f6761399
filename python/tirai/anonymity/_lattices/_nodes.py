"""Counts one generalization of a table in parts: which classes go, and what that costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._engine.ops import ROWS, count_by, left_join
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import Requirement
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy
from tirai.anonymity._risk.frequency_set import SIZE, Secret, Tallied

Node = tuple[int, ...]
# Too few rows, people or distinct values, which no finer class can mend; a low l; a high t.
_HOPELESS, _NARROW, _FAR = "hopeless", "narrow", "far"


@dataclass(frozen=True)
class Coded:
    """The cells of `table` are the numbers of groups at the levels `low`."""

    table: Tallied
    low: Node

    def at(self, ladders: Sequence[EncodedHierarchy], node: Node) -> "Coded":
        if node == self.low:
            return self
        steps = {
            name: ladder.groups[level][ladder.first_values(low)]
            for name, ladder, low, level in zip(
                self.table.quasi, ladders, self.low, node, strict=True
            )
        }

        def climbed(part: pl.DataFrame) -> list[pl.Series]:
            return [pl.Series(step.take(part[name].to_numpy())) for name, step in steps.items()]

        return Coded(self.table.coarsened(climbed, len(steps)), node)


class Totals(NamedTuple):
    """Of some classes. `spreads` is by column: for each row, the other values under its label."""

    rows: int
    squares: int
    spreads: tuple[int, ...]

    def plus(self, other: "Totals") -> "Totals":
        spreads = tuple(a + b for a, b in zip(self.spreads, other.spreads, strict=True))
        return Totals(self.rows + other.rows, self.squares + other.squares, spreads)


class Counted(NamedTuple):
    kept: Totals
    hopeless: Totals
    # The least discernibility of this node and of every coarser one.
    floor: int
    # The keys of the classes that are dropped, a round at a time.
    dropped: list[PartitionedTable]


@dataclass(frozen=True)
class Counter:
    ladders: list[EncodedHierarchy]
    weights: list[float]
    # For each column, the rows that have each value.
    histograms: list[NDArray[np.uint64]]
    needs: Requirement
    rows: int

    def spreads(self, column: int, level: int) -> NDArray[np.uint64]:
        return np.bincount(self.ladders[column].groups[level]).astype(np.uint64) - np.uint64(1)

    @cached_property
    def totals(self) -> list[list[int]]:
        """By column and level, the sum of the spreads of all rows."""
        return [
            [
                int(self.spreads(at, level)[groups] @ rows)
                for level, groups in enumerate(each.groups)
            ]
            for at, (each, rows) in enumerate(zip(self.ladders, self.histograms, strict=True))
        ]

    def loss(self, spreads: Sequence[int], dropped: int) -> float:
        columns = [
            (w, len(each.groups[0])) for w, each in zip(self.weights, self.ladders, strict=True)
        ]
        return _core.mean_loss(columns, list(spreads), dropped, self.rows)

    def cost(self, kept: Totals) -> tuple[int, float, int]:
        """The rows dropped, the loss and the discernibility."""
        dropped = self.rows - kept.rows
        return dropped, self.loss(kept.spreads, dropped), kept.squares + dropped * self.rows

    def count(self, coded: Coded, node: Node, limit: int) -> Counted:
        """Drops the classes that fail k or l, and then those too far from the rest, until none is.

        Gives up once more than `limit` rows are gone.
        """
        table, needs = coded.at(self.ladders, node).table, self.needs
        keys, spreads = table.quasi, [self.spreads(*each) for each in enumerate(node)]
        judge, add_up = (
            partial(_judged, table.secrets, needs),
            partial(_sums, keys, spreads, needs.k),
        )
        first, dropped, left = None, [], self.rows
        while True:
            judged = table.classes(needs.c, needs.l or 0).map(judge)
            sums = judged.fold(add_up, _Sums.plus)
            first = first or sums
            kept, reason = (
                (sums.diverse, _NARROW) if sums.diverse.rows < left else (sums.close, _FAR)
            )
            if kept.rows < left:
                dropped.append(judged.map(partial(_failing, keys, reason)))
            settled = needs.t is None or kept.rows in (0, left)
            if settled or self.rows - kept.rows > limit:
                return Counted(kept, first.hopeless, first.floor, dropped)
            rest = without(table.entries, keys, dropped[-1:])
            table, left = replace(table, entries=rest.persist()), kept.rows


def without(
    parts: PartitionedTable, keys: list[str], dropped: list[PartitionedTable]
) -> PartitionedTable:
    """The rows whose `keys` are not those of a dropped class. No name may start like a key."""
    gone = f"{keys[0]} is gone"
    for classes in dropped:
        named = classes.map(lambda part: pl.DataFrame(dict(zip(keys, part, strict=True))))
        marked = count_by(named, keys).map(lambda part: part.rename({ROWS: gone}))
        parts = left_join(parts, marked, keys).map(lambda p: p.filter(p[gone].is_null()).drop(gone))
    return parts


class _Sums(NamedTuple):
    floor: int
    hopeless: Totals
    # The classes that meet k and l, and those that meet t too.
    diverse: Totals
    close: Totals

    def plus(self, other: "_Sums") -> "_Sums":
        return _Sums(self.floor + other.floor, *map(Totals.plus, self[1:], other[1:]))


def _judged(secrets: list[Secret], needs: Requirement, classes: pl.DataFrame) -> pl.DataFrame:
    def short_of_l(measure: str) -> list[pl.Expr]:
        return [pl.col(secret.field(measure)) < (needs.l or 0) for secret in secrets]

    hopeless = pl.any_horizontal(pl.col(SIZE) < needs.k, *short_of_l("l"))
    kind = "l" if needs.diversity == "distinct" else needs.diversity
    narrow = pl.any_horizontal(hopeless, *short_of_l(kind))
    far = [pl.col(secret.field("t")) > needs.t for secret in secrets if needs.t is not None]
    verdicts = {_HOPELESS: hopeless, _NARROW: narrow, _FAR: pl.any_horizontal(narrow, *far)}
    return classes.with_columns(**verdicts)


def _failing(keys: list[str], reason: str, classes: pl.DataFrame) -> pl.DataFrame:
    return classes.filter(reason).select(keys)


def _sums(
    keys: list[str], spreads: list[NDArray[np.uint64]], k: int, classes: pl.DataFrame
) -> _Sums:
    every = classes[ROWS].to_numpy()
    columns = [
        spread.take(classes[key].to_numpy()) for key, spread in zip(keys, spreads, strict=True)
    ]

    def squares(rows: NDArray[np.uint64], least: int = 0) -> int:
        # Beyond 2^32 rows, the sum could pass 64 bits.
        exact = rows if rows.sum() < 2**32 else rows.astype(object)
        return int(exact @ np.maximum(exact, least))

    def totals(chosen: pl.Series) -> Totals:
        rows = every * chosen.to_numpy()
        return Totals(int(rows.sum()), squares(rows), tuple(int(rows @ each) for each in columns))

    return _Sums(
        squares(every, k),
        totals(classes[_HOPELESS]),
        totals(~classes[_NARROW]),
        totals(~classes[_FAR]),
    )
