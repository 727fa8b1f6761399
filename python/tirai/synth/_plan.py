"""Checks the arguments of a synthesis, and works out its charge. Nothing here reads a row."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import (
    Number,
    check_choice,
    check_int,
    require_column,
)
from tirai._columns.frames import require_flat
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.unit import PrivacyUnit, check_unit
from tirai._io.reader import Reader
from tirai.accounting import Budget, Charge
from tirai.synth._invented import Invented
from tirai.synth._rules import Rules
from tirai.synth._schema import Categories, Declaration, Range, Schema, declarations, with_person
from tirai.synth._table import Marginal
from tirai.synth._untyped import Typing

METHODS = ("auto", "aim", "privbc", "privbayes")
# PrivBayes' time grows with the number of columns to this power. PrivBC's does not.
_DEGREES = {"privbayes": 3, "privbc": 6}
_MOST_COLUMNS = 500


class Declared(NamedTuple):
    """The public facts that the user gives, as they were given."""

    schema: Schema
    person: str | None
    orderings: list[Iterable[str]]
    impossible: list[Mapping[str, Any]]

    def check(
        self, dtypes: pl.Schema, pure: bool
    ) -> tuple[dict[str, Declaration], dict[str, Categories | Range], Rules]:
        """Gives the domain of each column, those of the modelled columns alone, and the rules."""
        known = declarations(dtypes, self.schema, self.person, pure)
        modelled = {name: fact for name, fact in known.items() if not isinstance(fact, Invented)}
        if not modelled:
            raise InvalidValue("Every column is made up, so there is nothing to learn.")
        types = {name: dtypes[name] for name in modelled}
        return known, modelled, Rules.checked(types, self.orderings, self.impossible)


@dataclass(frozen=True)
class Plan:
    """A synthesis whose arguments are checked. `execute` charges `charge` once, for each `unit`."""

    charge: Charge
    unit: PrivacyUnit[int]
    declared: Declared
    typing: Typing
    modelled: list[str]
    method: str
    workload: list[Marginal]
    degree: int
    max_cells: int


def plan(
    dtypes: pl.Schema,
    *,
    epsilon: Number,
    delta: Number | None = None,
    schema: Schema | None = None,
    person: str | None = None,
    max_rows: int | None = None,
    unit: str | None = None,
    method: str = "auto",
    target: str | None = None,
    workload: Iterable[Iterable[str]] = (),
    orderings: Iterable[Iterable[str]] = (),
    impossible: Iterable[Mapping[str, Any]] = (),
    degree: int | None = None,
    max_cells: int = 300_000,
    budget: Budget | None = None,
    rows: int | None = None,
    text: Reader | None = None,
    vote: bool = True,
    partition_by: Collection[str] = (),
) -> Plan:
    """Checks the arguments of `fit` against a table's `dtypes`. The `budget` is not charged.

    - `rows`: how many rows will be sampled, if that is known.
    - `text`: how the table's text spells numbers and dates, if its source has no types.
    - `vote`: whether such text gets a type by a noisy vote where none is declared, or stays text.
    - `partition_by`: the columns of such text that need a type which can name a folder.
    """
    privacy = PrivacyParameters.checked(epsilon, delta, budget)
    method = "aim" if check_choice("method", method, METHODS) == "auto" else method
    degree = _DEGREES.get(method, 0) if degree is None else check_int("degree", degree, 1, 8)
    max_cells = check_int("max_cells", max_cells, 1, 10**8)
    if not 1 <= len(dtypes) <= _MOST_COLUMNS:
        raise InvalidValue(f"Synthesis takes 1 to {_MOST_COLUMNS} columns, not {len(dtypes)}.")
    for name, dtype in dtypes.items():
        require_flat(pl.Series(name, dtype=dtype))

    declared = Declared(with_person(schema, person), person, list(orderings), list(impossible))
    typing = Typing(dtypes)
    if text is not None:
        typing = Typing.planned(dtypes, text, vote, partition_by, declared.schema, *declared[2:])
    protected = check_unit(dtypes, person, max_rows, unit)
    known, modelled, rules = declared.check(typing.dtypes, pure=privacy.delta == 0)
    if budget is not None:
        rules.require_satisfiable(typing.dtypes, modelled)
    for fact in known.values():
        if rows is not None and isinstance(fact, Invented):
            fact.check(rows)
    favoured = _favoured(list(modelled), target, workload, method)
    charge, names = privacy.divisible_charge, list(modelled)
    return Plan(charge, protected, declared, typing, names, method, favoured, degree, max_cells)


def _favoured(
    names: list[str], target: str | None, workload: Iterable[Iterable[str]], method: str
) -> list[Marginal]:
    groups = [[target]] if target is not None else []
    for group in workload or ():
        if not isinstance(group, list | tuple) or not group:
            raise InvalidType('workload takes tuples of columns, such as [("age", "income")].')
        groups.append(list(group))
    if groups and method != "aim":
        raise InvalidValue(f"method={method!r} cannot favour a target or workload. Use 'auto'.")
    for name in (name for group in groups for name in group):
        require_column(name, names)
    return [tuple(sorted({names.index(name) for name in group})) for group in groups]
