import pickle
from itertools import combinations

import numpy as np
import polars as pl
import pytest
import tirai
from tirai import Hierarchy
from tirai.anonymity import METHODS, _utility

QUASI = {"age": Hierarchy.bands(5, 20), "zip": Hierarchy.prefixes(3), "group": Hierarchy(())}


@pytest.fixture
def people():
    random, rows = np.random.default_rng(1), 1500
    groups = random.choice(["many", "some", "few", "one family"], rows, p=[0.8, 0.15, 0.048, 0.002])
    return pl.DataFrame(
        {
            "n": range(rows),
            "age": random.integers(20, 60, rows),
            "zip": random.choice(["110", "111", "120", "250"], rows),
            "group": groups,
        }
    )


def by_the_formulas(before, after):
    """A label is taken to stand for the values that it is found with, in any row of `before`."""
    shares, truths, exact, lost, held = {}, {}, [], [], []
    for name in QUASI:
        truth = truths[name] = before[name].to_dummies().to_numpy().astype(float)
        labels = after[name].cast(pl.String).to_dummies().to_numpy()
        covers = np.ones_like(truth)
        covers[after["n"]] = labels @ (labels.T.astype(float) @ truth[after["n"]] > 0)
        rows, shares[name] = truth.sum(0), covers / covers.sum(1, keepdims=True)
        exact.append((covers.sum(1) == 1).mean())
        lost.append(np.log(covers @ rows / (truth @ rows)).sum())
        held.append(np.log(len(truth) / (truth @ rows)).sum())
    errors = [
        abs(shares[a].T @ shares[b] - truths[a].T @ truths[b]).sum() / 2 / before.height
        for a, b in combinations(QUASI, 2)
    ]
    return np.array(exact), np.array(lost), np.array(held), np.array(errors)


def anonymize(frame, **options):
    return tirai.anonymize(frame, QUASI, **{"k": 6, "max_suppression": 0.1} | options)


@pytest.mark.parametrize("k", [1, 6, 15])
def test_the_measures_follow_their_formulas(people, k):
    made = anonymize(people, k=k)
    found, (exact, lost, held, errors) = made.utility, by_the_formulas(people, made.frame)
    expected = exact.mean(), lost.sum() / held.sum(), errors.mean()
    assert (found.exact_cells, found.entropy_lost, found.two_way) == pytest.approx(expected)
    assert found.columns["column"].to_list() == list(QUASI)
    pairs = errors[[[0, 1], [0, 2], [1, 2]]].mean(1)
    np.testing.assert_allclose(found.columns[:, 1:], np.c_[exact, lost / held, pairs], atol=1e-9)
    assert f"{found.entropy_lost:.1%}" in str(made)


def test_the_groups_that_were_hit_are_named_if_k_released_people_hold_them(people):
    made = anonymize(people)
    groups = made.utility.hardest_hit
    assert groups["share"].is_sorted(descending=True)
    for column, value, rows, suppressed, share in groups.iter_rows():
        holders = people.filter(pl.col(column).cast(pl.String) == value)
        released = holders.join(made.frame, "n", "semi").height
        assert (rows, rows - suppressed, share) == (holders.height, released, suppressed / rows)
        assert released >= 6
    assert groups.row(0)[:2] == ("group", "few")
    assert "rows with 'few'" in str(made)
    assert b"one family" not in pickle.dumps(made.utility) + str(made).encode()


def test_a_value_that_one_person_holds_in_many_rows_is_not_named():
    ages, who = [31] * 6 + [32, 33] * 40, [0] * 4 + list(range(1, 83))
    frame = pl.DataFrame({"age": ages, "who": who, "zip": list("aaaabc") + ["a"] * 80})
    quasi, terms = {"age": Hierarchy.bands(10), "zip": Hierarchy(())}, {"max_suppression": 0.1}
    assert tirai.anonymize(frame, quasi, k=4, **terms).utility.hardest_hit["value"][0] == "31"
    assert tirai.anonymize(frame, quasi, k=4, person="who", **terms).utility.hardest_hit.is_empty()


def test_a_table_in_partitions_gives_the_same(people, little_memory, tmp_path):
    whole = anonymize(people).utility
    parts = anonymize(people.lazy(), output=tmp_path / "out.parquet", drop="n").utility
    assert str(parts) == str(whole)


def test_many_distinct_rows_are_sampled_for_the_two_way_error_alone(people, monkeypatch):
    many = people.sample(40_000, with_replacement=True, seed=0)
    exact = anonymize(many, k=200).utility
    monkeypatch.setattr(_utility, "_SAMPLE", 300)
    sampled = anonymize(many, k=200).utility
    assert (sampled.exact_cells, sampled.entropy_lost) == (exact.exact_cells, exact.entropy_lost)
    assert 0 < abs(sampled.two_way - exact.two_way) < 0.1


def test_blank_cells_are_lost_and_count_against_their_group(people):
    made = tirai.anonymize(people, list(QUASI), k=6, method="cells")
    blanks = made.frame.select(pl.col(*QUASI).is_null())
    assert made.utility.columns["exact_cells"].to_list() == pytest.approx(
        [1 - cells.mean() for cells in blanks]
    )
    assert made.utility.hardest_hit.height
    for column, value, _, suppressed, _ in made.utility.hardest_hit.iter_rows():
        assert blanks[column].filter(people[column].cast(pl.String) == value).sum() == suppressed


def test_the_tradeoff_compares_every_method(people):
    costs = tirai.tradeoff(people, list(QUASI), ks=[1, 10], method=METHODS).table
    assert costs["method", "k"].rows() == [(method, k) for method in METHODS for k in (1, 10)]
    untouched, coarse = costs.partition_by("k")
    assert untouched["exact_cells", "entropy_lost", "two_way"].unique().rows() == [(1, 0, 0)]
    for measure in coarse["exact_cells", "entropy_lost", "two_way"]:
        assert measure.is_between(0, 1, closed="none").all()
    with pytest.raises(tirai.InvalidValue, match="method must be one of"):
        tirai.tradeoff(people, "age", method=["local", "best"])


def test_one_column_has_no_two_way_error(people):
    assert tirai.anonymize(people, "age", k=100).utility.two_way is None


def test_a_kept_column_that_gives_a_hidden_one_away_is_named(people):
    weight = pl.col("zip").replace_strict({"110": 1.5, "111": 7.25, "120": 3.0, "250": 2.0})
    frame = people.with_columns(weight=weight, months=pl.col("age") * 12 + pl.col("n") % 12)
    made = anonymize(frame, k=700, max_suppression=0.3)
    assert made.giveaways == {"weight": ["zip"], "months": ["age"]}
    assert "'weight' gives away 'zip'" in str(made)
    assert anonymize(frame, k=700, max_suppression=0.3, drop=["weight", "months"]).giveaways == {}
    assert anonymize(frame, k=1).giveaways == {}


def test_a_large_table_that_is_sorted_by_the_hidden_column_is_no_exception(little_memory, tmp_path):
    region = np.repeat(list("abcd"), [6000, 2000, 2000, 2000])
    frame = pl.DataFrame({"region": region}).with_columns(weight=pl.col("region").rank("min") / 8)
    made = tirai.anonymize(frame.lazy(), "region", k=7000, output=tmp_path / "out.parquet")
    assert made.giveaways == {"weight": ["region"]}


def test_the_measures_equal_the_reference_values(real):
    adult = pl.read_csv(real("arx-adult/adult.csv"), separator=";")
    quasi = {name: Hierarchy.read_csv(real(f"arx-adult/{name}.csv")) for name in adult.columns}
    cases = pl.read_csv(real("sdc/k5_results.csv")).filter(table="adult", method="optimal")
    assert cases.height == 3
    for limit, *expected in cases["parameter", "exact_cells", "entropy_lost", "tvd2"].iter_rows():
        found = tirai.anonymize(adult, quasi, k=5, max_suppression=limit).utility
        measured = found.exact_cells, found.entropy_lost, found.two_way
        assert measured == pytest.approx(expected, abs=1e-6)
