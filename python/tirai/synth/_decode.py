"""Turns the sampled codes of all columns into values. All that it reads is private already."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter

import numpy as np
import polars as pl

from tirai import _core
from tirai._columns.frames import frame_from_series
from tirai.synth import _points
from tirai.synth._column import Codes, Column, DatePart, Formula, Gate, Named
from tirai.synth._following import follow_links


def decode(
    columns: Sequence[Column],
    codes: Sequence[Codes],
    random: np.random.Generator,
    wanted: Mapping[str, pl.Series] = {},
    given: Mapping[str, pl.Series] = {},
) -> pl.DataFrame:
    """Draws a value from each code's bin, and keeps the columns' gates and links.

    `wanted` has the values that a condition lists for some columns. A computed column that comes
    near one of them gets it. The columns that are `given`, which have no link, keep those values.
    """
    bins = {column.name: pl.Series(each) for column, each in zip(columns, codes, strict=True)}
    for name, gate in gates_in_order(columns):
        bins[name] = _mend(bins[name], gate, gate.is_closed(bins), random)
    named = {column.name: column for column in columns}
    plain = (c for c in columns if not (isinstance(c.link, Formula) or c.name in given))
    table = {each.name: each.draw(bins[each.name].to_numpy(), random) for each in plain} | {**given}
    for column in columns:
        link = column.link
        moves = isinstance(link, DatePart) and link.part in _MOVED and link.source not in given
        if moves and isinstance(link, DatePart) and not named[link.source].link:
            table[link.source] = _move_date(named[link.source], link.part, column.name, table)
    follow_links(named, bins, table, wanted, random, given)
    return frame_from_series(table[name].alias(name) for name in named)


def gates_in_order(columns: Sequence[Column]) -> Iterator[tuple[str, Gate]]:
    """Each column that has a gate, after those that close it."""
    gates = {column.name: column.gate for column in columns if column.gate}
    order = TopologicalSorter({name: gate.closed for name, gate in gates.items()}).static_order()
    return ((name, gates[name]) for name in order if name in gates)


def tied(columns: Sequence[Column]) -> list[set[str]]:
    """The groups of columns that links and gates join."""
    groups: list[set[str]] = []
    for each in columns:
        names = {each.name, *(each.link.sources if each.link else ())}
        names.update(each.gate.closed if each.gate else ())
        joined = names.union(*(group for group in groups if group & names))
        groups = [group for group in groups if not group & names] + [joined]
    return groups


def _mend(bins: pl.Series, gate: Gate, closed: pl.Series, random: np.random.Generator) -> pl.Series:
    """Changes the cells that break the gate either way, so that the rate of nulls is kept."""
    wrong = ((bins == gate.bin) & ~closed).arg_true()
    others: list[_core.Piece] = [(share, bin, 0, 0) for bin, share in enumerate(gate.shares)]
    drawn = _core.draw_values(np.zeros(len(wrong), np.uint16), [others], "index", random.bytes(32))
    return bins.set(closed, gate.bin).scatter(wrong, pl.Series(drawn).cast(pl.UInt16))


# A date's bins are too wide to tell these parts, so their own columns know them better.
_MOVED = {"month", "day", "hour", "minute", *_points.WEEKDAYS}


def _move_date(column: Column, part: str, name: str, table: Named) -> pl.Series:
    """Moves each date to the `part` that was drawn as the column `name`, within its own range."""
    dates, wanted = table[column.name], table[name].cast(pl.Int64, strict=False)
    shift = wanted - _points.date_part(dates, part)
    if part == "month":
        day = pl.first().dt.date()
        first = pl.date(day.dt.year(), pl.lit(wanted.clip(1, 12)), 1)
        end = pl.min_horizontal(day.dt.day(), first.dt.days_in_month()) - 1
        shift = dates.to_frame("date").select((first - day).dt.total_days() + end).to_series()
    elif part == "day":
        shift = wanted.clip(1, dates.dt.days_in_month()) - dates.dt.day()
    elif part in _points.WEEKDAYS:
        shift = (shift + 3) % 7 - 3
    ticks = _points.ticks_a_day(column.dtype) // {"hour": 24, "minute": 1440}.get(part, 1)
    moved = dates.to_physical() + shift.cast(pl.Int64) * ticks
    inside = moved.is_between(*column.extent, "left").fill_null(False)
    return moved.zip_with(inside, dates.to_physical().cast(pl.Int64)).cast(column.dtype)
