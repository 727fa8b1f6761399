"""Mondrian (LeFevre et al. 2006): cut the rows into boxes, and label each row with its box."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Amounts, Codes
from tirai._base.errors import InvalidValue
from tirai._columns.codes import factorize, ranks
from tirai._columns.frames import is_ordered
from tirai._columns.headings import is_code
from tirai._columns.sanitize import compact
from tirai._columns.text import infer_dtype, to_text
from tirai._engine.ops import ROWS
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.automatic import warn_of_strays
from tirai.anonymity._hierarchy.encoded import encode_hierarchy
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, reads_numbers_or_dates
from tirai.anonymity._hierarchy.levels import says_nothing, to_floats
from tirai.anonymity._methods.partitioning import (
    GroupLabels,
    HeldEntries,
    Partitioning,
    Pieces,
    classes_of,
    discernibility,
)
from tirai.anonymity._methods.solution import Solution
from tirai.anonymity._risk.frequency_set import NO_ROWS, count_classes

# A label lists its categories if the column has few. It may list up to the second number where a
# hierarchy groups them, or where most are common. Otherwise it is a range of the alphabet.
_FEW, _MOST_LISTED = 64, 1000
_NANOSECONDS = {"D": 86_400 * 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Axis(NamedTuple):
    ranks: Codes
    # In order, with null last.
    values: pl.Series
    # Whether fewer than k people have each value.
    rare: NDArray[np.bool_]
    # For listed categories: the first and last rank that a label must list if it ends at a value.
    listed: tuple[Codes, Codes] | None = None
    # The number of ranks at the start between which no cut may fall.
    pooled: int = 0


class Labels(NamedTuple):
    """For each range of a column: its label, and the first and last rank that this covers."""

    text: pl.Series
    first: Codes
    last: Codes


def solve_mondrian(
    hierarchies: Mapping[str, Hierarchy | None],
    weights: list[float],
    table: PartitionedTable,
    criteria: PrivacyCriteria,
) -> Solution:
    counted, entry_of_row = criteria.count(table, list(hierarchies))
    held = HeldEntries.of(counted, criteria)
    if held.frame.is_empty():
        raise InvalidValue(NO_ROWS)
    axes = {
        name: _axis(held.frame[key].alias(name), held.core, hierarchy, criteria.k)
        for key, (name, hierarchy) in zip(counted.quasi, hierarchies.items(), strict=True)
    }
    cut_by = [
        (axis.ranks * (axis.ranks >= axis.pooled) if axis.pooled else axis.ranks, weight)
        for axis, weight in zip(axes.values(), weights, strict=True)
    ]
    # The weightiest axis is cut first, so the classes that pass already part from all others.
    own = held.own_classes()
    if (is_safe := held.passing(own)).any():
        cut_by.append((is_safe.astype(np.uint32)[own], 2 * max(weights)))

    k = criteria.k
    while found := _core.mondrian(held.core, cut_by, replace(criteria, k=k).core()):
        box_of_entry, lows, highs = found
        ends = zip(axes.items(), lows, highs, strict=False)
        columns = [_label(*named, low, high, len(axes) == 1) for named, low, high in ends]
        classes = classes_of(columns)
        if not held.unions_can_fail() or held.passing(classes.group_ids[box_of_entry]).all():
            break
        k += k // 2 + 1  # Larger boxes have ends that are further apart.
    else:
        raise held.out_of_reach()

    entry_rows = held.frame[ROWS].cast(pl.UInt32).to_numpy()
    pieces = Pieces(np.arange(len(entry_rows), dtype=np.uint32), entry_rows, box_of_entry)
    box_rows, labels = pieces.rows_by_group(), {each.labels.name: each.labels for each in columns}
    scale = list(zip(weights, (len(axis.values) for axis in axes.values()), strict=True))
    rows, spreads = int(box_rows.sum()), [each.spread(box_rows) for each in columns]
    return Partitioning(
        method="mondrian",
        criteria=criteria,
        rows=rows,
        loss=_core.mean_loss(scale, spreads, 0, rows),
        discernibility=discernibility(classes, box_rows),
        labels=labels,
        relabelled=list(labels),
        hidden=[n for n, axis in axes.items() if says_nothing(labels[n], axis.values.count())],
        banded=[name for name, axis in axes.items() if axis.values.dtype.is_numeric()],
        columns=columns,
        entries=held.frame.drop(counted.quasi),
        pieces=pieces,
        group_of_row=box_of_entry[entry_of_row],
        losses=None,
    )


def _label(name: str, axis: Axis, low: Codes, high: Codes, only_column: bool) -> GroupLabels:
    spans = factorize([pl.Series(low), pl.Series(high)])
    ends = low[spans.first_rows], high[spans.first_rows]
    text, *covered = _lists(axis, *ends) if axis.listed else _ranges(axis, *ends, only_column)
    labels, values = compact(text).alias(name), axis.values.alias(name)
    return GroupLabels(labels, spans.group_ids, values, axis.ranks, *covered)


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
    count, rows = len(axis.values), count_classes(axis.ranks, entries)[1]
    if hierarchy is None:
        warn_of_strays(axis.values)
        common = count - axis.rare.sum()
        if count <= _FEW or (count / 2 < common <= _MOST_LISTED and not is_code(series.name)):
            return _pooled(axis, rows)
    elif count <= _MOST_LISTED:
        return _grouped(axis, rows, entries, hierarchy, k)
    # The first letters of a value are a cut only in the order of the alphabet.
    return ranked(to_text(series)) if series.dtype == pl.Enum and axis.rare.any() else axis


def _pooled(axis: Axis, rows: Amounts) -> Axis:
    """The rare categories count as one, before the others. A box that holds it is labelled *.

    The others follow from the least frequent, so that a label seldom joins a small category to a
    large one. The levels of an Enum keep their own order.
    """
    count, by_rows = len(axis.values), [] if axis.values.dtype == pl.Enum else [rows]
    order = np.lexsort([*by_rows, axis.values.is_null().to_numpy(), ~axis.rare])
    rare, places = axis.rare[order], np.argsort(order).astype(np.uint32)
    own = np.arange(count, dtype=np.uint32)
    listed = np.where(rare, 0, own), np.where(rare, count - 1, own)
    return Axis(places[axis.ranks], axis.values.gather(order), rare, listed, int(rare.sum()))


def _grouped(
    axis: Axis, rows: Amounts, entries: _core.Entries, hierarchy: Hierarchy, k: int
) -> Axis:
    """Within each group, the most frequent come first.

    A rare category is listed only with all of a group that k people are in.
    """
    encoded = encode_hierarchy(axis.values, rows, hierarchy, 1)
    by_label = [
        key[groups]
        for labels, groups in zip(encoded.labels, encoded.groups, strict=True)
        for key in (ranks(labels)[0], -np.bincount(groups, rows))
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
    return Labels(pl.Series(labels, dtype=pl.String), *np.array(spans, np.uint32).T.copy())


def _ranges(axis: Axis, low: Codes, high: Codes, only_column: bool) -> Labels:
    """NaN and then null sort last, and are named after the range."""
    values, last = axis.values, len(axis.values) - 1
    nulls, nans = values.null_count(), int(values.dtype.is_float() and values.is_nan().any())
    count = len(values) - nulls - nans
    with_null = (high == last) & (low < last) & bool(nulls)
    with_nan = (high - with_null == count) & (low < count) & bool(nans)
    first, final = low.copy(), low.copy()
    span = pl.Series(["NaN"] * nans + [None], dtype=pl.String).gather(low.clip(count) - count)
    if len(at := np.flatnonzero(low < count)):
        ranges = low[at], high[at].clip(max=count - 1), axis.rare[:count], only_column
        between, first[at], final[at] = _rounded(values.head(count), ranges)
        span = between if len(at) == len(low) else span.scatter(at, between)
    if nulls or nans:
        endings = pl.Series(["", " or null", " or NaN", " or NaN or null"])
        span += endings.gather(with_null + 2 * with_nan)
    # A run has no gaps, so the next values stand in for null and NaN.
    return Labels(span, first, final + with_null + with_nan)


def _rounded(values: pl.Series, ranges: _core.Ranges) -> Labels:
    """Rounds ranges outwards, so that a label shows cuts and no one's value.

    An end that did not move is spelled from its value, which a float may not hold exactly.
    """
    dtype = values.dtype
    if dtype.is_temporal():
        tick = _NANOSECONDS["D" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")]
        points = values.to_physical().cast(pl.Int64).to_numpy()
        cuts, ends, covered = _core.round_times(ranges, points, type(dtype).__name__, tick)
        text = _spelled(pl.concat([values, pl.Series(cuts, dtype=pl.Int64).cast(dtype)]))
    elif dtype.is_numeric():
        cuts, ends, covered = _core.round_numbers(ranges, to_floats(values).to_numpy())
        moved = pl.Series(cuts, dtype=pl.Float64).cast(pl.String)
        text = to_text(values).append(moved if dtype.is_float() else moved.str.strip_suffix(".0"))
    else:
        cuts, ends, covered = _core.round_text(ranges, to_text(values).to_list())
        text = pl.concat([to_text(values), pl.Series(cuts, dtype=pl.String)])
    first, second = (pl.lit(text[each]) for each in ends)
    signed = first.str.contains("-", literal=True) | second.str.contains("-", literal=True)
    joint = pl.when(signed | (not dtype.is_numeric())).then(pl.lit(" to ")).otherwise(pl.lit("-"))
    between = pl.when(first == second).then(first).otherwise(first + joint + second)
    return Labels(pl.select(between).to_series(), *covered)


def _spelled(times: pl.Series) -> pl.Series:
    """A time keeps its fraction of a second, without which it might not cover its rows."""
    return times.dt.to_string("%H:%M:%S%.f") if times.dtype == pl.Time else to_text(times)
