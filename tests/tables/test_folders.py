"""Parquet whose values Polars would change, and folders whose files are not all current."""

import datetime as dt
import json
import subprocess
import sys
from urllib.parse import quote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tirai
from tirai._io.folders import Files
from tirai._io.opening import collect, open_table
from tirai._io.options import Input, Options

LOGS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5f2c.metadata.json",
    "Spark streaming": "_spark_metadata/0",
}
TIMES = [dt.datetime(2024, 1, 1, 1, 2, 3, 456789), dt.datetime.max, dt.datetime.min, None]


def put(path, content="{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pl.DataFrame({"age": [30]}).write_parquet(path)
    else:
        path.write_text(content)


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(
    "given", ["lake", "lake/t", "lake/t/data", "lake/t/data/y=1", "lake/t/data/y=1/0.parquet", "to"]
)
def test_no_part_of_a_table_with_a_log_is_read_as_plain_parquet(tmp_path, kind, given):
    if (kind, given) == ("Delta Lake", "lake/t"):
        pytest.importorskip("deltalake")
    put(tmp_path / "lake/t/data/y=1/0.parquet")
    put(tmp_path / "lake/t" / LOGS[kind])
    (tmp_path / "to").mkdir()
    (tmp_path / "to/link").symlink_to(tmp_path / "lake/t/data", target_is_directory=True)
    for read in (lambda path: collect(Input(path)), lambda path: tirai.risk(path, "age")):
        with pytest.raises(tirai.TiraiError, match=f"{kind} table"):
            read(tmp_path / given)


def test_a_folder_that_only_resembles_one_is_read(tmp_path):
    for name in ("data/0.parquet", "metadata/0.parquet", "_SUCCESS", f"_old/{LOGS['Delta Lake']}"):
        put(tmp_path / "t" / name)
    put(tmp_path / "metadata/2024-people.metadata.json")
    put(tmp_path / "beside" / LOGS["Delta Lake"])
    assert tirai.risk(tmp_path / "t", "age").rows == 2


def test_a_streams_folder_is_read_while_every_file_is_committed(tmp_path):
    put(tmp_path / "y=1/a b.parquet")
    put(tmp_path / "_spark_metadata/9.compact", "v1\n" + json.dumps({"path": "s3:/a%20b.parquet"}))
    assert tirai.risk(tmp_path, "age").rows == 1
    put(tmp_path / "y=1/failed.parquet")
    with pytest.raises(tirai.TiraiError, match="Spark streaming"):
        tirai.risk(tmp_path, "age")


def partitioned(folder, texts):
    for text in texts:
        put(folder / f"key={quote(text, safe='')}" / "0.parquet")
    return folder


@pytest.mark.parametrize(
    ("texts", "dtype"),
    [
        (["01-02-2026", "03-04-2026"], pl.String),
        (["24-01-15"], pl.String),
        (["2024-1-5", "2024-01-05"], pl.String),
        (["2024/01/05"], pl.String),
        (["2024-01-05T10:00:00+02:00"], pl.String),
        (["10:30"], pl.String),
        (["038.9", "250.00"], pl.String),
        (["1", "1.5"], pl.String),
        (["1e3", "12E4"], pl.String),
        (["+1", "-0"], pl.String),
        (["", "7"], pl.String),
        (["2024-01-05", "1999-12-31"], pl.Date),
        (["-1", "2024"], pl.Int64),
        (["0.5", "2.0"], pl.Float64),
    ],
    ids=str,
)
def test_a_partitions_key_writes_back_as_it_is_spelled(tmp_path, texts, dtype):
    found = open_table(partitioned(tmp_path, texts)).collect()["key"]
    assert (found.dtype, sorted(found.cast(pl.String))) == (dtype, sorted(texts))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("01-02-2026", {"date_format": "%m-%d-%Y"}, "2026-01-02"),
        ("20260102", {"date_format": "%Y%m%d"}, "2026-01-02"),
        ("1.234", {"decimal": ",", "thousands": "."}, "1234"),
        ("-1", {"null": "-1"}, None),
        ("2026", {"null": "NA", "date_format": "%Y%m%d"}, 2026),
    ],
)
def test_the_options_of_reading_hold_for_a_partitions_key(tmp_path, text, options, expected):
    found = (
        open_table(partitioned(tmp_path, [text]), Options(**options)).normalized(["key"]).collect()
    )
    assert found["key"].item() == expected


def int96(path, columns, metadata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(columns)
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter(path, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(metadata or {})
    return path


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("metadata", [None, {"org.apache.spark.version": "3.5.0"}])
def test_int96_times_keep_their_values_at_any_depth(tmp_path, metadata, private):
    unit = pa.timestamp("us")
    columns = {
        "flat": pa.array(TIMES, unit),
        "deep": pa.array([[{"at": time, "n": 1}] for time in TIMES]),
        "map": pa.array([[("at", time)] for time in TIMES], pa.map_(pa.string(), unit)),
    }
    file = int96(tmp_path / "y=1" / "0.parquet", columns, metadata)
    for path in (file, tmp_path):
        found = collect(path, private=private)
        assert found["flat"].to_list() == TIMES
        assert [cell[0]["at"] for cell in found["deep"].to_list()] == TIMES
        assert [cell["at"] for cell in found["map"].to_list()] == TIMES


def test_nanoseconds_are_kept_and_under_dp_decide_nothing(tmp_path):
    fine = {"at": pa.array([1_001], pa.timestamp("ns"))}
    file = int96(tmp_path / "0.parquet", fine)
    assert open_table(file).collect()["at"].dt.epoch("ns").item() == 1_001
    alone = Files.at(tmp_path, private=True).frame.collect_schema()
    int96(tmp_path / "1.parquet", {"at": pa.array(TIMES, pa.timestamp("us"))})
    with pytest.raises(tirai.TiraiError, match="No type holds both"):
        open_table(tmp_path)
    both = collect(tmp_path, private=True)
    assert (both.schema, both["at"].to_list()[1:]) == (alone, TIMES)


@pytest.mark.parametrize("store_schema", [False, True])
def test_times_that_are_stored_as_nanoseconds_keep_their_type(tmp_path, store_schema):
    table = pa.table({"at": pa.array([0], pa.timestamp("ns"))})
    pq.write_table(table, path := tmp_path / "in.parquet", store_schema=store_schema)
    assert open_table(path).schema["at"] == pl.Datetime("ns")


@pytest.mark.skipif(sys.platform != "linux", reason="It counts threads in /proc, and forks.")
def test_importing_starts_no_thread_and_a_fork_then_works():
    program = """
import os, signal, numpy, polars
before = len(os.listdir("/proc/self/task"))
import tirai, tirai.cli, tirai.release._run
assert len(os.listdir("/proc/self/task")) == before
if not os.fork():
    signal.alarm(60)
    ages = polars.DataFrame({"age": list(range(40)) * 25})
    os._exit(tirai.anonymize(ages, ["age"], k=50).risk.k < 50)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)
