"""From the text cells of a CSV or a sheet, header first, to a table."""

from collections.abc import Sequence

import polars as pl


def below_header(
    cells: pl.LazyFrame, names: Sequence[str], wanted: Sequence[int]
) -> pl.DataFrame | None:
    """The wanted columns without empty rows, or `None` if a cell lies beyond the last name."""
    columns = len(cells.collect_schema())
    # Parsing only some columns, Polars overlooks extra cells, and loses rows to stray quotes.
    everything = pl.QueryOptFlags(projection_pushdown=False)
    places = [*wanted, *range(len(names), columns)]
    table = _trimmed(cells.select(pl.nth(places)).collect(optimizations=everything))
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


def _trimmed(table: pl.DataFrame) -> pl.DataFrame:
    """Without spaces around cells, and with null for nothing. A tidy column is not copied."""
    untidy = table.select(pl.all().lt("!").any() | pl.all().str.ends_with(" ").any())
    names = [column.name for column in untidy if column.item()]
    return table.with_columns(pl.col(names).str.strip_chars(" ").replace("", None))
