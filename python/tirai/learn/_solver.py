"""Minimizes a strongly convex function until its gradient is short, from gradients alone.

SciPy's solvers compare function values. In a sum over many rows those stop changing in doubles
well before the gradient is as short as the privacy argument needs.
"""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.optimize import LbfgsInvHessProduct  # type: ignore[import-untyped]

from tirai._base.arrays import Floats
from tirai._base.errors import TiraiError

Gradient = Callable[[Floats], Floats]

_MEMORY, _MOST_STEPS, _MOST_TRIALS, _MOST_SECANTS = 40, 100_000, 200, 20


def minimize(gradient: Gradient, size: int, tolerance: float) -> Floats:
    """A point whose gradient has a norm of at most `tolerance`, by L-BFGS."""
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
