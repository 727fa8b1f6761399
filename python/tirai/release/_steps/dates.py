"""Dates in a policy's columns, whether they are typed or spelt."""

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.text import is_text, parse
from tirai._columns.time_units import TICKS_PER_SECOND

_INSTANT = pl.Datetime("us")


def in_calendar(cells: pl.Series) -> pl.Series:
    """With null for any date outside the years 1 to 9999, on some of which Polars panics."""
    if cells.dtype not in (pl.Date, pl.Datetime):
        return cells
    unit = getattr(cells.dtype, "time_unit", None)
    days = cells.to_physical() // (86_400 * TICKS_PER_SECOND[unit] if unit else 1)
    usual = days.is_between(-719_162, 2_932_896).fill_null(True)
    return cells if usual.all() else cells.zip_with(usual, cells.clear(len(cells)))


def instants(cells: pl.Series) -> pl.Series:
    """Each cell on its own, with zones turned to UTC. A cell that is no date becomes null."""
    cells = in_calendar(cells)
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        cells = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if cells.dtype in (pl.Date, pl.Datetime, pl.Null):
        return cells.cast(_INSTANT, strict=False)
    if not is_text(cells.dtype):
        raise InvalidType(f"Column {cells.name!r} must hold dates, and has the type {cells.dtype}.")
    # Polars would take the 31 of 31-01-20 for the year.
    cells = cells.cast(pl.String)
    cells = cells.set(~cells.str.contains(r"^\s*[0-9]{4}-").fill_null(True), None)
    found = instants(parse(cells, pl.Date()))
    for spelling in (pl.Datetime("us", "UTC"), _INSTANT):
        if found.null_count() > cells.null_count():
            found = found.fill_null(instants(parse(cells, spelling)))
    return found


def readable_instants(cells: pl.Series) -> pl.Series:
    """As `instants`, but refuses a cell that is no date. That makes it unfit for a DP release."""
    found = instants(cells)
    if unread := found.null_count() - cells.null_count():
        raise InvalidValue(
            f"Column {cells.name!r} must hold dates, and {unread:,} of its cells are not like "
            "2024-12-31 or 2024-12-31T23:59:00. Give their spelling, such as "
            'read = { date_format = "%d/%m/%Y" }, or what means null, as read = { null = "NA" }.'
        )
    return found
