"""The checks of the gate that a differentially private product would fail whatever its noise."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from tirai._columns.text import is_text
from tirai._io.opening import as_source
from tirai.identity import KINDS, find_in_parts
from tirai.identity._in_text import _KINDS as IN_TEXT
from tirai.release._policy import Table


class Foreseen(NamedTuple):
    """What is public of a product: its number of `rows`, if known, and the `values` of columns."""

    rows: int | None
    values: list[pl.Series]


def sure_failures(table: Table, product: Foreseen) -> Iterator[str]:
    if product.rows is not None and product.rows < (least := table.gate.min_rows or 0):
        yield f"It would have {product.rows:,} rows, and gate.min_rows is {least:,}. Lower that."
    kinds = [kind for kind in IN_TEXT if kind != "date"]
    for values in (each for each in product.values if is_text(each.dtype)):
        for name, kind, _ in find_in_parts(as_source(values.to_frame()), [values.name], kinds):
            if kind not in table.columns[name].allow:
                yield (
                    f"The categories of {name!r} hold {KINDS[kind].noun}. Remove those or, if that "
                    f'is harmless, give it allow = ["{kind}"].'
                )
