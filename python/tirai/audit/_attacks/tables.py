"""Checks the tables of an audit, and encodes the columns that they share."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing, require_column
from tirai._columns.codes import factorize
from tirai._columns.frames import require_flat
from tirai._io.frames import Frame, collect
from tirai.anonymity import Hierarchy
from tirai.audit._attacks.column import Codes, EncodedColumn, encode, stack
from tirai.audit._attacks.labels import as_before_csv

Names = str | Iterable[str]
_MOST_COLUMNS = 4096


class Tables:
    """The real table, its release and any control group, in memory."""

    def __init__(self, real: Frame, released: Frame, control: Frame | None) -> None:
        self.real, self.released = _collect("real", real), _collect("released", released)
        self._known = {"real": self.real}
        if control is not None:
            self._known["control"] = _collect("control", control)
        written = self.released.columns
        names = as_before_csv(pl.Series(written), [pl.Series(self.real.columns)])
        if names.is_unique().all():
            self.released = self.released.rename(dict(zip(written, names, strict=True)))

    def shared_names(self, columns: Names | None, hidden: list[str | None]) -> list[str]:
        """`columns`, by default the flat ones that the release has too, without the `hidden`."""
        flat = (s.name for s in self.real if not s.dtype.is_nested() and s.dtype != pl.Object)
        wanted = [name for name in flat if name in self.released]
        if columns is not None:
            wanted = check_names("columns", columns, self.real.columns)
        names = [name for name in wanted if name not in hidden]
        if not 0 < len(names) <= _MOST_COLUMNS:
            raise InvalidValue(
                f"The tables must share from 1 to {_MOST_COLUMNS:,} columns, not {len(names):,}. "
                f"The release has {listing(self.released.columns)}."
            )
        return names

    def encode(
        self, names: list[str], hierarchies: Mapping[str, Hierarchy | None], unit: int, strict: bool
    ) -> dict[str, EncodedColumn]:
        if not isinstance(hierarchies, Mapping) or not all(
            isinstance(each, Hierarchy | None) for each in hierarchies.values()
        ):
            raise InvalidType("hierarchies must be a dict from column names to a tirai.Hierarchy.")
        for name in hierarchies:
            require_column(name, self.released.columns)
        return {n: encode(*self._cells(n), hierarchies.get(n), unit, strict=strict) for n in names}

    def encode_key(self, key: str, unit: int) -> EncodedColumn:
        """A key is never a label: it is equal or not."""
        known, released = self._cells(key)
        if any(part.has_nulls() for part in known):
            raise InvalidValue(f"The key {key!r} has nulls. Fill them in, or drop those rows.")
        numbers = pl.Series(factorize([stack([*known, as_before_csv(released, known)])]).group_ids)
        return encode([numbers.head(-len(released))], numbers.tail(len(released)), None, unit)

    def number_people(self, person: str | None) -> Codes:
        """A number for the person of each real row, and then of each row of the control group."""
        if person is None:
            return np.arange(sum(map(len, self._known.values())), dtype=np.uint32)
        cells = stack(self._known_cells(person))
        if cells.has_nulls():
            raise InvalidValue(f"Column {person!r} has nulls. Fill them in, or drop those rows.")
        people, members = factorize([cells]).group_ids, self.real.height
        if (people[members:] <= people[:members].max()).any():
            raise InvalidValue(
                "Someone is in both the real table and the control group. Split by person, not by "
                "row."
            )
        return people

    def _cells(self, name: str) -> tuple[list[pl.Series], pl.Series]:
        return self._known_cells(name), _column("released", self.released, name)

    def _known_cells(self, name: str) -> list[pl.Series]:
        return [_column(role, table, name) for role, table in self._known.items()]


def check_names(role: str, names: Names, among: Collection[str]) -> list[str]:
    chosen = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    for name in chosen:
        if not isinstance(name, str):
            raise InvalidType(f"{role} takes column names, not {type(name).__name__}.")
        require_column(name, among)
    if not chosen:
        raise InvalidValue(f"{role} selects no column. Name at least one.")
    return list(dict.fromkeys(chosen))


def _collect(role: str, frame: Frame) -> pl.DataFrame:
    if (table := collect(frame)).is_empty():
        raise InvalidValue(f"The {role} table is empty. An attack needs at least one row.")
    return table


def _column(role: str, table: pl.DataFrame, name: str) -> pl.Series:
    try:
        require_column(name, table.columns)
    except InvalidValue as error:
        raise InvalidValue(f"In the {role} table: {error}") from None
    return require_flat(table.get_column(name))
