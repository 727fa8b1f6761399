"""Takes users' frames apart into the columns that the cores read in place."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._errors import InvalidType, InvalidValue, TiraiError, Unreadable
from tirai._files import FilePath
from tirai._streams import Stream, scans_stream, watching


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class DaskFrame(Protocol):
    def __dask_graph__(self) -> Any: ...
    def compute(self) -> Any: ...


class Opened(ABC):
    """A table that tirai has opened itself, and passes on as a frame."""

    @abstractmethod
    def collect(self) -> pl.DataFrame: ...


_LOGICAL = (pl.Categorical, pl.Enum, pl.Date, pl.Datetime, pl.Duration, pl.Time, pl.Decimal)

Frame = pl.DataFrame | pl.LazyFrame | ArrowStream | DaskFrame | FilePath | Opened
Check = Callable[[pl.DataFrame], object]


def is_dask(frame: object) -> bool:
    return (
        hasattr(type(frame), "__dask_graph__")
        and hasattr(type(frame), "columns")
        and getattr(frame, "ndim", 2) == 2
    )


def is_relation(frame: object) -> bool:
    """Whether it is DuckDB's, which runs its query anew for each stream."""
    return type(frame).__name__ == "DuckDBPyRelation"


def is_stream(frame: object) -> bool:
    """Whether it gives Arrow batches, and is no table in memory, which would know its shape."""
    in_memory = isinstance(frame, pl.DataFrame | pl.LazyFrame | pl.Series) or any(
        hasattr(type(frame), name) for name in ("nbytes", "memory_usage")
    )
    return hasattr(frame, "__arrow_c_stream__") and not in_memory


@contextmanager
def converting() -> Iterator[None]:
    try:
        yield
    except TiraiError:
        raise
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        # The cause would quote a cell.
        raise InvalidType(
            "The table cannot be converted to Arrow. Give each column one type, such as by "
            "astype('string') on a pandas column of mixed objects. If it is a stream, check that "
            "it can be read to its end."
        ) from None


@contextmanager
def without_panic() -> Iterator[None]:
    """For running the caller's own plan. A panic is no `Exception`, so few programs catch it."""
    try:
        yield
    except pl.exceptions.PanicException as error:
        raise Unreadable(
            "Polars broke down on the frame. If one of its files is damaged, replace it."
        ) from error


def as_polars(frame: Frame, check: Check | None = None) -> pl.DataFrame | pl.LazyFrame:
    """For work that needs the table in memory.

    A stream can be read only once, so `check` first gets its columns without rows, and can refuse
    the caller's arguments. It is not called for any other frame.
    """
    if isinstance(frame, pl.LazyFrame) and scans_stream(frame) and check:
        check(pl.DataFrame(schema=frame.collect_schema()))
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame
    if isinstance(frame, Opened | str | os.PathLike) or is_dask(frame):
        from tirai._parts import as_source

        return as_source(frame).collect()
    if isinstance(frame, pl.Series) or not hasattr(frame, "__arrow_c_stream__"):
        raise InvalidType(
            "frame must be a Polars DataFrame or LazyFrame, a Dask DataFrame, a table with an "
            "Arrow stream (pandas, PyArrow, DuckDB) or the path of Parquet files, not "
            f"{type(frame).__name__}."
        )
    with converting():
        if not is_stream(frame) or is_relation(frame):
            return pl.DataFrame(cast(ArrowStream, frame))
        stream = Stream(frame)
    if check:
        check(pl.DataFrame(schema=stream.schema))
    with converting(), watching(plan := stream.start()):
        return plan.collect()


def collect(frame: Frame, check: Check | None = None) -> pl.DataFrame:
    table = as_polars(frame, check)
    if isinstance(table, pl.DataFrame):
        return table
    with without_panic(), watching(table):
        return table.collect()


def side_by_side(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Given a list, Polars would rename a column whose name is empty."""
    return pl.DataFrame({series.name: series for series in columns})


def only(table: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Those columns. No name is taken for a pattern."""
    names = list(names)
    return table if names == table.columns else side_by_side(map(table.get_column, names))


def spare_name(names: Iterable[str], word: str = "") -> str:
    """A name that ends in `word` and is longer than any of `names`, so that no column has it."""
    return word.rjust(1 + max(map(len, names), default=0), "#")


def require_flat(series: pl.Series) -> pl.Series:
    if series.name == "*" or (series.name.startswith("^") and series.name.endswith("$")):
        raise InvalidValue(f"Polars reads the column name {series.name!r} as a pattern. Rename it.")
    if series.dtype.is_nested() or series.dtype == pl.Object:
        raise InvalidType(
            f"Column {series.name!r} has the nested type {series.dtype}. Unnest or explode it, "
            "or turn it into a string."
        )
    return series


def physical(columns: Iterable[pl.Series]) -> list[pl.Series]:
    """The columns as the cores take them. Exporting a Categorical itself would recode it."""
    return [(s.to_physical() if isinstance(s.dtype, _LOGICAL) else s).alias("") for s in columns]


class Classes(NamedTuple):
    """The distinct rows of some columns, numbered in order of first appearance."""

    of_row: NDArray[np.uint32]
    leaders: NDArray[np.uint32]
    sizes: NDArray[np.uint32]

    def firsts(self) -> NDArray[np.bool_]:
        """Whether each row is the first of its class."""
        return marking(self.leaders, len(self.of_row))

    def sum(self, amounts: NDArray[Any]) -> NDArray[np.uint64]:
        """For each class, exactly."""
        sums = np.zeros(len(self.leaders), np.uint64)
        np.add.at(sums, self.of_row, amounts.astype(np.uint64, copy=False))
        return sums


def marking(rows: NDArray[np.integer[Any]], height: int) -> NDArray[np.bool_]:
    mask = np.zeros(height, bool)
    mask[rows] = True
    return mask


def classes(columns: Iterable[pl.Series]) -> Classes:
    return Classes(*_core.classes(physical(columns)))


def within_class(of_row: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """For each row, how many of its class come before it."""
    earlier = pl.int_range(pl.len(), dtype=pl.UInt32).over("class")
    return pl.DataFrame({"class": of_row}).select(earlier).to_series().to_numpy()


def places(known: Iterable[pl.Series], rows: Iterable[pl.Series]) -> NDArray[np.uint32]:
    """Where each of `rows` is among the `known` ones, which differ, or else the number of those."""
    pairs = list(zip(known, rows, strict=True))
    count = len(pairs[0][0])
    found = classes(pl.concat(pair, rechunk=False) for pair in pairs).of_row[count:]
    return np.minimum(found, np.uint32(count))


def repeats_much(column: pl.Series) -> bool:
    """Whether it pays to work on the distinct values alone. Decides speed, never a result."""
    spread = column.gather_every(len(column) // 16_384 + 1)
    return spread.n_unique() < 0.9 * len(spread)


def own_bytes(series: pl.Series) -> pl.Series:
    """Text or binary in new buffers, which hold nothing but its own values.

    Polars keeps values of over 12 bytes in buffers that a filter, a gather or a slice of strings
    shares. Arrow files and pickles can hold those whole.
    """
    if not isinstance(series.dtype, pl.String | pl.Binary):
        return series
    empty = pl.Series(series.name, [""], pl.String).cast(series.dtype)
    if series.is_empty():
        return empty.clear()  # Polars would hand it back as it is.
    if not series.has_nulls():
        return series + empty
    # The text under a null would be copied too.
    shown = series.is_not_null()
    return null_unless(shown, series.zip_with(shown, empty) + empty)


def null_unless(shown: pl.Series, cells: pl.Series) -> pl.Series:
    return pl.select(pl.when(shown).then(cells.alias("cells"))).to_series().alias(cells.name)


def only_rows(table: pl.DataFrame, kept: NDArray[np.bool_] | pl.Series) -> pl.DataFrame:
    """A filter that leaves nothing of the other rows in the buffers of text and binary columns."""
    mask = pl.Series(kept)
    return side_by_side(own_bytes(series.filter(mask)) for series in table)


def canonical(series: pl.Series) -> pl.Series:
    """Floats that are equal in a class get the same bits: one zero and one NaN."""
    return series.set(series == 0, 0.0).fill_nan(math.nan) if series.dtype.is_float() else series


def is_ordered(dtype: pl.DataType) -> bool:
    """Whether values of this type lie on a line: numbers, dates, times and durations."""
    return dtype.is_numeric() or dtype.is_temporal()


def ranks(series: pl.Series, null: int | None = None) -> tuple[NDArray[np.uint32], pl.Series]:
    """Each cell's position among the sorted distinct values, and those values.

    Null sorts last, or is left out of the values and gets the code `null`.
    """
    found = classes([series])
    values = series.gather(found.leaders)
    order = values.arg_sort(nulls_last=True).to_numpy()
    positions = np.empty(len(order), np.uint32)
    positions[order] = np.arange(len(order))
    if null is not None and values.has_nulls():
        positions[order[-1]], order = null, order[:-1]
    return positions[found.of_row], values.gather(order)
