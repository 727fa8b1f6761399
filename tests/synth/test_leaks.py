"""Ways round the noise: buffers, warnings, errors and budget spent for nothing."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tirai

NAMED = pl.Categorical(pl.Categories("diagnoses"))


@pytest.mark.parametrize("dtype", [pl.String, pl.Binary, pl.Categorical, NAMED], ids=str)
def test_no_byte_of_a_rare_value_is_in_the_copy_or_the_model(saved, dtype):
    values = ["THE SECRET of one person"] + [f"common diagnosis {n}" for n in range(50)] * 600
    frame = pl.DataFrame({"s": pl.Series(values).cast(dtype)})
    model = tirai.synth.fit(frame, epsilon=1, seed=0)
    copy = model.sample()
    assert (copy.schema, copy["s"].n_unique()) == (frame.schema, 50)
    assert b"SECRET" not in saved(copy) + pickle.dumps(model)


def test_a_named_categorical_is_counted():
    assert tirai.k_anonymity(pl.DataFrame({"s": pl.Series(["a", "a"], dtype=NAMED)}), "s") == 2


def test_a_nans_payload_neither_warns_nor_survives():
    values = np.ones(5000)
    values.view(np.uint64)[0] = 0x7FF0000000ABCDEF
    assert tirai.synthesize(pl.DataFrame({"x": values}), epsilon=1, seed=0)["x"].median() == 1
    noisy = tirai.noise.laplace(values, epsilon=1, sensitivity=1)
    assert noisy.view(np.uint64)[0] == 0x7FF8000000000000


def test_a_cell_that_arrow_refuses_is_not_quoted():
    with pytest.raises(tirai.TiraiError, match="one type") as caught:
        tirai.synthesize(pd.DataFrame({"x": [1, "SECRET"]}), epsilon=1)
    assert caught.value.__suppress_context__
    assert "SECRET" not in str(caught.value)


def test_a_narrow_key_costs_nothing_or_caps_the_rows():
    frame = pl.DataFrame({"id": pl.Series([1] * 5000, dtype=pl.Int8), "x": [True] * 5000})
    options = {"epsilon": 1, "schema": {"id": "key"}, "budget": tirai.Budget(1)}
    with pytest.raises(ValueError, match="cannot number 1,000 rows"):
        tirai.synthesize(frame, rows=1000, **options)
    with pytest.warns(UserWarning, match=r"has 127 rows and not the noisy count .* of 'id'"):
        assert tirai.synthesize(frame, **options).height == 127


def test_a_model_that_cannot_be_sampled_is_not_lost():
    frame = pl.DataFrame({"x": [True] * 5000})
    with pytest.raises(ValueError, match="paid for") as caught:
        tirai.synthesize(frame, epsilon=1, impossible=[{"x": [True, False, None]}])
    assert caught.value.model.epsilon == 1


def test_a_pair_is_not_taken_for_two_categories():
    with pytest.raises(ValueError, match="a range or two categories"):
        tirai.synthesize(pl.DataFrame({"x": [1]}), epsilon=1, schema={"x": (0, 8)})
