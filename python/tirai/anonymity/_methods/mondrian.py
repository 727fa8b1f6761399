"""Mondrian (LeFevre et al. 2006): cut the rows into boxes, and label each row with its box."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.codes import Factorized, factorize, ranks
from tirai._columns.frames import is_ordered
from tirai._columns.sanitize import own_bytes
from tirai._columns.text import infer_dtype, to_text
from tirai.anonymity._criteria import Requirement
from tirai.anonymity._hierarchy.automatic import is_code, warn_of_strays
from tirai.anonymity._hierarchy.encoded import Numbers, encode_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, reads_numbers_or_dates
from tirai.anonymity._hierarchy.levels import says_nothing
from tirai.anonymity._methods.rounding import Mask, rounded_ends
from tirai.anonymity._risk.rollup import Rollup

# Categories are listed in a label if the column has no more than this. Otherwise it is a range,
# which is only true of values in their own order.
_MOST_LISTED, _MOST_LISTED_BY_HIERARCHY = 64, 1000


class Axis(NamedTuple):
    ranks: Numbers
    # In order, with null last.
    values: pl.Series
    # Whether fewer than k people have each value.
    rare: Mask
    # For listed categories: the first and last rank that a label must list if it ends at a value.
    listed: tuple[Numbers, Numbers] | None = None


class Labels(NamedTuple):
    """For each range of a column: its label, and how many values that covers beyond one."""

    text: pl.Series
    spreads: NDArray[Any]


class Boxes(NamedTuple):
    group_ids: Numbers
    # For each column, its labels and the number of each box's label.
    labels: list[tuple[pl.Series, Numbers]]
    loss: float
    discernibility: int
    hidden: list[str]
    # The columns whose labels are ranges of numbers.
    bands: list[str]


def partition(
    rollup: Rollup,
    hierarchies: dict[str, Hierarchy | None],
    weights: list[float],
    requirement: Requirement,
) -> Boxes | None:
    axes = [_axis(each, rollup, hierarchies[each.name], requirement.k) for each in rollup.quasi]
    k = requirement.k
    while boxes := _cut(rollup, axes, weights, replace(requirement, k=k)):
        if _still_meets(boxes, rollup, requirement):
            return boxes
        k += k // 2 + 1  # Larger boxes have ends that are further apart.
    return None


def _cut(
    rollup: Rollup, axes: list[Axis], weights: list[float], requirement: Requirement
) -> Boxes | None:
    names = [series.name for series in rollup.quasi]
    weighted = [(axis.ranks, weight) for axis, weight in zip(axes, weights, strict=True)]
    found = rollup.entries.mondrian(weighted, requirement.core())
    if found is None:
        return None
    box_of_entry, lows, highs, _, discernibility = found
    rows = np.bincount(box_of_entry, rollup.rows).astype(np.int64)
    labels, spreads, hidden = [], [], []
    for name, axis, low, high in zip(names, axes, lows, highs, strict=True):
        spans = factorize([pl.Series(low), pl.Series(high)])
        low, high = low[spans.first_rows], high[spans.first_rows]
        made = _lists(axis, low, high) if axis.listed else _ranges(axis, low, high, len(axes) == 1)
        labels.append((own_bytes(made.text).alias(name), spans.group_ids))
        spreads.append(int(made.spreads[spans.group_ids] @ rows))
        if says_nothing(made.text, axis.values.count()):
            hidden.append(name)
    sizes = [(weight, len(axis.values)) for axis, weight in zip(axes, weights, strict=True)]
    loss = _core.mean_loss(sizes, spreads, 0, int(rows.sum()))
    bands = [n for n, axis in zip(names, axes, strict=True) if axis.values.dtype.is_numeric()]
    return Boxes(box_of_entry[rollup.entry_of_row], labels, loss, discernibility, hidden, bands)


def _still_meets(boxes: Boxes, rollup: Rollup, requirement: Requirement) -> bool:
    """Whether the classes pass, though rounding may have given two boxes the same labels.

    A union of passing boxes can fail only in its weights, where a person is in several of them.
    """
    by_weight = requirement.t is not None or (requirement.l and requirement.diversity != "distinct")
    if requirement.person is None or not by_weight:
        return True
    class_of_entry = np.empty_like(rollup.rows)
    class_of_entry[rollup.entry_of_row] = _classes(boxes).group_ids[boxes.group_ids]
    return all(map(requirement.allows, rollup.measure(class_of_entry, requirement.c)[1]))


def _classes(boxes: Boxes) -> Factorized:
    """Boxes with the same labels are one class."""
    return factorize(
        pl.Series(factorize([labels]).group_ids[of_box]) for labels, of_box in boxes.labels
    )


def relabel(table: pl.DataFrame, boxes: Boxes) -> pl.DataFrame:
    for labels, of_box in boxes.labels:
        table = table.with_columns(labels[of_box[boxes.group_ids]])
    return table


def discernibility(boxes: Boxes, classes_left: int) -> int:
    """Takes the number of classes that the recount found."""
    if classes_left == len(boxes.labels[0][1]):
        return boxes.discernibility
    sizes = _classes(boxes).sum(np.bincount(boxes.group_ids))
    return int(sizes @ sizes)


def _axis(series: pl.Series, rollup: Rollup, hierarchy: Hierarchy | None, k: int) -> Axis:
    """Numbers and dates have their own order. A hierarchy keeps its groups together."""

    def ranked(cells: pl.Series) -> Axis:
        positions, values = ranks(cells)
        rare = (rollup.entries.sizes(positions) < k) & values.is_not_null().to_numpy()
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
        return _grouped(axis, rollup, hierarchy, k)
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


def _grouped(axis: Axis, rollup: Rollup, hierarchy: Hierarchy, k: int) -> Axis:
    """A rare category is listed only with all of a group that k people are in."""
    ladder = encode_hierarchy(axis.values, np.ones(len(axis.values)), hierarchy, 1)
    by_label = [
        ranks(labels)[0][groups]
        for labels, groups in zip(ladder.labels, ladder.groups, strict=True)
    ]
    order = np.lexsort([*by_label, axis.values.is_null().to_numpy()])
    places, rare = np.argsort(order).astype(np.uint32), axis.rare[order]
    own = np.arange(len(order), dtype=np.uint32)
    first, last = np.where(rare, 0, own), np.where(rare, len(order) - 1, own)
    for groups in reversed(ladder.groups[1:]) if rare.any() else ():
        common = rollup.entries.sizes(groups[axis.ranks]) >= k
        for group in np.unique(groups[axis.rare & common[groups]]):
            members = places[groups == group]
            first[members[rare[members]]] = members.min()
            last[members[rare[members]]] = members.max()
    return Axis(places[axis.ranks], axis.values.gather(order), rare, (first, last))


def _lists(axis: Axis, low: Numbers, high: Numbers) -> Labels:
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


def _ranges(axis: Axis, low: Numbers, high: Numbers, only_column: bool) -> Labels:
    """NaN and then null sort last, and are named after the range."""
    values, last = axis.values, len(axis.values) - 1
    nulls, nans = values.null_count(), int(values.dtype.is_float() and values.is_nan().any())
    count = len(values) - nulls - nans
    with_null = (high == last) & (low < last) & bool(nulls)
    with_nan = (high - with_null == count) & (low < count) & bool(nans)
    spreads = with_null.astype(np.int64) + with_nan
    span = pl.Series(["NaN"] * nans + [None], dtype=pl.String).gather(low.clip(count) - count)
    if len(at := np.flatnonzero(low < count)):
        ends = low[at], high[at].clip(max=count - 1)
        first, second = rounded_ends(values.head(count), axis.rare, *ends, only_column)
        spreads[at] += second.reach - first.reach
        between = _between(first.text, second.text, values.dtype.is_numeric())
        span = between if len(at) == len(low) else span.scatter(at, between)
    if nulls or nans:
        endings = pl.Series(["", " or null", " or NaN", " or NaN or null"])
        span += endings.gather(with_null + 2 * with_nan)
    return Labels(span, spreads)


def _between(low: pl.Series, high: pl.Series, numbers: bool) -> pl.Series:
    first, second = pl.lit(low), pl.lit(high)
    signed = first.str.contains("-", literal=True) | second.str.contains("-", literal=True)
    joint = (
        pl.when(signed).then(pl.lit(" to ")).otherwise(pl.lit("-")) if numbers else pl.lit(" to ")
    )
    return pl.select(
        pl.when(first == second).then(first).otherwise(first + joint + second)
    ).to_series()
