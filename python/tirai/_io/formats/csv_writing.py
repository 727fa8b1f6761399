"""Writes CSV and TSV, so that a spreadsheet runs no cell and takes no band for a date."""

from collections import Counter
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from tirai import _core
from tirai._base.arrays import np
from tirai._columns.codes import factorize, marking
from tirai._columns.frames import frame_from_series
from tirai._columns.text import is_text
from tirai._engine.narrow import categories
from tirai._engine.sizes import in_order
from tirai._engine.table import PartitionedTable
from tirai._io.formats.blocks import write_blocks

# Spreadsheets pass over blanks, and some read the full-width signs as the plain ones.
_FORMULA = r"^( *[\t\r]|[\s\x00-\x1f\ufeff\u200b]*[-=+@\uff0d\uff1d\uff0b\uff20])"
_GROUPED = r"[0-9]{1,3}([,.' \u00a0\u202f\u2019][0-9]{3})+|[0-9]{1,2}(,[0-9]{2})+,[0-9]{3}"
_AMOUNT = rf"(({_GROUPED}|[0-9]+)([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?"
# A signed number, or a sign alone.
_HARMLESS = rf"^ *[-+](\p{{Sc}}?{_AMOUNT}(\s?[%\p{{Sc}}])?|(?i:inf|infinity|nan))? *$"
# The first bytes with which `_FORMULA` can match, in UTF-8.
_OPENS_FORMULA = [*range(33), *b"=+-@", 0xC2, 0xE1, 0xE2, 0xE3, 0xEF]

_END = r"[0-9]+(?:\.[0-9]+)?(?:e\+?[0-9]+)?"
_BAND = rf"^({_END})-({_END}|inf)((?: or (?:NaN|null))*)$"
_MONTH = r"^[0-9]{4}-[0-9]{2}$"
# About this many cells are spelled at a time.
_CELLS = 2**20


class _Column(NamedTuple):
    """Cells or, with `codes`, the values that those stand for."""

    values: pl.Series
    codes: pl.Series | None = None

    def slice(self, start: int, rows: int) -> "_Column":
        if self.codes is None:
            return _Column(self.values.slice(start, rows))
        return _Column(self.values, self.codes.slice(start, rows))


def write(
    parts: PartitionedTable, path: Path, labels: Collection[str] = (), escape_formulas: bool = True
) -> dict[str, int]:
    """Gives the number of escaped cells, with the header's, of each column that has any.

    The columns `labels` hold tirai's own labels.
    """
    escaped: Counter[str] = Counter()

    def inert(cells: pl.Series, labelled: bool = False) -> _Column:
        if not is_text(cells.dtype):
            return _Column(cells)
        values, codes = _as_codes(cells, labelled)
        values = spell_bands(values) if labelled else values
        if escape_formulas and len(live := _formulas(values)):
            runs = marking(live.to_numpy(), len(values))
            escaped[cells.name] += len(live) if codes is None else int(pl.Series(runs)[codes].sum())
            values = values.clone().scatter(live, "'" + values.gather(live))
        return _Column(values.alias(cells.name), codes)

    separator = separator_of(path)
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            if number == 0:
                _write_rows(file, [inert(pl.Series(n, [n])) for n in part.columns], 1, separator)
            columns = [inert(cells, cells.name in labels) for cells in part]
            _write_rows(file, columns, part.height, separator)
    return dict(+escaped)


def _as_codes(cells: pl.Series, are_few: bool) -> _Column:
    """Text with each value once, where that is cheap, so that each is examined and quoted once."""
    if (values := categories(cells)) is not None:
        return _Column(values, cells.to_physical())
    if not (are_few or isinstance(cells.dtype, pl.Categorical)):
        return _Column(cells.cast(pl.String))
    found = factorize([cells])
    return _Column(cells.gather(found.first_rows).cast(pl.String), pl.Series(found.group_ids))


def _write_rows(file: BinaryIO, columns: list[_Column], height: int, separator: str) -> None:
    """Polars spells numbers and dates. Lines of nothing but text are joined sooner by the cores."""
    step = _CELLS // len(columns) + 1
    slices = ([each.slice(start, step) for each in columns] for start in range(0, height, step))
    if any(each.values.dtype != pl.String for each in columns):
        for some in slices:
            cells = (values if codes is None else values.gather(codes) for values, codes in some)
            frame_from_series(cells).write_csv(file, separator=separator, include_header=False)
        return
    quoted = partial(_core.CsvFields, separator=ord(separator))
    known = [None if codes is None else quoted(values) for values, codes in columns]

    def lines(some: list[_Column]) -> memoryview:
        pairs = zip(known, some, strict=True)
        return _core.csv_lines(
            [(of or quoted(values), codes) for of, (values, codes) in pairs]
        ).data

    write_blocks(file, in_order(partial(lines, some) for some in slices))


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
    rows = pl.Series(np.flatnonzero(marking(np.array(_OPENS_FORMULA), 256).take(first.to_numpy())))
    return rows.filter(_would_run(text.gather(rows)))


def separator_of(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","
