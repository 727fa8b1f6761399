"""Upper bounds on epsilon and delta from a plan's privacy-loss distribution, composed by FFT."""

import bisect
import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tirai._base.arrays import Floats
from tirai.accounting._renyi import least, least_delta, least_epsilon
from tirai.accounting._steps import MOST_NOISE, UP, Gaussian, Guarantee, Laplace, Step

_MOST_POINTS, _ROUNDS = 2**21, 13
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


class Part(NamedTuple):
    times: int
    losses: Losses
    log_masses: Floats


def epsilon(steps: list[Step], delta: float, bound: float) -> float:
    """Improves on `bound`. A direction that cannot pass the other is not refined."""
    greatest = 0.0
    for adding in _directions(steps):
        total, found = _Sum(steps, adding, delta * 1e-4), bound
        while found > greatest and total.refine(found):
            found = min(found, total.epsilon(delta, found, enough=greatest))
        greatest = max(greatest, found)
    return greatest


def delta(steps: list[Step], epsilon: float, bound: float) -> float:
    """Improves on `bound`. Each result tells how much of the tails the next may give up."""
    while True:
        tail, found = max(bound * 1e-6, 1e-250), 0.0
        for adding in _directions(steps):
            total = _Sum(steps, adding, tail)
            total.refine(epsilon / 3)
            found = max(found, total.delta(epsilon, enough=found))
        if found >= min(bound, tail * 1e3) or tail == 1e-250:
            return min(found, bound)
        bound = found


def _directions(steps: list[Step]) -> list[bool]:
    return [False, True] if any(step.sample_rate < 1 for step in steps) else [False]


def _merged(steps: list[Step]) -> list[Step]:
    """Unsampled Gaussians add up to one. It is cut into parts whose tails a float can hold."""
    plain = [s for s in steps if isinstance(s, Gaussian) and s.sample_rate == 1]
    square = math.fsum(s.times / s.noise_multiplier**2 for s in plain) * UP
    if not plain:
        return steps
    parts = math.ceil(square / 25)
    multiplier = min(math.sqrt(parts / square), MOST_NOISE)
    whole = replace(plain[0], noise_multiplier=multiplier, times=parts)
    return [whole, *(step for step in steps if step not in plain)]


class _Sum:
    """The total loss of a plan, in one direction. Each shortcut may add `slack` to delta."""

    def __init__(self, steps: list[Step], adding: bool, slack: float) -> None:
        self._steps, self._adding = _merged(steps), adding
        self._runs = sum(step.times for step in self._steps)
        self._slack, self._tail = slack, slack / self._runs
        self._spacing = self._wanted = math.inf
        self._finest = self._finest_spacing()

    def refine(self, epsilon: float) -> bool:
        """Lays out a grid that suits a result near `epsilon`, unless the present one does."""
        wanted = max(self._finest, min(epsilon, 10) / max(80 * math.sqrt(self._runs), 500))
        if wanted * 1.5 > self._wanted:
            return False
        self._wanted = wanted
        self._lay_out(wanted)
        return True

    def _finest_spacing(self) -> float:
        """The grid adds up to spacing^2 / 4 to each run's variance: here 0.1% of the whole."""
        mean = variance = widest = 0.0
        for step in self._steps:
            values, masses, _ = _sketch(step, self._adding, self._tail)
            centre = float(masses @ values)
            mean += step.times * centre
            variance += step.times * float(masses @ (values - centre) ** 2)
            widest = max(widest, float(np.abs(values).max()))
        fine = math.sqrt(variance) / max(16 * math.sqrt(self._runs), 1000)
        return max(fine, 1e-4 * mean / self._runs, widest / _MOST_POINTS, 1e-13)

    def _lay_out(self, spacing: float) -> None:
        self._spacing = spacing
        self._parts: list[Part] = []
        for step in self._steps:
            losses = on_grid(step, self._adding, self._tail, spacing)
            self._parts.append(Part(step.times, losses, np.log(losses.masses)))
        self._cumulant = partial(_cumulant, self._parts)
        kept = sum(n * math.log1p(-min(part.infinite, 1 - 1e-16)) for n, part, _ in self._parts)
        self._infinite = -math.expm1(kept) * (1 + 1e-9)

    def epsilon(self, delta: float, bound: float, enough: float) -> float:
        if self._infinite >= delta:
            return math.inf
        rough, b = least_epsilon(self._cumulant, delta - self._infinite, _ROUNDS)
        if rough <= enough:
            return enough
        if (total := self._composed(b, min(rough, bound))) is None:
            return rough
        values, masses, infinite = total
        shares = -np.expm1(-self._spacing * np.arange(len(values)))

        def left(at: int) -> float:
            return float(delta - infinite - masses[at:] @ shares[: len(values) - at])

        at = bisect.bisect_left(range(len(values)), 0.0, key=left)
        if at == len(values):
            return rough
        # Between two points of the grid, delta is linear in exp(epsilon).
        slope = float(masses[at:] @ (1 - shares[: len(values) - at]))
        back = -math.log1p(-left(at) / slope) if left(at) < slope else math.inf
        point = float(values[at])
        return max(0.0, min(rough, point + abs(point) * 1e-15 - min(back, self._spacing) / UP))

    def delta(self, epsilon: float, enough: float) -> float:
        rough, b = least_delta(self._cumulant, epsilon, _ROUNDS)
        rough += self._infinite
        if rough <= max(enough, self._infinite * (1 + 1e-6), 1e-300):
            return rough
        if (total := self._composed(b, epsilon)) is None:
            return rough
        values, masses, infinite = total
        return min(rough, infinite + float(masses @ -np.expm1(np.minimum(epsilon - values, 0))))

    def _composed(self, b: float, near: float) -> Losses | None:
        for _ in range(8):
            if total := _convolve(self._parts, self._spacing, b, near, self._slack):
                return total._replace(infinite=total.infinite + self._infinite)
            self._lay_out(self._spacing * 1.5)
        return None


def _cumulant(parts: list[Part], b: float) -> float:
    """log E[exp(b * total)], over the finite losses."""
    runs = sum(part.times for part in parts)
    return math.fsum(part.times * _tilted(part, b)[1] for part in parts) + 1e-14 * runs


def _convolve(
    parts: list[Part], spacing: float, b: float, near: float, slack: float
) -> Losses | None:
    """The total from below `near` upwards, or `None` if that takes too many points.

    An FFT's error is a share of the greatest mass, and delta lies far out in the tail. So the
    masses are first tilted by exp(b * loss), which commutes with convolution and brings that tail
    towards the centre. A bound on the error is then added to every mass. What wraps around the
    FFT's window only adds mass, and what lies above the window is counted as infinite.

    `b`, `near` and `slack`, the error in delta to aim for, decide only how tight the result is.
    """
    scale = _cumulant(parts, b)
    # Under a heavy tail a gentler tilt is about as precise, and needs a far smaller window.
    if (gentler := _cumulant(parts, b * 0.7)) + b * 0.3 * near < scale + 2:
        b, scale = b * 0.7, gentler
    # The log of the tilted mass that weighs as much as `slack` does at `near`.
    allowed = max(-60, min(math.log(slack) + b * near - scale, -12))

    def chernoff(sign: int) -> tuple[float, float]:
        return least(lambda t: (_cumulant(parts, b + sign * t) - scale - allowed) / t, _ROUNDS)

    high, steeper = chernoff(1)
    low, high = min(-chernoff(-1)[0], max(0, near - 10 / b)), max(high, near)
    if (points := (high - low) / spacing + 4) > _MOST_POINTS:
        return None

    size, start = _fft_size(points), math.floor(low / spacing) - 1
    tilted, error = _circular(parts, spacing, b, size, np.float64)
    if error * min(size, 1 / (b * spacing)) / (1 + b) > 300 * math.exp(allowed):
        tilted, error = _circular(parts, spacing, b, size, np.longdouble)
    skipped = max(0, -start - 1)  # A loss below 0 adds nothing to any delta.
    values = np.arange(start + skipped, start + size, dtype=np.float64) * spacing
    masses = np.maximum(np.roll(tilted, -start % size)[skipped:], 0) + error
    # Each run's tilted masses were rounded, by a share that grows with their logarithms.
    widest = sum(n * (300 + b * float(np.abs(losses.values).max())) for n, losses, _ in parts)
    logs = np.log(masses) + (scale + 1e-9 + 1e-15 * widest) - b * values
    beyond = _cumulant(parts, b + steeper) - (b + steeper) * (start + size) * spacing
    return Losses(values, np.exp(np.fmin(logs, 0).clip(-700)), 2 * math.exp(min(0, beyond)))


def _circular(
    parts: list[Part], spacing: float, b: float, size: int, dtype: type[np.floating[Any]]
) -> tuple[Floats, float]:
    """The tilted total, modulo `size` points, and a bound on the error of each mass."""
    slip = 4 * float(np.finfo(dtype).eps) * math.log2(size)
    # Most frequencies die out, and are dropped before their powers are taken.
    alive = np.arange(size // 2 + 1)
    product = np.ones(len(alive), np.result_type(dtype, 1j))
    log_bound, growth = np.zeros(len(alive)), np.ones(len(alive))
    for part in parts:
        at = np.rint(part.losses.values / spacing).astype(np.int64) % size
        spectrum = np.fft.rfft(np.bincount(at, _tilted(part, b)[0], size).astype(dtype))[alive]
        bound = np.abs(spectrum).astype(float) + slip
        log_bound += part.times * np.log(bound)
        kept = log_bound > -100
        alive, log_bound = alive[kept], log_bound[kept]
        product = product[kept] * spectrum[kept] ** part.times
        growth = growth[kept] + 2 * part.times / bound[kept]
    whole = np.zeros(size // 2 + 1, product.dtype)
    whole[alive] = product
    error = 2 * slip * float(np.exp(log_bound) @ growth) / size + math.exp(-99)
    return np.fft.irfft(whole, size).astype(float), error


def _tilted(part: Part, b: float) -> tuple[Floats, float]:
    """The masses times exp(b * loss), scaled to sum to 1, and the log of their sum before."""
    weights = part.log_masses + b * part.losses.values
    top = weights.max()
    weights = np.exp(np.maximum(weights - top, -300))
    total = weights.sum()
    return weights / total, float(top + math.log(total))


def _fft_size(points: float) -> int:
    return min(odd << math.ceil(math.log2(max(points / odd, 2))) for odd in (1, 3, 5, 9, 15))


def _sketch(step: Step, adding: bool, tail: float) -> Losses:
    """A rough distribution, from which to choose a grid."""
    return _sampled(step, adding, np.linspace(-1, 1, 257) * _reach(step, tail))


def on_grid(step: Step, adding: bool, tail: float, spacing: float) -> Losses:
    """One step's loss at multiples of `spacing`, never better than the true one.

    A step is a pair of distributions, P with the unit and Q without. Its outcomes are cut into
    cells, each within one interval of the grid. A cell's mass is split between that interval's ends
    so that both its P and its Q are kept. Merging the ends again is post-processing, so the grid's
    pair bounds the step's, in any composition, and errs only in the square of the spacing.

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
