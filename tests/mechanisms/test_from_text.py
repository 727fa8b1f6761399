"""A CSV has no types, so a mechanism parses the columns that it is told are numbers."""

import polars as pl
import pytest
import tirai
from tirai.mechanisms import smooth_median, vector_mean

TERMS = {"epsilon": 2, "person": "who", "max_rows": 1, "seed": 1}
CALLS = [
    lambda table: smooth_median(table, "pay", bounds=(0, 100), **TERMS).value,
    lambda table: vector_mean(table, ["pay", "age"], radius=99, **TERMS).value.tolist(),
]


@pytest.mark.parametrize("call", CALLS)
def test_a_csv_gives_what_its_numbers_give(tmp_path, call):
    pay = [*(at / 2 for at in range(99)), None]
    typed = pl.DataFrame({"who": [f"p{at}" for at in range(100)], "pay": pay, "age": 40})
    text = typed.cast(pl.String).with_columns(pl.col("pay").fill_null("unknown"))
    text.write_csv(tmp_path / "t.csv")
    text.with_columns(pl.col("pay").str.replace(r"\.", ",")).write_csv(tmp_path / "comma.csv")
    assert call(tmp_path / "t.csv") == call(typed)
    assert call(tirai.Input(tmp_path / "comma.csv", decimal=",")) == call(typed)
    with pytest.raises(tirai.InvalidType, match="must hold numbers"):
        call(text)
