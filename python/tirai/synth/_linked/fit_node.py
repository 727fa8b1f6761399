"""Fits the model of one branch: its bounds, its bins, its times, and then its other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai._base.arrays import Floats
from tirai._columns.frames import frame_from_series, is_ordered
from tirai._dp.domain import MOST_CATEGORIES, stored_dtype
from tirai._dp.partition_selection import select_categories
from tirai._dp.share import BudgetShare
from tirai._engine.create import from_frame
from tirai.synth import _points
from tirai.synth._column import Bin, Cells, Codes, Column
from tirai.synth._discretize.table import CodedTable, Hints, code_table
from tirai.synth._linked.bounds import (
    Bound,
    Pair,
    cells_of,
    find_bounds,
    offset_type,
    points_of,
    window,
)
from tirai.synth._linked.features import Families, Level, feature_name, single_bins
from tirai.synth._linked.node import Node, Offset, level_features, time_window, with_room
from tirai.synth._linked.plan import Place
from tirai.synth._linked.private import repeats
from tirai.synth._linked.regression import Factor, Target, memory_name
from tirai.synth._linked.selection import Sequences, Wanted, fit_regressions
from tirai.synth._linked.timeline import fit_timeline
from tirai.synth._linked.weights import weigh
from tirai.synth._methods.aim import fit_aim
from tirai.synth._schema import Categories, Range
from tirai.synth._text_types.reading import TypedTable, check_readable

# The budget that a column of children, and a timeline, get for each part of one of the people's.
CHILD_COLUMN, TIMELINE = 8, 11
_FOR_BOUNDS, _FOR_REPEATS = 0.05, 0.03
_MOST_PAIRS = 60
# A time that comes within so many days of another in its row is counted from that one.
_SOON = 1000


class Source(NamedTuple):
    """A column of ranges above, which may bound those below. `close` is as in `Pair`."""

    depth: int
    place: Place
    dtype: pl.DataType
    close: float
    is_order: bool


@dataclass(eq=False)
class Fitting:
    """What one node is fitted from. Only `real` and `luck` are private."""

    node: Node
    domains: dict[str, Categories | Range]
    # Those of the `domains` that are the table's own, and those that count its children.
    own: list[str]
    counts: list[str]
    order: str | None
    typed: TypedTable | None
    sources: list[Source]
    orderings: Sequence[tuple[Place, Place]]
    real: Level
    luck: Floats
    random: np.random.Generator


def fit_root(job: Fitting, share: BudgetShare) -> tuple[Node, CodedTable]:
    node, _ = _with_bounds(job, share)
    node, table, codes = _with_bins(job, node, share)
    job.real.features = dict(level_features(job.real, node.columns, codes))
    return replace(node, fitted=fit_aim(table, share, [], [], None)), table


def fit_children(
    job: Fitting, synthetic: Families, our_luck: Floats, people: float, share: BudgetShare
) -> tuple[Node, list[str]]:
    """`synthetic` is of as many people as have `our_luck`. Also gives the sparse columns."""
    real, families, order, random = job.real, job.real.families, job.order, job.random
    assert families
    if not job.domains:
        real.features = dict(level_features(real, [], {}))
        return job.node, []
    node, anchored = _with_bounds(job, share)
    for_times = (
        share.take(TIMELINE / (TIMELINE + CHILD_COLUMN * (len(job.domains) - 0.6)))
        if order
        else share
    )
    node, table, codes = _with_bins(job, node, share)
    features, our_features = dict(families.row_features), dict(synthetic.row_features)
    if order:
        [time] = (column for column in node.columns if column.name == order)
        points, limits = points_of(real.frame[order]), time_window(node.bounds, time, families)
        synthetic, our_limits = with_room(node.bounds, time, synthetic)
        sides = (families, limits, job.luck), (synthetic, our_limits, our_luck)
        line, gaps = fit_timeline(
            time, order in anchored, points, *sides, people, for_times, random
        )
        features = line.features(points, gaps) | features
        our_features = (
            line.features(*line.draw(synthetic, our_limits, random)) | synthetic.row_features
        )
        node, codes[order] = replace(node, timeline=line), features["time"].codes
    real.features = dict(level_features(real, node.columns, codes))
    # The parent's count of these rows tells no more than their size does.
    del our_features[feature_name(real.depth - 1, node.count)]
    if wanted := _targets(job, node, table, codes, share):
        regressions = fit_regressions(
            [each for each, _ in wanted],
            Sequences(families.sizes, real.people, job.luck, features),
            {each.target.name: own for each, own in wanted},
            Sequences(synthetic.sizes, synthetic.people, our_luck, our_features),
            people,
            share,
            random,
        )
        node = replace(node, regressions=regressions)
    return replace(node, columns=[replace(each, gate=None) for each in node.columns]), table.sparse


def _with_bounds(job: Fitting, share: BudgetShare) -> tuple[Node, set[str]]:
    """Also gives the columns that stay close after their floor."""
    node, frame, order = job.node, job.real.frame, job.order
    declared = {(b, a): False for a, b in job.orderings} | dict.fromkeys(job.orderings, True)
    named = {place[1] for place, _ in declared if place[0] == node.table}
    times = [
        name
        for name in sorted(job.own, key=lambda name: name != order)
        if isinstance(job.domains[name], Range)
        and (name in (order, *named) or frame[name].dtype in (pl.Date, pl.Datetime))
    ]
    pairs, sources = [], list(job.sources)
    for name in times:
        dtype, place = frame[name].dtype, (node.table, name)
        for source in sources:
            said = declared.get((place, source.place))
            ticks = _points.conversion(source.dtype, dtype)
            is_own = source.depth == job.real.depth
            if ticks and (
                said is not None or dtype.is_temporal() or (name == order and not is_own)
            ):
                bound = Bound(name, source.depth, source.place[1])
                pairs.append(Pair(bound, source.close * ticks, source.is_order, said))
        close = _SOON * _points.ticks_a_day(dtype) if dtype.is_temporal() else 0
        sources.insert(0, Source(job.real.depth, place, dtype, close, name == order))
    pairs = [pair for at, pair in enumerate(pairs) if at < _MOST_PAIRS or pair.declared is not None]
    if not pairs:
        return node, set()
    bounds, anchors = find_bounds(pairs, job.real, order, share.take(_FOR_BOUNDS))
    anchored = {bound.column for bound in anchors}
    offsets = {
        name: Offset(frame[name].dtype, domain.limits)
        for name in times
        if name in anchored - {order} and isinstance(domain := job.domains[name], Range)
    }
    return replace(node, bounds=bounds, offsets=offsets), anchored


def _modelled(job: Fitting, node: Node) -> pl.DataFrame:
    """The real columns, with each of the node's offsets in place of its time."""

    def cells(name: str) -> pl.Series:
        own = job.real.frame[name]
        if name not in node.offsets:
            return own
        floor, _ = window(node.bounds, name, own.dtype, job.real.cells, len(own))
        offsets = points_of(own) - np.where(np.isfinite(floor), floor, np.nan)
        return cells_of(offsets, offset_type(own.dtype)).alias(name)

    return frame_from_series(map(cells, job.domains))


def _with_bins(
    job: Fitting, node: Node, share: BudgetShare
) -> tuple[Node, CodedTable, dict[str, Codes]]:
    """Learns the bins from one random row of each person, and codes all rows."""
    frame, domains = _modelled(job, node), dict(job.domains)
    for name in node.offsets:
        domains[name] = Range((0, _points.limits(frame[name].dtype)[1]), declared=False)
    rows = weigh(job.real.people, job.luck, most=1).rows
    sample = frame[rows]
    names = [n for n, each in domains.items() if isinstance(each, Categories) and not each.declared]
    for name in () if share.pure else names:
        domains[name] = _categories(
            sample[name], share, 0.22 / len(domains), min(0.3, 0.5 / len(names))
        )
    orderings = [
        (each.column, each.source) if each.upper else (each.source, each.column)
        for each in node.bounds
        if each.depth == job.real.depth and not {each.column, each.source} & set(node.offsets)
    ]
    # Such a column follows no other. Among counts, none is a bin of its own.
    alone = [name for name in domains if name == job.order or name not in job.own]
    apart = [
        {name: pl.Series([0] * (name in job.counts), dtype=frame[name].dtype)} for name in alone
    ]
    hints = Hints(orderings=orderings, apart=apart, favoured=job.counts)
    typed, unreadable = job.typed, {}
    for name in domains:
        if typed and name in typed.unreadable:
            unreadable[name] = int(job.real.frame[typed.prefix + name].gather(rows).sum())
    # The regressions count the bins of children again, and codes need little to be found.
    plain = [n for n, dtype in frame.schema.items() if dtype.is_integer() or not is_ordered(dtype)]
    own = share.take(1 - 0.5 * len(set(plain) - set(job.counts)) / len(domains) * bool(node.link))
    table = code_table(from_frame(sample), frame.schema, domains, own, unreadable, hints)
    share.absorb(own)
    if typed:
        check_readable(
            replace(table, listed=[n for n in table.listed if n in job.own]), typed.doubts, 1
        )
    codes = {name: s.to_numpy() for name, s in zip(domains, table.code(frame), strict=True)}
    columns = [_with_stand_in(c, table) if c.name in job.counts else c for c in table.columns]
    return replace(node, columns=columns), table, codes


def _categories(cells: pl.Series, share: BudgetShare, first: float, second: float) -> Categories:
    """Takes the `first` part of the share, and the `second` if that leaves many values out.

    There are far fewer people than rows, so a search that suits a table often finds too little.
    """
    values = cells.drop_nulls().cast(stored_dtype(cells.dtype)).to_frame("value")
    own = share.take(first)
    for_rest = own.take(0.1)
    found = select_categories(from_frame(values), own, MOST_CATEGORIES)
    rest = values.filter(~pl.col("value").is_in(found.implode()))
    noisy = for_rest.measure(np.array([rest.height, values.height - rest.height]))
    left, covered = noisy.counts
    # Where nothing is found, the values are probably names or free text.
    if len(found) and left > noisy.tail(0.01) + 0.03 * covered:
        more = select_categories(from_frame(rest), share.take(second), MOST_CATEGORIES - len(found))
        found = pl.concat([found, more]).sort()
    return Categories(found, learned=True)


def _with_stand_in(count: Column, table: CodedTable) -> Column:
    """Where noise hides how many children there are, each parent gets from one to three."""
    low, high = count.cells.limits or (0, 0)
    if len(count.bins) > 1 or count.name not in table.sparse:
        return count
    ends = np.array([1.0]), np.array([min(high, 3) + 1.0])
    cells = Cells(count.cells.values, *ends, (low, high))
    return replace(count, cells=cells, bins=[Bin([1], [1.0])])


def _targets(
    job: Fitting, node: Node, table: CodedTable, codes: Mapping[str, Codes], share: BudgetShare
) -> list[tuple[Wanted, Codes]]:
    """Each column with its real codes. One that persists comes first, after a flag that says so."""
    real, families = job.real, job.real.families
    assert families
    columns = {
        c.name: (c, table.frequencies(at))
        for at, c in enumerate(node.columns)
        if c.name != job.order
    }
    same = repeats(
        _modelled(job, node), [n for n, (c, _) in columns.items() if not (c.link or c.gate)]
    )
    rates, later = dict[str, float](), ~families.marks(families.starts)
    if same:
        rows = weigh(real.people, job.luck, later, most=1).rows
        exact = np.concatenate([np.bincount(each[rows], minlength=2) for each in same.values()])
        noisy = share.take(_FOR_REPEATS).measure(exact, len(same))
        steps = max(noisy.counts.sum() / len(same), noisy.sigma)
        for name, (changed, kept) in zip(same, noisy.counts.reshape(-1, 2), strict=True):
            column, shares = columns[name]
            singles = single_bins(column)
            rate = np.clip(0.5 + (kept - changed) / (2 * steps), 0, 1)
            chance = (shares[singles] ** 2).sum()
            # A table of transitions serves few values better, unless they seldom change.
            least = 0.5 if len(singles) == len(shares) <= 16 else 0.1
            if rate - chance > least * (1 - chance) + 2 * noisy.sigma / steps:
                rates[name] = float(rate)

    wanted = []
    for name in _after_gates(sorted(columns, key=lambda name: -rates.get(name, 0)), node.columns):
        (column, shares), own = columns[name], feature_name(real.depth, name)
        target, partner = Target(own, len(shares), column.ordered_bins), memory_name("last", own)
        if name in rates:
            flag, rate = Target(f"repeat of {own}", 2, 0, after_first=True), rates[name]
            cause = partner if len(shares) <= 16 else "gap" if job.order else "size"
            flags = np.where(later, same[name], 2).astype(np.uint16)
            wanted.append((Wanted(flag, np.array([1 - rate, rate]), cause), flags))
            target = replace(target, repeats=flag.name, single=single_bins(column))
            partner = "time" if job.order and len(shares) > 16 else partner
        wanted.append((Wanted(target, shares, partner, _rules(column, node, job)), codes[name]))
    return wanted


def _after_gates(names: list[str], columns: list[Column]) -> list[str]:
    """The same order, but that a column which closes another's gate is moved before it."""
    closers = {each.name: each.gate.closed for each in columns if each.gate}

    def with_closers(name: str) -> list[str]:
        return [*(n for each in closers.get(name, ()) for n in with_closers(each)), name]

    return list(dict.fromkeys(n for name in names for n in with_closers(name) if n in names))


def _rules(column: Column, node: Node, job: Fitting) -> list[Factor]:
    """A column is null where its gate is closed. Its other nulls are left to the regression.

    The search for gates saw one row of each person, so it may have taken those for none.
    """
    if not (gate := column.gate):
        return []
    sizes, given = {each.name: len(each.bins) + 1 for each in node.columns}, []
    for name, bins in gate.closed.items():
        feature = "time" if name == job.order else feature_name(job.real.depth, name)
        given += [(feature, np.isin(np.arange(sizes[name]), bins).astype(np.uint16))] * bool(bins)
    is_null = np.arange(len(column.bins)) == gate.bin
    return [
        Factor(
            given, np.array([np.ones_like(is_null), *[is_null] * (2 ** len(given) - 1)], np.float32)
        )
    ]
