"""The mean of vectors that are clipped to a ball, with a private count."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from tirai._base.arrays import Floats, Integers
from tirai._base.errors import InvalidValue
from tirai._base.progress import progress
from tirai._base.validate import Number, check_choice, check_number
from tirai._dp.calibrate import Calibration, for_gaussian, for_laplace
from tirai._dp.inputs import as_list, require_numeric
from tirai._dp.parameters import PrivacyParameters
from tirai._dp.randomness import rng_seeds
from tirai._io.frames import Frame
from tirai.accounting import Budget, check_between
from tirai.mechanisms._private_frame import Answer, PrivateFrame

# The steps in one radius. 2^32 rows of them fit in 64 bits.
STEPS = 2**30
# With this many terms, a norm in floats errs by under 2^-36, far inside the margin.
_MOST_DIMENSIONS = 2**16
_MARGIN = 2.0**-32
_BATCH_CELLS = 2**17


def vector_mean(
    frame: Frame,
    columns: str | Iterable[str],
    *,
    radius: Number,
    epsilon: Number,
    delta: Number | None = None,
    norm: str = "l2",
    center: Iterable[Number] | None = None,
    person: str | None = None,
    max_rows: int | None = None,
    budget: Budget | None = None,
    seed: int | None = None,
) -> Answer[Floats]:
    """The (epsilon, delta)-DP mean of the vectors that `columns`, numbers or Arrays, make up.

    A vector farther than `radius` from `center`, by `norm` "l1" or "l2", is pulled straight in
    to that distance. One that holds a null or NaN is left out. `center` is public, by default 0.

    "l1" adds Laplace noise and needs no delta. "l2" adds Gaussian noise, or with `delta=0`
    Laplace noise that is larger by the root of the dimension.

    Args:
        frame: A table, or the path of one.
        columns: The columns that make up each vector. In a CSV, text that is no number is null.
        radius: The greatest distance of a vector from `center`.
        epsilon: The privacy loss. A smaller one gives more protection and more noise.
        delta: Roughly, the chance that the guarantee fails. By default 1e-9, or 0 on a budget that
            has none.
        norm: How distance is measured: "l1" or "l2".
        center: A public point near the vectors.
        person: The column that says whose a row is, to protect people and not rows.
        max_rows: With `person`, how many rows of each person are kept, at random.
        budget: The budget to charge before any noise is drawn.
        seed: For tests only. Whoever knows it can remove the noise.

    Returns:
        An answer whose `value` is the noisy mean.

    Raises:
        BudgetExceeded: The budget cannot pay. Nothing was spent.
        InvalidValue: An argument cannot be used. Nothing was spent.

    Examples:
        >>> rows = pl.DataFrame({"x": [3.0] * 10_000, "y": 4.0})
        >>> tirai.mechanisms.vector_mean(rows, ["x", "y"], radius=6, epsilon=1).value.round()
        array([3., 4.])
    """
    privacy = PrivacyParameters.checked(epsilon, delta, budget)
    order = 1 if check_choice("norm", norm, ("l1", "l2")) == "l1" else 2
    length = check_between("radius", radius, 1e-100, 1e100)
    table, seeds = PrivateFrame(frame, person, max_rows), rng_seeds(seed, budget)
    names = [columns] if isinstance(columns, str | pl.Expr) else as_list("columns", columns)
    table.read_as_numbers(names)
    middle = _center(center, sum(_width(name, table.schema) for name in names))
    weight, noise = calibrate(privacy, order, len(middle), table.unit.max_rows)

    rows = table.pay_for_rows(names, noise.charge, budget, seeds)

    with progress("Summing the vectors"):
        sums, count = clipped_sums(rows, names, middle, length, order)
    noisy = noise.add(np.append(sums, count * weight), next(seeds))
    mean = noisy[:-1] / STEPS / max(noisy[-1] / weight, 1)
    mean *= length / max(float(np.linalg.norm(mean, order)), 1)
    return Answer(middle + mean, float(privacy.epsilon), float(noise.charge.delta), table.unit.name)


def calibrate(
    privacy: PrivacyParameters, order: int, dimensions: int, rows: int
) -> tuple[int, Calibration]:
    """What a row adds to the count, which is one more coordinate, and the noise for them all.

    The weight gives the least error for a mean that lies half a radius from the centre.
    """
    epsilon, delta = privacy.epsilon, privacy.delta
    if order == 2 and delta:
        weight = round(STEPS / (4 * dimensions) ** (1 / 4))
        norm = math.isqrt(STEPS**2 + weight**2) + 1
        return weight, for_gaussian(epsilon, delta, rows * norm, dimensions + 1, False)
    # By Cauchy and Schwarz, an L1 norm is at most the root of the dimension times the L2 norm.
    norm = STEPS if order == 1 else math.isqrt(dimensions * STEPS**2)
    weight = min(round((STEPS**2 * norm / (4 * dimensions)) ** (1 / 3)), STEPS)
    return weight, for_laplace(epsilon, rows * (norm + weight), dimensions + 1, False)


def clipped_sums(
    data: pl.DataFrame, names: list[str], center: Floats, radius: float, order: int
) -> tuple[Integers, int]:
    """The sum and number of the complete rows, each as integers with a norm of at most STEPS."""
    sums, count = np.zeros(len(center), np.int64), 0
    # NumPy's warnings of overflow would be decided by private values.
    with np.errstate(all="ignore"):
        for batch in data.iter_slices(max(_BATCH_CELLS // len(center), 256)):
            block = np.concatenate([_coordinates(batch.get_column(name)) for name in names])
            block -= center[:, None]
            block /= radius
            np.clip(block, -1e100, 1e100, out=block)
            # Added one coordinate at a time: a reduction's rounding could depend on where a row
            # stands, and then one row would move the others.
            norms = sum(np.abs(block) if order == 1 else np.square(block), np.zeros(batch.height))
            block *= STEPS * (1 - _MARGIN) / np.maximum(norms if order == 1 else np.sqrt(norms), 1)
            complete = ~np.isnan(norms)
            block[:, ~complete] = 0
            # The cast rounds towards zero, which lengthens no vector.
            sums += block.astype(np.int64).sum(axis=1)
            count += int(complete.sum())
    return sums, count


def _coordinates(series: pl.Series) -> Floats:
    """A line for each coordinate, with NaN for null."""
    if not isinstance(series.dtype, pl.Array):
        return series.cast(pl.Float64).to_numpy()[None, :]
    vectors = series.cast(pl.Array(pl.Float64, series.dtype.size))
    return np.ascontiguousarray(vectors.to_numpy().T)


def _width(name: str, schema: pl.Schema) -> int:
    dtype = schema[name]
    require_numeric(f"Column {name!r}", dtype.inner if isinstance(dtype, pl.Array) else dtype)
    return dtype.size if isinstance(dtype, pl.Array) else 1


def _center(center: Iterable[Number] | None, dimensions: int) -> Floats:
    if not 1 <= dimensions <= _MOST_DIMENSIONS:
        raise InvalidValue(f"A vector has 1 to {_MOST_DIMENSIONS:,} numbers, not {dimensions:,}.")
    if center is None:
        return np.zeros(dimensions)
    middle = np.array([float(check_number("center", x)) for x in as_list("center", center)])
    if len(middle) != dimensions:
        raise InvalidValue(f"center has {len(middle)} numbers, and the vectors {dimensions}.")
    return middle
