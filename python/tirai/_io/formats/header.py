"""The header of a CSV or a sheet, and the table below it. No error quotes a line."""

from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from tirai._base.errors import InvalidValue
from tirai._base.validate import require_column
from tirai._base.wording import option, option_name

MOST_COLUMNS = 16_384

# The names of the columns to read, or `None` for all.
Chosen = Collection[str] | None

Line = tuple[int, Sequence[str]]
"""The number of a line, from 1, and its cells without the spaces around them."""


def width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def header_names(path: Path, lines: Sequence[Line]) -> list[str]:
    """The names in the first of `lines`. The others only serve to say where the header is."""
    if not lines:
        raise InvalidValue(f"{path} is empty, or {option_name('skip_lines')} skips all of it.")
    number, cells = lines[0]
    require_few_columns(path, width(cells))
    if not _is_full(cells, width(cells)):
        hint = f"Name the columns or, for a title, pass {option(skip_lines=...)}."
        raise InvalidValue(
            f"Most cells of line {number} of {path} are empty, so it is not a header. "
            + (title_hint(lines) or hint)
        )
    places: dict[str, int] = {}
    for at, cell in enumerate(cells[: width(cells)], 1):
        if (first := places.setdefault(cell or f"column_{at}", at)) != at:
            raise InvalidValue(
                f"Columns {first} and {at} have the same name in line {number} of {path}. "
                + (title_hint(lines) or "Rename one, or add a header.")
            )
    return list(places)


def title_hint(lines: Sequence[Line]) -> str:
    """The option that skips the lines which are narrower than the table, if it starts with any."""
    widths = sorted(width(cells) for _, cells in lines)
    usual = widths[len(widths) * 3 // 4]
    start = next((number for number, cells in lines if _is_full(cells, usual)), lines[0][0])
    if start == lines[0][0]:
        return ""
    return f"If the header is line {start}, pass {option(skip_lines=start - 1)}."


def _is_full(cells: Sequence[str], columns: int) -> bool:
    return width(cells) >= columns and sum(map(bool, cells)) >= columns / 2


def require_few_columns(path: Path, count: int) -> None:
    if count > MOST_COLUMNS:
        raise InvalidValue(
            f"{path} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. Export fewer."
        )


def chosen(path: Path, names: Sequence[str], columns: Chosen) -> list[int]:
    """The places of `columns` among `names`, in the file's order."""
    require_few_columns(path, len(names))
    for name in columns or ():
        require_column(name, names)
    return [at for at, name in enumerate(names) if columns is None or name in columns]


def pick(path: Path, table: pl.LazyFrame, columns: Chosen) -> pl.DataFrame:
    wanted = chosen(path, table.collect_schema().names(), columns)
    return (table if columns is None else table.select(pl.nth(wanted))).collect()


def below_header(
    cells: pl.LazyFrame, names: Sequence[str], wanted: Sequence[int]
) -> pl.DataFrame | None:
    """The wanted columns without empty rows, or `None` if a cell lies beyond the last name."""
    columns = len(cells.collect_schema())
    # Parsing only some columns, Polars overlooks extra cells, and loses rows to stray quotes.
    everything = pl.QueryOptFlags(projection_pushdown=False)
    places = [*wanted, *range(len(names), columns)]
    table = cells.select(pl.nth(places)).collect(optimizations=everything)
    # A column without spaces around cells, and with null for nothing, is not copied.
    untidy = table.select(pl.all().lt("!").any() | pl.all().str.ends_with(" ").any())
    trimmed = pl.col([column.name for column in untidy if column.item()]).str.strip_chars(" ")
    table = table.with_columns(trimmed.replace("", None))
    if any(column.count() for column in table.get_columns()[len(wanted) :]):
        return None
    filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not filled.all():
        if len(places) < columns:
            anything = pl.any_horizontal(pl.all().str.contains("[^ ]")).fill_null(False)
            filled = cells.select(anything).collect().to_series()
        table = table.filter(filled)
    table = table[1:, : len(wanted)]
    table.columns = [names[at] for at in wanted]
    return table
