"""Undoes what tirai does to text in a CSV for the sake of spreadsheets."""

import polars as pl

from tirai._columns.text import is_text, to_text
from tirai._io.formats.csv_writing import spell_bands, unescaped


def as_before_csv(cells: pl.Series, known: list[pl.Series]) -> pl.Series:
    """Released cells without their escapes, and with `8 to 15` as `8-15` where that is `known`.

    A cell that is one of the `known` values or labels as it stands is left alone.
    """
    if not is_text(cells.dtype):
        return cells
    text = cells.cast(pl.String)
    if not (text.str.starts_with("'") | text.str.contains(" to ", literal=True)).any():
        return cells
    own = pl.concat([to_text(part) for part in known]).drop_nulls()
    bands = own.filter(own.str.contains(r"^[0-9][^-]*-")).unique()
    plain = unescaped(text).replace(spell_bands(bands), bands)
    return text.zip_with(text.is_in(own.implode()).fill_null(False), plain)
