import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import _core
from tirai._engine.create import from_frame, from_partitions
from tirai.synth._discretize.marginals import CodedRows
from tirai.synth._discretize.search import sample_rows
from tirai.synth._methods import aim
from tirai.synth._methods.privbc import cluster_columns, relation_matrix

METHODS = ["privbayes", "privbc", "aim"]
SCHEMA = {
    "job": ["cook", "nurse", "pilot", "vet"],
    "age": tirai.Bounds(0, 110),
    "pay": tirai.Bounds(0, 10_000),
}


@pytest.mark.parametrize("delta", [0, 1e-9])
@pytest.mark.parametrize("method", METHODS)
def test_dependence_survives(people, method, delta):
    model = tirai.synth.fit(people, epsilon=2, delta=delta, schema=SCHEMA, method=method, seed=0)
    copy = model.sample()
    assert (model.method, model.epsilon, model.delta, model.unit) == (method, 2, delta, "row")
    assert copy.schema == people.schema
    assert len(copy) == pytest.approx(len(people), rel=0.01)
    real, synthetic = (
        t.group_by("job").agg(pl.col("pay", "long_hours").mean()).sort("job")
        for t in (people, copy)
    )
    assert synthetic["pay"].to_list() == pytest.approx(real["pay"].to_list(), abs=120)
    assert synthetic["long_hours"].to_list() == pytest.approx(
        real["long_hours"].to_list(), abs=0.06
    )


@pytest.mark.parametrize("name", ["nltcs", "acs", "adult-coded", "pums-coded"])
@pytest.mark.parametrize("method", METHODS)
def test_real_tables_come_out_far_closer_than_their_shuffled_columns(coded, name, method):
    real, schema = coded(name)
    copy = tirai.synthesize(real, epsilon=1, schema=schema, method=method, seed=0)
    assert copy.schema == real.schema
    shuffled = pl.DataFrame([column.shuffle(seed) for seed, column in enumerate(real)])
    ours, baseline = (tirai.synth.evaluate(real[:, -16:], t).two_way for t in (copy, shuffled))
    assert ours < 0.65 * baseline


def test_aim_finds_a_link_between_two_wide_columns_whose_table_is_nearly_empty():
    random, rows = np.random.default_rng(0), 100_000
    travels = random.random(rows) < 0.5
    leaves, arrives = random.integers(1, 80, (2, rows)) * travels
    # This explains most of the link, so that what is left lies in a few cells.
    works = (travels ^ (random.random(rows) < 0.1)).astype(int)
    real = pl.DataFrame({"leaves": leaves, "arrives": arrives, "works": works})
    schema = {name: range(real[name].max() + 1) for name in real.columns}
    copy = tirai.synthesize(real, epsilon=0.7, schema=schema, seed=0)
    assert ((copy["leaves"] == 0) == (copy["arrives"] == 0)).mean() > 0.95


def test_aim_finds_a_dependence_that_no_pair_shows():
    a, b, c = np.random.default_rng(0).integers(2, size=(3, 20_000)).astype(bool)
    copy = tirai.synthesize(pl.DataFrame({"a": a, "b": b, "c": c, "x": a ^ b}), epsilon=1, seed=0)
    assert (copy["x"] == copy["a"] ^ copy["b"]).mean() > 0.97


@pytest.mark.parametrize(
    "favour", [{"target": "c0"}, {"workload": [("c0", f"c{n}") for n in range(1, 16)]}]
)
def test_what_is_favoured_comes_out_closer(favour):
    random = np.random.default_rng(0)
    effects = random.normal(size=(16, 5, 8)) + random.normal(size=(16, 1, 8)) * 0.3
    hidden = random.integers(5, size=20_000)
    codes = (effects[:, hidden] + random.gumbel(size=(16, 20_000, 8))).argmax(axis=2)
    real = pl.DataFrame({f"c{n}": column for n, column in enumerate(codes)})

    schema = dict.fromkeys(real.columns, range(8))

    def error(**options):
        copy = tirai.synthesize(real, epsilon=5, schema=schema, max_cells=5000, seed=0, **options)
        return np.mean([tirai.synth.evaluate(real[:, [0, n]], copy).two_way for n in range(1, 16)])

    assert error(**favour) < 0.85 * error()


@pytest.mark.parametrize("method", METHODS)
def test_the_model_stays_under_its_cap(people, method):
    model = tirai.synth.fit(people, epsilon=100, method=method, max_cells=400, seed=0)
    assert sum(len(weights) for *_, weights in model._fitted.network) <= 400


def test_clusters_follow_blocks_of_dependence_and_are_joined():
    blocks = np.arange(9) // 3
    dependence = np.where(np.equal.outer(blocks, blocks), 0.8, 0.01) * (1 - np.eye(9))
    dependence[2, 3] = dependence[3, 2] = dependence[0, 8] = dependence[8, 0] = 0.2
    clusters = cluster_columns(dependence)
    assert (clusters // 3 == blocks).all()
    across = relation_matrix(dependence, clusters) & np.not_equal.outer(blocks, blocks)
    assert np.argwhere(np.triu(across)).tolist() == [[0, 8], [2, 3]]


def test_a_seed_gives_one_table_at_any_thread_count(people, tmp_path):
    people.write_parquet(tmp_path / "p.parquet")
    code = "import sys, polars, tirai; t = polars.read_parquet(sys.argv[1]);"
    code += "print(tirai.synthesize(t, epsilon=1, rows=150_000, seed=1).write_csv())"
    command = [sys.executable, "-W", "ignore", "-c", code, tmp_path / "p.parquet"]
    one, three = (
        subprocess.check_output(command, env=os.environ | {"RAYON_NUM_THREADS": n}) for n in "13"
    )
    assert one == three
    assert not tirai.synthesize(people, epsilon=1, rows=99).equals(
        tirai.synthesize(people, epsilon=1, rows=99)
    )


def test_a_large_table_is_scored_on_a_sample_and_measured_whole(monkeypatch):
    monkeypatch.setattr("tirai.synth._discretize.marginals._SCORED_ROWS", 2000)
    monkeypatch.setattr("tirai.synth._discretize.marginals._SCORED_SIGMAS", 0)
    a, b = np.sort(np.random.default_rng(0).integers(5, size=(2, 50_000)), axis=0)
    real = pl.DataFrame({"a": a, "b": b, "c": (a + b) % 5}).sort("a")
    for method in METHODS:
        schema = dict.fromkeys("abc", range(5))
        copy = tirai.synthesize(real, epsilon=20, schema=schema, method=method, seed=0)
        assert tirai.synth.evaluate(real, copy).three_way < 0.01


@pytest.mark.parametrize(("epsilon", "forms"), [(0.1, {1, 2}), (10, {9})])
def test_a_small_budget_tries_a_pair_at_two_resolutions_at_most(epsilon, forms, monkeypatch):
    """A column of 30 bins has coarser forms of 10 and 3."""
    pools, start = [], aim._Pool.__init__

    def noted(pool, *arguments):
        start(pool, *arguments)
        pools.append(sum(len(marginal) == 2 for marginal in pool.weights))

    monkeypatch.setattr(aim._Pool, "__init__", noted)
    real = pl.DataFrame(np.random.default_rng(0).integers(30, size=(30_000, 2)), ["a", "b"])
    tirai.synth.fit(real, epsilon=epsilon, schema=dict.fromkeys("ab", range(30)), seed=0)
    assert pools[0] in forms


@pytest.mark.parametrize("values", [1, 300, 65_534, 70_000])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_one_pass_codes_and_counts_the_distinct_values_or_declines(values, dtype):
    """The last rows hold values that a sample of the column is sure to miss."""
    rows = np.append(np.arange(140_000) % values, [10**12, 10**12])[: 140_000 + 2 * (values < 999)]
    column = pl.Series(rows).cast(dtype).set(pl.Series(rows == 7), None)
    if (found := _core.distinct(column)) is None:
        assert values > 60_000
        return
    codes, first_rows, sizes = found
    assert column.gather(first_rows[codes]).equals(column)
    assert sorted(first_rows) == column.arg_unique().sort().to_list()
    assert sizes.tolist() == np.bincount(codes).tolist()


def test_a_sample_takes_each_row_with_its_chance_whatever_its_place():
    parts = from_partitions(lambda: pl.DataFrame({"at": np.arange(12_000) % 30}).iter_slices(30))
    counts = np.bincount(sample_rows(parts, 0.25, bytes(32)).collect()["at"])
    assert counts.tolist() == pytest.approx([100] * 30, abs=35)


def test_coarser_forms_are_counted_alike_in_memory_and_in_partitions():
    a, b = np.random.default_rng(0).integers(6, size=(2, 999)).astype(np.uint16)
    rows, groupings = pl.DataFrame({"0": a, "1": b}), [(1, [0, 0, 0, 1, 1, 2]), (0, [1, 0] * 3)]
    expected = np.bincount(np.array(groupings[0][1])[b] * 2 + 1 - a % 2)
    for table in (from_frame(rows), from_partitions(lambda: rows.iter_slices(100))):
        for times in (1, 100):
            counts = CodedRows(table, [6, 6]).with_groupings(groupings).count([(2, 3)] * times)
            assert counts.tolist() == expected.tolist() * times
