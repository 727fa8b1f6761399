"""Rows come back from the temporary file as they went in, and in partitions that can be held."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tirai._engine import sizes
from tirai._engine.create import from_partitions
from tirai._engine.shuffle import shuffled
from tirai._io.opening import open_table

AT = pl.int_range(6000, eager=True)
NOTES = "a note that is too long for a view: " + AT.cast(pl.String) + "."


def in_partitions(frame, rows):
    return from_partitions(lambda: frame.iter_slices(rows))


def test_every_type_comes_back_from_the_disk(four_values, little_memory):
    cells = pl.concat([four_values, four_values.clear(1)]).gather(np.arange(1500) % 5)
    frame = pl.DataFrame({"": cells, "nested": [[1]] * 1500})
    kept = open_table(frame.lazy()).read().persist()
    assert kept.collect_if_small() is None
    assert_frame_equal(kept.collect(), frame)
    dealt = kept.columns([""]).shuffle(lambda part: np.zeros(len(part), int), 2)
    assert_frame_equal(dealt.collect(), frame.drop("nested"))
    assert_frame_equal(kept.shuffle(lambda part: np.ones(len(part), int), 2).collect(), frame)


def test_rows_are_dealt_in_order_and_a_partition_holds_no_other_text(little_memory):
    words = ["", "é", "seven b", "twelve bytes", "thirteen byte", "long and not ASCII: é", None]
    frame = pl.DataFrame({"n": np.arange(2100) - 900, "word": words * 300, "zero": [-0.0] * 2100})
    parts = list(open_table(frame.lazy()).read().shuffle(lambda part: part["n"].to_numpy() % 7, 8))
    for number, part in enumerate(parts):
        assert_frame_equal(part, frame.filter(pl.col("n") % 7 == number))
        assert np.signbit(part["zero"].to_numpy()).all()
        held = b"".join(
            map(
                bytes,
                filter(None, part["word"].to_arrow(compat_level=pl.CompatLevel.newest()).buffers()),
            )
        )
        assert (b"thirteen" in held) == ("thirteen byte" in part["word"])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(NOTES), pl.List(pl.String)])
def test_text_of_many_values_takes_along_none_of_another_partition(dtype, saved):
    frame = pl.DataFrame({"at": AT, "note": NOTES.reshape((-1, 1)) if dtype == pl.List else NOTES})
    frame = frame.cast({"note": dtype})
    even, odd = in_partitions(frame, 3000).shuffle(lambda part: part["at"].to_numpy() % 2, 2)
    assert_frame_equal(odd, frame.gather_every(2, 1))
    # An Enum's levels are its type, and all values of a Categorical lie in one table of Polars'.
    if dtype not in (pl.Enum, pl.Categorical):
        assert b": 10." in saved(even)
        assert b": 11." not in saved(even)


def test_large_buckets_are_split_again_until_only_a_common_key_is_left(little_memory):
    frame = pl.select(key=pl.when(AT % 4 == 0).then(-1).otherwise(AT), at=AT)
    *others, crowded = sorted(in_partitions(frame, 200).repartition(["key"]), key=len)
    assert crowded.filter(key=-1)["at"].to_list() == list(range(0, 6000, 4))
    assert max(map(sizes.estimated_bytes, others)) <= sizes.HELD
    assert_frame_equal(pl.concat([crowded, *others]).sort("at"), frame)


def test_a_shuffle_mixes_the_partitions_and_is_the_same_on_every_pass(little_memory):
    table = shuffled(in_partitions(AT.to_frame("at"), 200))
    found = table.collect()["at"]
    assert found.equals(table.collect()["at"])
    assert found.sort().to_list() == list(range(6000))
    # Each is about six standard deviations.
    assert abs(np.corrcoef(found, AT)[0, 1]) < 0.08
    assert (found.diff() > 0).mean() == pytest.approx(0.5, abs=0.025)
