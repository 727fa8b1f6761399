"""Calendar periods. Each is known by its first day."""

import datetime as dt

from tirai._base.errors import InvalidType, InvalidValue

PERIODS = ("day", "week", "month", "year")


def as_date(day: object) -> dt.date:
    if isinstance(day, str):
        try:
            return dt.date.fromisoformat(day)
        except ValueError:
            raise InvalidValue(f"{day!r} is not a date. Write it as 2026-01-31.") from None
    if not isinstance(day, dt.date):
        raise InvalidType(f"day must be a date, not {type(day).__name__}.")
    return dt.date(day.year, day.month, day.day)


def first_day(period: str, day: dt.date, later: int = 0) -> dt.date:
    """The start of the period that holds `day`, or of the one that many periods later."""
    try:
        if period == "day":
            return day + dt.timedelta(later)
        if period == "week":
            return day + dt.timedelta(7 * later - day.weekday())
        if period == "month":
            years, month = divmod(day.month - 1 + later, 12)
            return dt.date(day.year + years, month + 1, 1)
        return dt.date(day.year + later, 1, 1)
    except (OverflowError, ValueError):
        raise InvalidValue("A period must end before the year 9999 does.") from None
