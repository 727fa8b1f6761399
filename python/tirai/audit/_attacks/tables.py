"""Checks the tables of an audit, and encodes the columns that they share."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
import polars as pl

from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.validate import listing, require_column
from tirai._columns.codes import factorize
from tirai._columns.frames import require_flat
from tirai._columns.text import is_text, to_text
from tirai._io.frames import Frame
from tirai._io.opening import open_table
from tirai._io.options import Options
from tirai.anonymity import Hierarchy
from tirai.audit._attacks.column import Codes, EncodedColumn, encode, stack
from tirai.audit._attacks.labels import as_before_csv

Names = str | Iterable[str]
_MOST_COLUMNS = 4096


class Tables:
    """The real table, its release and any control group, in memory.

    `names` are the columns to compare: those `wanted`, by default the flat ones that the release
    has too, without the `hidden`. Their numbers and dates are read by each file's own options.
    """

    def __init__(
        self,
        real: Frame,
        released: Frame,
        control: Frame | None,
        wanted: Names | None,
        hidden: list[str | None],
    ) -> None:
        (written, options), (shown, own) = _read("real", real), _read("released", released)
        headings = as_before_csv(pl.Series(shown.columns), [pl.Series(written.columns)])
        if headings.is_unique().all():
            shown = shown.rename(dict(zip(shown.columns, headings, strict=True)))
        self.names = _compared(written, shown, wanted, hidden)
        self.real = options.normalized(written, self.names)
        self.released = own.normalized(shown, self.names)
        if options != own and options.may_normalize(private=False):
            shared = (name for name in self.names if name in shown)
            kept = [n for n in shared if _kept_spelling(self.released[n], written[n], self.real[n])]
            self.released = options.normalized(self.released, kept)
        self._known = {"real": self.real}
        if control is not None:
            others, theirs = _read("control", control)
            self._known["control"] = theirs.normalized(others, self.names)

    def encode(
        self, hierarchies: Mapping[str, Hierarchy | None], unit: int, strict: bool
    ) -> dict[str, EncodedColumn]:
        if not isinstance(hierarchies, Mapping) or not all(
            isinstance(each, Hierarchy | None) for each in hierarchies.values()
        ):
            raise InvalidType("hierarchies must be a dict from column names to a tirai.Hierarchy.")
        for name in hierarchies:
            require_column(name, self.released.columns)
        return {
            n: encode(*self._cells(n), hierarchies.get(n), unit, strict=strict) for n in self.names
        }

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


def _read(role: str, frame: Frame) -> tuple[pl.DataFrame, Options]:
    source = open_table(frame)
    if (table := source.collect()).is_empty():
        raise InvalidValue(f"The {role} table is empty. An attack needs at least one row.")
    return table, source.origin.options


def _compared(
    real: pl.DataFrame, released: pl.DataFrame, wanted: Names | None, hidden: list[str | None]
) -> list[str]:
    flat = (
        cells.name for cells in real if not cells.dtype.is_nested() and cells.dtype != pl.Object
    )
    shared = [name for name in flat if name in released]
    chosen = shared if wanted is None else check_names("columns", wanted, real.columns)
    names = [name for name in chosen if name not in hidden]
    if not 0 < len(names) <= _MOST_COLUMNS:
        raise InvalidValue(
            f"The tables must share from 1 to {_MOST_COLUMNS:,} columns, not {len(names):,}. "
            f"The release has {listing(released.columns)}."
        )
    return names


def _kept_spelling(released: pl.Series, written: pl.Series, plain: pl.Series) -> bool:
    """Whether a released column is spelled as the real one is `written`, and not `plain`."""
    if not (is_text(released.dtype) and is_text(written.dtype)) or written.equals(plain):
        return False
    cells = to_text(released)
    as_written, as_plain = (cells.is_in(to_text(each).implode()).sum() for each in (written, plain))
    return as_written > as_plain


def _column(role: str, table: pl.DataFrame, name: str) -> pl.Series:
    try:
        require_column(name, table.columns)
    except InvalidValue as error:
        raise InvalidValue(f"In the {role} table: {error}") from None
    return require_flat(table.get_column(name))
