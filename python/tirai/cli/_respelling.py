"""Which columns --decimal, --thousands and --date-format rewrite: those used as such."""

from collections.abc import Mapping, Sequence

import polars as pl

from tirai._io.source import Source
from tirai.anonymity import Hierarchy, holds_quantities, reads_numbers_or_dates, values_of
from tirai.cli._tables import Reader


def to_respell(
    reader: Reader, table: Source, quasi: Mapping[str, Hierarchy | None], ordered: Sequence[str]
) -> list[str]:
    """The columns that are used as numbers or dates, and in which the options change a cell.

    Those are the sensitive ones that are `ordered`, and the quasi-identifiers that get bands or
    parts of dates. Without a hierarchy, their names and values decide that.
    """

    def is_changed(name: str) -> bool:
        hierarchy = quasi.get(name)
        if table.schema.get(name) != pl.String or reader.respelled(table, [name]) is table:
            return False
        if hierarchy is not None and not reads_numbers_or_dates(hierarchy):
            return False
        values = values_of(table, name)
        plain = reader.respelled(pl.DataFrame({name: values}), [name]).to_series()
        is_used = name in ordered or hierarchy is not None or holds_quantities(plain)
        return is_used and not plain.equals(values)

    return list(filter(is_changed, [*quasi, *ordered]))
