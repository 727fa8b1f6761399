"""A fitted model. All that it holds is differentially private, so sampling costs nothing more."""

import os
from collections.abc import Callable, Mapping
from typing import Any, overload

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import check_int, listing
from tirai._engine.create import from_partitions
from tirai._engine.table import PartitionedTable
from tirai._io.sink import Where, open_sink
from tirai.synth import _storage
from tirai.synth._column import Column
from tirai.synth._constraints import matches, typed_entry
from tirai.synth._storage import Fitted
from tirai.synth._surrogates import MOST_ROWS, Surrogate

Condition = pl.Expr | Mapping[str, Any] | None

_BATCH_CELLS, _WRITTEN_CELLS = 20_000_000, 8_000_000
# A condition is given up on when it has held for fewer than one row in this many.
_RAREST = 200_000


class Model:
    """A private model of a table. Make one with `tirai.synth.fit` or `tirai.synth.load`."""

    def __init__(self, fitted: Fitted, seed: bytes | None = None) -> None:
        self._fitted = fitted
        self._columns = [column for column in fitted.columns if isinstance(column, Column)]
        self._network = _core.Network(
            [len(column.bins) for column in self._columns], fitted.network
        )
        self._seeded = None if seed is None else np.random.default_rng(int.from_bytes(seed))

    @property
    def epsilon(self) -> float:
        return self._fitted.epsilon

    @property
    def delta(self) -> float:
        return self._fitted.delta

    @property
    def unit(self) -> str:
        """What the guarantee protects: a "row", or all rows of a "person"."""
        return self._fitted.unit

    @property
    def method(self) -> str:
        return self._fitted.method

    @property
    def rows(self) -> int:
        """A noisy count of the rows that the model was fitted on."""
        return self._fitted.rows

    @property
    def schema(self) -> pl.Schema:
        """The names and types of a sample's columns."""
        return pl.Schema({each.name: each.dtype for each in self._fitted.columns})

    @property
    def sparse(self) -> tuple[str, ...]:
        """The columns whose values were mostly too rare to learn, or not among those declared."""
        return tuple(self._fitted.sparse)

    @overload
    def sample(
        self, rows: int | None = None, *, where: Condition = None, output: None = None
    ) -> pl.DataFrame: ...
    @overload
    def sample(
        self, rows: int | None = None, *, where: Condition = None, output: Where
    ) -> pl.LazyFrame: ...
    def sample(
        self, rows: int | None = None, *, where: Condition = None, output: Where | None = None
    ) -> pl.DataFrame | pl.LazyFrame:
        """Draws `rows` rows, by default the noisy count, with the real table's columns and types.

        With `where`, an expression or a dict from columns to a value or a list of values, all the
        rows meet that condition. With an `output`, which is a file, a folder or a `tirai.Output`,
        they are written there in batches, and a LazyFrame that reads them is returned.
        """
        wanted = wanted_rows(self.rows if rows is None else rows, output)
        if output is None:
            return self._sampler(wanted, where)(0, wanted)
        table, sink = sample_partitioned(self, wanted, where), open_sink(output)
        sink.require_fit(self.schema, rows=wanted)
        return sink.write(table, self.schema, public_levels=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as versioned JSON. The file is as safe to share as a sample."""
        _storage.save(self._fitted, path)

    def _sampler(self, rows: int, where: Condition) -> Callable[[int, int], pl.DataFrame]:
        """Gives a function that draws the rows from one number up to another, of so many `rows`."""
        surrogates = [each for each in self._fitted.columns if isinstance(each, Surrogate)]
        for each in surrogates:
            each.check(rows)
        random = self._seeded or np.random.default_rng()
        conditions = self._fitted.constraints.obeyed() + self._condition(where)

        def batch(start: int, end: int) -> pl.DataFrame:
            table = self._draw_meeting(end - start, conditions, random)
            columns = {s.name: s for s in (*table, *(each.make(start, end) for each in surrogates))}
            return pl.DataFrame({each.name: columns[each.name] for each in self._fitted.columns})

        return batch

    def _draw(self, rows: int, random: np.random.Generator) -> pl.DataFrame:
        codes = zip(self._columns, self._network.sample(rows, random.bytes(32)), strict=True)
        return pl.DataFrame({column.name: column.decode(bins, random) for column, bins in codes})

    def _draw_meeting(
        self, wanted: int, conditions: list[pl.Expr], random: np.random.Generator
    ) -> pl.DataFrame:
        if not conditions:
            return self._draw(wanted, random)
        parts: list[pl.DataFrame] = []
        drawn = found = 0
        while found < wanted or not parts:
            if drawn >= _RAREST * (found + 5):
                raise InvalidValue(
                    f"Only {found} of {drawn:,} synthetic rows met the conditions. Loosen where=, "
                    "impossible= or orderings=."
                )
            needed = 1.2 * (wanted - found) * (drawn + 1) / (found + 1) + 100
            batch = self._draw(int(min(needed, _BATCH_CELLS / len(self._columns))), random)
            try:
                parts.append(batch.filter(conditions))
            except pl.exceptions.PolarsError as error:
                raise InvalidValue(
                    f"where= cannot be used: {str(error).splitlines()[0]}"
                ) from error
            drawn, found = drawn + batch.height, found + parts[-1].height
        return pl.concat(parts).head(wanted)

    def _condition(self, where: object) -> list[pl.Expr]:
        dtypes = {column.name: column.dtype for column in self._columns}
        if where is None:
            return []
        if isinstance(where, pl.Expr):
            return [where]
        if not isinstance(where, Mapping):
            raise InvalidType(
                "where must be a Polars expression, or a dict from columns to values."
            )
        return [matches({name: values}) for name, values in typed_entry(where, dtypes).items()]

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self._fitted,)  # Without the seed.

    def __repr__(self) -> str:
        sparse = f"; too sparse to learn: {listing(self.sparse)}" if self.sparse else ""
        return (
            f"Model({self.method}, {len(self._fitted.columns)} columns, about {self.rows:,} rows; "
            f"epsilon={self.epsilon:g}, delta={self.delta:g} for each {self.unit}{sparse})"
        )


def sample_partitioned(
    model: Model, rows: int | None = None, where: Condition = None
) -> PartitionedTable:
    """Samples `rows` rows as the table is read. Each pass draws new rows, so read it only once."""
    wanted = model.rows if rows is None else rows
    batch, step = model._sampler(wanted, where), max(_WRITTEN_CELLS // len(model.schema), 1)
    starts = range(0, max(wanted, 1), step)
    return from_partitions(lambda: (batch(at, min(at + step, wanted)) for at in starts))


def wanted_rows(rows: int, output: Where | None) -> int:
    """A frame in memory holds fewer than a file."""
    return check_int("rows", rows, 0) if output is None else check_int("rows", rows, 0, MOST_ROWS)


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a file that `Model.save` wrote. It is read as data: nothing in it is run."""
    return Model(_storage.load(path))
