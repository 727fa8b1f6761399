"""A long column of few strings is coded by a shortcut, which must tell every byte apart."""

import numpy as np
import polars as pl
import pytest
import tirai


@pytest.mark.parametrize("step", [2, 1000], ids=["half common", "one common"])
@pytest.mark.parametrize("shared", [True, False], ids=["shared bytes", "own bytes"])
@pytest.mark.parametrize("lengths", [range(13), range(10, 22), range(22, 35)])
def test_strings_that_differ_in_one_byte_are_different_classes(lengths, shared, step):
    common = ["a" * length for length in lengths]
    near = [text[:at] + "b" + text[at + 1 :] for text in common for at in range(len(text))]
    random = np.random.default_rng(0)
    # Some of the near misses are common, and the others too rare for a sample to hold.
    often = near[::step]
    values = pl.Series([None, *common, *often, *(text for text in near if text not in often)])
    known = 1 + len(common) + len(often)
    rows = np.concatenate([random.integers(0, known, 200_000), np.arange(known, len(values))])
    cells = values.gather(random.permutation(rows))
    frame = pl.DataFrame({"text": cells if shared else cells.to_list()})
    expected = frame.select(pl.len().over("text")).to_series()
    assert (tirai.class_sizes(frame, ["text"]) == expected).all()
