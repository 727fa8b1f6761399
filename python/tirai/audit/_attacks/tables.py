"""Checks the tables of an audit, and codes the columns that they share."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing, require_column
from tirai._columns.codes import factorize
from tirai._columns.frames import require_flat
from tirai._io.frames import Frame, collect
from tirai.anonymity import Hierarchy
from tirai.audit._attacks.column import Column, Numbers, encode, stack
from tirai.audit._attacks.csv_cells import as_before_csv

Names = str | Iterable[str]
Tables = dict[str, pl.DataFrame]
_MOST_COLUMNS = 4096


def collected(real: Frame, released: Frame, control: Frame | None) -> Tables:
    frames = {"real": real, "released": released} | (
        {} if control is None else {"control": control}
    )
    tables = {role: collect(frame) for role, frame in frames.items()}
    for role, table in tables.items():
        if table.is_empty():
            raise InvalidValue(f"The {role} table is empty. An attack needs at least one row.")
    written = tables["released"]
    names = as_before_csv(pl.Series(written.columns), [pl.Series(tables["real"].columns)])
    if names.is_unique().all():
        tables["released"] = written.rename(dict(zip(written.columns, names, strict=True)))
    return tables


def listed(role: str, names: Names, among: Iterable[str]) -> list[str]:
    chosen = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    for name in chosen:
        if not isinstance(name, str):
            raise InvalidType(f"{role} takes column names, not {type(name).__name__}.")
        require_column(name, list(among))
    if not chosen:
        raise InvalidValue(f"{role} selects no column. Name at least one.")
    return list(dict.fromkeys(chosen))


def shared_names(tables: Tables, columns: Names | None, hidden: list[str | None]) -> list[str]:
    real, released = tables["real"], tables["released"]
    flat = (n for n, dtype in real.schema.items() if not dtype.is_nested() and dtype != pl.Object)
    wanted = (
        [name for name in flat if name in released]
        if columns is None
        else listed("columns", columns, real.columns)
    )
    names = [name for name in wanted if name not in hidden]
    if not 0 < len(names) <= _MOST_COLUMNS:
        raise InvalidValue(
            f"The tables must share from 1 to {_MOST_COLUMNS:,} columns, not {len(names):,}. "
            f"The release has {listing(released.columns)}."
        )
    return names


def unit_of(width: int) -> int:
    """The distance of two categories, such that any sum over `width` columns fits 32 bits."""
    return min(2**24, (2**32 - 2) // width)


def coded(
    tables: Tables,
    names: list[str],
    hierarchies: Mapping[str, Hierarchy | None],
    unit: int,
    strict: bool,
) -> dict[str, Column]:
    if not isinstance(hierarchies, Mapping) or not all(
        isinstance(each, Hierarchy | None) for each in hierarchies.values()
    ):
        raise InvalidType("hierarchies must be a dict from column names to a tirai.Hierarchy.")
    for name in hierarchies:
        require_column(name, tables["released"].columns)
    return {
        name: encode(
            _known(tables, name),
            _cells(tables, "released", name),
            hierarchies.get(name),
            unit,
            strict=strict,
        )
        for name in names
    }


def coded_key(tables: Tables, key: str, unit: int) -> Column:
    """A key is never a label: it is equal or not."""
    known, released = _known(tables, key), _cells(tables, "released", key)
    if any(part.has_nulls() for part in known):
        raise InvalidValue(f"The key {key!r} has nulls. Fill them in, or drop those rows.")
    numbers = pl.Series(factorize([stack([*known, as_before_csv(released, known)])]).group_ids)
    return encode([numbers.head(-len(released))], numbers.tail(len(released)), None, unit)


def people_of(tables: Tables, person: str | None) -> Numbers:
    """A number for the person of each real row, and then of each row of the control group."""
    if person is None:
        return np.arange(sum(len(t) for r, t in tables.items() if r != "released"), dtype=np.uint32)
    cells = stack(_known(tables, person))
    if cells.has_nulls():
        raise InvalidValue(f"Column {person!r} has nulls. Fill them in, or drop those rows.")
    people, members = factorize([cells]).group_ids, tables["real"].height
    if (people[members:] <= people[:members].max()).any():
        raise InvalidValue(
            "Someone is in both the real table and the control group. Split by person, not by row."
        )
    return people


def _known(tables: Tables, name: str) -> list[pl.Series]:
    return [_cells(tables, role, name) for role in tables if role != "released"]


def _cells(tables: Tables, role: str, name: str) -> pl.Series:
    try:
        require_column(name, tables[role].columns)
    except InvalidValue as error:
        raise InvalidValue(f"In the {role} table: {error}") from None
    return require_flat(tables[role].get_column(name))
