"""What is done in pieces, for the sake of long expressions and many groups, equals the whole."""

import math
import random

import numpy as np
import polars as pl
import pytest
import tirai
from polars.testing import assert_frame_equal
from tirai._dp.rowwise import _tree, from_polars
from tirai.queries import _quantiles

SCHEMA = pl.Schema(
    {"i8": pl.Int8, "u8": pl.UInt8, "i64": pl.Int64, "f32": pl.Float32, "s": pl.String}
    | {"e": pl.Enum(["a", "b"])}
)
CHOICES = [
    [0, 1, 5],
    [1, -3, 200, 70_000],
    [1, 2.5, None],
    [1, pl.col("i8"), pl.col("u8")],
    [0.5, pl.col("f32"), pl.col("i64") + 1],
    [pl.lit("a"), pl.lit("b"), None],
    [pl.lit("a"), pl.col("s")],
]
ENDINGS = [
    lambda chain: chain,
    lambda chain: chain + pl.col("i8"),
    lambda chain: chain * pl.col("f32"),
    lambda chain: pl.col("u8").fill_null(chain),
    lambda chain: chain == pl.col("e"),
]


def verdict(expression):
    try:
        checked = from_polars(expression, SCHEMA)
    except tirai.InvalidValue:
        return None
    return checked.operand.dtype, checked.text


@pytest.mark.parametrize("seed", range(len(CHOICES)))
def test_a_shortened_model_gives_the_types_of_the_whole_expression(monkeypatch, seed):
    pick = random.Random(seed).choice
    chain = pick(CHOICES[seed])
    for code in range(5):
        chain = pl.when(pl.col("i64") == code).then(pick(CHOICES[seed])).otherwise(chain)
    verdicts = []
    for deepest in (0, math.inf):
        monkeypatch.setattr(_tree, "DEEPEST_MODEL", deepest)
        verdicts.append([verdict(ending(chain)) for ending in ENDINGS])
    assert verdicts[0] == verdicts[1]


def test_the_model_of_a_long_chain_stays_short():
    recoded, total = pl.lit(-1), pl.col("i64")
    for code in range(30):
        recoded, total = pl.when(pl.col("i64") == code).then(code).otherwise(recoded), total + code
    for chain in (recoded, total):
        assert from_polars(chain, SCHEMA).model.depth <= _tree.DEEPEST_MODEL


def test_quantiles_are_the_same_in_batches_of_any_size(monkeypatch):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"g": rng.integers(0, 23, 5000), "x": rng.random(5000)})
    groups = tirai.private(rows, tirai.Budget(99)).group_by("g", keys=range(23))
    wanted = [tirai.quantile("x", q, bounds=(0, 1)) for q in (0.8, 0.3)]
    whole = groups.agg(wanted, epsilon=5, seed=1)
    monkeypatch.setattr(_quantiles, "_BATCH", 30)
    assert_frame_equal(groups.agg(wanted, epsilon=5, seed=1), whole, check_exact=True)
