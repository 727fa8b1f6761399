"""The sum of independent privacy losses, by FFT, with every mass bounded from above.

An FFT's error is a share of the greatest mass, and delta lies far out in the tail. So the masses
are first tilted by exp(b * loss), which commutes with convolution and brings that tail towards the
centre. A bound on the error is then added to every mass. What wraps around the FFT's window only
adds mass, and what lies above the window is counted as infinite.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tirai._base.arrays import Floats
from tirai.accounting._losses import Losses
from tirai.accounting._orders import least

MOST_POINTS, ROUNDS = 2**21, 13


class Part(NamedTuple):
    times: int
    losses: Losses
    log_masses: Floats


def cumulant(parts: list[Part], b: float) -> float:
    """log E[exp(b * total)], over the finite losses."""
    runs = sum(part.times for part in parts)
    return math.fsum(part.times * _tilted(part, b)[1] for part in parts) + 1e-14 * runs


def convolve(
    parts: list[Part], spacing: float, b: float, near: float, slack: float
) -> Losses | None:
    """The total from below `near` upwards, or `None` if that takes too many points.

    `b`, `near` and `slack`, the error in delta to aim for, decide only how tight the result is.
    """
    scale = cumulant(parts, b)
    # Under a heavy tail a gentler tilt is about as precise, and needs a far smaller window.
    if (gentler := cumulant(parts, b * 0.7)) + b * 0.3 * near < scale + 2:
        b, scale = b * 0.7, gentler
    # The log of the tilted mass that weighs as much as `slack` does at `near`.
    allowed = max(-60, min(math.log(slack) + b * near - scale, -12))

    def chernoff(sign: int) -> tuple[float, float]:
        return least(lambda t: (cumulant(parts, b + sign * t) - scale - allowed) / t, ROUNDS)

    high, steeper = chernoff(1)
    low, high = min(-chernoff(-1)[0], max(0, near - 10 / b)), max(high, near)
    if (points := (high - low) / spacing + 4) > MOST_POINTS:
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
    beyond = cumulant(parts, b + steeper) - (b + steeper) * (start + size) * spacing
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
