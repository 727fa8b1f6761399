"""PrivBC's cores: MIC beside minepy and version 0.1.0, and marginals beside NumPy."""

import math
import time
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import tables
import tirai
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


def test_mic_of_a_million_rows(figure, peer, tmp_path):
    """One run of each version, in processor seconds."""
    random, rows = np.random.default_rng(0), 10**6
    x = random.random(rows)
    frame = pl.DataFrame({"x": x, "y": x + random.random(rows)})
    frame.write_ipc(tmp_path / "pair.arrow")
    seconds, theirs = peer("released", "run_released.py", "mic", tmp_path / "pair.arrow")
    start = time.process_time()
    ours, own = tirai.mic(frame)[0, -1], time.process_time() - start
    figure("difference", abs(ours - theirs), at_most=1e-12)
    note = f"tirai {own:.3g} s, version 0.1.0 {seconds:.3g} s"
    figure("times as fast", seconds / own, at_least=4, note=note)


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
