"""PrivBC's cores: MIC beside minepy, and marginals beside NumPy."""

import math
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import tables
import tirai
from timing import best
from tirai import _core


def test_mic(race, figure, peer, tmp_path):
    random = np.random.default_rng(0)
    x = random.random(5000)
    shapes = [np.sin(turns * x) + random.normal(0, turns / 10, 5000) for turns in range(1, 8)]
    columns = np.array([x, *shapes, *random.normal(size=(2, 5000))])
    np.savetxt(tmp_path / "columns", columns)
    seconds, theirs = peer("minepy", "run_minepy.py", tmp_path / "columns")
    frame = pl.DataFrame(list(columns))
    ours = tirai.mic(frame).drop("column").to_numpy()[np.triu_indices(10, 1)]
    figure("greatest difference", np.abs(ours - theirs).max(), at_most=1e-6)
    race(lambda: tirai.mic(frame), {"minepy": seconds}, faster=20)


def test_mic_of_a_million_rows(race):
    """The baseline only counts each grid's points, each in its own pass, scaled up from ten."""
    random, rows = np.random.default_rng(0), 10**6
    x = random.random(rows)
    frame, cells = pl.DataFrame({"x": x, "y": x + random.random(rows)}), int(rows**0.6)
    places, ranks = np.arange(rows), np.argsort(np.argsort(frame["y"].to_numpy()))[np.argsort(x)]

    def count_ten_grids():
        for high in np.linspace(2, cells // 2, 10, dtype=int):
            np.bincount(places * (15 * (cells // high)) // rows * high + ranks * high // rows)

    race(
        lambda: tirai.mic(frame), {"NumPy": best(count_ten_grids) / 10 * cells}, faster=4, rounds=1
    )


@pytest.mark.parametrize("name", ["acs", "adult-coded"])
def test_three_way_marginals(race, name):
    frame, domain = tables.coded(name)
    sizes = [domain[column] for column in frame.columns]
    codes = [column.to_numpy().astype(np.uint16) for column in frame]
    wide = [column.astype(np.intp) for column in codes]
    triples = list(combinations(range(len(sizes)), 3))

    def bincount():
        counts = []
        for a, b in combinations(range(len(sizes) - 1), 2):
            pair = (wide[a] * sizes[b] + wide[b]) * (last := max(sizes[b + 1 :]))
            for c in range(b + 1, len(sizes)):
                cells = np.bincount(pair + wide[c], minlength=math.prod([sizes[a], sizes[b], last]))
                counts.append(cells.reshape(-1, last)[:, : sizes[c]].ravel())
        return np.concatenate(counts)

    def ours():
        return _core.Table(codes, sizes).count(triples)

    assert np.array_equal(ours(), bincount())
    race(ours, {"NumPy": bincount}, faster=10, rounds=20)
