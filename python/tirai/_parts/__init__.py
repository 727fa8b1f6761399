"""A table in parts that each fit in memory: held whole, streamed, or on a Dask cluster."""

from tirai._parts._base import Held, Parts, key_of_part
from tirai._parts._counting import (
    ROWS,
    attach,
    by_person,
    distinct,
    merged,
    regrouped,
    shrunk,
    small_enough,
    stand_out,
    tally,
)
from tirai._parts._faults import before_the_charge
from tirai._parts._local import Streamed
from tirai._parts._opening import as_source
from tirai._parts._shuffle import shuffled
from tirai._parts._source import Source

__all__ = [
    "ROWS",
    "Held",
    "Parts",
    "Source",
    "Streamed",
    "as_source",
    "attach",
    "before_the_charge",
    "by_person",
    "distinct",
    "key_of_part",
    "merged",
    "regrouped",
    "shrunk",
    "shuffled",
    "small_enough",
    "stand_out",
    "tally",
]
