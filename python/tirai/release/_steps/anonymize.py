"""Anonymizes the tables of a release, so that each keeps its k when the others lose people."""

from dataclasses import dataclass, replace

import polars as pl

from tirai._base.errors import InvalidValue, OutOfReach
from tirai._base.progress import progress
from tirai._base.validate import listing
from tirai._columns.frames import spare_name
from tirai._engine.table import PartitionedTable
from tirai._relational.links import Cascade
from tirai._relational.table import DROP_REASON, KEPT, pick
from tirai.anonymity import (
    Generalization,
    NotInHierarchy,
    PrivacyCriteria,
    Solution,
    Utility,
    ordered_columns,
    solve,
)
from tirai.release._errors import GateFailed
from tirai.release._policy.model import Anonymize, Policy
from tirai.release._steps.rows import Rows


@dataclass(frozen=True)
class Generalized:
    # Where the table stores its quasi-identifiers as they are released.
    labels: dict[str, str]
    generalization: Generalization | None
    # The rows before any was suppressed, and those that were left.
    offered: int
    left: int
    loss: float
    column_losses: dict[str, float]
    # The quasi-identifiers that were wholly hidden.
    hidden: list[str]
    # Those whose labels are ranges, which a CSV spells so that they are no dates.
    banded: list[str]
    utility: Utility


def load_pins(policy: Policy, create: bool) -> dict[str, Generalization]:
    """A missing pin is an error, so that a new machine never chooses new levels by accident."""
    pins = {}
    for name, path in policy.pins().items():
        if path.exists():
            pins[name] = Generalization.load(path)
            if set(pins[name].quasi) != set(policy.tables[name].named("quasi")):
                raise InvalidValue(
                    f"{path} pins {listing(pins[name].quasi)}, which are not the "
                    f"quasi-identifiers of {name}. Restore them, or start anew with new tokens."
                )
        elif not create:
            raise InvalidValue(
                f"There is no pinned generalization at {path}. Put it back or, for the first "
                "release only, make it with --pin (pin=True)."
            )
    return pins


@progress("Anonymizing")
def anonymize_all(
    tables: dict[str, Rows], cascade: Cascade, pins: dict[str, Generalization]
) -> dict[str, Generalized]:
    """A table that loses rows to another's suppression is anonymized again, until none does."""
    done: dict[str, Generalized] = {}
    while stale := [
        (rows, rows.table.anonymize)
        for name, rows in tables.items()
        if rows.table.anonymize and (name not in done or done[name].left != rows.kept_count)
    ]:
        rows, terms = stale[0]
        offered = done[rows.name].offered if rows.name in done else rows.kept_count
        done[rows.name] = _anonymize(rows, terms, offered, pins.get(rows.name))
        cascade.settle()
    return done


def _anonymize(
    rows: Rows, terms: Anonymize, offered: int, pin: Generalization | None
) -> Generalized:
    if not (given := rows.kept_count):
        raise GateFailed(f"{rows.name} has no row left to anonymize ({rows.describe_losses()}).")
    quasi = rows.table.named("quasi")
    sensitive = rows.table.named("sensitive") if terms.given("l", "t") else []
    weights = terms.given("sample_weight").values()
    columns, person = rows.with_person(pick(rows.listed, [*quasi, *sensitive, *weights]))
    criteria = PrivacyCriteria(
        *(terms.k, terms.l, terms.diversity, terms.c, terms.t),
        *(sensitive, ordinal_columns(rows, sensitive), person, terms.max_suppression),
    )
    if given < offered:
        left = criteria.most_suppressed(offered) - rows.dropped.get("suppressed", 0)
        criteria = replace(criteria, max_suppression=min((left + 0.5) / given, 1))
    table = rows.read(columns, KEPT)
    solution = _solve(rows, table, criteria, terms, pin)
    earlier = rows.read(pick(rows.listed, quasi), pl.col(DROP_REASON) == "suppressed")
    utility = solution.utility(earlier.collect() if "suppressed" in rows.dropped else None)

    stays = spare_name(columns)
    labelled = solution.relabel(table, kept=stays, categorical=True).columns([*quasi, stays])
    labels = rows.add("label", rows.spread(labelled))
    rows.drop_where("suppressed", ~pl.col(labels.pop(stays)))
    # A row that was dropped in an earlier round has lost everything too.
    loss = 1 - (1 - solution.loss) * given / offered
    costs = loss, solution.column_losses(), solution.hidden, solution.banded, utility
    return Generalized(labels, Generalization.of(solution), offered, rows.kept_count, *costs)


def _solve(
    rows: Rows,
    table: PartitionedTable,
    criteria: PrivacyCriteria,
    terms: Anonymize,
    pin: Generalization | None,
) -> Solution:
    """A pin gives the levels, and what they must reach is still the policy's."""
    try:
        if pin:
            return pin.solve(table, criteria)
    except InvalidValue as error:
        raise GateFailed(f"{rows.name} does not fit its pinned levels. {error}") from None
    columns = {name: rows.table.columns[name] for name in rows.table.named("quasi")}
    try:
        return solve(
            table,
            {name: column.levels() for name, column in columns.items()},
            criteria,
            **terms.given("method", "metric", "time_limit", "sample_weight"),
            weights={name: c.weight for name, c in columns.items() if c.weight is not None},
            max_levels={n: c.max_level for n, c in columns.items() if c.max_level is not None},
        )
    except NotInHierarchy as error:
        raise InvalidValue(
            f"tables.{rows.name}: {error} `tirai anonymize` with that hierarchy gives the row of "
            "the first."
        ) from None
    except OutOfReach as error:
        raise GateFailed(f"{rows.name}: {error}") from None


def ordinal_columns(rows: Rows, sensitive: list[str]) -> list[str]:
    """The columns whose t uses ordered distance, as the policy says or else by their values."""
    declared = {name: rows.table.columns[name].ordered for name in sensitive}
    return ordered_columns(rows.as_source(rows.listed), sensitive, declared)
