"""Private statistics on one table or on linked ones.

`tirai` exports the names for users. A release also calls `plan` and `execute`, the two halves of
`agg`, so that it can ask a budget about all of its products before it pays for one.
"""

from tirai.queries._answer import AnswerMetadata, QueryAnswer, QueryGuarantee, stored_metadata
from tirai.queries._execute import execute
from tirai.queries._groups import PrivateGroups, plan
from tirai.queries._private import PrivateTables, private
from tirai.queries._statistics import (
    Statistic,
    count,
    count_distinct,
    count_people,
    histogram,
    mean,
    median,
    quantile,
    sum,
    variance,
)
from tirai.queries._table import PrivateTable

__all__ = [
    "AnswerMetadata",
    "PrivateGroups",
    "PrivateTable",
    "PrivateTables",
    "QueryAnswer",
    "QueryGuarantee",
    "Statistic",
    "count",
    "count_distinct",
    "count_people",
    "execute",
    "histogram",
    "mean",
    "median",
    "plan",
    "private",
    "quantile",
    "stored_metadata",
    "sum",
    "variance",
]
