"""Bounds what one person adds to a release, and estimates a bound that suits a table."""

import math
import secrets
from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl

from tirai import _core
from tirai._columns.codes import physical
from tirai._dp.noise import Selection, cautious_count
from tirai._dp.randomness import RngSeeds
from tirai._dp.unit import PrivacyUnit
from tirai._engine.ops import by_person, portable_column
from tirai._engine.table import PartitionedTable, partition_seed

_CANDIDATES = np.unique(np.round(2 ** np.arange(0, 20.1, 0.25)).astype(np.int64))
# Scores count people in this many parts.
_PARTS = 1024
# A bound's prior falls as this power of it: steeply where many people can outweigh that.
_LEAST_POWER, _MOST_POWER, _POWER_A_PERSON = 2.5, 16, 0.04


def bound_contributions(
    table: PartitionedTable, unit: PrivacyUnit[int], seeds: RngSeeds
) -> PartitionedTable:
    """Applies `rows_within_bound`, with the same choice whenever a partition is made again."""
    if (person := unit.person) is None:
        return table
    seed, table = next(seeds) or secrets.token_bytes(32), by_person(table, person)
    people = portable_column(table, person)
    return table.map_numbered(
        lambda number, part: part.filter(
            rows_within_bound(people(part), unit.max_rows, partition_seed(seed, number))
        )
    )


def rows_within_bound(people: pl.Series, max_rows: int, seed: bytes | None) -> pl.Series:
    """Marks up to `max_rows` of each person's rows, at random, and no row that is of no person.

    Each person's choice is independent of everyone else's rows, so removing a person removes at
    most `max_rows` rows and changes no other.
    """
    rows = _core.GroupedRows.together(len(people))
    group_by_person(rows, people).bound(rows, 1, max_rows, seed)
    return pl.Series(rows.kept())


def group_by_person(rows: _core.GroupedRows, people: pl.Series) -> _core.People:
    """Brings each person's `rows` together, to be bounded. Those of no person are dropped."""
    nobody = people.is_null().arg_max() if people.has_nulls() else None
    return _core.People(rows, physical([people])[0], nobody)


def estimate_contribution_bound(
    needs: Counter[int], most: int, cut: Fraction, epsilon: Fraction, seeds: RngSeeds
) -> int:
    """A small bound, up to `most`, that not many more than `cut` people pass.

    `needs` has, for each size, the people who need a bound of that size.

    Each one more makes a bound e^epsilon times less likely. If a new person raises `cut` by c, from
    0 to 1, every excess changes by -c to 1 - c. That is a range of one, so this is epsilon-DP.
    """
    size, epsilon = cautious_count(needs.total(), epsilon / 10, next(seeds)), epsilon * 9 / 10
    power = min(_LEAST_POWER + _POWER_A_PERSON * epsilon * size, _MOST_POWER)
    bounds = np.append(_CANDIDATES[most > _CANDIDATES], most)
    sizes, people = (np.array(list(each), np.int64) for each in (needs, needs.values()))
    passing = (sizes > bounds[:, None]) @ people
    excess = np.maximum(_PARTS * passing - math.floor(_PARTS * cut), 0)
    prior = np.round(power * np.log(bounds) * _PARTS / float(epsilon)).astype(np.int64)
    return int(bounds[Selection(Fraction(_PARTS), epsilon / _PARTS, seeds).choose(-excess - prior)])
