"""The model of one table's rows under their parents, and how those rows are drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.arrays import Floats
from tirai._columns.frames import frame_from_series
from tirai._relational.tables import Link
from tirai.synth import _points
from tirai.synth._column import Codes, Column, Formula
from tirai.synth._decode import decode
from tirai.synth._linked.bounds import Bound, cells_of, points_of, window
from tirai.synth._linked.features import (
    Families,
    Feature,
    Features,
    Level,
    feature_name,
    single_bins,
)
from tirai.synth._linked.regression import Regression, draw
from tirai.synth._linked.timeline import Timeline, Window, extent, with_hours
from tirai.synth._methods.fitted import Fitted

_TRIES = 3


class Offset(NamedTuple):
    """The type and limits of a time whose column models how long after its floor it comes."""

    dtype: pl.DataType
    limits: _points.Limits


@dataclass(frozen=True)
class Node:
    """Rows of `table` that are children, by `link`, of the rows of the node numbered `parent`.

    The root has a row for each person, and is `fitted` as a single table is. `columns` are those of
    the table that are modelled, and then those that only the model has.
    """

    table: str
    link: Link | None
    parent: int | None
    # The column of the parent that says how many of these rows it has.
    count: str
    columns: list[Column]
    # Each column's bounds come after those of the columns that they name.
    bounds: list[Bound]
    offsets: dict[str, Offset]
    fitted: Fitted | None = None
    regressions: list[Regression] = field(default_factory=list)
    timeline: Timeline | None = None
    # The column with the hour of each event.
    hour: str | None = None
    # Keys to other rows of the person, each with the column that says whether it is filled.
    picks: list[tuple[Link, str]] = field(default_factory=list)


def draw_people(node: Node, people: int, first: int, random: np.random.Generator) -> Level:
    """The rows of the root, for the people from the one numbered `first`."""
    codes: list[Codes] = []
    if node.fitted:
        network, edited = node.fitted.network, node.fitted.rows
        taken = min(people, len(edited[0])) if edited and not first else 0
        sizes = [len(column.bins) for column in node.columns]
        codes = _core.Network(sizes, network).sample(people - taken, random.bytes(32))
        if edited and taken:
            order = random.permutation(len(edited[0]))[:taken]
            codes = [np.append(e[order], c) for e, c in zip(edited, codes, strict=True)]
    named = {column.name: each for column, each in zip(node.columns, codes, strict=True)}
    return _finish(node, Level(pl.DataFrame(), np.arange(people), {}), named, {}, random)


def time_window(bounds: list[Bound], time: Column, families: Families) -> Window:
    return window(bounds, time.name, time.dtype, families.cells, len(families.sizes))


def with_room(bounds: list[Bound], time: Column, families: Families) -> tuple[Families, Window]:
    """Leaves out the families whose parent ends before it starts."""
    floor, ceiling = time_window(bounds, time, families)
    if (room := floor <= ceiling).all():
        return families, (floor, ceiling)
    return families.only(room), (floor[room], ceiling[room])


def draw_children(node: Node, families: Families, random: np.random.Generator) -> Level:
    line, timed, given = node.timeline, dict[str, Feature](), dict[str, pl.Series]()
    if line:
        families, limits = with_room(node.bounds, line.time, families)
        points, gaps = line.draw(families, limits, random)
        timed = line.features(points, gaps)
    drawn = draw(node.regressions, timed | families.row_features, families.sizes, random)
    depth = families.parent.depth + 1
    if line:
        drawn[feature_name(depth, line.time.name)] = timed["time"].codes
    codes = {column.name: drawn[feature_name(depth, column.name)] for column in node.columns}
    flags = {each.target.name: each.target.repeats for each in node.regressions}
    for column in node.columns:
        if flag := flags.get(feature_name(depth, column.name)):
            given[column.name] = _repeated(column, codes[column.name], drawn[flag], random)
    if line:
        if node.hour:
            [column] = (each for each in node.columns if each.name == node.hour)
            hours = given[node.hour] = given.get(node.hour, column.draw(codes[node.hour], random))
            points = with_hours(points, points_of(hours), families, limits[0], line.time.dtype)
        given[line.time.name] = cells_of(_within(points, families, limits), line.time.dtype)
    level = Level(pl.DataFrame(), families.people, {}, families)
    return _finish(node, level, codes, given, random)


def _within(points: Floats, families: Families, limits: Window) -> Floats:
    for limit, keep in zip(limits, (np.maximum, np.minimum), strict=True):
        if np.isfinite(limit).any():
            keep(points, families.spread(limit), out=points)
    return points


def _repeated(column: Column, codes: Codes, flags: Codes, random: np.random.Generator) -> pl.Series:
    """Values from the bins, and that of the row above where a flag is 1."""
    if len(single_bins(column)) == len(column.bins):
        return column.draw(codes, random)
    anew = flags != 1
    return column.draw(codes[anew], random).gather(np.cumsum(anew, dtype=np.uint32) - np.uint32(1))


def level_features(level: Level, columns: list[Column], codes: Mapping[str, Codes]) -> Features:
    """What the children of these rows are drawn from."""
    own = {feature_name(level.depth, c.name): Feature.of(c, codes[c.name]) for c in columns}
    families = level.families
    return own | families.spread_features(families.inherited) if families else own


def _finish(
    node: Node,
    level: Level,
    codes: Mapping[str, Codes],
    given: Mapping[str, pl.Series],
    random: np.random.Generator,
) -> Level:
    """Gives the level its values, within their bounds, and its features."""
    level.features = dict(level_features(level, node.columns, codes))
    if node.columns:
        level.frame = decode(
            node.columns, [codes[c.name] for c in node.columns], random, given=given
        )
    columns = {column.name: column for column in node.columns}
    for name in dict.fromkeys(bound.column for bound in node.bounds):
        if not (node.timeline and name == node.timeline.time.name):
            cells = _bounded(node, level, columns[name], codes[name], random).alias(name)
            level.frame = frame_from_series(cells if s.name == name else s for s in level.frame)
    return level


def _bounded(
    node: Node, level: Level, column: Column, codes: Codes, random: np.random.Generator
) -> pl.Series:
    """A time that breaks a bound is drawn from its bin again, and at last anywhere within them."""
    cells, offset = level.frame[column.name], node.offsets.get(column.name)
    dtype = offset.dtype if offset else column.dtype
    floor, ceiling = window(node.bounds, column.name, dtype, level.cells, len(cells))
    points = points_of(cells).copy()
    if offset:
        least, most = map(float, offset.limits)
        points = (np.where(np.isfinite(floor), floor, np.nan) + points).clip(least, most)
        return cells_of(np.maximum(np.minimum(points, ceiling), floor), dtype)
    left = np.flatnonzero((points < floor) | (points > ceiling))
    for _ in range(0 if column.link else _TRIES):
        points[left] = points_of(column.draw(codes[left], random))
        left = left[~((floor[left] <= points[left]) & (points[left] <= ceiling[left]))]
    least, most = extent(column)
    own = column.link.own if isinstance(column.link, Formula) else column
    low, high = np.maximum(floor[left], least), np.minimum(ceiling[left], most)
    anew = _points.rounded(low + (high - low) * random.random(len(left)), own.cells.units[-1][0])
    points[left] = np.maximum(np.minimum(anew, ceiling[left]), floor[left])
    return cells_of(points, dtype)
