"""Chooses how to label a table. It checks no column, recounts nothing and writes nothing."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import (
    Number,
    check_choice,
    check_int,
    check_number,
    check_positive,
    listing,
)
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._methods.mondrian import solve_mondrian
from tirai.anonymity._methods.optimal import solve_optimal
from tirai.anonymity._methods.solution import Solution

METHODS = ("optimal", "mondrian")
METRICS = ("loss", "discernibility")

# Reads the table once. Raises `OutOfReach` if no labels meet the criteria.
Solver = Callable[[PartitionedTable, PrivacyCriteria], Solution]


def solver(
    hierarchies: Mapping[str, Hierarchy | None],
    method: str = "optimal",
    metric: str = "loss",
    weights: Mapping[str, Number] | None = None,
    max_levels: Mapping[str, int] | None = None,
    time_limit: float = 60,
) -> Solver:
    """Takes the quasi-identifiers. The other arguments are checked as for `tirai.anonymize`."""
    check_choice("method", method, METHODS), check_choice("metric", metric, METRICS)
    seconds = min(float(check_positive("time_limit", time_limit)), 1e9)
    if max_levels and method == "mondrian":
        raise InvalidValue("Mondrian has no levels to cap. Use weights= to spare a column.")
    weights = _by_column("weights", weights, hierarchies)
    numbers = [check_number("A weight", weights.get(name, 1)) for name in hierarchies]
    if min(numbers) < 0 or max(numbers) == 0:
        raise InvalidValue("No weight may be negative, and one must be above 0.")
    max_levels = _by_column("max_levels", max_levels, hierarchies)
    caps = {name: check_int("A level", cap, 0) for name, cap in max_levels.items()}
    shares = [float(number / max(numbers)) for number in numbers]
    if method == "mondrian":
        return partial(solve_mondrian, hierarchies, shares)
    return partial(solve_optimal, hierarchies, shares, caps, metric, seconds)


def solve(
    table: PartitionedTable,
    hierarchies: Mapping[str, Hierarchy | None],
    criteria: PrivacyCriteria,
    **options: Any,
) -> Solution:
    """For a caller that has its own checks and its own recount. `solver` has the options."""
    return solver(hierarchies, **options)(table, criteria)


def _by_column(
    what: str, given: Mapping[str, Any] | None, names: Mapping[str, object]
) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InvalidType(f"{what} must be a dict from the names in quasi to numbers.")
    for name in given or ():
        if name not in names:
            raise InvalidValue(f"{what} names {name!r}, which is not in quasi: {listing(names)}.")
    return given or {}
