"""Two arms that differ only in whether the people attacked took part, and the searches in them.

Rows are near by the sum over the columns of Gower's distances.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai import _core
from tirai._columns.codes import Factorized, factorize
from tirai.audit._attacks.encoding import Codes, EncodedColumn

NONE = 2**32 - 1
Rows = Mapping[str, Codes]
_SETS_TRIED, _ROWS_READ = 16, 20_000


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


@dataclass(frozen=True)
class Arm:
    columns: Mapping[str, EncodedColumn]
    # The real rows and then the control group's, the person of each, and the rows attacked.
    known: Rows
    people: Codes
    targets: Codes
    # What the attacker holds. A stand-in's rows have owners, and nobody is shown their own.
    table: Rows
    owners: Codes | None = None
    _found: dict[frozenset[str], Nearest] = field(default_factory=dict)

    def search(
        self, names: list[str], answers: Codes | None = None, limit: int = NONE - 1
    ) -> Nearest:
        return nearest(
            self.columns,
            self.table,
            take(self.known, self.targets, names),
            answers=answers,
            without=None if self.owners is None else (self.owners, self.people[self.targets]),
            limit=limit,
        )

    def nearest(self, names: list[str]) -> Nearest:
        """Several attacks need the same search."""
        if frozenset(names) not in self._found:
            self._found[frozenset(names)] = self.search(names)
        return self._found[frozenset(names)]


def make_arms(
    columns: Mapping[str, EncodedColumn], people: Codes, members: int, trials: int, seed: int
) -> tuple[Arm, Arm]:
    """The first `members` rows are real. If no others follow, the control is a stand-in."""
    random = np.random.default_rng(seed)

    def targets(start: int, end: int) -> Codes:
        """One row each of some people, so that the trials are independent."""
        order = (start + random.permutation(end - start)).astype(np.uint32)
        rows = order[distinct([people[order]]).first_rows]
        return random.choice(rows, min(trials, len(rows)), replace=False)

    known = {name: column.known for name, column in columns.items()}
    released = {name: column.released for name, column in columns.items()}
    inside = Arm(columns, known, people, targets(0, members), released)
    if members < len(people):
        return inside, Arm(columns, known, people, targets(members, len(people)), released)
    size = min(members, len(next(iter(released.values()))))
    rows = np.sort(random.choice(members, size, replace=False)).astype(np.uint32)
    stand_in = take(known, rows, list(known))
    # Where the release has labels, each real row takes those of the nearest released row.
    if names := [name for name, each in columns.items() if each.released.max() >= each.first_label]:
        found = distinct([stand_in[name] for name in names])
        fitting = nearest(columns, released, take(stand_in, found.first_rows, names)).answer
        stand_in |= take(released, fitting[found.group_ids], names)
    return inside, Arm(columns, known, people, inside.targets, stand_in, people[rows])


def distinguishing_sets(released: Rows, names: list[str], seed: int) -> list[list[str]]:
    """Of 1, 2, 4, ... and all columns, a set that tells many released rows apart.

    The choice reads only the release, as an attacker's would.
    """
    random = np.random.default_rng(seed)
    rows = len(released[names[0]])
    read = random.choice(rows, min(rows, _ROWS_READ), replace=False).astype(np.uint32)
    sample = take(released, read, names)
    sets = [names]
    for size in (2**power for power in range((len(names) - 1).bit_length())):
        drawn = (random.choice(names, size, replace=False).tolist() for _ in range(_SETS_TRIED))
        tried = ([name] for name in names) if size == 1 else drawn
        sets.append(max(tried, key=lambda some: len(distinct([sample[n] for n in some]).sizes)))
    return sets


def singled_out(arm: Arm, sets: list[list[str]]) -> NDArray[np.bool_]:
    """Both groups are counted in one population, so their sizes need not match."""
    people = arm.people[arm.targets]
    hits = np.zeros(len(people), bool)
    for names in sets:
        fitting = arm.search(names, limit=0)
        described = np.flatnonzero((fitting.ties > 0) & ~hits)
        if len(described):
            rows = fitting.answer[described]
            # A stand-in's row describes its own owner, who therefore does not count.
            fit = nearest(
                arm.columns,
                arm.known,
                take(arm.table, rows, names),
                answers=merge_others(arm.people, people[described]),
                without=None if arm.owners is None else (arm.people, arm.owners[rows]),
                limit=0,
            )
            hits[described] = (fit.answer == people[described]) & (fit.votes == fit.ties)
    return hits
