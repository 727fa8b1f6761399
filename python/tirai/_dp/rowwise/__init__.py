"""Transformations of private rows that look at one row at a time, and can fail on none.

Tables that are neighbours before such a step are neighbours after it.
"""

from tirai._dp.rowwise._calendar import within as within
from tirai._dp.rowwise._from_polars import from_polars as from_polars
from tirai._dp.rowwise._steps import Step as Step
from tirai._dp.rowwise._steps import as_expression as as_expression
from tirai._dp.rowwise._steps import by_name as by_name
from tirai._dp.rowwise._steps import computing as computing
from tirai._dp.rowwise._steps import conditions as conditions
from tirai._dp.rowwise._steps import digest_rows as digest_rows
from tirai._dp.rowwise._steps import filtering as filtering
from tirai._dp.rowwise._steps import flat as flat
from tirai._dp.rowwise._steps import joining as joining
from tirai._dp.rowwise._steps import matching as matching
from tirai._dp.rowwise._tree import Node as Node
from tirai._dp.rowwise._tree import call as call
from tirai._dp.rowwise._tree import column as column
from tirai._dp.rowwise._tree import column_type as column_type
from tirai._dp.rowwise._tree import flat_type as flat_type
from tirai._dp.rowwise._tree import literal as literal
from tirai._dp.rowwise._tree import value_of as value_of
from tirai._dp.rowwise._types import infer_schema as infer_schema
