"""Fits a regression to noisy marginals, on synthetic rows. Nothing here reads a private row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tirai import _core
from tirai._base.arrays import Floats, Integers
from tirai.synth._column import Codes
from tirai.synth._linked.features import Features
from tirai.synth._linked.regression import Factor, Target, memory_name

# A cell's truth is 0, or else about what the model expects, give or take one of these shares of
# that. The prior of each is a start, and each table then learns its own.
_SPREADS = np.array([0, 0.02, 0.08, 0.25, 0.7, 2, 8])
_PRIOR = np.array([0.04, 0.22, 0.25, 0.27, 0.17, 0.04, 0.01])
_PRIOR_CELLS = 6
# The usual size of a correlation that the model has not learned yet.
_SLOPE = 0.25
_LEAST_WEIGHT, _SWEEPS = 1e-6, 2


@dataclass(eq=False)
class Measured:
    """Noisy counts, with a row for each context, and the `ratios` by which they bend the model.

    `cells` has the cell of each code, for each combination of the groups that are `given`. Each of
    the `sums` is a coarser table, as the row that each row adds to, and the column for each column.
    """

    given: list[tuple[str, Codes]]
    cells: Integers
    noisy: Floats
    sigma: float
    ratios: Floats
    sums: list[tuple[Integers, Integers]]
    # For each feature that lies in order as the columns do: the place of each row, and of each
    # column. A null has NaN.
    trends: list[tuple[Floats, Floats]]
    # The column of each code, unless that depends on the context.
    columns: Codes | None

    def add(self, noisy: Floats, sigma: float) -> None:
        """Takes in another measurement of the same cells."""
        share = self.sigma**2 / (self.sigma**2 + sigma**2)
        self.noisy = self.noisy + share * (noisy.reshape(self.noisy.shape) - self.noisy)
        self.sigma = sigma * math.sqrt(share)

    def expand(self, table: Floats) -> NDArray[np.float32]:
        return table.ravel()[self.cells].astype(np.float32)

    def factor(self) -> Factor:
        weights = self.expand(self.ratios)
        return Factor(self.given, weights / weights.max(axis=1, keepdims=True))


def pool_margins(tables: Sequence[Measured], base: Floats) -> tuple[Floats, float]:
    """The counts of the codes that agree best with the columns of all `tables`, and their noise.

    What they leave open follows the shares of the `base`.
    """
    groups = np.concatenate([np.eye(t.noisy.shape[1])[:, t.columns] for t in tables])
    sums = np.concatenate([t.noisy.sum(axis=0) for t in tables])
    variances = np.concatenate(
        [np.full(t.noisy.shape[1], t.sigma**2 * len(t.noisy)) for t in tables]
    )
    prior = base / base.sum() * max(sums.sum() / len(tables), 1)
    doubts = (0.5 * prior + 0.02 * prior.mean()) ** 2
    precision = groups.T / variances @ groups + np.diag(1 / doubts)
    counts = prior + np.linalg.solve(precision, groups.T @ ((sums - groups @ prior) / variances))
    return counts, float(np.median(np.diag(precision))) ** -0.5


def refit(
    target: Target,
    fixed: Sequence[Factor],
    measured: Sequence[Measured],
    pooled: Measured | None,
    features: Features,
    weights: Floats,
) -> None:
    """Iterative proportional fitting, on synthetic rows that stand for `weights` of real ones.

    Each table is first cleaned of noise with the help of what the others lead one to expect, as in
    expectation propagation (Minka 2001). `pooled` is the table of `pool_margins`.
    """
    own, last = features[target.name].codes, features[memory_name("last", target.name)].codes
    is_barred = np.isin(np.arange(target.size + 1), target.single).take(last)
    barred = np.where(is_barred, last, np.uint16(target.size))
    chances = _core.Chances(weights.astype(np.float32), target.size, barred)
    for given, factor in fixed:
        chances.scale(_keys(given, features, len(weights)), factor.ravel())
    # The smallest tables are the least noisy, so they have the last word.
    tables = sorted(measured, key=lambda each: -each.noisy.size) + ([pooled] if pooled else [])
    keys = {each: _keys(each.given, features, len(weights)) for each in tables}
    for each in tables:
        if (each.ratios != 1).any():
            chances.scale(keys[each], each.factor().weights.ravel())

    def expected(table: Measured) -> Floats:
        found = chances.expected(keys[table], len(table.cells))
        sums = np.bincount(table.cells.ravel(), found, table.noisy.size)
        return sums.astype(np.float64).reshape(table.noisy.shape)

    # A change to a state that persists is passed on to later rows, which `features` do not show.
    inertia = 0 if target.repeats else _persistence(own, last, weights, target)
    before = {each: _shares(expected(each)) for each in tables if inertia > 0.1}
    goals: dict[Measured, Floats] = {}
    for each in tables * _SWEEPS:
        shares = _shares(counts := expected(each))
        if each is pooled:
            goal = _shares(np.maximum(each.noisy, 0.1 * counts))
        elif each not in goals:
            without = _shares(counts / each.ratios)
            goal = _likely_shares(each, without, counts.sum(axis=1), pooled)
        if each not in goals:
            is_step = any(name == memory_name("last", target.name) for name, _ in each.given)
            goals[each] = goal if is_step else goal + inertia * (before.get(each, goal) - goal)
        steps = np.where(shares > 0, goals[each] / np.maximum(shares, 1e-30), 1).clip(1e-3, 1e3)
        ratios = each.ratios * steps
        ratios = np.maximum(ratios / ratios.max(axis=1, keepdims=True), _LEAST_WEIGHT)
        chances.scale(keys[each], each.expand(ratios / each.ratios).ravel())
        each.ratios = ratios


def _persistence(own: Codes, last: Codes, weights: Floats, target: Target) -> float:
    """How much of a row's code is the last row's: by Cohen's kappa, or by their correlation."""
    later = last < target.size
    own, last, shares = own[later], last[later], weights[later] / weights.sum()
    if (steps := shares.sum()) < 0.01:
        return 0
    shares = shares / steps
    chance = np.square(np.bincount(own, shares)).sum()
    kappa = (shares[own == last].sum() - chance) / max(1 - chance, 1e-9)
    if target.ordered:
        x, y = (each - np.average(each, weights=shares) for each in (own, last))
        kappa = max(kappa, (shares * x * y).sum() / max((shares * x * x).sum(), 1e-9))
    return float(np.clip(kappa * steps**0.5 * 1.2, 0, 0.9))


def _keys(given: Sequence[tuple[str, Codes]], features: Features, rows: int) -> NDArray[np.uint32]:
    keys = np.zeros(rows, np.uint32)
    for name, groups in given:
        keys = keys * np.uint32(int(groups.max()) + 1) + groups.take(features[name].codes)
    return keys


def _shares(table: Floats) -> Floats:
    shares: Floats = table / np.maximum(table.sum(axis=1, keepdims=True), 1e-300)
    return shares


def _likely_shares(
    table: Measured, shares: Floats, totals: Floats, pooled: Measured | None
) -> Floats:
    """Corrects the expected `shares` of each row by coarse sums first, where a trend stands out."""
    noisy, sigma, doubt = table.noisy, table.sigma, (0.15 * totals) ** 2
    if pooled and table.columns is not None:
        margin = np.bincount(table.columns, pooled.noisy[0], noisy.shape[1])
        noisy = noisy + (margin - noisy.sum(axis=0)) / len(noisy)
    trust = doubt / (doubt + sigma**2 * noisy.shape[1])
    totals = np.maximum(totals + trust * (noisy.sum(axis=1) - totals), 0.2 * totals)[:, None]
    for places in table.trends:
        counts = shares * totals
        trend = np.outer(*(_standard(x, counts.sum(axis=1 - at)) for at, x in enumerate(places)))
        slopes = counts * (trend - (shares * trend).sum(axis=1, keepdims=True)) / sigma
        slope = (slopes * (noisy - counts)).sum() / sigma / (np.square(slopes).sum() + _SLOPE**-2)
        shares = _shares(shares * np.exp(np.clip(slope * trend, -2, 2)))
    for rows, columns in table.sums:
        cells = (rows[:, None] * (columns.max() + 1) + columns).ravel()
        sigmas = sigma * np.sqrt(np.maximum(np.bincount(cells), 1))
        seen, expected = (np.bincount(cells, x.ravel()) / sigmas for x in (noisy, shares * totals))
        ratios = (_denoise(seen, expected, 0) + 1e-4 * expected + 1e-9) / (expected + 1e-9)
        shares = _shares(shares * ratios[cells].reshape(shares.shape))
    # A cell that the model leaves empty may still have rows.
    least = np.broadcast_to(0.03 * totals / sigma / noisy.shape[1], noisy.shape).ravel()
    cleaned = _denoise(noisy.ravel() / sigma, (shares * totals).ravel() / sigma, least)
    cleaned = cleaned.reshape(noisy.shape)
    return np.where(cleaned.any(axis=1, keepdims=True), _shares(cleaned), shares)


def _standard(places: Floats, weights: Floats) -> Floats:
    """With a mean of 0 and a variance of 1. NaN becomes 0."""
    weights = weights * ~np.isnan(places) + 1e-300
    centred = np.nan_to_num(places - np.average(np.nan_to_num(places), weights=weights))
    return centred / max(float(np.average(centred**2, weights=weights)) ** 0.5, 0.1)


def _denoise(seen: Floats, expected: Floats, least: Floats | float) -> Floats:
    """The likely counts, by empirical Bayes. All are in units of their noise."""
    variances = (_SPREADS[:, None] * (expected + least)) ** 2
    gains, means = variances / (variances + 1), (_SPREADS > 0)[:, None] * expected
    logs = -((seen - means) ** 2 / (variances + 1) + np.log1p(variances)) / 2
    likelihoods, prior = np.exp(logs - logs.max(axis=0)), _PRIOR
    for _ in range(8):
        found = prior * (likelihoods @ (1 / (prior @ likelihoods)))
        prior = (found + _PRIOR_CELLS * _PRIOR) / (len(seen) + _PRIOR_CELLS)
    posterior = likelihoods * prior[:, None] / (prior @ likelihoods)
    clear = expected > 3
    # Where noise hides which cells are empty, the others have what those lack.
    means = means / np.where(clear, 1, 1 - min(prior[0], 0.9))
    counts: Floats = (posterior * np.maximum(means + (seen - means) * gains, 0)).sum(axis=0)
    # A rule of the real rows shows as a cell that should have stood out, and does not.
    counts[clear & (posterior[0] > 0.4)] = 0
    return counts
