"""Cloud URIs, on a mock of S3 on loopback."""

import json

import numpy as np
import polars as pl
import pytest
import tirai
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from tirai._io.sink import Sink
from tirai.cli import main

PEOPLE = pl.DataFrame(
    {
        "age": np.arange(1500) % 70,
        "area": pl.Series(["a b", "c/d", "e"]).gather(np.arange(1500) % 3),
    }
)


@pytest.fixture
def bucket(empty_bucket, little_memory):
    """The keys of a bucket that holds PEOPLE under in/, by Hive partitions."""
    store = empty_bucket("lake")
    PEOPLE.lazy().sink_parquet(pl.PartitionBy("s3://lake/in", key="area", include_key=False))
    return store


def listed(bucket, prefix):
    return sorted(each.key for each in bucket.objects.filter(Prefix=prefix))


def test_a_uri_is_read_by_the_library_and_the_commands(bucket):
    bucket.put_object(Key="in/_SUCCESS", Body=b"")
    PEOPLE.select("age").write_parquet("s3://lake/in/_temporary/area=x/0.parquet")
    expected = tirai.risk(PEOPLE, ["age", "area"])
    assert tirai.risk("s3://lake/in/", ["age", "area"]) == expected
    result = CliRunner().invoke(main, ["risk", "s3://lake/in", "--quasi", "age,area"])
    assert result.stdout == f"{expected}\n"


def test_a_uri_is_scanned_and_released(bucket, tmp_path):
    policy = tmp_path / "policy.toml"
    scanned = CliRunner().invoke(main, ["scan", "s3://lake/in/", "-o", str(policy)])
    assert "1,500 rows" in scanned.stdout
    assert '[tables.in]\nfile = "s3://lake/in/"' in policy.read_text()
    assert CliRunner().invoke(main, ["release", str(policy)]).exit_code == 0
    shared = pl.read_parquet(tmp_path / "release" / "in.parquet")
    assert_frame_equal(shared, PEOPLE, check_row_order=False)


@pytest.mark.parametrize("by", [(), "area"])
def test_a_folder_is_written_with_its_manifest_and_is_never_added_to(bucket, by):
    output = tirai.Output("s3://lake/out", partition_by=by)
    found = tirai.anonymize("s3://lake/in", "age", k=50, output=output)
    expected = tirai.anonymize(PEOPLE, "age", k=50).frame
    assert_frame_equal(found.frame.collect(), expected, check_row_order=False)
    assert tirai.risk("s3://lake/out", ["age", "area"]) == tirai.risk(expected, ["age", "area"])
    manifest = json.load(bucket.Object("out.manifest.json").get()["Body"])
    assert sorted(f"out/{each['path']}" for each in manifest["files"]) == listed(bucket, "out/")
    assert manifest["rows"] == 1500
    with pytest.raises(ValueError, match="not an empty folder"):
        tirai.anonymize("s3://lake/in", "age", k=50, output=output)


def test_an_upload_that_is_cut_short_has_no_manifest(bucket, monkeypatch):
    def write_part(self, folder, schema, number, part, real=Sink._write_part):
        if number == 3:
            raise KeyboardInterrupt
        return real(self, folder, schema, number, part)

    monkeypatch.setattr(Sink, "_write_part", write_part)
    # PEOPLE alone is stored in so few bytes that it is one partition.
    people = PEOPLE.with_columns(pl.from_numpy(np.random.default_rng(0).random((1500, 6))))
    with pytest.raises(KeyboardInterrupt):
        tirai.anonymize(people.lazy(), "age", k=50, output="s3://lake/out")
    assert listed(bucket, "out/")
    assert not listed(bucket, "out.manifest")


def test_one_object_appears_whole_or_not_at_all(bucket, s3_address):
    terms = {"key": bytes(range(32)), "domain": "study"}
    output = tirai.Output("s3://lake/out.parquet", storage_options={"aws_endpoint_url": s3_address})
    late = pl.DataFrame({"day": np.append(np.zeros(5000, np.int32), 10**8)}).cast(pl.Date)
    with pytest.raises(ValueError, match="outside the years"):
        tirai.pseudonymize(late.lazy(), "day", output=output, **terms)
    assert not listed(bucket, "out")
    found = tirai.pseudonymize(PEOPLE.lazy(), "age", output=output, **terms)
    assert_frame_equal(found.collect(), tirai.pseudonymize(PEOPLE, "age", **terms))


def test_a_bucket_that_is_not_there_is_named(bucket):
    with pytest.raises(OSError, match="Cannot read s3://none/in"):
        tirai.risk("s3://none/in", "age")
    with pytest.raises(OSError, match="Cannot write s3://none/out"):
        tirai.anonymize(PEOPLE, "age", k=2, output="s3://none/out")
