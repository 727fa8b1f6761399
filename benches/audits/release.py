"""`tirai.release.run`: the tables and the report that a recipient gets."""

import polars as pl
import tirai

from audits.audit import DELTA, Audit
from audits.neighbours import BOUNDS, HEAVY_AND_NEW, LARGE


def _statistics(table, *, epsilon, seed):
    """A release takes no seed. By chance, so few runs refute epsilon 1 under once in a million."""
    cost = {"epsilon": epsilon / 2, "delta": DELTA / 2}
    limit = {"max_groups": 2} if table.unit else {}
    section = {
        "columns": {
            "city": "private",
            "pay": {"as": "private", "low": BOUNDS[0], "high": BOUNDS[1]},
        },
        "statistics": {
            "overall": {"count": True, "mean": ["pay"], **cost},
            "by_city": {"group_by": ["city"], "count": True, **cost, **limit},
        },
    }
    policy = {"version": 1, "purpose": "audit", "tables": {"people": section | table.unit}}
    # As text, which is checked for unreadable cells. A null becomes one.
    frame = table.frame.with_columns(pl.col("pay").cast(pl.String).fill_null("unknown"))
    done = tirai.release.run(policy, {"people": frame}, budget=tirai.Budget(epsilon, DELTA))
    return {name: frame.rows() for name, frame in done.tables.items()}, done.recipient.data


_PAIRS = {name: LARGE[name] for name in ("an empty table", HEAVY_AND_NEW)}
AUDITS = [Audit("Release", _statistics, _PAIRS, (32, 32), 1000, DELTA, quick=[HEAVY_AND_NEW])]
