"""An input is never replaced by an output, and a stream is never read twice."""

import datetime as dt
from pathlib import Path

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._engine import sizes
from tirai._engine.create import from_frame
from tirai._io.opening import collect, open_table
from tirai._io.output import open_sink

TOKENS = {"key": bytes(range(32)), "domain": "d"}
TABLE = pl.DataFrame({"n": range(40), "age": [30, 40] * 20})
ARROWS = [f"{number}.arrow" for number in range(4)]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for year in (1, 2, 3):
        Path(f"data/year={year}").mkdir(parents=True)
        TABLE.write_parquet(f"data/year={year}/a.parquet")
    for name in ARROWS:
        TABLE.write_ipc(name)
    for name in ("a.parquet", "b.parquet", "other.pq"):
        TABLE.write_parquet(name)
    TABLE.write_csv("a.csv")
    TABLE.write_ndjson("a.jsonl")
    Path("soft.parquet").symlink_to("a.parquet")
    Path("hard.parquet").hardlink_to("b.parquet")
    Path("linked").mkdir()
    Path("linked/x.parquet").symlink_to("../a.parquet")


def by_view():
    connection = duckdb.connect()
    connection.sql("create view inner_view as from 'a.parquet'; create view v as from inner_view")
    return connection.sql("select * from v")


def unpicklable(plan):
    connection = duckdb.connect()
    return plan.map_batches(lambda rows: connection and rows)


LAST = "data/year=3/a.parquet"
READERS = {
    "csv": (lambda: pl.scan_csv("a.csv").filter(pl.col("n") > 1), "a.csv"),
    "json lines": (lambda: pl.scan_ndjson(Path("a.jsonl").absolute()), "./a.jsonl"),
    "arrow list": (lambda: pl.scan_ipc(ARROWS), ARROWS[2]),
    "arrow list, opaque": (lambda: unpicklable(pl.scan_ipc(ARROWS)), ARROWS[2]),
    "pattern": (lambda: pl.scan_parquet("data/**/*.parquet"), LAST),
    "pattern, opaque": (lambda: unpicklable(pl.scan_parquet("data/**/*.parquet")), LAST),
    "new match": (lambda: pl.scan_parquet("data/*/*.parquet"), "data/year=1/new.parquet"),
    "pruned": (lambda: pl.scan_parquet("data").filter(pl.col("year") == 1), LAST),
    "new in folder": (lambda: pl.scan_parquet("data"), "data/new"),
    "join": (lambda: TABLE.lazy().join(pl.scan_csv("a.csv"), "n"), "a.csv"),
    "concat": (lambda: pl.concat([pl.scan_csv("a.csv"), pl.scan_ipc(ARROWS[0])]), ARROWS[0]),
    "file uri": (lambda: pl.scan_csv(Path("a.csv").absolute().as_uri()), "a.csv"),
    "soft input": (lambda: pl.scan_parquet("soft.parquet"), "a.parquet"),
    "soft output": (lambda: pl.scan_parquet("a.parquet"), "soft.parquet"),
    "hard": (lambda: "b.parquet", "hard.parquet"),
    "link in folder": (lambda: "linked", "a.parquet"),
    "dataset": (lambda: pl.scan_pyarrow_dataset(ds.dataset("data")), LAST),
    "dask folder": (lambda: dd.read_parquet("data").dropna(), LAST),
    "dask csv": (lambda: dd.read_csv("a*.csv"), "a.csv"),
    "dask json": (lambda: dd.read_json("a.jsonl"), "a.jsonl"),
    "dask map": (lambda: dd.from_map(pd.read_parquet, ["a.parquet", "b.parquet"]), "b.parquet"),
    "dask delayed": (lambda: dd.from_delayed([dask.delayed(pd.read_csv)("a.csv")]), "a.csv"),
    "duckdb": (lambda: duckdb.read_parquet("data/*/*.parquet").filter("n > 0"), LAST),
    "duckdb sql": (lambda: duckdb.sql("select * from a.csv"), "a.csv"),
    "duckdb view": (by_view, "a.parquet"),
    "duckdb lazy": (lambda: duckdb.read_csv("a.csv").pl(lazy=True), "a.csv"),
    "earlier output": (
        lambda: tirai.pseudonymize(TABLE, "n", output="a.jsonl", **TOKENS),
        "a.jsonl",
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_no_output_replaces_or_joins_a_file_behind_a_frame(files, name):
    opened, output = READERS[name]
    frame = opened()
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    with pytest.raises(tirai.TiraiError, match="is an input"):
        tirai.pseudonymize(frame, "age", output=output, **TOKENS)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert tirai.pseudonymize(frame, "age", output="other.pq", **TOKENS).collect().height >= 38


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs Linux")
def test_no_output_replaces_an_open_file_or_the_file_of_a_stream(files):
    with Path("a.csv").open("rb") as file:
        for frame in (pl.scan_csv(file), pyarrow.csv.open_csv(file)):
            with pytest.raises(tirai.TiraiError, match="is an input"):
                open_sink("a.csv", frame)


def test_no_manifest_replaces_an_input(files):
    TABLE.write_ndjson("out.manifest.json")
    with pytest.raises(tirai.TiraiError, match="is an input"):
        open_sink("out", pl.scan_ndjson("out.manifest.json"))


def test_text_in_a_plan_that_only_looks_like_a_path_is_no_input(files):
    for frame in (
        pl.scan_csv("a.csv").with_columns(data=pl.lit("b.parquet")),
        duckdb.sql("select *, '/' as a, '.' as b, '*' as c, 'data' as d from 'a.csv'"),
        dd.read_csv("a.csv").assign(data="b.parquet"),
    ):
        for output in ("b.parquet", "data/new.parquet"):
            assert open_sink(output, frame).path.endswith(output)


class Wrapped:
    def __init__(self, inner):
        self.inner = inner

    def __arrow_c_stream__(self, requested_schema=None):
        return self.inner.__arrow_c_stream__(requested_schema)


def reader(table=TABLE):
    return table.to_arrow().to_reader(max_chunksize=5)


def count(frame, budget):
    return tirai.private(frame, budget).agg(tirai.count(), epsilon=1e6)["count"].item()


ONCE = [lambda each: each, Wrapped, pl.scan_arrow_c_stream]
READS = [
    lambda frame: collect(frame).height,
    lambda frame: open_table(frame).read(["age"]).height(),
    lambda frame: count(frame, tirai.Budget(1e6)),
]


@pytest.mark.parametrize("given", ONCE)
@pytest.mark.parametrize("first", READS)
@pytest.mark.parametrize("second", READS)
def test_a_stream_that_tirai_has_read_is_refused(given, first, second):
    stream = given(reader())
    assert first(stream) == 40
    with pytest.raises(tirai.TiraiError, match="read already"):
        second(stream)


@pytest.mark.parametrize("given", ONCE)
def test_a_stream_that_tirai_has_begun_is_refused_and_costs_nothing(given, monkeypatch):
    monkeypatch.setattr(sizes, "HELD", 1)
    monkeypatch.setattr(sizes, "PART", 2**20)
    table = pa.table({"n": pa.array(range(100_000))})
    stream = given(pa.concat_tables([table] * 200).to_reader())
    source, budget = open_table(stream), tirai.Budget(1e6)
    source.read()
    for again in (source.read, lambda: count(stream, budget)):
        with pytest.raises(tirai.TiraiError, match="read already"):
            again()
    assert budget.spent == tirai.Budget(1).spent


@pytest.mark.parametrize("given", ONCE)
@pytest.mark.parametrize("read", READS[:2])
def test_a_stream_that_another_has_read_is_refused(given, read):
    stream = reader()
    frame = given(stream)
    stream.read_all()
    with pytest.raises(tirai.TiraiError, match="read already"):
        read(frame)


@pytest.mark.parametrize("given", ONCE)
def test_no_private_call_tells_an_empty_stream_from_one_row(given):
    for rows in (0, 1):
        stream = reader(TABLE.head(rows))
        assert count(given(stream), tirai.Budget(1e6)) == rows


@pytest.mark.parametrize("rows", [0, 1])
def test_a_second_private_call_is_refused_whatever_the_rows_were(rows):
    count(stream := reader(TABLE.head(rows)), tirai.Budget(1e6))
    with pytest.raises(tirai.TiraiError, match="read already"):
        count(stream, tirai.Budget(1e6))


def test_what_makes_a_new_stream_each_time_is_read_any_number_of_times():
    empty = pa.record_batch({"age": pa.array([], pa.int64())})
    assert collect(pa.RecordBatchReader.from_batches(empty.schema, [empty])).is_empty()
    for frame, rows in (
        (Wrapped(TABLE.to_arrow()), 40),
        (duckdb.from_arrow(TABLE.to_arrow()), 40),
        (duckdb.from_arrow(TABLE.to_arrow()).limit(0), 0),
    ):
        assert [read(frame) for read in READS * 2] == [rows] * 6


@pytest.mark.parametrize("given", ONCE)
def test_a_refused_call_in_memory_leaves_a_stream_unread(given):
    stream = given(reader())
    with pytest.raises(tirai.TiraiError, match="aeg"):
        tirai.pseudonymize(stream, "aeg", **TOKENS)
    assert_frame_equal(collect(stream), TABLE)


@pytest.mark.parametrize(
    ("column", "output", "message"),
    [
        (pl.concat_list("n"), "out.csv", "nested"),
        (pl.struct("n"), "out.xlsx", "nested"),
        (pl.col("n"), "folder.csv", "not a plain file"),
        (pl.col("n"), "missing/out.csv", "no folder"),
        (pl.col("n"), "x" * 300 + ".csv", "too long"),
    ],
)
def test_an_output_that_is_sure_to_fail_is_refused_before_a_row_is_read(
    tmp_path, column, output, message
):
    (tmp_path / "folder.csv").mkdir()
    stream = reader(TABLE.with_columns(more=column))
    with pytest.raises(tirai.TiraiError, match=message):
        tirai.pseudonymize(stream, "age", output=tmp_path / output, **TOKENS)
    assert stream.read_all().num_rows == 40


TEXTS = ["", None, "null", " ", "a/b=c%20*", "é", "007", "true", "2024-01-02", ".", "_x", "NaN"]


@pytest.mark.parametrize(
    "keys",
    [
        *(pl.Series(TEXTS, dtype=t) for t in (pl.String, pl.Categorical)),
        pl.Series(TEXTS, dtype=pl.Enum([text for text in TEXTS if text is not None])),
        pl.Series([None], dtype=pl.Categorical),
        pl.Series([True, False, None]),
        pl.Series([-128, 0, None], dtype=pl.Int8),
        pl.Series([2**64 - 1, None], dtype=pl.UInt64),
        pl.Series([-(2**127), None], dtype=pl.Int128),
        pl.Series([2**128 - 1, None], dtype=pl.UInt128),
        pl.Series([dt.date.min, dt.date.max, None]),
        pl.Series([-800_000, 4_000_000]).cast(pl.Date),
    ],
    ids=lambda keys: str(keys.dtype)[:11],
)
@pytest.mark.parametrize("name", ["key", "_a b%41"])
def test_partitions_read_back_as_they_were(tmp_path, keys, name):
    table = keys.to_frame(name).with_row_index("n").with_columns(second=pl.col(name).reverse())
    target = open_sink(tirai.Output(tmp_path / "out", partition_by=["second", name]))
    assert_frame_equal(target.write(from_frame(table), table.schema).collect().sort("n"), table)
