"""One mechanism, its worst neighbours, and how to run it against its claim."""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

from tirai.audit import distinguish

EPSILON = 1
# Large enough for a few thousand runs to reach the outputs that it is meant to excuse.
DELTA = 0.01


@dataclass(frozen=True)
class Audit:
    """`release(input, epsilon=, seed=)` gives an output. If `vectorized`, it takes n after input.

    `neighbours` names pairs of inputs. `trials` are those of the quick audit, and of the long one.
    On the first pair, the quick one must catch a release that really spends `overspent`: that shows
    that it reads what matters.
    """

    name: str
    release: Callable
    neighbours: dict
    trials: tuple[int, int]
    overspent: float
    delta: float = 0
    vectorized: bool = False
    confidence: float = 0.99
    # Seeded runs on an input that several pairs share.
    _runs: dict = field(default_factory=dict, repr=False)

    def control(self):
        return self.run(next(iter(self.neighbours)), self.trials[0], self.overspent)

    def run(self, pair, trials, epsilon=EPSILON):
        seeds = itertools.count()

        def one(given):
            """Whether a call warns is published too."""
            key = id(given), epsilon, (seed := next(seeds))
            if key not in self._runs:
                with warnings.catch_warnings(record=True, action="always") as warned:
                    self._runs[key] = self.release(given, epsilon=epsilon, seed=seed), len(warned)
            return self._runs[key]

        def many(given, n):
            with warnings.catch_warnings(action="ignore"):
                return self.release(given, n, epsilon=epsilon, seed=next(seeds))

        return distinguish(
            many if self.vectorized else one,
            *self.neighbours[pair],
            trials=trials,
            delta=self.delta,
            confidence=self.confidence,
            vectorized=self.vectorized,
        )
