"""One step's privacy-loss distribution, on a grid, never better than the true one.

A step is a pair of distributions, P with the unit and Q without. Its outcomes are cut into cells,
each within one interval of the grid. A cell's mass is split between that interval's ends so that
both its P and its Q are kept. Merging the ends again is post-processing, so the grid's pair bounds
the step's, in any composition, and errs only in the square of the spacing.
"""

import math
from typing import NamedTuple

import numpy as np

from tirai._base.arrays import Floats
from tirai.accounting._steps import Gaussian, Guarantee, Laplace, Step

_ROUNDING, _DENSE = 2.0**-50, 256


class Losses(NamedTuple):
    """`masses` at the finite `values` of the loss, and the mass at infinity."""

    values: Floats
    masses: Floats
    infinite: float


class Cells(NamedTuple):
    """Masses under P and Q, the log of their ratio, and a bound on each one's relative error."""

    p: Floats
    q: Floats
    loss: Floats
    error: Floats


def sketch(step: Step, adding: bool, tail: float) -> Losses:
    """A rough distribution, from which to choose a grid."""
    return _sampled(step, adding, np.linspace(-1, 1, 257) * _reach(step, tail))


def on_grid(step: Step, adding: bool, tail: float, spacing: float) -> Losses:
    """The loss at multiples of `spacing`.

    `adding` is the direction: whether the neighbour has the unit. Outcomes of probability about
    `tail` may be taken to give the unit away.
    """
    reach, rate = _reach(step, tail), step.sample_rate
    edges = np.array([-reach, reach])
    grid = _grid(_amplified(edges, rate), spacing)
    if not isinstance(step, Guarantee):
        # The cells must reach both ends: an outcome that is in none would lower every delta.
        edges = np.union1d(edges, _unamplified(grid, rate).clip(-reach, reach))
    values, masses, infinite = _sampled(step, adding, edges)

    ends = np.array([values.min(), values.max()])
    grid = np.union1d(-grid if adding else grid, _beside(ends, spacing))
    at = (np.searchsorted(grid, values) - 1).clip(0, len(grid) - 2)
    upper = (np.expm1(grid[at] - values) / np.expm1(grid[at] - grid[at + 1])).clip(0, 1) * masses
    split = np.bincount(at, masses - upper, len(grid)) + np.bincount(at + 1, upper, len(grid))
    return Losses(grid[split > 0], split[split > 0].astype(float), infinite)


def _grid(ends: Floats, spacing: float) -> Floats:
    """Every multiple near 0, and further out only so many that each is 0.4% above the last."""
    count = math.log(max(float(np.abs(ends).max()) / spacing / _DENSE, 1)) * _DENSE
    sparse = np.round(_DENSE * np.exp(np.arange(math.ceil(count)) / _DENSE))
    outward = np.concatenate([np.arange(_DENSE), sparse])
    grid = np.concatenate([-outward, outward]) * spacing
    return np.union1d(grid[(ends[0] < grid) & (grid < ends[1])], _beside(ends, spacing))


def _beside(values: Floats, spacing: float) -> Floats:
    return np.concatenate([(np.floor(values / spacing) + at) * spacing for at in (-1, 0, 1, 2)])


def _reach(step: Step, tail: float) -> float:
    """The greatest finite loss, before sampling, that is kept."""
    if isinstance(step, Guarantee):
        return step.epsilon
    mu = 1 / step.noise_multiplier
    return mu if isinstance(step, Laplace) else mu * (mu / 2 + math.sqrt(-2 * math.log(tail)))


def _sampled(step: Step, adding: bool, edges: Floats) -> Losses:
    """Poisson sampling turns P into rate * P + (1 - rate) * Q."""
    rate = step.sample_rate
    with np.errstate(divide="ignore", invalid="ignore"):
        p, q, loss, error = _cells(step, edges)
        if adding:
            masses, values = q, -_amplified(loss - 2 * error, rate)
        else:
            masses, values = rate * p + (1 - rate) * q, _amplified(loss + 2 * error, rate)
        masses, values = masses * (1 + error), values + np.abs(values) * _ROUNDING
    finite = (masses > 0) & np.isfinite(values)
    if isinstance(step, Gaussian):
        # Sampling would turn the cut tails into a far, finite loss, which would swamp the moments.
        finite &= np.isfinite(loss)
    return Losses(values[finite], masses[finite], float(masses[~finite].sum()))


def _cells(step: Step, edges: Floats) -> Cells:
    """Between `edges` of the loss, then single outcomes. In each step, Q mirrors P."""
    reach = float(edges[-1])
    if isinstance(step, Gaussian):
        mu = 1 / step.noise_multiplier
        p, p_error, beyond = _normal(edges / mu - mu / 2)
        q, q_error, _ = _normal(edges / mu + mu / 2)
        error = np.maximum(p_error, q_error)
        # A cell too thin or too far out to measure is taken to give the unit away.
        vague = ~(error < 0.25)
        beyond += max(float(p[vague].sum()), float(q[vague].sum())) * 2
        inner = Cells(*(field[~vague] for field in (p, q, np.log(p / q), error)))
        likely = 0.0
    elif isinstance(step, Laplace):
        start, width = edges[:-1], np.diff(edges)
        part = -np.expm1(-width / 2) / 2
        p, q = np.exp((edges[1:] - reach) / 2) * part, np.exp(-(start + reach) / 2) * part
        inner = Cells(p, q, start + width / 2, np.full(len(p), _ROUNDING * (1 + reach)))
        likely, beyond = 0.5, 0.0
    else:
        inner = Cells(*np.empty((4, 0)))
        likely, beyond = (1 - step.delta) / (1 + math.exp(-reach)), step.delta
    atoms = np.array([beyond, likely, likely * math.exp(-reach), 0])
    losses = np.array([math.inf, reach, -reach, -math.inf])
    outer = Cells(atoms, atoms[::-1], losses, np.full(4, _ROUNDING))
    return Cells(*map(np.concatenate, zip(inner, outer, strict=True)))


def _normal(x: Floats) -> tuple[Floats, Floats, float]:
    """The standard normal's mass between the points, its relative error, and the mass outside."""
    tails = np.fromiter(map(math.erfc, (np.abs(x) * math.sqrt(0.5)).tolist()), float, len(x)) / 2
    across = (x[:-1] < 0) & (x[1:] >= 0)
    masses = np.where(across, 1 - tails[:-1] - tails[1:], np.abs(np.diff(tails)))
    slips = _ROUNDING * tails * (1 + x**2) + 1e-305
    return masses, (slips[:-1] + slips[1:]) / masses, float(tails[0] + tails[-1]) * 2


def _amplified(loss: Floats, rate: float) -> Floats:
    if rate == 1:
        return loss
    far = np.logaddexp(math.log1p(-rate), math.log(rate) + loss)
    change = rate * np.expm1(np.minimum(loss, 700))
    return np.where((loss < 700) & (change > -0.5), np.log1p(change), far)


def _unamplified(loss: Floats, rate: float) -> Floats:
    if rate == 1:
        return loss
    capped = np.minimum(loss, 40)
    with np.errstate(divide="ignore"):
        low = np.log(np.maximum(np.exp(capped) - (1 - rate), 0) / rate)
        near = np.log1p(np.maximum(np.expm1(capped) / rate, -1))
    return np.select([loss < -1, loss < 40], [low, near], loss - math.log(rate))
