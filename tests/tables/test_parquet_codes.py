"""The cores' own reader and writer of Parquet, against Polars, PyArrow and DuckDB."""

import datetime as dt
import random
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._base.errors import FileError
from tirai._engine import sizes
from tirai._engine.create import from_frame, from_partitions
from tirai._engine.narrow import narrowed, widen
from tirai._io.formats import parquet_writing
from tirai._io.formats.parquet_codes import NarrowColumns
from tirai._io.narrow import stored_narrow
from tirai._io.opening import open_table

pq, duckdb = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("duckdb")

CODED = ["word", "town", "age", "wide", "small", "rare", "runs", "nothing", "one"]


def drawn(rows, **columns):
    draw = np.random.default_rng(0).integers
    return pl.DataFrame(
        {name: pl.Series(each)[draw(0, len(each), rows)] for name, each in columns.items()}
    )


def table(rows=9001):
    """The cores read the columns `CODED`, and Polars the others."""
    return drawn(
        rows,
        nested=[{"a": 1, "b": ["x"]}, None],
        word=["", "é", "a word of over twelve bytes", None],
        town=[f"town {n}" for n in range(300)],
        age=[*range(-3, 90), None],
        wide=[-(2**63), 2**63 - 1, 0],
        small=pl.Series([-(2**31), 5, None], dtype=pl.Int32),
        share=[0.5, None],
        rare=[300] * 200 + [None],
        nothing=pl.Series([None], dtype=pl.String),
        one=["same"],
    ).with_columns(
        runs=pl.when(pl.int_range(rows) % 700 > 99).then(pl.int_range(rows) // 40),
        id=pl.int_range(rows).cast(pl.String),
    )


def by_pyarrow(**options):
    return lambda frame, path: pq.write_table(frame.to_arrow(), path, **options)


def by_duckdb(options):
    def write(frame, path):
        with duckdb.connect() as database:
            database.register("rows", frame.to_arrow())
            database.execute(f"copy rows to '{path}' (format parquet, {options})")

    return write


SMALL_PAGES = {"data_page_size": 200, "write_batch_size": 333, "row_group_size": 4000}
WRITERS = {
    "polars": lambda frame, path: frame.write_parquet(path, row_group_size=3000),
    "polars, snappy": lambda f, path: f.write_parquet(path, compression="snappy"),
    "pyarrow": by_pyarrow(),
    "small pages": by_pyarrow(compression="none", write_page_checksum=True, **SMALL_PAGES),
    "version 2": by_pyarrow(data_page_version="2.0", compression="zstd", **SMALL_PAGES),
    "version 2, checksums": by_pyarrow(data_page_version="2.0", write_page_checksum=True),
    "format 1": by_pyarrow(version="1.0", store_schema=False),
    "duckdb": by_duckdb("compression zstd, row_group_size 4096"),
    "duckdb, version 2": by_duckdb("parquet_version v2"),
}


def read_by_the_cores(path):
    files, stored = open_table(path).verbatim
    return NarrowColumns(files, stored, keeps_values=True).names


def read_narrow(path):
    source = open_table(path)
    names = source.schema.names()
    return widen(stored_narrow(source, names, names).collect(), source.schema)


@pytest.mark.parametrize("writer", WRITERS)
def test_each_writers_file_is_read_as_it_was_written(writer, tmp_path):
    WRITERS[writer](frame := table(), path := tmp_path / "a.parquet")
    assert_frame_equal(read_narrow(path), frame)
    # A writer may spell out the cells of a column that has only nulls.
    assert set(CODED) - {"nothing"} <= set(read_by_the_cores(path)) <= set(CODED)


@pytest.mark.parametrize("codec", ["gzip", "lz4", "brotli"])
def test_other_codecs_are_left_to_polars(codec, tmp_path):
    table(500).write_parquet(path := tmp_path / "a.parquet", compression=codec)
    assert not read_by_the_cores(path)
    assert_frame_equal(read_narrow(path), table(500))


def test_other_encodings_are_left_to_polars(tmp_path):
    frame, path = table(500)["age", "word", "town", "one"], tmp_path / "a.parquet"
    encodings = {"age": "DELTA_BINARY_PACKED", "word": "DELTA_BYTE_ARRAY", "town": "PLAIN"}
    by_pyarrow(use_dictionary=["one"], column_encoding=encodings)(frame, path)
    assert read_by_the_cores(path) == ["one"]
    assert_frame_equal(read_narrow(path), frame)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_pages_after_a_full_dictionary_are_read_too(version, tmp_path):
    number = pl.Series([1, 2, None] * 3000 + [*range(10**6, 10**6 + 900), None, 2, -(2**40)])
    frame = pl.DataFrame({"number": number, "text": number.cast(pl.String), "full": 7}).to_arrow()
    required = frame.schema.set(2, frame.schema.field(2).with_nullable(False))
    options = {"dictionary_pagesize_limit": 500, "write_batch_size": 100, "data_page_size": 300}
    path = tmp_path / "a.parquet"
    pq.write_table(frame.cast(required), path, data_page_version=version, **options)
    assert read_by_the_cores(path) == frame.column_names
    assert_frame_equal(read_narrow(path), pl.DataFrame(frame))


def test_a_folder_beyond_memory_keeps_its_rows_together(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "HELD", 2**17), monkeypatch.setattr(sizes, "PART", 2**16)
    frame = table().with_columns(part=pl.int_range(9001) // 4000)
    for (key,), rows in frame.partition_by("part", as_dict=True).items():
        (folder := tmp_path / f"part={key}").mkdir()
        # The folder's name overrules the column in the file.
        rows.with_columns(part=pl.lit(9, pl.Int64)).write_parquet(
            folder / "a.parquet", row_group_size=1500
        )
        rows.clear().write_parquet(folder / "empty.parquet")
    assert "town" in read_by_the_cores(tmp_path)
    assert_frame_equal(read_narrow(tmp_path), frame)


def test_options_and_expressions_apply_to_coded_columns(tmp_path):
    pl.DataFrame({"Ward": ["A", "NA", "?"] * 20, "n": [1, 2, 3] * 20}).write_parquet(
        path := tmp_path / "a.parquet"
    )
    assert tirai.risk(path, "ward").classes == 3
    assert tirai.risk(tirai.Input(path, null=["NA", "?"]), "Ward").classes == 2
    assert tirai.risk(path, pl.col("n") // 2).classes == 2
    source = open_table(path)
    for derived in (source.filter(pl.col("n") > 1), source.with_columns([pl.col("n") // 2])):
        assert tirai.risk(derived, "n").classes == 2


@pytest.mark.parametrize("writer", ["small pages", "version 2, checksums"])
def test_a_checksum_finds_any_changed_bit_of_a_page(writer, tmp_path):
    WRITERS[writer](table(900)[["age"]], path := tmp_path / "a.parquet")
    chunk, whole = pq.read_metadata(path).row_group(0).column(0), path.read_bytes()
    for back in range(1, 20):
        damaged = bytearray(whole)
        damaged[4 + chunk.total_compressed_size - back] ^= 1 << back % 8
        path.write_bytes(damaged)
        with pytest.raises(FileError, match="at the column 'age': it is damaged"):
            tirai.risk(path, "age")


def test_damage_gives_an_error_or_what_pyarrow_reads(tmp_path):
    frame, path, draw = table(400)["word", "age"], tmp_path / "a.parquet", random.Random(0)
    by_pyarrow(compression="none", write_statistics=False, **SMALL_PAGES)(frame, path)
    whole, refused = path.read_bytes(), 0
    end = len(whole) - pq.read_metadata(path).serialized_size - 8
    for _ in range(120):
        damaged = bytearray(whole)
        damaged[draw.randrange(4, end)] = draw.randrange(256)
        path.write_bytes(damaged)
        try:
            ours = read_narrow(path)
        except FileError:
            refused += 1
        else:
            assert_frame_equal(ours, pl.DataFrame(pq.read_table(path)))
    assert 10 < refused < 110


def every_type(rows):
    moment = dt.datetime(2024, 2, 29, 1, 2, 3)
    signed = {str(t): t for t in (pl.Int8, pl.Int16, pl.Int32, pl.Int64)}
    unsigned = {str(t): t for t in (pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)}
    floats = pl.Series([0.0, -0.0, float("nan"), float("-inf"), 1.5, None])
    typed = drawn(
        rows,
        **{
            name: pl.Series([*pl.select(a=t.min(), b=t.max()).row(0), 1, None], dtype=t)
            for name, t in (signed | unsigned).items()
        },
        single=floats.cast(pl.Float32),
        double=floats,
        flag=[True, False, None],
        day=[dt.date(1900, 1, 1), moment.date(), None],
        moment=pl.Series([moment, None]).dt.replace_time_zone("Asia/Jakarta"),
        nanoseconds=pl.Series([moment], dtype=pl.Datetime("ns")),
        time=[moment.time(), None],
        span=[dt.timedelta(days=-2), None],
        bytes=[b"\xff", b"", b"\0" * 300, None],
    )
    distinct = pl.Series("distinct", np.random.default_rng(0).integers(-(2**40), 2**40, rows))
    return typed.hstack(table(rows).drop("nested")).with_columns(distinct, noise=distinct / 7)


def write_narrow(frame, path, cut=None):
    narrow = narrowed(from_frame(frame), frame.columns).collect()
    assert narrow.schema != frame.schema
    parts = from_partitions(lambda: narrow.iter_slices(cut)) if cut else from_frame(narrow)
    parquet_writing.write(parts, path, frame.schema)
    return pq.read_metadata(path)


@pytest.mark.parametrize(
    ("rows", "cut"), [(7, None), (3001, 997), pytest.param(300_001, None, marks=pytest.mark.slow)]
)
def test_every_reader_finds_in_our_file_what_it_finds_in_polars_own(rows, cut, tmp_path):
    frame, ours, theirs = every_type(rows), tmp_path / "a.parquet", tmp_path / "b.parquet"
    footer = write_narrow(frame, ours, cut)
    frame.write_parquet(theirs)
    assert footer.created_by.startswith("tirai")
    assert footer.schema == pq.read_metadata(theirs).schema
    assert footer.metadata == pq.read_metadata(theirs).metadata
    for found in (pl.read_parquet(ours), pl.DataFrame(pq.read_table(ours)), read_narrow(ours)):
        assert_frame_equal(found, frame, check_exact=True)
        assert found["double"].to_numpy().tobytes() == frame["double"].to_numpy().tobytes()
    with duckdb.connect() as database:
        assert_frame_equal(*(database.sql(f"from '{each}'").pl() for each in (ours, theirs)))


def test_statistics_are_those_of_each_row_group(tmp_path):
    frame, path = every_type(3001), tmp_path / "a.parquet"
    footer, bounded = write_narrow(frame, path, 997), set()
    for number, rows in enumerate(frame.iter_slices(997)):
        for at, cells in enumerate(rows):
            found = footer.row_group(number).column(at).statistics
            assert found.null_count == cells.null_count()
            if found.has_min_max:
                bounded.add(cells.name)
                plain = cells.dtype.is_temporal()
                bounds = (found.min_raw, found.max_raw) if plain else (found.min, found.max)
                assert bounds == (cells.to_physical().min(), cells.to_physical().max())
    assert bounded >= {"word", "age", "wide", "UInt32", "day", "distinct"}
    for condition in (pl.col("runs") > 60, pl.col("noise") > 0, pl.col("id") == "2999"):
        assert_frame_equal(
            pl.scan_parquet(path).filter(condition).collect(), frame.filter(condition)
        )


def test_long_text_is_cut_into_pages(tmp_path):
    text = [f"{n}" * (5000 if n % 50 else 10**5) for n in range(400)]
    frame = pl.DataFrame({"n": [1] * 400, "text": text})
    write_narrow(frame, path := tmp_path / "a.parquet")
    assert_frame_equal(pl.DataFrame(pq.read_table(path)), frame)


def test_a_file_shows_neither_a_dropped_value_nor_the_order_of_the_input(tmp_path):
    kept = pl.DataFrame({"word": ["b", "c", "a", None] * 20, "n": [2, 3, 1, None] * 20})
    dropped = pl.DataFrame({"word": ["secret"], "n": [99]})
    for name, before in {"a": kept.sort("n"), "b": pl.concat([dropped, kept.reverse()])}.items():
        narrow = narrowed(from_frame(pl.concat([before, kept])), kept.columns).collect()
        rows = from_frame(narrow.tail(kept.height))
        parquet_writing.write(rows, tmp_path / f"{name}.parquet", kept.schema)
    assert (tmp_path / "a.parquet").read_bytes() == (tmp_path / "b.parquet").read_bytes()
    listed = pq.read_table(tmp_path / "b.parquet", read_dictionary=["word"])["word"].chunk(0)
    assert listed.dictionary.to_pylist() == ["b", "c", "a"]


def test_a_table_with_another_type_is_written_by_polars(tmp_path):
    frame = drawn(50, word=["a", "b"], price=[Decimal("1.50")])
    footer = write_narrow(frame, path := tmp_path / "a.parquet")
    assert footer.created_by.startswith("Polars")
    assert_frame_equal(pl.read_parquet(path), frame)
