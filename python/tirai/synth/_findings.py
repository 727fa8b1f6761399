"""What an analyst would notice in a copy at a glance. It reads the real rows and is not private."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from tirai import _core
from tirai._base.arrays import Floats
from tirai._columns.frames import is_ordered
from tirai.synth import _points
from tirai.synth._column import Codes

# Values are compared on so many rows of each table, and the classifier sees fewer.
_ROWS, _ROWS_TO_CLASSIFY = 200_000, 20_000
_MOST_PAIRS, _MOST_DIFFERENCES, _MOST_FEATURE_PAIRS, _ROUNDS = 2000, 30, 300, 12
# A combination is a rule if independent columns would have given it so many real rows.
_EXPECTED_ROWS = 20


class Finding(NamedTuple):
    """A figure of some `columns` in each table. `gap` goes from 0, for the same, to 1."""

    kind: str
    columns: list[str]
    real: float
    synthetic: float
    gap: float
    summary: str


class Compared(NamedTuple):
    """A column's cells and codes in the real table, the synthetic one, and any held-out one."""

    name: str
    labels: list[str]
    codes: list[Codes]
    cells: list[pl.Series]


def compare_pairs(
    columns: Sequence[Compared], tables: Sequence[_core.Table]
) -> tuple[list[Finding], float]:
    """The findings on pairs of columns, and the classifier's area under the curve."""
    pairs = sorted(combinations(range(len(columns)), 2), key=lambda pair: pair[1] - pair[0])
    rows = [_some_rows(len(codes), _ROWS) for codes in columns[0].codes[:2]]
    points = {
        at: [_points.to_points(cells[some]) for cells, some in zip(each.cells, rows, strict=False)]
        for at, each in enumerate(columns)
        if is_ordered(each.cells[0].dtype)
    }
    findings, near = list[Finding](), list[list[pl.Series]]()
    for i, j in pairs[:_MOST_PAIRS]:
        a, b = columns[i], columns[j]
        counts = [table.count([(i, j)]).reshape(len(a.labels), -1) for table in tables]
        findings += [*_joint_nulls(a, b), *_broken_rules(a, b, counts)]
        if i in points and j in points:
            findings += _correlation(a, b, points[i], points[j])
            if unit := _points.conversion(a.cells[0].dtype, b.cells[0].dtype):
                gaps = [y - x * unit for x, y in zip(points[i], points[j], strict=True)]
                findings += _broken_order(a, b, gaps)
                if _width(gaps[0]) < min(_width(points[i][0] * unit), _width(points[j][0])):
                    findings += _difference(a, b, gaps)
                    near += [gaps] * (len(near) < _MOST_DIFFERENCES)
    features = [[codes[some] for codes, some in zip(c.codes, rows, strict=False)] for c in columns]
    return findings, _distinguishability(features + [_quantile_codes(each) for each in near])


def _some_rows(rows: int, most: int) -> np.ndarray:
    """Sorted, so that a table of no more than `most` rows is taken as it is."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def _width(points: pl.Series) -> float:
    """Of the middle 90%."""
    return (points.quantile(0.95) or 0) - (points.quantile(0.05) or 0)


def _joint_nulls(a: Compared, b: Compared) -> Iterator[Finding]:
    """Of the rows in which either column is null, the share in which both are."""
    if not (a.cells[0].has_nulls() and b.cells[0].has_nulls()):
        return
    sides = [(x.is_null(), y.is_null()) for x, y in zip(a.cells[:2], b.cells[:2], strict=True)]
    real, copy = (int((x & y).sum()) / max(int((x | y).sum()), 1) for x, y in sides)
    said = f"are null together in {copy:.1%} of the rows where either is, and really in {real:.1%}"
    yield _finding("joint nulls", a, b, real, copy, abs(real - copy), said)


def _broken_rules(a: Compared, b: Compared, counts: list[np.ndarray]) -> Iterator[Finding]:
    """Combinations that no real row has, though it would by chance.

    The gap is the copy's rows with one, as a share of what independent columns would give.
    """
    real, copy = counts[0].astype(float), counts[1] / counts[1].sum()
    expected = np.outer(real.sum(axis=1), real.sum(axis=0)) / real.sum()
    if (broken := copy * (never := (real == 0) & (expected >= _EXPECTED_ROWS))).any():
        x, y = np.unravel_index(broken.argmax(), broken.shape)
        share = float(broken.sum())
        said = (
            f"combine as in no real row, such as {a.labels[x]} with {b.labels[y]}, "
            f"in {share:.2%} of the rows"
        )
        gap = min(share * real.sum() / expected[never].sum(), 1)
        yield _finding("rule", a, b, 0, share, gap, said)


def _broken_order(a: Compared, b: Compared, gaps: list[pl.Series]) -> Iterator[Finding]:
    """One real column is never above the other. Chance would break that half the time."""
    for sign, word in ((1, "above"), (-1, "below")):
        real, copy = (int((each * sign < 0).sum()) / max(each.count(), 1) for each in gaps)
        if gaps[0].count() >= _EXPECTED_ROWS and not real and copy:
            said = f"have the first {word} the second in {copy:.2%} of the rows, and really in none"
            yield _finding("rule", a, b, 0, copy, min(2 * copy, 1), said)


def _correlation(
    a: Compared, b: Compared, xs: list[pl.Series], ys: list[pl.Series]
) -> Iterator[Finding]:
    real, copy = (pl.select(pl.corr(x, y)).item() for x, y in zip(xs, ys, strict=True))
    if real is not None and math.isfinite(real):
        # A column that has become constant goes with nothing.
        copy = copy if copy is not None and math.isfinite(copy) else 0.0
        said = f"have a correlation of {copy:.3f}, and really of {real:.3f}"
        yield _finding("correlation", a, b, real, copy, min(abs(real - copy), 1), said)


def _difference(a: Compared, b: Compared, gaps: list[pl.Series]) -> Iterator[Finding]:
    """The medians of the second column less the first, and Kolmogorov's distance."""
    real, copy = (np.sort(each.drop_nulls().to_numpy()) for each in gaps)
    if not (len(real) and len(copy)):
        return
    # The last bits of a difference of floats are no fault.
    places = np.append(real, copy)
    places += 1e-9 * np.abs(places) + 1e-9 * float(np.abs(real).mean())
    shares = [np.searchsorted(each, places, "right") / len(each) for each in (real, copy)]
    dtype, medians = b.cells[0].dtype, [float(np.median(each)) for each in (real, copy)]
    unit = _points.conversion(dtype, pl.Float64()) or 86_400 / _points.ticks_a_day(dtype)
    medians, word = [each * unit for each in medians], " s" * dtype.is_temporal()
    said = f"differ by a median of {medians[1]:,.6g}{word}, and really of {medians[0]:,.6g}{word}"
    gap = np.abs(shares[0] - shares[1]).max()
    yield _finding("difference", a, b, medians[0], medians[1], gap, said)


def _finding(
    kind: str, a: Compared, b: Compared, real: float, copy: float, gap: float, said: str
) -> Finding:
    summary = f"{a.name!r} and {b.name!r} {said}."
    return Finding(kind, [a.name, b.name], float(real), float(copy), float(gap), summary)


def _quantile_codes(sides: list[pl.Series]) -> list[Codes]:
    real = sides[0].drop_nulls().to_numpy()
    edges = np.unique(np.quantile(real, np.linspace(0.001, 0.999, 21))) if len(real) else real
    codes = list(range(1, len(edges) + 2))
    return [_core.locate(each, edges.tolist(), codes, [0] * 4) for each in sides]


def _distinguishability(features: list[list[Codes]]) -> float:
    """The area under the curve of a classifier of real and synthetic rows, on rows it has not seen.

    It is boosted: each round adds a table over the one or two features that explain most.
    """
    rows = min(_ROWS_TO_CLASSIFY, *map(len, features[0])) // 2 * 2
    if not rows:
        return 0.5
    # Equal tables give both sides the same rows, and then nothing to learn.
    orders = [np.random.default_rng(0).permutation(len(side))[:rows] for side in features[0]]
    stacked = [np.stack([side[at] for side, at in zip(f, orders, strict=True)]) for f in features]
    codes = [each.T.ravel().astype(np.intp) for each in stacked]
    near = sorted(combinations(range(len(codes)), 2), key=lambda pair: pair[1] - pair[0])
    pairs = (codes[a] * (codes[b].max() + 1) + codes[b] for a, b in near)
    keys = [np.unique_inverse(each)[1] for each in (*codes, *islice(pairs, _MOST_FEATURE_PAIRS))]
    # The rows alternate between real and synthetic. The first half trains.
    scores, labels = np.zeros(2 * rows), np.arange(rows) % 2

    def fit(key: np.ndarray, errors: Floats, weights: Floats) -> tuple[float, Floats]:
        """The gain beyond what chance gives a table of that size, and Newton's step."""
        sums, sizes = (np.bincount(key[:rows], each, key.max() + 1) for each in (errors, weights))
        return float(((sums**2 - 1.5 * sizes) / (sizes + 5)).sum()), sums / (sizes + 5)

    for _ in range(_ROUNDS):
        chances = 1 / (1 + np.exp(-scores[:rows]))
        fits = [fit(key, labels - chances, chances * (1 - chances)) for key in keys]
        (gain, steps), key = max(zip(fits, keys, strict=True), key=lambda each: each[0][0])
        if gain <= 0:
            break
        scores += steps[key]
    ranks = pl.Series(scores[rows:]).rank().to_numpy()
    return float((ranks[1::2].mean() - ranks[::2].mean()) / rows + 0.5)
