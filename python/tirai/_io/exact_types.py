"""Gives types to text on its way to Parquet or Arrow. The cells decide, so it is not for DP."""

from collections.abc import Collection, Mapping

import polars as pl

from tirai._columns.codes import by_value, repeats_much
from tirai._columns.frames import frame_from_series
from tirai._columns.text import parse
from tirai._engine.table import PartitionedTable

_TYPES = (pl.Int64(), pl.Float64(), pl.Boolean(), pl.Date(), pl.Datetime("us"), pl.Time())
# For each column that has a cell, the types that fit, the best first.
_Fitting = dict[str, list[pl.DataType]]


def with_exact_types(
    parts: PartitionedTable, schema: Mapping[str, pl.DataType], but: Collection[str] = ()
) -> tuple[PartitionedTable, pl.Schema]:
    """A column of text gets the type that writes every cell back as it is. The table is stored.

    So 02180, 1e3 and an integer of over 63 bits stay text, and so does 7 beside 7.5. So do the
    columns `but`.
    """
    names = [name for name, dtype in schema.items() if dtype == pl.String and name not in but]
    if not names:
        return parts, pl.Schema(schema)
    parts = parts.persist()
    fitting = parts.columns(names).fold(_fitting, _in_both)
    types = {name: found[0] for name, found in fitting.items() if found}

    def typed(cells: pl.Series) -> pl.Series:
        dtype = types.get(cells.name)
        return by_value(cells, lambda text: parse(text, dtype)) if dtype else cells

    return parts.map(lambda part: frame_from_series(map(typed, part))), pl.Schema(
        {**schema, **types}
    )


def _fitting(part: pl.DataFrame) -> _Fitting:
    def fitting(cells: pl.Series) -> list[pl.DataType]:
        # Amounts such as 1.50 keep their zeros as decimals.
        scale = len(cells[0].partition(".")[2])
        types = [*_TYPES, pl.Decimal(38, scale)] if 0 < scale < 38 else _TYPES
        return [each for each in types if _is_exact(cells[:9], each) and _is_exact(cells, each)]

    return {cells.name: fitting(cells.drop_nulls()) for cells in part if cells.count()}


def _is_exact(cells: pl.Series, dtype: pl.DataType) -> bool:
    text = (cells.unique() if repeats_much(cells) else cells).cast(pl.String)
    return parse(text, dtype).cast(pl.String).equals(text)


def _in_both(ours: _Fitting, theirs: _Fitting) -> _Fitting:
    both = {
        name: [each for each in ours[name] if each in theirs[name]]
        for name in ours.keys() & theirs.keys()
    }
    return ours | theirs | both
