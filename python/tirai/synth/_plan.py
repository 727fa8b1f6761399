"""Checks the arguments of a synthesis, and works out its charge. Nothing here reads a row."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Required, TypedDict, Unpack

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import Number, check_choice, check_int, require_column
from tirai._columns.frames import require_flat
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.unit import PrivacyUnit, check_unit
from tirai._io.options import Options
from tirai.accounting import Budget, Charge
from tirai.synth._constraints import Constraints
from tirai.synth._discretize.table import Marginal
from tirai.synth._schema import (
    Categories,
    ColumnDomain,
    Declared,
    Follows,
    Range,
    Schema,
    Surrogate,
    check_follows,
    column_domains,
    with_person,
)
from tirai.synth._text_types.reading import TextTypes, plan_types

METHODS = ("auto", "aim", "privbc", "privbayes")
# PrivBayes' time grows with the number of columns to this power. PrivBC's does not.
_DEGREES = {"privbayes": 3, "privbc": 6}
_MOST_COLUMNS = 500


class TableDomain(NamedTuple):
    """What is public about the table that is modelled, checked against its types."""

    dtypes: pl.Schema
    columns: dict[str, ColumnDomain]
    # Those of the `columns` that are not made up.
    modelled: dict[str, Categories | Range]
    constraints: Constraints
    follows: dict[str, list[str]]


def check_domain(dtypes: pl.Schema, declared: Declared, *, pure: bool) -> TableDomain:
    columns = column_domains(dtypes, declared.schema, pure)
    modelled = {name: each for name, each in columns.items() if not isinstance(each, Surrogate)}
    if not modelled:
        raise InvalidValue("Every column is made up, so there is nothing to learn.")
    types = {name: dtypes[name] for name in modelled}
    constraints = Constraints.checked(types, declared.orderings, declared.impossible)
    follows = check_follows(declared.follows, types)
    return TableDomain(dtypes, columns, modelled, constraints, follows)


@dataclass(frozen=True)
class Plan:
    """A synthesis whose arguments are checked. `execute` charges `charge` once, for each `unit`."""

    charge: Charge
    unit: PrivacyUnit[int]
    declared: Declared
    domain: TableDomain
    # `None` for a source that has types.
    text: TextTypes | None
    method: str
    workload: list[Marginal]
    degree: int
    max_cells: int | None
    # How many will be sampled, if that is known.
    rows: int | None


class FitArguments(TypedDict, total=False):
    """The keywords of `fit`, which explains them."""

    epsilon: Required[Number]
    delta: Number | None
    schema: Schema | None
    person: str | None
    max_rows: int | None
    unit: str | None
    method: str
    target: str | None
    workload: Iterable[Iterable[str]]
    orderings: Iterable[Iterable[str]]
    impossible: Iterable[Mapping[str, Any]]
    follows: Follows | None
    degree: int | None
    max_cells: int | None
    budget: Budget | None
    seed: int | None


def plan(
    dtypes: pl.Schema,
    rows: int | None = None,
    text: Options | None = None,
    vote: bool = True,
    partition_by: Collection[str] = (),
    **given: Unpack[FitArguments],
) -> Plan:
    """Checks the arguments of `fit` against a table's `dtypes`. The `budget` is not charged.

    - `rows`: how many rows will be sampled, if that is known.
    - `text`: how the table's text spells numbers and dates, if its source has no types.
    - `vote`: whether such text gets a type by a noisy vote where none is declared, or stays text.
    - `partition_by`: the columns of such text that need a type which can name a folder.
    """
    budget, person, degree = given.get("budget"), given.get("person"), given.get("degree")
    privacy = PrivacyParameters.checked(given["epsilon"], given.get("delta"), budget)
    method = check_choice("method", given.get("method", "auto"), METHODS)
    method = "aim" if method == "auto" else method
    degree = _DEGREES.get(method, 0) if degree is None else check_int("degree", degree, 1, 8)
    if (max_cells := given.get("max_cells")) is not None:
        max_cells = check_int("max_cells", max_cells, 1, 10**8)
    if not 1 <= len(dtypes) <= _MOST_COLUMNS:
        raise InvalidValue(f"Synthesis takes 1 to {_MOST_COLUMNS} columns, not {len(dtypes)}.")
    for name, dtype in dtypes.items():
        require_flat(pl.Series(name, dtype=dtype))

    rules = list(given.get("orderings", ())), list(given.get("impossible", ()))
    declared = Declared(with_person(given.get("schema"), person), *rules, given.get("follows"))
    types = None if text is None else plan_types(dtypes, declared, text, vote, partition_by)
    protected = check_unit(dtypes, person, given.get("max_rows"), given.get("unit"))
    domain = check_domain(types.dtypes if types else dtypes, declared, pure=privacy.delta == 0)
    if budget is not None:
        domain.constraints.require_satisfiable(domain.dtypes, domain.modelled)
    for column in domain.columns.values():
        if rows is not None and isinstance(column, Surrogate):
            column.check(rows)
    marginals = _check_workload(list(domain.modelled), given, method)
    charge = privacy.divisible_charge
    tuning = method, marginals, degree, max_cells
    return Plan(charge, protected, declared, domain, types, *tuning, rows)


def _check_workload(names: list[str], given: FitArguments, method: str) -> list[Marginal]:
    groups = [] if (target := given.get("target")) is None else [[target]]
    for group in given.get("workload") or ():
        if not isinstance(group, list | tuple) or not group:
            raise InvalidType('workload takes tuples of columns, such as [("age", "income")].')
        groups.append(list(group))
    if groups and method != "aim":
        raise InvalidValue(f"method={method!r} cannot favour a target or workload. Use 'auto'.")
    for name in (name for group in groups for name in group):
        require_column(name, names)
    return [tuple(sorted({names.index(name) for name in group})) for group in groups]
