"""Moves each person's dates back by one secret number of days, so that no event is yet to come.

Whoever has a date near the earliest that its column allows gets an offset that stays within the
limits, forwards if need be.
"""

import datetime as dt
from collections.abc import Sequence
from functools import partial

import polars as pl

from tirai._columns.text import is_text
from tirai.identity import days_of, shift_by
from tirai.release._policy.columns import Column
from tirai.release._staging.layout import Copied
from tirai.release._staging.people import WHO, People

_EPOCH = dt.date(1970, 1, 1)
# The least and the greatest offset that keep dates within their limits.
_LEAST, _MOST = "least", "most"
_TICKS = {"s": 1000, "ms": 1}
# What stands for text that is no date, and could say anything.
_UNREAD = "1900-01-01"


class Offsets:
    def __init__(self, max_days: int) -> None:
        self._reach = max_days
        self._limits = pl.DataFrame(schema={WHO: pl.Int64, _LEAST: pl.Int16, _MOST: pl.Int16})

    @property
    def limited(self) -> int:
        """The people whose offset has fewer days to choose from than the others'."""
        return int((self._limits[_MOST] - self._limits[_LEAST] < self._reach).sum())

    def find_limits(self, tables: Sequence[Copied], people: People) -> None:
        """Reads the columns that have limits, unless none has an earliest date."""
        dated = [
            (t, name, c) for t in tables for name, c in t.columns.items() if c.action == "shift"
        ]
        if not any(column.earliest for _, _, column in dated):
            return
        tightest = pl.col(_LEAST).max(), pl.col(_MOST).min()

        def of_part(table: Copied, name: str, column: Column, part: pl.DataFrame) -> pl.DataFrame:
            days = days_of(_as_dates(column, part[name]))
            room = self._room(column, days).hstack([whose(people, table, column, part)])
            is_tight = (pl.col(_LEAST) > -self._reach) | (pl.col(_MOST) < self._reach)
            return room.filter(is_tight).group_by(WHO).agg(tightest)

        found = (
            people.read(table, [name]).each(partial(of_part, table, name, column))
            for table, name, column in dated
            if column.earliest or column.latest
        )
        limits = pl.concat(part for parts in found for part in parts).group_by(WHO).agg(tightest)
        self._limits = limits.filter(pl.col(_LEAST) > -self._reach)

    def of(self, who: pl.Series) -> pl.Series:
        """Never zero."""
        number, least = pl.col(WHO), pl.col(_LEAST).cast(pl.Int64)
        back = -(number % self._reach + 1)
        if self._limits.is_empty():
            return who.to_frame().select(back).to_series()
        choices = pl.col(_MOST) - least
        within = least + number % choices
        chosen = pl.when(choices > 0).then(within + (within >= 0)).otherwise(back)
        found = who.to_frame().join(self._limits, WHO, "left", maintain_order="left")
        return found.select(chosen).to_series()

    def shifted(self, column: Column, cells: pl.Series, who: pl.Series) -> pl.Series:
        dates, offsets = _as_dates(column, cells), self.of(who)
        if column.earliest or column.latest:
            # This changes the offset only of someone who has no room on either side.
            room = self._room(column, days_of(dates)).hstack([offsets.alias("days")])
            offsets = room.select(pl.col("days").clip(_LEAST, _MOST)).to_series()
        moved = shift_by(dates, offsets, who, _UNREAD)
        if not column.epoch:
            return moved
        ticks = (moved.to_physical() - dates.to_physical()) // _TICKS[column.epoch]
        return (cells + ticks).cast(cells.dtype).alias(cells.name)

    def _room(self, column: Column, days: pl.Series) -> pl.DataFrame:
        """A limit's own day is avoided, since the constraint may exclude it."""
        day, reach = pl.col("day"), self._reach
        least, most = pl.lit(-reach), pl.lit(reach)
        if column.earliest:
            first = (column.earliest - _EPOCH).days
            least = pl.when(day >= first).then((first + 1 - day).clip(-reach, 0)).otherwise(least)
        if column.latest:
            last = (column.latest - _EPOCH).days
            most = pl.when(day <= last).then((last - 1 - day).clip(0, reach)).otherwise(most)
        room = days.to_frame("day").with_columns(least.alias(_LEAST), most.alias(_MOST))
        return room.drop("day").cast(pl.Int16)


def whose(people: People, table: Copied, column: Column, part: pl.DataFrame) -> pl.Series:
    """The `WHO` whose offset moves each cell of a column."""
    if column.by == "person":
        return part[WHO]
    return pl.repeat(people.of_table(table), part.height, dtype=pl.Int64, eager=True).alias(WHO)


def _as_dates(column: Column, cells: pl.Series) -> pl.Series:
    if column.epoch:
        ticks = cells.cast(pl.Float64) * _TICKS[column.epoch]
        return ticks.cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
    return cells.cast(pl.String) if is_text(cells.dtype) else cells
