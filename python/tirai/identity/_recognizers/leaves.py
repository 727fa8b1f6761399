"""The flat columns inside a nested one."""

from collections.abc import Iterator

import polars as pl


def leaves(cells: pl.Series, rows: pl.Series) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Each flat part of `cells`, named for its field, and which of `rows` its values are in."""
    if isinstance(cells.dtype, pl.Struct):
        for field in cells.alias("").struct.unnest():
            yield from leaves(field, rows)
    elif isinstance(cells.dtype, pl.List | pl.Array):
        items = pl.DataFrame({"cell": cells, "row": rows}).explode("cell")
        yield from leaves(items["cell"].alias(cells.name), items["row"])
    else:
        yield cells, rows
