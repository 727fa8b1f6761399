"""What a table could reach, for the error that says that the criteria are out of reach."""

import math

import polars as pl

from tirai._base.errors import OutOfReach
from tirai.anonymity._criteria import DIVERSITIES, PrivacyCriteria
from tirai.anonymity._risk.frequency_set import FrequencySet, Measures


def measure_as_one_class(table: FrequencySet, criteria: PrivacyCriteria) -> Measures:
    """Raises if even that falls short: no class has more people, or more distinct values."""
    whole = table.regroup(["all"], lambda part: part.with_columns(all=pl.lit(0, pl.UInt8)))
    found = whole.measure(criteria.c)
    if (size := min(found.classes)) < criteria.k:
        has = f"{size:,} {'people' if criteria.person else 'rows'}"
        raise OutOfReach(
            f"k={criteria.k} is out of reach: the table has {has}. Ask for k={size} or less."
        )
    for name, worst in zip(criteria.protected, found.worst, strict=True):
        if worst.l < (criteria.l or 0):
            raise OutOfReach(
                f"l={criteria.l} is out of reach: the whole table has l={worst.l} for "
                f"{name!r}. Ask for no more."
            )
    return found


def strictest(reached: Measures, criteria: PrivacyCriteria) -> str:
    """The strictest criteria of the same kind that these classes meet."""
    parts, worst = [f"k={min(reached.classes)} or less"], reached.worst
    if criteria.l is not None:
        l = min(each[DIVERSITIES.index(criteria.diversity)] for each in worst)
        parts.append(f"l={math.floor(l)} or less")
    if criteria.t is not None:
        parts.append(f"t={math.ceil(max(each.t for each in worst) * 1000) / 1000} or more")
    return " and ".join(parts)
