"""Draws a model's rows, so that they meet a condition and obey the declared rules."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue, TiraiError
from tirai._base.redaction import redact_errors
from tirai._base.validate import require_column
from tirai._columns.frames import is_ordered
from tirai._dp.rowwise import conditions
from tirai.synth._column import Codes, Column, DatePart
from tirai.synth._constraints import Constraints, matches, typed_entry
from tirai.synth._decode import decode, tied
from tirai.synth._discretize.marginals import Marginal
from tirai.synth._methods.fitted import MOST_CELLS, Fitted

Condition = pl.Expr | Mapping[str, Any] | None

_BATCH_CELLS = 20_000_000
# A row is mended with the help of others, so no batch is smaller than this.
_LEAST_BATCH = 1000
# What is left of a condition is given up on when it has held for under one row in this many.
_RAREST = 200_000
# An expression is tried on about this many rows, spread over the cells of the bins that it reads.
_TRIALS, _MOST_TRIED_CELLS = 2**18, 2**14


class Sampler:
    """Takes the edited rows first, as far as they go, and the rest from the network.

    The network is conditioned on the bins that can meet `where`. The values of each row are still
    tested, since a bin may hold some that do and some that do not.
    """

    def __init__(
        self,
        columns: list[Column],
        fitted: Fitted,
        constraints: Constraints,
        where: Condition,
        random: np.random.Generator,
    ) -> None:
        self._columns, self._edited, self._constraints = columns, fitted.rows, constraints
        self._random, self._dtypes = random, pl.Schema({c.name: c.dtype for c in columns})
        self._network = _core.Network([len(each.bins) for each in columns], fitted.network)
        self._where, self._narrowed = list[pl.Expr](), columns
        # The values that the condition lists for some columns.
        self._wanted: dict[str, pl.Series] = {}
        if isinstance(where, Mapping):
            entry = typed_entry(where, self._dtypes)
            self._condition_on([(matches({n: values}), values) for n, values in entry.items()])
        elif isinstance(where, pl.Expr):
            for name in where.meta.root_names():
                require_column(name, self._dtypes)
            _filter(self._dtypes.to_frame(), [where])
            self._condition_on([(part, _listed(part, self._dtypes)) for part in _conjuncts(where)])
        elif where is not None:
            raise InvalidType(
                "where must be a Polars expression, or a dict from columns to values."
            )

    def batches(self, wanted: int, most: int) -> Iterator[pl.DataFrame]:
        """At least one frame. They have `wanted` rows in all, and each about `most` at most."""
        checked = bool(self._where or self._constraints.obeyed())
        if self._edited and wanted:
            order = self._random.permutation(len(self._edited[0]))
            order = order if checked else order[:wanted]
            first = self._finish(self._columns, [codes[order] for codes in self._edited])
            yield first.head(wanted)
            if (wanted := wanted - first.height) <= 0:
                return
        drawn = found = 0
        while found < wanted or not drawn:
            if drawn >= _RAREST * (found + 5):
                raise InvalidValue(
                    f"Only {found} of {drawn:,} synthetic rows met the conditions. Loosen where=, "
                    "impossible= or orderings=."
                )
            rows = wanted - found
            if checked:
                rows = math.ceil(1.05 * rows * (drawn + 1) / (found + 1)) + _LEAST_BATCH
                most = min(most, _BATCH_CELLS // len(self._columns))
            rows = max(min(rows, max(most, _LEAST_BATCH)), 1)
            batch = self._finish(self._narrowed, self._network.sample(rows, self._random.bytes(32)))
            yield batch.head(wanted - found)
            drawn, found = drawn + rows, found + batch.height

    def _finish(self, columns: list[Column], codes: Sequence[Codes]) -> pl.DataFrame:
        def values(rows: Any) -> pl.DataFrame:
            return decode(columns, [each[rows] for each in codes], self._random, self._wanted)

        table = self._constraints.mend(values(slice(None)), values, self._random, tied(columns))
        return _filter(table, self._where) if self._where else table

    def _condition_on(self, parts: list[tuple[pl.Expr, pl.Series | None]]) -> None:
        """Each part of the condition comes with the values that it lists, if it is such a list."""
        self._where, narrowed = [part for part, _ in parts], list(self._columns)
        self._wanted = {p.meta.root_names()[0]: v for p, v in parts if v is not None}
        listed, tried = [], []
        for part, values in parts:
            read = self._read_by(part)
            if values is None and not self._is_rowwise(part):
                continue
            if len(read) == 1:
                column = narrowed[read[0]]
                if values is None and column.cells.limits is None:
                    categories = column.cells.values.cast(column.dtype).to_frame(column.name)
                    values = categories.filter(part).to_series()
                if values is not None and (chances := column.chances(values)) is not None:
                    listed.append((read, chances.tolist()))
                    narrowed[read[0]] = column.only(values)
                    continue
            if read and math.prod(len(narrowed[at].bins) for at in read) <= _MOST_TRIED_CELLS:
                tried.append((read, self._possible_cells(part, [narrowed[at] for at in read])))
        # Where no trial met a part, its bins say nothing, and only the test of the values is left.
        tried = [each for each in tried if any(each[1])]
        for factors in (listed + tried, listed + [each for each in tried if len(each[0]) == 1]):
            if factors and (given := self._network.given(factors, 10 * MOST_CELLS)):
                self._network, self._narrowed = given, narrowed
                return

    def _read_by(self, part: pl.Expr) -> Marginal:
        """The columns whose bins decide the values that `part` reads."""
        names, read = set(part.meta.root_names()), set[str]()
        while names != read:
            read = set(names)
            for each in self._columns:
                # A date is moved to agree with the columns that hold its parts.
                moves = isinstance(each.link, DatePart) and each.link.source in read
                if each.link and (each.name in read or moves):
                    names |= {each.name, *each.link.sources}
        return tuple(at for at, each in enumerate(self._columns) if each.name in read)

    def _is_rowwise(self, part: pl.Expr) -> bool:
        try:
            conditions([part], {}, self._dtypes)
        except TiraiError:
            return False
        return True

    def _possible_cells(self, part: pl.Expr, columns: list[Column]) -> list[float]:
        """1 for each cell of the columns' bins in which some trial meets `part`, and else 0."""
        sizes = [len(each.bins) for each in columns]
        cells = np.indices(sizes, np.uint16).reshape(len(sizes), -1)
        codes = list(cells.repeat(_TRIALS // cells.shape[1], axis=1))
        open_ = [replace(each, gate=None) for each in columns]
        trials = decode(open_, codes, self._random, self._wanted)
        met = trials.select(part.fill_null(False)).to_series().to_numpy()
        return list(met.reshape(cells.shape[1], -1).any(axis=1).astype(float))


def _operation(condition: pl.Expr) -> str | None:
    """The name of its outermost operator, or of a test such as "IsIn", as Polars spells it."""
    # An expression with a Python function in it may have no such description.
    with suppress(InvalidValue), redact_errors(also=(AttributeError, ImportError)):
        match json.loads(condition.meta.serialize(format="json")):
            case {"BinaryExpr": {"op": str(name)}}:
                return name
            case {"Function": {"function": {"Boolean": dict(test)}}}:
                return str(next(iter(test)))
    return None


def _conjuncts(condition: pl.Expr) -> list[pl.Expr]:
    """The conditions that `&` joins."""
    if _operation(condition) != "And":
        return [condition]
    return [part for side in condition.meta.pop() for part in _conjuncts(side)]


def _listed(part: pl.Expr, dtypes: pl.Schema) -> pl.Series | None:
    """The values that meet `part`, if it tests a number or a date for being one of some."""
    if _operation(part) not in ("Eq", "EqValidity", "IsIn"):
        return None
    given, column = sorted(part.meta.pop(), key=lambda side: side.meta.is_column())
    if not column.meta.is_column() or not given.meta.is_literal():
        return None
    name, values = column.meta.output_name(), pl.select(given).to_series()
    if not is_ordered(dtypes[name]):
        return None
    values = values.explode(empty_as_null=False) if values.dtype.is_nested() else values
    return _filter(values.cast(dtypes[name], strict=False).to_frame(name), [part]).to_series()


def _filter(table: pl.DataFrame, conditions: list[pl.Expr]) -> pl.DataFrame:
    with redact_errors("where= cannot be used, as {kind}. Try it on a sample without where=."):
        return table.filter(conditions)
