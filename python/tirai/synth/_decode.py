"""Turns the sampled codes of all columns into values. All that it reads is private already."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from graphlib import TopologicalSorter

import numpy as np
import polars as pl

from tirai import _core
from tirai._columns.codes import index_of
from tirai._columns.frames import frame_from_series
from tirai.synth import _points
from tirai.synth._column import Codes, Column, DatePart, Formula, Gate, Lookup, Named


def decode(
    columns: Sequence[Column], codes: Sequence[Codes], random: np.random.Generator
) -> pl.DataFrame:
    """Draws a value from each code's bin, and keeps the columns' gates and links."""
    bins = {column.name: pl.Series(each) for column, each in zip(columns, codes, strict=True)}
    for name, gate in gates_in_order(columns):
        bins[name] = _mend(bins[name], gate, gate.is_closed(bins), random)

    def draw(column: Column, own: np.random.Generator) -> tuple[str, pl.Series]:
        return column.name, column.draw(bins[column.name].to_numpy(), own)

    named = {column.name: column for column in columns}
    plain = [column for column in columns if not isinstance(column.link, Formula)]
    # Polars gathers each column of text on one thread.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        table = dict(pool.map(draw, plain, random.spawn(len(plain))))
    for column in columns:
        link = column.link
        if isinstance(link, DatePart) and link.part in _MOVED and not named[link.source].link:
            table[link.source] = _move_date(named[link.source], link.part, column.name, table)
    for name in TopologicalSorter(_sources(columns)).static_order():
        match (column := named[name]).link:
            case Formula() as formula:
                table[name] = _compute(column, formula, bins[name].to_numpy(), table, random)
            case DatePart(source, part):
                table[name] = _override(table[name], _points.date_part(table[source], part))
            case Lookup(keys, values):
                rows = index_of(keys, (table[key.name].cast(key.dtype) for key in keys))
                table[name] = _override(table[name], values.extend_constant(None, 1).gather(rows))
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


def _sources(columns: Sequence[Column]) -> dict[str, list[str]]:
    return {column.name: column.link.sources for column in columns if column.link}


def _mend(bins: pl.Series, gate: Gate, closed: pl.Series, random: np.random.Generator) -> pl.Series:
    """Changes the cells that break the gate either way, so that the rate of nulls is kept."""
    wrong = ((bins == gate.bin) & ~closed).arg_true()
    others: list[_core.Piece] = [(share, bin, 0, 0) for bin, share in enumerate(gate.shares)]
    drawn = _core.draw_values(np.zeros(len(wrong), np.uint16), [others], "index", random.bytes(32))
    return bins.set(closed, gate.bin).scatter(wrong, pl.Series(drawn).cast(pl.UInt16))


def _override(drawn: pl.Series, fixed: pl.Series) -> pl.Series:
    """The `fixed` values, where there are any and the model has not drawn a null."""
    fixed = fixed.cast(drawn.dtype, strict=False)
    return fixed.zip_with(fixed.is_not_null() & drawn.is_not_null(), drawn)


def _compute(
    column: Column, formula: Formula, codes: Codes, table: Named, random: np.random.Generator
) -> pl.Series:
    """A bin holds either residuals, or exact values such as null and placeholders."""
    cells, own = column.cells, formula.own
    drawn = cells.draw(column.bins, codes, random).cast(pl.Float64)
    relative = pl.Series([bin.cells[0] >= len(cells.values) for bin in column.bins]).gather(codes)
    points = formula.points(drawn, table).zip_with(relative, drawn)
    lacking = (relative & points.is_null()).arg_true()
    instead = own.cells.draw(own.bins, np.zeros(len(lacking), np.uint16), random)
    points = points.scatter(lacking, instead.cast(pl.Float64))
    return _points.from_points(points, column.dtype, own.cells.limits or (0, 0))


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
    first_range, cells = len(column.cells.values), column.cells
    drawn = [cell - first_range for bin in column.bins for cell in bin.cells if cell >= first_range]
    low, high = cells.lows[drawn].min(initial=np.inf), cells.highs[drawn].max(initial=-np.inf)
    inside = moved.is_between(low, high, "left").fill_null(False)
    return moved.zip_with(inside, dates.to_physical().cast(pl.Int64)).cast(column.dtype)
