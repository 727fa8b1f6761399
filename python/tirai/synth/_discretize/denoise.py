"""Estimates of true counts from noisy ones."""

import numpy as np

from tirai._base.arrays import Floats
from tirai._dp.noise import Noisy


def project(counts: Floats, total: float) -> Floats:
    """The nearest counts that are not negative and have that total."""
    descending = np.sort(counts)[::-1]
    cut = float(((np.cumsum(descending) - total) / np.arange(1, len(counts) + 1)).max())
    return np.maximum(counts - cut, 0)


def stands_out(noisy: Noisy, chance: float) -> bool:
    """Whether the cells, together or any one of them, hold more than noise would."""
    cells = len(noisy.counts)
    together, single = noisy.tail(chance, cells), noisy.tail(chance / cells)
    return bool(noisy.counts.sum() > together or noisy.counts.max() > single)


def thin_out(noisy: Noisy) -> Floats:
    """For cells on a line: halves them again and again, and empties each half that may be noise."""
    weights, peaks = np.zeros(len(noisy.counts)), noisy.counts > noisy.tail(1e-3)
    sums, peaks_before = (np.append(0, np.cumsum(x)).tolist() for x in (noisy.counts, peaks))

    def is_clear(start: int, end: int) -> bool:
        rows = sums[end] - sums[start]
        return bool(
            rows > noisy.tail(0.025, end - start) or peaks_before[end] > peaks_before[start]
        )

    pending = [(0, len(weights), max(sums[-1], 1.0))]
    while pending:
        start, end, rows = pending.pop()
        if end - start == 1:
            weights[start] = rows
            continue
        halves = [(start, (start + end) // 2), ((start + end) // 2, end)]
        kept = [half for half in halves if is_clear(*half)] or halves
        parts = [max(sums[b] - sums[a], 1e-9) for a, b in kept]
        pending += [
            (*half, rows * part / sum(parts)) for half, part in zip(kept, parts, strict=True)
        ]
    return np.where(peaks, noisy.counts, weights)
