"""Columns of uncommon types, and the types that text gets in Parquet."""

import datetime as dt
import random
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tirai
from tirai._engine.create import from_partitions
from tirai._io.exact_types import with_exact_types
from tirai._io.opening import collect

KEY = bytes(range(32))
WARDS = ["a", "b"] * 10
MAILS = [f"user{n}@example.org" for n in range(20)]
NINE, WIDE = dt.datetime(2024, 1, 1, 9, tzinfo=dt.UTC), "1" * 45 + ".50"
WITH_TEXT = {
    "map": pa.array([[("contact", mail)] for mail in MAILS], pa.map_(pa.string(), pa.string())),
    "json": pa.array([f'{{"contact": "{mail}"}}' for mail in MAILS], pa.json_()),
}
# What each is written as, and what it is read as.
FOREIGN = {
    "offset": (pa.array([NINE] * 20, pa.timestamp("ms", "+05:30")), NINE),
    "decimal": (pa.array([Decimal(WIDE)] * 20, pa.decimal256(50, 2)), WIDE),
    "listed": (pa.array([[Decimal(WIDE)]] * 20, pa.list_(pa.decimal256(50, 2))), [WIDE]),
}


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def released(**columns):
    table = {"file": "t.parquet", "unit": "row", "columns": {"ward": "keep", **columns}}
    policy = {"version": 1, "purpose": "test", "tables": {"t": table}}
    return tirai.release.run(policy).tables["t"]


@pytest.mark.parametrize("kind", WITH_TEXT)
def test_text_in_a_map_or_in_json_is_searched_and_carried_through(kind):
    pq.write_table(pa.table({"ward": WARDS, "extra": WITH_TEXT[kind]}), "t.parquet")
    assert tirai.scan("t.parquet")["role"][1] == "identifier"
    assert tirai.find_identifiers("t.parquet").row(0)[:3] == ("extra", "email", 20)
    assert released(extra="drop").columns == ["ward"]
    with pytest.raises(tirai.TiraiError, match="extra"):
        tirai.anonymize("t.parquet", "ward", k=2, output="out.parquet")
    tirai.anonymize("t.parquet", "ward", k=2, keep="extra", output="out.parquet")
    written = pq.read_table("out.parquet")["extra"].to_pylist()
    assert sorted(written) == sorted(WITH_TEXT[kind].to_pylist())


@pytest.mark.parametrize("kind", FOREIGN)
@pytest.mark.parametrize("given", ["t.parquet", "t.arrow", "table"])
def test_a_type_that_polars_lacks_keeps_its_values_and_prints_no_panic(kind, given, capfd):
    cells, expected = FOREIGN[kind]
    pq.write_table(table := pa.table({"ward": WARDS, "extra": cells}), "t.parquet")
    with pa.ipc.new_file("t.arrow", table.schema) as file:
        file.write(table)
    given = table if given == "table" else given
    assert tirai.k_anonymity(given, "ward") == 10
    tirai.anonymize(given, "ward", k=2, keep="extra", output="out.parquet")
    assert pl.read_parquet("out.parquet")["extra"].to_list() == [expected] * 20
    assert not capfd.readouterr().err


def test_an_interval_is_its_text():
    duckdb = pytest.importorskip("duckdb")
    duckdb.sql("copy (select interval '1 month 35 days 1.5 seconds' as stay) to 't.parquet'")
    assert collect("t.parquet").item() == "P1M35DT1.5S"
    nanoseconds = pa.table({"stay": [pa.MonthDayNano([1, -2, 3]), None]})
    assert collect(nanoseconds)["stay"].to_list() == ["P1M-2DT0.000000003S", None]


def test_a_column_that_cannot_be_decoded_is_named_and_stops_no_other_job():
    table = pa.table({"ward": WARDS, "odd": pa.array([b"abcde"] * 20, pa.binary(5))})
    pq.write_table(
        table, "t.parquet", use_dictionary=False, column_encoding={"odd": "BYTE_STREAM_SPLIT"}
    )
    assert tirai.anonymize("t.parquet", "ward", k=2, drop="odd", output="out.csv").risk.k == 10
    with pytest.raises(tirai.TiraiError, match="the column 'odd'"):
        tirai.risk("t.parquet", "odd")


def test_periods_and_intervals_of_pandas_are_their_text_where_used_and_else_unchanged():
    months = pd.period_range("2024-01", periods=2, freq="M").repeat(10)
    table = pd.DataFrame({"ward": WARDS, "month": months, "band": pd.cut([1, 7] * 10, [0, 5, 9])})
    assert tirai.scan(table).height == 3
    used = tirai.anonymize(table, ["month", "band"], k=5).frame
    assert used.row(1) == ("b", "2024-01", "(5, 9]")
    tirai.anonymize(table, "ward", k=5, output="out.parquet")
    assert sorted(pd.read_parquet("out.parquet")["month"]) == list(months)
    tirai.anonymize(table, "ward", k=5, output="out.csv")
    assert set(pl.read_csv("out.csv")["band"]) == {"(0, 5]", "(5, 9]"}


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        (["7", None, "-12"], pl.Int64),
        (["0.5", "1234.25"], pl.Float64),
        (["1.50", "20.25"], pl.Decimal(38, 2)),
        (["2024-12-31", None], pl.Date),
        (["true", "false"], pl.Boolean),
        *((cells, pl.String) for cells in (["12345", "02180"], ["7", "1" * 20], ["7", "7.5"])),
        *((cells, pl.String) for cells in (["7", "+8"], ["1.5", "1.50"], ["true", "True"], [None])),
    ],
    ids=str,
)
def test_text_gets_the_type_that_writes_every_partition_back(cells, dtype):
    parts = [pl.DataFrame({"x": [cell]}, {"x": pl.String}) for cell in cells]
    typed, schema = with_exact_types(from_partitions(lambda: parts), parts[0].schema)
    assert schema["x"] == typed.collect()["x"].dtype == dtype


def test_random_text_is_written_back_exactly():
    draw = random.Random(0)
    cells = {
        str(n): ["".join(draw.choices("0012..-", k=draw.randint(1, 4))) for _ in "ab"]
        for n in range(150)
    }
    typed, schema = with_exact_types(
        from_partitions(lambda: [pl.DataFrame(cells)]), dict.fromkeys(cells, pl.String())
    )
    assert typed.collect().cast(pl.String).to_dict(as_series=False) == cells
    assert set(schema.dtypes()) >= {pl.String(), pl.Int64()}


@pytest.mark.parametrize("ending", ["parquet", "arrow"])
def test_only_a_file_of_text_gets_types_on_its_way_out(ending):
    table = pl.DataFrame(
        {"ward": WARDS, "zip": ["02180", "12345"] * 10, "visits": ["3", "14"] * 10}
    )
    table.write_csv("t.csv")
    out = f"out.{ending}"
    for given, visits in (("t.csv", pl.Int64), (table, pl.String)):
        for job in (
            lambda t: tirai.anonymize(t, "ward", k=2, output=out).frame,
            lambda t: tirai.pseudonymize(t, "ward", key=KEY, domain="d", output=out),
        ):
            assert (
                job(given).collect().dtypes == collect(out).dtypes == [pl.String, pl.String, visits]
            )
    columns = dict.fromkeys(table.columns, "keep")
    tables = {"t": {"file": "t.csv", "unit": "row", "columns": columns}}
    policy = {"version": 1, "purpose": "test", "output": "o", "format": "parquet", "tables": tables}
    tirai.release.run(policy)
    assert pl.read_parquet("o/**/t.parquet").dtypes == [pl.String, pl.String, pl.Int64]
