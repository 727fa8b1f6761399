"""Applies the options `decimal`, `thousands` and `date_format` to the columns that need them."""

from collections.abc import Mapping

import polars as pl

from tirai._io.source import Source
from tirai.anonymity._hierarchy.automatic import holds_quantities
from tirai.anonymity._hierarchy.hierarchy import Hierarchy, reads_numbers_or_dates
from tirai.anonymity._risk.sensitive import ordered_columns, values_of


def normalize(
    table: Source,
    quasi: Mapping[str, Hierarchy | None],
    sensitive: list[str],
    declared: dict[str, bool],
) -> tuple[Source, dict[str, bool], list[str]]:
    """Rewrites the columns that are used as numbers or dates, if the options change a cell.

    Those are the ordered sensitive attributes, and the quasi-identifiers that get bands or parts of
    dates. Without a hierarchy, their names and values decide that. Gives the table, the orders that
    are now settled, and the names of the columns that were rewritten.
    """
    options = table.origin.options
    if not options.may_normalize(private=False):
        return table, declared, []
    undecided = [name for name in sensitive if name not in declared]
    ordered = ordered_columns(table.normalized(undecided), sensitive, declared)

    def is_changed(name: str) -> bool:
        hierarchy = quasi.get(name)
        if table.schema.get(name) != pl.String:
            return False
        if hierarchy is not None and not reads_numbers_or_dates(hierarchy):
            return False
        values = values_of(table, name)
        plain = options.normalized(pl.DataFrame({name: values}), [name]).to_series()
        is_used = name in ordered or hierarchy is not None or holds_quantities(plain)
        return is_used and not plain.equals(values)

    names = list(filter(is_changed, [*quasi, *ordered]))
    return table.normalized(names), declared | {n: n in ordered for n in sensitive}, names
