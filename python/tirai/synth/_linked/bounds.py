"""Times that never come before or after others, as a visit never comes before a birth."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._base.arrays import Floats, Integers
from tirai._dp.share import BudgetShare
from tirai.synth import _points
from tirai.synth._linked.features import Level

# Gives a column of the rows so many tables below the person.
Cells = Callable[[int, str], pl.Series]

_START = re.compile(
    r"\b(birth|born|dob|start|begin|sign|regist|creat|join|open|enrol|admi[st]|hire|debut|since)"
)
_END = re.compile(
    r"\b(death|died|deceas|dod\b|stop|end|clos|churn|cancel|terminat|discharg|final|until|left)"
)
# So many of the people may break a bound, and anyone may in so many of their rows.
_EXCEPTIONS, _STRAYS = 0.02, 0.1


class Bound(NamedTuple):
    """`column` is at least the column `source` of the rows at `depth` or, if `upper`, at most.

    If `lenient`, a date and a time are compared by their days. Otherwise a date is its midnight.
    """

    column: str
    depth: int
    source: str
    upper: bool = False
    lenient: bool = False


class Pair(NamedTuple):
    """Two columns that may be in order. `close` is a short time, for the spread of the source."""

    bound: Bound
    close: float
    # Whether the source is its table's order.
    is_order: bool
    # Whether the user has said that the source is an upper bound, or a lower one.
    declared: bool | None


def points_of(cells: pl.Series) -> Floats:
    """Null is NaN."""
    return _points.to_points(cells, _points.limits(cells.dtype)).to_numpy()


def cells_of(points: Floats, dtype: pl.DataType) -> pl.Series:
    limits = _points.limits(dtype)
    low, high = map(float, limits)
    points, missing = points.clip(low, high), np.isnan(points)
    is_exact = not (dtype.is_float() or missing.any()) and np.abs(points).max(initial=0) < 2**62
    cells = pl.Series(points.astype(np.int64)) if is_exact else pl.Series(points, nan_to_null=True)
    return _points.from_points(cells, dtype, limits)


def offset_type(dtype: pl.DataType) -> pl.DataType:
    return pl.Float64() if dtype.is_float() else _points.difference_type(dtype)


def _limit(bound: Bound, source: pl.Series, dtype: pl.DataType) -> Floats:
    """The furthest point of that type which keeps the bound."""
    ticks = _points.conversion(source.dtype, dtype) or 1
    points = points_of(source) * ticks if ticks >= 1 else points_of(source) / round(1 / ticks)
    if dtype.is_float():
        return points
    if bound.upper:
        return np.floor(points) + max(ticks - 1, 0) * bound.lenient
    return np.floor(points) if bound.lenient else np.ceil(points)


def window(
    bounds: Iterable[Bound], column: str, dtype: pl.DataType, cells: Cells, rows: int
) -> tuple[Floats, Floats]:
    """The least and greatest point that `column` may have in each row. They may be infinite."""
    floor, ceiling = np.full(rows, -np.inf), np.full(rows, np.inf)
    for bound in (each for each in bounds if each.column == column):
        limit = _limit(bound, cells(bound.depth, bound.source), dtype)
        if bound.upper:
            ceiling = np.fmin(ceiling, limit)
        else:
            floor = np.fmax(floor, limit)
    return floor, ceiling


def find_bounds(
    pairs: Sequence[Pair], rows: Level, order: str | None, share: BudgetShare
) -> tuple[list[Bound], list[Bound]]:
    """The bounds that hardly anyone breaks, and those of them that their column stays close to.

    Each pair has a histogram in which a person counts once. Where its noise hides all, the names
    decide.
    """
    mixed = [pair for pair in pairs if _is_mixed(pair.bound, rows)]
    counts = [_classify(pair, rows, pair.bound.column == order) for pair in pairs]
    ties = [_count_ties(pair.bound, rows) for pair in mixed]
    noisy = share.measure(np.concatenate([*counts, ties]).astype(np.int64), len(pairs) + len(mixed))
    tables, tied = np.split(noisy.counts, [6 * len(pairs)])
    lenient = {pair for pair, count in zip(mixed, tied, strict=True) if count > noisy.tail(0.01)}
    bounds, anchors = [], []
    for pair, table in zip(pairs, tables.reshape(-1, 6), strict=True):
        equal, near, far, before, both, unanchored = table
        allowed = noisy.tail(0.01, 3) + _EXCEPTIONS * max(table[:5].sum(), 0)
        named = _named_as_upper(pair, rows)
        shown = equal + near + far > 1.5 * allowed, before > 1.5 * allowed
        if pair.declared is not None:
            upper = pair.declared
        elif before + both < allowed and (shown[0] or named is False):
            upper = False
        elif near + far + both < allowed and (shown[1] or named):
            upper = True
        else:
            continue
        bounds.append(pair.bound._replace(upper=upper, lenient=pair in lenient))
        margin = noisy.tail(0.05, 3) * (-1 if pair.is_order else 1)
        if not upper and equal + near - far > margin and unanchored < allowed:
            anchors.append(bounds[-1])
    return bounds, anchors


def _is_mixed(bound: Bound, rows: Level) -> bool:
    types = rows.frame[bound.column].dtype, rows.cells(bound.depth, bound.source).dtype
    return pl.Date in types and pl.Datetime in types


def _sides(bound: Bound, rows: Level, lenient: bool) -> tuple[Floats, Floats]:
    """How far each row lies after the source as a lower bound, and after it as an upper bound."""
    cells, source = rows.frame[bound.column], rows.cells(bound.depth, bound.source)
    bound, points = bound._replace(lenient=lenient), points_of(cells)
    low, high = (_limit(bound._replace(upper=x), source, cells.dtype) for x in (False, True))
    return points - low, points - high


def _classify(pair: Pair, rows: Level, first_only: bool) -> Integers:
    """The people whose rows are all equal to the source, near or far after it, before, or both.

    Last are those who would count as equal or near, but have a row where only the source is null.
    """
    above, beyond = _sides(pair.bound, rows, _is_mixed(pair.bound, rows))

    def count(marked: np.ndarray) -> np.ndarray:
        return np.bincount(rows.people, marked)

    filled = count(~np.isnan(above))
    before, after = (count(each) > _STRAYS * filled for each in (above < 0, beyond > 0))
    near = count(above <= pair.close) > (0 if first_only else filled / 2)
    lacking = count(np.isnan(above) & rows.frame[pair.bound.column].is_not_null().to_numpy()) > 0
    classes = np.select([before & after, before, after & ~near, lacking, after], [4, 3, 2, 5, 1], 0)
    return np.bincount(classes[(filled > 0) | lacking], minlength=6)


def _count_ties(bound: Bound, rows: Level) -> int:
    """The people who have a time on the very day of the date, and after its midnight."""
    (above, beyond), (low, high) = _sides(bound, rows, True), _sides(bound, rows, False)
    tied = (above >= 0) & (beyond <= 0) & ((low < 0) | (high > 0))
    return len(np.unique(rows.people[tied]))


def _named_as_upper(pair: Pair, rows: Level) -> bool | None:
    """What the names suggest of two dates, if anything."""
    bound = pair.bound
    if not rows.frame[bound.column].dtype.is_temporal():
        return None
    column, source = (
        re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).casefold()
        for name in (bound.column, bound.source)
    )
    starts, ends = bool(pair.is_order or _START.search(source)), bool(_END.search(source))
    if bound.depth == rows.depth:
        starts, ends = starts and bool(_END.search(column)), ends and bool(_START.search(column))
    return None if starts == ends else ends
