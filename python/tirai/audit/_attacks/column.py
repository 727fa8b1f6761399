"""Codes one column alike in the real tables and in the release, and lays its codes on a line."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.codes import factorize, ranks
from tirai._columns.frames import is_ordered
from tirai._columns.text import infer_dtype, is_text, parse, to_text
from tirai.anonymity import OTHER, Hierarchy, Lookup, levels_of
from tirai.audit._attacks.labels import as_before_csv, covered, read_value

Codes = NDArray[np.uint32]


@dataclass(frozen=True)
class EncodedColumn:
    axis: _core.Axis
    ordered: bool
    # The real rows and then the control group's.
    known: Codes
    released: Codes
    # Lower codes are values, in their order. The others are labels.
    first_label: int
    # Of the released cells that are not null, the share that is no value and no known label.
    unread: float


def encode(
    known: list[pl.Series],
    released: pl.Series,
    hierarchy: Hierarchy | None,
    unit: int,
    *,
    strict: bool = True,
) -> EncodedColumn:
    """Two categories are `unit` apart, as are the least and the greatest number or date.

    If `strict`, real numbers and dates in another spelling are refused, unless a `hierarchy` says
    that they are codes.
    """
    of_known, values = _distinct(stack(known))
    of_released, cells = _distinct(released)
    named = [pl.Series(each.labels.values(), dtype=pl.String) for each in _lookups(hierarchy)]
    cells = as_before_csv(cells, [values, *named])
    values, cells = _comparable(values.alias(released.name), cells, strict and hierarchy is None)
    plain = (
        cells if cells.dtype == values.dtype != pl.String else read_value(to_text(cells), values)
    )
    level = _level(hierarchy, values, cells, plain)
    if level is not None:
        plain = plain.clear(len(plain))
    is_label = (plain.is_null() & cells.is_not_null()).to_numpy()

    places, line = ranks(pl.concat([values, plain, values.clear(1)]))
    codes, labels = places[len(values) : -1], to_text(cells.filter(is_label))
    runs = covered(labels, line, _labelled(level, line) if level else None)
    unread = ~np.isin(np.arange(len(labels)), runs["number"].to_numpy())
    # What is left of the values goes to one last code, which all unread labels share.
    left = np.ones(len(line) - 1, bool)
    left[codes[codes < len(left)]] = False
    others = pl.DataFrame({"first": np.flatnonzero(left)}).select(
        number=pl.lit(len(labels), pl.UInt32), first="first", last="first"
    )
    codes[is_label] = len(line) + np.where(unread, len(labels), np.arange(len(labels)))
    strange = np.zeros(len(cells), bool)
    strange[is_label] = unread & (labels != OTHER).to_numpy()
    runs = pl.concat([runs, others] if unread.any() else [runs])
    return EncodedColumn(
        _axis(line, runs, len(labels) + 1, unit),
        is_ordered(line.dtype),
        places[of_known],
        codes[of_released],
        len(line),
        float(strange[of_released].sum()) / max(released.count(), 1),
    )


def stack(parts: list[pl.Series]) -> pl.Series:
    """One Series after the other, as text unless they have one type or all hold numbers."""
    typed = [part for part in parts if part.dtype != pl.Null] or parts
    if all(part.dtype == typed[0].dtype for part in typed):
        return pl.concat([part.cast(typed[0].dtype) for part in parts])
    return infer_dtype(pl.concat([to_text(part) for part in parts]), strict=False)


def _distinct(series: pl.Series) -> tuple[Codes, pl.Series]:
    found = factorize([series])
    return found.group_ids, series.gather(found.first_rows).alias("")


def _comparable(values: pl.Series, cells: pl.Series, strict: bool) -> tuple[pl.Series, pl.Series]:
    """Gives the real values the type that they spell, as one table may have come from a CSV."""
    if is_text(values.dtype) or values.dtype == pl.Null:
        typed = infer_dtype(values.cast(pl.String), strict=strict and values.dtype != pl.Enum)
        values = values if typed.dtype == pl.String and values.dtype == pl.Enum else typed
    if (starred := _as_prefixes(values, cells)) is not None:
        return values, starred
    if cells.dtype == values.dtype:
        return values, cells
    text = to_text(cells)
    floats = parse(text, pl.Float64())
    whole = values.dtype.is_integer() and parse(text, values.dtype).count() == floats.count()
    if (values.dtype.is_numeric() and not whole) or (
        values.dtype == pl.String and cells.dtype.is_numeric()
    ):
        numbers = parse(to_text(values), pl.Float64())
        values = numbers if numbers.count() == values.count() else values
    return values, text


def _as_prefixes(values: pl.Series, cells: pl.Series) -> pl.Series | None:
    """Adds the stars to codes of one width that were all cut short, as three-digit ZIPs are."""
    if not all(is_text(each.dtype) or each.dtype.is_integer() for each in (values, cells)):
        return None
    kept, widths = (to_text(each).drop_nulls().str.len_chars().unique() for each in (cells, values))
    if not (len(widths) == len(kept) == 1 and 0 < kept[0] < widths[0]):
        return None
    text, starts = to_text(cells), to_text(values).str.head(kept[0])
    # A rare area may have been given a code that no real one starts with, such as 000.
    known = text.drop_nulls().is_in(starts.implode())
    return text.str.pad_end(widths[0], "*") if 2 * known.sum() > len(known) else None


def _level(
    hierarchy: Hierarchy | None, values: pl.Series, cells: pl.Series, plain: pl.Series
) -> Lookup | None:
    """The look-up level that the cells were most likely labelled at. Other labels read as text."""
    if hierarchy is None or not is_text(cells.dtype):
        return None
    held = set(cells.drop_nulls())

    def fit(level: Lookup) -> tuple[int, int]:
        labels = set(level.labels.values())
        return len(held & labels), -len(labels)

    best = max(_lookups(hierarchy), key=fit, default=None)
    return best if best and fit(best)[0] >= max(plain.count(), 1) else None


def _lookups(hierarchy: Hierarchy | None) -> list[Lookup]:
    levels = () if hierarchy is None else levels_of(hierarchy)
    return [level for level in levels if isinstance(level, Lookup)]


def _labelled(level: Lookup, line: pl.Series) -> pl.Series:
    """The control group may hold values that the hierarchy lacks. Those get no label of its."""
    missing = dict.fromkeys(set(to_text(line).drop_nulls()) - set(level.labels), OTHER)
    return Lookup(level.labels | missing).label(line)


def _axis(line: pl.Series, runs: pl.DataFrame, labels: int, unit: int) -> _core.Axis:
    """A label that covers nothing lies on a point of its own, past null."""
    nowhere = len(line)
    if is_ordered(line.dtype):
        points, step, reach = _points(line, unit), 1, unit
    else:
        points, step, reach = np.arange(nowhere + 1, dtype=np.int32), unit, 1
    number, first, last = pl.col("number"), pl.col("first"), pl.col("last")
    numbers = pl.select(number=pl.int_range(labels, dtype=pl.UInt32))
    runs = numbers.join(runs.drop_nulls().unique(), "number", "left").fill_null(nowhere)
    starts_anew = ((number != number.shift()) | (first > last.shift() + 1)).fill_null(True)
    spans = (
        runs.sort("number", "first")
        .group_by(starts_anew.cum_sum().alias("span"), maintain_order=True)
        .agg(number.first(), first.min(), last.max())
    )
    starts = nowhere + np.searchsorted(spans["number"].to_numpy(), np.arange(labels + 1))
    lows, highs = (
        np.concatenate([points[:nowhere], points[spans[end].to_numpy()]])
        for end in ("first", "last")
    )
    all_starts = np.concatenate([np.arange(nowhere), starts]).astype(np.uint32)
    return _core.Axis(all_starts, lows, highs, step, reach)


def _points(line: pl.Series, unit: int) -> NDArray[np.int32]:
    """Distinct values lie at least 1 apart. Null, NaN and infinities are `unit` from all others."""
    # Halves, so that no difference overflows.
    numbers = np.append(line.to_physical().cast(pl.Float64).to_numpy(), np.nan) / 2
    finite = np.isfinite(numbers)
    spots, gaps = numbers[finite], np.full(len(numbers), unit)
    if len(spots) > 1:
        shares = (spots - spots[0]) / (spots[-1] - spots[0] or 1)
        gaps[np.flatnonzero(finite)[1:]] = np.maximum(np.diff(np.rint(shares * unit)), 1)
    return np.cumsum(gaps).astype(np.int32)
