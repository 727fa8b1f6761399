"""Dates that stand for "unknown" or "never". Everyone knows them, so shifted they show the offset.

Days are counted from 1970-01-01. Some are placeholders wherever they occur. Others can be real, and
are placeholders only where they stand out from the rest of their column.
"""

import datetime as dt

import polars as pl

from tirai._engine.ops import ROWS, distinct
from tirai._engine.table import PartitionedTable

_EPOCH = dt.date(1970, 1, 1)
_YEAR = 366
# So many people on one day are no coincidence, where the days around it have few.
_MANY = 5


def _days(dates: str) -> list[int]:
    return [(dt.date.fromisoformat(date) - _EPOCH).days for date in dates.split()]


# The days that can be shifted.
FIRST_DAY, LAST_DAY = _days("1800-01-01 2200-12-31")
# The least and greatest dates of databases, spreadsheets and libraries, and those typed by habit.
_ALWAYS = _days(
    "1111-11-11 1582-10-04 1582-10-15 1677-09-21 1677-09-22 1752-09-14 1800-01-01 1840-12-31 "
    "1858-11-17 1899-12-30 1899-12-31 1900-01-01 2079-06-06 2099-12-31 2199-12-31 2222-02-02 "
    "2222-02-22 2262-04-11 3333-03-03 4444-04-04 5555-05-05 6666-06-06 7777-07-07 8888-08-08"
)
_LEAST, _GREATEST = _days("0001-01-03 9000-01-01")
# Where clocks start and end: SAS, Unix in any time zone, DOS, the Macintosh, and 32 bits.
_EPOCHS = _days(
    "1960-01-01 1969-12-31 1970-01-01 1980-01-01 1904-01-01 1901-12-13 1901-12-14 1911-11-11 "
    "2038-01-19 2106-02-07"
)
# Nobody alive was born before the first, and little is planned beyond the second.
_LONG_AGO, _FAR_AHEAD = _days("1905-01-01 2045-01-01")
_LAST_ROUND_YEAR = 2000


def find_placeholders(dated: PartitionedTable, dtype: pl.DataType) -> list[int]:
    """The placeholders among the days of a column, however it is cut into parts.

    `dated` has each row's `day` and `person`. Unless the column's `dtype` is Date, the days came
    with a time of day, so a time zone may have moved them by one.
    """
    steps = [0] if dtype == pl.Date else [-1, 0, 1]
    known, epochs = ([day + step for day in days for step in steps] for days in (_ALWAYS, _EPOCHS))
    counted = distinct(dated.map(lambda part: part.select("day").drop_nulls()), ["day"])
    days = counted.select("day", rows=pl.col(ROWS).cast(pl.Int64)).sort("day")
    day = pl.col("day")
    far = ~day.is_between(_LONG_AGO, _FAR_AHEAD)
    impossible = ~day.is_between(FIRST_DAY, LAST_DAY)
    date = day.clip(_LEAST, _GREATEST).cast(pl.Date)
    # A day later, 31 December and 1 January are the first two days of a year.
    turn_of_year = date.dt.offset_by("1d").dt.ordinal_day() <= 2
    always = day.is_in(known) | ~day.is_between(_LEAST, _GREATEST) | (impossible & turn_of_year)
    suspect = always | day.is_in(epochs) | (far & turn_of_year)
    days = _with_surroundings(days.with_columns(always=always, suspect=suspect))

    # Against the days that occur, since dates of a schedule fall on a few days of the year.
    # Any of thousands of days can peak by chance, so one that is not listed must peak higher.
    peak = pl.col("rows") >= pl.when("suspect").then(3).otherwise(8) * pl.col("usual")
    alone = pl.col("within_five_years") == 0
    # One date among a few others, all shared, is as real as they are.
    has_others = pl.len() > 10
    remote = has_others & (pl.col("within_five_years") * 100 <= pl.col("rows"))
    year = date.dt.year()
    round_year = has_others & (date.dt.ordinal_day() == 1) & (year % 10 == 0)
    unlisted = far | remote | (round_year & (year <= _LAST_ROUND_YEAR))
    sure = pl.col("always") | (pl.col("suspect") & alone)
    shared = days.filter(~sure, peak, pl.col("suspect") | unlisted).select("day", "suspect")
    return sorted([*days.filter(sure)["day"], *_of_many_people(dated, shared)])


def _with_surroundings(days: pl.DataFrame) -> pl.DataFrame:
    """Adds the rows of ordinary days near each day, and what is `usual` for one of those days."""
    ordinary = (~days["suspect"]).cast(pl.Int64)
    rows = days["rows"] * ordinary

    def within(amounts: pl.Series, reach: int) -> pl.Series:
        before = pl.concat([pl.Series([0]), amounts.cum_sum()])
        first = days["day"].search_sorted(days["day"] - reach, "left")
        last = days["day"].search_sorted(days["day"] + reach, "right")
        return before.gather(last) - before.gather(first) - amounts

    usual = within(rows, _YEAR) / within(ordinary, _YEAR).clip(1)
    return days.with_columns(usual=usual, within_five_years=within(rows, 5 * _YEAR))


def _of_many_people(dated: PartitionedTable, peaks: pl.DataFrame) -> list[int]:
    """One person's birth date is in all of their rows, and is no less real for that."""
    if peaks.is_empty():
        return []
    days = peaks["day"].to_list()

    def some_of_each(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(pl.col("day").is_in(days)).unique().group_by("day").head(_MANY)

    people = dated.fold(some_of_each, lambda a, b: some_of_each(pl.concat([a, b])))
    counts = people.group_by("day").len().join(peaks, on="day")
    enough = pl.col("len") >= pl.when("suspect").then(3).otherwise(_MANY)
    return counts.filter(enough)["day"].to_list()
