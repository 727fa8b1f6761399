"""What test_folders.py checks of folders, for URIs on a mock of S3 on loopback."""

import datetime as dt
import io
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tirai
from tirai._io.opening import open_table


@pytest.fixture
def put(empty_bucket):
    store = empty_bucket("logs")

    def put(key, table=None, **options):
        pq.write_table(table or pa.table({"age": [30]}), body := io.BytesIO(), **options)
        store.put_object(Key=key, Body=body.getvalue() if key.endswith(".parquet") else b"{}\n")

    return put


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_no_uri_reads_a_table_with_a_log_as_plain_parquet(put, kind, log):
    for key in ("lake/t/data/y=1/0.parquet", f"lake/t/{log}", "lake/plain/data/0.parquet"):
        put(key)
    tails = ("", "/t/", "/t/data/y=1", "/t/**/*.parquet", "/*/data/*/*", "/t/data/y=1/0.parquet")
    for tail in tails:
        with pytest.raises(tirai.TiraiError, match=kind):
            tirai.risk(f"s3://logs/lake{tail}", "age")
    for tail in ("/plain", "/*/data/*.parquet"):
        assert tirai.risk(f"s3://logs/lake{tail}", "age").rows == 1


def test_times_and_keys_keep_their_values_under_a_uri(put):
    table = pa.table({"at": [dt.datetime.max]})
    put("t/code=038.9/0.parquet", table, use_deprecated_int96_timestamps=True, store_schema=False)
    found = open_table("s3://logs/t").collect()
    assert found.equals(pl.DataFrame({"at": [dt.datetime.max], "code": ["038.9"]}))


def test_a_delta_table_under_a_uri_is_read_by_its_log(empty_bucket, tmp_path):
    delta, store = pytest.importorskip("deltalake"), empty_bucket("logs")
    delta.write_deltalake(tmp_path, pa.table({"age": [30, 31, 31]}))
    delta.DeltaTable(tmp_path).delete("age = 30")
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        store.put_object(Key=f"t/{file.relative_to(tmp_path).as_posix()}", Body=file.read_bytes())
    assert tirai.risk("s3://logs/t", "age").sizes == {2: 1}
