"""Runs a plan: reads the table, charges the budget, and fits the model."""

import warnings
from fractions import Fraction

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._dp.contributions import bound_contributions
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._io.redaction import before_the_charge
from tirai._io.source import Source
from tirai.accounting import Budget, spend
from tirai.synth._aim import fit_aim
from tirai.synth._invented import MOST_ROWS, Invented
from tirai.synth._model import Model
from tirai.synth._plan import Plan
from tirai.synth._privbayes import fit_privbayes
from tirai.synth._privbc import fit_privbc
from tirai.synth._storage import Fitted
from tirai.synth._table import CodedTable, code_table
from tirai.synth._unreadable import check_readable, refuse_unlisted

_ROWS_WHEN_UNKNOWN = 1000
_BYTES_TO_COUNT_A_VALUE, _BYTES_OF_A_TYPED_CELL = 24, 9


def execute(plan: Plan, source: Source, budget: Budget | None, seed: int | None = None) -> Model:
    """Reads `source` once, charges `plan.charge` to the budget, and only then draws noise."""
    cost, risk, person = plan.charge.epsilon, plan.charge.delta, plan.unit.person
    typing, rows_each = plan.typing, plan.unit.max_rows
    allowance = BudgetShare.of(plan.charge, rows_each, rng_seeds(seed, budget))

    # The table is read once and stored, so that no fault of its own can come after the charge.
    with before_the_charge():
        parts = source.read([*plan.modelled, *([] if person is None else [person])])
        parts = bound_contributions(parts, plan.unit, allowance.seeds)
        parts = parts.columns(plan.modelled).persist()
        typed_bytes = _BYTES_OF_A_TYPED_CELL * len(typing.parsed)
        parts.require_room(2 * len(plan.modelled) + _BYTES_TO_COUNT_A_VALUE + typed_bytes)

    spend(budget, plan.charge, plan.unit.name)

    parts, dtypes, unreadable, doubts = typing.read(parts, len(plan.modelled), allowance)
    if risk == 0:
        _report_text([name for name in typing.parsed if dtypes[name] == pl.String], budget)
    known, modelled, rules = plan.declared.check(dtypes, pure=False)
    table = code_table(parts, dtypes, modelled, allowance, unreadable)
    check_readable(table.unreadable, doubts, dtypes, rows_each)
    if typing.is_text:
        refuse_unlisted(table.listed, rows_each)
    if plan.method == "aim":
        network = fit_aim(table, allowance, plan.workload, plan.max_cells)
    else:
        bayesian = fit_privbc if plan.method == "privbc" else fit_privbayes
        network = bayesian(table, allowance, plan.degree, plan.max_cells)

    learned = {column.name: column for column in table.columns}
    columns = [
        fact if isinstance(fact, Invented) else learned[name] for name, fact in known.items()
    ]
    numbered = [fact.most_rows for fact in known.values() if isinstance(fact, Invented)]
    rows = min([_rows_and_warnings(table, cost, rows_each), MOST_ROWS, *numbered])
    guarantee = float(cost), float(risk), plan.unit.name
    fitted = Fitted(plan.method, *guarantee, rows, table.sparse, columns, network, rules)
    return Model(fitted, next(allowance.seeds))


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
