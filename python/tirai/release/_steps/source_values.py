"""The e-mail addresses, phones, cards and national IDs of a source, to look for in its copy.

They are held as digests of eight bytes, which are alike for every case and punctuation.
"""

from collections.abc import Collection, Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.text import to_text
from tirai._engine.table import PartitionedTable

KINDS_SOUGHT = ("email", "phone", "card", "national_id")
# The lowest bits of a digest say what it is of.
_SHAPE, _EMAIL, _NUMBER = 3, 0, 1
# A part of a longer run of digits counts from so many on: when searching, and in the source's text.
_SOUGHT_PART, _WRITTEN_PART = 7, 9

Digests = NDArray[np.uint64]


class SourceValues:
    def __init__(
        self, columns: Iterable[PartitionedTable] = (), texts: Iterable[PartitionedTable] = ()
    ) -> None:
        """Reads all columns of both. `columns` hold identifiers, and `texts` may mention some."""
        found = each_once(each for parts in columns for each in parts.each(_of_columns))
        # Zeros stand for a missing number in the source, and for an overwritten one in the copy.
        zeros = _of_columns(pl.DataFrame({"zeros": ["0" * count for count in range(7, 20)]}))
        self._identifiers = np.delete(found, found.searchsorted(zeros[among(zeros, found)]))
        self._mentioned = each_once(each for parts in texts for each in parts.each(_of_texts))

    def __len__(self) -> int:
        return len(self._identifiers)

    def rows_in(self, cells: pl.Series, allow: Collection[str] = ()) -> NDArray[np.uint32]:
        """The rows that hold one of the identifiers, unless its kind is allowed."""
        rows, digests = _digests(cells, _SOUGHT_PART)
        found, is_email = among(digests, self._identifiers), digests & _SHAPE == _EMAIL
        if "email" in allow:
            found &= ~is_email
        if any(kind in allow for kind in KINDS_SOUGHT if kind != "email"):
            found &= is_email
        return np.unique(rows[found])

    def rows_like(self, fakes: pl.Series) -> NDArray[np.uint32]:
        """As `rows_in`, and the rows whose whole number the source's text mentions.

        A part does not count there: a large source's text can have every number of seven digits.
        """
        if not len(self._mentioned):
            return self.rows_in(fakes)
        rows, digests = _digests(fakes, None)
        return np.union1d(self.rows_in(fakes), rows[among(digests, self._mentioned)])


def has_sought_shape(cells: pl.Series) -> bool:
    """Whether a cell could hold an identifier of any source."""
    return len(_digests(cells, _SOUGHT_PART)[0]) > 0


def as_one_text(cells: pl.Series) -> pl.Series:
    """Each cell as text, with the elements of a list or the fields of a struct side by side."""
    if cells.dtype.is_nested():
        return cells.to_frame("cell").select(pl.struct("cell").struct.json_encode()).to_series()
    return to_text(cells)


def _digests(cells: pl.Series, parts: int | None) -> tuple[NDArray[np.uint32], Digests]:
    text = cells if cells.dtype == pl.Binary else as_one_text(cells).cast(pl.Binary)
    return _core.text_digests(text.to_frame("text"), parts)


def _of_columns(part: pl.DataFrame) -> Digests:
    return each_once(_digests(cells, None)[1] for cells in part)


def _of_texts(part: pl.DataFrame) -> Digests:
    found = (_digests(cells, _WRITTEN_PART)[1] for cells in part)
    return each_once(digests[digests & _SHAPE == _NUMBER] for digests in found)


def each_once(pieces: Iterable[Digests]) -> Digests:
    """Sorted, for `among`."""
    digests = np.concatenate([np.empty(0, np.uint64), *pieces])
    digests.sort()
    is_new = np.append(True, digests[1:] != digests[:-1])[: len(digests)]
    return digests if is_new.all() else digests[is_new]


def among(digests: Digests, known: Digests) -> NDArray[np.bool_]:
    """Whether each is one of the `known`, which are sorted."""
    found = np.zeros(len(digests), bool)
    if len(known):
        # In order, each search starts where the last one ended, and stays in the cache.
        order = digests.argsort()
        sought = digests[order]
        found[order] = known.take(known.searchsorted(sought), mode="clip") == sought
    return found
