"""The plan of one private product of a release, and what running it gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from tirai._engine.create import from_frame
from tirai._engine.table import PartitionedTable
from tirai._io.source import Source
from tirai.accounting import PlannedCharge
from tirai.release._policy.model import Statistic, Synthesize, Table
from tirai.release._private._typed import Finding
from tirai.release._steps.products import Provenance
from tirai.release._steps.rows import Rows


class Outcome(NamedTuple):
    """A product's rows, what the gate is to add, and the run that it repeats, if any."""

    parts: PartitionedTable = from_frame(pl.DataFrame())
    findings: tuple[Finding, ...] = ()
    repeats: Provenance | None = None


class Job(NamedTuple):
    """The plan of the product `name` of a table. `run` reads `source`, and pays the `charges`."""

    name: str
    rows: Rows
    source: Source
    terms: Statistic | Synthesize
    charges: dict[str, PlannedCharge]
    run: Callable[[], Outcome]
    # What is public beforehand: its number of rows, if known, and the values of some columns.
    height: int | None
    values: list[pl.Series]
    # All but the figures of the answer that the ledger holds, if it holds one.
    dry_run: Outcome = Outcome()
    # The linked tables, this among them, that one run makes and that share the `charges`.
    together: tuple[str, ...] = ()


def unit_of(table: Table) -> dict[str, Any]:
    """A person's key among the source's columns has stopped the release before this."""
    return table.given("person", "max_rows") if table.person else {"unit": "row"}
