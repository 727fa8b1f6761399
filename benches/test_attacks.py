"""The attacks beside Anonymeter's, on Adult. Both sides' times include coding the tables."""

import polars as pl
import pytest
import tables
import tirai
from tirai.audit._attacks.encoding import encode
from tirai.audit._attacks.experiment import nearest

UNIT = 2**24
SIDES = ("released", "known")


@pytest.fixture
def adult(tmp_path):
    """Three disjoint parts, so that no search ends early on a copy. Nulls are left out, as
    Anonymeter counts two of them as different."""
    table = pl.read_parquet(tables.path("adult.parquet")).drop_nulls()
    table = table.sample(fraction=1, shuffle=True, seed=0)
    parts = {"real": table[:2000], "released": table[4000:], "control": table[2000:4000]}
    for name, part in parts.items():
        part.write_csv(tmp_path / f"{name}.csv")
    return parts.values()


def test_nearest_neighbours(adult, tmp_path, peer, race):
    _, released, queries = adult
    seconds, mean_distance = peer("anonymeter", "run_anonymeter.py", "search", tmp_path, 2000)

    def search():
        columns = {c.name: encode([queries[c.name]], c, None, UNIT) for c in released}
        rows, asked = ({n: getattr(c, side) for n, c in columns.items()} for side in SIDES)
        return nearest(columns, rows, asked).distance

    assert search().mean() / UNIT == pytest.approx(mean_distance, rel=1e-4)
    race(search, {"Anonymeter": seconds}, faster=10)


def test_inference(adult, tmp_path, peer, race):
    real, released, control = adult
    seconds, rate = peer("anonymeter", "run_anonymeter.py", "inference", tmp_path, 1000)

    def attack():
        return tirai.audit.Attacker(real, released, control, trials=1000).inference("income")

    assert attack().rate == pytest.approx(rate, abs=0.08)
    race(attack, {"Anonymeter": seconds}, faster=10)
