"""Moves all dates of one person by one secret number of days."""

import polars as pl

from tirai._arguments import whole
from tirai._errors import InvalidType, InvalidValue
from tirai._frames import Frame, classes, collect
from tirai._roles import Columns, select
from tirai._text import is_text
from tirai.identity._columns import chosen, replaced
from tirai.identity._tokens import Tokens

# Nothing else may follow the date, since what follows is copied as it is.
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?$"
# Beyond these years a date is a placeholder such as 9999-12-31, whose shift would show the offset.
_FIRST_YEAR, _LAST_YEAR = 1800, 2200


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

    Whoever knows one true date of a person knows all the others.
    """
    tokens = Tokens(key, "shift", domain)
    reach = whole("max_days", max_days, 1, 3650)
    table = collect(frame)
    people = select(table, person=person)[0]
    if len(people) != 1:
        raise InvalidValue(f"person must be one column, not {len(people)}.")
    days = _offsets(people[0], tokens, reach)
    return replaced(table, (_shift(dates, days) for dates in chosen(table, columns)))


def _offsets(people: pl.Series, tokens: Tokens, reach: int) -> pl.Series:
    """From -reach to reach, without 0. The remainder of 60 bits is uniform to within 2^-47."""
    distinct = classes([people])
    bits = tokens(people.gather(distinct.leaders)).str.head(15).str.to_integer(base=16)
    days = bits % (2 * reach) - reach
    return (days + (days >= 0)).gather(distinct.of_row)


def _shift(dates: pl.Series, days: pl.Series) -> pl.Series:
    if dates.dtype == pl.Null:
        return dates
    if is_text(dates.dtype):
        return _shift_text(dates.cast(pl.String), days)
    if dates.dtype not in (pl.Date, pl.Datetime):
        raise InvalidType(
            f"Column {dates.name!r} has the type {dates.dtype}. Only dates, datetimes and text "
            "such as 2024-01-31 can be shifted."
        )
    years = dates.dt.year()
    if odd := dates.count() - years.is_between(_FIRST_YEAR, _LAST_YEAR).sum():
        raise InvalidValue(
            f"Column {dates.name!r} has {odd:,} dates outside the years {_FIRST_YEAR} to "
            f"{_LAST_YEAR}. A shifted placeholder gives away the offset: set them to null."
        )
    per_day = 1
    if isinstance(dates.dtype, pl.Datetime):
        per_day = 86_400 * {"ms": 10**3, "us": 10**6, "ns": 10**9}[dates.dtype.time_unit]
    moved = dates.to_physical() + days * per_day
    # Polars adds under nulls too, which would leave offsets and true dates in an Arrow file.
    cleared = pl.select(pl.when(moved.is_not_null()).then(moved.fill_null(0))).to_series()
    return cleared.alias(dates.name).cast(dates.dtype)


def _shift_text(text: pl.Series, days: pl.Series) -> pl.Series:
    dates = text.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    readable = text.str.contains(_ISO) & dates.is_not_null()
    if unread := ((text != "") & ~readable).sum():
        raise InvalidValue(
            f"Column {text.name!r} has {unread:,} cells that are not dates such as 2024-01-31 or "
            "2024-01-31T08:00:00Z. Parse it as dates first, or set those cells to null."
        )
    moved = _shift(dates, days)
    times = pl.select(pl.when(moved.is_not_null()).then(text.str.slice(10)).otherwise(pl.lit("")))
    return moved.cast(pl.String) + times.to_series()
