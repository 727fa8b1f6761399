"""Runs a plan: reads the table, charges the budget, and fits the model."""

import numpy as np
import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import listing
from tirai._base.warn import warn
from tirai._base.wording import how_many
from tirai._dp.contributions import bound_contributions
from tirai._dp.randomness import rng_seeds
from tirai._dp.share import BudgetShare
from tirai._engine.table import PartitionedTable
from tirai._io.redaction import before_the_charge
from tirai._io.source import Source
from tirai.accounting import Budget, spend
from tirai.synth._column import Column
from tirai.synth._discretize.table import CodedTable, Hints, code_table
from tirai.synth._methods.aim import fit_aim
from tirai.synth._methods.fitted import USUAL_CELLS
from tirai.synth._methods.privbayes import fit_privbayes
from tirai.synth._methods.privbc import fit_privbc
from tirai.synth._model import Model
from tirai.synth._plan import Plan, check_domain
from tirai.synth._schema import MOST_ROWS, Surrogate
from tirai.synth._text_types.reading import TypedTable, check_readable, read_types

# By default no more rows are sampled than this, where their count is lost in the noise.
_UNKNOWN_ROWS = 1000
_BYTES_TO_COUNT_A_VALUE, _BYTES_OF_A_TYPED_CELL = 24, 9


def execute(plan: Plan, source: Source, budget: Budget | None, seed: int | None = None) -> Model:
    """Reads `source` once, charges `plan.charge` to the budget, and only then draws noise."""
    unit, text, domain = plan.unit, plan.text, plan.domain
    share = BudgetShare.of(plan.charge, unit.max_rows, rng_seeds(seed, budget))
    typed = TypedTable(_store(plan, source, share), domain.dtypes, {}, {})
    spend(budget, plan.charge, unit.name)

    if text and text.parsed:
        typed = read_types(text, typed.table, len(domain.modelled), share)
        if share.pure and (names := [n for n in text.parsed if typed.dtypes[n] == pl.String]):
            report_text(names, budget)
    if typed.dtypes != domain.dtypes:
        domain = check_domain(typed.dtypes, plan.declared, pure=False)
    # AIM chooses how finely to measure each column. The other methods measure all its bins.
    rules, most_bins = domain.constraints, 64 if plan.method == "aim" else 32
    hints = Hints(domain.follows, rules.orderings, rules.impossible, most_bins)
    table = code_table(typed.table, domain.dtypes, domain.modelled, share, typed.unreadable, hints)
    if text:
        check_readable(table, typed.doubts, unit.max_rows)
    zeros, cells = rules.zeros(table.columns), plan.max_cells or USUAL_CELLS
    if plan.method == "aim":
        fitted = fit_aim(table, share, plan.workload, zeros, plan.max_cells)
    elif plan.method == "privbc":
        fitted = fit_privbc(table, share, zeros, plan.degree, cells)
    else:
        fitted = fit_privbayes(table, share, plan.degree, cells)

    learned = {column.name: column for column in table.columns}
    columns = [c if isinstance(c, Surrogate) else learned[n] for n, c in domain.columns.items()]
    rows, cap = _default_rows(table, columns)
    _warn_of_little_learned(table, plan, cap)
    facts = plan.method, float(plan.charge.epsilon), float(plan.charge.delta), unit.name
    seeded = np.random.default_rng(int.from_bytes(key)) if (key := next(share.seeds)) else None
    return Model(*facts, rows, tuple(table.sparse), columns, fitted, rules, seeded)


def _store(plan: Plan, source: Source, share: BudgetShare) -> PartitionedTable:
    """Stores the bounded rows, so that no fault of the table's own can come after the charge."""
    names, person = list(plan.domain.modelled), plan.unit.person
    typed_bytes = _BYTES_OF_A_TYPED_CELL * len(plan.text.parsed) if plan.text else 0
    with before_the_charge():
        table = source.read(names if person is None else [*names, person])
        table = bound_contributions(table, plan.unit, share.seeds).columns(names).persist()
        table.require_room(2 * len(names) + _BYTES_TO_COUNT_A_VALUE + typed_bytes)
    return table


def report_text(names: list[str], budget: Budget | None) -> None:
    """Without a delta nothing can be learned of text. What a budget has paid for is still kept."""
    fault = (
        f"With delta=0, the categories of {listing(names)} must be declared, as a noisy vote finds "
        "text there. List them in the schema, or allow a delta such as 1e-9."
    )
    if budget is None:
        raise InvalidValue(fault)
    warn(f"{fault} The budget is spent, so the copy has stand-ins.")


def _default_rows(table: CodedTable, columns: list[Column | Surrogate]) -> tuple[int, str | None]:
    """The noisy count of rows, unless something caps it, and then a sentence that says what."""
    caps = {MOST_ROWS: "no copy can have more"}
    for each in columns:
        if isinstance(each, Surrogate):
            caps.setdefault(each.most_rows, f"the type of {each.name!r} can number no more")
    if table.rows < 3 * table.rows_sigma:
        caps[_UNKNOWN_ROWS] = "that count may be all noise"
    if (count := round(table.rows)) <= (most := min(caps)):
        return count, None
    return most, (
        f"The copy has {how_many(most, 'row')} and not the noisy count of {count:,}, "
        f"as {caps[most]}."
    )


def _warn_of_little_learned(table: CodedTable, plan: Plan, cap: str | None) -> None:
    """Depends on noisy counts alone."""
    faults = []
    if table.rows < 10 * max(noisy.sigma for noisy in table.one_way):
        fewer = "a lower max_rows, " if plan.unit.max_rows > 1 else ""
        faults.append(
            f"The table is too small for epsilon={float(plan.charge.epsilon):g}: its noisy row "
            f"count is about {table.rows:,.0f}, so the copy will show little of it. Use more rows, "
            f"fewer columns, {fewer}a declared schema or a larger epsilon."
        )
    if cap and plan.rows is None:
        faults.append(cap)
    if table.sparse:
        faults.append(
            f"Too sparse to learn: {listing(table.sparse)}. Many of their values are rare, or not "
            "among those declared, so the copy has stand-ins or only nulls. Declare their "
            "categories or bounds, or 'key', 'name' or 'email', in the schema."
        )
    if faults:
        warn(" ".join(faults))
