"""Declared rules, conditions, and the rows that a model keeps beside its network."""

import json
import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import tirai
from tirai.synth._constraints import Constraints

METHODS = ["privbayes", "privbc", "aim"]
ROWS = 20_000


@pytest.mark.parametrize("method", METHODS)
def test_a_true_rule_holds_and_changes_no_rate(method):
    age = np.random.default_rng(0).integers(0, 100, ROWS)
    real = pl.DataFrame({"age": age, "works": (age >= 20) & (age % 3 > 0)})
    rule, schema = {"age": range(20), "works": True}, {"age": tirai.Bounds(0, 99)}
    options = {"epsilon": 0.5, "schema": schema, "method": method, "seed": 0}
    copy = tirai.synthesize(real, impossible=[rule], **options)
    assert copy.filter(pl.col("age") < 20, "works").is_empty()
    assert (copy["age"] < 20).mean() == pytest.approx(0.2, abs=0.025)
    assert copy["works"].mean() == pytest.approx(real["works"].mean(), abs=0.015)


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_mending_keeps_every_value_and_a_chain_holds_across_a_missing_one(missing):
    random = np.random.default_rng(0)
    a, b, c = random.random((3, 3000)) + np.array([[0], [0.5], [0.8]])
    gaps = np.flatnonzero(random.random(3000) < 0.4)
    table = pl.DataFrame({"a": a, "b": pl.Series(b).scatter(gaps, missing), "c": c})
    rules = Constraints.checked(table.schema, [("a", "b", "c")], [])
    mended = rules.mend(table, table.__getitem__, random)
    known = mended.fill_nan(None)
    for first, second in ("ab", "bc", "ac"):
        assert (table[first] > table[second]).any()
        assert not (known[first] > known[second]).any()
    assert all(mended[name].sort().equals(table[name].sort()) for name in "abc")


def test_rows_that_cannot_be_mended_are_left_out_and_large_integers_are_compared_exactly():
    table = pl.DataFrame({"a": [2**60 + 1, 2**60], "b": [2**60, 2**60]})
    rules, random = Constraints.checked(table.schema, [("a", "b")], []), np.random.default_rng(0)
    assert rules.mend(table, table.__getitem__, random).equals(table[1])
    assert rules.mend(table[0], table.__getitem__, random).is_empty()


def test_a_rule_that_no_trade_can_keep_takes_another_rows_value():
    table = pl.DataFrame({"row": range(1000), "job": ["cook", "vet"] * 500})
    rules = Constraints.checked(table.schema, [], [{"job": "vet"}])
    mended = rules.mend(table, table.__getitem__, np.random.default_rng(0))
    assert mended.equals(table.with_columns(job=pl.lit("cook")))


@pytest.fixture(scope="module")
def rare():
    """Three independent traits of one row in a hundred, of which the first decides the pay."""
    random = np.random.default_rng(0)
    a, b, c = random.random((3, ROWS)) < 0.01
    pay = random.integers(0, 1000, ROWS) + 5000 * a
    real = pl.DataFrame({"a": a, "b": b, "c": np.where(c, "x", "y"), "pay": pay})
    return real, {"c": ["x", "y"], "pay": tirai.Bounds(0, 6000)}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "where",
    [
        {"a": True, "b": True, "c": "x"},
        pl.col("a") & pl.col("b") & (pl.col("c") == "x"),
        (pl.col("pay") > 4000) & pl.col("b") & pl.col("c").is_in(["x"]),
    ],
)
def test_a_condition_of_one_row_in_a_million_is_sampled(rare, method, where):
    real, schema = rare
    model = tirai.synth.fit(real, epsilon=100, schema=schema, method=method, degree=1, seed=0)
    copy = model.sample(2000, where=where)
    assert (len(copy), copy["b"].all(), set(copy["c"])) == (2000, True, {"x"})
    assert copy["a"].mean() > 0.9
    assert copy["pay"].median() == pytest.approx(5500, abs=300)


def test_a_condition_within_a_bin_or_across_rows_is_met(rare):
    real, schema = rare
    model = tirai.synth.fit(real, epsilon=5, schema=schema, seed=0)
    assert model.sample(500, where={"pay": 123})["pay"].to_list() == [123] * 500
    above = model.sample(500, where=pl.col("pay") > pl.col("pay").median())
    assert 450 < above["pay"].min() < 560


@pytest.fixture(scope="module")
def dense():
    """Every pair of ten columns is linked, which takes a junction tree of 6^10 cells."""
    random = np.random.default_rng(0)
    codes = []
    for _ in range(10):
        logits = sum((0.6 * random.normal(size=(6, 6))[each] for each in codes), np.zeros(6))
        codes.append((logits + random.gumbel(size=(10_000, 6))).argmax(axis=1))
    real = pl.DataFrame({f"c{at}": column for at, column in enumerate(codes)})
    schema = dict.fromkeys(real.columns, range(6))
    return real, [tirai.synth.fit(real, epsilon=e, schema=schema, seed=0) for e in (1, 10, 1000)]


@pytest.mark.slow
def test_error_falls_as_epsilon_grows_past_what_a_junction_tree_holds(dense):
    real, models = dense
    low, middle, high = (tirai.synth.evaluate(real, m.sample()).three_way for m in models)
    assert high < 0.6 * middle < 0.36 * low


@pytest.mark.slow
def test_edited_rows_are_saved_and_are_not_repeated_in_a_larger_sample(dense, tmp_path):
    model = dense[1][-1]
    model.save(path := tmp_path / "m.json")
    both = (model, tirai.synth.load(path))
    one, other = (replace(m, _seeded=np.random.default_rng(0)).sample(30_000) for m in both)
    assert one.equals(other)
    assert one.n_unique() > 2 * model.rows

    document = json.loads(path.read_text())
    for damaged in (document["edited_rows"][1:], [text[:-8] for text in document["edited_rows"]]):
        path.write_text(json.dumps(document | {"edited_rows": damaged}))
        with pytest.raises(ValueError, match="it is damaged"):
            tirai.synth.load(path)


def test_the_cap_on_a_count_that_may_be_all_noise_is_named():
    flags = pl.DataFrame({"flag": [True]})
    with warnings.catch_warnings(record=True, action="always") as said:
        rows = [tirai.synth.fit(flags, epsilon=1e-6, seed=seed).rows for seed in range(8)]
    named = sum("has 1,000 rows and not the noisy count" in str(each.message) for each in said)
    assert named == rows.count(1000) > 0


def test_an_ordering_compares_decimals_by_their_values():
    random = np.random.default_rng(0)
    paid, price = random.integers(0, 8, 4000), random.integers(1, 9, 4000) * 100
    real = pl.DataFrame({"paid": pl.Series(paid).cast(pl.Decimal(9, 2)), "price": price})
    schema = {"paid": range(8), "price": range(100, 900, 100)}
    options = {"epsilon": 0.5, "schema": schema, "seed": 0}
    copy = tirai.synthesize(real, orderings=[("paid", "price")], **options)
    assert (copy["paid"] * 100 > copy["price"]).mean() == pytest.approx(21 / 64, abs=0.04)


def test_a_rule_may_list_more_values_than_a_column_has_cells():
    pay = np.random.default_rng(0).integers(0, 140_000, 4000)
    real = pl.DataFrame({"pay": pay, "rich": pay >= 70_000})
    rule = {"pay": range(70_000), "rich": True}
    copy = tirai.synthesize(real, epsilon=5, impossible=[rule], method="privbayes", seed=0)
    assert copy.filter("rich")["pay"].min() >= 70_000
    assert copy["rich"].mean() == pytest.approx(0.5, abs=0.04)


def test_mending_keeps_a_value_with_the_key_that_fixes_it():
    random = np.random.default_rng(0)
    route, van = random.integers(0, 8, 4000), random.random(4000) < 0.3
    real = pl.DataFrame({"route": route.astype(str), "miles": route * 137, "van": van})
    rules = {"follows": {"miles": "route"}, "impossible": [{"van": True, "route": "3"}]}
    copy = tirai.synthesize(real, epsilon=10, method="privbayes", seed=0, **rules)
    assert copy.filter("van", route="3").is_empty()
    assert (copy["miles"] == copy["route"].cast(int) * 137).all()
