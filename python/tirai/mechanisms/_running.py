"""Running totals over a stream, by tree aggregation.

Step t (from 1) draws one node: the noisy sum of the last `width ** v` values, for the greatest
level v at which that divides t. The nodes of a level do not overlap, so a value is in at most
`levels` nodes, and the total up to t is the sum of a few of them.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tirai._base.arrays import Floats
from tirai._base.errors import InvalidType, InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import Number, check_int
from tirai._dp.calibrate import check_sensitivity
from tirai._dp.inputs import Vector, as_series, require_numeric
from tirai._dp.noise import Noise
from tirai._dp.parameters import check_epsilon
from tirai._dp.randomness import rng_seeds
from tirai.accounting import Budget, Charge, extend

_MOST_STEPS = 10**8
_GREATEST = 2**62


def running_total(
    values: Vector,
    *,
    epsilon: Number,
    sensitivity: Number,
    horizon: int | None = None,
    budget: Budget | None = None,
    name: str | None = None,
    seed: int | None = None,
) -> pl.DataFrame:
    """The noisy `total` up to each of `values`, and its `standard_error`. All are one release.

    It is epsilon-DP if one unit changes one of the values, by at most `sensitivity`. How many
    values there are is public. Null and NaN count as 0.

    With a `name`, call it again with all values so far as the stream grows, up to `horizon` of
    them: earlier totals stay as they were. On `budget.on(day)`, the values are of consecutive
    periods from that one, so give the same day every time. Each period pays epsilon once.

    Args:
        values: The value of each step so far, as an array or a Series.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        sensitivity: The most that one unit can change one of the values.
        horizon: The most values that the stream will ever have.
        budget: The budget to charge before any noise is drawn.
        name: The name under which the budget stores the stream.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        A frame with a row for each step.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> totals = tirai.mechanisms.running_total(np.full(3, 1000), epsilon=1, sensitivity=1)
        >>> [round(total, -3) for total in totals["total"]]
        [1000, 2000, 3000]
    """
    cost, change = check_epsilon(epsilon), check_sensitivity(sensitivity)
    series = as_series("values", values)
    require_numeric("values", series.dtype)
    if series.dtype.is_decimal():
        # As floats, two large decimals can lie further apart than the sensitivity.
        raise InvalidType("values must be integers or floats, not decimals. Cast them first.")
    tree = _Tree.over(_horizon(horizon, len(series), name))
    integers = not series.dtype.is_float()
    # Rounding to the grid can move one value a step further from its neighbour.
    grid = Fraction(1) if integers else Fraction(2) ** (math.frexp(change)[1] - 20)
    noise = Noise.laplace((change / grid + (not integers)) * tree.levels, cost)
    scale, rng_seed = noise.spread, next(rng_seeds(seed, budget))

    def draw(start: int) -> pl.DataFrame:
        # From the first step, or a seed would give each call's new nodes the same noise.
        sums = tree.sums(_in_steps(series, None if integers else float(grid)))
        return pl.DataFrame({"node": noise.add(sums, rng_seed)[start:]})

    query = f"running total: {tree.horizon} steps, {tree.levels} levels, grid {grid}, scale {scale}"
    with progress("Summing the stream"):
        nodes = extend(budget, Charge.pure(cost), len(series), draw, name=name, query=query)

        total = pl.Series(tree.totals(nodes["node"].to_numpy()) * float(grid))
        error = math.sqrt(2) * math.exp(-0.5 / scale) / -math.expm1(-1 / scale) * float(grid)
        return pl.DataFrame(
            {
                "total": total.clip(-_GREATEST, _GREATEST).cast(pl.Int64) if integers else total,
                "standard_error": np.sqrt(tree.totals(np.ones(len(series)))) * error,
            }
        )


@dataclass(frozen=True)
class _Tree:
    horizon: int
    levels: int
    width: int

    @classmethod
    def over(cls, horizon: int) -> "_Tree":
        """The least variance: a total has levels * (width - 1) / 2 nodes, each of levels^2."""
        trees = (cls(horizon, n, max(2, math.ceil(horizon ** (1 / n) - 1e-9))) for n in range(1, 9))
        return min(trees, key=lambda tree: tree.levels**3 * (tree.width - 1))

    def sums(self, values: pl.Series) -> NDArray[np.int64]:
        """The exact node of each step, clipped, which moves no two apart."""
        steps = np.arange(len(values)) + 1
        spans = np.ones_like(steps)
        for level in range(1, self.levels):
            spans[steps % self.width**level == 0] = self.width**level
        running = pl.Series([0], dtype=pl.Int128).append(values.cast(pl.Int128).cum_sum())
        exact = running.gather(steps) - running.gather(steps - spans)
        return exact.clip(-_GREATEST, _GREATEST).cast(pl.Int64).to_numpy()

    def totals(self, nodes: NDArray[np.int64] | Floats) -> Floats:
        totals = np.zeros(len(nodes) + 1)
        for level in range(self.levels):
            span = self.width**level
            own: Floats = np.append(0.0, nodes[span - 1 :: span])
            if level < self.levels - 1:
                # Every width-th step's node is of a higher level, and takes over from these.
                own = np.pad(own, (0, -len(own) % self.width)).reshape(-1, self.width)
                own[:, 0] = 0
            totals += own.cumsum(axis=-1).ravel()[np.arange(len(totals)) // span]
        return totals[1:]


def _horizon(horizon: int | None, known: int, name: str | None) -> int:
    if not 1 <= known <= _MOST_STEPS:
        raise InvalidValue(f"A running total takes 1 to {_MOST_STEPS:,} values, not {known:,}.")
    if horizon is None and name is not None:
        raise InvalidValue("A named running total needs horizon=: the most values it will have.")
    most = known if horizon is None else check_int("horizon", horizon, 1, _MOST_STEPS)
    if known > most:
        raise InvalidValue(
            f"There are {known:,} values, and the horizon is {most:,}. Start a new running total "
            "with the later ones."
        )
    return most


def _in_steps(values: pl.Series, grid: float | None) -> pl.Series:
    if values.dtype == pl.UInt128:
        return values.fill_null(0).clip(0, _GREATEST)
    if grid is None:
        steps = values.cast(pl.Int128)
    else:
        steps = (values.cast(pl.Float64).fill_nan(0) * (1 / grid)).round()
    return steps.fill_null(0).clip(-_GREATEST, _GREATEST)
