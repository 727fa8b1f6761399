"""Writes plainly the numbers and dates of the columns that are used as such."""

from collections.abc import Mapping

import polars as pl

from tirai._io.settling import settle_dates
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
    """Rewrites the columns that are used as numbers or dates, if that changes a cell.

    Those are the ordered sensitive attributes, and the quasi-identifiers that get bands or parts of
    dates. Without a hierarchy, their names and values decide that. Gives the table, the orders that
    are now settled, and the names of the columns that were rewritten.
    """
    options, done = table.origin.options, table.origin.normalized
    ordinal = [name for name in sensitive if declared.get(name, True)]
    table = settle_dates(table, [*used_as_values(quasi), *ordinal])
    dated = [name for name in table.schema if name in table.origin.normalized - done]
    if not options.may_normalize(private=False):
        return table, declared, dated
    undecided = [name for name in sensitive if name not in declared]
    ordered = ordered_columns(table.normalized(undecided), sensitive, declared)

    def is_changed(name: str) -> bool:
        hierarchy = quasi.get(name)
        if table.schema.get(name) != pl.String or name in dated:
            return False
        values = values_of(table, name)
        plain = options.normalized(pl.DataFrame({name: values}), [name]).to_series()
        is_used = name in ordered or hierarchy is not None or holds_quantities(plain)
        return is_used and not plain.equals(values)

    names = list(filter(is_changed, [*used_as_values(quasi), *ordered]))
    return table.normalized(names), declared | {n: n in ordered for n in sensitive}, dated + names


def used_as_values(quasi: Mapping[str, Hierarchy | None]) -> list[str]:
    """Those whose hierarchy, if they have one, takes them for numbers or dates."""
    return [name for name, own in quasi.items() if own is None or reads_numbers_or_dates(own)]
