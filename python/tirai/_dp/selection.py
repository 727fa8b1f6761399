"""The exponential mechanism."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Integers
from tirai._dp.randomness import RngSeeds
from tirai._dp.recording import Outcome, record


@dataclass(frozen=True)
class Selection:
    """Chooses a position with probability in proportion to `exp(rate * score)`.

    A unit moves any two scores against each other by at most `sensitivity`. Each choice is then
    epsilon-DP for `epsilon = rate * sensitivity`. Its privacy loss lies in a range of that width,
    so it costs `rho = epsilon^2 / 8` (Cesar and Rogers 2021).
    """

    sensitivity: Fraction
    rate: Fraction
    seeds: RngSeeds

    def choose(self, scores: Integers) -> int:
        return self._record(_core.select(scores, self.rate, next(self.seeds)), scores, 1)

    def rank(self, scores: NDArray[Any], count: int) -> list[int]:
        """Makes `count` choices, each among the integer or float scores that are left."""
        chosen = _core.Sampler.rank(scores, count, self.rate, next(self.seeds))
        return self._record(chosen, scores, count)

    def choose_marginals(
        self,
        candidates: _core.Candidates,
        model: Any,
        scores: Integers,
        count: int,
        max_cells: float,
    ) -> list[int]:
        """Makes up to `count` choices, each among the candidates that keep `model` small enough."""
        chosen = candidates.choose(model, scores, self.rate, count, max_cells, next(self.seeds))
        return self._record(chosen, scores, count)

    def _record(self, chosen: Outcome, scores: NDArray[Any], times: int) -> Outcome:
        return record(chosen, "exponential", self.sensitivity, 1 / self.rate, scores, times=times)
