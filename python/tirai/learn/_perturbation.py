"""Output and objective perturbation of a regularized sum of losses. See docs/learning.md.

Each row's loss is weighted so that its gradient has a norm of at most 1, and its Hessian, of rank
one, a norm of at most the loss's curvature. Each class is fitted against the rest, and they share
the budget.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from tirai import _core
from tirai._dp.calibrate import for_gaussian, for_laplace
from tirai._dp.gaussian_curve import greatest_ratio
from tirai._dp.share import BudgetShare
from tirai.learn._scaling import ROW_WEIGHT, Examples, typical
from tirai.learn._solver import minimize
from tirai.learn._task import SLACK, SMOOTHING, Task
from tirai.mechanisms import Floats

# Shares of epsilon and delta: of the whole, and then of what each class gets.
_FOR_MOMENTS, _FOR_L1 = Fraction(1, 10), Fraction(1, 50)
_FOR_SOLVER, _MOST_FOR_CURVATURE = Fraction(1, 50), 0.25
# The objective's noise is in steps of 2 ** _GRID.
_GRID = -48
_MARGIN = 1 + 1e-9


@dataclass(frozen=True)
class Perturbation:
    objective: bool

    def for_moments(self, task: Task) -> BudgetShare:
        share = task.epsilon * _FOR_MOMENTS, task.delta * _FOR_MOMENTS
        return BudgetShare.whole(*share, ROW_WEIGHT, task.keys)[0]

    def fit(self, examples: Examples, task: Task) -> Floats:
        left = 1 - _FOR_MOMENTS
        shares = 1 / np.maximum(examples.lengths(2) ** 2 * _MARGIN, 1)
        reach = 1.0
        if self.objective and task.delta == 0:
            # Laplace noise is sized for an L1 norm, which is small where rows are sparse.
            left -= _FOR_L1
            lengths = examples.lengths(1)
            allowance, _ = BudgetShare.whole(
                task.epsilon * _FOR_L1, task.delta, ROW_WEIGHT, task.keys
            )
            most = math.sqrt(examples.cells.shape[1])
            reach = typical(lengths, 1, most, allowance)
            np.minimum(shares, reach / _MARGIN / lengths, out=shares)
        part = left / task.outputs
        each = replace(task, epsilon=task.epsilon * part, delta=task.delta * part)
        problems = [
            _Problem(examples, shares, positive, each)
            for positive in ([1] if task.outputs == 1 else range(task.outputs))
        ]
        return np.array(
            [p.by_objective(reach) if self.objective else p.by_output() for p in problems]
        )


@dataclass(frozen=True)
class _Problem:
    examples: Examples
    shares: Floats
    positive: int
    task: Task

    def by_output(self) -> Floats:
        """A row moves the minimum by at most 1 / ridge, and each solver is off by gamma / ridge."""
        task = self.task
        sigma = _noise(task.epsilon, task.delta, math.sqrt(self.examples.features))[1]
        # The noise falls as sigma / ridge, and the bias grows as ridge / rows.
        ridge = task.regularization or math.sqrt(sigma * task.rows) / 4 / task.loss.weight
        weights, gamma = self._solve(ridge, np.zeros(self.examples.features), sigma)
        return self._released(weights, (1 + 2 * gamma) / ridge, Fraction(1))

    def by_objective(self, reach: float) -> Floats:
        """Approximate minima perturbation. `reach` bounds the L1 norm of a row's gradient."""
        task, size = self.task, self.examples.features
        epsilon, delta = (part * (1 - _FOR_SOLVER - SLACK) for part in (task.epsilon, task.delta))
        least = task.loss.curvature / math.expm1(min(epsilon * _MOST_FOR_CURVATURE, 4))
        ridge = task.regularization or _noise(epsilon, delta, reach)[1] / task.loss.weight
        ridge = max(ridge, least)
        epsilon -= Fraction(math.log1p(task.loss.curvature / ridge) * _MARGIN)
        # A row's gradient lies along the row, with a sign that the noise can choose.
        sampler, sigma = _noise(epsilon, delta / 2, reach)
        tilt = sampler.floats(np.zeros(size), _GRID, next(task.keys))
        weights, gamma = self._solve(ridge, tilt, sigma)
        return self._released(weights, 2 * gamma / ridge, _FOR_SOLVER)

    def _solve(self, ridge: float, tilt: Floats, sigma: float) -> tuple[Floats, float]:
        """Weights, and a public bound on their gradient. Three quarters of it are for rounding."""
        loss, size = self.task.loss.name, len(tilt)
        gamma = 2.0**-16 * max(1, (self.task.rows + sigma * size) / 2**20)

        def gradient(weights: Floats) -> Floats:
            losses = _core.loss_gradient(self.examples, self.shares, loss, self.positive, weights)
            return losses + ridge * weights + tilt

        with np.errstate(all="ignore"):
            return minimize(gradient, size, gamma / 4), gamma

    def _released(self, weights: Floats, distance: float, share: Fraction) -> Floats:
        """Adds noise that hides a move of that L2 `distance`."""
        epsilon, delta, size = self.task.epsilon * share, self.task.delta * share, len(weights)
        if delta:
            noise = for_gaussian(epsilon, delta, distance * _MARGIN, size, True)
        else:
            noise = for_laplace(epsilon, distance * math.sqrt(size) * _MARGIN, size, True)
        return noise.sampler.floats(weights, noise.grid, next(self.task.keys))


def _noise(epsilon: Fraction, delta: Fraction, reach: float) -> tuple[_core.Sampler, float]:
    """For a shift of 1 in L2, or without a delta of `reach` in L1; and its standard deviation."""
    if delta:
        sigma = 1 / greatest_ratio(epsilon, delta)
        return _core.Sampler.gaussian((sigma * 2**-_GRID) ** 2 + SMOOTHING), float(sigma)
    scale = Fraction(reach) / epsilon
    return _core.Sampler.laplace(scale * 2**-_GRID), float(scale) * math.sqrt(2)
