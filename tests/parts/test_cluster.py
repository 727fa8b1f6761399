"""What is particular to Dask: its types, and workers that die in mid-job."""

import os
import signal
import tempfile

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._dp.recording import recording
from tirai._engine import hashing
from tirai._engine.ops import by_person
from tirai._io.opening import open_table
from tirai._io.sink import Sink
from tirai.queries import _bounded_rows

ROWS = np.arange(3000)
FRAME = pl.DataFrame({"who": ROWS % 100, "age": ROWS * 7 % 61, "zip": ROWS * 11 % 307})


@pytest.fixture
def table(cluster, little_memory):
    cluster.wait_for_workers(2, timeout=60)
    return dd.from_pandas(FRAME.to_pandas(), npartitions=4)


@pytest.fixture
def kill_in(cluster, tmp_path):
    """Kills the first worker to finish its third call of a function, with all that it holds."""
    mark = tmp_path / "killed"

    def arrange(owner, name):
        def patch():
            real, calls = getattr(*(target := (owner(), name))), []

            def deadly(*arguments):
                result = real(*arguments)
                calls.append(None)
                if len(calls) == 3:
                    try:
                        mark.touch(exist_ok=False)
                    except FileExistsError:
                        return result
                    os.kill(os.getpid(), signal.SIGKILL)
                return result

            setattr(*target, deadly)

        cluster.run(patch)

    yield arrange
    assert mark.exists()


@pytest.mark.parametrize(
    "place",
    [(lambda: hashing, "hashes"), (lambda: _bounded_rows._Partition, "bound")],
    ids=["shuffling", "bounding"],
)
def test_a_killed_worker_makes_no_second_release_and_no_person_count_twice(
    table, kill_in, place, tmp_path
):
    kill_in(*place)
    budget = tirai.Budget(2, ledger=tmp_path / "ledger.db")
    private = tirai.private(table, budget, person="who", max_groups=1, max_rows=3)
    with recording() as draws:
        private.agg(tirai.count(), epsilon=1)
    assert ([draw.exact.tolist() for draw in draws], budget.spent) == ([[300]], 1)


def test_a_worker_killed_as_it_writes_leaves_the_same_release(table, kill_in, tmp_path):
    kill_in(lambda: Sink, "_write_part")
    table = table.repartition(npartitions=8)
    found = tirai.anonymize(table, ["age", "zip"], k=5, output=tmp_path / "out")
    expected = tirai.anonymize(FRAME, ["age", "zip"], k=5)
    assert_frame_equal(pl.read_parquet(tmp_path / "out"), expected.frame, check_row_order=False)
    assert found.risk == expected.risk


def test_a_release_without_an_output_comes_back_as_a_polars_frame(table):
    found, expected = (tirai.anonymize(each, "age", k=60) for each in (table, FRAME))
    assert_frame_equal(found.frame, expected.frame)


def test_a_worker_that_hashes_in_another_way_is_refused(table, cluster):
    def reseed(by):
        real = hashing.hashes
        hashing.hashes = getattr(real, "real", None) or (lambda f, b, seed: real(f, b, seed + by))
        if by:
            hashing.hashes.real = real

    cluster.run(reseed, 1)
    try:
        with pytest.raises(tirai.TiraiError, match="another build"):
            tirai.risk(table, ["age", "zip"])
    finally:
        cluster.run(reseed, 0)


def test_categories_a_named_index_and_empty_partitions_count_as_in_pandas(cluster, little_memory):
    words = pd.Series([f"word {n % 211}" for n in ROWS], name="word")
    frame = pd.DataFrame({"word": words, "none": pd.NA}, index=pd.Index(ROWS // 2, name="day"))
    frame = frame.assign(word=words.to_numpy(), none=pd.array([None] * 3000, "string"))
    frame["kept"] = frame.index >= 400
    # Each partition finds its own categories.
    table = dd.from_pandas(frame, npartitions=5).astype({"word": "category"})
    quasi = ["word", "none"]
    assert tirai.risk(table[table["kept"]], quasi) == tirai.risk(frame.loc[400:], quasi)
    assert tirai.anonymize(table, "word", k=2).frame.columns == list(frame.columns)


def test_what_partitions_cannot_give_is_refused(table):
    with pytest.raises(ValueError, match="one row at a time"):
        tirai.risk(table, pl.col("age").rank())
    with pytest.raises(TypeError, match="other than object"):
        tirai.risk(
            table.assign(other=table["age"].map(str, meta=("age", "int64")).astype(object)), "age"
        )
    untrue = table.map_partitions(lambda part: part + 0.5, meta=table._meta)
    with pytest.raises(TypeError, match="Correct its meta="):
        tirai.risk(untrue, "age")


def test_a_null_that_changes_the_type_of_a_partition_changes_no_result(tmp_path):
    frame = FRAME.with_columns(
        FRAME["who"].clone().scatter(2999, None), word=pl.format("{}", "age").cast(pl.Categorical)
    )
    for number, part in enumerate(frame.iter_slices(1000)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    table = dd.read_parquet(tmp_path)
    assert tirai.risk(table, ["who", "word"]) == tirai.risk(frame, ["who", "word"])
    private = tirai.private(table, tirai.Budget(1e9), person="who", max_groups=1, max_rows=2)
    assert private.agg(tirai.count(), epsilon=1e9)["count"].item() == 200


def test_ids_that_a_partition_may_have_rounded_are_refused(tmp_path):
    for number, ids in enumerate([[2**53 + 1], [2**53 + 1, None]]):
        pl.DataFrame({"who": ids}).write_parquet(tmp_path / f"{number}.parquet")
    with pytest.raises(TypeError, match="dtype_backend"):
        tirai.risk(dd.read_parquet(tmp_path), "who")


def test_an_expression_that_fails_puts_no_cell_in_a_workers_log(table, cluster):
    with pytest.raises(ValueError, match="does not fit") as raised:
        tirai.risk(table, (pl.col("age") * 0 + 987654321).cast(pl.Int8))
    assert "987654321" not in f"{raised.value}{cluster.get_worker_logs()}"


def test_a_shuffle_without_a_client_leaves_no_file(little_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with dask.config.set({"scheduler": "sync", "dataframe.shuffle.method": "disk"}):
        table = dd.from_pandas(FRAME.to_pandas(), npartitions=4)
        assert tirai.risk(table, ["age", "zip"]) == tirai.risk(FRAME, ["age", "zip"])
    assert not list(tmp_path.iterdir())


def test_a_lost_partition_that_comes_back_with_other_people_is_refused(cluster, little_memory):
    def partition(_):
        return pd.DataFrame({"who": np.random.default_rng().integers(0, 100, 1000)})

    kept = open_table(dd.from_map(partition, range(2), meta=partition(0)[:0])).read().persist()
    assert kept.height() == 2000
    cluster.restart_workers(list(cluster.scheduler_info()["workers"]))
    with pytest.raises(tirai.TiraiError, match="compute again changed"):
        by_person(kept, "who")
