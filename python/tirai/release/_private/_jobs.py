"""How each differentially private product is made: a statistic, or a synthetic table."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from tirai import queries
from tirai._base.errors import UnreadableCells
from tirai._base.validate import check_positive
from tirai._columns.declared_types import declared_type, points_may_group
from tirai._dp.randomness import rng_seeds
from tirai._engine._local import LocalTable
from tirai._engine.table import InMemoryTable, PartitionedTable
from tirai._io.reader import Reader
from tirai._io.source import Source
from tirai._io.unwritten import UNWRITTEN
from tirai.accounting import Budget, Charge, spend, stored
from tirai.queries import Answer, Notes, PrivateGroups, Share, notes_of, unreadable_shares
from tirai.release._errors import GateFailed
from tirai.release._grid import Grid
from tirai.release._policy import Statistic, Synthesize
from tirai.release._private import _repeats
from tirai.release._private._foregone import Foreseen
from tirai.release._private._typed import declared_values
from tirai.release._private._unreadable import Finding, TextColumn, failed
from tirai.release._products import Provenance
from tirai.release._selection import Rows
from tirai.synth import Untyped, synthesize

Data = pl.DataFrame | Source

# The share of a synthetic table's epsilon that counts unreadable dates of consent and retention.
_FOR_DATES = Fraction(1, 20)


class Outcome(NamedTuple):
    parts: PartitionedTable
    findings: tuple[Finding, ...] = ()
    repeats: Provenance | None = None


@dataclass(frozen=True)
class NoisedJob(ABC):
    """Makes the product `name` from `rows`, and counts the unreadable cells of `texts`."""

    name: str
    rows: Rows
    texts: list[TextColumn]

    @abstractmethod
    def charges(self, empty: pl.DataFrame) -> dict[str, Callable[[Budget], object]]:
        """A call for each charge that `run` makes, under a name for it. None reads a row."""

    @abstractmethod
    def foreseen(self, empty: pl.DataFrame, budget: Budget) -> Foreseen: ...

    @abstractmethod
    def run(self, data: Data, budget: Budget) -> Outcome: ...

    def dry_run(self, budget: Budget) -> Outcome:
        return Outcome(InMemoryTable(pl.DataFrame()))

    def data(self, period_times: Grid | None) -> Data:
        """The listed columns, with the person and the period that the mechanisms go by."""
        rows = self.rows
        table = self._listed() | rows.source.select(rows.table.given("person").values())
        if period_times is not None:
            table |= period_times
        if not table.names:
            table = rows.source.select(rows.source.names[:1]).mapped(
                lambda part: pl.repeat(True, part.height, eager=True).to_frame("row")
            )
        return table.source(rows.kept)

    def _listed(self) -> Grid:
        return self.rows.listed

    def _unit(self) -> dict[str, Any]:
        """A person's key among the source's columns has stopped the release before this."""
        table = self.rows.table
        return table.given("person", "max_rows") if table.person else {"unit": "row"}

    def _findings(self, shares: dict[str, float | None]) -> tuple[Finding, ...]:
        return tuple(t.finding(shares[t.label]) for t in self.texts if t.label in shares)


@dataclass(frozen=True)
class StatisticJob(NoisedJob):
    """Under the name `stored_as`, a second run in one period gets the first one's answer, free."""

    statistic: Statistic
    stored_as: str | None
    now: Provenance | None

    def charges(self, empty: pl.DataFrame) -> dict[str, Callable[[Budget], object]]:
        return {self.name: partial(self._answer, empty, [])}

    def foreseen(self, empty: pl.DataFrame, budget: Budget) -> Foreseen:
        if not self.statistic.group_by:
            return Foreseen(1, [])
        groups = self._groups(empty, budget)._groups
        return Foreseen(None, []) if groups is None else Foreseen(len(groups), list(groups))

    def run(self, data: Data, budget: Budget) -> Outcome:
        answer, notes = self._answer(data, self.texts, budget)
        parts = InMemoryTable(pl.DataFrame([self._whole_if_declared(column) for column in answer]))
        if answer.repeated:
            return self.dry_run(budget)._replace(parts=parts)
        return Outcome(parts, self._findings(notes["unreadable"]))

    def dry_run(self, budget: Budget) -> Outcome:
        """All but the figures of the answer that the ledger holds, if it holds one."""
        outcome = super().dry_run(budget)
        if not (first := self.stored_as and stored(budget, self.stored_as)):
            return outcome
        repeats = _repeats.provenance(first)
        again = (
            f" This repeats the count of {repeats.as_of}. If the file has been corrected since, "
            "rename the statistic to count and pay again."
        )
        findings = self._findings(notes_of(first.answer).get("unreadable", {}))
        findings = tuple((text if passed else text + again, passed) for text, passed in findings)
        return outcome._replace(findings=findings, repeats=repeats)

    def _groups(self, data: Data, budget: Budget) -> PrivateGroups:
        table, statistic = self.rows.table, self.statistic
        private = queries.private(
            data,
            budget,
            max_groups=(statistic.max_groups or 1) if table.person else None,
            time=table.period_column,
            **self._unit(),
        )
        if not (by := {name: table.columns[name].categories or [] for name in statistic.group_by}):
            return private
        return private.group_by(*by, keys=by if all(by.values()) else None)

    def _answer(self, data: Data, texts: list[TextColumn], budget: Budget) -> tuple[Answer, Notes]:
        statistic, columns = self.statistic, self.rows.table.columns
        measures = [queries.count()] * statistic.count + [queries.count_people()] * statistic.people
        for measure, name in statistic.measured():
            measures.append(getattr(queries, measure)(name, bounds=columns[name].fact()))
        groups = self._groups(data, budget)
        return groups._answer(
            groups._plan(measures, statistic.epsilon, statistic.delta, 0.95),
            self.stored_as,
            checks=[text.check for text in texts],
            context=_repeats.context(self.now, texts),
        )

    def _whole_if_declared(self, column: pl.Series) -> pl.Series:
        """Text between whole bounds is read with its fractions. Groups without any are integers."""
        if column.name not in self.statistic.group_by or not column.dtype.is_float():
            return column
        declared = declared_type(declared_values(self.rows.table.columns[column.name]))
        if not declared.is_integer() or self.rows.source.schema[column.name].is_float():
            return column
        whole = column.cast(declared, strict=False)
        return whole if whole.cast(column.dtype).equals(column) else column


@dataclass(frozen=True)
class SyntheticJob(NoisedJob):
    """The fit itself reads the `declared` columns, and counts their unreadable cells."""

    terms: Synthesize
    declared: list[TextColumn]

    def charges(self, empty: pl.DataFrame) -> dict[str, Callable[[Budget], object]]:
        dates = {f"the dates of {self.name}": self._check_dates} if self.texts else {}
        return {**dates, self.name: partial(self._copy, empty)}

    def foreseen(self, empty: pl.DataFrame, budget: Budget) -> Foreseen:
        columns = self.rows.table.columns
        listed = {name: columns[name].categories for name in self.rows.table.named("private")}
        shown = [pl.Series(name, each, strict=False) for name, each in listed.items() if each]
        return Foreseen(None, shown if self.terms.rows != 0 else [])

    def run(self, data: Data, budget: Budget) -> Outcome:
        findings = self._check_dates(budget) if self.texts else ()
        if not failed(findings):
            try:
                return Outcome(self._copy(data, budget), findings)
            except UnreadableCells as error:
                shares = vars(error)["columns"]
                findings = tuple(
                    t.finding(shares[t.name]) for t in self.declared if t.name in shares
                ) or ((str(error), False),)
        failures = "".join(f"\n  {self.name}: {sentence}" for sentence in failed(findings))
        raise GateFailed(
            "The release failed its gate, so there is none. The budget that it cost stays spent."
            + failures
        )

    def _listed(self) -> Grid:
        source = self.rows.source
        names = [text.name for text in self.declared if source.schema[text.name] != pl.Enum]
        return self.rows.listed | source.select(names)

    @property
    def _for_dates(self) -> Fraction:
        return check_positive("epsilon", self.terms.epsilon) * _FOR_DATES * bool(self.texts)

    def _check_dates(self, budget: Budget) -> tuple[Finding, ...]:
        spend(budget, Charge.pure(self._for_dates), "person" if self.rows.table.person else "row")
        checks, share = [text.check for text in self.texts], Share(self._for_dates, False, 1, 1)
        return self._findings(unreadable_shares(checks, share, rng_seeds(None, budget)))

    def _copy(self, data: Data, budget: Budget) -> PartitionedTable:
        table, terms = self.rows.table, self.terms.given(*Synthesize.model_fields)
        terms["epsilon"] = check_positive("epsilon", self.terms.epsilon) - self._for_dates
        facts = {name: table.columns[name].fact() for name in table.released()}
        # The cells are in their plain spelling by now. Only what their points mean may be open.
        given = table.reader()
        decimal = given.decimal if points_may_group(given) else "."
        reader = Reader(separator=";" if given.separator == ";" else None, decimal=decimal)
        batches: Any = synthesize(
            Untyped(data, vote=False, reader=reader),
            schema={name: fact for name, fact in facts.items() if fact is not None},
            budget=budget,
            output=UNWRITTEN,
            **self._unit(),
            **terms,
        )
        return LocalTable.once(iter(batches.columns(table.released()))).persist()
