"""Writes CSV and TSV, so that a spreadsheet runs no cell and takes no band for a date."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl

from tirai._columns.codes import factorize
from tirai._columns.frames import frame_from_series
from tirai._columns.text import is_text
from tirai._engine.table import PartitionedTable

# Spreadsheets pass over blanks, and some read the full-width signs as the plain ones.
_FORMULA = r"^( *[\t\r]|[\s\x00-\x1f\ufeff\u200b]*[-=+@\uff0d\uff1d\uff0b\uff20])"
_GROUPED = r"[0-9]{1,3}([,.' \u00a0\u202f\u2019][0-9]{3})+|[0-9]{1,2}(,[0-9]{2})+,[0-9]{3}"
_AMOUNT = rf"(({_GROUPED}|[0-9]+)([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?"
# A signed number, or a sign alone.
_HARMLESS = rf"^ *[-+](\p{{Sc}}?{_AMOUNT}(\s?[%\p{{Sc}}])?|(?i:inf|infinity|nan))? *$"
# The first bytes with which `_FORMULA` can match, in UTF-8.
_OPENS_FORMULA = np.isin(np.arange(256), [*range(33), *b"=+-@", 0xC2, 0xE1, 0xE2, 0xE3, 0xEF])

_END = r"[0-9]+(?:\.[0-9]+)?(?:e\+?[0-9]+)?"
_BAND = rf"^({_END})-({_END}|inf)((?: or (?:NaN|null))*)$"
_MONTH = r"^[0-9]{4}-[0-9]{2}$"


def write(
    parts: PartitionedTable, path: Path, labels: Collection[str] = (), escape_formulas: bool = True
) -> dict[str, int]:
    """Gives the number of escaped cells, with the header's, of each column that has any.

    The columns `labels` hold tirai's own labels.
    """
    escaped: Counter[str] = Counter()

    def inert(cells: pl.Series, labelled: bool = False) -> pl.Series:
        if not is_text(cells.dtype):
            return cells
        cells = cells.cast(pl.String)
        if labelled:
            found = factorize([cells])
            distinct = cells.gather(found.first_rows)
            if not (spelled := spell_bands(distinct)).equals(distinct):
                cells = spelled.gather(found.group_ids)
            if not len(_formulas(spelled)):
                return cells
        if escape_formulas and len(live := _formulas(cells)):
            escaped[cells.name] += len(live)
            cells = cells.clone().scatter(live, "'" + cells.gather(live))
        return cells

    separator = separator_of(path)
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            if number == 0:
                header = (inert(pl.Series(name, [name])) for name in part.columns)
                frame_from_series(header).write_csv(file, separator=separator, include_header=False)
            rows = frame_from_series(inert(cells, cells.name in labels) for cells in part)
            rows.write_csv(file, separator=separator, include_header=False)
    return dict(escaped)


def spell_bands(labels: pl.Series) -> pl.Series:
    """Writes `8-15` as `8 to 15`. A month such as `2024-12`, and any other label, stays."""
    low, high = (labels.str.extract(_BAND, at).cast(pl.Float64) for at in (1, 2))
    is_band = (low <= high).fill_null(False) & ~labels.str.contains(_MONTH).fill_null(False)
    return labels.str.replace(_BAND, "${1} to ${2}${3}").zip_with(is_band, labels)


def unescaped(text: pl.Series) -> pl.Series:
    """The text of a written CSV without the apostrophes that `write` may have given it."""
    bare = text.str.strip_prefix("'")
    return bare.zip_with(_would_run(bare).fill_null(False), text)


def _would_run(text: pl.Series) -> pl.Series:
    return text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)


def _formulas(text: pl.Series) -> pl.Series:
    """The rows whose text a spreadsheet would run. Most are ruled out by their first byte."""
    first = text.cast(pl.Binary).bin.get(0, null_on_oob=True).fill_null(ord("a"))
    rows = pl.Series(np.flatnonzero(_OPENS_FORMULA.take(first.to_numpy())))
    return rows.filter(_would_run(text.gather(rows)))


def separator_of(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","
