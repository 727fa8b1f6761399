"""Transformations of private rows that look at one row at a time, and can fail on none.

Tables that are neighbours before such a step are neighbours after it.
"""

from tirai._dp.rowwise._expressions import column_type, flat_type, infer_schema
from tirai._dp.rowwise._steps import (
    Step,
    computing,
    digest_rows,
    filtering,
    flat,
    joining,
    matching,
    within,
)

__all__ = [
    "Step",
    "column_type",
    "computing",
    "digest_rows",
    "filtering",
    "flat",
    "flat_type",
    "infer_schema",
    "joining",
    "matching",
    "within",
]
