"""Anonymizes the tables of a release, so that each keeps its k when the others lose people."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from tirai._base.errors import InvalidValue, OutOfReach
from tirai._base.validate import listing
from tirai._io.frames import Frame
from tirai._io.source import Partitioned
from tirai._io.unwritten import UNWRITTEN
from tirai.anonymity import (
    Anonymized,
    Generalization,
    NotInHierarchy,
    Requirement,
    anonymize,
    ordered_columns,
)
from tirai.release._errors import GateFailed
from tirai.release._grid import Grid
from tirai.release._labels import Relabelled
from tirai.release._links import Links
from tirai.release._policy import Anonymize, Policy
from tirai.release._selection import Rows


@dataclass(frozen=True)
class Generalized:
    # The quasi-identifiers as they are released, beside the rows of the source.
    labels: Grid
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


def load_pins(policy: Policy, create: bool) -> dict[str, Generalization]:
    """A missing pin is an error, so that a new machine never chooses new levels by accident."""
    pins = {}
    for name, path in policy.pins().items():
        if path.exists():
            pins[name] = Generalization.load(path)
            if set(pins[name]._columns) != set(policy.tables[name].named("quasi")):
                raise InvalidValue(
                    f"{path} pins {listing(pins[name]._columns)}, which are not the "
                    f"quasi-identifiers of {name}. Restore them, or start anew with new tokens."
                )
        elif not create:
            raise InvalidValue(
                f"There is no pinned generalization at {path}. Put it back or, for the first "
                "release only, make it with --pin (pin=True)."
            )
    return pins


def anonymize_all(
    tables: dict[str, Rows], links: Links, pins: dict[str, Generalization]
) -> dict[str, Generalized]:
    """A table that loses rows to another's suppression is anonymized again, until none does."""
    done: dict[str, Generalized] = {}
    while stale := [
        (rows, rows.table.anonymize)
        for name, rows in tables.items()
        if rows.table.anonymize and (name not in done or done[name].left != rows.left)
    ]:
        rows, terms = stale[0]
        offered = done[rows.name].offered if rows.name in done else rows.left
        done[rows.name] = _anonymize(rows, terms, offered, pins.get(rows.name))
        links.settle()
    return done


def _anonymize(
    rows: Rows, terms: Anonymize, offered: int, pin: Generalization | None
) -> Generalized:
    if not (given := rows.left):
        raise GateFailed(f"{rows.name} has no row left to anonymize ({rows.losses()}).")
    quasi, sensitive = rows.quasi, rows.table.named("sensitive") if terms.given("l", "t") else []
    table = quasi | rows.listed.select(sensitive)
    if table.is_held:
        table = table.standing_for({name: _quick(each) for name, each in quasi.values.items()})
    # Each row takes along its position, and the number of each value that it had.
    place, person = table.spare("p"), table.spare("w") if rows.repeated_person else None
    numbers = {f"{place}{at}": name for at, name in enumerate(quasi.names)}
    table |= quasi.numbers().named(numbers)
    if person and rows.repeated_person:
        table |= rows.repeated_person.named(person)
    need = Requirement(
        *(terms.k, terms.l, terms.diversity, terms.c, terms.t),
        *(sensitive, ordinal_columns(rows, sensitive), person, terms.max_suppression),
    )
    if given < offered:
        left = need.most_dropped(offered) - rows.removed["suppressed"]
        need = replace(need, max_suppression=min((left + 0.5) / given, 1))
    step = partial(_pinned, pin=pin) if pin else partial(_searched, terms=terms)
    result = step(rows, table.source(rows.kept, place), need)

    found = Relabelled(result.frame, place, numbers, by_value=result.generalization is not None)
    rows.keep(found.stays(len(rows.kept)), "suppressed")
    # A row that was dropped in an earlier round has lost everything too.
    loss = 1 - (1 - result.loss) * given / offered
    labels, losses = found.labels(quasi), found.losses()
    costs = loss, losses, found.hidden()
    return Generalized(labels, result.generalization, offered, rows.left, *costs, result._banded)


def _pinned(rows: Rows, table: Frame, need: Requirement, pin: Generalization) -> Anonymized[Any]:
    """The levels are the pin's, and what they must reach is the policy's."""
    try:
        return replace(pin, _requirement=need).apply(table, output=UNWRITTEN)
    except InvalidValue as error:
        raise GateFailed(f"{rows.name} does not fit its pinned levels. {error}") from None


def _searched(rows: Rows, table: Frame, need: Requirement, terms: Anonymize) -> Anonymized[Any]:
    columns = {name: rows.table.columns[name] for name in rows.table.named("quasi")}
    wanted: dict[str, Any] = vars(need) | {"sensitive": need.sensitive or None}
    try:
        return anonymize(
            table,
            {name: column.levels() for name, column in columns.items()},
            **wanted,
            **terms.given("method", "metric", "time_limit"),
            weights={name: c.weight for name, c in columns.items() if c.weight is not None},
            max_levels={n: c.max_level for n, c in columns.items() if c.max_level is not None},
            output=UNWRITTEN,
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
    listed = rows.listed
    table = Partitioned(pl.Schema(listed.schema), False, lambda names: listed.select(names).read())
    return ordered_columns(table, sensitive, declared)


def _quick(values: pl.Series) -> pl.Series:
    """Text as a Categorical, which every later pass over it reads several times as fast."""
    return (
        values.cast(pl.Categorical(pl.Categories.random())) if values.dtype == pl.String else values
    )
