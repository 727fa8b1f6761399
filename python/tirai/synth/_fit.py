"""Checks a synthesis's arguments, charges its budget, and runs its method."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, overload

import polars as pl

from tirai._base.errors import InvalidType, InvalidValue, TiraiError
from tirai._base.validate import (
    Number,
    check_choice,
    check_int,
    check_positive,
    check_probability,
    listing,
    require_column,
)
from tirai._columns.frames import require_flat
from tirai._dp.person_key import require_unit
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._io.frames import Frame
from tirai._io.opening import as_source
from tirai._io.redaction import before_the_charge
from tirai._io.sink import Target, Where
from tirai.accounting import Budget, checked, spend
from tirai.synth._aim import fit_aim
from tirai.synth._destination import require_writable_copy, rows_that_fit
from tirai.synth._invented import MOST_ROWS, Invented
from tirai.synth._model import Model, wanted_rows
from tirai.synth._people import limit_people
from tirai.synth._privbayes import fit_privbayes
from tirai.synth._privbc import fit_privbc
from tirai.synth._rules import Rules
from tirai.synth._schema import (
    Categories,
    Declaration,
    Range,
    Schema,
    declarations,
    is_invented,
    with_person,
)
from tirai.synth._storage import Fitted
from tirai.synth._table import CodedTable, Marginal, code_table
from tirai.synth._unreadable import check_readable, refuse_unlisted
from tirai.synth._untyped import Typing, Untyped, opened

METHODS = ("auto", "aim", "privbc", "privbayes")
# PrivBayes' time grows with the number of columns to this power. PrivBC's does not.
_DEGREES = {"privbayes": 3, "privbc": 6}
_MOST_COLUMNS = 500
_ROWS_WHEN_UNKNOWN = 1000
_BYTES_TO_COUNT_A_VALUE, _BYTES_OF_A_TYPED_CELL = 24, 9

Known = dict[str, Declaration]
Modelled = dict[str, Categories | Range]


def fit(
    frame: Frame,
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
    seed: int | None = None,
) -> Model:
    """Fits an (epsilon, delta)-DP model of `frame`, from which any number of rows can be sampled.

    A frame keeps its types. Those of a CSV, JSON Lines or xlsx file are declared in `schema`, or
    chosen by a noisy vote. If a noisy count shows that many cells of a column are not of its type,
    the call raises, and the budget stays spent.

    - `delta`: by default 1e-9, or 0 on a budget that has no delta.
    - `schema`: public facts about some columns: a list of categories, `tirai.Bounds(low, high)`,
      "text", or "key", "name" or "email" to have values made up. The rest is learned, privately.
    - `person`, `max_rows`: protect all rows of a person, of which up to `max_rows` are used.
      Each synthetic row is a new person.
    - `unit`: "row" protects single rows even though a column is named like a person's key.
    - `method`: "aim", which "auto" stands for, "privbc" or "privbayes".
    - `target`, `workload`: a column to predict, or tuples of columns, for "aim" to favour.
    - `orderings`, `impossible`: such as `[("start", "stop")]` and `[{"age": 3, "married": True}]`.
    - `degree`: the most parents of a column, by default 6 for "privbc" and 3 for "privbayes".
    - `max_cells`: the most numbers in the model. Time and memory grow with it.
    """
    cost, risk = _guarantee(epsilon, delta, checked(budget))
    method = "aim" if check_choice("method", method, METHODS) == "auto" else method
    degree = _DEGREES.get(method, 0) if degree is None else check_int("degree", degree, 1, 8)
    max_cells = check_int("max_cells", max_cells, 1, 10**8)
    rows_each = _rows_each(person, max_rows)
    given = opened(frame)
    data = as_source(given.frame) if isinstance(given, Untyped) else given
    if not 1 <= len(data.schema) <= _MOST_COLUMNS:
        raise InvalidValue(f"Synthesis takes 1 to {_MOST_COLUMNS} columns, not {len(data.schema)}.")
    for name, dtype in data.schema.items():
        require_flat(pl.Series(name, dtype=dtype))
    require_unit(data.schema, person, unit)
    facts, orderings, impossible = with_person(schema, person), list(orderings), list(impossible)
    typing = Typing(data.schema)
    if isinstance(given, Untyped):
        typing = Typing.planned(given, facts, orderings, impossible)

    def declare(dtypes: pl.Schema, pure: bool) -> tuple[Known, Modelled, Rules]:
        known = declarations(dtypes, facts, person, pure)
        modelled = {name: fact for name, fact in known.items() if not isinstance(fact, Invented)}
        if not modelled:
            raise InvalidValue("Every column is made up, so there is nothing to learn.")
        rules = Rules.checked({name: dtypes[name] for name in modelled}, orderings, impossible)
        return known, modelled, rules

    known, modelled, rules = declare(typing.dtypes, pure=risk == 0)
    if budget is not None:
        rules.require_satisfiable(typing.dtypes, modelled)
    favoured = _favoured(list(modelled), target, workload, method)
    allowance, charge = BudgetShare.whole(cost, risk, rows_each, rng_seeds(seed, budget))
    unit = "row" if person is None else "person"

    # The table is read once and stored, so that no fault of its own can come after the charge.
    with before_the_charge():
        parts = data.read([*modelled, *([] if person is None else [person])])
        if person is not None:
            parts = limit_people(parts, person, rows_each, next(allowance.keys))
        parts = parts.columns(list(modelled)).persist()
        typed_bytes = _BYTES_OF_A_TYPED_CELL * len(typing.parsed)
        parts.require_room(2 * len(modelled) + _BYTES_TO_COUNT_A_VALUE + typed_bytes)

    spend(budget, charge, unit)

    parts, dtypes, unreadable, doubts = typing.read(parts, len(modelled), allowance)
    if dtypes != typing.dtypes:
        if risk == 0:
            _report_text([name for name in typing.parsed if dtypes[name] == pl.String], budget)
        known, modelled, rules = declare(dtypes, pure=False)
    table = code_table(parts, dtypes, modelled, allowance, unreadable)
    check_readable(table.unreadable, doubts, dtypes, rows_each)
    if isinstance(given, Untyped):
        refuse_unlisted(table.listed, rows_each)
    if method == "aim":
        network = fit_aim(table, allowance, favoured, max_cells)
    else:
        bayesian = fit_privbc if method == "privbc" else fit_privbayes
        network = bayesian(table, allowance, degree, max_cells)

    learned = {column.name: column for column in table.columns}
    columns = [
        fact if isinstance(fact, Invented) else learned[name] for name, fact in known.items()
    ]
    numbered = [fact.most_rows for fact in known.values() if isinstance(fact, Invented)]
    rows = min([_rows_and_warnings(table, cost, rows_each), MOST_ROWS, *numbered])
    fitted = Fitted(
        method, float(cost), float(risk), unit, rows, table.sparse, columns, network, rules
    )
    return Model(fitted, next(allowance.keys))


@overload
def synthesize(
    frame: Frame, *, rows: int | None = None, output: None = None, **as_fit: Any
) -> pl.DataFrame: ...
@overload
def synthesize(
    frame: Frame, *, rows: int | None = None, output: Where, **as_fit: Any
) -> pl.LazyFrame: ...
def synthesize(
    frame: Frame, *, rows: int | None = None, output: Where | None = None, **as_fit: Any
) -> pl.DataFrame | pl.LazyFrame:
    """A differentially private copy of `frame`: `tirai.synth.fit`, and then `Model.sample`."""
    model, rows = fit_for_copy(frame, rows, output, **as_fit)
    try:
        return model.sample(rows, output=output)
    except TiraiError as error:
        # The declared rules may leave the model nothing to sample, and a disk may fill up.
        vars(error)["model"] = model
        error.add_note("The model was fitted and paid for. It is this error's `model`.")
        raise


def fit_for_copy(
    frame: Frame, rows: int | None, output: Where | None, **as_fit: Any
) -> tuple[Model, int]:
    """Fits a model unless the copy is sure to fail. Also gives the rows to sample."""
    target = None if output is None else Target.checked(output, frame)
    data = opened(frame)
    dtypes = (as_source(data.frame) if isinstance(data, Untyped) else data).schema
    facts = as_fit["schema"] = with_person(as_fit.get("schema"), as_fit.get("person"))
    if rows is not None:
        wanted_rows(rows, output)
        for name, dtype in dtypes.items():
            if is_invented(facts.get(name)):
                Invented(name, dtype, "key").check(rows)
    if target is not None:
        if isinstance(data, Untyped):
            data = replace(data, partition_by=target.partition_by)
            for rule in ("orderings", "impossible"):
                as_fit[rule] = list(as_fit.get(rule, ()))
            dtypes = Typing.planned(data, facts, as_fit["orderings"], as_fit["impossible"]).dtypes
        require_writable_copy(target, dtypes, facts, rows, checked(as_fit.get("budget")))
    model = fit(data, **as_fit)
    return model, rows_that_fit(target, model.rows) if rows is None else rows


def _report_text(names: list[str], budget: Budget | None) -> None:
    """Without a delta nothing can be learned of text. What a budget has paid for is still kept."""
    fault = (
        f"With delta=0, the categories of {listing(names)} must be declared, as a noisy vote finds "
        "text there. List them in the schema, or allow a delta such as 1e-9."
    )
    if names and budget is None:
        raise InvalidValue(fault)
    if names:
        warnings.warn(f"{fault} The budget is spent, so the copy has stand-ins.", stacklevel=3)


def _guarantee(
    epsilon: Number, delta: Number | None, budget: Budget | None
) -> tuple[Fraction, Fraction]:
    cost = check_positive("epsilon", epsilon)
    if not 1e-9 <= float(cost) <= 1e12:
        raise InvalidValue(f"Synthesis takes an epsilon from 1e-9 to 1e12, not {epsilon}.")
    if delta is None:
        delta = 0 if budget is not None and budget.delta == 0 else 1e-9
    return cost, check_probability("delta", delta)


def _rows_each(person: str | None, max_rows: int | None) -> int:
    if (person is None) != (max_rows is None):
        raise InvalidValue(
            "person= and max_rows= go together: the column that says whose a row is, and how "
            "many of a person's rows to use. Noise grows with max_rows."
        )
    return 1 if max_rows is None else check_int("max_rows", max_rows, 1, 10**6)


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


def _rows_and_warnings(table: CodedTable, epsilon: Fraction, rows_each: int) -> int:
    """The rows to sample by default. This and the warnings depend on noisy counts alone."""
    sparse = (
        f"Too sparse to learn: {listing(table.sparse)}. Many of their values are rare, or not "
        "among those declared, so the copy has stand-ins. Declare their categories or bounds, "
        "or 'key', 'name' or 'email', in the schema."
    ) * bool(table.sparse)
    if table.rows < 10 * max(noisy.sigma for noisy in table.one_way):
        warnings.warn(
            f"The table is too small for epsilon={float(epsilon):g}: its noisy row count is about "
            f"{table.rows:,.0f}, so the copy will show little of it. Use more rows, fewer columns, "
            f"{'a lower max_rows, ' * (rows_each > 1)}a declared schema or a larger epsilon. "
            f"{sparse}".rstrip(),
            stacklevel=3,
        )
    elif sparse:
        warnings.warn(sparse, stacklevel=3)
    known = table.rows > 10 * table.rows_sigma
    return round(table.rows if known else min(table.rows, _ROWS_WHEN_UNKNOWN))
