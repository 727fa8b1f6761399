"""Makes a table k-anonymous with the least loss."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict, Unpack, overload

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue, OutOfReach
from tirai._base.progress import progress
from tirai._base.validate import (
    Number,
    check_choice,
    check_int,
    check_number,
    check_positive,
    listing,
    require_column,
)
from tirai._columns.sanitize import own_bytes
from tirai._io.frames import Frame, collect
from tirai._io.opening import as_source
from tirai._io.select import Columns, Roles, computes, select
from tirai._io.sink import Target, Where
from tirai._io.source import Source
from tirai.anonymity._criteria import DIVERSITIES, Requirement, sensitive_names
from tirai.anonymity._generalization import Anonymized, Generalization, release
from tirai.anonymity._hierarchy.encoded import EncodedHierarchy, naming_the_row
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, levels_of
from tirai.anonymity._hierarchy.levels import pinned
from tirai.anonymity._lattices import HeldLattice, Lattice, Reached, lattice_of, opened
from tirai.anonymity._methods.mondrian import Boxes, discernibility, partition, relabel
from tirai.anonymity._outlet import Names, Outlet, Sharing, Table, admit, require_roles
from tirai.anonymity._risk.sensitive import declared_order, ordered_columns

Quasi = Columns | Mapping[str, Hierarchy | None]

METHODS = ("optimal", "mondrian")
METRICS = ("loss", "discernibility")


class _Terms(TypedDict, total=False):
    sensitive: Columns | None
    l: int | None
    t: float | None
    person: str | None
    unit: str | None
    drop: Names
    keep: Names
    max_suppression: float
    method: str
    metric: str
    diversity: str
    c: float
    ordered: Iterable[str] | None
    weights: Mapping[str, Number] | None
    max_levels: Mapping[str, int] | None
    time_limit: float


class _Job(NamedTuple):
    """The arguments, as checked against the table's columns."""

    table: Table
    hierarchies: dict[str, Hierarchy | None]
    requirement: Requirement
    declared_order: dict[str, bool]
    weights: list[float]
    caps: dict[str, int]


@overload
def anonymize(
    frame: Frame, quasi: Quasi, *, k: int, output: None = None, **terms: Unpack[_Terms]
) -> Anonymized: ...
@overload
def anonymize(
    frame: Frame, quasi: Quasi, *, k: int, output: Where, **terms: Unpack[_Terms]
) -> Anonymized[pl.LazyFrame]: ...
def anonymize(
    frame: Frame,
    quasi: Quasi,
    *,
    k: int,
    sensitive: Columns | None = None,
    l: int | None = None,
    t: float | None = None,
    person: str | None = None,
    unit: str | None = None,
    drop: Names = None,
    keep: Names = None,
    max_suppression: float = 0.0,
    method: str = "optimal",
    metric: str = "loss",
    diversity: str = "distinct",
    c: float = 3,
    ordered: Iterable[str] | None = None,
    weights: Mapping[str, Number] | None = None,
    max_levels: Mapping[str, int] | None = None,
    time_limit: float = 60,
    output: Where | None = None,
) -> Anonymized[Any]:
    """Coarsens `quasi` until every class has `k` rows, or people, and meets `l` and `t`.

    This is not differential privacy. It covers one release, and only the columns in `quasi`.

    - `quasi`: columns, or a dict from names to a `Hierarchy`. Where there is none, one is chosen.
    - `sensitive`, `person`, `c`, `ordered`: as for `tirai.risk`.
    - `unit`: "row" protects single rows, even though a column such as `patient_id` repeats.
    - `drop`, `keep`: the columns to leave out, and the identifiers to release as they are. Names,
      e-mail addresses and the like are refused until one of these names them, and with an `output`
      so are keys.
    - `diversity`: which l is meant: "distinct", "entropy" or "recursive".
    - `max_suppression`: the share of the rows that may be dropped.
    - `method`: "optimal" gives each column one level; "mondrian" gives each class its own ranges.
    - `metric`: what "optimal" minimizes: "loss" or "discernibility".
    - `weights`: how much each column's loss counts; by default 1.
    - `max_levels`: the highest level that a column may reach.
    - `time_limit`: the seconds after which the search returns the best that it has found.
    - `output`: a file, folder or `tirai.Output` to write to, in a random order of rows. With
      "optimal", the table then need not fit in memory.
    """
    check_choice("method", method, METHODS), check_choice("metric", metric, METRICS)
    seconds = min(float(check_positive("time_limit", time_limit)), 1e9)
    quasi = list(quasi) if isinstance(quasi, Iterator) else quasi
    target, computed = None if output is None else Target.checked(output, frame), computes(quasi)
    sensitive = list(sensitive) if isinstance(sensitive, Iterator) else sensitive
    ordered = list(ordered) if isinstance(ordered, Iterator) else ordered
    sharing = Sharing.of(drop, keep, unit)
    if max_levels and method == "mondrian":
        raise InvalidValue("Mondrian has no levels to cap. Use weights= to spare a column.")

    def checked(table: Table) -> _Job:
        table, hierarchies = _with_quasi(table, quasi, computed)
        secrets = sensitive_names(table, sensitive)
        needs = Requirement(k, l, diversity, c, t, secrets, [], person, max_suppression)
        weighing = _weights(_by_column("weights", weights, hierarchies), hierarchies)
        caps = {
            name: check_int("A level", cap, 0)
            for name, cap in _by_column("max_levels", max_levels, hierarchies).items()
        }
        sharing.require_columns(table.schema)
        require_roles(table, list(hierarchies), needs, sharing, target)
        return _Job(table, hierarchies, needs, declared_order(secrets, ordered), weighing, caps)

    given = collect(frame, checked) if method == "mondrian" else opened(frame, target, checked)
    table, hierarchies, requirement, declared, weighing, caps = checked(given)
    table, outlet = admit(table, list(hierarchies), requirement, sharing, target)
    ordinal_columns = ordered_columns(as_source(table), requirement.sensitive, declared)
    requirement = replace(requirement, ordered=ordinal_columns)
    lattice = lattice_of(table, list(hierarchies), requirement)
    _require_reachable_as_one_class(lattice.reached(None), requirement)
    if method == "mondrian" and isinstance(lattice, HeldLattice):
        with naming_the_row(outlet.rereadable(table), hierarchies):
            boxes = partition(lattice.rollup, hierarchies, weighing, requirement)
        if boxes is None:
            reached = _strictest(lattice.reached(None), requirement)
            raise OutOfReach(
                f"{requirement} is out of reach, even in one class. Ask for {reached}."
            )
        del lattice  # The labels need its memory.
        return _release_boxes(collect(table), boxes, requirement, outlet)

    with naming_the_row(outlet.rereadable(table), hierarchies):
        climbed = lattice.climb(list(hierarchies.values()))
    ladders = [
        _capped(each, caps.get(name)) for name, each in zip(hierarchies, climbed, strict=True)
    ]
    start = time.monotonic()
    with progress("Searching, until the time limit at most", seconds) as report:
        found = lattice.search(
            ladders, weighing, metric, seconds, lambda: report(time.monotonic() - start)
        )
    if found is None:
        raise _out_of_reach(lattice, ladders, requirement, capped=bool(caps))
    rungs, proven = found
    columns = {
        name: (rung, pinned(levels_of(ladder.hierarchy)[rung - 1]) if rung else None, weight)
        for name, ladder, rung, weight in zip(hierarchies, ladders, rungs, weighing, strict=True)
    }
    plan = Generalization(columns, requirement, sharing)
    result = release(plan, lattice, ladders, rungs, outlet, method, proven)
    return replace(result, generalization=None) if computed else result


def _release_boxes(
    table: pl.DataFrame, boxes: Boxes, requirement: Requirement, outlet: Outlet
) -> Anonymized[Any]:
    table, names = relabel(table, boxes), [labels.name for labels, _ in boxes.labels]
    found = requirement.recount(table, names)
    outlet = outlet.labelled((labels for labels, _ in boxes.labels), boxes.bands)
    frame = outlet.held(table, names, dropped=False)
    loss, squares = boxes.loss, discernibility(boxes, found.classes)
    account = boxes.hidden, *outlet.account()
    return Anonymized(frame, {}, 0, loss, squares, False, "mondrian", found, {}, None, *account)


def _with_quasi(
    table: pl.DataFrame | Source, quasi: Quasi, computed: bool
) -> tuple[pl.DataFrame | Source, dict[str, Hierarchy | None]]:
    """An expression's result takes the place of the column that it is named after."""
    given = dict(quasi) if isinstance(quasi, Mapping) else {}
    if not all(isinstance(hierarchy, Hierarchy | None) for hierarchy in given.values()):
        raise InvalidType(
            "quasi, as a dict, maps names to a tirai.Hierarchy, or None to choose one."
        )
    [names] = Roles.of(table, {"quasi": quasi}).names
    hierarchies = {name: given.get(name) for name in names}
    if len(hierarchies) < len(names):
        raise InvalidValue("quasi names a column twice. Name each once.")
    for name in hierarchies:
        require_column(name, table.schema)
    if computed and isinstance(table, Source):
        listed = [quasi] if isinstance(quasi, pl.Expr) else quasi
        table = table.with_columns([each for each in listed if isinstance(each, pl.Expr)])
    elif computed and isinstance(table, pl.DataFrame):
        table = table.with_columns(map(own_bytes, select(table, quasi=quasi)[0]))
    return table, hierarchies


def _by_column(
    what: str, given: Mapping[str, Any] | None, names: Mapping[str, object]
) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InvalidType(f"{what} must be a dict from the names in quasi to numbers.")
    for name in given or ():
        if name not in names:
            raise InvalidValue(f"{what} names {name!r}, which is not in quasi: {listing(names)}.")
    return given or {}


def _weights(given: Mapping[str, Number], names: Iterable[str]) -> list[float]:
    weights = [check_number("A weight", given.get(name, 1)) for name in names]
    if min(weights) < 0 or max(weights) == 0:
        raise InvalidValue("No weight may be negative, and one must be above 0.")
    return [float(weight / max(weights)) for weight in weights]


def _capped(ladder: EncodedHierarchy, cap: int | None) -> EncodedHierarchy:
    return ladder if cap is None else replace(ladder, groups=ladder.groups[: cap + 1])


def _require_reachable_as_one_class(reached: Reached, requirement: Requirement) -> None:
    """No class has more people, or more distinct values, than the whole table."""
    size, _, worst = reached
    if size < requirement.k:
        has = f"{size:,} {'people' if requirement.person else 'rows'}"
        raise OutOfReach(
            f"k={requirement.k} is out of reach: the table has {has}. Ask for k={size} or less."
        )
    for name, (distinct, *_) in zip(requirement.sensitive, worst, strict=False):
        if distinct < (requirement.l or 0):
            raise OutOfReach(
                f"l={requirement.l} is out of reach: the whole table has l={distinct} for "
                f"{name!r}. Ask for no more."
            )


def _out_of_reach(
    lattice: Lattice, ladders: list[EncodedHierarchy], requirement: Requirement, capped: bool
) -> OutOfReach:
    """Says what the coarsest levels reach, and what suppression would do the rest."""
    tops, rows = [len(ladder.groups) - 1 for ladder in ladders], lattice.rows
    dropped, reached = (
        lattice.outcome(ladders, [1.0] * len(tops), tops).dropped,
        lattice.reached(ladders),
    )
    cures = [f"ask for {_strictest(reached, requirement)}"]
    if dropped < rows:
        cures.append(
            f"allow max_suppression={math.ceil(dropped / rows * 1000) / 1000} ({dropped:,} rows)"
        )
    if reached.classes > 1:
        cures.append("raise max_levels" if capped else "add coarser levels to the hierarchies")
    return OutOfReach(
        f"{requirement} is out of reach, even at the coarsest levels. "
        f"To go on, {', or '.join(cures)}."
    )


def _strictest(reached: Reached, requirement: Requirement) -> str:
    """The strictest requirement of the same kind that these classes meet."""
    parts, worst = [f"k={reached.k} or less"], reached.worst
    if requirement.l is not None:
        l = min(each[DIVERSITIES.index(requirement.diversity)] for each in worst)
        parts.append(f"l={math.floor(l)} or less")
    if requirement.t is not None:
        parts.append(f"t={math.ceil(max(each[3] for each in worst) * 1000) / 1000} or more")
    return " and ".join(parts)
