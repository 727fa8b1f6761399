"""Runs a plan: reads the table, charges the budget, and only then draws noise."""

import datetime as dt
from typing import Any

import polars as pl

from tirai._base.progress import progress
from tirai._dp.randomness import RngSeeds, rng_seeds
from tirai._dp.rowwise import matching
from tirai._engine.table import PartitionedTable
from tirai.accounting import answer
from tirai.queries._answer import AnswerMetadata, QueryAnswer, pack, unpack
from tirai.queries._measure import measure
from tirai.queries._plan import Plan


def execute(plan: Plan, seed: int | None = None) -> tuple[QueryAnswer, AnswerMetadata]:
    """Charges `plan.charge` and gives the answer, or gives the one stored under its name, free."""
    source = plan.source
    seeds, now = rng_seeds(seed, source.budget), dt.datetime.now(dt.UTC)
    with progress("Reading the table"):
        tables = source.read(plan.wanted, plan.selecting)

    def compute() -> pl.DataFrame:
        with progress("Answering the query"):
            rows = source.transform(tables, plan.wanted)
            cells, outcomes = (measure if plan.top is None else _measure_top)(plan, rows, seeds)
        return pack(cells, **outcomes, computed=now.isoformat(), context=plan.context)

    charge, unit, time, name, query = plan.planned_charge
    packed = answer(source.budget, charge, unit, compute, name=name, query=query, time=time)
    return unpack(packed, plan, now)


def _measure_top(
    plan: Plan, rows: PartitionedTable, seeds: RngSeeds
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The winners are measured anew, so the noise that made them win is not in their values."""

    def ranked(cells: pl.DataFrame) -> pl.DataFrame:
        return cells.sort(
            pl.nth(len(plan.by)), descending=True, nulls_last=True, maintain_order=True
        )

    cells, first = measure(plan.first_stage, rows, seeds)
    types = {label: plan.source.schema[name] for label, name in plan.by.items()}
    keys = matching(ranked(cells).head(plan.top or 0), types)
    cells, second = measure(plan.second_stage(keys), rows, seeds)
    return ranked(cells), second | {name: first[name] for name in ("threshold", "size")}
