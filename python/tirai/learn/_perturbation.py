"""Output and objective perturbation of a regularized sum of losses. See docs/assurance/proofs.md.

Each row's loss is weighted so that its gradient has a norm of at most 1, and its Hessian, of rank
one, a norm of at most the loss's curvature. Each class is fitted against the rest, and they share
the budget.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from scipy.optimize import LbfgsInvHessProduct  # type: ignore[import-untyped]

from tirai import _core
from tirai._base.arrays import Floats
from tirai._base.errors import TiraiError
from tirai._dp.calibrate import for_gaussian, for_laplace, greatest_ratio
from tirai._dp.noise import SLACK, Noise, smoothed_gaussian
from tirai._dp.share import BudgetShare
from tirai.accounting import Charge
from tirai.learn._scaling import ROW_WEIGHT, Examples, typical
from tirai.learn._task import Task

# Shares of epsilon and delta: of the whole, and then of what each class gets.
_FOR_MOMENTS, _FOR_L1 = Fraction(1, 10), Fraction(1, 50)
_FOR_SOLVER, _MOST_FOR_CURVATURE = Fraction(1, 50), 0.25
# The objective's noise is in steps of 2 ** _GRID.
_GRID = -48
_MARGIN = 1 + 1e-9
Gradient = Callable[[Floats], Floats]

_MEMORY, _MOST_STEPS, _MOST_TRIALS, _MOST_SECANTS = 40, 100_000, 200, 20


@dataclass(frozen=True)
class Perturbation:
    objective: bool

    def for_moments(self, task: Task) -> BudgetShare:
        charge = task.privacy.part(_FOR_MOMENTS).divisible_charge
        return BudgetShare.of(charge, ROW_WEIGHT, task.seeds)

    def fit(self, examples: Examples, task: Task) -> Floats:
        left = 1 - _FOR_MOMENTS
        row_weights = 1 / np.maximum(examples.lengths(2) ** 2 * _MARGIN, 1)
        l1_bound = 1.0
        if self.objective and task.privacy.delta == 0:
            # Laplace noise is sized for an L1 norm, which is small where rows are sparse.
            left -= _FOR_L1
            lengths = examples.lengths(1)
            for_l1 = Charge.pure(task.privacy.epsilon * _FOR_L1)
            most = math.sqrt(examples.cells.shape[1])
            l1_bound = typical(lengths, 1, most, BudgetShare.of(for_l1, ROW_WEIGHT, task.seeds))
            np.minimum(row_weights, l1_bound / _MARGIN / lengths, out=row_weights)
        each = replace(task, privacy=task.privacy.part(left / task.outputs))
        positives = [1] if task.outputs == 1 else range(task.outputs)
        problems = (_Problem(examples, row_weights, positive, each) for positive in positives)
        fits = [p.by_objective(l1_bound) if self.objective else p.by_output() for p in problems]
        return np.array(fits)


@dataclass(frozen=True)
class _Problem:
    examples: Examples
    row_weights: Floats
    positive: int
    task: Task

    def by_output(self) -> Floats:
        """A row moves the minimum by at most 1 / ridge, and each solver is off by gamma / ridge."""
        task, size = self.task, self.examples.features
        _, sigma = _noise(task.privacy.epsilon, task.privacy.delta, math.sqrt(size))
        # The noise falls as sigma / ridge, and the bias grows as ridge / rows.
        ridge = task.regularization or math.sqrt(sigma * task.rows) / 4 / task.loss.weight
        weights, gamma = self._solve(ridge, np.zeros(size), sigma)
        return self._released(weights, (1 + 2 * gamma) / ridge, Fraction(1))

    def by_objective(self, l1_bound: float) -> Floats:
        """Approximate minima perturbation. `l1_bound` bounds the L1 norm of a row's gradient."""
        task, size, curvature = self.task, self.examples.features, self.task.loss.curvature
        left = 1 - _FOR_SOLVER - SLACK
        epsilon, delta = task.privacy.epsilon * left, task.privacy.delta * left
        least = curvature / math.expm1(min(epsilon * _MOST_FOR_CURVATURE, 4))
        ridge = task.regularization or _noise(epsilon, delta, l1_bound)[1] / task.loss.weight
        ridge = max(ridge, least)
        epsilon -= Fraction(math.log1p(curvature / ridge) * _MARGIN)
        # A row's gradient lies along the row, with a sign that the noise can choose.
        noise, sigma = _noise(epsilon, delta / 2, l1_bound)
        audited = {"curvature": curvature, "ridge": ridge, "gradient": self._loss_gradient}
        tilt = noise.add_to_floats(np.zeros(size), next(task.seeds), **audited)
        weights, gamma = self._solve(ridge, tilt, sigma)
        return self._released(weights, 2 * gamma / ridge, _FOR_SOLVER)

    def _loss_gradient(self, weights: Floats) -> Floats:
        loss = self.task.loss.name
        return _core.loss_gradient(self.examples, self.row_weights, loss, self.positive, weights)

    def _solve(self, ridge: float, tilt: Floats, sigma: float) -> tuple[Floats, float]:
        """Weights, and a public bound on their gradient. Three quarters of it are for rounding."""
        gamma = 2.0**-16 * max(1, (self.task.rows + sigma * len(tilt)) / 2**20)

        def gradient(weights: Floats) -> Floats:
            return self._loss_gradient(weights) + ridge * weights + tilt

        with np.errstate(all="ignore"):
            return minimize(gradient, len(tilt), gamma / 4), gamma

    def _released(self, weights: Floats, distance: float, share: Fraction) -> Floats:
        """Adds noise that hides a move of that L2 `distance`."""
        part, size = self.task.privacy.part(share), len(weights)
        if part.delta:
            noise = for_gaussian(part.epsilon, part.delta, distance * _MARGIN, size, True)
        else:
            noise = for_laplace(part.epsilon, distance * math.sqrt(size) * _MARGIN, size, True)
        return noise.add_to_floats(weights, next(self.task.seeds))


def _noise(epsilon: Fraction, delta: Fraction, l1_bound: float) -> tuple[Noise, float]:
    """For a shift of 1 in L2, or without a delta of `l1_bound` in L1, and its sigma."""
    if delta:
        sigma = 1 / greatest_ratio(epsilon, delta)
        return smoothed_gaussian(2**-_GRID, sigma, _GRID), float(sigma)
    noise = replace(Noise.laplace(Fraction(l1_bound) * 2**-_GRID, epsilon), grid=_GRID)
    return noise, noise.sigma * 2.0**_GRID


def minimize(gradient: Gradient, size: int, tolerance: float) -> Floats:
    """A point whose gradient has a norm of at most `tolerance`, by L-BFGS from gradients alone.

    The function is strongly convex. SciPy's solvers compare its values, which in a sum over many
    rows stop changing in doubles well before the gradient is as short as the guarantee needs.
    """
    point = np.zeros(size)
    slope = gradient(point)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        if (norm := np.linalg.norm(slope)) <= tolerance:
            return point
        direction = -slope / norm
        if history:
            moves, changes = map(np.array, zip(*history, strict=True))
            scale = (moves[-1] @ changes[-1]) / (changes[-1] @ changes[-1])
            direction = -scale * LbfgsInvHessProduct(moves, changes * scale).matvec(slope)
        move, after = _search(gradient, point, direction, float(slope @ direction))
        history.append((move, after - slope))
        point, slope = point + move, after
    raise _stuck()


def _search(
    gradient: Gradient, point: Floats, direction: Floats, start: float
) -> tuple[Floats, Floats]:
    """A move that ends still going down, but less steeply. By convexity it lowers the function."""
    short, long, step = (0.0, start), None, 1.0
    for trial in range(_MOST_TRIALS):
        after = gradient(point + step * direction)
        along = float(after @ direction)
        if 0.9 * start <= along <= 0:
            return step * direction, after
        short, long = ((step, along), long) if along < 0 else (short, (step, along))
        if long is None:
            step *= 8
        else:
            secant = (0.05 * start - short[1]) / (long[1] - short[1])
            # At a sharp bend secants creep, and private rows would decide if the trials ran out.
            share = min(max(secant, 0.05), 0.95) if trial < _MOST_SECANTS else 0.5
            step = short[0] + (long[0] - short[0]) * share
    raise _stuck()


def _stuck() -> TiraiError:
    return TiraiError(
        "The solver did not reach the precision that the guarantee needs, so no model is given. "
        "The budget was charged. Raise regularization=, and please report this."
    )
