"""A median with noise that follows its smooth sensitivity. docs/mechanisms.md has the proof.

The scale of the noise is private. So the values, the noise and the output all lie on one grid that
the bounds alone fix, and the scale shows only through the distribution, which is paid for.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.errors import InvalidValue
from tirai._base.validate import Number
from tirai._dp.inputs import (
    checked_bounds,
    column_type,
    in_steps,
    open_private,
    require_numeric,
)
from tirai._io.frames import Frame
from tirai.accounting import Budget, Charge, spend
from tirai.mechanisms._private_frame import Answer, Unit, checked_delta, checked_epsilon, keys_for
from tirai.synth import Bounds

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
    """
    cost, risk = checked_epsilon(epsilon), checked_delta(delta, budget)
    if risk == 0:
        raise InvalidValue(
            "Smooth sensitivity needs a delta above 0, here and in the budget. For delta=0, use "
            "a quantile of tirai.private."
        )
    low, high = checked_bounds(bounds)
    table = open_private(frame)
    schema = table.collect_schema()
    require_numeric(f"Column {column!r}", column_type(column, schema))
    unit = Unit.of(schema, person, max_rows)
    keys, data = keys_for(seed, budget), unit.read(table, [column])

    # Whatever is (epsilon, delta)-DP is epsilon-DP, so zCDP, except with probability delta.
    spend(budget, Charge(cost, risk, cost**2 / 2, risk), unit.name)

    places = in_steps(unit.limit(data, keys).get_column(column), (low, high), STEPS)
    median, scale = median_and_scale(places, STEPS, unit.rows, cost, risk)
    noisy = _core.Sampler.laplace(scale).integer(median, next(keys))
    value = low + (high - low) * (max(0, min(noisy, STEPS)) / STEPS)
    return Answer(min(value, high), float(cost), float(risk), unit.name)


def median_and_scale(
    places: NDArray[np.uint32], steps: int, rows: int, epsilon: Fraction, delta: Fraction
) -> tuple[int, Fraction]:
    """The lower median of integers from 0 to `steps`, and the scale of its Laplace noise.

    If up to `rows` integers are added or removed, the median moves by at most `epsilon / 2`
    scales, and the scale by at most a factor of `1 + epsilon / (2 * tail)`.
    """
    tail = max(1, math.log(2 * delta.denominator) - math.log(delta.numerator))
    decay = math.log1p(epsilon / (2 * tail)) * (1 - _MARGIN) - _MARGIN
    count = len(places)
    padded = np.empty(count + 2, np.uint32)
    padded[0], padded[1:-1], padded[-1] = 0, places, steps
    # Farther terms are under the floor of one step, or follow one that spans the whole range.
    distances = np.arange(min(math.ceil(math.log(steps) / decay), count // rows + 1) + 1)
    half_ranks = (distances + 1) * rows
    below = np.maximum((count + 1 - half_ranks) // 2, 0)
    above = np.minimum((count + 1 + half_ranks) // 2, count + 1)
    padded.partition([below[-1], above[-1]])
    padded[below[-1] : above[-1]].sort()
    widths = padded[above] - padded[below]
    with np.errstate(under="ignore"):
        smooth = max(1.0, float((widths * np.exp(-decay * distances)).max()))
    return int(padded[(count + 1) // 2]), 2 * Fraction(smooth) / epsilon
