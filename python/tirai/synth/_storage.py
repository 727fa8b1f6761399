"""What a model consists of, and its file format. docs/files.md describes the format."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._base.files import FilePath, read_document, write_document
from tirai._base.serialize import dump_dtype, dump_values, load_dtype, load_values
from tirai._base.validate import check_int, check_positive, check_probability
from tirai._dp.domain import stored_dtype
from tirai.synth._column import Bin, Cells, Column
from tirai.synth._constraints import Constraints
from tirai.synth._discretize.table import Conditional
from tirai.synth._surrogates import KINDS, MOST_ROWS, Surrogate

_VERSION = 1
_FACTS = {"method": str, "epsilon": float, "delta": float, "unit": str, "rows": int, "sparse": list}


@dataclass(frozen=True)
class Fitted:
    method: str
    epsilon: float
    delta: float
    unit: str
    rows: int
    sparse: list[str]
    columns: list[Column | Surrogate]
    # Numbers the columns that are not surrogates, in order.
    network: list[Conditional]
    constraints: Constraints


def save(fitted: Fitted, path: FilePath) -> None:
    content = {name: getattr(fitted, name) for name in _FACTS} | {
        "columns": [_dump_column(column) for column in fitted.columns],
        "network": [
            {
                "child": child,
                "parents": parents,
                "weights": weights.astype(str).astype(float).tolist(),
            }
            for child, parents, weights in fitted.network
        ],
        "orderings": fitted.constraints.orderings,
        "impossible": [
            {name: dump_values(values) for name, values in entry.items()}
            for entry in fitted.constraints.impossible
        ],
    }
    write_document(path, "model", _VERSION, content)


def load(path: FilePath) -> Fitted:
    return read_document(path, "model", _VERSION, _parse)


def _dump_column(column: Column | Surrogate) -> dict[str, Any]:
    head = {"name": column.name, "dtype": dump_dtype(column.dtype)}
    if isinstance(column, Surrogate):
        return head | {"invented": column.kind}
    return head | {
        "values": dump_values(column.cells.values),
        "lows": column.cells.lows.tolist(),
        "highs": column.cells.highs.tolist(),
        "step": column.cells.step,
        "limits": column.cells.limits,
        "bins": [bin._asdict() for bin in column.bins],
    }


def _parse(document: dict[str, Any]) -> Fitted:
    columns = [_parse_column(entry) for entry in document["columns"]]
    modelled = {column.name: column for column in columns if isinstance(column, Column)}
    network = [
        (entry["child"], entry["parents"], _weights(entry["weights"]))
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
    if pl.Series([column.name for column in columns]).n_unique() < max(len(columns), 1):
        raise ValueError("the columns need distinct names")
    return Fitted(**facts, columns=columns, network=network, constraints=constraints)


def _weights(numbers: list[float]) -> NDArray[np.float32]:
    with np.errstate(over="raise"):
        return np.array(numbers, np.float32)


def _parse_column(entry: dict[str, Any]) -> Column | Surrogate:
    name, dtype = str(entry["name"]), load_dtype(entry["dtype"])
    if "invented" in entry:
        return Surrogate.checked(name, dtype, KINDS[KINDS.index(entry["invented"])])
    lows, highs = np.array([entry["lows"], entry["highs"]], np.float64).reshape(2, -1)
    limits = entry["limits"] and (entry["limits"][0], entry["limits"][1])
    values = load_values(entry["values"], stored_dtype(dtype))
    cells = Cells(values, lows, highs, entry["step"], limits)
    bins = [Bin(**bin) for bin in entry["bins"]]
    sound = all(
        len(bin.cells) == len(bin.weights) > 0
        and all(0 <= cell < len(cells) for cell in bin.cells)
        and all(0 < weight < 1e300 for weight in bin.weights)
        for bin in bins
    )
    if not (sound and (lows < highs).all() and np.isfinite(highs - lows).all()):
        raise ValueError("a column's bins do not match its cells")
    column = Column(name, dtype, cells, bins)
    column.decode(np.arange(len(bins), dtype=np.uint16), np.random.default_rng())
    return column
