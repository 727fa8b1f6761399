"""The marginals of one target: its features at several resolutions, and the cells of each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats, Integers
from tirai.synth._column import Codes
from tirai.synth._linked.estimation import Measured
from tirai.synth._linked.features import Feature, Features, groupings
from tirai.synth._linked.regression import MEMORIES, Target, memory_name

# A feature and the number of one of its groupings or, for a target's distance from one of its
# memories, the complement of that memory's number.
View = tuple[str, int]
# Some features, and last the target or a distance of it.
Candidate = tuple[View, ...]

MOST_CELLS = 4000
# The least distance in each class of steps from one code to another.
_STEPS = np.array([1, 2, 3, 5, 9])


@dataclass
class Forms:
    """The groupings of each feature, which are found from the first synthetic rows."""

    groups: dict[str, list[Codes]] = field(default_factory=dict)
    ordered: dict[str, int] = field(default_factory=dict)

    def learn(self, name: str, feature: Feature) -> bool:
        """Says whether the feature varies."""
        if name not in self.groups:
            counts = np.bincount(feature.codes, minlength=feature.size)
            self.ordered[name] = feature.ordered
            self.groups[name] = groupings(counts.astype(float), feature.ordered)
        return bool(self.groups[name])


class Views:
    """All that it holds is public. `counts` are the target's noisy ones."""

    def __init__(self, target: Target, counts: Floats, forms: Forms) -> None:
        self.target, self._forms, self._sizes = target, forms, dict[View, int]()
        self.memories = [memory_name(memory, target.name) for memory in MEMORIES]
        # The last code is for none, which no counted row has.
        self.own = [np.append(each, each[:1]) for each in groupings(counts, target.ordered)]

    def count(
        self, candidates: Sequence[Candidate], features: Features, weights: NDArray[np.uint32]
    ) -> Integers:
        """The cells of all `candidates`, one after another."""

        def codes(view: View) -> Codes:
            own = features[view[0]].codes
            if view[1] < 0:
                return self.distances[features[self.memories[~view[1]]].codes, own]
            return self.groups(view).take(own)

        views = list(dict.fromkeys(view for each in candidates for view in each))
        places = {view: at for at, view in enumerate(views)}
        marginals = [[places[view] for view in candidate] for candidate in candidates]
        columns = [(codes(view), self.size(view)) for view in views]
        return _core.weighted_counts(columns, weights, marginals).astype(np.int64)

    def _ordered(self, view: View) -> int:
        return self.target.ordered if view[0] == self.target.name else self._forms.ordered[view[0]]

    def groups(self, view: View) -> Codes:
        name, form = view
        return (self.own if name == self.target.name else self._forms.groups[name])[form]

    def size(self, view: View) -> int:
        if view not in self._sizes:
            self._sizes[view] = (
                int((self.distances if view[1] < 0 else self.groups(view)).max()) + 1
            )
        return self._sizes[view]

    @cached_property
    def distances(self) -> Codes:
        """The class of each step from one code to another. That of a first row is 0."""
        size, ordered = self.target.size, self.target.ordered
        before, after = np.indices((size + 1, size + 1))
        steps = np.sign(after - before) * np.searchsorted(_STEPS, abs(after - before), "right")
        near = np.where(np.maximum(before, after) < ordered, 3 + len(_STEPS) + steps, 1)
        found = np.where(before == size, 0, np.where((before == after) & (near == 1), 2, near))
        return np.unique(found, return_inverse=True)[1].reshape(found.shape).astype(np.uint16)

    def within(self, names: Sequence[str], cells: float, form: int = 0) -> Candidate:
        """Coarsens the widest in turn, until the marginal has at most so many cells."""
        views = [*((name, 0) for name in names), (self.target.name, form)]
        counts = [*(len(self._forms.groups[name]) for name in names), len(self.own)]
        most = min(cells, MOST_CELLS / (10 if form < 0 else 1))
        while math.prod(sizes := list(map(self.size, views))) > most:
            if not (open_ := [at for at, n in enumerate(counts) if 0 <= views[at][1] < n - 1]):
                break
            widest = max(open_, key=sizes.__getitem__)
            views[widest] = (views[widest][0], views[widest][1] + 1)
        return tuple(views)

    def table(self, candidate: Candidate, noisy: Floats, sigma: float) -> Measured:
        """A candidate's noisy counts, with all that fitting needs to know of their cells."""
        *views, own = candidate
        given, table = [(v[0], self.groups(v)) for v in views], noisy.reshape(-1, self.size(own))
        rows, columns = np.arange(0, table.size, table.shape[1])[:, None], np.arange(table.shape[1])
        if own[1] < 0:
            given.append((self.memories[~own[1]], np.arange(self.target.size + 1, dtype=np.uint16)))
            cells = (rows[:, None] + self.distances[:, :-1]).reshape(-1, self.target.size)
        else:
            cells = rows + self.groups(own)[:-1]
        places = np.indices([self.size(view) for view in views]).reshape(len(views), len(table))
        sums = [(np.zeros(len(table), int), columns)] * bool(views)
        for view, place in zip(views, places, strict=True):
            sums.append((self._coarse(view)[place], columns if own[1] < 0 else self._coarse(own)))
            sums += [(place, columns)] * (len(views) > 1)
        trends = [
            (self._places(view)[place], self._places(own))
            for view, place in zip(views, places, strict=True)
            if own[1] >= 0 and self.target.ordered > 1 and self._ordered(view) > 1
        ]
        sums = [(r, c) for r, c in sums if 2 * (r.max() + 1) * (c.max() + 1) <= table.size]
        plain = None if own[1] < 0 else self.groups(own)[:-1]
        return Measured(given, cells, table, sigma, np.ones(table.shape), sums, trends, plain)

    def _places(self, view: View) -> Floats:
        """The rank of each group that has codes which lie in order."""
        groups = self.groups(view)[: self._ordered(view)]
        sizes = np.bincount(groups, minlength=self.size(view))
        return np.where(sizes > 0, np.cumsum(sizes > 0), np.nan)

    def _coarse(self, view: View) -> Integers:
        """For each group of the view, its group among about four."""
        forms = self.own if view[0] == self.target.name else self._forms.groups[view[0]]
        coarse = next((each for each in forms[view[1] :] if each.max() < 5), forms[-1])
        found = np.zeros(self.size(view), int)
        found[self.groups(view)] = coarse
        return found
