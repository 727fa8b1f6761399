"""Frames that hold no byte of any row or value that is not in them.

A frame carries more than it shows. A filter, a slice or a gather shares the buffers of its text, a
null only masks the value under it, and an Enum lists every level in its type. Pickles and Arrow
files keep all of that, and Parquet keeps the levels, and a nested column's hidden values.

A result that is returned passes through `sanitize`, and a file through the sink, which does the
same for each partition. `compact` and `only_rows` serve within a job, and leave the types alone.
"""

import io
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import polars as pl

from tirai._base.arrays import Mask
from tirai._base.errors import InvalidType
from tirai._columns.frames import frame_from_series, map_dtype

Cells = TypeVar("Cells", pl.DataFrame, pl.Series)
# For each column, and each Enum in its type, the levels that occur.
Levels = dict[str, list[set[str]]]


def sanitize(frame: pl.DataFrame, *, public_levels: bool = False) -> pl.DataFrame:
    """The same cells, in buffers that hold nothing else and that follow the order of the rows.

    An Enum keeps the levels that occur, in their order, or all of them if `public_levels`.
    """
    frame = compact(frame)
    return frame if public_levels else recode(frame, with_levels(frame.schema, enum_levels(frame)))


def compact(cells: Cells) -> Cells:
    """The same cells and types, in buffers that hold nothing else."""
    if isinstance(cells, pl.Series):
        return _compact_column(cells)
    return frame_from_series(map(_compact_column, cells)) if cells.width else cells


def only_rows(table: pl.DataFrame, kept: Mask | pl.Series) -> pl.DataFrame:
    """A filter that leaves nothing of the other rows in the buffers of text and binary columns."""
    mask = pl.Series(kept)
    return frame_from_series(_compact_text(series.filter(mask)) for series in table)


def compact_nested(frame: pl.DataFrame) -> pl.DataFrame:
    """Enough for Parquet, whose pages, dictionaries and statistics of a flat column are exact."""
    if all(map(is_flat, frame.dtypes)):
        return frame
    return frame_from_series(s if is_flat(s.dtype) else _compact_column(s) for s in frame)


def _compact_column(cells: pl.Series) -> pl.Series:
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        return _compact_column(cells.ext.storage()).ext.to(dtype)
    if dtype.is_nested():
        return _through_parquet(cells)
    if isinstance(dtype, pl.String | pl.Binary):
        return _compact_text(cells)
    # Polars exports only those values of a flat Categorical that its cells have.
    if not cells.has_nulls() or isinstance(dtype, pl.Null | pl.Object):
        return cells
    # Whatever lay under a null gives way to a value that is shown anyway.
    shown = cells.is_not_null()
    if (first := shown.arg_max()) is None or not shown[first]:
        return cells.clear(len(cells))
    return _null_unless(shown, cells.zip_with(shown, cells.slice(first, 1)))


def _compact_text(series: pl.Series) -> pl.Series:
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
    return _null_unless(shown, series.zip_with(shown, empty) + empty)


def _null_unless(shown: pl.Series, cells: pl.Series) -> pl.Series:
    return pl.select(pl.when(shown).then(cells.alias("cells"))).to_series().alias(cells.name)


def _through_parquet(cells: pl.Series) -> pl.Series:
    """Parquet's pages list only the values that show, so a trip through it leaves the rest."""
    file = io.BytesIO()
    try:
        cells.to_frame("cells").write_parquet(file, compression="uncompressed", statistics=False)
    except pl.exceptions.InvalidOperationError:
        # Parquet has no struct without fields. Python's values are slower, and lack nanoseconds.
        if (rebuilt := pl.Series(cells.name, cells.to_list(), cells.dtype)).equals(cells):
            return rebuilt
        raise InvalidType(f"{cells.name!r} holds a struct without fields. Drop that.") from None
    return pl.read_parquet(file.getvalue()).to_series().alias(cells.name)


def is_flat(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or isinstance(dtype, pl.BaseExtension))


def leaves(cells: pl.Series) -> Iterator[pl.Series]:
    """The cells of each flat type within the column's type, depth first."""
    if isinstance(cells.dtype, pl.Map):
        yield from leaves(cells.map.entries())
    elif isinstance(cells.dtype, pl.List | pl.Array):
        yield from leaves(cells.drop_nulls().explode(empty_as_null=False))
    elif isinstance(cells.dtype, pl.Struct):
        for field in cells.drop_nulls().struct.unnest():
            yield from leaves(field)
    else:
        yield cells


def _enums(cells: pl.Series) -> list[pl.Series]:
    return [each for each in leaves(cells) if isinstance(each.dtype, pl.Enum)]


def has_enum(dtype: pl.DataType) -> bool:
    return bool(_enums(pl.Series(dtype=dtype))) if dtype.is_nested() else dtype == pl.Enum


def enum_levels(frame: pl.DataFrame) -> Levels:
    return {
        cells.name: [set(each.unique().drop_nulls()) for each in _enums(cells)]
        for cells in frame
        if has_enum(cells.dtype)
    }


def with_levels(schema: Mapping[str, pl.DataType], levels: Levels) -> pl.Schema:
    """The schema in which each Enum has only its `levels`, in their order."""

    def trimmed(name: str) -> pl.DataType:
        found = iter(levels[name])
        return _with_enums(
            schema[name], lambda old: pl.Enum([*filter(next(found).__contains__, old.categories)])
        )

    return pl.Schema({**schema, **{name: trimmed(name) for name in levels}})


def _with_enums(dtype: pl.DataType, change: Callable[[pl.Enum], pl.DataType]) -> pl.DataType:
    """The type with each Enum changed, in the order of `_enums`."""
    return map_dtype(dtype, lambda each: change(each) if isinstance(each, pl.Enum) else each)


def recode(frame: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Casts the columns of `schema` to their types there, which differ only in Enums' levels."""
    frame = frame.clone()
    for at, cells in enumerate(frame.get_columns()):
        if (dtype := schema.get(cells.name, cells.dtype)) != cells.dtype:
            # Within an Array, Polars casts one Enum to another only by way of text.
            text = _with_enums(dtype, lambda _: pl.String()) if dtype.is_nested() else dtype
            frame.replace_column(at, cells.cast(text).cast(dtype))
    return frame
