"""Moves all dates of one person by one secret number of days."""

import os
from collections.abc import Mapping, Sequence

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_int
from tirai._base.wording import how_many
from tirai._columns.codes import factorize
from tirai._columns.text import is_text
from tirai._columns.time_units import TICKS_PER_SECOND
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai._io.frames import Frame
from tirai._io.opening import collect, open_table
from tirai._io.select import Columns, plain_names, select
from tirai._io.settling import settle_dates
from tirai.identity._operators.columns import chosen, replaced
from tirai.identity._operators.placeholders import FIRST_DAY, LAST_DAY, find_placeholders
from tirai.identity._operators.tokens import Tokens

# Nothing else may follow the date, since what follows is copied as it is.
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?$"
# MySQL's zero date and its like are placeholders that no calendar has.
_NO_DATE = r"^(0000-00-00|0000-01-01|9999-99-99|9999-00-00)"
_ZERO_DAY = -719_528


def shift_dates(
    frame: Frame,
    columns: Columns,
    *,
    person: str | pl.Expr,
    key: bytes,
    domain: str,
    max_days: int = 365,
) -> pl.DataFrame:
    """Moves each person's dates by one offset of 1 to `max_days` days, earlier or later.

    The offset depends only on `key`, `domain`, `max_days` and the person's ID, so intervals
    survive across tables and runs. Shift before you pseudonymize `person`. Columns are Date,
    Datetime or ISO 8601 text, and keep their type. A row without a person loses its dates.

    Placeholders such as 1900-01-01 and 9999-12-31 stay as they are, since a shifted one would
    show the offset. So does a far-off date that many people share.

    Whoever knows one true date of a person knows all the others.

    Args:
        frame: A table, or the path of one.
        columns: The columns to replace, as names or Polars expressions.
        person: The column, or an expression, that says whose each row is.
        key: The secret key, as `tirai.read_key` gives it.
        domain: What the IDs are for, such as "patient". Different domains cannot be linked.
        max_days: The greatest offset, up to 3,650 days.

    Returns:
        The table, with shifted dates in those columns.

    Raises:
        InvalidValue: A cell is no date, or lies outside the years 1800 to 2200 and is no
            placeholder.
        InvalidType: A column holds neither dates nor text.

    Examples:
        >>> visits = pl.DataFrame({"id": [7, 7], "seen": ["2020-01-01", "2020-01-11"]})
        >>> terms = {"person": "id", "key": bytes(range(32)), "domain": "patient"}
        >>> tirai.shift_dates(visits, "seen", **terms)["seen"].to_list()
        ['2019-11-16', '2019-11-26']
    """
    tokens = Tokens(key, "shift", domain)
    reach = check_int("max_days", max_days, 1, 3650)

    def people_of(table: pl.DataFrame) -> pl.Series:
        people = select(table, person=person)[0]
        if len(people) != 1:
            raise InvalidValue(f"person must be one column, not {len(people)}.")
        return people[0]

    if isinstance(frame, str | os.PathLike):
        names = plain_names(columns) or []
        frame = settle_dates(open_table(frame, asked=[columns, person]), names).normalized(names)
    table = collect(frame, lambda empty: (people_of(empty), chosen(empty, columns)))
    people = people_of(table)
    offsets = _offsets(people, tokens, reach)

    def shifted(dates: pl.Series) -> pl.Series:
        days = _days(dates)
        dated = from_frame(pl.DataFrame({"day": days, "person": people}))
        return _shift(dates, days, offsets, find_placeholders(dated, dates.dtype))

    return replaced(table, map(shifted, chosen(table, columns)))


def placeholders_of(
    parts: PartitionedTable, name: str, dtype: pl.DataType, person: str
) -> list[int]:
    """What `shift_dates` leaves as it is in the column `name`, were the table held whole."""

    def dated(part: pl.DataFrame) -> pl.DataFrame:
        days = _days(part.get_column(name), strict=False)
        return pl.DataFrame({"day": days, "person": part.get_column(person)})

    return find_placeholders(parts.map(dated), dtype)


def shift_part(
    part: pl.DataFrame,
    placeholders: Mapping[str, Sequence[int]],
    people: pl.Series,
    *,
    key: bytes,
    domain: str,
    max_days: int,
) -> pl.DataFrame:
    """`shift_dates` for some rows of a table, given the `placeholders_of` each column to shift."""
    offsets = _offsets(
        people, Tokens(key, "shift", domain), check_int("max_days", max_days, 1, 3650)
    )
    columns = map(part.get_column, placeholders)
    shifted = (_shift(c, _days(c), offsets, placeholders[c.name]) for c in columns)
    return replaced(part, shifted, for_sink=True)


def days_of(dates: pl.Series) -> pl.Series:
    """The day of each cell, counted from 1970-01-01, or null for text that is no date."""
    return _days(dates, strict=False)


def shift_by(dates: pl.Series, offsets: pl.Series, people: pl.Series, unread: str) -> pl.Series:
    """Moves each date that is no placeholder by its offset, and refuses no cell.

    Text that is no date becomes `unread`, unless it is empty or a database's infinity.
    """
    days = days_of(dates)
    dated = from_frame(pl.DataFrame({"day": days, "person": people}))
    moved = _moved(dates, days, offsets * ~days.is_in(find_placeholders(dated, dates.dtype)))
    if not is_text(dates.dtype):
        return moved
    stays = dates.is_in(["", "infinity", "-infinity"]).fill_null(True)
    is_read = (dates.str.contains(_ISO) & moved.is_not_null()).fill_null(False)
    return dates.zip_with(stays, moved.zip_with(is_read, pl.Series([unread])))


def _offsets(people: pl.Series, tokens: Tokens, reach: int) -> pl.Series:
    """From -reach to reach, without 0. The remainder of 60 bits is uniform to within 2^-47."""
    distinct = factorize([people])
    bits = tokens(people.gather(distinct.first_rows)).str.head(15).str.to_integer(base=16)
    days = bits % (2 * reach) - reach
    return (days + (days >= 0)).gather(distinct.group_ids)


def _ticks_a_day(dtype: pl.DataType) -> int:
    return 86_400 * TICKS_PER_SECOND[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1


def _days(dates: pl.Series, strict: bool = True) -> pl.Series:
    """Since 1970-01-01: in UTC for a column with a zone, and as written for text."""
    if dates.dtype in (pl.Date, pl.Datetime, pl.Null):
        return dates.to_physical().cast(pl.Int64) // _ticks_a_day(dates.dtype)
    if not is_text(dates.dtype):
        raise InvalidType(
            f"Column {dates.name!r} has the type {dates.dtype}. Only dates, datetimes and text "
            "such as 2024-01-31 can be shifted."
        )
    text = dates.cast(pl.String)
    days = text.str.head(10).str.to_date("%Y-%m-%d", strict=False).to_physical().cast(pl.Int64)
    if days.null_count() > text.null_count():
        days = days.set(text.str.contains(_NO_DATE).fill_null(False), _ZERO_DAY)
    if not strict:
        return days
    readable = text.str.contains(_ISO) & days.is_not_null()
    if unread := ((text != "") & ~readable).sum():
        raise InvalidValue(
            f"Column {text.name!r} has {how_many(int(unread), 'cell')} that cannot be read as "
            "dates such as 2024-01-31 or 2024-01-31T08:00:00Z. Parse it as dates first, or set "
            "such cells to null."
        )
    return days


def _shift(
    dates: pl.Series, days: pl.Series, offsets: pl.Series, placeholders: Sequence[int]
) -> pl.Series:
    if dates.dtype == pl.Null:
        return dates
    moves = ~days.is_in(placeholders)
    if odd := (moves & ~days.is_between(FIRST_DAY, LAST_DAY)).sum():
        raise InvalidValue(
            f"Column {dates.name!r} has {odd:,} dates outside the years 1800 to 2200 that are no "
            "known placeholder. Correct them, or set them to null."
        )
    return _moved(dates, days, offsets * moves if placeholders else offsets)


def _moved(dates: pl.Series, days: pl.Series, offsets: pl.Series) -> pl.Series:
    if is_text(dates.dtype):
        return _shift_text(dates.cast(pl.String), days, offsets)
    moved = dates.to_physical() + offsets * _ticks_a_day(dates.dtype)
    # Polars adds under nulls too, which would leave offsets and true dates in an Arrow file.
    cleared = pl.select(pl.when(moved.is_not_null()).then(moved.fill_null(0))).to_series()
    return cleared.alias(dates.name).cast(dates.dtype)


def _shift_text(text: pl.Series, days: pl.Series, offsets: pl.Series) -> pl.Series:
    moved = (days + offsets).cast(pl.Date).cast(pl.String)
    if (stays := (offsets == 0).fill_null(False)).any():
        moved = text.str.head(10).zip_with(stays, moved)
    times = pl.select(pl.when(moved.is_not_null()).then(text.str.slice(10)).otherwise(pl.lit("")))
    return (moved + times.to_series()).alias(text.name)
