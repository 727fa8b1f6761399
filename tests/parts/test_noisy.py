"""Streamed and on a cluster, noise is added once to the same exact totals."""

import datetime as dt
import warnings

import numpy as np
import polars as pl
import pytest
import tirai
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from tirai import _core
from tirai._engine.ops import ROWS, count_by, select_by_count
from tirai._io.opening import open_table
from tirai.synth import _model

CITIES = [f"a city with the number {n}" for n in range(5)]
EXACT = 1e9


def orders(rows=2000, people=150):
    random = np.random.default_rng(0)
    city = random.integers(0, 5, rows)
    return pl.DataFrame(
        {
            "who": random.integers(0, people, rows),
            "city": pl.Series(CITIES).gather(city),
            "items": random.integers(1, 5, rows) + city,
            "price": np.where(random.random(rows) < 0.3, 9.99, random.gamma(2, 20, rows)),
            "member": random.random(rows) < 0.2 + 0.1 * city,
        }
    )


def plenty():
    return tirai.Budget(1e11, 0.1)


STATISTICS = [
    tirai.count(),
    tirai.mean("price", bounds=(0, 100)),
    tirai.variance("items", bounds=(0, 10)),
    tirai.median("price", bounds=(0, 100)),
    tirai.histogram("items", [0, 3, 6, 9]),
    tirai.sum("double", bounds="auto"),
]


@pytest.mark.parametrize("keys", [CITIES[::-1], None], ids=["public", "selected"])
def test_one_seed_gives_one_answer_by_row(in_parts, keys):
    def answer(frame):
        table = tirai.private(frame, plenty()).filter(pl.col("items") > 1)
        groups = table.with_columns(double=2 * pl.col("items")).group_by("city", keys=keys)
        return pl.DataFrame(groups.agg(STATISTICS, epsilon=50 if keys else EXACT, seed=1))

    found, expected = answer(in_parts(orders())), answer(orders())
    assert found.height == 5
    # Selection draws for the groups in another order, so its noise is made negligible.
    assert_frame_equal(found, expected, check_exact=bool(keys), rel_tol=1e-3, abs_tol=1e-2)


@pytest.mark.parametrize("keys", [CITIES, None], ids=["public", "selected"])
def test_a_person_whose_rows_span_the_parts_is_bounded_once(in_parts, keys):
    frame = orders(rows=4000, people=20)
    frame = pl.concat([frame, frame.with_columns(who=pl.lit(None, pl.Int64))])
    table = tirai.private(in_parts(frame), plenty(), person="who", max_groups=2, max_rows=3)
    found = table.group_by("city", keys=keys).agg(
        tirai.count(), tirai.count_people(), tirai.histogram("items", [0, 100]), epsilon=EXACT
    )
    assert found["count"].sum() <= 20 * 2 * 3
    assert found["count"].sum() == 120 or (keys is None and found.height < 5)
    # Every pass sees the same sample.
    people, rows = found["people"], found.select(pl.selectors.starts_with("items")).to_series()
    assert (3 * people).to_list() == found["count"].to_list() == rows.to_list()


def test_contribution_bounds_are_estimated_from_the_same_contributions(in_parts):
    def limits(frame):
        table = tirai.private(frame, plenty(), person="who", max_groups="auto", max_rows="auto")
        found = table.group_by("city", keys=CITIES).agg(tirai.count(), epsilon=20, seed=3)
        return found.guarantee.max_groups, found.guarantee.max_rows

    assert limits(in_parts(orders())) == limits(orders()) != (1, 1)


def test_bounding_and_noise_have_the_same_distribution(little_memory):
    """The mean and spread of a count, over runs, each within five standard errors."""
    frame, runs = orders(600, 60), 120

    def counts(table):
        private = tirai.private(table, plenty(), person="who", max_groups=2, max_rows=2)
        groups = private.group_by("city", keys=CITIES)
        return np.array(
            [groups.agg(tirai.count(), epsilon=1, seed=n)["count"] for n in range(runs)]
        )

    streamed, held = counts(frame.lazy()), counts(frame)
    assert (abs(streamed.mean(0) - held.mean(0)) < 5 * held.std(0) * np.sqrt(2 / runs)).all()
    assert streamed.std(0).mean() == pytest.approx(held.std(0).mean(), rel=0.25)


def test_more_groups_than_fit_in_memory_are_selected(in_parts):
    rare = [f"the rare group of person {n}" for n in range(3000)]
    frame = pl.DataFrame({"group": rare + CITIES * 200}).sample(fraction=1, shuffle=True, seed=0)
    found = tirai.private(in_parts(frame), plenty()).group_by("group").agg(tirai.count(), epsilon=5)
    assert found["group"].to_list() == CITIES
    assert found["count"].is_between(180, 220).all()


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([-0.0, 1.5, float("nan"), None]),
        pl.Series(["a", "b", "c", None], dtype=pl.Categorical),
    ],
    ids=["floats", "categories"],
)
def test_a_selected_group_that_a_partition_lacks_is_empty_there(in_parts, keys):
    group = np.repeat(np.arange(4), [400, 500, 600, 700])
    table = tirai.private(in_parts(pl.DataFrame({"key": keys.gather(group), "x": group})), plenty())
    statistics = tirai.count(), tirai.mean("x", bounds=(0, 3)), tirai.median("x", bounds=(0, 3))
    found = table.group_by("key").agg(statistics, epsilon=EXACT)
    assert found["count"].to_list() == [400, 500, 600, 700]
    assert found["x_mean"].round(3).to_list() == found["x_median"].to_list() == [0, 1, 2, 3]


def test_each_count_is_judged_once_and_names_its_own_key(in_parts):
    keys = np.random.default_rng(0).permutation(np.repeat(np.arange(1500), np.arange(1500) % 4 + 1))
    table, judged = count_by(open_table(in_parts(pl.DataFrame({"k": keys}))).read(), ["k"]), []

    def add_noise(counts):
        judged.extend(counts)
        return np.where(counts >= 3, 10 * counts, 0)

    found, verdicts = select_by_count(table, ROWS, add_noise)
    assert len(table.heights()) > 1
    assert sorted(judged) == sorted(np.arange(1500) % 4 + 1)
    assert sorted(found["k"]) == [k for k in range(1500) if k % 4 >= 2]
    assert verdicts.tolist() == (10 * (found["k"] % 4 + 1)).to_list()


def test_a_period_reads_only_its_own_rows(little_memory):
    days = pl.Series("day", [dt.date(2026, 1, 1), dt.date(2026, 1, 2)]).gather(np.arange(2000) % 2)
    budget = tirai.Budget(1e10, period="day").on(days[0])
    table = tirai.private(orders().with_columns(days).lazy(), budget, time="day")
    assert table.agg(tirai.count(), epsilon=EXACT)["count"].item() == 1000


SCHEMA = {"city": CITIES, "items": tirai.Bounds(0, 9), "price": tirai.Bounds(0, 200)}


@pytest.mark.parametrize("method", ["aim", "privbc", "privbayes"])
def test_one_seed_gives_one_model_where_nothing_is_selected(in_parts, method, tmp_path):
    for name, frame in {"parts": in_parts, "held": pl.DataFrame}.items():
        model = tirai.synth.fit(
            frame(orders().drop("who")), epsilon=20, delta=0, schema=SCHEMA, method=method, seed=2
        )
        model.save(tmp_path / name)
    assert (tmp_path / "parts").read_text() == (tmp_path / "held").read_text()


def test_categories_and_spikes_are_learned_and_each_person_is_bounded_once(in_parts):
    heavy = pl.DataFrame({"who": -1, "city": "secret", "items": 1, "price": [7.5] * 1500})
    frame = pl.concat([orders(3000, 1500), heavy], how="diagonal_relaxed")
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    model = tirai.synth.fit(in_parts(frame), epsilon=300, person="who", max_rows=2, method="privbc")
    kept = frame.group_by("who").len()["len"].clip(0, 2).sum()
    assert model.rows == pytest.approx(kept, abs=15)
    copy = model.sample(20_000)
    assert sorted(copy["city"].unique()) == CITIES
    assert (copy["price"] == 9.99).mean() == pytest.approx(0.3, abs=0.06)
    assert 7.5 not in copy["price"]


def test_no_worker_draws_noise(cluster, little_memory):
    import dask.dataframe as dd

    def forbid():
        from tirai._dp.noise import _sampler

        _sampler.cache_clear()
        _core.Sampler = _core.select = _core.Candidates = None

    cluster.run(forbid)
    frame = dd.from_pandas(orders().to_pandas(), npartitions=3)
    table = tirai.private(frame, plenty(), person="who", max_groups="auto", max_rows=2)
    assert table.group_by("city").agg(STATISTICS[:4], epsilon=100).height == 5
    with warnings.catch_warnings(action="ignore"):
        assert tirai.synth.fit(frame, epsilon=100, person="who", max_rows=5).rows > 0


@pytest.mark.parametrize("name", ["copy", "copy.parquet", "copy.csv"])
def test_a_sample_is_written_in_batches(name, tmp_path, monkeypatch):
    monkeypatch.setattr(_model, "_WRITTEN_CELLS", 5000)
    schema = SCHEMA | {"who": "key"}
    model = tirai.synth.fit(orders(), epsilon=20, schema=schema, seed=0)
    copy = model.sample(4321, where=pl.col("items") > 2, output=tmp_path / name).collect()
    copy = copy.cast({"who": pl.Int64, "items": pl.Int64})
    assert copy["who"].to_list() == list(range(1, 4322))
    assert (copy.columns, copy["items"].min()) == (orders().columns, 3)
    assert not copy[:1000].drop("who").equals(copy[1000:2000].drop("who"))
    assert model.sample(0, output=tmp_path / "none").collect().schema == orders().schema


def written_in_python(frame):
    return register_io_source(
        lambda names, *_: iter([frame.select(names or pl.all())]), schema=frame.schema
    )


@pytest.mark.parametrize("given", [pl.DataFrame.clone, pl.DataFrame.lazy, written_in_python])
@pytest.mark.parametrize("columns", [pl.all(), "thing"], ids=["among others", "alone"])
def test_a_column_of_objects_fails_no_count_of_a_large_table(given, columns, little_memory):
    frame = orders().insert_column(0, pl.Series("thing", [object()] * 2000, pl.Object))
    table = tirai.private(given(frame.select(columns)), plenty())
    with pytest.raises(TypeError, match="thing"):
        table.filter(pl.col("thing").is_null())
    with pytest.raises(TypeError, match="thing"):
        table.group_by("thing")
    assert table.agg(tirai.count(), epsilon=EXACT)["count"].item() == 2000
