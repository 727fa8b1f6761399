import io

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal
from tirai._columns.sanitize import sanitize
from tirai._engine.create import from_frame, from_partitions
from tirai._io.opening import open_table
from tirai._io.output import open_sink

NUMBER = int.from_bytes(b"SECRET!!", "little")
WORDS = ["a SECRET of some length", "what may be shown", "short", "and what else may"]
LEAVES = {
    "text": pl.Series(WORDS),
    "short text": pl.Series(["SECRET", "a", "b", "c"]),
    "binary": pl.Series(WORDS).cast(pl.Binary),
    "category": pl.Series(WORDS, dtype=pl.Categorical),
    "enum": pl.Series(WORDS, dtype=pl.Enum(WORDS)),
    "number": pl.Series([NUMBER, 1, 2, 3]),
    "time": pl.Series([NUMBER, 1, 2, 3]).cast(pl.Datetime("ns")),
}
X = pl.col("x")
SHOWN = pl.int_range(pl.len()) > 0
NESTS = {
    "flat": X,
    "list": X.implode().over(pl.int_range(pl.len())),
    "struct": pl.struct(X, other=pl.int_range(pl.len())),
    "array": pl.concat_arr(X, X),
    "deep": pl.struct(inner=pl.concat_list(pl.struct(pl.concat_arr(X)))),
}
HIDINGS = {
    "slice": lambda table: table.slice(1),
    "filter": lambda table: table.filter(SHOWN),
    "null": lambda table: table.select(pl.when(SHOWN).then(X)),
    "nothing left": lambda table: table.slice(1, 0),
    "empty chunk": lambda table: pl.concat([table[1:1], table[1:], table[1:1]], rechunk=False),
    "all null": lambda table: table.head(1).select(pl.when(SHOWN).then(X)),
}


def write(table, path):
    open_sink(path).write(from_frame(table), table.schema)


def nested(leaf, nest):
    table = LEAVES[leaf].to_frame("x")
    if nest == "map":
        entries = table.select(x=pl.concat_list(pl.struct(key=pl.lit("k"), value=X)))
        return entries.cast(pl.Map(pl.String, table.schema["x"]))
    return table.select(x=NESTS[nest])


def all_of_parquet(path):
    """Its footer, and its pages and dictionaries without their compression."""
    file = io.BytesIO()
    pl.read_parquet(path).write_ipc(file)
    pages, raw = [], path.read_bytes()
    metadata = pq.read_metadata(path)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            pages += frames_in(raw[start : start + chunk.total_compressed_size])
    return raw + b"".join(pages) + file.getvalue()


def frames_in(chunk, magic=b"\x28\xb5\x2f\xfd"):
    for frame in chunk.split(magic)[1:]:
        # The header of the next page follows the frame, so it is read a byte at a time.
        stream, found = pa.CompressedInputStream(pa.BufferReader(magic + frame), "zstd"), b""
        try:
            while byte := stream.read(1):
                found += byte
        except OSError:
            pass
        yield found


@pytest.mark.parametrize("nest", [*NESTS, "map"])
@pytest.mark.parametrize("leaf", LEAVES)
def test_nothing_of_a_hidden_value_is_in_a_sanitized_frame_or_a_file(leaf, nest, saved, tmp_path):
    whole = nested(leaf, nest)
    write(whole, parquet := tmp_path / "out.parquet")
    assert b"SECRET" in saved(sanitize(whole))
    assert b"SECRET" in all_of_parquet(parquet)
    for hide in HIDINGS.values():
        table = hide(whole)
        clean = sanitize(table)
        assert b"SECRET" not in saved(clean)
        assert clean.rows() == table.rows()
        assert leaf == "enum" or clean.schema == table.schema
        write(table, parquet)
        write(table, arrow := tmp_path / "out.arrow")
        assert b"SECRET" not in all_of_parquet(parquet) + arrow.read_bytes()
        assert_frame_equal(pl.read_parquet(parquet), clean)
        assert_frame_equal(pl.read_ipc(arrow), clean)


@pytest.mark.parametrize("nest", NESTS)
def test_sanitizing_changes_no_cell_of_any_type(four_values, nest):
    table = four_values.extend_constant(None, 1).to_frame("x").select(x=NESTS[nest])
    table = pl.concat([table, table.clear(1), table], rechunk=False)
    assert_frame_equal(sanitize(table), table)


def test_a_type_that_parquet_lacks_is_sanitized_too(saved):
    dtype = pl.Struct({"text": pl.String, "nothing": pl.Struct([])})
    table = pl.Series("x", [{"text": word, "nothing": {}} for word in WORDS], dtype).to_frame()[1:]
    assert sanitize(table).rows() == table.rows()
    assert b"SECRET" not in saved(sanitize(table))


def test_an_enum_keeps_its_order_and_its_public_levels():
    table = pl.DataFrame({"size": ["large", "small"]}, {"size": pl.Enum(["small", "mid", "large"])})
    assert sanitize(table).schema["size"] == pl.Enum(["small", "large"])
    assert sanitize(table, public_levels=True).schema == table.schema


@pytest.mark.parametrize("name", ["out", "out.parquet", "out.arrow"])
def test_every_part_gets_the_levels_of_the_whole_output(tmp_path, name):
    table = nested("enum", "flat").with_columns(y=NESTS["deep"])
    parts = iter([table[3:], table[1:2]])
    found = open_sink(tmp_path / name).write(from_partitions(lambda: parts), table.schema)
    assert found.collect().rows() == table[[3, 1]].rows()
    assert found.collect().schema["x"] == pl.Enum([WORDS[1], WORDS[3]])
    assert "SECRET" not in str(found.collect_schema())
    public = open_sink(tmp_path / f"public-{name}")
    assert public.write(
        from_frame(table[1:]), table.schema, public_levels=True
    ).collect().schema == (table.schema)


@pytest.mark.parametrize("name", ["out", "out.arrow", "out.jsonl"])
def test_shuffled_rows_are_whole_and_anywhere(tmp_path, in_parts, name):
    rows = pl.int_range(3000)
    table = pl.select(n=rows, text=pl.format("row number {} of many", rows)).with_columns(
        items=pl.when(pl.col("n") % 3 > 0).then(pl.concat_list("text")), pair=pl.struct("n", "text")
    )
    source = open_table(in_parts(table))
    open_sink(path := tmp_path / name).write(source.read(), source.schema, shuffle=True)
    found = {"": pl.read_parquet, ".arrow": pl.read_ipc, ".jsonl": pl.read_ndjson}[path.suffix](
        path
    )
    assert_frame_equal(found.sort("n"), table)
    assert abs(found.select(pl.corr("n", rows)).item()) < 0.12
    assert (found["n"].diff().abs() < 30).mean() < 0.06


def test_the_buffers_of_a_shuffled_arrow_file_follow_its_rows(tmp_path):
    table = pl.select(text=pl.format("row number {} of many", pl.int_range(100, 400)))
    target = open_sink(path := tmp_path / "out.arrow")
    found = target.write(from_frame(table), table.schema, shuffle=True).collect()["text"]
    places = [path.read_bytes().index(text.encode()) for text in found]
    assert places == sorted(places)
    assert not found.is_sorted()
