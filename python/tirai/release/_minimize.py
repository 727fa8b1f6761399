"""What becomes of the cells of the columns that a release of real rows lists."""

import datetime as dt
from collections.abc import Callable
from functools import partial

import polars as pl

from tirai._errors import InvalidValue
from tirai.anonymity._levels import DatePart
from tirai.release import _safe_harbor
from tirai.release._columns import AS_WRITTEN
from tirai.release._dates import readable_instants
from tirai.release._policy import Policy, Table

# What becomes of each cell of a listed column, or `None` if it stays as it is.
Changes = dict[str, Callable[[pl.Series], pl.Series] | None]


def minimized(policy: Policy, table: Table, kinds: dict[str, str], today: dt.date) -> Changes:
    changes: Changes = {}
    for name in table.released():
        word = table.columns[name].word
        if policy.preset and word in (*AS_WRITTEN, "year"):
            if word == "year":
                kinds[name] = "birth_date" if kinds[name] == "birth_date" else "date"
            if not _safe_harbor.forbids(kinds[name]):
                rule = partial(_safe_harbor.coarsen, kind=kinds[name], today=today)
                changes[name] = rule if kinds[name] in _safe_harbor.CHANGES else None
        else:
            changes[name] = {"year": _year, "month": _month}.get(word)
    for name in set(table.named("quasi", "sensitive")) - set(changes):
        raise InvalidValue(
            f"Safe Harbor removes {name!r}, so it cannot be a {table.columns[name].word} column. "
            "Drop it or, if the scan is wrong about it, give its kind."
        )
    return changes


def _year(cells: pl.Series) -> pl.Series:
    return readable_instants(cells).dt.year()


def _month(cells: pl.Series) -> pl.Series:
    return DatePart("month").label(readable_instants(cells))
