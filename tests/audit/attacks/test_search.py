import numpy as np
import polars as pl
import pytest
from tirai import _core
from tirai.audit._attacks.encoding import encode
from tirai.audit._attacks.experiment import NONE, nearest


def random_axis(random):
    """An axis whose codes are sets of points, and the cost between each two by brute force."""
    sets = [
        np.unique(random.integers(0, 60, random.choice([1, 1, 2, 9])))
        for _ in range(random.integers(1, 30))
    ]
    runs = [np.split(points, np.flatnonzero(np.diff(points) > 1) + 1) for points in sets]
    starts = np.cumsum([0, *map(len, runs)]).astype(np.uint32)
    lows, highs = (np.array([r[end] for own in runs for r in own], np.int32) for end in (0, -1))
    step, reach = [(20, 1), (1, 20)][random.integers(2)]
    gaps = np.array([[np.abs(a[:, None] - b).min() for b in sets] for a in sets])
    return _core.Axis(starts, lows, highs, step, reach), np.minimum(gaps, reach) * step


@pytest.mark.parametrize("seed", range(20))
def test_the_search_agrees_with_brute_force(seed):
    random = np.random.default_rng(seed)
    rows, queries, limit = random.choice([1, 65, 2000]), 40, random.choice([0, 25, NONE - 1])
    columns, distances = [], 0
    for _ in range(random.integers(1, 7)):
        axis, costs = random_axis(random)
        codes, asked = (random.integers(0, len(costs), n, np.uint32) for n in (rows, queries))
        columns.append((axis, codes, asked))
        distances = distances + costs[asked][:, codes]
    weights, answers, owners = random.integers(1, 5, (3, rows), np.uint32)
    skips = random.choice([1, 2, NONE], queries).astype(np.uint32)

    found = np.column_stack(_core.nearest(columns, weights, answers, owners, skips, limit))

    for got, each, skip in zip(found.tolist(), distances, skips, strict=True):
        allowed = (owners != skip) & (each <= limit)
        expected = [NONE, 0, NONE, 0]
        if allowed.any():
            tied = allowed & (each == each[allowed].min())
            votes = np.bincount(answers[tied], weights[tied])
            winners = np.flatnonzero(votes == votes.max())
            expected = [each[tied][0], votes.sum(), winners[len(winners) // 2], votes.max()]
        assert got == expected


def test_the_distance_is_gowers():
    random, unit = np.random.default_rng(0), 2**24
    numbers, words = random.normal(size=(2, 500)), random.choice(list("abc"), (2, 500))
    columns = {
        name: encode([pl.Series(cells[0])], pl.Series(cells[1]), None, unit)
        for name, cells in {"number": numbers, "word": words}.items()
    }
    found = nearest(
        columns,
        {name: column.released for name, column in columns.items()},
        {name: column.known for name, column in columns.items()},
    )
    gower = np.abs(numbers[0][:, None] - numbers[1]) / np.ptp(numbers)
    gower += words[0][:, None] != words[1]
    assert found.distance / unit == pytest.approx(gower.min(axis=1), abs=1e-6)
