"""Two arms that differ only in whether the people attacked took part in the release."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tirai.audit._attacks.column import Codes, EncodedColumn
from tirai.audit._attacks.search import NONE, Nearest, Rows, distinct, nearest, take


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
    known = {name: column.known for name, column in columns.items()}
    released = {name: column.released for name, column in columns.items()}
    inside = Arm(columns, known, people, _targets(people[:members], trials, random), released)
    if members < len(people):
        others = _targets(people[members:], trials, random) + np.uint32(members)
        return inside, Arm(columns, known, people, others, released)
    size = min(members, len(next(iter(released.values()))))
    rows = np.sort(random.choice(members, size, replace=False)).astype(np.uint32)
    stand_in = _labelled_alike(columns, take(known, rows, list(known)), released)
    return inside, Arm(columns, known, people, inside.targets, stand_in, people[rows])


def _targets(people: Codes, trials: int, random: np.random.Generator) -> Codes:
    """One row each of some people, so that the trials are independent."""
    order = random.permutation(len(people)).astype(np.uint32)
    rows = order[distinct([people[order]]).first_rows]
    return random.choice(rows, min(trials, len(rows)), replace=False)


def _labelled_alike(columns: Mapping[str, EncodedColumn], table: Rows, released: Rows) -> Rows:
    """Where the release has labels, each real row takes those of the nearest released row."""
    names = [name for name, each in columns.items() if each.released.max() >= each.first_label]
    if not names:
        return table
    found = distinct([table[name] for name in names])
    fitting = nearest(columns, released, take(table, found.first_rows, names)).answer
    return {**table, **take(released, fitting[found.group_ids], names)}
