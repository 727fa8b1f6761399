"""Treatments that keep a column of use: rounded and capped amounts, and ages in place of dates."""

from decimal import Decimal

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.text import is_text
from tirai._engine.joins import left_join
from tirai._relational.links import KEY, spell_alike
from tirai._relational.table import pick
from tirai.release._policy.columns import Column
from tirai.release._steps.dates import readable_instants
from tirai.release._steps.rows import Rows


def coarse_amounts(column: Column, cells: pl.Series) -> pl.Series:
    """Rounds to the nearest multiple, with halves away from zero, and then caps.

    Rounded amounts are numbers, and whole if the terms are. Otherwise the cells keep their type.
    """
    amounts = _amounts(cells)
    coarse, terms = amounts, column.given("round", "bottom", "top").values()
    if step := column.round:
        # The inner and the outer rounding undo the error of floats, as in 0.15 / 0.1 and 3 * 0.1.
        multiples = (amounts / step).round(9).round(mode="half_away_from_zero")
        # A zero with a minus sign would show on which side of it the amount lay.
        multiples = multiples.set((multiples == 0).fill_null(False), 0.0)
        coarse = (multiples * step).round(len(f"{Decimal(str(step)):f}".partition(".")[2]))
    coarse = coarse.clip(column.bottom, column.top) if len(terms) > bool(step) else coarse
    is_whole = all(float(term).is_integer() for term in terms)
    shown = coarse.cast(pl.Int64, strict=False) if is_whole else coarse
    if step or not (is_whole or is_text(cells.dtype)):
        return shown
    cells = cells.cast(pl.String) if is_text(cells.dtype) else cells
    return cells.zip_with(coarse.eq_missing(amounts), shown.cast(cells.dtype, strict=False))


def _amounts(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric() or cells.dtype == pl.Null:
        return cells.cast(pl.Float64)
    if not is_text(cells.dtype):
        raise InvalidType(
            f"Column {cells.name!r} has the type {cells.dtype}, and round, top and bottom are for "
            "numbers. Remove them."
        )
    text = cells.cast(pl.String).str.strip_chars().replace("", None)
    amounts = text.cast(pl.Float64, strict=False)
    if unread := amounts.null_count() - text.null_count():
        raise InvalidValue(
            f"Column {cells.name!r} must hold numbers, and {unread:,} of its cells are not like "
            '1234.5. Give their spelling, such as read = { thousands = "," }, or what means null, '
            'as read = { null = "NA" }.'
        )
    return amounts


def add_age(rows: Rows, name: str, tables: dict[str, Rows]) -> None:
    """Adds the completed years from a birth to an event, as if the table had come with them.

    `tables` are those above it in the policy. The age is null where either date is not known.
    """
    column = rows.table.columns[name]
    owner, _, born = str(column.born).partition(".")
    parent = rows if owner == rows.name else tables[owner]
    event = {"event": _days(rows, str(column.at))}
    if parent is rows:
        dates = rows.read(event | {"birth": _days(rows, born)})
    else:
        link = rows.table.link_to(owner, parent.table)
        assert link, "the policy was checked"
        ours, theirs = spell_alike([(rows, link[0]), (parent, link[1])])
        is_known = pl.col(theirs).is_not_null()
        if parent.count_distinct(theirs, is_known) < parent.count(is_known):
            raise InvalidValue(
                f"{owner}.{link[1]} repeats, so {name!r} would have several dates of birth. Take "
                "born from a table with one row for each person."
            )
        births = parent.read({KEY: theirs, "birth": _days(parent, born)}, is_known)
        dates = left_join(rows.read(event | {KEY: ours}), births, [KEY])

    def as_number(day: str) -> pl.Expr:
        date = pl.col(day).dt
        return date.year() * 10_000 + date.month().cast(pl.Int32) * 100 + date.day()

    age = (as_number("event") - as_number("birth")) // 10_000
    rows.source |= rows.add("source", dates.map(lambda part: part.select(age.alias(name))))
    rows.columns.append(name)


def _days(rows: Rows, name: str) -> str:
    """The stored name of a column's dates. One that cannot be read is an error."""

    def read(part: pl.DataFrame) -> pl.DataFrame:
        return readable_instants(part.to_series()).dt.date().to_frame(name)

    return rows.derive("day", pick(rows.source, [name]), read)[name]
