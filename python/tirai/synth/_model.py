"""A fitted model and its file. All that it holds is private already, so sampling costs nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.files import FilePath, read_document, write_document
from tirai._base.serialize import dump_values, load_values
from tirai._base.validate import check_int, check_positive, check_probability, listing
from tirai._dp.domain import stored_dtype
from tirai._engine.create import from_partitions
from tirai._engine.table import PartitionedTable
from tirai._io.sink import Where, open_sink
from tirai.synth._column import Column
from tirai.synth._column_storage import dump_column, load_columns
from tirai.synth._constraints import Constraints, matches, typed_entry
from tirai.synth._decode import decode
from tirai.synth._discretize.table import Conditional
from tirai.synth._schema import MOST_ROWS, Surrogate

_VERSION = 2
_FACTS = {
    "method": str,
    "epsilon": float,
    "delta": float,
    "unit": str,
    "rows": int,
    "sparse": tuple,
}


Condition = pl.Expr | Mapping[str, Any] | None

_BATCH_CELLS, _WRITTEN_CELLS = 20_000_000, 8_000_000
# A condition is given up on when it has held for fewer than one row in this many.
_RAREST = 200_000


@dataclass(frozen=True, eq=False)
class Model:
    """A private model of a table. Make one with `tirai.synth.fit` or `tirai.synth.load`.

    - `method`, `epsilon`, `delta`: how it was fitted, and its guarantee.
    - `unit`: what the guarantee protects: a "row", or all rows of a "person".
    - `rows`: a noisy count of the rows that the model was fitted on.
    - `sparse`: the columns whose values were mostly too rare to learn, or not among those declared.
    """

    method: str
    epsilon: float
    delta: float
    unit: str
    rows: int
    sparse: tuple[str, ...]
    _columns: list[Column | Surrogate]
    # Numbers the columns that are not surrogates, in order.
    _conditionals: list[Conditional]
    _constraints: Constraints
    _seeded: np.random.Generator | None = None

    @property
    def schema(self) -> pl.Schema:
        """The names and types of a sample's columns."""
        return pl.Schema({each.name: each.dtype for each in self._columns})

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

    def save(self, path: FilePath) -> None:
        """Writes the model as versioned JSON. The file is as safe to share as a sample."""
        content = {name: getattr(self, name) for name in _FACTS} | {
            "columns": [dump_column(column) for column in self._columns],
            "network": [_dump_conditional(*each) for each in self._conditionals],
            "orderings": self._constraints.orderings,
            "impossible": [
                {name: dump_values(values) for name, values in entry.items()}
                for entry in self._constraints.impossible
            ],
        }
        write_document(path, "model", _VERSION, content)

    def _sampler(self, rows: int, where: Condition) -> Callable[[int, int], pl.DataFrame]:
        """Gives a function that draws the rows from one number up to another, of so many `rows`."""
        surrogates = [each for each in self._columns if isinstance(each, Surrogate)]
        modelled = [each for each in self._columns if isinstance(each, Column)]
        for each in surrogates:
            each.check(rows)
        network = _core.Network([len(each.bins) for each in modelled], self._conditionals)
        random = self._seeded or np.random.default_rng()
        conditions = self._constraints.obeyed() + _conditions(where, modelled)

        def draw(count: int) -> pl.DataFrame:
            return decode(modelled, network.sample(count, random.bytes(32)), random)

        def batch(start: int, end: int) -> pl.DataFrame:
            table = _draw_meeting(draw, end - start, conditions, _BATCH_CELLS // len(modelled))
            columns = {s.name: s for s in (*table, *(each.make(start, end) for each in surrogates))}
            return pl.DataFrame({each.name: columns[each.name] for each in self._columns})

        return batch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_seeded": None}

    def __repr__(self) -> str:
        sparse = f"; too sparse to learn: {listing(self.sparse)}" if self.sparse else ""
        return (
            f"Model({self.method}, {len(self._columns)} columns, about {self.rows:,} rows; "
            f"epsilon={self.epsilon:g}, delta={self.delta:g} for each {self.unit}{sparse})"
        )


def _draw_meeting(
    draw: Callable[[int], pl.DataFrame], wanted: int, conditions: list[pl.Expr], most_rows: int
) -> pl.DataFrame:
    if not conditions:
        return draw(wanted)
    parts: list[pl.DataFrame] = []
    drawn = found = 0
    while found < wanted or not parts:
        if drawn >= _RAREST * (found + 5):
            raise InvalidValue(
                f"Only {found} of {drawn:,} synthetic rows met the conditions. Loosen where=, "
                "impossible= or orderings=."
            )
        batch = draw(int(min(1.2 * (wanted - found) * (drawn + 1) / (found + 1) + 100, most_rows)))
        try:
            parts.append(batch.filter(conditions))
        except pl.exceptions.PolarsError as error:
            raise InvalidValue(f"where= cannot be used: {str(error).splitlines()[0]}") from error
        drawn, found = drawn + batch.height, found + parts[-1].height
    return pl.concat(parts).head(wanted)


def _conditions(where: object, columns: list[Column]) -> list[pl.Expr]:
    if where is None or isinstance(where, pl.Expr):
        return [] if where is None else [where]
    if not isinstance(where, Mapping):
        raise InvalidType("where must be a Polars expression, or a dict from columns to values.")
    entry = typed_entry(where, {column.name: column.dtype for column in columns})
    return [matches({name: values}) for name, values in entry.items()]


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


def load(path: FilePath) -> Model:
    """Opens a file that `Model.save` wrote. It is read as data: nothing in it is run."""
    return read_document(path, "model", _VERSION, _parse)


def _dump_conditional(child: int, parents: list[int], weights: NDArray[Any]) -> dict[str, Any]:
    shortest = weights.astype(str).astype(float)
    return {"child": child, "parents": parents, "weights": shortest.tolist()}


def _parse(document: dict[str, Any]) -> Model:
    columns = load_columns(document["columns"])
    modelled = {column.name: column for column in columns if isinstance(column, Column)}
    with np.errstate(over="raise"):
        network = [
            (entry["child"], entry["parents"], np.array(entry["weights"], np.float32))
            for entry in document["network"]
        ]
    _core.Network([len(column.bins) for column in modelled.values()], network)
    dtypes = {name: column.dtype for name, column in modelled.items()}
    impossible = [
        {name: load_values(values, stored_dtype(dtypes[name])) for name, values in entry.items()}
        for entry in document["impossible"]
    ]
    orderings = Constraints.checked(dtypes, document["orderings"], []).orderings
    constraints = Constraints(orderings, impossible)
    facts = {name: kind(document[name]) for name, kind in _FACTS.items()}
    check_int("rows", facts["rows"], 0, MOST_ROWS)
    check_positive("epsilon", facts["epsilon"])
    check_probability("delta", facts["delta"])
    return Model(**facts, _columns=columns, _conditionals=network, _constraints=constraints)
