"""A median with noise that follows its smooth sensitivity. See docs/assurance/proofs.md.

The scale of the noise is private. So the values, the noise and the output all lie on one grid that
the bounds alone fix, and the scale shows only through the distribution, which is paid for.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import Number
from tirai._dp.domain import Bounds
from tirai._dp.inputs import check_bounds, in_steps, require_numeric
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import rng_seeds
from tirai._dp.recording import record
from tirai._io.frames import Frame
from tirai.accounting import Budget
from tirai.mechanisms._private_frame import Answer, PrivateFrame

STEPS = 2**32 - 1
# Far more than the relative error of the smooth bound, and of the logarithms that give its decay.
_MARGIN = 1e-11


def smooth_median(
    frame: Frame,
    column: str,
    *,
    bounds: tuple[Number, Number] | Bounds,
    epsilon: Number,
    delta: Number | None = None,
    person: str | None = None,
    max_rows: int | None = None,
    budget: Budget | None = None,
    seed: int | None = None,
) -> Answer[float]:
    """The (epsilon, delta)-DP lower median of a column, with less noise where values are denser.

    Values are clipped to the public `bounds`. Nulls and NaNs are left out. `delta` is 1e-9 by
    default, and cannot be 0.

    Args:
        frame: A table, or the path of one.
        column: The name of a column of numbers. In a CSV, other text counts as null.
        bounds: The public least and greatest value.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        delta: Roughly, the chance that the guarantee fails.
        person: The column that says whose a row is, to protect people and not rows.
        max_rows: With `person`, how many rows of each person are kept, at random.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        An answer whose `value` is the noisy median.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> rows = pl.DataFrame({"x": np.linspace(0, 10, 10_001)})
        >>> round(tirai.mechanisms.smooth_median(rows, "x", bounds=(0, 10), epsilon=1).value)
        5
    """
    privacy = PrivacyParameters.checked(epsilon, delta, budget)
    if privacy.delta == 0:
        raise InvalidValue(
            "Smooth sensitivity needs a delta above 0, here and in the budget. For delta=0, use "
            "a quantile of tirai.private."
        )
    low, high = check_bounds(bounds)
    table, seeds = PrivateFrame(frame, person, max_rows), rng_seeds(seed, budget)
    table.read_as_numbers([column])
    require_numeric(f"Column {column!r}", table.schema[column])

    values = table.pay_for_rows([column], privacy.charge, budget, seeds).get_column(column)

    with progress("Finding the median"):
        places, rows = in_steps(values, (low, high), STEPS), table.unit.max_rows
        median, scale = median_and_scale(places, STEPS, rows, privacy.epsilon, privacy.delta)
    noisy = _core.Sampler.laplace(scale).integer(median, next(seeds))
    noisy = record(noisy, "smooth_laplace", scale * privacy.epsilon / 2, scale, median)
    value = low + (high - low) * (max(0, min(noisy, STEPS)) / STEPS)
    return Answer(min(value, high), float(privacy.epsilon), float(privacy.delta), table.unit.name)


def median_and_scale(
    places: NDArray[np.uint32], steps: int, rows: int, epsilon: Fraction, delta: Fraction
) -> tuple[int, Fraction]:
    """The lower median of integers from 0 to `steps`, and the scale of its Laplace noise.

    If up to `rows` integers are added or removed, the median moves by at most `epsilon / 2`
    scales, and the scale by at most a factor of `1 + epsilon / (2 * tail)`.
    """
    tail = max(1, math.log(2 * delta.denominator) - math.log(delta.numerator))
    decay = max(math.log1p(epsilon / (2 * tail)) * (1 - _MARGIN) - _MARGIN, 0)
    count = len(places)
    padded = np.empty(count + 2, np.uint32)
    padded[0], padded[1:-1], padded[-1] = 0, places, steps
    # Farther terms are under the floor of one step, or follow one that spans the whole range.
    farthest = math.ceil(math.log(steps) / decay) if decay else math.inf
    distances = np.arange(min(farthest, count // rows + 1) + 1)
    half_ranks = (distances + 1) * rows
    below = np.maximum((count + 1 - half_ranks) // 2, 0)
    above = np.minimum((count + 1 + half_ranks) // 2, count + 1)
    padded.partition([below[-1], above[-1]])
    padded[below[-1] : above[-1]].sort()
    widths = padded[above] - padded[below]
    with np.errstate(under="ignore"):
        smooth = max(1.0, float((widths * np.exp(-decay * distances)).max()))
    return int(padded[(count + 1) // 2]), 2 * Fraction(smooth) / epsilon
