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
from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai.anonymity._criteria import PrivacyCriteria
from tirai.anonymity._hierarchy.hierarchy import Hierarchy
from tirai.anonymity._methods.local import solve_local
from tirai.anonymity._methods.memory import collect_for
from tirai.anonymity._methods.microaggregation import solve_microaggregation
from tirai.anonymity._methods.mondrian import solve_mondrian
from tirai.anonymity._methods.optimal import solve_optimal
from tirai.anonymity._methods.solution import Solution

METHODS = ("optimal", "mondrian", "local", "cells", "microaggregate")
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
    sample_weight: str | None = None,
) -> Solver:
    """Takes the quasi-identifiers. The other arguments are checked as for `tirai.anonymize`."""
    check_choice("method", method, METHODS), check_choice("metric", metric, METRICS)
    seconds = min(float(check_positive("time_limit", time_limit)), 1e9)
    if max_levels and method in ("mondrian", "microaggregate"):
        raise InvalidValue(f"{method!r} has no levels to cap. Use weights= to spare a column.")
    if sample_weight is not None and method != "microaggregate":
        raise InvalidValue('sample_weight= weighs means, which only method="microaggregate" takes.')
    if not isinstance(sample_weight, str | None):
        raise InvalidType("sample_weight takes the name of a column.")
    if sample_weight in hierarchies:
        raise InvalidValue(f"Column {sample_weight!r} cannot be in quasi and in sample_weight.")
    weights = _by_column("weights", weights, hierarchies)
    numbers = [check_number("A weight", weights.get(name, 1)) for name in hierarchies]
    if min(numbers) < 0 or max(numbers) == 0:
        raise InvalidValue("No weight may be negative, and one must be above 0.")
    max_levels = _by_column("max_levels", max_levels, hierarchies)
    caps = {name: check_int("A level", cap, 0) for name, cap in max_levels.items()}
    shares = [float(number / max(numbers)) for number in numbers]
    if method == "optimal":
        return partial(solve_optimal, hierarchies, shares, caps, metric, seconds)
    if method == "mondrian":
        in_memory = partial(solve_mondrian, hierarchies, shares)
    elif method == "microaggregate":
        in_memory = partial(solve_microaggregation, hierarchies, shares, sample_weight)
    else:
        in_memory = partial(solve_local, method, hierarchies, shares, caps)
    return lambda table, criteria: in_memory(from_frame(collect_for(method, table)), criteria)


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
