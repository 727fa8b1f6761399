"""Compares a copy of linked tables with the real ones. It reads real rows and is not private."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from tirai._base import charts
from tirai._base.display import ShownAsText
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath
from tirai._columns.codes import factorize, index_of
from tirai._columns.declared_types import read_as
from tirai._columns.frames import frame_from_series, is_ordered, select_columns
from tirai._columns.text import infer_dtype, is_text
from tirai._io.frames import Frame
from tirai._io.opening import collect
from tirai._relational.ownership import is_blank, link_keys
from tirai._relational.tables import Link, Tables, source_of
from tirai.synth import _points
from tirai.synth._evaluate import NOT_PRIVATE, Evaluation, compare_column, evaluate_table
from tirai.synth._findings import Compared, Finding
from tirai.synth._linked.features import Rows
from tirai.synth._linked.keys import is_named_as_key

_MOST_PAIRS, _SHOWN, _CHARTED = 400, 5, 12
_LINKED = ("sizes", "parent and child", "siblings", "transitions")

# The labels of some bars, and the real and the synthetic share of each.
Bars = tuple[list[str], list[Any]]


@dataclass(frozen=True, eq=False)
class LinkedEvaluation(ShownAsText):
    """How a copy of linked tables differs from the real ones. Printed, it leads with the worst.

    - `tables`: the `Evaluation` of each private table by itself, without its keys.
    - `links`: a frame with a row for each foreign key. It has the copy's `orphans`, and distances
      from 0 (the same) to 1: of the `sizes` of the groups, and the mean over pairs of columns of
      `parent_child`, of neighbouring `siblings`, and for a history of its `transitions`.
    - `findings`: a frame, worst first, of all that was compared. That includes a history's order,
      its gaps, and how often each column stays the same.
    """

    tables: dict[str, Evaluation] = field(repr=False)
    links: pl.DataFrame = field(repr=False)
    findings: pl.DataFrame = field(repr=False)
    note: str = NOT_PRIVATE
    _bars: dict[str, Bars] = field(default_factory=dict, repr=False)

    def chart(self, path: FilePath | None = None) -> Any:
        """A Matplotlib figure of real beside synthetic: group sizes, gaps, and what persists."""
        titles = list(self._bars)[:_CHARTED]
        across = max(min(len(titles), 3), 1)
        figure = charts.figure(max(4.0 * across, 7.2), 3.0 * math.ceil(len(titles) / across) + 0.4)
        for number, title in enumerate(titles, 1):
            axes = figure.add_subplot(math.ceil(len(titles) / across), across, number)
            charts.bars(axes, title, *self._bars[title])
        return charts.finish_bars(figure, NOT_PRIVATE, "%", path)

    def __str__(self) -> str:
        worst = self.findings.filter(pl.col("gap") > 0).head(_SHOWN).select("gap", "summary").rows()
        lines = ["The worst gaps, from 0 to 1:" if worst else "No gap was found."]
        lines += [f"  {gap:.2f}  {summary}" for gap, summary in worst]
        for name, each in self.tables.items():
            two_way = "" if each.two_way is None else f", two-way {each.two_way:.3f}"
            lines.append(f"{name}: one-way distance {each.one_way:.3f}{two_way}")
        for key, orphans, *distances in self.links.rows():
            named = zip(_LINKED, distances, strict=True)
            figures = "".join(f", {label} {x:.3f}" for label, x in named if x is not None)
            lines.append(f"{key}: {orphans:,} orphans{figures}")
        return "\n".join([*lines, self.note])


def evaluate_linked(real: Tables, synthetic: Mapping[str, Frame]) -> LinkedEvaluation:
    """The keys and orders are those of `real`."""
    if not isinstance(synthetic, Mapping):
        raise InvalidType("The copy of linked tables is Tables, or a dict of frames by name.")
    if lacking := [name for name in real if name not in synthetic and name not in real.public]:
        raise InvalidValue(f"The copy has no table {lacking[0]!r}.")
    frames = {name: _both(real, synthetic, name) for name in real}
    links = list(real.foreign_keys)
    if real.person and (real.person[1],) not in real.unique[root := real.person[0]]:
        links.insert(0, Link(root, real.person[1:], root, real.person[1:]))
    keys = {
        (link.child, c) for link in links if link.parent not in real.public for c in link.columns
    }
    keys |= {(link.parent, key) for link in links for key in link.keys}
    keys |= {(name, key[0]) for name in real for key in real.unique[name] if len(key) == 1}
    keys -= set(real.order.items())
    shown = {
        name: [
            c for c in sides[0].columns if (name, c) not in keys and not is_named_as_key(name, c)
        ]
        for name, sides in frames.items()
    }
    tables, findings, bars, rows = {}, list[Finding](), dict[str, Bars](), []
    for name, sides in frames.items():
        if name not in real.public and shown[name] and all(side.height for side in sides):
            tables[name] = own = evaluate_table(*(select_columns(s, shown[name]) for s in sides))
            for each in map(Finding._make, own.findings.rows()):
                columns = [f"{name}.{column}" for column in each.columns]
                findings.append(each._replace(columns=columns, summary=f"{name}: {each.summary}"))
    coded = {name: [compare_column(c, frames[name]) for c in shown[name]] for name in tables}
    for link in (link for link in links if link.child not in real.public):
        order = real.order.get(link.child)
        compared = _Linked(link, frames, coded, order, link.parent in real.public)
        findings += compared.findings
        bars |= compared.bars
        rows.append((str(link), compared.orphans, *map(compared.mean, _LINKED)))
    figures = dict.fromkeys(("sizes", "parent_child", "siblings", "transitions"), pl.Float64)
    by_link = pl.DataFrame(rows, {"key": pl.String, "orphans": pl.Int64, **figures}, orient="row")
    found = pl.DataFrame(sorted(findings, key=lambda f: -f.gap), Finding._fields, orient="row")
    return LinkedEvaluation(tables, by_link, found, _bars=bars)


def _both(real: Tables, synthetic: Mapping[str, Frame], name: str) -> list[pl.DataFrame]:
    """Text gets the type that the other table has, or else that which a file's cells spell."""
    ours = source_of(real, name).collect()
    theirs = collect(synthetic[name]) if name in synthetic else ours
    if lacking := [column for column in ours.columns if column not in theirs.columns]:
        raise InvalidValue(f"The copy of {name!r} has no column {lacking[0]!r}.")
    if source_of(real, name).origin.untyped:
        ours = frame_from_series(
            s if not is_text(theirs[s.name].dtype) else infer_dtype(s, strict=False) for s in ours
        )

    def typed(cells: pl.Series, like: pl.Series) -> pl.Series:
        is_read = cells.dtype == pl.String and not (is_text(like.dtype) or like.dtype == pl.Null)
        return read_as(cells, like.dtype).cells if is_read else cells

    sides = (ours, theirs), (theirs, ours)
    return [frame_from_series(typed(a[c], b[c]) for c in ours.columns) for a, b in sides]


class _Linked:
    """All that is compared along one foreign key."""

    def __init__(
        self,
        link: Link,
        frames: Mapping[str, list[pl.DataFrame]],
        coded: Mapping[str, list[Compared]],
        order: str | None,
        is_public: bool,
    ) -> None:
        self._link, self._children = link, frames[link.child]
        self.findings, self.bars = list[Finding](), dict[str, Bars]()
        sides = list(map(self._match, frames[link.parent], self._children))
        self.orphans = sides[1][2]
        shares = [orphans / max(len(found), 1) for found, _, orphans in sides]
        said = f"refers to no row in {self.orphans:,} rows"
        self._add("orphans", [], shares[0], shares[1], shares[1], said)
        rows = [np.flatnonzero(found >= 0) for found, _, _ in sides]
        if is_public or not all(map(len, rows)):
            return
        # By parent, and under each as they stand.
        rows = [
            own[np.argsort(s[0][own], kind="stable")] for own, s in zip(rows, sides, strict=True)
        ]
        parents = [side[0][own] for own, side in zip(rows, sides, strict=True)]
        self._sizes(
            [np.bincount(own, minlength=s[1]) for own, s in zip(parents, sides, strict=True)]
        )
        own = coded.get(link.child, [])
        above = [] if link.parent == link.child else coded.get(link.parent, [])
        self._pairs("parent and child", itertools.product(above, own), parents, rows)
        steps = [np.flatnonzero(np.diff(each) == 0) for each in parents]
        if all(map(len, steps)):
            if order:
                rows = self._history(order, rows, parents, steps)
            before, after = _around(steps, rows)
            states = [each for each in own if each.name != order]
            pairs = [*((each, each) for each in states), *itertools.permutations(states, 2)]
            self._pairs("transitions" if order else "siblings", pairs, before, after)
            self._repeats(states, before, after)

    def _match(self, parents: pl.DataFrame, children: pl.DataFrame) -> tuple[Rows, int, int]:
        """The row of each child's parent or -1, the number of parents, and that of orphans."""
        link = self._link
        like = [parents[key].dtype for key in link.keys]
        known = link_keys(parents, link.keys, like, "")
        own = link_keys(children, link.columns, like, "")
        firsts = factorize(known).first_rows
        found, blank = index_of(known[firsts], own), is_blank(children, link.columns).to_numpy()
        orphans = int(((found == len(firsts)) & ~blank).sum())
        if link.parent == link.child and link.keys == link.columns:
            return np.where(blank, -1, found.astype(np.int64)), 0, 0
        rows = np.where(blank, -1, np.append(firsts.astype(np.int64), -1)[found])
        return rows, parents.height, orphans

    def _add(
        self, kind: str, columns: list[str], real: float, copy: float, gap: float, said: str
    ) -> None:
        columns = columns or [f"{self._link.child}.{column}" for column in self._link.columns]
        subject = said if said.startswith(columns[0]) else f"{self._link} {said}"
        self.findings.append(
            Finding(kind, columns, float(real), float(copy), float(gap), f"{subject}.")
        )

    def mean(self, kind: str) -> float | None:
        gaps = [each.gap for each in self.findings if each.kind == kind]
        return float(np.mean(gaps)) if gaps else None

    def _shares(self, title: str, sides: Sequence[pl.Series]) -> float:
        """Charts two distributions, and gives their distance."""
        column = compare_column("", [each.to_frame("") for each in sides])
        shares = [np.bincount(c, minlength=len(column.labels)) / len(c) for c in column.codes]
        distance = float(np.abs(shares[0] - shares[1]).sum() / 2)
        self.bars[f"{title} (distance {distance:.3f})"] = column.labels, shares
        return distance

    def _sizes(self, sizes: list[Rows]) -> None:
        distance = self._shares(f"{self._link}: rows a group", list(map(pl.Series, sizes)))
        real, copy = (float(each.mean()) for each in sizes)
        said = f"has groups of {copy:.3g} rows on average, and really of {real:.3g}"
        self._add("sizes", [], real, copy, distance, said)

    def _pairs(
        self,
        kind: str,
        pairs: Iterable[tuple[Compared, Compared]],
        first: list[Rows],
        second: list[Rows],
    ) -> None:
        """Compares a column in the `first` rows with another in the `second`."""
        link = self._link
        for a, b in itertools.islice(pairs, _MOST_PAIRS):
            (x, labels), (y, others) = _grouped(a), _grouped(b)
            cells = (x[side][first[side]] * len(others) + y[side][second[side]] for side in (0, 1))
            real, copy = (
                np.bincount(c, minlength=len(labels) * len(others)) / len(c) for c in cells
            )
            at = int(np.abs(real - copy).argmax())
            names = [
                f"{link.parent if kind == _LINKED[1] else link.child}.{a.name}",
                f"{link.child}.{b.name}",
            ]
            whose = {"transitions": "the next ", "siblings": "a sibling's "}.get(kind, "")
            said = (
                f"{names[0]} is {labels[at // len(others)]} and {whose}{names[1]} is "
                f"{others[at % len(others)]} in {copy[at]:.1%} of the pairs, "
                f"and really in {real[at]:.1%}"
            )
            self._add(kind, names, real[at], copy[at], np.abs(real - copy).sum() / 2, said)

    def _history(
        self, order: str, rows: list[Rows], parents: list[Rows], steps: list[Rows]
    ) -> list[Rows]:
        """Gives the `rows` of each parent in order of time."""
        name, dtype = f"{self._link.child}.{order}", self._children[0][order].dtype
        if not is_ordered(dtype):
            raise InvalidType(
                f"The order {name} has the type {dtype}. Cast it to a date or a number."
            )
        times = [
            _points.to_points(each[order].cast(dtype, strict=False)).to_numpy()
            for each in self._children
        ]
        before, after = _around(steps, rows)
        real, copy = (
            1 - np.mean(t[b] < t[a]) for t, a, b in zip(times, before, after, strict=True)
        )
        said = f"{name} is in order in {copy:.1%} of the steps, and really in {real:.1%}"
        self._add("order", [name], real, copy, max(real - copy, 0), said)
        rows = [r[np.lexsort((t[r], p))] for r, t, p in zip(rows, times, parents, strict=True)]
        before, after = _around(steps, rows)
        unit, word = (_points.ticks_a_day(dtype), " days") if dtype.is_temporal() else (1, "")
        gaps = [
            pl.Series((t[b] - t[a]) / unit).round(3).fill_nan(None)
            for t, a, b in zip(times, before, after, strict=True)
        ]
        middles = [float(each.quantile(0.5) or 0) for each in gaps]
        said = (
            f"{name} moves on by a median of {middles[1]:.3g}{word}, and really of {middles[0]:.3g}"
        )
        distance = self._shares(f"{name}: gaps{word and ' in days'}", gaps)
        self._add("gaps", [name], middles[0], middles[1], distance, said)
        return rows

    def _repeats(self, states: list[Compared], before: list[Rows], after: list[Rows]) -> None:
        shares = []
        for each in states:
            sides = zip(each.cells, before, after, strict=True)
            real, copy = (
                np.mean(c.gather(a).eq_missing(c.gather(b)).to_numpy()) for c, a, b in sides
            )
            name = f"{self._link.child}.{each.name}"
            said = f"{name} stays the same in {copy:.1%} of the steps, and really in {real:.1%}"
            self._add("repeats", [name], real, copy, abs(real - copy), said)
            shares.append((real, copy))
        if shares:
            labels = [each.name for each in states]
            self.bars[f"{self._link}: as in the row before"] = labels, list(np.transpose(shares))


def _around(steps: list[Rows], rows: list[Rows]) -> list[list[Rows]]:
    """The rows before each step, and those after it."""
    return [[r[s + k] for r, s in zip(rows, steps, strict=True)] for k in (0, 1)]


def _grouped(column: Compared) -> tuple[list[Rows], list[str]]:
    """Few enough groups that the distance of a pair is not mostly chance."""
    counts, most = np.bincount(column.codes[0], minlength=len(column.labels)), 12
    groups, labels = np.arange(len(counts)), column.labels
    if len(counts) > most and is_ordered(column.cells[0].dtype):
        runs = (most * (np.cumsum(counts) - counts) // counts.sum()).clip(max=most - 1)
        _, starts, groups = np.unique(runs, return_index=True, return_inverse=True)
        labels = [f"from {column.labels[at].removeprefix('from ')}" for at in starts]
    elif len(counts) > most:
        ranking = np.argsort(-counts, kind="stable")
        groups = np.argsort(ranking).clip(max=most - 1)
        labels = [*(column.labels[at] for at in ranking[: most - 1]), "(others)"]
    return [groups[codes] for codes in column.codes], labels
