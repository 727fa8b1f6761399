"""Joins in which a private row meets only rows of its own person, or public ones.

The order of a person's joined rows, and which are cut, depend on that person's rows alone.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.codes import physical
from tirai._columns.declared_types import read_as
from tirai._columns.frames import select_columns
from tirai._columns.text import is_text
from tirai._dp.rowwise import Node, flat_type
from tirai._engine.table import PartitionedTable
from tirai.queries._relations._relation import PERSON, Key, Origin, Relation

# "mark" keeps each left row once, and says in a new column whether it has a match.
How = Literal["inner", "left", "mark"]

# A join makes at most so many rows of one person, or as many as they have on its two sides.
MOST_PAIRS = 2**20
# A partition's join is made at once if it has no more rows than this beyond those of its sides.
_ROOM = 2**22


class TooLarge(Exception):
    """The people of a partition must be joined in `args[0]` turns, to fit in memory."""


def joined(
    left: Relation,
    right: Relation,
    on: Sequence[tuple[str, str]],
    how: How,
    person: Key | None,
    condition: Node | None = None,
    mark: str = "",
) -> Relation:
    """Rows match if they are equal `on` pairs of columns, and meet the `condition`.

    The two relations have no name in common. `person` is the key that names a person, if any.
    """
    if how == "inner" and (left.private, left.level) < (right.private, right.level):
        # The side whose keys are less likely to repeat is the one that is looked up.
        left, right, on = right, left, [(theirs, ours) for ours, theirs in on]
    if right.private and not left.private:
        raise InvalidValue(
            "Which public rows have no private match depends on everyone at once. Use an inner "
            "join, and list the public values as keys to get a row for each."
        )
    types = [_key_type(flat_type(a, left.schema), flat_type(b, right.schema)) for a, b in on]
    compared = [
        (ours, theirs, dtype)
        for (ours, theirs), dtype in zip(on, types, strict=True)
        if not (right.private and person in left.keys_in([ours]) & right.keys_in([theirs]))
    ]
    added = {mark: pl.Boolean()} if how == "mark" else right.schema
    filled = right.schema.names() if how == "left" else right.optional
    return Relation(
        _Join(left, right, compared, how, condition, mark),
        pl.Schema({**left.schema, **added}),
        keys={**left.keys, **right.keys},
        optional=left.optional.union(filled),
        private=left.private,
        single=left.single and (right.single or how == "mark"),
        dated=left.dated or (right.dated and how == "inner"),
        level=max(left.level, right.level),
        parts=left.parts + right.parts + 1,
    )


def _key_type(ours: pl.DataType, theirs: pl.DataType) -> pl.DataType:
    """The type in which two keys are compared."""
    both = ours, theirs
    if ours == theirs:
        return ours
    if all(map(is_text, both)):
        return pl.String()
    typed = [dtype for dtype in both if not (is_text(dtype) or dtype == pl.Null)]
    if all(dtype.is_integer() for dtype in typed):
        wide = any(dtype in (pl.UInt64, pl.Int128, pl.UInt128) for dtype in typed)
        return pl.Int128() if wide else pl.Int64()
    if all(dtype.is_numeric() for dtype in typed):
        return pl.Float64()
    if len(typed) == 1 and typed[0] == pl.Date:
        return typed[0]
    raise InvalidType(f"A key of {ours} cannot be joined to one of {theirs}. Cast one of them.")


def _as_key(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    if is_text(cells.dtype) and not is_text(dtype):
        return read_as(cells, dtype).cells
    return cells.cast(dtype, strict=False)


@dataclass(frozen=True, repr=False, eq=False)
class _Join(Origin):
    left: Relation
    right: Relation
    on: Sequence[tuple[str, str, pl.DataType]]
    how: How
    condition: Node | None
    mark: str

    def inputs(self, wanted: Collection[str]) -> list[tuple[Relation, set[str]]]:
        names = {*wanted, *(name for pair in self.on for name in pair[:2]), *self._tested}
        return [(side, names & set(side.schema)) for side in (self.left, self.right)]

    @property
    def _tested(self) -> list[str]:
        return sorted(self.condition.reads) if self.condition else []

    def combine(self, tables: Sequence[PartitionedTable], wanted: set[str]) -> PartitionedTable:
        on, (left, right) = list(self.on), tables
        if self.right.private or not on:
            on.append((PERSON, PERSON, pl.Null()))
        test = partial(_passing, self.condition.run, self._tested) if self.condition else None
        join = _FrameJoin(on, self.right.private, self.how, test, self.mark, wanted)
        if self.right.private:
            return left.zip(right, join)
        return left.map(partial(join, right=right.collect()))

    def text(self) -> list[str]:
        on, test = [pair[:2] for pair in self.on], self.condition and self.condition.text
        right = ".".join(self.right.text())
        return [*self.left.text(), f"join({right}, {on}, {self.how}, {test}, {self.mark!r})"]


@dataclass(frozen=True)
class _FrameJoin:
    """The join of one partition. It holds no relation, so that it can be sent to a worker."""

    on: Sequence[tuple[str, str, pl.DataType]]
    private: bool
    how: How
    test: Callable[[pl.DataFrame, pl.DataFrame, pl.DataFrame], pl.Series] | None
    mark: str
    wanted: set[str]

    def __call__(self, left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
        right, ours, theirs = self._numbered(left, right)
        kept = select_columns(left, [n for n in left.columns if n in self.wanted or n == PERSON])
        matches = pl.Series("right", ours)
        if self.how == "mark" and self.test is None:
            return kept.hstack([(matches < right.height).alias(self.mark)])
        if self.test is None and np.array_equal(theirs, np.arange(right.height)):
            if not (found := matches < right.height).all():
                if self.how == "inner":
                    kept, matches = kept.filter(found), matches.filter(found)
                else:
                    matches = matches.set(~found, None)
            return kept.hstack(_gathered(right, self.wanted, matches))

        pairs = _pairs(ours, theirs, right[PERSON] if self.private else None)
        if self.test is not None:
            pairs = pairs.filter(self.test(left, right, pairs))
        every = pl.int_range(left.height, dtype=pl.UInt32, eager=True).alias("left")
        if self.how == "mark":
            return kept.hstack([every.is_in(pairs["left"].implode()).alias(self.mark)])
        if self.how == "left":
            pairs = every.to_frame().join(pairs, "left", "left", maintain_order="left_right")
        return kept[pairs["left"]].hstack(_gathered(right, self.wanted, pairs["right"]))

    def _numbered(
        self, left: pl.DataFrame, right: pl.DataFrame
    ) -> tuple[pl.DataFrame, NDArray[np.uint32], NDArray[np.uint32]]:
        """Gives the right rows that have a key, and numbers the keys of both sides.

        A key's number is that of the first of those rows that has it, or else their count.
        """

        def key(side: pl.DataFrame, name: str, dtype: pl.DataType) -> pl.Series:
            if name != PERSON:
                return _as_key(side[name], dtype)
            return side[name] if self.private else pl.repeat(True, side.height, eager=True)

        theirs = [key(right, name, dtype) for _, name, dtype in self.on]
        if any(cells.has_nulls() for cells in theirs):
            filled = pl.select(pl.all_horizontal(c.is_not_null() for c in theirs)).to_series()
            right, theirs = right.filter(filled), [cells.filter(filled) for cells in theirs]
        ours = physical(key(left, name, dtype) for name, _, dtype in self.on)
        both = [a.append(b) for a, b in zip(physical(theirs), ours, strict=True)]
        first = _core.first_matches(both, right.height)
        return right, first[right.height :], first[: right.height]


def _gathered(side: pl.DataFrame, names: Collection[str], rows: pl.Series) -> list[pl.Series]:
    return [cells.gather(rows) for cells in side if cells.name in names]


def _passing(
    condition: pl.Expr,
    reads: list[str],
    left: pl.DataFrame,
    right: pl.DataFrame,
    pairs: pl.DataFrame,
) -> pl.Series:
    columns = _gathered(left, reads, pairs["left"]) + _gathered(right, reads, pairs["right"])
    rows = pl.DataFrame([pairs["left"].alias(PERSON), *columns])
    return rows.with_columns(condition.alias(PERSON))[PERSON]


def _pairs(
    ours: NDArray[np.uint32], theirs: NDArray[np.uint32], people: pl.Series | None
) -> pl.DataFrame:
    """The `left` and `right` rows with equal keys, by number. `people` are those on the right."""
    left = pl.DataFrame({"key": ours}).with_row_index("left")
    right = pl.DataFrame({"key": theirs}).with_row_index("right")
    meets = pl.Series("meets", np.bincount(ours, minlength=len(theirs)), pl.UInt64).gather(theirs)
    if people is not None and meets.sum() > MOST_PAIRS:
        right = right.hstack([meets, people]).filter(pl.col("meets") > 0).filter(_within_bound())
        if (beyond := int(right["meets"].sum()) - len(ours) - len(theirs)) > _ROOM:
            raise TooLarge(2 * beyond // _ROOM)
    pairs = left.join(right.select("key", "right"), "key", maintain_order="left_right")
    return pairs.select("left", "right")


def _within_bound() -> pl.Expr:
    """Of a person with too many pairs, each key keeps as many right rows, evenly spaced."""
    meets, rank = pl.col("meets"), pl.int_range(pl.len(), dtype=pl.UInt64).over("key")
    on_the_left = (meets * (pl.col("key") == pl.col("right"))).sum().over(PERSON)
    allowed = (on_the_left + pl.len().over(PERSON)).clip(MOST_PAIRS)
    quota = allowed // on_the_left
    return (meets.sum().over(PERSON) <= allowed) | (rank * quota % pl.len().over("key") < quota)
