"""Private statistics on a table. The public names are exported by `tirai`."""

from tirai.queries._answer import Answer, Notes, notes_of, time_of
from tirai.queries._noise import Share
from tirai.queries._query import PrivateGroups
from tirai.queries._statistics import (
    count,
    count_people,
    histogram,
    mean,
    median,
    quantile,
    sum,
    variance,
)
from tirai.queries._table import PrivateTable, private
from tirai.queries._unreadable import FLAG, PERSON, Check, unreadable_shares

__all__ = [
    "FLAG",
    "PERSON",
    "Answer",
    "Check",
    "Notes",
    "PrivateGroups",
    "PrivateTable",
    "Share",
    "count",
    "count_people",
    "histogram",
    "mean",
    "median",
    "notes_of",
    "private",
    "quantile",
    "sum",
    "time_of",
    "unreadable_shares",
    "variance",
]
