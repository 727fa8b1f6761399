"""Mondrian (LeFevre et al. 2006): cut the rows into boxes, and label each row with its box."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidValue, OutOfReach
from tirai._columns.codes import Factorized, factorize, ranks
from tirai._columns.frames import is_ordered
from tirai._columns.sanitize import compact
from tirai._columns.text import infer_dtype, to_text
from tirai._engine.create import from_frame
from tirai._engine.ops import Codes, aggregate
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.automatic import is_code, warn_of_strays
from tirai.anonymity._hierarchy.encoded import encode_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, reads_numbers_or_dates
from tirai.anonymity._hierarchy.levels import says_nothing, to_floats
from tirai.anonymity._methods.solution import (
    Solution,
    as_categorical,
    measure_as_one_class,
    strictest,
)
from tirai.anonymity._risk.frequency_set import NO_ROWS, FrequencySet, core_entries, count_classes

# Categories are listed in a label if the column has no more than this. Otherwise it is a range,
# which is only true of values in their own order.
_MOST_LISTED, _MOST_LISTED_BY_HIERARCHY = 64, 1000
_NANOSECONDS = {"D": 86_400 * 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Axis(NamedTuple):
    ranks: Codes
    # In order, with null last.
    values: pl.Series
    # Whether fewer than k people have each value.
    rare: NDArray[np.bool_]
    # For listed categories: the first and last rank that a label must list if it ends at a value.
    listed: tuple[Codes, Codes] | None = None


class Labels(NamedTuple):
    """For each range of a column: its label, and how many values that covers beyond one."""

    text: pl.Series
    spreads: NDArray[Any]


class Boxes(NamedTuple):
    of_entry: Codes
    # For each column, its labels and the number of each box's label.
    labels: list[tuple[pl.Series, Codes]]
    # For each column, the sum over rows of the values that the label covers beyond one.
    spreads: list[int]
    rows: NDArray[np.uint64]
    # Rounding may give two boxes the same labels, and they are then one class.
    classes: Factorized


@dataclass(frozen=True, eq=False, kw_only=True)
class _Partitioning(Solution):
    table: pl.DataFrame
    box_of_row: Codes
    label_of_box: dict[str, Codes]

    def relabel(
        self, rows: PartitionedTable, kept: str | None = None, categorical: bool = False
    ) -> PartitionedTable:
        starts, box_of_row = list(accumulate(rows.each(len), initial=0)), self.box_of_row
        columns = [
            (as_categorical(labels) if categorical else labels, self.label_of_box[name])
            for name, labels in self.labels.items()
        ]

        def relabel(number: int, part: pl.DataFrame) -> pl.DataFrame:
            boxes = box_of_row[starts[number] : starts[number + 1]]
            for labels, of_box in columns:
                part = part.with_columns(labels[of_box[boxes]])
            return part if kept is None else part.with_columns(pl.lit(True).alias(kept))

        return rows.map_numbered(relabel)

    def _count_labels(self) -> dict[str, pl.DataFrame]:
        def count(name: str) -> pl.DataFrame:
            labels = factorize([self.labels[name]]).group_ids[self.label_of_box[name]]
            pairs = pl.DataFrame({"value": self.table[name], "label": labels[self.box_of_row]})
            return aggregate(pairs, pairs.columns)

        return {name: count(name) for name in self.labels}


def solve_mondrian(
    hierarchies: Mapping[str, Hierarchy | None],
    weights: list[float],
    rows: PartitionedTable,
    criteria: PrivacyCriteria,
) -> Solution:
    table = rows.collect()
    if table.is_empty():
        raise InvalidValue(NO_ROWS)
    counted, entry_of_row = criteria.count(from_frame(table), list(hierarchies))
    frame = counted.entries.collect()
    entries = core_entries(counted.sensitive, frame)
    axes = {
        name: _axis(frame[key].alias(name), entries, hierarchy, criteria.k)
        for key, (name, hierarchy) in zip(counted.quasi, hierarchies.items(), strict=True)
    }
    k = criteria.k
    while boxes := _cut(entries, axes, weights, replace(criteria, k=k)):
        if _still_meets(boxes, counted, entries, criteria):
            break
        k += k // 2 + 1  # Larger boxes have ends that are further apart.
    else:
        reached = strictest(measure_as_one_class(counted, criteria), criteria)
        raise OutOfReach(f"{criteria} is out of reach, even in one class. Ask for {reached}.")

    labels = {text.name: text for text, _ in boxes.labels}
    scale = list(zip(weights, (len(axis.values) for axis in axes.values()), strict=True))
    class_rows = boxes.classes.sum(boxes.rows)
    return _Partitioning(
        method="mondrian",
        criteria=criteria,
        rows=table.height,
        loss=_core.mean_loss(scale, boxes.spreads, 0, table.height),
        discernibility=int(class_rows @ class_rows),
        labels=labels,
        relabelled=list(labels),
        hidden=[n for n, axis in axes.items() if says_nothing(labels[n], axis.values.count())],
        banded=[name for name, axis in axes.items() if axis.values.dtype.is_numeric()],
        table=table,
        box_of_row=boxes.of_entry[entry_of_row],
        label_of_box={text.name: of_box for text, of_box in boxes.labels},
    )


def _cut(
    entries: _core.Entries, axes: dict[str, Axis], weights: list[float], criteria: PrivacyCriteria
) -> Boxes | None:
    weighted = [(axis.ranks, weight) for axis, weight in zip(axes.values(), weights, strict=True)]
    if (found := _core.mondrian(entries, weighted, criteria.core())) is None:
        return None
    box_of_entry, lows, highs = found
    _, rows = count_classes(box_of_entry, (entries[0], None, [], None))
    labels, spreads = [], []
    for (name, axis), low, high in zip(axes.items(), lows, highs, strict=True):
        spans = factorize([pl.Series(low), pl.Series(high)])
        low, high = low[spans.first_rows], high[spans.first_rows]
        made = _lists(axis, low, high) if axis.listed else _ranges(axis, low, high, len(axes) == 1)
        labels.append((compact(made.text).alias(name), spans.group_ids))
        spreads.append(int(made.spreads[spans.group_ids] @ rows.view(np.int64)))
    texts = (pl.Series(factorize([text]).group_ids[of_box]) for text, of_box in labels)
    return Boxes(box_of_entry, labels, spreads, rows, factorize(texts))


def _still_meets(
    boxes: Boxes, counted: FrequencySet, entries: _core.Entries, criteria: PrivacyCriteria
) -> bool:
    """Whether the classes pass, though some may be unions of boxes.

    A union of passing boxes can fail only in its weights, where a person is in several of them.
    """
    by_weight = criteria.t is not None or (criteria.l and criteria.diversity != "distinct")
    if criteria.person is None or not by_weight:
        return True
    classes = boxes.classes.group_ids[boxes.of_entry]
    _, violations = _core.judge_classes(classes, entries, counted.distributions(), criteria.core())
    return not violations.any()


def _axis(series: pl.Series, entries: _core.Entries, hierarchy: Hierarchy | None, k: int) -> Axis:
    """Numbers and dates have their own order. A hierarchy keeps its groups together."""

    def ranked(cells: pl.Series) -> Axis:
        positions, values = ranks(cells)
        rare = (count_classes(positions, entries)[0] < k) & values.is_not_null().to_numpy()
        return Axis(positions, values, rare)

    measured = reads_numbers_or_dates(hierarchy) if hierarchy else not is_code(series.name)
    typed = infer_dtype(series, strict=measured)
    if is_ordered(typed.dtype):
        return ranked(typed)
    axis = ranked(series)
    if hierarchy is None:
        warn_of_strays(axis.values)
        if len(axis.values) <= _MOST_LISTED:
            return _pooled(axis)
    elif len(axis.values) <= _MOST_LISTED_BY_HIERARCHY:
        return _grouped(axis, entries, hierarchy, k)
    # The first letters of a value are a cut only in the order of the alphabet.
    return ranked(to_text(series)) if series.dtype == pl.Enum and axis.rare.any() else axis


def _pooled(axis: Axis) -> Axis:
    """The rare categories count as one, before the others. A box that holds it is labelled *."""
    count = len(axis.values)
    own = np.arange(count, dtype=np.uint32)
    if not axis.rare.any():
        return axis._replace(listed=(own, own))
    order = np.argsort(~axis.rare, kind="stable")
    rare, places = axis.rare[order], np.argsort(order).astype(np.uint32)
    places[axis.rare] = 0
    listed = np.where(rare, 0, own), np.where(rare, count - 1, own)
    return Axis(places[axis.ranks], axis.values.gather(order), rare, listed)


def _grouped(axis: Axis, entries: _core.Entries, hierarchy: Hierarchy, k: int) -> Axis:
    """A rare category is listed only with all of a group that k people are in."""
    encoded = encode_hierarchy(axis.values, np.ones(len(axis.values), np.uint64), hierarchy, 1)
    by_label = [
        ranks(labels)[0][groups]
        for labels, groups in zip(encoded.labels, encoded.groups, strict=True)
    ]
    order = np.lexsort([*by_label, axis.values.is_null().to_numpy()])
    places, rare = np.argsort(order).astype(np.uint32), axis.rare[order]
    own = np.arange(len(order), dtype=np.uint32)
    first, last = np.where(rare, 0, own), np.where(rare, len(order) - 1, own)
    for groups in reversed(encoded.groups[1:]) if rare.any() else ():
        common = count_classes(groups[axis.ranks], entries)[0] >= k
        for group in np.unique(groups[axis.rare & common[groups]]):
            members = places[groups == group]
            first[members[rare[members]]] = members.min()
            last[members[rare[members]]] = members.max()
    return Axis(places[axis.ranks], axis.values.gather(order), rare, (first, last))


def _lists(axis: Axis, low: Codes, high: Codes) -> Labels:
    assert axis.listed is not None
    text, last = to_text(axis.values), len(axis.values) - 1
    names, (firsts, lasts) = text.fill_null("null").to_list(), axis.listed
    spans = [
        (int(min(firsts[a], firsts[b])), int(max(lasts[a], lasts[b])))
        for a, b in zip(low.tolist(), high.tolist(), strict=True)
    ]
    labels = [
        text[a] if a == b else "*" if b - a == last else " or ".join(names[a : b + 1])
        for a, b in spans
    ]
    return Labels(pl.Series(labels, dtype=pl.String), np.array([b - a for a, b in spans]))


def _ranges(axis: Axis, low: Codes, high: Codes, only_column: bool) -> Labels:
    """NaN and then null sort last, and are named after the range."""
    values, last = axis.values, len(axis.values) - 1
    nulls, nans = values.null_count(), int(values.dtype.is_float() and values.is_nan().any())
    count = len(values) - nulls - nans
    with_null = (high == last) & (low < last) & bool(nulls)
    with_nan = (high - with_null == count) & (low < count) & bool(nans)
    spreads = with_null.astype(np.int64) + with_nan
    span = pl.Series(["NaN"] * nans + [None], dtype=pl.String).gather(low.clip(count) - count)
    if len(at := np.flatnonzero(low < count)):
        ranges = low[at], high[at].clip(max=count - 1), axis.rare[:count], only_column
        between, covered = _rounded(values.head(count), ranges)
        spreads[at] += covered
        span = between if len(at) == len(low) else span.scatter(at, between)
    if nulls or nans:
        endings = pl.Series(["", " or null", " or NaN", " or NaN or null"])
        span += endings.gather(with_null + 2 * with_nan)
    return Labels(span, spreads)


def _rounded(values: pl.Series, ranges: _core.Ranges) -> Labels:
    """Rounds ranges outwards, so that a label shows cuts and no one's value.

    An end that did not move is spelled from its value, which a float may not hold exactly.
    """
    dtype = values.dtype
    if dtype.is_temporal():
        tick = _NANOSECONDS["D" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")]
        points = values.to_physical().cast(pl.Int64).to_numpy()
        cuts, low, high, spreads = _core.round_times(ranges, points, type(dtype).__name__, tick)
        text = _spelled(pl.concat([values, pl.Series(cuts, dtype=pl.Int64).cast(dtype)]))
    elif dtype.is_numeric():
        cuts, low, high, spreads = _core.round_numbers(ranges, to_floats(values).to_numpy())
        moved = pl.Series(cuts, dtype=pl.Float64).cast(pl.String)
        text = to_text(values).append(moved if dtype.is_float() else moved.str.strip_suffix(".0"))
    else:
        cuts, low, high, spreads = _core.round_text(ranges, to_text(values).to_list())
        text = pl.concat([to_text(values), pl.Series(cuts, dtype=pl.String)])
    first, second = pl.lit(text[low]), pl.lit(text[high])
    signed = first.str.contains("-", literal=True) | second.str.contains("-", literal=True)
    joint = pl.when(signed | (not dtype.is_numeric())).then(pl.lit(" to ")).otherwise(pl.lit("-"))
    between = pl.when(first == second).then(first).otherwise(first + joint + second)
    return Labels(pl.select(between).to_series(), spreads)


def _spelled(times: pl.Series) -> pl.Series:
    """A time keeps its fraction of a second, without which it might not cover its rows."""
    return times.dt.to_string("%H:%M:%S%.f") if times.dtype == pl.Time else to_text(times)
