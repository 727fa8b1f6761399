"""Nearest rows, by the sum over the columns of Gower's distances."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.codes import Factorized, factorize
from tirai.audit._attacks.column import Codes, EncodedColumn

NONE = 2**32 - 1
Rows = Mapping[str, Codes]


class Nearest(NamedTuple):
    """For each query. Where no row is within the limit, `ties` is 0."""

    distance: Codes
    # The rows at that distance, the answer that most of them give, and how many do.
    ties: NDArray[np.uint64]
    answer: Codes
    votes: NDArray[np.uint64]


def nearest(
    columns: Mapping[str, EncodedColumn],
    table: Rows,
    queries: Rows,
    *,
    answers: Codes | None = None,
    without: tuple[Codes, Codes] | None = None,
    limit: int = NONE - 1,
) -> Nearest:
    """Compares the columns of `queries`. By default a row answers with its own number.

    `without` is the owner of each row and, for each query, the owner whose rows it must not see.
    """
    names = list(queries)
    skips = without[1] if without else np.full(len(queries[names[0]]), NONE, np.uint32)
    owners = without and merge_others(without[0], skips)
    # Equal rows are searched as one.
    found = distinct([*(table[n] for n in names), *(x for x in (answers, owners) if x is not None)])
    rows = found.first_rows
    return Nearest(
        *_core.nearest(
            [(columns[name].axis, table[name][rows], queries[name]) for name in names],
            found.sizes,
            rows if answers is None else answers[rows],
            np.full(len(rows), NONE, np.uint32) if owners is None else owners[rows],
            skips,
            limit,
        )
    )


def distinct(codes: Sequence[Codes]) -> Factorized:
    return factorize(map(pl.Series, codes))


def merge_others(people: Codes, wanted: Codes) -> Codes:
    """Makes all other people one, so that their equal rows still merge."""
    return np.where(np.isin(people, wanted), people, np.uint32(NONE))


def take(table: Rows, rows: Codes, names: Sequence[str]) -> dict[str, Codes]:
    return {name: table[name][rows] for name in names}
