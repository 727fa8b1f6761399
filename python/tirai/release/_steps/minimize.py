"""What becomes of the cells of the columns that a release of real rows lists."""

import datetime as dt
from collections.abc import Callable, Mapping

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._columns.frames import frame_from_series
from tirai.anonymity import DatePart
from tirai.release._policy.model import Policy, Table
from tirai.release._steps import safe_harbor
from tirai.release._steps.dates import readable_instants

Change = Callable[[pl.Series], pl.Series]
# What becomes of each cell of a listed column, or `None` if it stays as it is.
Changes = dict[str, Change | None]


def minimized(
    policy: Policy,
    table: Table,
    kinds: dict[str, str],
    today: dt.date,
    sample: pl.DataFrame,
) -> Changes:
    """Under Safe Harbor it corrects `kinds` from the `sample` that they were scanned in."""
    changes: Changes = {}
    ruled = safe_harbor.rules(table, kinds, today, sample) if policy.preset else {}
    for name in table.released():
        action = table.columns[name].action
        if not (policy.preset and action in safe_harbor.ACTIONS):
            changes[name] = {"year": _year, "month": _month}.get(action)
        elif name in ruled:
            changes[name] = ruled[name]
    for name in set(table.named("quasi", "sensitive")) - set(changes):
        raise InvalidValue(
            f"Safe Harbor removes {name!r}, so it cannot be a {table.columns[name].action} column. "
            "Drop it or, if the scan is wrong about it, give its kind."
        )
    return changes


def apply_changes(changes: Mapping[str, Change | None], part: pl.DataFrame) -> pl.DataFrame:
    steps = ((cells, changes.get(cells.name)) for cells in part)
    return frame_from_series(
        step(cells).alias(cells.name) if step else cells for cells, step in steps
    )


def changed(
    policy: Policy, changes: Changes, kinds: dict[str, str], today: dt.date, part: pl.DataFrame
) -> pl.DataFrame:
    """Some rows of the columns that change, after their changes."""
    done = apply_changes(changes, part)
    return safe_harbor.pool_the_oldest(done, kinds, today) if policy.preset else done


def _year(cells: pl.Series) -> pl.Series:
    return readable_instants(cells).dt.year()


def _month(cells: pl.Series) -> pl.Series:
    return DatePart("month").label(readable_instants(cells))
