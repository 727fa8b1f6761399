"""Features and targets as scikit-learn hands them over. Only types and shapes can be refused."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse  # type: ignore[import-untyped]

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import require_column
from tirai._columns.codes import index_of
from tirai._columns.frames import require_flat
from tirai._dp.inputs import as_list, as_series, categories_of
from tirai._io.opening import collect
from tirai._io.redaction import before_the_charge

_BATCH_CELLS = 2**16
_PLAIN = (int, float, bytes, np.integer, np.floating, np.bool_)


class Table:
    """A frame, an array or a sparse matrix, without a copy. An array's columns are x0, x1, ..."""

    def __init__(self, x: Any, *, private: bool = False) -> None:
        self.data: Any
        self.named = isinstance(x, pl.LazyFrame) or hasattr(x, "__arrow_c_stream__")
        if self.named:
            with before_the_charge() if private else nullcontext():
                self.data = collect(x, private=private)
            self.schema = {require_flat(cells).name: cells.dtype for cells in self.data}
        else:
            self.data = _matrix(x)
            self.schema = {f"x{at}": pl.Float64() for at in range(self.data.shape[1])}
        self.height: int = self.data.shape[0]
        self._places = {name: at for at, name in enumerate(self.schema)}

    def like(self, names: Sequence[str], named: bool) -> "Table":
        """With the columns that a model was fitted on: by name if both have names."""
        if self.named and named:
            for name in names:
                require_column(name, self.schema)
        elif len(names) != len(self.schema):
            raise InvalidValue(f"X has {len(self.schema)} columns, and the model {len(names)}.")
        else:
            self.schema = dict(zip(names, self.schema.values(), strict=True))
            self._places = {name: at for at, name in enumerate(names)}
        return self

    def column(self, name: str) -> pl.Series:
        if self.named:
            cells: pl.Series = self.data.to_series(self._places[name])
            return cells
        return pl.Series(name, next(self.numbers([name], [slice(None)]))[:, 0])

    def numbers(self, names: Sequence[str], parts: Sequence[slice]) -> Iterator[Floats]:
        """A new array of those columns for each run of rows. Null is NaN."""
        places = [self._places[name] for name in names]
        if self.named and places:
            chosen = self.data[:, places]
            for rows in parts:
                yield chosen[rows].cast(pl.Float64).to_numpy(writable=True)
            return
        columns = slice(None) if places == list(range(self.data.shape[1])) else places
        for rows in parts:
            if self.named:
                yield np.empty((len(range(self.height)[rows]), 0))
            else:
                block = self.data[rows][:, columns]
                # A signalling NaN, or a long double that overflows, would warn.
                with np.errstate(all="ignore"):
                    block = np.array(block.toarray() if sparse.issparse(block) else block, float)
                yield block

    def rows(self, at: Any, names: Sequence[str]) -> Any:
        """Some rows, for another estimator. A Categorical's dictionary would tell of the rest."""
        places = [self._places[name] for name in names]
        if not self.named:
            return self.data[at][:, places]
        chosen = self.data[:, places][at]
        return chosen.with_columns(pl.selectors.categorical().cast(pl.String))


def batches(rows: int, width: int) -> list[slice]:
    """Runs of rows that fit the cache as floats."""
    step = max(_BATCH_CELLS // max(width, 1), 64)
    return [slice(start, start + step) for start in range(0, rows, step)]


def target_of(y: Any, height: int, declared: object = None) -> pl.Series:
    """Python objects have no public type, so they take that of the `declared` classes."""
    if isinstance(y, pl.DataFrame) and y.width == 1:
        y = y.to_series()
    if hasattr(y, "iloc"):
        y = _from_pandas(y.iloc[:, 0] if y.shape[1:] == (1,) else y)
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        y = y[:, 0]
    if isinstance(y, list | tuple) or (isinstance(y, np.ndarray) and y.dtype == object):
        dtype = None
        if declared is not None:
            dtype = pl.Series(as_list("classes", declared), strict=False).dtype
            if dtype.is_temporal():
                raise InvalidType("Labels that are dates or times must come as a Polars Series.")
        y = pl.Series("y", list(map(_plain, y)), dtype, strict=False)
    series = as_series("y", y)
    if len(series) != height:
        raise InvalidValue("X and y must have the same number of rows.")
    return series


def public_values(name: str, declared: object, dtype: pl.DataType) -> pl.Series | None:
    """The categories that the user lists or that the type does. `None` if neither does."""
    if declared is not None:
        return categories_of(name, as_list(name, declared), dtype)
    if isinstance(dtype, pl.Enum):
        return dtype.categories.cast(dtype)
    return pl.Series([False, True]) if dtype == pl.Boolean else None


def codes(values: pl.Series, categories: pl.Series) -> Any:
    """Each value's place among the categories, or their number if it is none of them."""
    return index_of([categories], [values.cast(categories.dtype, strict=False)])


def _plain(value: object) -> object:
    """A number, Boolean or text, or else `None`. Polars raises on some others, such as `pd.NA`."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, Decimal):
        return None if value.is_nan() else float(value)
    return value if isinstance(value, _PLAIN) and not isinstance(value, np.timedelta64) else None


def _from_pandas(y: Any) -> Any:
    """pandas' own conversion picks a type by whether any value is missing."""
    if y.ndim == 1 and y.dtype.kind in "biuf":
        return pl.from_pandas(y)
    return y.to_numpy(object, na_value=None)


def _matrix(x: Any) -> Any:
    try:
        matrix = x.tocsr() if sparse.issparse(x) else np.asarray(x)
    except (TypeError, ValueError):
        matrix = np.empty(0, object)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or np.ma.isMaskedArray(x):
        raise InvalidType(
            "X must be a frame, or a plain or sparse array of numbers with two dimensions. Put "
            "text in a Polars frame, and write a missing number as NaN."
        )
    return matrix
