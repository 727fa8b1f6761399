"""Tries the treatments on a sample, and lets the database say which its checks accept."""

import secrets
from collections.abc import Iterator
from itertools import combinations, islice, product

import numpy as np
import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._columns.frames import frame_from_series
from tirai._io.databases.catalogue import Check
from tirai.release._policy.columns import AS_WRITTEN, Column
from tirai.release._policy.model import Fake, Redact
from tirai.release._staging.dates import Offsets
from tirai.release._staging.names import Names
from tirai.release._staging.people import WHO
from tirai.release._staging.treating import Treatments, in_order
from tirai.release._starter._staging.sampled import Field, Sampled
from tirai.release._steps.redaction import Redaction
from tirai.release._steps.replace import Replacements
from tirai.release._steps.source_values import SourceValues

_MOST_TRIALS = 300

# For some columns, the place of a treatment among their choices.
Picks = dict[Field, int]


class Trial:
    def __init__(self, max_days: int) -> None:
        key, nothing = secrets.token_bytes(32), SourceValues()
        redaction = Redaction(Redact(model=False), Fake(), key, {"tag"})
        replacements = Replacements(Fake(), key, nothing, redaction)
        self._treatments = Treatments(replacements, Offsets(max_days), nothing, Names())
        self._treated: dict[tuple[Field, int], pl.Series | None] = {}

    def settle(self, table: Sampled) -> list[str]:
        """Leaves each column one choice, and names the checks that no choices were found for."""
        picks = {field: next(self._workable(field), 0) for field in table.fields.values()}
        checks = [check for check in table.declared.checks if check.columns]
        broken = self._broken(table, picks, checks) if checks and table.frame.height else set()
        # A check that was added as NOT VALID may not hold in the source either.
        ignored = table.database.violations(table.declared.name, table.frame) if broken else set()
        for check in (check for check in checks if check.name not in ignored):
            touched = [each for each in checks if not set(each.columns).isdisjoint(check.columns)]
            for change in islice(self._changes(table, check, picks), _MOST_TRIALS):
                if check.name not in broken:
                    break
                still = self._broken(table, picks | change, touched)
                if check.name not in still and still <= broken:
                    picks |= change
                    broken -= {each.name for each in touched} - still
        for field, pick in picks.items():
            field.choices = [field.choices[pick]]
        self._treated.clear()
        return sorted(broken - ignored)

    def _changes(self, table: Sampled, check: Check, picks: Picks) -> Iterator[Picks]:
        """Other choices for one of its columns, then for two, and so on. Kept ones change last."""
        fields = [table.fields[name] for name in check.columns]
        terms = {field: _terms(field, picks[field]) for field in fields}
        changed = [f for f, each in terms.items() if each.action not in AS_WRITTEN or each.coarsens]
        for pool in (changed, fields):
            for count in range(1, len(pool) + 1):
                for some in combinations(pool, count):
                    others = ([p for p in self._workable(f) if p != picks[f]] for f in some)
                    for chosen in sorted(islice(product(*others), _MOST_TRIALS), key=sum):
                        yield dict(zip(some, chosen, strict=True))

    def _workable(self, field: Field) -> Iterator[int]:
        """A fake may not fit the column's length, nor a constant its type."""
        return (at for at in range(len(field.choices)) if self._cells(field, at) is not None)

    def _broken(self, table: Sampled, picks: Picks, checks: list[Check]) -> set[str]:
        names = {name for check in checks for name in check.columns}
        fields = [field for field in table.fields.values() if field.name in names]
        found = ((field.cells, self._cells(field, picks[field])) for field in fields)
        rows = frame_from_series(given if cells is None else cells for given, cells in found)
        terms = {field.name: _terms(field, picks[field]) for field in fields}
        terms = {name: column for name, column in terms.items() if column.below in names}
        return table.database.violations(table.declared.name, in_order(terms, rows))

    def _cells(self, field: Field, pick: int) -> pl.Series | None:
        if field.declared.generated:
            return field.cells
        if (field, pick) not in self._treated:
            column = _terms(field, pick)
            rows = field.table.frame if field.checks else field.table.frame.head(100)
            who = pl.Series(WHO, np.random.default_rng(0).integers(2**60, size=rows.height))
            try:
                made = self._treatments.of_column(field.name, column, rows, who)
            except (InvalidValue, InvalidType):
                made = None
            self._treated[field, pick] = made
        return self._treated[field, pick]


def _terms(field: Field, pick: int) -> Column:
    choice = field.choices[pick]
    return Column.model_validate({"as": choice.action, **choice.options})
