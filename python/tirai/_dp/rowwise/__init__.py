"""Transformations of private rows that look at one row at a time, and can fail on none.

Tables that are neighbours before such a step are neighbours after it.
"""

from tirai._dp.rowwise._expressions import column_type as column_type
from tirai._dp.rowwise._expressions import flat_type as flat_type
from tirai._dp.rowwise._steps import Step as Step
from tirai._dp.rowwise._steps import computing as computing
from tirai._dp.rowwise._steps import digest_rows as digest_rows
from tirai._dp.rowwise._steps import filtering as filtering
from tirai._dp.rowwise._steps import flat as flat
from tirai._dp.rowwise._steps import joining as joining
from tirai._dp.rowwise._steps import matching as matching
from tirai._dp.rowwise._steps import within as within
from tirai._dp.rowwise._types import infer_schema as infer_schema
