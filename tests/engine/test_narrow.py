"""Narrow columns stand for exactly the cells that were given, from the first batch to the file."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._engine import sizes
from tirai._engine.create import from_frame, from_partitions
from tirai._engine.narrow import narrowed, widen
from tirai._engine.shuffle import shuffled
from tirai._io.output import open_sink

AT = pl.int_range(3000, eager=True)
WORDS = ["", "é", "a,b", 'say "so"', "two\nlines", "a\ttab", "twelve bytes", "x" * 40, "=1+x", None]
# Later rows need wider types than the first.
TABLE = pl.select(
    at=AT,
    growing=pl.when(AT % 7 > 0).then((AT - 100) ** 3),
    edges=pl.Series([-128, 127, -129, 128, -(2**15) - 1, 2**15], dtype=pl.Int32)[AT // 500],
    word=pl.Series(WORDS)[AT % len(WORDS)],
    many="a value that is long: " + (AT // 4).cast(pl.String),
    unique=AT.cast(pl.String),
    nothing=pl.lit(None, pl.String),
    fraction=AT / 7,
)


@pytest.fixture(params=["frame", "batches", "disk"])
def narrow(request):
    if request.param == "disk":
        request.getfixturevalue("little_memory")

    def store(frame):
        batches = from_partitions(lambda: [frame.clear(), *frame.iter_slices(130)])
        return narrowed(from_frame(frame) if request.param == "frame" else batches, frame.columns)

    return store


def test_narrow_columns_widen_to_the_cells_that_were_given(narrow):
    table = narrow(TABLE)
    found = table.collect()
    assert found.dtypes[:3] == [pl.Int16, pl.Int64, pl.Int32]
    assert list(map(type, found.dtypes[3:6])) == [pl.Categorical, pl.Categorical, pl.String]
    assert table.with_schema()[1] == found.schema
    assert_frame_equal(widen(found, TABLE.schema), TABLE)
    assert_frame_equal(widen(narrow(TABLE.clear()).collect(), TABLE.schema), TABLE.clear())


@pytest.mark.parametrize("held", [2**28, 2**20], ids=["memory", "disk"])
def test_text_that_outgrows_its_codes_stays_text(held, monkeypatch, tmp_path):
    monkeypatch.setattr(sizes, "HELD", held)
    at = pl.int_range(300_000, eager=True)
    frame = pl.select(id=(at % 290_000).cast(pl.String), kind=(at % 2).cast(pl.String))
    table = narrowed(from_partitions(lambda: frame.iter_slices(50_000)), frame.columns)
    assert table.collect()["id"].equals(frame["id"], check_dtypes=True)
    frame.write_parquet(path := tmp_path / "ids.parquet", row_group_size=50_000)
    assert tirai.risk(path, frame.columns).sizes == {1: 280_000, 2: 10_000}


def test_a_shuffle_keeps_each_row_whole(four_values):
    cells = pl.concat([four_values, four_values.clear(1)]).gather(AT % 5)
    frame = TABLE.with_columns(cells.alias(""))
    found = shuffled(from_frame(pl.concat([frame[:1003], frame[1003:]]))).collect()
    assert not found["at"].is_sorted()
    assert_frame_equal(found.sort("at"), frame)


@pytest.mark.parametrize("stays", [AT % 3 > 0, (AT > 9).set(AT % 7 == 0, None), AT < 0])
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_shuffle_leaves_out_the_rows_that_are_not_kept(four_values, stays, in_parts):
    frame = TABLE.with_columns(four_values.gather(AT % 4).alias(""))
    marked = frame.with_columns(stays.alias("kept"))
    table = from_partitions(lambda: marked.iter_slices(1003)) if in_parts else from_frame(marked)
    assert_frame_equal(shuffled(table, "kept").collect().sort("at"), frame.filter(stays))


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "folder"])
def test_a_typed_file_has_the_types_that_were_given(narrow, name, tmp_path):
    back = open_sink(tmp_path / name).write(narrow(TABLE), TABLE.schema, shuffle=True)
    assert_frame_equal(back.collect().sort("at"), TABLE)


def test_parquet_shows_neither_a_dropped_value_nor_the_order_of_the_input(narrow, tmp_path):
    frame = pl.select(word=pl.Series(["zz first", "secret", "aa last"])[AT // 1000])
    kept = narrow(frame).map(lambda part: part.filter(pl.col("word") != "secret"))
    open_sink(path := tmp_path / "a.parquet").write(kept, frame.schema, shuffle=True)
    stored = pq.read_table(path, read_dictionary=["word"])["word"].chunk(0)
    assert stored.dictionary.to_pylist() in (["aa last", "zz first"], stored.unique().to_pylist())
    assert pl.scan_parquet(path).filter(word="aa last").collect().height == 1000


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("columns", [TABLE.columns, TABLE.columns[3:7], ["word"]], ids=len)
def test_a_csv_has_the_bytes_that_polars_writes(narrow, name, columns, tmp_path):
    frame, output = TABLE.select(columns), tirai.Output(tmp_path / name)
    open_sink(output).write(narrow(frame), frame.schema)
    inert = frame.with_columns(pl.col("word").replace("=1+x", "'=1+x"))
    expected = inert.write_csv(separator="," if name == "a.csv" else "\t")
    assert (tmp_path / name).read_bytes() == expected.encode()
    assert output.escaped == {"word": 300}


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_file_is_anonymized_as_the_same_rows_in_memory_are(ending, tmp_path):
    random = np.random.default_rng(0)
    frame = pl.select(
        at=AT,
        depth=pl.Series(random.integers(-128, 128, 3000)),
        level=pl.Series(random.integers(0, 3, 3000)),
        town=pl.Series([*"abcdefg", None])[random.geometric(0.4, 3000).clip(0, 7)],
        pay=pl.Series(random.integers(100, 128, 3000)),
    )
    frame = frame.cast(pl.String) if ending == "csv" else frame
    terms = {"k": 8, "l": 2, "sensitive": "pay", "max_suppression": 0.05, "keep": "at"}
    expected = tirai.anonymize(frame, ["depth", "level", "town"], **terms)
    getattr(frame, f"write_{ending}")(path := tmp_path / f"in.{ending}")
    found = tirai.anonymize(
        path, ["depth", "level", "town"], output=tmp_path / "a.parquet", **terms
    )
    # The whole numbers of a CSV are written to Parquet as numbers.
    written = found.frame.collect().cast(pl.String) if ending == "csv" else found.frame.collect()
    assert_frame_equal(written, expected.frame, check_row_order=False)
    assert (found.risk, found.loss, str(found)) == (expected.risk, expected.loss, str(expected))
    assert expected.suppressed
