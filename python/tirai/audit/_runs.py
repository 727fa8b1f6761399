"""Runs of a mechanism as named numbers, such as `output[2]` or `max(output['age'])`.

A run's numbers depend on its own output alone, never on the rest of its batch. Otherwise an event
would mean one thing on one input and another on its neighbour.
"""

import dataclasses
import datetime as dt
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.wording import how_many

# Which runs have a number, or all of them, and its values there.
_Column = tuple[NDArray[Any] | slice, Floats]

_LABELS = (str, bytes, Enum, dt.date, dt.time, dt.timedelta, type(None))
# How many cells of a column are read one by one. The rest count in its summaries.
_LEADING_CELLS = 16


@dataclass(frozen=True)
class Runs:
    size: int
    columns: dict[str, _Column]

    def __getitem__(self, name: str) -> Floats:
        """That number in each run, or NaN where a run lacks it."""
        values = np.full(self.size, np.nan)
        if name in self.columns:
            rows, present = self.columns[name]
            values[rows] = present
        return values

    def having(self, name: str) -> int:
        return len(self.columns[name][1]) if name in self.columns else 0

    @property
    def width(self) -> float:
        """How many numbers a run has, on average."""
        return sum(map(self.having, self.columns)) / self.size


def one_by_one(outputs: Iterable[object]) -> Runs:
    rows, values, size = defaultdict(list), defaultdict(list), 0
    for size, output in enumerate(outputs, 1):
        for name, value in _numbers("output", output):
            rows[name].append(size - 1)
            values[name].append(value)
    return Runs(size, {n: (np.array(rows[n]), np.array(values[n], float)) for n in rows})


def all_at_once(outputs: object, size: int) -> Runs:
    """`outputs` has a row for each run."""
    if not isinstance(outputs, np.ndarray | pl.Series | pl.DataFrame | list) or (
        isinstance(outputs, np.ndarray) and outputs.ndim == 0
    ):
        raise InvalidType(
            "With vectorized=True, mechanism(input, n) must return an array, Series, DataFrame or "
            f"list with a row for each of n runs, not {type(outputs).__name__}."
        )
    if len(outputs) != size:
        wanted = how_many(size, "row")
        raise InvalidValue(f"mechanism(input, {size}) must return {wanted}, not {len(outputs)}.")
    if isinstance(outputs, list):
        return one_by_one(outputs)
    return Runs(size, dict(_columns("output", outputs)))


def _columns(name: str, batch: Any) -> Iterator[tuple[str, _Column]]:
    if isinstance(batch, pl.DataFrame):
        for series in batch:
            yield from _columns(f"{name}[{series.name!r}]", series)
    elif isinstance(batch, np.ndarray) and batch.ndim > 1:
        for at in range(batch.shape[1]):
            yield from _columns(f"{name}[{at}]", batch[:, at])
    elif isinstance(batch, np.ndarray) and batch.dtype.kind in "biuf":
        yield name, (slice(None), np.ma.filled(batch.astype(np.float64), np.nan))
    elif isinstance(batch, np.ndarray) and batch.dtype.kind in "US":
        yield from _columns(name, pl.Series(batch))
    elif isinstance(batch, np.ndarray) or batch.dtype.is_nested() or batch.dtype == pl.Object:
        cells = batch.tolist() if isinstance(batch, np.ndarray) else batch.to_list()
        for part, column in one_by_one(cells).columns.items():
            yield part.replace("output", name, 1), column
    else:
        labels = batch.alias("label").to_frame().with_row_index()
        if batch.dtype.is_numeric() or batch.dtype == pl.Boolean:
            yield name, (slice(None), batch.cast(pl.Float64).to_numpy())
            labels = labels.filter(pl.col("label").is_null())
        groups = labels.group_by("label", maintain_order=True).agg("index")
        for label, rows in zip(*groups, strict=True):
            yield _is(name, label), (rows.to_numpy(), np.ones(len(rows)))


def _numbers(name: str, output: Any) -> Iterator[tuple[str, float]]:
    if isinstance(output, float):
        yield name, output
    elif isinstance(output, int | Real | Decimal | np.bool_):
        yield name, _float(output)
    elif isinstance(output, _LABELS):
        yield _is(name, output), 1
    elif isinstance(output, np.ndarray | np.generic):
        yield from _numbers(name, output.tolist())
    elif isinstance(output, pl.Series):
        yield from _summaries(name, output)
    elif isinstance(output, pl.DataFrame):
        for series in output:
            yield from _summaries(f"{name}[{series.name!r}]", series)
    elif isinstance(output, Mapping):
        for key, value in output.items():
            yield from _numbers(f"{name}[{key!r}]", value)
    elif isinstance(output, Set):
        yield from _counts(name, dict.fromkeys(sorted(output, key=repr), 1).items())
    elif isinstance(output, Sequence):
        for at, value in enumerate(output):
            yield from _numbers(f"{name}[{at}]", value)
        yield from _counts(name, Counter(x for x in output if isinstance(x, _LABELS)).items())
    elif dataclasses.is_dataclass(output):
        for field in dataclasses.fields(output):
            yield from _numbers(f"{name}.{field.name}", getattr(output, field.name))
    else:
        raise InvalidType(
            f"The mechanism's output holds a {type(output).__name__}, which cannot be compared. "
            "Return numbers, strings, dates, arrays or Polars frames, or containers of those."
        )


def _summaries(name: str, series: pl.Series) -> Iterator[tuple[str, float]]:
    yield f"len({name})", len(series)
    for at, value in enumerate(series.head(_LEADING_CELLS).to_list()):
        yield from _numbers(f"{name}[{at}]", value)
    if series.dtype.is_numeric() or series.dtype.is_temporal():
        points = series.to_physical().cast(pl.Float64)
        for summary in ("min", "max", "mean"):
            yield from _numbers(f"{summary}({name})", getattr(points, summary)())
    if series.dtype.is_float():
        nans = int(series.is_nan().sum())
        yield from _counts(name, [(None, series.null_count()), (math.nan, nans)])
    elif not (series.dtype.is_nested() or series.dtype == pl.Object):
        yield from _counts(name, Counter(series.to_list()).items())


def _counts(name: str, counts: Iterable[tuple[object, float]]) -> Iterator[tuple[str, float]]:
    return ((f"count of {value!r} in {name}", count) for value, count in counts)


def _is(name: str, label: object) -> str:
    return f"({name} == {label!r})"


def _float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
