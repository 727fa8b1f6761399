"""A fitted model and its file. All that it holds is private already, so sampling costs nothing."""

import base64
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.files import FilePath, read_document, write_document
from tirai._base.serialize import dump_values, load_values
from tirai._base.validate import check_int, check_positive, check_probability, listing
from tirai._base.wording import how_many
from tirai._dp.domain import stored_dtype
from tirai._engine.create import from_partitions
from tirai._engine.table import PartitionedTable
from tirai._io.output import Where, open_sink
from tirai.synth._column import Codes, Column
from tirai.synth._column_storage import dump_column, load_columns
from tirai.synth._constraints import Constraints
from tirai.synth._methods.fitted import Fitted
from tirai.synth._sampling import Condition, Sampler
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

_WRITTEN_CELLS = 8_000_000
_MOST_CODE_BYTES = 2**21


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
    _fitted: Fitted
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

        With `where`, an expression or a dict from columns to a value or a list of values, the rows
        are drawn given that condition, which may be rare. With an `output`, which is a file, a
        folder or a `tirai.Output`, they are written there in batches, and a LazyFrame that reads
        them is returned.
        """
        wanted = wanted_rows(self.rows if rows is None else rows, output)
        if output is None:
            return pl.concat(self._batches(wanted, where, wanted)())
        table, sink = sample_partitioned(self, wanted, where), open_sink(output)
        sink.require_fit(self.schema, rows=wanted)
        return sink.write(table, self.schema, public_levels=True)

    def save(self, path: FilePath) -> None:
        """Writes the model as versioned JSON. The file is as safe to share as a sample."""
        content = {name: getattr(self, name) for name in _FACTS} | {
            "columns": [dump_column(column) for column in self._columns],
            **dump_fitted(self._fitted),
            "orderings": self._constraints.orderings,
            "impossible": [
                {name: dump_values(values) for name, values in entry.items()}
                for entry in self._constraints.impossible
            ],
        }
        write_document(path, "model", _VERSION, content)

    def _batches(
        self, rows: int, where: Condition, most: int
    ) -> Callable[[], Iterator[pl.DataFrame]]:
        """Checks the arguments, and gives a function that draws `rows` rows, `most` at a time."""
        surrogates = [each for each in self._columns if isinstance(each, Surrogate)]
        modelled = [each for each in self._columns if isinstance(each, Column)]
        for each in surrogates:
            each.check(rows)
        random = self._seeded or np.random.default_rng()
        sampler = Sampler(modelled, self._fitted, self._constraints, where, random)

        def batches() -> Iterator[pl.DataFrame]:
            end = 0
            for table in sampler.batches(rows, most):
                start, end = end, end + table.height
                made = {s.name: s for s in (*table, *(c.make(start, end) for c in surrogates))}
                yield pl.DataFrame({each.name: made[each.name] for each in self._columns})

        return batches

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_seeded": None}

    def __repr__(self) -> str:
        sparse = f"; too sparse to learn: {listing(self.sparse)}" if self.sparse else ""
        return (
            f"Model({self.method}, {how_many(len(self._columns), 'column')}, "
            f"about {how_many(self.rows, 'row')}; "
            f"epsilon={self.epsilon:g}, delta={self.delta:g} for each {self.unit}{sparse})"
        )


def sample_partitioned(
    model: Model, rows: int | None = None, where: Condition = None
) -> PartitionedTable:
    """Samples `rows` rows as the table is read. Each pass draws new rows, so read it only once."""
    wanted = model.rows if rows is None else rows
    return from_partitions(model._batches(wanted, where, _WRITTEN_CELLS // len(model.schema)))


def wanted_rows(rows: int, output: Where | None) -> int:
    """A frame in memory holds fewer than a file."""
    return check_int("rows", rows, 0) if output is None else check_int("rows", rows, 0, MOST_ROWS)


def load_flat(path: FilePath) -> Model:
    return read_document(path, "model", _VERSION, _parse)


def dump_fitted(fitted: Fitted) -> dict[str, Any]:
    return {
        "network": [_dump_conditional(*each) for each in fitted.network],
        "edited_rows": [_dump_codes(codes) for codes in fitted.rows or ()],
    }


def load_fitted(document: dict[str, Any], sizes: list[int]) -> Fitted:
    with np.errstate(over="raise"):
        network = [
            (entry["child"], entry["parents"], np.array(entry["weights"], np.float32))
            for entry in document["network"]
        ]
    _core.Network(sizes, network)
    if edited := list(map(_load_codes, document.get("edited_rows") or ())) or None:
        _core.Table(edited, sizes)  # This checks that the codes fit the columns.
    return Fitted(network, edited)


def _dump_conditional(child: int, parents: list[int], weights: NDArray[Any]) -> dict[str, Any]:
    shortest = weights.astype(str).astype(float)
    return {"child": child, "parents": parents, "weights": shortest.tolist()}


def _dump_codes(codes: Codes) -> str:
    return base64.b64encode(zlib.compress(codes.astype("<u2").tobytes(), 1)).decode()


def _load_codes(text: str) -> Codes:
    inflater = zlib.decompressobj()
    try:
        raw = inflater.decompress(base64.b64decode(text, validate=True), _MOST_CODE_BYTES)
    except zlib.error as error:
        raise ValueError("the codes are damaged") from error
    if not inflater.eof:
        raise ValueError("the codes are cut off, or too many")
    return np.frombuffer(raw, "<u2").astype(np.uint16)


def _parse(document: dict[str, Any]) -> Model:
    columns = load_columns(document["columns"])
    modelled = {column.name: column for column in columns if isinstance(column, Column)}
    fitted = load_fitted(document, [len(column.bins) for column in modelled.values()])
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
    return Model(**facts, _columns=columns, _fitted=fitted, _constraints=constraints)
